//! The lines about broadcasts, cached partitions and large results.
//!
//! They are those of `MemoryStore`, `BlockManager`, `TorrentBroadcast` and `SparkContext`, in Spark 3.5 and 4.3.

use std::collections::{BTreeMap, VecDeque};

use hadoopwatch_proto::{Fact, Object, ObjectEvent, ObjectKind};
use regex::Captures;

use super::log::{Log, Message};
use super::size;

/// A smaller object gets no flow. Every stage has a broadcast of some kilobytes, and those are only measured.
const LEAST_BYTES: u64 = 256 << 10;
/// Each of a log's lists of objects forgets its oldest entry past this length.
const MAX_REMEMBERED: usize = 64;

/// What a log's earlier lines say about its objects.
#[derive(Default)]
pub(super) struct Objects {
    /// This has the bytes of the pieces so far, for each broadcast that is being made or fetched.
    pieces: BTreeMap<u32, u64>,
    /// The driver has made these broadcasts since it last submitted a stage.
    unused: VecDeque<Object>,
    reported: VecDeque<CacheUse>,
}

/// One task shows what all of its stage do with a cached data set, so an executor reports each of these once.
#[derive(PartialEq)]
struct CacheUse {
    stage: u32,
    data_set: u32,
    event: ObjectEvent,
}

pub(super) const MESSAGES: &[Message] = &[
    Message {
        cue: "Block broadcast_",
        pattern: r"Block broadcast_(\d+)_piece\d+ stored as bytes in memory \(estimated size ([\d.]+) (\w+)|$",
        facts: piece_stored,
    },
    Message { cue: "Created broadcast ", pattern: r"Created broadcast (\d+) from |$", facts: broadcast_made },
    Message {
        cue: "Started reading broadcast variable ",
        pattern: r"Started reading broadcast variable (\d+)",
        facts: broadcast_wanted,
    },
    Message {
        cue: "Reading broadcast variable ",
        pattern: r"Reading broadcast variable (\d+) took |$",
        facts: broadcast_fetched,
    },
    Message {
        cue: "Block rdd_",
        pattern: r"Block rdd_(\d+)_(\d+) stored as (values|bytes) in memory \(estimated size ([\d.]+) (\w+)|$",
        facts: partition_stored,
    },
    Message {
        cue: "Found block rdd_",
        pattern: r"Found block rdd_(\d+)_(\d+) (locally|remotely)|$",
        facts: partition_found,
    },
];

impl Objects {
    /// Gives the size of a broadcast whose pieces are all there, if it is large enough to be reported.
    fn take_pieces(&mut self, broadcast: u32) -> Option<u64> {
        self.pieces.remove(&broadcast).filter(|bytes| *bytes >= LEAST_BYTES)
    }

    fn is_first(&mut self, cache_use: CacheUse) -> bool {
        if self.reported.contains(&cache_use) {
            return false;
        }
        remember(&mut self.reported, cache_use);
        true
    }
}

/// Gives the broadcasts that have been made since the stage before this one was submitted.
pub(super) fn made_for(stage: u32, log: &mut Log) -> impl Iterator<Item = Fact> {
    log.objects.unused.drain(..).map(move |made| Fact::Object(Object { next_stage: Some(stage), ..made }))
}

/// An executor keeps a result of over `spark.task.maxDirectResultSize`, and the driver fetches it (`Executor.TaskRunner`).
pub(super) fn result(task: u32, bytes: u64, log: &Log) -> Fact {
    Fact::Object(Object { task: Some(task), bytes, ..object(ObjectKind::Result, task, ObjectEvent::Stored, log) })
}

fn piece_stored(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let Some(broadcast) = part.get(1) else { return Some(Vec::new()) };
    let bytes = size::bytes(&part[2], &part[3])?;
    let pieces = &mut log.objects.pieces;
    let so_far = pieces.entry(broadcast.as_str().parse().ok()?).or_default();
    *so_far = so_far.saturating_add(bytes);
    if pieces.len() > MAX_REMEMBERED {
        pieces.pop_first();
    }
    Some(Vec::new())
}

/// Nobody can fetch a broadcast before a stage has been submitted, so its fact waits for that.
fn broadcast_made(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let Some(broadcast) = part.get(1) else { return Some(Vec::new()) };
    let broadcast = broadcast.as_str().parse().ok()?;
    if let Some(bytes) = log.objects.take_pieces(broadcast) {
        let made = Object { bytes, ..object(ObjectKind::Broadcast, broadcast, ObjectEvent::Stored, log) };
        remember(&mut log.objects.unused, made);
    }
    Some(Vec::new())
}

/// The line's own size is of no use, since it takes every piece for a full one.
fn broadcast_wanted(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let broadcast = part[1].parse().ok()?;
    let Some(task) = log.executor.fetcher_of(broadcast) else { return Some(Vec::new()) };
    let wanted = object(ObjectKind::Broadcast, broadcast, ObjectEvent::Wanted, log);
    Some(vec![Fact::Object(Object { task: Some(task), ..wanted })])
}

/// The size goes with it, since the driver's log may not be watched.
fn broadcast_fetched(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let Some(broadcast) = part.get(1) else { return Some(Vec::new()) };
    let broadcast = broadcast.as_str().parse().ok()?;
    let (Some(bytes), Some(task)) = (log.objects.take_pieces(broadcast), log.executor.fetcher_of(broadcast)) else {
        return Some(Vec::new());
    };
    let fetched = Object { task: Some(task), ..object(ObjectKind::Broadcast, broadcast, ObjectEvent::Fetched, log) };
    let stored = Object { event: ObjectEvent::Stored.into(), bytes, ..fetched.clone() };
    Some(vec![Fact::Object(stored), Fact::Object(fetched)])
}

fn partition_stored(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let Some(data_set) = part.get(1) else { return Some(Vec::new()) };
    let data_set = data_set.as_str().parse().ok()?;
    let partition = part[2].parse().ok()?;
    let bytes = size::bytes(&part[4], &part[5])?;
    let Some(task) = log.executor.likely_task(partition) else { return Some(Vec::new()) };
    let event = ObjectEvent::Stored;
    // Even a small partition shows that its stage's input need not be read again.
    let is_first = log.objects.is_first(CacheUse { stage: task.stage, data_set, event });
    if !is_first && bytes < LEAST_BYTES {
        return Some(Vec::new());
    }
    Some(vec![Fact::Object(Object {
        partition,
        task: Some(task.number),
        bytes,
        is_deserialized: &part[3] == "values",
        ..object(ObjectKind::Cached, data_set, event, log)
    })])
}

/// `BlockManager.get` says so once it has the partition, so a remote one has crossed by then.
fn partition_found(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    let Some(data_set) = part.get(1) else { return Some(Vec::new()) };
    let data_set = data_set.as_str().parse().ok()?;
    let partition = part[2].parse().ok()?;
    let Some(task) = log.executor.likely_task(partition) else { return Some(Vec::new()) };
    let event = if &part[3] == "remotely" { ObjectEvent::Fetched } else { ObjectEvent::Found };
    if event == ObjectEvent::Found && !log.objects.is_first(CacheUse { stage: task.stage, data_set, event }) {
        return Some(Vec::new());
    }
    let found = Object { partition, task: Some(task.number), ..object(ObjectKind::Cached, data_set, event, log) };
    Some(vec![Fact::Object(found)])
}

fn object(kind: ObjectKind, number: u32, event: ObjectEvent, log: &Log) -> Object {
    Object { job: log.job(), kind: kind.into(), number, event: event.into(), ..Object::default() }
}

fn remember<T>(list: &mut VecDeque<T>, entry: T) {
    list.push_back(entry);
    if list.len() > MAX_REMEMBERED {
        list.pop_front();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spark::ids::Stores;

    /// The lines are synthetic. Each fact is given as `event kind number.partition task bytes`, and its next stage.
    fn objects(lines: &[&str]) -> Vec<String> {
        let mut log = Log::new(Some("app-1-0"));
        let mut objects = Vec::new();
        for line in lines {
            for fact in log.parse(line.as_bytes(), &mut Stores::default()).unwrap() {
                let Fact::Object(object) = fact else { continue };
                let Object { number, partition, task, bytes, next_stage, .. } = object;
                let (event, kind) = (object.event(), object.kind());
                objects.push(format!("{event} {kind} {number}.{partition} {task:?} {bytes} {next_stage:?}"));
            }
        }
        objects
    }

    #[test]
    fn a_large_broadcast_is_the_sum_of_its_pieces_and_goes_with_the_next_stage_only() {
        let lines = [
            "Block broadcast_3 stored as values in memory (estimated size 40.0 MiB, free 9.0 MiB)",
            "Block broadcast_3_piece0 stored as bytes in memory (estimated size 4.0 MiB, free 9.0 MiB)",
            "Block broadcast_4_piece0 stored as bytes in memory (estimated size 12.5 KiB, free 9.0 MiB)",
            "Block broadcast_3_piece1 stored as bytes in memory (estimated size 512.0 KiB, free 9.0 MiB)",
            "Created broadcast 4 from broadcast at DAGScheduler.scala:1",
            "Created broadcast 3 from collect at etl.py:9",
            "Submitting 4 missing tasks from ResultStage 7 (",
            "Submitting 4 missing tasks from ResultStage 8 (",
        ];
        assert_eq!(objects(&lines), ["stored broadcast 3.0 None 4718592 Some(7)"]);
    }

    #[test]
    fn one_task_wants_and_fetches_a_broadcast_though_others_end_and_begin_meanwhile() {
        let lines = [
            "Running task 0.0 in stage 6.0 (TID 29)",
            "Running task 0.0 in stage 7.0 (TID 30)",
            "Started reading broadcast variable 3 with 1 pieces (estimated total size 4.0 MiB)",
            "Finished task 0.0 in stage 6.0 (TID 29). 1754 bytes result sent to driver",
            "Running task 1.0 in stage 7.0 (TID 31)",
            "Block broadcast_3_piece0 stored as bytes in memory (estimated size 1.5 MiB, free 9.0 MiB)",
            "Reading broadcast variable 3 took 35 ms",
            "Finished task 0.0 in stage 7.0 (TID 30). 2000000 bytes result sent via BlockManager)",
        ];
        let expected = [
            "wanted broadcast 3.0 Some(30) 0 None",
            "stored broadcast 3.0 Some(30) 1572864 None",
            "fetched broadcast 3.0 Some(30) 0 None",
            "stored result 30.0 Some(30) 2000000 None",
        ];
        assert_eq!(objects(&lines), expected);
    }

    #[test]
    fn a_cached_partition_goes_with_the_task_of_its_number_and_local_finds_are_reported_once() {
        let lines = [
            "Running task 4.0 in stage 7.0 (TID 30)",
            "Running task 5.0 in stage 7.0 (TID 31)",
            "Found block rdd_9_4 locally",
            "Found block rdd_9_5 locally",
            "Found block rdd_8_4 remotely",
            "Block rdd_12_4 stored as values in memory (estimated size 2.0 KiB, free 9.0 MiB)",
            "Block rdd_12_5 stored as values in memory (estimated size 2.0 KiB, free 9.0 MiB)",
            "Block rdd_12_5 could not be removed as it was not found on disk or in memory",
        ];
        let expected = [
            "found cached 9.4 Some(30) 0 None",
            "fetched cached 8.4 Some(30) 0 None",
            "stored cached 12.4 Some(30) 2048 None",
        ];
        assert_eq!(objects(&lines), expected);
    }
}
