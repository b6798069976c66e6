//! Goes through a job's stages in order, and chooses a layout for each one that reads a shuffle.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::candidates::Clues;
use super::choose::{Choice, Chooser, Evidence};
use super::map_status::Side;
use super::tasks::Tasks;
use crate::ids::StageId;
use crate::job::Job;

/// A stage is taken to read none but this many of the latest shuffles.
const MOST_SHUFFLES: usize = 1000;

/// `sides` are sorted by their ids, and `hosts` is the number of hosts that the job has had tasks on.
pub fn choose_layouts<'a>(
    job: &'a Job,
    sides: &[Side<'a>],
    tasks: &Tasks<'a>,
    hosts: u64,
) -> BTreeMap<StageId, Choice> {
    let mut by_stage: Vec<&Side<'a>> = sides.iter().collect();
    by_stage.sort_by_key(|side| side.stages.first());
    let mut evidence_by_stage = evidence(job, tasks);
    let mut last_layouts = FxHashMap::default();
    let first_caching_task = job.objects.first_caching_task();
    let mut choices = BTreeMap::new();
    for (stage, first_task) in first_tasks(job, tasks) {
        let evidence = evidence_by_stage.remove(&stage).unwrap_or_default();
        let sure = evidence.iter().filter(|evidence| evidence.is_sure);
        // A stage's parents have lower ids than it has.
        let before = by_stage.partition_point(|side| side.stages.first() < Some(&stage));
        let recent = &by_stage[before.saturating_sub(MOST_SHUFFLES)..before];
        let mut earlier: Vec<&Side<'a>> = recent.iter().copied().filter(|side| side.first_task < first_task).collect();
        if let Some(inputs) = job.folded.as_ref().and_then(|folded| folded.stage_inputs.get(&stage)) {
            earlier.retain(|side| inputs.contains(&side.id));
        }
        let clues = Clues {
            stage: job.stages.all.get(&stage),
            earlier,
            last_layouts: &last_layouts,
            asked: sure.clone().filter_map(|evidence| evidence.reading.shuffle).collect(),
            has_readings: sure.count() > 0,
            may_read_cache: first_caching_task.is_some_and(|task| task < first_task),
            hosts,
        };
        let Some(choice) = Chooser { stage, sides, tasks, clues: &clues, evidence: &evidence }.choose() else {
            continue;
        };
        for shuffle in choice.layout.shuffles() {
            last_layouts.insert(shuffle, choice.layout.clone());
        }
        choices.insert(stage, choice);
    }
    choices
}

/// Gives the number of each stage's first task. A stage that has been submitted and has none yet comes after all others.
fn first_tasks(job: &Job, tasks: &Tasks<'_>) -> BTreeMap<StageId, u32> {
    let mut first_tasks = BTreeMap::new();
    for task in tasks.all() {
        first_tasks.entry(task.step.stage).or_insert(task.step.number);
    }
    for (id, stage) in &job.stages.all {
        if stage.tasks.is_some() {
            first_tasks.entry(*id).or_insert(u32::MAX);
        }
    }
    first_tasks
}

/// Sorts the executors' readings by the stages that they may be from.
fn evidence<'a>(job: &'a Job, tasks: &Tasks<'a>) -> FxHashMap<StageId, Vec<Evidence<'a>>> {
    let mut by_stage: FxHashMap<StageId, Vec<Evidence<'a>>> = FxHashMap::default();
    for (reading, received) in &job.stages.readings {
        let newest = reading.tasks.iter().max();
        // A task that is not known may be of any stage, and is noted as `None`.
        let mut stages = BTreeSet::new();
        for number in &reading.tasks {
            let task = tasks.numbered(*number);
            // An executor logs no end for a task whose fetch has failed, so its agent goes on listing that task.
            let is_stale = Some(number) != newest && task.is_some_and(|task| task.state.is_dead());
            if !is_stale {
                stages.insert(task.map(|task| task.step.stage));
            }
        }
        let is_sure = stages.len() == 1;
        for stage in stages.into_iter().flatten() {
            by_stage.entry(stage).or_default().push(Evidence { reading, received: *received, is_sure });
        }
    }
    by_stage
}
