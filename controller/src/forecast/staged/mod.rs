//! The shuffle of a job of stages, as Spark runs them. No fact says what a task reads, so that is worked out.
//!
//! `ranges` replays the ways in which a driver divides shuffles among tasks, `guesses` lists those that a stage may
//! have, and `planner` chooses. No choice rests on a time, so files at rest give the plans that a live run gives.

mod expected;
mod guesses;
mod placed;
mod planner;
mod ranges;
mod shuffles;

use std::collections::{BTreeMap, BTreeSet};

use hadoopwatch_proto::{self as proto, Bounds};

pub use self::shuffles::{Shuffle, all as shuffles};
use super::{Forecaster, Job, Moment, raise};
use crate::flow::Flow;

/// The merge of a job's `Stage` and `Reading` facts.
#[derive(Clone, Default)]
pub(super) struct Stages {
    all: BTreeMap<u32, Stage>,
    /// With when each was first received.
    readings: BTreeMap<Reading, i64>,
}

#[derive(Clone, Default)]
struct Stage {
    /// A later try has fewer.
    tasks: Option<u32>,
    parents: BTreeSet<u32>,
    has_all_parents: bool,
    coalescings: Vec<proto::Coalescing>,
    has_ended: bool,
    heard_us: i64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Reading {
    tasks: Vec<u32>,
    shuffle: Option<u32>,
    /// The least and the most, of all bytes and of the remote ones.
    bytes: Option<[(u64, u64); 2]>,
}

impl Stages {
    pub fn describe(&mut self, fact: &proto::Stage, moment: Moment) {
        let stage = self.all.entry(fact.stage).or_default();
        raise(&mut stage.tasks, &fact.tasks);
        stage.parents.extend(&fact.parents);
        stage.has_all_parents |= fact.has_all_parents;
        stage.has_ended |= fact.has_ended;
        if fact.coalescings.len() > stage.coalescings.len() {
            stage.coalescings.clone_from(&fact.coalescings);
        }
        raise(&mut stage.heard_us, &moment.received_us);
    }

    pub fn read(&mut self, fact: &proto::Reading, moment: Moment) {
        let pair = |bounds: Bounds| (bounds.least, bounds.most);
        let bytes = fact.bytes.zip(fact.remote_bytes).map(|(all, remote)| [pair(all), pair(remote)]);
        let reading = Reading { tasks: fact.tasks.clone(), shuffle: fact.shuffle, bytes };
        let known_us = self.readings.entry(reading).or_insert(moment.received_us);
        *known_us = moment.received_us.min(*known_us);
    }

    /// Whether the driver's log has been read.
    pub fn are_known(&self) -> bool {
        !self.all.is_empty()
    }

    pub fn forget(&mut self, is_old: impl Fn(i64) -> bool) {
        self.all.retain(|_, stage| !is_old(stage.heard_us));
        self.readings.retain(|_, received_us| !is_old(*received_us));
    }
}

pub(super) fn flows<'a>(forecaster: &'a Forecaster, job_id: &'a str, job: &'a Job, each: &mut dyn FnMut(Flow<'a>)) {
    let mut shuffles = shuffles(job);
    shuffles.retain(|_, _| job.about.unsupported.is_none());
    let plans = planner::plans(job, &forecaster.hosts, &shuffles);
    let claimed = placed::flows(job_id, job, &forecaster.hosts, &shuffles, &plans, each);
    if !job.about.state().has_ended() {
        expected::flows(forecaster, (job_id, job), &shuffles, &plans, &claimed, each);
    }
}
