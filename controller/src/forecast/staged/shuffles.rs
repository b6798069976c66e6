//! A job's map outputs, by shuffle and map, and their sizes as the driver has them.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use hadoopwatch_proto::Progress;

use crate::forecast::Job;
use crate::forecast::index::Index;
use crate::forecast::output::Output;

/// With more partitions than this, a map tells the driver only the mean of its small blocks.
pub(super) const MOST_TOLD: u32 = 2000;
const SMALL_BELOW: u64 = 100 << 20;
/// Added to a task's number, it stands for a map that is not known.
const UNKNOWN_MAP: u32 = 1 << 31;

pub struct Shuffle<'a> {
    pub id: u32,
    pub partitions: u32,
    /// How many there will be.
    pub maps: Option<u32>,
    /// Each map's rival outputs.
    pub(super) writers: BTreeMap<u32, Vec<Writer<'a>>>,
    pub(super) stages: Vec<u32>,
    pub(super) first_task: u32,
    /// Each partition's bytes, if the outputs no longer have theirs.
    summed: Vec<u64>,
    told: OnceCell<Vec<u64>>,
}

pub(super) struct Writer<'a> {
    pub id: &'a str,
    pub output: &'a Output,
    pub index: &'a Index,
    state: Progress,
    small_mean: OnceCell<u64>,
}

pub fn all(job: &Job) -> BTreeMap<u32, Shuffle<'_>> {
    let mut shuffles = BTreeMap::new();
    for (id, output) in &job.outputs {
        let Some(index) = &output.index else { continue };
        let attempt = job.attempts.get(id);
        let shuffle = shuffles.entry(index.shuffle).or_insert_with(|| Shuffle {
            id: index.shuffle,
            partitions: 0,
            maps: job.about.maps,
            writers: BTreeMap::new(),
            stages: Vec::new(),
            first_task: u32::MAX,
            summed: job.sums.as_ref().map(|sums| sums.partitions(index.shuffle)).unwrap_or_default(),
            told: OnceCell::new(),
        });
        shuffle.partitions = shuffle.partitions.max(index.partitions()).max(shuffle.summed.len() as u32);
        shuffle.first_task = shuffle.first_task.min(index.map);
        let step = attempt.and_then(|attempt| attempt.step);
        if let Some(stage) = step.map(|step| step.stage).filter(|stage| !shuffle.stages.contains(stage)) {
            shuffle.stages.push(stage);
            shuffle.maps = shuffle.maps.max(job.stages.all.get(&stage).and_then(|stage| stage.tasks));
        }
        // In a job of stages, an index has its task's number and not its map's.
        let map = match index.file {
            Some(_) => step.and_then(|step| step.partition.or(step.index)).unwrap_or(UNKNOWN_MAP | index.map),
            None => index.map,
        };
        let state = attempt.map_or(Progress::Unknown, |attempt| job.state_of(Some(attempt)));
        shuffle.writers.entry(map).or_default().push(Writer { id, output, index, state, small_mean: OnceCell::new() });
    }
    shuffles
}

impl<'a> Shuffle<'a> {
    pub fn maps_seen(&self) -> usize {
        self.writers.len()
    }

    /// Each partition's bytes in the outputs so far.
    pub fn sizes(&self) -> Vec<u64> {
        let mut sums = self.summed.clone();
        sums.resize(self.partitions as usize, 0);
        self.latest().for_each(|writer| writer.index.add_to(&mut sums));
        sums
    }

    /// The same by the driver's sizes, from which it makes its tasks.
    pub(super) fn told(&self) -> &[u64] {
        self.told.get_or_init(|| {
            let mut sums = vec![0u64; self.partitions as usize];
            for writer in self.latest() {
                (0..).zip(&mut sums).for_each(|(partition, sum)| *sum = sum.saturating_add(writer.told(partition)));
            }
            sums
        })
    }

    pub(super) fn is_complete(&self) -> bool {
        self.maps.is_some_and(|maps| self.writers.keys().copied().eq(0..maps))
    }

    /// Of each map, the output that the task with this number is sent to: the last good one from before it.
    pub(super) fn outputs(&self, maps: Range<u32>, task: u32) -> impl Iterator<Item = &Writer<'a>> {
        self.writers.range(maps).filter_map(move |(_, rivals)| {
            let earlier = rivals.iter().filter(|writer| writer.index.map < task);
            earlier
                .max_by_key(|writer| (writer.state == Progress::Succeeded, !writer.state.is_dead(), writer.index.map))
        })
    }

    pub(super) fn latest(&self) -> impl Iterator<Item = &Writer<'a>> {
        self.outputs(0..u32::MAX, u32::MAX)
    }
}

impl Writer<'_> {
    pub fn told(&self, partition: u32) -> u64 {
        let is_small = |size: &u64| (1..SMALL_BELOW).contains(size);
        let (size, partitions) = (self.index.size(partition), self.index.partitions());
        if partitions <= MOST_TOLD || !is_small(&size) {
            return rounded(size);
        }
        *self.small_mean.get_or_init(|| {
            let small = (0..partitions).map(|partition| self.index.size(partition)).filter(is_small);
            small.clone().sum::<u64>() / small.count() as u64
        })
    }
}

/// A size reaches the driver in one byte, as the next power of 1.1.
fn rounded(size: u64) -> u64 {
    static POWERS: LazyLock<Vec<f64>> = LazyLock::new(|| (1..=255).map(|power| 1.1f64.powf(power.into())).collect());
    let next = POWERS.partition_point(|power| *power < size as f64).min(POWERS.len() - 1);
    if size == 0 { 0 } else { POWERS[next] as u64 }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn rounding_adds_at_most_a_tenth(size in prop_oneof![0..100u64, 0..1u64 << 34]) {
            prop_assert!((size..=size + size / 10).contains(&rounded(size)));
        }
    }
}
