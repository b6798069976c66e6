//! Lists the layouts that a stage may have, by what the driver has said of it. The likeliest come first.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::layout::Layout;
use super::map_status::Side;
use super::skew;
use crate::admission::MAX_PARTITIONS;
use crate::fact::Coalescing;
use crate::ids::ShuffleId;
use crate::job::Stage;
use crate::units::Bytes;

/// This is the default of `spark.sql.shuffle.partitions`. Like the next two, it stands in for what Spark does not log.
const SQL_PARTITIONS: u32 = 200;
/// This is the default of `spark.sql.adaptive.advisoryPartitionSizeInBytes`.
const ADVISORY: Bytes = Bytes::mib(64);
/// This is the default of `spark.sql.adaptive.coalescePartitions.minPartitionSize`.
const LEAST: Bytes = Bytes::mib(1);
/// This many earlier shuffles are tried as the input of a stage whose parents are not known.
const TRIED_SHUFFLES: usize = 6;
/// Without the driver's log, an application is tried with up to this many cores.
const TRIED_CORES: u64 = 64;

/// What is known of a stage's input.
pub struct Clues<'s, 'a> {
    /// This is `None` without the driver's log.
    pub stage: Option<&'s Stage>,
    /// These shuffles were begun before the stage was.
    pub earlier: Vec<&'s Side<'a>>,
    /// This has the layout of the last earlier stage that read each shuffle.
    pub last_layouts: &'s FxHashMap<ShuffleId, Layout>,
    /// The stage's executors have surely asked for these shuffles.
    pub asked: BTreeSet<ShuffleId>,
    /// The stage's executors have surely read some shuffle.
    pub has_readings: bool,
    /// An earlier stage has cached some partitions.
    pub may_read_cache: bool,
    /// The number of hosts that the job has had tasks on.
    pub hosts: u64,
}

pub struct Candidates {
    pub layouts: Vec<Layout>,
    pub certainty: Certainty,
}

/// How well a stage's candidates are founded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    /// Only the tasks' own lines could bear one out, and only if each task reads one partition.
    Guessed,
    /// They were replayed from the driver's figures, and give the driver's number of tasks.
    Replayed,
    /// The stage's parents are known, and it has a task for each partition.
    Stated,
}

/// A coalescing that the driver has logged, with those of its shuffles that are known.
struct Hint<'s, 'a> {
    sides: Vec<&'s Side<'a>>,
    how: &'s Coalescing,
}

impl<'s, 'a> Clues<'s, 'a> {
    pub fn candidates(&self) -> Candidates {
        let parents = self.parents();
        let are_parents_seen =
            !parents.is_empty() && self.stage.is_some_and(|stage| stage.parents.len() == parents.len());
        if are_parents_seen && parents.iter().all(|parent| Some(parent.partitions()) == self.tasks()) {
            return Candidates { layouts: vec![Layout::plain(&parents)], certainty: Certainty::Stated };
        }

        // Adaptive execution runs each shuffle as a job of its own, so the parents of a coalesced stage have new ids.
        let hints = self.hints();
        let mut layouts = if are_parents_seen { Vec::new() } else { self.replayed(&hints) };
        if layouts.iter().any(|layout| self.fits(layout)) {
            layouts.retain(|layout| self.fits(layout));
            let has_all_sides = hints.iter().all(|hint| hint.sides.len() == hint.how.shuffles.len());
            let certainty = if has_all_sides { Certainty::Replayed } else { Certainty::Guessed };
            return Candidates { layouts, certainty };
        }

        layouts.retain(|layout| self.has_room(layout));
        for hint in &hints {
            layouts.extend(self.guessed(&hint.sides));
        }
        for sides in self.possible_inputs(parents) {
            layouts.extend(self.guessed(&sides));
        }
        Candidates { layouts, certainty: Certainty::Guessed }
    }

    /// Gives the number of tasks that the driver has submitted, if a shuffle can have that many readers.
    pub fn tasks(&self) -> Option<u32> {
        self.stage?.tasks.filter(|tasks| (1..=MAX_PARTITIONS).contains(&(*tasks as usize)))
    }

    fn fits(&self, layout: &Layout) -> bool {
        self.tasks().is_none_or(|tasks| layout.tasks() == tasks)
    }

    /// An action such as `take` computes only some of its stage's tasks.
    fn has_room(&self, layout: &Layout) -> bool {
        self.tasks().is_none_or(|tasks| layout.tasks() >= tasks)
    }

    fn was_read(&self, side: &Side<'_>) -> bool {
        self.last_layouts.contains_key(&side.id) || side.shuffle.folded_before.is_some()
    }

    /// Gives the shuffles that the stage's named parents have written.
    fn parents(&self) -> Vec<&'s Side<'a>> {
        let Some(stage) = self.stage.filter(|stage| !stage.parents.is_empty()) else { return Vec::new() };
        let is_parent = |side: &&Side<'a>| side.stages.iter().any(|id| stage.parents.binary_search(id).is_ok());
        self.earlier.iter().copied().filter(is_parent).collect()
    }

    /// Lists the coalescings that may be the stage's. Those whose shuffles another stage has read come last.
    fn hints(&self) -> Vec<Hint<'s, 'a>> {
        let mut hints = Vec::new();
        for how in self.stage.iter().flat_map(|stage| &stage.coalescings) {
            let find = |id: &ShuffleId| self.earlier.iter().copied().find(|side| side.id == *id);
            let sides: Vec<_> = how.shuffles.iter().filter_map(find).collect();
            if !sides.is_empty() {
                hints.push(Hint { sides, how });
            }
        }
        hints.sort_by_key(|hint| self.was_read(hint.sides[0]));
        hints
    }

    /// Lists the layouts that follow from the driver's own figures.
    fn replayed(&self, hints: &[Hint<'s, 'a>]) -> Vec<Layout> {
        let mut layouts = Vec::new();
        for Hint { sides, how } in hints {
            for thresholds in skew::possible_thresholds(sides, how) {
                layouts.push(skew::adaptive(sides, &thresholds, how));
            }
            layouts.extend(self.local_read(sides));
        }
        if hints.len() > 1 {
            // The branches of a union are coalesced one by one.
            layouts.push(Layout::Union(hints.iter().map(|hint| skew::adaptive(&hint.sides, &[], hint.how)).collect()));
        }
        layouts
    }

    fn local_read(&self, sides: &[&Side<'a>]) -> Option<Layout> {
        let [side] = sides else { return None };
        Layout::by_map(side, self.tasks()?)
    }

    /// Lists the sets of shuffles that the stage may read: its known `parents`, with some of the likeliest others.
    fn possible_inputs(&self, parents: Vec<&'s Side<'a>>) -> Vec<Vec<&'s Side<'a>>> {
        let mut known = parents;
        let mut others = self.earlier.clone();
        others.retain(|side| known.iter().all(|parent| parent.id != side.id));
        known.extend(others.extract_if(.., |side| self.asked.contains(&side.id)));

        // A likely input has the partitions of the other inputs, or of the stage, and nobody has read it yet.
        let partitions = known.first().map(|side| side.partitions()).or(self.tasks());
        let is_other_size = |side: &Side<'_>| Some(side.partitions()) != partitions;
        others.sort_by_cached_key(|side| (is_other_size(side), self.was_read(side), Reverse(side.id)));
        others.truncate(TRIED_SHUFFLES);
        let unread = others.iter().filter(|side| !is_other_size(side) && !self.was_read(side)).count();

        let mut inputs = Vec::new();
        for count in self.possible_counts_of_unknown_inputs(known.len(), unread) {
            if count > 0 {
                inputs.extend(others.windows(count).map(|unknown| [&known, unknown].concat()));
            } else if !known.is_empty() || self.may_read_cache {
                inputs.push(known.clone());
            }
        }
        inputs
    }

    /// Lists how many inputs the stage may have beyond the `known` ones, the likeliest number first.
    fn possible_counts_of_unknown_inputs(&self, known: usize, unread: usize) -> Vec<usize> {
        if let Some(stage) = self.stage.filter(|stage| stage.has_all_parents) {
            let unknown = stage.parents.len().saturating_sub(known);
            // The shuffles that a cached frame was made from stay among the parents of each stage that reads the frame, and
            // are fetched only if it has been evicted (`DAGScheduler.getShuffleDependenciesAndResourceProfiles` in 4.3).
            let least = if self.may_read_cache { unread.min(unknown) } else { unknown };
            return (least..=unknown).take(TRIED_SHUFFLES + 1).collect();
        }
        if known > 0 {
            // It joins all that are waiting to be read, or has no other input, or joins one that was read before.
            vec![unread, 0, 1]
        } else if self.has_readings {
            // It aggregates one shuffle, or joins two.
            vec![1, 2]
        } else {
            // Nothing shows that it reads a shuffle at all.
            Vec::new()
        }
    }

    /// Lists the ways in which the stage may read some shuffles, where the driver's figures do not settle that.
    fn guessed(&self, sides: &[&Side<'a>]) -> Vec<Layout> {
        let Some(first) = sides.first() else { return vec![Layout::nothing()] };
        let mut layouts = Vec::new();
        // A sort reads its input twice, and the driver says how only once.
        layouts.extend(self.last_layouts.get(&first.id).cloned());
        let Some(tasks) = self.tasks() else {
            layouts.extend(self.guessed_without_driver(sides));
            return layouts;
        };
        layouts.push(Layout::plain(sides));
        layouts.push(Layout::Union(sides.iter().map(|side| Layout::plain(&[side])).collect()));
        layouts.push(Layout::even(sides, tasks));
        layouts.extend(self.local_read(sides));
        layouts.retain(|layout| self.has_room(layout));
        layouts.sort_by_key(|layout| !self.fits(layout));
        layouts
    }

    /// Lists what Spark's defaults would give. The driver aims at a task for each core, whose number is not known.
    fn guessed_without_driver(&self, sides: &[&Side<'a>]) -> Vec<Layout> {
        let bytes: Bytes = sides.iter().flat_map(|side| side.map_status_sizes()).copied().sum();
        let cores = [self.hosts.max(2)].into_iter().chain(1..=TRIED_CORES);
        let mut targets: Vec<Bytes> =
            cores.map(|cores| Bytes(bytes.0.div_ceil(cores)).clamp(LEAST, ADVISORY)).collect();
        targets.dedup();
        let is_join = sides.len() == 2;
        let thresholds =
            if is_join { sides.iter().map(|side| skew::default_threshold(side)).collect() } else { Vec::new() };
        let mut layouts = Vec::new();
        for target in targets {
            let how = Coalescing { shuffles: Vec::new(), advisory: ADVISORY, target, least: LEAST };
            layouts.push(skew::adaptive(sides, &thresholds, &how));
        }
        // Only Spark SQL coalesces, and its usual number of partitions gives it away.
        let plain_at = if sides[0].partitions() == SQL_PARTITIONS { layouts.len() } else { 0 };
        layouts.insert(plain_at, Layout::plain(sides));
        layouts
    }
}
