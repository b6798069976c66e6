//! Hadoop's files: a module for each format, and which of them a path calls for.

mod application_master;
mod data_node;
mod ids;
mod index;
mod job_conf;
mod messages;
mod name_node;
mod resource_manager;
mod splits;
mod task;
mod trackers;
pub mod writable;

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use hadoopwatch_proto::{BlockOpened, BlockRead, Fact, Fetch, Job, Output, Split};

use self::ids::AttemptId;
pub use self::messages::Log;
use crate::activity::What;
use crate::files::Place;
use crate::probes::{Rule, interest};

const MAX_CONF_BYTES: usize = 16 << 20;
/// Hadoop's own limit on job.splitmetainfo is 10 MB.
const MAX_SPLITS_BYTES: usize = 64 << 20;

/// The names that the probes report. [`classify`] and [`served`] have the last word.
pub const RULES: &[Rule] = &[
    Rule::new("file.out", ".index", interest::PUBLISH),
    Rule::new("file.out", "file.out", interest::SEND | interest::NAMED_BY_FOLDER),
    Rule::new("syslog", "syslog", interest::APPEND),
    Rule::new("", ".log", interest::APPEND),
    Rule::new("blk_", ".meta", 0),
    Rule::new("blk_", "", interest::OPEN | interest::SEND),
    Rule::new("job.split", "", interest::PUBLISH),
    Rule::new("job.xml", "job.xml", interest::PUBLISH),
    Rule::new("split.dta", ".dta", interest::PUBLISH),
];

/// A file that is read whole, once it is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Index,
    JobConf,
    Splits,
    SplitHosts,
    TaskSplit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Log,
    CompressedLog,
    Whole(Format),
}

pub fn classify(path: &Path) -> Option<Class> {
    let name = path.file_name()?.to_string_lossy();
    let format = match &*name {
        "file.out.index" if is_uber(path) => return None,
        "file.out.index" => Format::Index,
        "job.split" => Format::Splits,
        "job.splitmetainfo" => Format::SplitHosts,
        "split.dta" => Format::TaskSplit,
        // Each task has a copy of its own, which says nothing new.
        "job.xml" if ids::container_in_path(path).is_none() && AttemptId::in_path(path).is_none() => {
            ids::job_in_path(path).map(|_| Format::JobConf)?
        }
        _ => {
            let is_log = name.split('.').next() == Some("syslog") && !name.starts_with("syslog.shuffle")
                || name.to_ascii_lowercase().split('.').skip(1).any(|part| part == "log");
            let is_compressed = [".gz", ".bz2", ".xz", ".zst", ".zip"].iter().any(|ending| name.ends_with(ending));
            return (is_log && !name.ends_with(".crc")).then_some(if is_compressed {
                Class::CompressedLog
            } else {
                Class::Log
            });
        }
    };
    Some(Class::Whole(format))
}

/// An uber job's maps write to `<application>/output/`, and its reducer reads that from the disk.
fn is_uber(index: &Path) -> bool {
    let mut above = index.iter().rev().skip(1).map(|name| name.as_encoded_bytes());
    above.next() == Some(b"output") && above.next().is_some_and(|name| name.starts_with(b"application_"))
}

/// Folders that can hold millions of files, none of which is read.
pub fn is_barren(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"BP-"))
}

pub fn read(format: Format, place: &Place, each: &mut impl FnMut(Fact)) -> Result<()> {
    let path = place.path();
    let job = || ids::job_in_path(path).context("no folder above it is named after a job or an application");
    let attempt = || AttemptId::in_path(path).context("no folder above it is named after a map attempt");
    let (job, first_map, splits) = match format {
        Format::Index => {
            each(match ids::tez_application(path) {
                Some(job) => Fact::Job(Job { job, unsupported: Some("Tez".to_owned()), ..Job::default() }),
                None => {
                    let (id, (sizes, raw_bytes)) = (attempt()?, index::parse(&place.read(index::MAX_BYTES)?)?);
                    Fact::Output(Output { job: id.job, attempt: id.text, shuffle: 0, map: id.task, sizes, raw_bytes })
                }
            });
            return Ok(());
        }
        Format::JobConf => {
            each(Fact::Job(Job { job: job()?, ..job_conf::parse(&localised(place, MAX_CONF_BYTES)?)? }));
            return Ok(());
        }
        Format::Splits => (job()?, 0, splits::of_job(&localised(place, MAX_SPLITS_BYTES)?)?),
        Format::SplitHosts => (job()?, 0, splits::hosts(&localised(place, MAX_SPLITS_BYTES)?)?),
        Format::TaskSplit => {
            let id = attempt()?;
            (id.job, id.task, Vec::from_iter(splits::of_task(&place.read(MAX_SPLITS_BYTES)?)?))
        }
    };
    for (map, split) in (first_map..=u32::MAX).zip(splits) {
        each(Fact::Split(Split { job: job.clone(), map: Some(map), ..split }));
    }
    Ok(())
}

/// A NodeManager downloads into `<n>_tmp/`, and may have renamed that to `<n>/` by now.
fn localised(place: &Place, limit: usize) -> io::Result<Vec<u8>> {
    let renamed = || {
        let folder = place.path().parent()?.to_str()?.strip_suffix("_tmp")?;
        Some(place.beside(Path::new(folder).join(place.path().file_name()?)))
    };
    place.read(limit).or_else(|error| renamed().ok_or(error)?.read(limit))
}

/// What it means that a data file was opened or sent.
pub fn served(place: &Place, what: What) -> Option<Fact> {
    let name = place.path().file_name()?.to_str()?;
    match (what, name.strip_prefix("blk_").and_then(|id| id.parse().ok())) {
        (What::Opened, Some(block)) => Some(Fact::BlockOpened(BlockOpened { block, bytes: place.size().ok() })),
        (What::Sent(transfer), Some(block)) => {
            Some(Fact::BlockRead(BlockRead { block, transfer: Some(transfer), line: None }))
        }
        (What::Sent(transfer), None) => {
            let id = AttemptId::in_path(place.path())?;
            Some(Fact::Fetch(Fetch { job: id.job, attempt: id.text, transfer: Some(transfer) }))
        }
        _ => None,
    }
}
