//! An executor's lines about what its tasks read. A line that names no task goes with all that are running.

use std::sync::LazyLock;

use hadoopwatch_proto::{Fact, Job, Node, Piece, Progress, Reading, Split};
use regex::Captures;
use regex::bytes::Regex;

use super::driver;
use super::log::{Log, Message};
use super::size::bounds;
use crate::hadoop;

/// A task's end may never be logged. Past this many, the oldest is taken to be over.
const MAX_RUNNING: usize = 256;
/// A stage's first readings are enough to tell how its tasks divide their input.
const READINGS_PER_STAGE: u32 = 16;
/// A task's files past this many are not reported.
const MAX_PIECES: usize = 64;

/// What an executor's earlier lines say about its next ones.
#[derive(Default)]
pub(super) struct Executor {
    pub host: Option<String>,
    /// The folder that the current line has named as the executor's own.
    pub new_store: Option<String>,
    /// The tasks that have begun and not ended, oldest first.
    running: Vec<Task>,
    /// The task that the current line names, as a line of JSON does.
    named_task: Option<u32>,
    /// The last stage to start a task here.
    latest_stage: u32,
    /// The readings with sizes since that stage's first task began.
    sized_readings: u32,
}

/// One try at a stage.
#[derive(Clone, Copy)]
pub(super) struct StageAttempt {
    pub stage: u32,
    pub retry: u32,
}

struct Task {
    number: u32,
    of: StageAttempt,
    /// Its place among its stage's tasks.
    index: u32,
    /// The parts of files that it has begun to read.
    pieces: Vec<Piece>,
    /// The last broadcast that it has begun to fetch.
    broadcast: Option<u32>,
}

/// The task that a line is taken to be of.
pub(super) struct LikelyTask {
    pub number: u32,
    pub stage: u32,
}

pub(super) const MESSAGES: &[Message] = &[
    Message {
        cue: "Created local directory at ",
        pattern: r"Created local directory at .*?/(blockmgr-[\da-f-]{1,36})|$",
        facts: store_created,
    },
    Message {
        cue: "Starting executor ID ",
        pattern: r"Starting executor ID \S+ on host \[?([\w.:-]+)",
        facts: started,
    },
    Message {
        cue: "have map outputs for shuffle ",
        pattern: r"have map outputs for shuffle (\d+)",
        facts: shuffle_named,
    },
    Message {
        cue: ") non-empty blocks including ",
        pattern: r"Getting \d+ \(([\d.]+) (\w+)\) non-empty blocks including .*? and \d+ \(([\d.]+) (\w+)\) remote",
        facts: shuffle_sized,
    },
    Message {
        cue: " local blocks and ",
        pattern: r"(Getting \d+ non-empty blocks including \d+ local blocks and )|$",
        facts: blocks_counted,
    },
    Message { cue: "Reading File path: ", pattern: r"Reading File path: (.*?), range: (\d+)-(\d+)", facts: file_range },
    // A source that is left out of `spark.sql.sources.useV1SourceList` is read by `FilePartitionReader`, from 3.0.
    // A user's own program may well say these words too.
    Message {
        cue: "Reading file path: ",
        pattern: r"Reading file path: (.*?), range: (\d+)-(\d+)|$",
        facts: file_range,
    },
    Message { cue: "Input split: ", pattern: INPUT_SPLIT, facts: input_split },
    Message { cue: ") input split: ", pattern: INPUT_SPLIT, facts: input_split },
];

/// `HadoopRDD` and `NewHadoopRDD` name the task from 4.0.
const INPUT_SPLIT: &str = r"(?:Task \(TID (\d+)\) input|Input) split: (\S.*?):(\d+)\+(\d+)|$";

impl Executor {
    /// Notes which task the line names, before its message is parsed.
    pub fn begin_line(&mut self, line: &[u8]) {
        self.named_task = task_named_in(line);
    }

    pub fn begin_task(&mut self, number: u32, index: u32, of: StageAttempt) {
        // A task whose fetch has failed logs no end, and its stage is tried again.
        let is_of_earlier_try = |task: &Task| task.of.stage == of.stage && task.of.retry < of.retry;
        self.running.retain(|task| !is_of_earlier_try(task));
        self.running.push(Task { number, of, index, pieces: Vec::new(), broadcast: None });
        if self.running.len() > MAX_RUNNING {
            self.running.remove(0);
        }
        if self.latest_stage != of.stage {
            self.latest_stage = of.stage;
            self.sized_readings = 0;
        }
    }

    pub fn end_task(&mut self, number: u32) {
        self.running.retain(|task| task.number != number);
    }

    /// Picks the task that a line about a cached partition is of. As a rule, a task's index is its partition.
    pub fn likely_task(&mut self, partition: u32) -> Option<LikelyTask> {
        let task = self.possible_writers().max_by_key(|task| (task.index == partition, task.number))?;
        Some(LikelyTask { number: task.number, stage: task.of.stage })
    }

    /// Picks the task that fetches a broadcast for the whole executor: the one that has begun to, or else the newest.
    pub fn fetcher_of(&mut self, broadcast: u32) -> Option<u32> {
        let task = self.possible_writers().max_by_key(|task| (task.broadcast == Some(broadcast), task.number))?;
        task.broadcast = Some(broadcast);
        Some(task.number)
    }

    /// The tasks that may have written the current line.
    fn possible_writers(&mut self) -> impl Iterator<Item = &mut Task> {
        let named = self.named_task;
        self.running.iter_mut().filter(move |task| named.is_none_or(|named| named == task.number))
    }
}

fn task_named_in(line: &[u8]) -> Option<u32> {
    static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#""task_name":"[^"]*TID (\d+)\)"#).ok());
    let part = NAME.as_ref()?.captures(line)?;
    str::from_utf8(&part[1]).ok()?.parse().ok()
}

fn store_created(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    log.executor.new_store = part.get(1).map(|store| store.as_str().to_owned());
    Some(Vec::new())
}

fn started(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let host = part[1].to_owned();
    log.executor.host = Some(host.clone());
    // Only a scan keeps this name. It has no other way to learn the address that the driver uses.
    let alias = Node { aliases: vec![host], ..Node::default() };
    let running = Job { job: log.job(), state: Progress::Running.into(), ..Job::default() };
    Some(vec![Fact::Node(alias), Fact::Job(running)])
}

/// A task is about to read this shuffle.
fn shuffle_named(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let shuffle = part[1].parse().ok()?;
    Some(reading(log, Reading { shuffle: Some(shuffle), ..Reading::default() }))
}

/// A task is about to read this much of a shuffle that the line does not name.
fn shuffle_sized(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let bytes = bounds(&part[1], &part[2])?;
    let remote_bytes = bounds(&part[3], &part[4])?;
    log.executor.sized_readings = log.executor.sized_readings.saturating_add(1);
    if log.executor.sized_readings > READINGS_PER_STAGE {
        return Some(Vec::new());
    }
    Some(reading(log, Reading { bytes: Some(bytes), remote_bytes: Some(remote_bytes), ..Reading::default() }))
}

/// Spark 2.4 counts a task's blocks and gives no sizes. That shows the release even without the driver's log.
fn blocks_counted(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    if part.get(1).is_none() {
        return Some(Vec::new());
    }
    driver::unsupported(log, driver::SPARK_2)
}

/// Completes a reading with the tasks that it may be of. With none, it says nothing.
fn reading(log: &mut Log, reading: Reading) -> Vec<Fact> {
    let tasks: Vec<u32> = log.executor.possible_writers().map(|task| task.number).collect();
    if tasks.is_empty() {
        return Vec::new();
    }
    vec![Fact::Reading(Reading { job: log.job(), tasks, ..reading })]
}

/// Spark SQL gives a file's URI, with escapes, and the start and end of the range.
fn file_range(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let Some(uri) = part.get(1) else { return Some(Vec::new()) };
    let uri = percent_encoding::percent_decode_str(uri.as_str()).decode_utf8_lossy();
    let start: u64 = part[2].parse().ok()?;
    let end: u64 = part[3].parse().ok()?;
    match hadoop::piece(&uri, start, end.checked_sub(start)?) {
        Some(piece) => Some(split(log, piece)),
        None => Some(Vec::new()),
    }
}

/// An RDD prints its Hadoop split. One that is no part of a file prints whatever it likes, and is passed over.
fn input_split(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    if let Some(task) = part.get(1) {
        log.executor.named_task = Some(task.as_str().parse().ok()?);
    }
    if let Some(uri) = part.get(2)
        && let Ok(offset) = part[3].parse()
        && let Ok(bytes) = part[4].parse()
        && let Some(piece) = hadoop::piece(uri.as_str(), offset, bytes)
    {
        return Some(split(log, piece));
    }
    Some(Vec::new())
}

/// Adds a piece to its task's input, and gives all of that input so far. Of several running tasks, the piece is taken
/// to be of the one that has begun the fewest files.
fn split(log: &mut Log, piece: Piece) -> Vec<Fact> {
    let job = log.job();
    let Some(task) = log.executor.possible_writers().min_by_key(|task| task.pieces.len()) else { return Vec::new() };
    if task.pieces.len() >= MAX_PIECES {
        return Vec::new();
    }
    task.pieces.push(piece);
    vec![Fact::Split(Split { job, map: Some(task.number), pieces: task.pieces.clone(), ..Split::default() })]
}
