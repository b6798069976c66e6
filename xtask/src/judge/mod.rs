//! The judge: splits captured packets into flows, and scores the forecasts against them.
//!
//! It shares no parser with HadoopWatch, and HadoopWatch never sees the capture.

pub mod history;
mod reader;
pub mod report;
mod score;
mod shuffle;
mod tcp;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use self::history::History;
pub use self::score::{Judged, Score};
use self::tcp::Connection;

const SHUFFLE_PORT: u16 = 13562;

/// What the packets say of one flow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WireFlow {
    pub subject: Subject,
    pub src_host: String,
    pub dst_host: String,
    pub bytes: u64,
    /// The receiver took all that it had asked for.
    pub is_whole: bool,
    pub first_us: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Partition { map: String, partition: u64 },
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
    Ok(Verdict { flows: score::against(flows, history), other_bytes })
}

/// A connection's flows, and what its other bytes are.
fn split(connection: &Connection) -> Result<(Vec<WireFlow>, &'static str)> {
    Ok(match connection.server.port() {
        SHUFFLE_PORT if connection.is_from_start => (shuffle::flows(connection)?, "shuffle requests and headers"),
        9866 => (Vec::new(), "HDFS blocks"),
        9750 => (Vec::new(), "HadoopWatch's own events"),
        _ => (Vec::new(), "Hadoop's control traffic"),
    })
}
