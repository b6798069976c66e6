//! The layouts that a stage may have, by what the driver has said of it. The likeliest come first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hadoopwatch_proto::{Coalescing, MAX_PARTITIONS};

use super::ranges::{self, Layout, Sides};
use super::{Shuffle, Stage};

/// Spark's defaults, which stand in for what it does not log.
const SQL_PARTITIONS: u32 = 200;
const ADVISORY_BYTES: u64 = 64 << 20;
const LEAST_BYTES: u64 = 1 << 20;
const SKEWED_BYTES: u64 = 256 << 20;
const SKEWED_FACTOR: u64 = 5;
/// How many are tried: of earlier shuffles, of other limits for skew, and of numbers of cores.
const TRIED: (usize, usize, u64) = (6, 8, 64);

/// What is known of a stage's input.
pub(super) struct Clues<'s, 'a> {
    /// `None` without the driver's log.
    pub stage: Option<&'s Stage>,
    /// The shuffles from before it, and how earlier stages have read some of them.
    pub earlier: Vec<&'s Shuffle<'a>>,
    pub read: &'s BTreeMap<u32, &'s Layout>,
    /// Those that its executors have surely asked for.
    pub asked: BTreeSet<u32>,
    pub has_readings: bool,
    pub hosts: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grounds {
    /// Only the tasks' own lines could bear it out, and only if each reads one partition.
    Guessed,
    /// Replayed from the driver's figures, and it gives the driver's number of tasks.
    Replayed,
    /// The stage's parents are known, and it has a task for each partition.
    Stated,
}

impl<'s, 'a> Clues<'s, 'a> {
    pub fn layouts(&self) -> (Vec<Layout>, Grounds) {
        let is_parent = |shuffle: &&Shuffle<'a>| {
            self.stage.is_some_and(|stage| shuffle.stages.iter().any(|id| stage.parents.contains(id)))
        };
        let parents: Vec<&Shuffle<'a>> = self.earlier.iter().copied().filter(is_parent).collect();
        let has_all = !parents.is_empty() && self.stage.is_some_and(|stage| stage.parents.len() == parents.len());
        if has_all && parents.iter().all(|parent| Some(parent.partitions) == self.tasks()) {
            return (vec![ranges::plain(&parents)], Grounds::Stated);
        }
        let (hinted, mut layouts) = (self.hinted(), Vec::new());
        if !has_all {
            layouts = self.replayed(&hinted);
        }
        if layouts.iter().any(|layout| self.fits(layout)) {
            layouts.retain(|layout| self.fits(layout));
            let is_whole = hinted.iter().all(|(sides, how)| sides.len() == how.shuffles.len());
            return (layouts, if is_whole { Grounds::Replayed } else { Grounds::Guessed });
        }
        layouts.retain(|layout| self.has_room(layout));
        let hinted = hinted.into_iter().map(|(sides, _)| sides);
        layouts.extend(hinted.chain(self.inputs(parents)).flat_map(|sides| self.guessed(&sides)));
        (layouts, Grounds::Guessed)
    }

    pub fn tasks(&self) -> Option<u32> {
        self.stage?.tasks.filter(|tasks| (1..=MAX_PARTITIONS).contains(&(*tasks as usize)))
    }

    fn fits(&self, layout: &Layout) -> bool {
        self.tasks().is_none_or(|tasks| layout.len() == tasks as usize)
    }

    /// A job such as `take` computes only some of its stage.
    fn has_room(&self, layout: &Layout) -> bool {
        self.tasks().is_none_or(|tasks| layout.len() >= tasks as usize)
    }

    /// Each coalescing with its shuffles. Those that another stage has read come last.
    fn hinted(&self) -> Vec<(Vec<&'s Shuffle<'a>>, &'s Coalescing)> {
        let sides = |how: &'s Coalescing| {
            let find = |id: &u32| self.earlier.iter().copied().find(|shuffle| shuffle.id == *id);
            let sides: Vec<_> = how.shuffles.iter().filter_map(find).collect();
            (!sides.is_empty()).then_some((sides, how))
        };
        let mut hinted: Vec<_> = self.stage.iter().flat_map(|stage| &stage.coalescings).filter_map(sides).collect();
        hinted.sort_by_key(|(sides, _)| self.read.contains_key(&sides[0].id));
        hinted
    }

    fn replayed(&self, hinted: &[(Vec<&'s Shuffle<'a>>, &Coalescing)]) -> Vec<Layout> {
        let mut layouts = Vec::new();
        for (sides, how) in hinted {
            layouts.extend(skew_limits(sides, how).iter().map(|limits| ranges::adaptive(sides, limits, how)));
            layouts.extend(self.by_map(sides));
        }
        // The branches of a union are coalesced one by one.
        layouts.push(hinted.iter().flat_map(|(sides, how)| ranges::adaptive(sides, &[], how)).collect());
        layouts.retain(|layout| !layout.is_empty());
        layouts
    }

    fn by_map(&self, sides: &Sides<'_, 'a>) -> Option<Layout> {
        ranges::by_map(sides[0], self.tasks().filter(|_| sides.len() == 1)?)
    }

    /// The sets of shuffles that it may read: those that are known, and the latest that nobody has read yet.
    fn inputs(&self, mut known: Vec<&'s Shuffle<'a>>) -> Vec<Vec<&'s Shuffle<'a>>> {
        let mut others = self.earlier.clone();
        others.retain(|shuffle| known.iter().all(|parent| parent.id != shuffle.id));
        known.extend(others.extract_if(.., |shuffle| self.asked.contains(&shuffle.id)));
        let partitions = known.first().map(|shuffle| shuffle.partitions).or(self.tasks());
        let unlikeliness = |one: &Shuffle<'_>| (Some(one.partitions) != partitions, self.read.contains_key(&one.id));
        others.sort_by_key(|shuffle| (unlikeliness(shuffle), Reverse(shuffle.id)));
        others.truncate(TRIED.0);
        let unread = others.iter().filter(|shuffle| unlikeliness(shuffle) == (false, false)).count();
        let missing = match self.stage.filter(|stage| stage.has_all_parents) {
            Some(stage) => vec![stage.parents.len().saturating_sub(known.len())],
            None if known.is_empty() => {
                if self.has_readings {
                    vec![1, 2]
                } else {
                    Vec::new()
                }
            }
            None => vec![unread, 0, 1],
        };
        let with = |count: usize| {
            let starts = if count == 0 { 1 } else { (others.len() + 1).saturating_sub(count) };
            (0..starts).map(|start| [&known, &others[start..start + count]].concat()).collect::<Vec<_>>()
        };
        missing.into_iter().flat_map(with).filter(|sides| !sides.is_empty()).collect()
    }

    fn guessed(&self, sides: &Sides<'_, 'a>) -> Vec<Layout> {
        // A sort reads its input twice, and the driver says how only once.
        let mut layouts = Vec::from_iter(self.read.get(&sides[0].id).map(|earlier| (*earlier).clone()));
        if let Some(tasks) = self.tasks() {
            let union = sides.iter().flat_map(|side| ranges::plain(&[side])).collect();
            layouts.extend(
                [ranges::plain(sides), union, ranges::even(sides, tasks)].into_iter().chain(self.by_map(sides)),
            );
            layouts.retain(|layout| self.has_room(layout));
            layouts.sort_by_key(|layout| !self.fits(layout));
            return layouts;
        }
        let is_sql = sides[0].partitions == SQL_PARTITIONS;
        layouts.extend((!is_sql).then(|| ranges::plain(sides)));
        // The driver aims at a task for each core.
        let bytes = sides.iter().flat_map(|side| side.told()).copied().fold(0, u64::saturating_add);
        let target = |cores: u64| bytes.div_ceil(cores).clamp(LEAST_BYTES, ADVISORY_BYTES);
        let mut targets: Vec<u64> = [self.hosts.max(2)].into_iter().chain(1..=TRIED.2).map(target).collect();
        targets.dedup();
        for target_bytes in targets {
            let how = Coalescing {
                target_bytes,
                least_bytes: LEAST_BYTES,
                advisory_bytes: ADVISORY_BYTES,
                shuffles: Vec::new(),
            };
            let limits: Vec<u64> = sides.iter().map(|side| usual_limit(side)).filter(|_| sides.len() == 2).collect();
            layouts.push(ranges::adaptive(sides, &limits, &how));
        }
        layouts.extend(is_sql.then(|| ranges::plain(sides)));
        layouts
    }
}

/// For each side, the size above which its partitions are split. Spark logs neither that nor the kind of join, which
/// may rule a side out.
fn skew_limits(sides: &Sides<'_, '_>, how: &Coalescing) -> Vec<Vec<u64>> {
    let [left, right] = sides else {
        // Only a rebalance splits a lone shuffle.
        return vec![Vec::new(), Vec::from_iter((sides.len() == 1).then_some(how.advisory_bytes))];
    };
    let large: BTreeSet<u64> =
        left.told().iter().chain(right.told()).copied().filter(|size| *size > how.advisory_bytes).collect();
    let others = large.into_iter().rev().take(TRIED.1).map(|size| [size - 1; 2]);
    let limits = [[usual_limit(left), usual_limit(right)]].into_iter().chain(others);
    let one_or_both = |[left, right]: [u64; 2]| [vec![left, right], vec![left], vec![u64::MAX, right]];
    limits.flat_map(one_or_both).chain([Vec::new()]).collect()
}

fn usual_limit(side: &Shuffle<'_>) -> u64 {
    let mut sizes = side.told().to_vec();
    sizes.sort_unstable();
    let middle = |at: usize| sizes.get(at / 2).copied().unwrap_or(0);
    let median = middle(sizes.len()).midpoint(middle(sizes.len().saturating_sub(1)));
    median.saturating_mul(SKEWED_FACTOR).max(SKEWED_BYTES)
}
