//! Hadoop's files: a module for each format, and which of them a path calls for.

mod application_master;
mod ids;
mod index;
mod messages;
mod resource_manager;

use std::path::Path;

use anyhow::{Context, Result};
use hadoopwatch_proto::{Fact, Fetch, Job, Output, Transfer};

use self::ids::AttemptId;
pub use self::messages::Log;
use crate::files::Place;
use crate::probes::{Rule, interest};

/// The names that the probes report. [`classify`] has the last word.
pub const RULES: &[Rule] = &[
    Rule::new("file.out", ".index", interest::PUBLISH),
    Rule::new("file.out", "file.out", interest::SEND),
    Rule::new("syslog", "syslog", interest::APPEND),
    Rule::new("", ".log", interest::APPEND),
];

/// A file that is read whole, once it is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Log,
    Whole(Format),
}

pub fn classify(path: &Path) -> Option<Class> {
    let name = path.file_name()?.to_string_lossy();
    let is_log = name.split('.').next() == Some("syslog") && !name.starts_with("syslog.shuffle")
        || name.to_ascii_lowercase().split('.').skip(1).any(|part| part == "log");
    match &*name {
        "file.out.index" => Some(Class::Whole(Format::Index)),
        _ if is_log && !name.ends_with(".crc") => Some(Class::Log),
        _ => None,
    }
}

/// Folders that can hold millions of files, none of which is read.
pub fn is_barren(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"BP-"))
}

pub fn read(format: Format, place: &Place) -> Result<Vec<Fact>> {
    match format {
        Format::Index => read_index(place),
    }
}

fn read_index(place: &Place) -> Result<Vec<Fact>> {
    if let Some(job) = ids::tez_application(place.path()) {
        return Ok(vec![Fact::Job(Job { job, unsupported: Some("Tez".to_owned()), ..Job::default() })]);
    }
    let id = AttemptId::in_path(place.path()).context("no folder above it is named after a map attempt")?;
    let sizes = index::parse(&place.read(index::MAX_BYTES)?)?;
    Ok(vec![Fact::Output(Output { job: id.job, attempt: id.text, shuffle: 0, map: id.task, sizes })])
}

pub fn sent(path: &Path, transfer: Transfer) -> Option<Fact> {
    let id = AttemptId::in_path(path)?;
    Some(Fact::Fetch(Fetch { job: id.job, attempt: id.text, transfer: Some(transfer) }))
}
