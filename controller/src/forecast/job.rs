//! All that is known of one job. Every merge takes a maximum or a minimum, so order cannot matter.

use std::collections::BTreeMap;
use std::sync::Arc;

use hadoopwatch_proto::{self as proto, Progress, ShuffleRead, Step};

use super::output::{Output, UsualPeers};
use super::split::Inputs;
use super::staged::{self, Shuffle, Stages};
use super::sums::Sums;
use super::{Moment, raise};

#[derive(Clone, Default)]
pub struct Job {
    /// The merge of every `Job` fact.
    pub about: proto::Job,
    pub(super) attempts: BTreeMap<String, Attempt>,
    /// By map attempt.
    pub(super) outputs: BTreeMap<String, Arc<Output>>,
    /// What its outputs' cells take, or will once they are fetched.
    pub(super) cell_bytes: usize,
    /// In the place of the cells, once the job has outgrown the memory.
    pub(super) sums: Option<Sums>,
    pub(super) usual_peers: UsualPeers,
    pub(super) inputs: Inputs,
    /// Whether its tasks' inputs are worked out from its stages.
    pub(super) is_staged: bool,
    pub(super) stages: Stages,
    /// Its attempts' ids, by their step's number.
    numbered: BTreeMap<u32, String>,
    pub(super) ended_us: Option<i64>,
    pub(super) touched_us: i64,
}

#[derive(Clone, Default)]
pub(super) struct Attempt {
    pub retry: u32,
    generation: u32,
    state: Progress,
    /// As the log names it, in lower case.
    pub host: Option<String>,
    pub placed: Option<Moment>,
    pub container: Option<String>,
    pub map: Option<u32>,
    pub reads: Option<ShuffleRead>,
    pub step: Option<Step>,
}

fn output<'a>(outputs: &'a mut BTreeMap<String, Arc<Output>>, attempt: &str, host: &str) -> &'a mut Output {
    Arc::make_mut(outputs.entry(attempt.to_owned()).or_insert_with(|| Arc::new(Output::on(host))))
}

impl Job {
    pub(super) fn describe(&mut self, fact: &proto::Job, moment: Moment) {
        let proto::Job {
            job: _,
            state,
            name,
            user,
            queue,
            maps,
            reduces,
            generation,
            unsupported,
            block_bytes,
            replicas,
        } = &mut self.about;
        raise(state, &fact.state().into());
        raise(name, &fact.name);
        raise(user, &fact.user);
        raise(queue, &fact.queue);
        raise(maps, &fact.maps);
        raise(reduces, &fact.reduces);
        raise(generation, &fact.generation);
        raise(unsupported, &fact.unsupported);
        raise(block_bytes, &fact.block_bytes);
        raise(replicas, &fact.replicas);
        if fact.state().has_ended() {
            self.ended_us = Some(self.ended_us.map_or(moment.received_us, |known| known.min(moment.received_us)));
        }
    }

    pub(super) fn attempt(&mut self, fact: &proto::Attempt, moment: Moment) {
        raise(&mut self.about.generation, &fact.generation);
        let attempt = self.attempts.entry(fact.attempt.clone()).or_default();
        raise(&mut attempt.retry, &fact.retry);
        raise(&mut attempt.generation, &fact.generation);
        raise(&mut attempt.state, &fact.state());
        raise(&mut attempt.map, &fact.map);
        raise(&mut attempt.container, &fact.container);
        attempt.reads = attempt.reads.or(fact.reads);
        if let Some(step) = fact.step {
            let known = attempt.step.get_or_insert(step);
            raise(&mut known.partition, &step.partition);
            self.numbered.entry(step.number).or_insert_with(|| fact.attempt.clone());
            self.is_staged = true;
        }
        if let Some(host) = &fact.host {
            raise(&mut attempt.host, &Some(host.to_lowercase()));
            attempt.placed = Some(Moment::earliest(attempt.placed, moment));
        }
    }

    pub(super) fn output(&mut self, host: &str, fact: &proto::Output, moment: Moment) {
        self.is_staged |= fact.file.is_some();
        let output = output(&mut self.outputs, &fact.attempt, host);
        let added_bytes = output.set_index(fact, moment, &mut self.usual_peers);
        match &mut self.sums {
            Some(sums) => sums.absorb(output, &self.usual_peers),
            None => self.cell_bytes += added_bytes,
        }
    }

    /// Cells know a report that they have had before. Sums must be told.
    pub(super) fn fetch(&mut self, host: &str, fact: &proto::Fetch, is_news: bool) {
        match (&fact.transfer, &mut self.sums) {
            (Some(transfer), None) => {
                output(&mut self.outputs, &fact.attempt, host).observe(transfer, &mut self.usual_peers);
            }
            (Some(transfer), Some(sums)) if is_news => sums.observe(host, transfer),
            _ => {}
        }
    }

    pub(super) fn keep_only_sums(&mut self) {
        let sums = self.sums.get_or_insert_default();
        self.outputs.values_mut().for_each(|output| sums.absorb(Arc::make_mut(output), &self.usual_peers));
        self.cell_bytes = 0;
    }

    pub fn is_summed(&self) -> bool {
        self.sums.is_some()
    }

    pub(super) fn logged_fetch(&mut self, host: &str, fact: &proto::LoggedFetch) {
        if let Ok(peer) = fact.peer.parse() {
            output(&mut self.outputs, &fact.attempt, host).logged.insert((fact.line, peer, fact.bytes));
        }
    }

    /// The last of the steps that were placed long ago.
    pub(super) fn last_old_step(&self, is_old: impl Fn(i64) -> bool) -> Option<u32> {
        let placed = self.numbered.iter().filter_map(|(number, id)| Some((*number, self.attempts.get(id)?.placed?)));
        placed.take_while(|(_, placed)| is_old(placed.received_us)).last().map(|(number, _)| number)
    }

    /// A job of stages can run for months, so it forgets its steps up to `last`.
    pub(super) fn forget_stages(&mut self, last: u32, is_old: impl Fn(i64) -> bool) {
        for (number, id) in self.numbered.extract_if(..=last, |_, _| true) {
            self.attempts.remove(&id);
            self.cell_bytes -= self.outputs.remove(&id).map_or(0, |output| output.cell_bytes());
            self.inputs.forget(number);
        }
        self.stages.forget(is_old);
    }

    /// The attempt at a step, and when it was placed.
    pub(super) fn task_at(&self, step: &Step) -> Option<(&str, Moment)> {
        let (id, attempt) = self.attempts.get_key_value(self.numbered.get(&step.number)?)?;
        (attempt.step?.stage == step.stage).then_some((id, attempt.placed?))
    }

    /// Whether the attempt with this step's number was killed or has failed.
    pub(super) fn is_dead(&self, number: u32) -> bool {
        self.state_of(self.numbered.get(&number).and_then(|id| self.attempts.get(id))).is_dead()
    }

    pub fn shuffles(&self) -> BTreeMap<u32, Shuffle<'_>> {
        staged::shuffles(self)
    }

    /// Only its executors' logs have been read.
    pub fn lacks_driver(&self) -> bool {
        self.is_staged && !self.stages.are_known()
    }

    /// Maps of which some attempt's index has been seen.
    pub fn maps_seen(&self) -> usize {
        self.shuffles().values().map(Shuffle::maps_seen).sum()
    }

    /// The size of all its splits, once they are known.
    pub fn input_bytes(&self) -> Option<f64> {
        self.inputs.total_bytes(self.about.maps? as usize)
    }

    /// The hosts that attempts were placed on, as the logs name them.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.attempts.values().filter_map(|attempt| attempt.host.as_deref())
    }

    /// The same for the attempts that have not ended.
    pub fn busy_hosts(&self) -> impl Iterator<Item = &str> {
        let running = self.attempts.values().filter(|attempt| !self.state_of(Some(attempt)).has_ended());
        running.filter_map(|attempt| attempt.host.as_deref())
    }

    /// The bytes of map output that lie on a host.
    pub fn held_on(&self, host: &str) -> u64 {
        let indexes = self.outputs.values().filter(|output| output.host == host).flat_map(|output| &output.index);
        indexes.map(|index| index.bytes).fold(0, u64::saturating_add)
    }

    /// A job is submitted to `default`, which the scheduler then calls `root.default`.
    pub fn queue(&self) -> Option<&str> {
        self.about.queue.as_deref().map(|queue| queue.trim_start_matches("root."))
    }

    /// When it was last mentioned.
    pub fn touched_us(&self) -> i64 {
        self.touched_us
    }

    /// An attempt's state, counting the ends that no line announces: its master's, and its job's.
    pub(super) fn state_of(&self, attempt: Option<&Attempt>) -> Progress {
        let (own, job) = (attempt.map_or(Progress::Unknown, |attempt| attempt.state), self.about.state());
        if own.has_ended() {
            own
        } else if job.is_dead() || attempt.is_some_and(|attempt| attempt.generation < self.about.generation) {
            Progress::Killed
        } else {
            own
        }
    }

    /// Every map attempt, with its outcome among its rivals.
    pub(super) fn maps(&self) -> impl Iterator<Item = (&str, &Attempt, Progress)> {
        let mut tasks: BTreeMap<u32, Vec<(&str, &Attempt)>> = BTreeMap::new();
        for (id, attempt) in &self.attempts {
            attempt.map.into_iter().for_each(|map| tasks.entry(map).or_default().push((id, attempt)));
        }
        tasks.into_values().flat_map(|rivals| self.ranked(rivals))
    }

    pub(super) fn ranked<'a>(
        &self,
        mut rivals: Vec<(&'a str, &'a Attempt)>,
    ) -> impl Iterator<Item = (&'a str, &'a Attempt, Progress)> + use<'a> {
        rivals.sort_by_key(|(_, attempt)| attempt.retry);
        let states = self.outcomes(rivals.iter().map(|(_, attempt)| Some(*attempt)));
        rivals.into_iter().zip(states).map(|((id, attempt), state)| (id, attempt, state))
    }

    /// The states of rival attempts at one task, given in the order of their retries. Once one
    /// has succeeded, the others have lost, whether or not a line says so.
    pub(super) fn outcomes<'a>(&self, rivals: impl Iterator<Item = Option<&'a Attempt>>) -> Vec<Progress> {
        let mut states: Vec<Progress> = rivals.map(|attempt| self.state_of(attempt)).collect();
        let presumed =
            || states.iter().rposition(|state| !state.is_dead()).filter(|_| self.about.state() == Progress::Succeeded);
        if let Some(winner) = states.iter().rposition(|state| *state == Progress::Succeeded).or_else(presumed) {
            states.iter_mut().for_each(|state| raise(state, &Progress::Killed));
            states[winner] = Progress::Succeeded;
        }
        states
    }
}
