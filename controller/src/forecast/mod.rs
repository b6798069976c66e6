//! The forecaster: a pure state machine. Events and times go in, and it has no I/O and no clock.
//!
//! It only merges facts, by rules that give one result in any order. Flows are derived from the
//! merged facts on demand, so they too are the same however the events arrived.

mod hosts;
mod job;
mod output;
mod shuffle;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use hadoopwatch_proto::Fact;
use hadoopwatch_proto::recording::Entry;

pub use self::hosts::{Agent, Hosts};
pub use self::job::Job;
use crate::flow::Flow;

/// A job that nobody has mentioned for this long is forgotten, ended or not.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);
const TOMBSTONES: usize = 100_000;

/// When a fact came to be, and when we first had it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Moment {
    source_us: i64,
    received_us: i64,
}

impl Moment {
    fn earliest(known: Option<Self>, new: Self) -> Self {
        let known = known.unwrap_or(new);
        Self { source_us: known.source_us.min(new.source_us), received_us: known.received_us.min(new.received_us) }
    }
}

#[derive(Default)]
pub struct Forecaster {
    hosts: Hosts,
    jobs: BTreeMap<String, Job>,
    /// Expired jobs, which a late event must not revive. The queue has them oldest first.
    tombstones: (HashSet<String>, VecDeque<String>),
    now_us: i64,
}

impl Forecaster {
    pub fn handle(&mut self, Entry { received_us, event }: &Entry) {
        let moment = Moment { source_us: event.source_us, received_us: *received_us };
        self.now_us = self.now_us.max(moment.received_us);
        let host = self.hosts.heard_from(event, moment);
        match &event.fact {
            Some(Fact::Job(fact)) => self.on_job(&fact.job, moment, |job| job.describe(fact, moment)),
            Some(Fact::Attempt(fact)) => self.on_job(&fact.job, moment, |job| job.attempt(fact, moment)),
            Some(Fact::Output(fact)) => self.on_job(&fact.job, moment, |job| job.output(&host, fact, moment)),
            Some(Fact::Fetch(fact)) => self.on_job(&fact.job, moment, |job| job.fetch(&host, fact)),
            // `None` is a fact from a newer agent.
            Some(Fact::Node(_) | Fact::Heartbeat(_) | Fact::Problem(_)) | None => {}
        }
    }

    /// Moves time on, and forgets the jobs that ended more than `retain` ago.
    pub fn expire(&mut self, now_us: i64, retain: Duration) {
        self.now_us = self.now_us.max(now_us);
        let older_than =
            |age: Duration, time_us: i64| i128::from(now_us) - i128::from(time_us) > age.as_micros().cast_signed();
        let expired = |_: &String, job: &mut Job| {
            job.ended_us.is_some_and(|ended| older_than(retain, ended))
                || older_than(ABANDONED.max(retain), job.touched_us)
        };
        let (set, queue) = &mut self.tombstones;
        for (id, _) in self.jobs.extract_if(.., expired) {
            set.insert(id.clone());
            queue.push_back(id);
        }
        for id in queue.drain(..queue.len().saturating_sub(TOMBSTONES)) {
            set.remove(&id);
        }
    }

    pub fn now_us(&self) -> i64 {
        self.now_us
    }

    pub fn hosts(&self) -> &Hosts {
        &self.hosts
    }

    pub fn jobs(&self) -> &BTreeMap<String, Job> {
        &self.jobs
    }

    /// Visits the flows of one job, or all flows, in a fixed order.
    pub fn flows<'a>(&'a self, only_job: Option<&str>, each: &mut dyn FnMut(Flow<'a>)) {
        for (id, job) in self.jobs.iter().filter(|(id, _)| only_job.is_none_or(|only| only == *id)) {
            shuffle::flows(id, job, &self.hosts, each);
        }
    }

    fn on_job(&mut self, id: &str, moment: Moment, change: impl FnOnce(&mut Job)) {
        if !self.tombstones.0.contains(id) {
            let job = self.jobs.entry(id.to_owned()).or_default();
            job.touched_us = job.touched_us.max(moment.received_us);
            change(job);
        }
    }
}
