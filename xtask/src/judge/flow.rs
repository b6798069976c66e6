//! What the packets say of one flow.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WireFlow {
    pub subject: Subject,
    /// This is the block pool that the request names, if the subject is a block. Ids are unique only within a pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    pub src_host: String,
    pub dst_host: String,
    pub bytes: u64,
    /// The receiver took all that it had asked for.
    pub is_whole: bool,
    /// This is when the first byte of payload was sent.
    pub first_us: i64,
    /// This is when a read was asked for, and so before its sender could have opened the block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_us: Option<i64>,
    /// This is the job in whose turn the flow ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// This is the attempt that the flow is for, by its request or by the framework's records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The receiver had several equally near sources, and so chose one at random.
    #[serde(default)]
    pub is_source_random: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// A MapReduce reducer fetches its part of one map's output.
    Partition {
        map: String,
        partition: u64,
    },
    /// A Spark task fetches its parts of one map's output.
    Range {
        shuffle: u64,
        map: String,
    },
    Read {
        block: i64,
        client: String,
    },
    /// A client's block goes down one hop of its pipeline.
    Write {
        block: i64,
        client: String,
    },
    /// A DataNode gets a block for no client.
    Copy {
        block: i64,
    },
    /// Spark sends a broadcast, a cached partition, a task's large result, or one of the application's files.
    Object {
        name: String,
    },
}

impl WireFlow {
    /// Makes a whole flow of which nothing more is known yet.
    pub(super) fn new(subject: Subject, src_host: String, dst_host: String, bytes: u64, first_us: i64) -> Self {
        Self {
            subject,
            pool: None,
            src_host,
            dst_host,
            bytes,
            is_whole: true,
            first_us,
            asked_us: None,
            job: None,
            task: None,
            is_source_random: false,
        }
    }

    /// Gives the pool and the id of the flow's block.
    pub fn block(&self) -> Option<(&str, i64)> {
        match self.subject {
            Subject::Read { block, .. } | Subject::Write { block, .. } | Subject::Copy { block } => {
                Some((self.pool.as_deref()?, block))
            }
            Subject::Partition { .. } | Subject::Range { .. } | Subject::Object { .. } => None,
        }
    }
}

impl Subject {
    /// The objects' names begin as in `BlockId.scala` of Spark 4.3.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Partition { .. } | Self::Range { .. } => "shuffle",
            Self::Read { .. } => "import",
            Self::Write { .. } => "export",
            Self::Copy { .. } => "replication",
            Self::Object { name } if name.starts_with("broadcast_") => "broadcast",
            Self::Object { name } if name.starts_with("rdd_") => "cached",
            Self::Object { name } if name.starts_with("taskresult_") => "result",
            Self::Object { .. } => "file",
        }
    }
}
