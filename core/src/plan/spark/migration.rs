//! Outputs that an executor has handed to another one while it was being decommissioned.
//!
//! `BlockManagerDecommissioner`, from Spark 3.1, copies the index and the data under their own names. The driver then
//! sends new readers to the copy (`ShuffleStatus.updateMapOutput`), just as if the map had run again there.

use std::collections::BTreeMap;

use crate::hosts::Lookup;
use crate::ids::{Host, StageId};
use crate::job::{Job, Shuffle};
use crate::plan::outputs::Writer;

/// No task is sent to an output with this number.
const UNUSED: u32 = u32::MAX;

/// The moves of one shuffle's outputs.
pub struct Migrations<'l, 'a> {
    job: &'a Job,
    lookup: &'l Lookup<'a>,
    /// For the number of an output's writer and a host, this has the output's first move to there.
    arrivals: BTreeMap<(u32, &'a Host), Move>,
}

/// Of two moves, the greater is the later.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Move {
    after_task: u32,
    /// This orders the moves between two launches, as when an idle cluster shrinks step by step.
    turn: usize,
}

/// How an output's file has come to its host. Of two that came before the same task, the greater is the later.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// No line says. The driver may not have been told of the copy yet.
    Unknown,
    Written,
    Moved(Move),
}

impl<'l, 'a> Migrations<'l, 'a> {
    /// `stages` are those that have written the shuffle.
    pub fn of(job: &'a Job, stages: &[StageId], lookup: &'l Lookup<'a>) -> Self {
        let mut arrivals = BTreeMap::new();
        for stage in stages.iter().filter_map(|id| job.stages.all.get(id)) {
            for (migration, reported) in &stage.migrations {
                let host = lookup.resolve(&migration.host, reported.received);
                let arrival = Move { after_task: migration.after_task, turn: reported.turn };
                arrivals.entry((migration.writer, host)).or_insert(arrival);
            }
        }
        Self { job, lookup, arrivals }
    }

    /// Gives the last task that was launched before the first move.
    pub fn first(&self) -> Option<u32> {
        self.arrivals.values().map(|arrival| arrival.after_task).min()
    }

    /// Numbers and orders the files of each output that lies on several hosts, so that a task chooses the one that the
    /// driver sent it to. The `writers` are sorted by map and by number, and stay so.
    pub fn arrange(&self, writers: &mut [Writer], shuffle: &Shuffle) {
        let mut has_duplicates = false;
        for files in writers.chunk_by_mut(|one, next| one.map == next.map && one.number == next.number) {
            if files.len() > 1 {
                self.arrange_files(files, shuffle);
                has_duplicates = true;
            }
        }
        if has_duplicates {
            // The sort is stable, and of equal rivals a task chooses the last.
            writers.sort_by_key(|writer| (writer.map, writer.number));
        }
    }

    fn arrange_files(&self, files: &mut [Writer], shuffle: &Shuffle) {
        files.sort_by_cached_key(|file| (self.origin(file, shuffle), file.output(shuffle).1.host().clone()));
        let has_known_file = files.iter().any(|file| self.origin(file, shuffle) != Origin::Unknown);
        for file in files {
            match self.origin(file, shuffle) {
                Origin::Moved(arrival) => file.number = file.number.max(arrival.after_task),
                Origin::Unknown if has_known_file => file.number = UNUSED,
                Origin::Unknown | Origin::Written => {}
            }
        }
    }

    fn origin(&self, file: &Writer, shuffle: &Shuffle) -> Origin {
        let (id, output) = file.output(shuffle);
        let task_host = self.job.attempts.get(id).and_then(|attempt| self.job.host_of(attempt, self.lookup));
        if task_host == Some(output.host()) {
            return Origin::Written;
        }
        match self.arrivals.get(&(output.number, output.host())) {
            Some(arrival) => Origin::Moved(*arrival),
            None => Origin::Unknown,
        }
    }
}
