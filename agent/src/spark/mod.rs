//! Spark's files: its shuffle's, and the logs of its drivers, executors and workers.

mod driver;
mod executor;
mod ids;
mod index;
mod log;

use std::path::Path;

use anyhow::{Context, Result};
use hadoopwatch_proto::{Fact, Fetch, Output};

use self::ids::ShuffleFile;
pub use self::ids::{
    MAX_ID_BYTES, Stores, application_of, is_made_for_one_application, store_in_path, without_attempt,
};
pub use self::log::{DriverClaim, Log, cues};
use crate::activity::{Rule, What, interest};
use crate::files::Place;

pub const RULES: &[Rule] = &[
    Rule::new("shuffle_", "_0.index", interest::PUBLISH),
    Rule::new("shuffle_", "_0.data", interest::SEND | interest::ANY_OFFSET),
    // The probes take few rules, so `stderr` and `stdout` share one.
    Rule::new("std", "", interest::APPEND),
    Rule::new("spark-", ".out", interest::APPEND),
];

pub fn is_index(name: &str) -> bool {
    ShuffleFile::parse(name, "index").is_some()
}

/// An executor's or a cluster driver's, or a standalone daemon's.
pub fn is_log(name: &str) -> bool {
    let name = name.strip_suffix(".gz").unwrap_or(name);
    is_console(name) || name.starts_with("spark-") && name.ends_with(".out")
}

/// A console appender writes to either stream. A worker's `RollingFileAppender` puts the time behind the name of a full
/// file, as in `stderr--2026-01-05--10`, and a count behind that if the name is taken.
pub fn is_console(name: &str) -> bool {
    let (stream, time) = name.split_once("--").unwrap_or((name, ""));
    matches!(stream, "stderr" | "stdout") && time.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

/// `application` is the one whose folder the index lies in.
pub fn read_index(place: &Place, application: Option<&str>) -> Result<Fact> {
    let ShuffleFile { shuffle, task } = ShuffleFile::at(place.path(), "index").context("not named like an index")?;
    let job = application
        .map(str::to_owned)
        .context("no log says whose folder this is; watch the executors' logs too, and leave their level at INFO")?;
    let sizes = index::parse(&place.read(index::MAX_BYTES)?)?;
    let file = Some(format!("shuffle_{shuffle}_{task}_0.data"));
    Ok(Fact::Output(Output { attempt: ids::task(&job, task), job, shuffle, map: task, sizes, raw_bytes: 0, file }))
}

/// `application` is asked only if the file is one of Spark's.
pub fn served<'a>(path: &Path, what: &What, application: impl FnOnce() -> Option<&'a str>) -> Option<Fact> {
    let What::Sent(transfer) = what else { return None };
    let file = ShuffleFile::at(path, "data")?;
    let job = application()?.to_owned();
    let attempt = ids::task(&job, file.task);
    Some(Fact::Fetch(Fetch { job, attempt, transfer: Some(transfer.clone()), shuffle: Some(file.shuffle) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_streams_are_logs_however_they_were_rolled() {
        for name in ["stdout", "stderr.gz", "stderr--2031-07-09", "stdout--2031-07-09--23-59-01--0042--3.gz"] {
            assert!(is_log(name), "{name}");
        }
        for name in ["stdin", "stdlib.so", "stderr--old", "stdout.txt"] {
            assert!(!is_log(name), "{name}");
        }
    }
}
