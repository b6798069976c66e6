//! Hands each file, and each line of a log, to the framework that wrote it.

use std::path::Path;

use anyhow::Result;
use hadoopwatch_proto::Fact;
use serde::Deserialize;

use crate::activity::{Wanted, What};
use crate::files::Place;
pub use crate::hadoop::is_barren;
use crate::{hadoop, spark};

/// [`classify`] and [`Frameworks::served`] have the last word on a name.
pub fn wanted() -> Wanted {
    Wanted { rules: [hadoop::RULES, spark::RULES].concat(), cues: hadoop::cues().chain(spark::cues()).collect() }
}

/// A file that is read whole, once it is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Hadoop(hadoop::Format),
    SparkIndex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Log,
    CompressedLog,
    Whole(Format),
}

pub fn classify(path: &Path) -> Option<Class> {
    let name = path.file_name()?.to_string_lossy();
    if let Some(format) = hadoop::format(path) {
        return Some(Class::Whole(Format::Hadoop(format)));
    } else if spark::is_index(&name) {
        return Some(Class::Whole(Format::SparkIndex));
    }
    let is_log = hadoop::is_log(&name)
        || spark::is_log(&name)
        || name.to_ascii_lowercase().split('.').skip(1).any(|part| part == "log");
    let is_compressed = [".gz", ".bz2", ".xz", ".zst", ".zip"].iter().any(|ending| name.ends_with(ending));
    (is_log && !name.ends_with(".crc")).then_some(if is_compressed { Class::CompressedLog } else { Class::Log })
}

/// A log's name does not say whose it is, so every framework reads it.
pub struct Log {
    hadoop: hadoop::Log,
    spark: spark::Log,
}

impl Log {
    pub fn at(path: &Path) -> Self {
        let is_a_jobs = hadoop::is_writable_by_jobs(path) || spark::is_writable_by_jobs(path);
        Self { hadoop: hadoop::Log::at(path, is_a_jobs), spark: spark::Log::at(path, is_a_jobs) }
    }

    pub fn is_a_jobs(&self) -> bool {
        self.hadoop.is_a_jobs()
    }
}

/// What one file says that another needs.
#[derive(Default)]
pub struct Frameworks {
    stores: spark::Stores,
}

impl Frameworks {
    pub fn parse(&mut self, log: &mut Log, line: &[u8]) -> Result<Vec<Fact>> {
        let unwrapped = from_docker(line);
        let line = unwrapped.as_ref().map_or(line, |text| text.trim_end().as_bytes());
        let mut facts = log.hadoop.parse(line)?;
        facts.extend(log.spark.parse(line, &mut self.stores)?);
        Ok(facts)
    }

    pub fn read(&self, format: Format, place: &Place, each: &mut impl FnMut(Fact)) -> Result<()> {
        match format {
            Format::Hadoop(format) => hadoop::read(format, place, each),
            Format::SparkIndex => spark::read_index(place, &self.stores).map(each),
        }
    }

    /// What it means that a data file was opened or sent.
    pub fn served(&self, place: &Place, what: What) -> Option<Fact> {
        spark::served(place.path(), &what, &self.stores).or_else(|| hadoop::served(place, what))
    }
}

/// The line inside an entry of Docker's JSON log, which escapes quotes, `<` and more.
fn from_docker(line: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Entry {
        log: String,
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    line.starts_with(br#"{"log":""#).then(|| serde_json::from_slice(line).ok().map(|Entry { log }| log))?
}
