//! Keeps what finished jobs have taught the estimates in a file, so that a restart does not unlearn it.
//!
//! The file is one JSON object. It has numbers and hashes, and no name or path.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, future};

use anyhow::{Context, Result, bail, ensure};
use hadoopwatch_core::{Guess, Learnt, Ledger, Micros, Topic};
use hadoopwatch_proto::now_us;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::task::block_in_place;

use super::Shared;

const VERSION: u32 = 1;
const SAVING_PAUSE: Duration = Duration::from_secs(60);
/// A full history takes about a megabyte.
const MAX_FILE_BYTES: u64 = 16 << 20;
const OVERRUN: &str = "overrun";
const FULL_BLOCK: &str = "full block";

#[derive(Serialize, Deserialize)]
struct Stored {
    hadoopwatch_estimates: u32,
    /// A later version may have another shape, and must still be told by its number.
    #[serde(default)]
    topics: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
struct StoredTopic {
    /// A series is written as its number in hexadecimal.
    topic: String,
    time_us: i64,
    average: f64,
    deviation: f64,
}

pub(super) struct Estimates {
    path: PathBuf,
}

impl Estimates {
    /// Gives the ledger to begin with. A file that cannot be used is named, and is then left as it is for the whole run.
    pub fn open(path: Option<PathBuf>) -> (Option<Self>, Ledger) {
        let Some(path) = path else { return (None, Ledger::default()) };
        match read(&path) {
            Ok(learnt) => (Some(Self { path }), Ledger::resume(learnt)),
            Err(error) => {
                let path = path.display();
                tracing::error!(
                    "{path}: {error:#}; no estimates are kept until it is mended or removed, and the controller restarted"
                );
                (None, Ledger::default())
            }
        }
    }

    pub fn save(&self, shared: &Shared) {
        let learnt = shared.snapshot().snapshot().ledger().learnt();
        if let Err(error) = write(&self.path, &learnt) {
            tracing::warn!("{}: cannot save the estimates: {error:#}", self.path.display());
        }
    }
}

pub(super) async fn keep_saving(shared: Shared) {
    let Some(estimates) = &shared.estimates else { return future::pending().await };
    loop {
        block_in_place(|| estimates.save(&shared));
        tokio::time::sleep(SAVING_PAUSE).await;
    }
}

fn read(path: &Path) -> Result<Vec<Learnt>> {
    let bytes = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => bail!(error),
        Ok(file) if !file.is_file() => bail!("it is not a regular file"),
        Ok(file) => file.len(),
    };
    ensure!(bytes <= MAX_FILE_BYTES, "it has more than {MAX_FILE_BYTES} bytes");
    let stored: Stored = serde_json::from_slice(&fs::read(path)?).context("it is not a file of estimates")?;
    let version = stored.hadoopwatch_estimates;
    ensure!(version == VERSION, "it has version {version}, and this release reads version {VERSION}");
    let topics: Vec<StoredTopic> = serde_json::from_value(stored.topics).context("its topics are damaged")?;

    let now_us = now_us();
    let mut learnt = Vec::with_capacity(topics.len());
    for StoredTopic { topic: name, time_us, average, deviation } in topics {
        let topic = match name.as_str() {
            OVERRUN => Topic::Overrun,
            FULL_BLOCK => Topic::FullBlock,
            number => Topic::Series(u64::from_str_radix(number, 16).with_context(|| format!("{name:?} is no topic"))?),
        };
        ensure!(average >= 0.0 && deviation >= 0.0, "the topic {name} has a negative figure");
        // The clock may have been set back since.
        learnt.push(Learnt { topic, time: Micros(time_us.min(now_us)), guess: Guess { average, deviation } });
    }
    Ok(learnt)
}

/// Replaces the file in one step, so that a crash leaves the old one or the new one.
fn write(path: &Path, learnt: &[Learnt]) -> Result<()> {
    let mut topics = Vec::with_capacity(learnt.len());
    for Learnt { topic, time, guess } in learnt {
        let topic = match topic {
            Topic::Overrun => OVERRUN.to_owned(),
            Topic::FullBlock => FULL_BLOCK.to_owned(),
            Topic::Series(number) => format!("{number:016x}"),
        };
        topics.push(StoredTopic { topic, time_us: time.0, average: guess.average, deviation: guess.deviation });
    }
    let stored = Stored { hadoopwatch_estimates: VERSION, topics: serde_json::to_value(topics)? };
    let mut file = NamedTempFile::new_in(path.parent().context("it is no file's path")?)?;
    file.write_all(&serde_json::to_vec(&stored)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = include_str!("../../tests/estimates-1.json");

    fn read_text(text: &str) -> Result<Vec<Learnt>> {
        let file = NamedTempFile::new()?;
        fs::write(&file, text)?;
        read(file.path())
    }

    #[test]
    fn version_1_opens_whole_and_is_written_back_the_same() {
        let learnt = read_text(VERSION_1).unwrap();
        let topics: Vec<_> = learnt.iter().map(|one| (one.topic.clone(), one.guess.average)).collect();
        assert_eq!(
            topics,
            [(Topic::Series(0xab), 0.25), (Topic::Overrun, 900_000.0), (Topic::FullBlock, 16_777_216.0)]
        );

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("estimates.json");
        assert!(read(&path).unwrap().is_empty());
        write(&path, &Ledger::resume(learnt.clone()).learnt()).unwrap();
        assert_eq!(read(&path).unwrap(), learnt);
        assert_eq!(read_text(&VERSION_1.replace('\n', "\r\n")).unwrap(), learnt);
    }

    #[test]
    fn a_file_that_cannot_be_used_gives_its_cause() {
        for (text, cause) in [
            (&VERSION_1[..50], "at line"),
            (r#"{"hadoopwatch_estimates": 2, "topics": 7}"#, "it has version 2"),
            (r#"{"hadoopwatch_recording": 1}"#, "not a file of estimates"),
            (&VERSION_1.replace("0.25", "-1"), "negative"),
            (&VERSION_1.replace("overrun", "underrun"), "is no topic"),
        ] {
            let error = format!("{:#}", read_text(text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
