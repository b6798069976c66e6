//! An executor's lines about what its tasks read. As text they name no task, so each goes with all that are running.

use std::sync::LazyLock;

use hadoopwatch_proto::{Bounds, Fact, Job, Node, Piece, Progress, Reading, Split};
use regex::Captures;
use regex::bytes::Regex;

use super::log::{Log, Message};
use crate::hadoop;

/// A task's end may never be logged. Past this many, the oldest is taken to be over.
const MAX_RUNNING: usize = 256;
/// A stage's first readings are enough to tell how its tasks divide their input.
const READINGS_PER_STAGE: u32 = 16;
const MAX_PIECES: usize = 64;

#[derive(Default)]
pub(super) struct Executor {
    pub host: Option<String>,
    /// Folders that the line in hand has named as its own.
    pub stores: Vec<String>,
    /// Oldest first.
    running: Vec<Task>,
    /// The task that the line in hand names, as JSON does.
    named: Option<u32>,
    /// The last stage to start a task here, and the readings since its first.
    readings: (u32, u32),
}

struct Task {
    number: u32,
    /// With the stage's try.
    stage: (u32, u32),
    pieces: Vec<Piece>,
}

pub(super) const MESSAGES: &[Message] = &[
    Message {
        cue: "Created local directory at ",
        pattern: r"Created local directory at .*?/(blockmgr-[\da-f-]{1,36})|$",
        facts: |part, log| {
            log.executor.stores.extend(part.get(1).map(|store| store.as_str().to_owned()));
            Some(Vec::new())
        },
    },
    Message {
        cue: "Starting executor ID ",
        pattern: r"Starting executor ID \S+ on host \[?([\w.:-]+)",
        facts: |part, log| {
            log.executor.host = Some(part[1].to_owned());
            // Only a scan keeps this name. It has no other way to learn the address that the driver uses.
            let alias = Fact::Node(Node { aliases: vec![part[1].to_owned()], ..Node::default() });
            Some(vec![alias, Fact::Job(Job { job: log.job(), state: Progress::Running.into(), ..Job::default() })])
        },
    },
    Message {
        cue: "have map outputs for shuffle ",
        pattern: r"have map outputs for shuffle (\d+)",
        facts: |part, log| reading(log, Reading { shuffle: Some(part[1].parse().ok()?), ..Reading::default() }),
    },
    Message {
        cue: ") non-empty blocks including ",
        pattern: r"Getting \d+ \(([\d.]+) (\w+)\) non-empty blocks including .*? and \d+ \(([\d.]+) (\w+)\) remote",
        facts: |part, log| {
            let (bytes, remote_bytes) = (Some(bounds(&part[1], &part[2])?), Some(bounds(&part[3], &part[4])?));
            reading(log, Reading { bytes, remote_bytes, ..Reading::default() })
        },
    },
    Message {
        cue: "Reading File path: ",
        pattern: r"Reading File path: (.*?), range: (\d+)-(\d+)",
        facts: |part, log| {
            let (start, end): (u64, u64) = (part[2].parse().ok()?, part[3].parse().ok()?);
            let uri = percent_encoding::percent_decode_str(&part[1]).decode_utf8_lossy();
            Some(Vec::from_iter(split(log, hadoop::piece(&uri, start, end.checked_sub(start)?))))
        },
    },
    Message { cue: "Input split: ", pattern: r"Input split: (\S.*?):(\d+)\+(\d+)|$", facts: input_split },
];

impl Executor {
    pub fn begin_line(&mut self, line: &[u8]) {
        static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#""task_name":"[^"]*TID (\d+)\)"#).ok());
        let number = |name: &Regex| str::from_utf8(&name.captures(line)?[1]).ok()?.parse().ok();
        self.named = NAME.as_ref().and_then(number);
    }

    pub fn begin_task(&mut self, number: u32, (stage, retry): (u32, u32)) {
        // A task whose fetch has failed logs no end, and its stage is tried again.
        self.running.retain(|task| task.stage.0 != stage || task.stage.1 >= retry);
        self.running.push(Task { number, stage: (stage, retry), pieces: Vec::new() });
        self.running.drain(..self.running.len().saturating_sub(MAX_RUNNING));
        if self.readings.0 != stage {
            self.readings = (stage, 0);
        }
    }

    pub fn end_task(&mut self, number: u32) {
        self.running.retain(|task| task.number != number);
    }

    /// The tasks that may have written the line in hand.
    fn authors(&mut self) -> impl Iterator<Item = &mut Task> {
        let named = self.named;
        self.running.iter_mut().filter(move |task| named.is_none_or(|named| named == task.number))
    }
}

fn reading(log: &mut Log, reading: Reading) -> Option<Vec<Fact>> {
    let tasks: Vec<u32> = log.executor.authors().map(|task| task.number).collect();
    let count = &mut log.executor.readings.1;
    *count = count.saturating_add(reading.bytes.is_some().into());
    let is_wanted = !tasks.is_empty() && (reading.shuffle.is_some() || *count <= READINGS_PER_STAGE);
    Some(Vec::from_iter(is_wanted.then(|| Fact::Reading(Reading { job: log.job(), tasks, ..reading }))))
}

/// What a size that is rounded to a tenth of its unit can stand for.
fn bounds(figure: &str, unit: &str) -> Option<Bounds> {
    let power = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].iter().position(|known| *known == unit)?;
    let (figure, unit) = (figure.parse::<f64>().ok()?, 1024f64.powi(power as i32));
    Some(Bounds { least: ((figure - 0.05) * unit) as u64, most: ((figure + 0.05) * unit).ceil() as u64 })
}

fn input_split(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let piece = || hadoop::piece(part.get(1)?.as_str(), part[2].parse().ok()?, part[3].parse().ok()?);
    Some(Vec::from_iter(split(log, piece())))
}

/// All that a task has begun to read. Of several tasks, it is taken to be the one that has begun the fewest files.
fn split(log: &mut Log, piece: Option<Piece>) -> Option<Fact> {
    let job = log.job();
    let task = log.executor.authors().min_by_key(|task| task.pieces.len())?;
    task.pieces.push(piece.filter(|_| task.pieces.len() < MAX_PIECES)?);
    Some(Fact::Split(Split { job, map: Some(task.number), pieces: task.pieces.clone(), ..Split::default() }))
}
