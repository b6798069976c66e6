//! The attempts that read each partition of a job's shuffles.

use std::collections::BTreeMap;

use hadoopwatch_proto::Progress;
use rustc_hash::FxHashMap;

use super::hosts::Hosts;
use super::job::{Attempt, Job};

/// An attempt that reads a partition, or the one that will.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub id: Option<&'a str>,
    pub attempt: Option<&'a Attempt>,
    pub host: Option<&'a str>,
    pub state: Progress,
}

pub(super) struct Readers<'a> {
    /// Of the widest shuffle.
    pub partitions: u32,
    /// By shuffle and partition.
    known: FxHashMap<(u32, u32), Vec<Reader<'a>>>,
    nobody: [Reader<'a>; 1],
}

impl Reader<'_> {
    pub fn wants(&self, map: u32) -> bool {
        let reads = self.attempt.and_then(|attempt| attempt.reads);
        reads.is_none_or(|reads| map >= reads.first_map && reads.end_map.is_none_or(|end| map < end))
    }

    pub fn wants_every_map(&self) -> bool {
        self.wants(0) && self.wants(u32::MAX)
    }
}

impl<'a> Readers<'a> {
    pub fn of(job: &'a Job, hosts: &'a Hosts) -> Self {
        let mut tasks: BTreeMap<_, Vec<(&str, &Attempt)>> = BTreeMap::new();
        for (id, attempt) in &job.attempts {
            if let Some(reads) = attempt.reads {
                let task = (reads.shuffle, reads.first_partition, reads.end_partition, reads.first_map);
                tasks.entry(task).or_default().push((id, attempt));
            }
        }
        let widths = job.outputs.values().flat_map(|output| &output.index).map(|index| index.partitions());
        let partitions = widths.chain(job.sums.as_ref().map(|sums| sums.width())).max().unwrap_or(0);
        let mut known: FxHashMap<_, Vec<Reader<'a>>> = FxHashMap::default();
        for ((shuffle, first, end, _), rivals) in tasks {
            for (id, attempt, state) in job.ranked(rivals) {
                let host = attempt.host.as_deref().map(|name| hosts.resolve(name));
                let reader = Reader { id: Some(id), attempt: Some(attempt), host, state };
                (first..end.min(partitions)).for_each(|at| known.entry((shuffle, at)).or_default().push(reader));
            }
        }
        let nobody = Reader { id: None, attempt: None, host: None, state: job.outcomes([None].into_iter())[0] };
        Self { partitions, known, nobody: [nobody] }
    }

    /// At least one, in the order of their retries.
    pub fn at(&self, shuffle: u32, partition: u32) -> &[Reader<'a>] {
        self.known.get(&(shuffle, partition)).map_or(&self.nobody, Vec::as_slice)
    }
}
