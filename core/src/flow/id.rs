//! The names of flows, of their ends and of their coflows.

use std::fmt;

use super::state::Kind;
use crate::ids::{AttemptId, BlockId, Host, JobId, ShuffleId};
use crate::units::Bytes;

/// The logical source or destination of a flow, as in Table III of the paper.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum End<'a> {
    Attempt(&'a AttemptId),
    Block(BlockId),
}

/// A flow's id stays the same while the rest of the flow becomes known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FlowId<'a> {
    /// One try at a task fetches one partition of a map's output.
    Partition { map: &'a AttemptId, shuffle: ShuffleId, partition: u32, retry: u32 },
    /// The task with the number `reader` takes a range of a map's output. A self-join takes a second `part`.
    Range { map: &'a AttemptId, reader: u32, part: u32 },
    /// Tasks that have no host yet are expected to fetch this between two hosts.
    Share { job: &'a JobId, shuffle: ShuffleId, src: &'a Host, dst: &'a Host },
    /// The flows from one host in a shuffle that has outgrown the memory are taken together.
    Bundle { job: &'a JobId, shuffle: ShuffleId, src: &'a Host, part: u32 },
    /// Like flows of a job's old stages are taken together.
    Folded { job: &'a JobId, part: u32, is_relayed: bool },
    /// A fetch was seen that no forecast accounts for.
    Fetch { map: &'a AttemptId, offset: Bytes, started_ms: i64 },
    /// A map reads the part of its input that lies in one block.
    Import { map: &'a AttemptId, part: u32 },
    /// A read was seen that no map accounts for. `stamp` tells it from others on the same connection.
    Read { block: BlockId, host: &'a Host, port: u32, stamp: i64 },
    /// The NameNode planned this hop.
    Hop { block: BlockId, hop: u32 },
    /// The DataNode `source` announced this hop.
    Copy { block: BlockId, source: &'a Host, first: &'a Host, hop: u32 },
    /// Nobody announced this hop before its receiver did.
    Receipt { block: BlockId, host: &'a Host, port: u32 },
    /// An attempt is yet to write this, beyond the blocks that it has.
    Expected { attempt: &'a AttemptId, hop: u32 },
}

/// A coflow is the flows that share a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CoflowId<'a> {
    Into(Kind, End<'a>),
    /// This is the input of a reducer that has no attempt yet.
    Partition {
        job: &'a JobId,
        shuffle: ShuffleId,
        partition: u32,
    },
    /// This is all of a shuffle that has no reader yet.
    Shuffle {
        job: &'a JobId,
        shuffle: ShuffleId,
    },
}

impl fmt::Display for End<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attempt(id) => to.write_str(id.own_part()),
            Self::Block(id) => id.fmt(to),
        }
    }
}

impl fmt::Display for FlowId<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Partition { map, shuffle: ShuffleId(0), partition, retry } => write!(to, "{map}/{partition}.{retry}"),
            // An attempt can have an output for each of several shuffles.
            Self::Partition { map, shuffle, partition, retry } => write!(to, "{map}/{shuffle}/{partition}.{retry}"),
            Self::Range { map, reader, part } => write!(to, "{map}/{reader}.{part}"),
            Self::Share { job, shuffle, src, dst } => write!(to, "{job}/{shuffle}/{src}/{dst}"),
            Self::Bundle { job, shuffle: ShuffleId(0), src, part } => write!(to, "{job}/{src}/sum{part}"),
            Self::Bundle { job, shuffle, src, part } => write!(to, "{job}/{shuffle}/{src}/sum{part}"),
            Self::Folded { job, part, .. } => write!(to, "{job}/past/sum{part}"),
            Self::Fetch { map, offset, started_ms } => write!(to, "{map}/+{}@{started_ms}", offset.0),
            Self::Import { map, part } => write!(to, "{map}/in{part}"),
            Self::Read { block, host, port, stamp } => write!(to, "{}/from/{host}:{port}@{stamp}", block.unique_name()),
            Self::Hop { block, hop } => write!(to, "{}/{hop}", block.unique_name()),
            Self::Copy { block, source, first, hop } => {
                write!(to, "{}/copy/{source}/{first}/{hop}", block.unique_name())
            }
            Self::Receipt { block, host, port } => write!(to, "{}/to/{host}:{port}", block.unique_name()),
            Self::Expected { attempt, hop } => write!(to, "{attempt}/out{hop}"),
        }
    }
}

impl fmt::Display for CoflowId<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Into(Kind::Replication, End::Block(id)) => write!(to, "{}/copies", id.unique_name()),
            Self::Into(_, End::Block(id)) => id.unique_name().fmt(to),
            Self::Into(_, End::Attempt(id)) => id.fmt(to),
            Self::Shuffle { job, shuffle } => write!(to, "{job}/{shuffle}"),
            Self::Partition { job, shuffle, partition } => write!(to, "{job}/{shuffle}/{partition}"),
        }
    }
}
