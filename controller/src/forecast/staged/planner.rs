//! Chooses each stage's layout: the guess that accounts for the most of what its first tasks said they would read.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use hadoopwatch_proto::Step;

use super::guesses::{Clues, Grounds};
use super::ranges::{ALL_MAPS, Layout, Read};
use super::shuffles::MOST_TOLD;
use super::{Reading, Shuffle};
use crate::forecast::{Hosts, Job};

/// Of a stage's readings that give a size.
const MOST_READINGS: usize = 32;
/// A stage is taken to read none but the latest shuffles.
const MOST_SHUFFLES: usize = 1000;

pub(super) struct Plan {
    pub layout: Layout,
    /// No other layout agrees with all that is known.
    pub is_exact: bool,
    /// When a reading gave the first guess, or overturned it.
    pub since_us: Option<i64>,
}

struct Planner<'s, 'a> {
    shuffles: &'s BTreeMap<u32, Shuffle<'a>>,
    /// By number, with their hosts.
    tasks: HashMap<u32, (Step, Option<&'a str>)>,
}

struct Evidence<'a> {
    reading: &'a Reading,
    received_us: i64,
    /// All the tasks that it may be from are in the stage.
    is_sure: bool,
}

/// By stage, for those that read a shuffle.
pub(super) fn plans<'a>(job: &'a Job, hosts: &'a Hosts, shuffles: &BTreeMap<u32, Shuffle<'a>>) -> BTreeMap<u32, Plan> {
    let steps = job.attempts.values().filter_map(|attempt| Some((attempt.step?, attempt.host.as_deref())));
    let tasks = steps.map(|(step, host)| (step.number, (step, host.map(|name| hosts.resolve(name))))).collect();
    let planner = Planner { shuffles, tasks };
    let submitted = job.stages.all.iter().filter(|(_, stage)| stage.tasks.is_some());
    let mut first_tasks: BTreeMap<u32, u32> = submitted.map(|(id, _)| (*id, u32::MAX)).collect();
    for (step, _) in planner.tasks.values() {
        first_tasks.entry(step.stage).and_modify(|first| *first = step.number.min(*first)).or_insert(step.number);
    }
    let host_count = planner.tasks.values().filter_map(|(_, host)| *host).collect::<BTreeSet<_>>().len() as u64;
    let mut by_stage: Vec<&Shuffle<'a>> = shuffles.values().collect();
    by_stage.sort_by_key(|shuffle| shuffle.stages.iter().min());
    let (mut evidence, mut readers) = (planner.evidence(job), HashMap::new());
    let mut plans: BTreeMap<u32, Plan> = BTreeMap::new();
    for (id, first_task) in first_tasks {
        let (stage, evidence) = (job.stages.all.get(&id), evidence.remove(&id).unwrap_or_default());
        // A stage's parents have lower ids than it has.
        let before = &by_stage[..by_stage.partition_point(|shuffle| shuffle.stages.iter().min() < Some(&id))];
        let recent = before.iter().rev().take(MOST_SHUFFLES).rev().copied();
        let earlier: Vec<&Shuffle<'a>> = recent.filter(|shuffle| shuffle.first_task < first_task).collect();
        let layout = |shuffle: &&Shuffle<'a>| Some((shuffle.id, &plans.get(readers.get(&shuffle.id)?)?.layout));
        let clues = Clues {
            stage,
            read: &earlier.iter().filter_map(layout).collect(),
            earlier,
            asked: evidence.iter().filter(|one| one.is_sure).filter_map(|one| one.reading.shuffle).collect(),
            has_readings: evidence.iter().any(|one| one.is_sure),
            hosts: host_count,
        };
        if let Some(plan) = planner.choose(id, &clues, &evidence) {
            readers.extend(plan.layout.iter().flatten().map(|read| (read.shuffle, id)));
            plans.insert(id, plan);
        }
    }
    plans
}

impl Plan {
    pub fn reads(&self, step: &Step) -> &[Read] {
        reads(&self.layout, step)
    }
}

fn reads<'a>(layout: &'a Layout, step: &Step) -> &'a [Read] {
    step.partition.or(step.index).and_then(|partition| layout.get(partition as usize)).map_or(&[], Vec::as_slice)
}

impl<'a> Planner<'_, 'a> {
    /// By stage.
    fn evidence(&self, job: &'a Job) -> HashMap<u32, Vec<Evidence<'a>>> {
        let mut by_stage: HashMap<u32, Vec<Evidence<'a>>> = HashMap::new();
        for (reading, &received_us) in &job.stages.readings {
            // An executor logs no end for a task whose fetch has failed.
            let newest = reading.tasks.iter().max();
            let authors = reading.tasks.iter().filter(|task| Some(*task) == newest || !job.is_dead(**task));
            let stages: BTreeSet<_> = authors.map(|task| Some(self.tasks.get(task)?.0.stage)).collect();
            for stage in stages.iter().flatten() {
                by_stage.entry(*stage).or_default().push(Evidence { reading, received_us, is_sure: stages.len() == 1 });
            }
        }
        by_stage
    }

    fn choose(&self, stage: u32, clues: &Clues<'_, 'a>, evidence: &[Evidence<'a>]) -> Option<Plan> {
        let (mut layouts, grounds) = clues.layouts();
        layouts.dedup();
        let (sized, named): (Vec<_>, Vec<_>) = evidence.iter().partition(|one| one.reading.bytes.is_some());
        let sized = &sized[..sized.len().min(MOST_READINGS)];
        // Whether nothing refutes it, and how many sizes and then shuffles it accounts for.
        let score = |layout: &Layout| {
            let verdicts = [sized, &named[..]].map(|some| {
                some.iter().map(|one| (one.is_sure, self.explains(layout, stage, one.reading))).collect::<Vec<_>>()
            });
            let stands = verdicts.iter().flatten().all(|(is_sure, is_explained)| *is_explained || !is_sure);
            (stands, verdicts.map(|some| some.iter().filter(|(_, is_explained)| *is_explained).count()))
        };
        let scores: Vec<_> = layouts.iter().map(score).collect();
        let best = (0..layouts.len()).max_by_key(|at| (scores[*at], Reverse(*at)))?;
        let ((stands, [borne_out, _]), reads) = (scores[best], || layouts[best].iter().flatten());
        let has_rival = layouts.iter().zip(&scores).any(|(layout, score)| score.0 && *layout != layouts[best]);
        let is_sound = |read: &Read| {
            let shuffle = self.shuffles.get(&read.shuffle).filter(|shuffle| shuffle.is_complete());
            match grounds {
                Grounds::Stated => true,
                Grounds::Replayed => shuffle.is_some_and(|shuffle| borne_out > 0 || shuffle.partitions <= MOST_TOLD),
                Grounds::Guessed => borne_out > 0 && shuffle.is_some_and(|one| Some(one.partitions) == clues.tasks()),
            }
        };
        let is_plain = grounds != Grounds::Guessed || reads().all(|read| read.maps == ALL_MAPS);
        let is_exact = stands && !has_rival && is_plain && reads().all(is_sound);
        let needed_one = grounds == Grounds::Guessed && clues.stage.is_none_or(|stage| !stage.has_all_parents);
        let decided = |one: &&Evidence<'a>| match best {
            0 => needed_one,
            _ => !self.explains(&layouts[0], stage, one.reading),
        };
        let since_us = evidence.iter().filter(decided).map(|one| one.received_us).min();
        Some(Plan { layout: layouts.swap_remove(best), is_exact, since_us })
    }

    fn explains(&self, layout: &Layout, stage: u32, reading: &Reading) -> bool {
        let authors = reading.tasks.iter().filter_map(|task| self.tasks.get(task));
        authors.filter(|(step, _)| step.stage == stage).any(|(step, host)| {
            reads(layout, step).iter().any(|read| {
                reading.shuffle.is_none_or(|shuffle| shuffle == read.shuffle)
                    && reading.bytes.is_none_or(|bounds| self.has_size(read, step.number, *host, bounds))
            })
        })
    }

    fn has_size(&self, read: &Read, task: u32, host: Option<&str>, bounds: [(u64, u64); 2]) -> bool {
        let Some(shuffle) = self.shuffles.get(&read.shuffle) else { return false };
        let [all, remote] = bounds.map(|(least, most)| least..=most);
        let told = |is_counted: &dyn Fn(&str) -> bool| {
            let writers = shuffle.outputs(read.maps.clone(), task).filter(|writer| is_counted(&writer.output.host));
            writers.flat_map(|writer| read.partitions.clone().map(|at| writer.told(at))).fold(0, u64::saturating_add)
        };
        let whole = read.partitions.clone().filter_map(|at| shuffle.told().get(at as usize).copied());
        let bytes = if read.maps == ALL_MAPS { whole.fold(0, u64::saturating_add) } else { told(&|_| true) };
        all.contains(&bytes) && remote.contains(&told(&|from| Some(from) != host))
    }
}
