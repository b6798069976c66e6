//! A layout says what each task of a stage reads.
//!
//! A log can declare any number of tasks, so a layout that follows a rule is kept as that rule and never written out.

use std::ops::Range;
use std::rc::Rc;

use smallvec::{SmallVec, smallvec};

use super::map_status::Side;
use crate::fact::{ALL_MAPS, Read};
use crate::ids::ShuffleId;
use crate::tables::insert_sorted;

/// The reads of one task, one for each side.
pub type Reads = SmallVec<[Read; 2]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Each task reads an equal run of partitions, of every side and every map.
    Even { sides: SmallVec<[ShuffleId; 2]>, partitions: u32, tasks: u32 },
    /// Each task reads the whole outputs of some maps, or an equal part of one map's output.
    ByMap { shuffle: ShuffleId, maps: u32, partitions: u32, tasks: u32 },
    /// Each task's reads are listed.
    Listed(Rc<[Reads]>),
    /// The tasks of each branch follow those of the branch before.
    Union(Rc<[Layout]>),
}

impl Layout {
    /// No task reads a shuffle.
    pub fn nothing() -> Self {
        Self::Union(Rc::default())
    }

    /// Each task reads its own partition.
    pub fn plain(sides: &[&Side<'_>]) -> Self {
        Self::even(sides, sides.first().map_or(0, |side| side.partitions()))
    }

    /// Each task reads as many partitions as the next. That is the estimate when nothing else fits.
    pub fn even(sides: &[&Side<'_>], tasks: u32) -> Self {
        let partitions = sides.first().map_or(0, |side| side.partitions());
        Self::Even { sides: sides.iter().map(|side| side.id).collect(), partitions, tasks }
    }

    /// A join has become a broadcast, so its tasks read by map (`OptimizeShuffleWithLocalRead` in Spark 3.5.7).
    pub fn by_map(side: &Side<'_>, tasks: u32) -> Option<Self> {
        let maps = side.outputs.maps.unwrap_or(side.outputs.maps_seen).max(1);
        // A single task reads everything, which is the same as reading by partition.
        let is_possible = tasks > 1 && (tasks < maps || tasks.is_multiple_of(maps));
        is_possible.then_some(Self::ByMap { shuffle: side.id, maps, partitions: side.partitions(), tasks })
    }

    pub fn tasks(&self) -> u32 {
        match self {
            Self::Even { tasks, .. } | Self::ByMap { tasks, .. } => *tasks,
            Self::Listed(tasks) => tasks.len() as u32,
            Self::Union(branches) => branches.iter().map(Self::tasks).fold(0, u32::saturating_add),
        }
    }

    pub fn reads(&self, mut task: u32) -> Reads {
        match self {
            Self::Even { tasks, .. } | Self::ByMap { tasks, .. } if task >= *tasks => Reads::new(),
            Self::Even { sides, partitions, tasks } => {
                of_every_map(sides.iter().copied(), run(*partitions, *tasks, task))
            }
            &Self::ByMap { shuffle, maps, partitions, tasks } if tasks < maps => {
                smallvec![Read { shuffle, partitions: 0..partitions, maps: run(maps, tasks, task) }]
            }
            &Self::ByMap { shuffle, maps, partitions, tasks } => {
                let parts = tasks / maps;
                let map = task / parts;
                smallvec![Read { shuffle, partitions: run(partitions, parts, task % parts), maps: map..map + 1 }]
            }
            Self::Listed(tasks) => tasks.get(task as usize).cloned().unwrap_or_default(),
            Self::Union(branches) => {
                for branch in branches.iter() {
                    if task < branch.tasks() {
                        return branch.reads(task);
                    }
                    task -= branch.tasks();
                }
                Reads::new()
            }
        }
    }

    /// Gives the shuffles that some task reads, in order.
    pub fn shuffles(&self) -> Vec<ShuffleId> {
        let mut shuffles = Vec::new();
        match self {
            Self::Union(branches) => {
                for shuffle in branches.iter().flat_map(Self::shuffles) {
                    insert_sorted(&mut shuffles, &shuffle);
                }
            }
            // In any other layout, all tasks read the same shuffles.
            _ => {
                for read in self.reads(0) {
                    insert_sorted(&mut shuffles, &read.shuffle);
                }
            }
        }
        shuffles
    }

    pub fn reads_every_map(&self) -> bool {
        match self {
            Self::Even { .. } => true,
            Self::ByMap { .. } => false,
            Self::Listed(tasks) => tasks.iter().flatten().all(|read| read.maps == ALL_MAPS),
            Self::Union(branches) => branches.iter().all(Self::reads_every_map),
        }
    }

    /// Tells whether two layouts give every task the same reads, perhaps by different rules.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self == other
            || self.tasks() == other.tasks() && (0..self.tasks()).all(|task| self.reads(task) == other.reads(task))
    }
}

/// Makes the reads of a task that takes some partitions from every map of some shuffles.
pub fn of_every_map(shuffles: impl Iterator<Item = ShuffleId>, partitions: Range<u32>) -> Reads {
    shuffles.map(|shuffle| Read { shuffle, partitions: partitions.clone(), maps: ALL_MAPS }).collect()
}

/// Gives one of the `runs` into which `count` things are divided. The longer runs come first.
fn run(count: u32, runs: u32, number: u32) -> Range<u32> {
    let start = |run: u32| run * (count / runs) + run.min(count % runs);
    start(number)..start(number + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_cell_is_read_once(maps in 1..7u32, partitions in 0..9u32, parts in 1..5u32, tasks in 1..12u32) {
            let shuffle = ShuffleId(0);
            for layout in [
                Layout::Even { sides: smallvec![shuffle], partitions, tasks },
                Layout::ByMap { shuffle, maps, partitions, tasks: if tasks < maps { tasks } else { maps * parts } },
            ] {
                let reads: Vec<Read> = (0..layout.tasks() + 1).flat_map(|task| layout.reads(task)).collect();
                for map in 0..maps {
                    for partition in 0..partitions {
                        let readers = reads.iter().filter(|read| read.maps.contains(&map) && read.partitions.contains(&partition));
                        prop_assert_eq!(readers.count(), 1, "{:?}", layout);
                    }
                }
            }
        }
    }
}
