//! The judge: splits captured packets into flows, and scores the forecasts against them.
//!
//! It shares no parser with HadoopWatch, and HadoopWatch never sees the capture.

mod blocks;
pub mod coflows;
mod hdfs;
pub mod history;
mod owners;
mod pairing;
mod pools;
mod reader;
pub mod report;
mod score;
mod shuffle;
pub mod spark;
mod tcp;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use self::history::History;
pub use self::owners::{Owner, Turn};
pub use self::pairing::Judged;
pub use self::score::Score;
use self::tcp::Connection;

/// What the packets say of one flow.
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
    pub first_us: i64,
}

impl WireFlow {
    /// Gives the pool and the id of the flow's block.
    pub fn block(&self) -> Option<(&str, i64)> {
        match self.subject {
            Subject::Read { block, .. } | Subject::Write { block, .. } | Subject::Copy { block } => {
                Some((self.pool.as_deref()?, block))
            }
            Subject::Partition { .. } | Subject::Range { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Partition { map: String, partition: u64 },
    Range { map: String, reader: String },
    Read { block: i64, client: String },
    Write { block: i64, client: String },
    Copy { block: i64 },
}

impl Subject {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Partition { .. } | Self::Range { .. } => "shuffle",
            Self::Read { .. } => "import",
            Self::Write { .. } => "export",
            Self::Copy { .. } => "replication",
        }
    }
}

pub struct Verdict {
    pub flows: Vec<Judged>,
    /// TCP payload that belongs to no flow, by what it is.
    pub other_bytes: BTreeMap<&'static str, u64>,
}

pub fn judge(captures: &[PathBuf], history: &History) -> Result<Verdict> {
    let (mut flows, mut other_bytes) = (Vec::new(), BTreeMap::new());
    for connection in tcp::connections(captures)? {
        let (found, rest) =
            split(&connection).with_context(|| format!("{} to {}", connection.client, connection.server))?;
        let in_flows: u64 = found.iter().map(|flow| flow.bytes).sum();
        *other_bytes.entry(rest).or_default() += connection.bytes() - in_flows;
        flows.extend(found);
    }
    Ok(Verdict { flows: pairing::pair(flows, history), other_bytes })
}

/// A connection's flows, and what its other bytes are.
fn split(connection: &Connection) -> Result<(Vec<WireFlow>, &'static str)> {
    Ok(match connection.server.port() {
        13562 | 50060 if connection.is_from_start => (shuffle::flows(connection)?, "shuffle requests and headers"),
        9866 | 50010 if connection.is_from_start => (hdfs::flows(connection)?, "HDFS checksums, headers and acks"),
        9750 => (Vec::new(), "HadoopWatch's own events"),
        _ => (Vec::new(), "Hadoop's control traffic"),
    })
}
