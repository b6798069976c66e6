//! Folds the old stages of a job that runs on, so that a job of any age takes the memory of its last few minutes.
//!
//! Their flows are added to the job's folded totals, and the facts behind them go. That happens in two steps, because a
//! shuffle can be read again long after its first readers. So first its readers and their transfers go, and only when many
//! later shuffles have been read do its outputs go too. An attempt goes once no shuffle that is left needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::derive::{Grain, Part};
use crate::flow::{End, Flow, FlowId, Kind, State};
use crate::ids::{AttemptId, JobId, ShuffleId, StageId};
use crate::job::{Attempt, Fold, Folded, Job, Shuffle};
use crate::ledger::JobEntry;
use crate::plan::{IDLE, ShufflePlan};
use crate::snapshot::Snapshot;
use crate::tables::raise;
use crate::totals::{Memo, Tally};
use crate::units::{Micros, earlier};

/// This many of a job's folded shuffles keep their outputs.
const KEPT_SHUFFLES: usize = 64;
/// A shuffle of which nothing has been heard for this long is between two of the stages that read it.
const LULL: Micros = Micros::seconds(2);

pub struct Folding<'a> {
    pub snapshot: &'a Snapshot,
    pub id: &'a JobId,
    pub job: &'a Job,
    pub entry: &'a JobEntry,
    /// What was last heard of before this time is old.
    pub horizon: Micros,
    /// What was last heard of before this time is given up, even if it has not been seen to end.
    pub abandoned_before: Micros,
}

impl<'a> Folding<'a> {
    /// Gives the order to fold, if anything is old enough.
    pub fn fold(&self) -> Option<Fold> {
        let mut fold = Fold::default();
        self.pick_shuffles(&mut fold);
        self.pick_stages(&mut fold);
        for (output, served) in &self.job.unindexed {
            if served.touched < self.horizon {
                fold.unindexed.insert(output.attempt.clone());
            }
        }
        if fold.is_empty() {
            return None;
        }
        fold.folded = self.folded(&fold);
        fold.is_early = fold.attempts.iter().any(|id| self.may_have_unseen_facts(id));
        Some(fold)
    }

    fn pick_shuffles(&self, fold: &mut Fold) {
        let mut resting: Vec<(Micros, ShuffleId)> = Vec::new();
        for ((id, plan), part) in self.entry.plan.shuffles.iter().zip(&self.entry.shuffles) {
            let Some(shuffle) = self.job.shuffles.get(id) else { continue };
            let last_heard = self.last_heard(shuffle, plan);
            if last_heard < self.abandoned_before {
                fold.dropped.insert(*id);
            } else if let Some(before) = self.dividing_time(plan, last_heard)
                && self.is_newly_finished(*id, plan, &part.totals)
            {
                // Sums cannot be told apart from later ones, so a summed shuffle is not kept for another reader.
                if shuffle.summed.is_some() {
                    fold.dropped.insert(*id);
                } else {
                    fold.emptied.insert(*id, before);
                }
            } else if last_heard < self.horizon && shuffle.folded_before.is_some() && plan.readers().is_empty() {
                resting.push((last_heard, *id));
            }
        }
        resting.sort_unstable();
        let surplus = resting.len().saturating_sub(KEPT_SHUFFLES);
        fold.dropped.extend(resting[..surplus].iter().map(|(_, id)| *id));
    }

    /// Gives a time that is after all of a shuffle's reads so far and before any further one, if they are due to be folded.
    ///
    /// A shuffle that each batch of a stream reads again never gets old. Its reads are folded in a lull, once the first of
    /// the stages that have read it is old.
    fn dividing_time(&self, plan: &ShufflePlan, last_heard: Micros) -> Option<Micros> {
        if last_heard < self.horizon {
            return Some(self.horizon);
        }
        let now = self.snapshot.now();
        if now - last_heard < LULL {
            return None;
        }
        let has_old_stage = self.reading_stages(plan).values().any(|heard| *heard < self.horizon);
        has_old_stage.then_some(now - Micros(LULL.0 / 2))
    }

    /// Gives the stages that read a shuffle, each with the time of the last news of those of its tasks.
    fn reading_stages(&self, plan: &ShufflePlan) -> BTreeMap<StageId, Micros> {
        let mut stages = BTreeMap::new();
        for attempt in plan.readers().iter().filter_map(|reader| self.job.attempts.get(reader.attempt.as_ref()?)) {
            if let Some(step) = attempt.step {
                raise(stages.entry(step.stage).or_insert(attempt.heard), attempt.heard);
            }
        }
        stages
    }

    /// Gives the time of the last news of a shuffle or of one of its readers.
    fn last_heard(&self, shuffle: &Shuffle, plan: &ShufflePlan) -> Micros {
        let readers = plan.readers().iter().filter_map(|reader| self.job.attempts.get(reader.attempt.as_ref()?));
        readers.map(|attempt| attempt.heard).fold(shuffle.touched, Micros::max)
    }

    /// Tells whether a shuffle has been read, and none of its flows is open.
    fn is_newly_finished(&self, id: ShuffleId, plan: &'a ShufflePlan, memo: &Memo) -> bool {
        let totals = self.snapshot.totals_of(Part::Shuffle(self.id, id, plan), memo);
        let has_been_read = !totals.sums.is_empty() || !plan.readers().is_empty();
        // A flow that was given up with a silent host is opened again if the host comes back while its reader runs.
        let have_readers_ended = plan.readers().iter().all(|reader| reader.state.has_ended());
        // A stage that waits for cores between two waves has readers still to come.
        let is_running = |stage: &StageId| self.job.stages.all.get(stage).is_some_and(|stage| !stage.has_ended);
        let have_stages_ended = !self.reading_stages(plan).keys().any(is_running);
        has_been_read && have_readers_ended && have_stages_ended && totals.sums.iter().all(|sum| !sum.state.is_open())
    }

    /// Picks the stages that are over and old, and that no remaining flow of a shuffle comes from or goes to.
    fn pick_stages(&self, fold: &mut Fold) {
        let mut readers: FxHashSet<&AttemptId> = FxHashSet::default();
        for (id, plan) in &self.entry.plan.shuffles {
            if !fold.takes_flows_of(*id) {
                readers.extend(plan.readers().iter().filter_map(|reader| reader.attempt.as_ref()));
            }
        }
        let can_go = |id: &AttemptId, attempt: &Attempt| {
            // An output can be all that is known of an attempt, and then no line will ever end it.
            let is_over = self.job.state_of(attempt).has_ended() || !attempt.is_logged();
            self.is_old(is_over, attempt.heard)
                && !readers.contains(id)
                && attempt.outputs.iter().all(|shuffle| fold.dropped.contains(shuffle))
        };
        let mut can_stage_go: FxHashMap<StageId, bool> = FxHashMap::default();
        for (id, stage) in &self.job.stages.all {
            // A failure is what keeps the other inputs of its query from being expected, until they have been idle.
            let is_recent_failure = stage.has_failed && self.snapshot.now() - stage.heard < IDLE;
            can_stage_go.insert(*id, self.is_old(stage.has_ended, stage.heard) && !is_recent_failure);
        }
        for (id, attempt) in self.job.attempts.iter() {
            if let Some(step) = attempt.step {
                *can_stage_go.entry(step.stage).or_insert(true) &= can_go(id, attempt);
            }
        }
        let mut attempts = FxHashSet::default();
        for (id, attempt) in self.job.attempts.iter() {
            if attempt.step.map_or_else(|| can_go(id, attempt), |step| can_stage_go[&step.stage]) {
                attempts.insert(id.clone());
            }
        }
        fold.attempts = attempts;
        fold.stages = self.job.stages.all.keys().copied().filter(|stage| can_stage_go[stage]).collect();
    }

    fn is_old(&self, has_ended: bool, heard: Micros) -> bool {
        heard < if has_ended { self.horizon } else { self.abandoned_before }
    }

    /// Gives the job's folded totals, with the flows added that the fold is going to take away.
    fn folded(&self, fold: &Fold) -> Folded {
        let mut folded = self.job.folded.as_deref().cloned().unwrap_or_default();
        let lookup = self.snapshot.lookup();
        let scene = self.snapshot.scene(&lookup);
        let mut tally = Tally::default();
        let mut first = folded.span.as_ref().map(|span| *span.start());
        let mut last = folded.span.as_ref().map(|span| *span.end());
        let mut add = |part: Part<'a>, goes: &dyn Fn(&Flow<'a>) -> bool| {
            let _ = part.flows(scene, Grain::Flows, &mut |flow| {
                if goes(flow) {
                    // What is still open will never be finished, but what it has sent stays sent.
                    let state = if flow.state.is_open() { State::Cancelled } else { flow.state };
                    tally.add(&Flow { state, ..*flow }, &lookup);
                    first = earlier(first, flow.time());
                    last = last.max(flow.ended_at).max(flow.time());
                }
                ControlFlow::Continue(())
            });
        };

        for (id, plan) in &self.entry.plan.shuffles {
            if fold.takes_flows_of(*id) {
                add(Part::Shuffle(self.id, *id, plan), &|_| true);
            }
            if fold.dropped.contains(id) {
                folded.maps += u64::from(plan.outputs.maps_seen);
            }
        }
        add(Part::Rest(self.id, self.entry), &|flow| match flow.id {
            FlowId::Fetch { map, .. } => fold.unindexed.contains(map),
            FlowId::Object { attempt, .. } => fold.attempts.contains(attempt),
            // These are the sums of the earlier folds, which are carried forward.
            _ => true,
        });
        if !fold.attempts.is_empty() {
            let is_of_folded_attempt = |flow: &Flow<'a>| {
                let task = if flow.kind == Kind::Import { flow.dst } else { flow.src };
                matches!(task, Some(End::Attempt(id)) if fold.attempts.contains(id))
            };
            add(Part::Imports(self.id, self.entry), &is_of_folded_attempt);
            add(Part::Exports(self.id, self.entry), &is_of_folded_attempt);
        }

        folded.sums = tally.finish().sums.into();
        folded.sums.sort_by_cached_key(|sum| {
            (sum.src_host.clone(), sum.dst_host.clone(), sum.kind, sum.state, sum.is_observed)
        });
        folded.span = Some(first.unwrap_or(self.horizon)..=last.unwrap_or(self.horizon));
        folded.before = Some(self.horizon);
        folded.last_step = folded.last_step.max(self.last_step(fold));
        folded.task_hosts.extend(self.entry.plan.placements.iter().map(|placement| placement.host.clone()));
        self.note_stage_inputs(fold, &mut folded.stage_inputs);
        folded
    }

    /// Adds the stages of which a first input is being folded, and takes out those that have no attempt left.
    fn note_stage_inputs(&self, fold: &Fold, known: &mut BTreeMap<StageId, BTreeSet<ShuffleId>>) {
        let mut inputs: BTreeMap<StageId, BTreeSet<ShuffleId>> = BTreeMap::new();
        for (id, plan) in &self.entry.plan.shuffles {
            for stage in self.reading_stages(plan).into_keys() {
                inputs.entry(stage).or_default().insert(*id);
            }
        }
        for (stage, shuffles) in inputs {
            if shuffles.iter().any(|shuffle| fold.takes_flows_of(*shuffle)) {
                known.entry(stage).or_default().extend(shuffles);
            }
        }
        let staying = self.job.attempts.iter().filter(|(id, _)| !fold.attempts.contains(*id));
        let stages: FxHashSet<StageId> = staying.filter_map(|(_, attempt)| Some(attempt.step?.stage)).collect();
        known.retain(|stage, _| stages.contains(stage));
    }

    /// Tells whether an attempt's host has had no agent watching since the attempt was last mentioned.
    fn may_have_unseen_facts(&self, id: &AttemptId) -> bool {
        let Some(attempt) = self.job.attempts.get(id) else { return false };
        let Some(host) = self.job.host_of(attempt, &self.snapshot.lookup()) else { return false };
        !self.snapshot.hosts().agent(host).is_some_and(|agent| agent.has_watched_since(attempt.heard))
    }

    /// Gives the highest number among the attempts that go. One that no line has mentioned has its number in its output.
    fn last_step(&self, fold: &Fold) -> Option<u32> {
        let steps = fold.attempts.iter().filter_map(|id| Some(self.job.attempts.get(id)?.step?.number));
        let shuffles = fold.dropped.iter().filter_map(|id| self.job.shuffles.get(id));
        steps.chain(shuffles.flat_map(|shuffle| shuffle.outputs.values().map(|output| output.number))).max()
    }
}
