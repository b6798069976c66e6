//! The forecaster: a pure state machine. Events and times go in, and it has no I/O and no clock.
//!
//! It only merges facts, by rules that give one result in any order. Flows are derived from the
//! merged facts on demand, so they too are the same however the events arrived.

mod blocks;
mod clock;
mod hosts;
mod import;
mod job;
mod output;
mod pipeline;
mod shuffle;
mod split;
mod staged;
mod timeline;
mod volume;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use hadoopwatch_proto::recording::Entry;
use hadoopwatch_proto::{Fact, Progress, Request, State};

use self::blocks::{Block, Blocks};
use self::clock::Moment;
pub use self::hosts::{Agent, GRACE, Hosts};
pub use self::job::Job;
pub use self::staged::Shuffle;
use crate::flow::{Flow, Remark};

/// A job that nobody has mentioned for this long is forgotten, ended or not.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);
/// Facts about further jobs are refused, until some have expired.
pub const MAX_JOBS: usize = 100_000;
const TOMBSTONES: usize = 100_000;
const SERIES: usize = 10_000;

/// Merges by keeping the greater.
fn raise<T: Clone + PartialOrd>(known: &mut T, new: &T) {
    if new > known {
        known.clone_from(new);
    }
}

#[derive(Default)]
pub struct Forecaster {
    hosts: Hosts,
    jobs: BTreeMap<String, Job>,
    blocks: Blocks,
    /// The selectivities of expired jobs, and when each was noted.
    series: BTreeMap<volume::Series, (f64, i64)>,
    /// Expired jobs, which a late event must not revive. The queue has them oldest first.
    tombstones: (HashSet<String>, VecDeque<String>),
    refused_events: u64,
    now_us: i64,
}

impl Forecaster {
    /// `grace` is how long an agent may be away before what its host was to send is given up.
    pub fn with_grace(grace: Duration) -> Self {
        Self { hosts: Hosts::with_grace(grace), ..Self::default() }
    }

    pub fn handle(&mut self, Entry { received_us, event }: &Entry) {
        let moment = Moment::of(event, *received_us);
        self.now_us = self.now_us.max(moment.received_us);
        let host = self.hosts.heard_from(event, moment);
        match &event.fact {
            Some(Fact::Job(fact)) => self.on_job(&fact.job, moment, |job| job.describe(fact, moment)),
            Some(Fact::Attempt(fact)) => self.on_job(&fact.job, moment, |job| job.attempt(fact, moment)),
            Some(Fact::Output(fact)) => self.on_job(&fact.job, moment, |job| job.output(&host, fact, moment)),
            Some(Fact::Fetch(fact)) => self.on_job(&fact.job, moment, |job| job.fetch(&host, fact)),
            Some(Fact::LoggedFetch(fact)) => self.on_job(&fact.job, moment, |job| job.logged_fetch(&host, fact)),
            Some(Fact::Split(fact)) => self.on_job(&fact.job, moment, |job| job.inputs.split(fact, moment)),
            Some(Fact::FileBlocks(fact)) => self.on_job(&fact.job, moment, |job| job.inputs.locate(fact, moment)),
            Some(Fact::Stage(fact)) => self.on_job(&fact.job, moment, |job| job.stages.describe(fact, moment)),
            Some(Fact::Reading(fact)) => self.on_job(&fact.job, moment, |job| job.stages.read(fact, moment)),
            Some(Fact::Allocation(fact)) => self.blocks.allocate(fact, event.sequence, moment),
            Some(Fact::FileClosed(fact)) => self.blocks.close(&fact.path, moment),
            Some(Fact::Receipt(fact)) => self.blocks.touch(fact.block, moment).receive(host, fact, moment),
            Some(Fact::BlockCopy(fact)) => self.blocks.touch(fact.block, moment).copy(host, fact, moment),
            Some(Fact::BlockOpened(fact)) => self.blocks.touch(fact.block, moment).open(host, fact, moment),
            Some(Fact::BlockRead(fact)) => self.blocks.touch(fact.block, moment).read(host, fact, moment),
            // `None` is a fact from a newer agent.
            Some(Fact::Node(_) | Fact::Heartbeat(_) | Fact::Problem(_) | Fact::Rack(_)) | None => {}
        }
    }

    /// Moves time on, and forgets the jobs that ended more than `retain` ago.
    pub fn expire(&mut self, now_us: i64, retain: Duration) {
        self.now_us = self.now_us.max(now_us);
        let older_than =
            |age: Duration, time_us: i64| i128::from(now_us) - i128::from(time_us) > age.as_micros().cast_signed();
        let is_expired = |job: &Job| {
            job.ended_us.is_some_and(|ended| older_than(retain, ended))
                || older_than(ABANDONED.max(retain), job.touched_us)
        };
        if self.jobs.values().any(is_expired) {
            self.remember_series();
        }
        let (set, queue) = &mut self.tombstones;
        for (id, _) in self.jobs.extract_if(.., |_, job| is_expired(job)) {
            set.insert(id.clone());
            queue.push_back(id);
        }
        for id in queue.drain(..queue.len().saturating_sub(TOMBSTONES)) {
            set.remove(&id);
        }
        self.jobs.values_mut().for_each(|job| job.forget_stages(|time_us| older_than(ABANDONED.max(retain), time_us)));
        // A living job keeps the blocks that it has read or written, however long ago.
        let read: HashSet<i64> = self.jobs.values().flat_map(|job| job.inputs.blocks()).collect();
        let is_needed =
            |id: i64, job: Option<&str>| read.contains(&id) || job.is_some_and(|job| self.jobs.contains_key(job));
        self.blocks.expire(|time_us| older_than(retain, time_us), is_needed);
        self.hosts.expire(|time_us| older_than(ABANDONED.max(retain), time_us));
    }

    /// The input files of running jobs whose blocks nobody has told us yet.
    pub fn lookups(&self) -> impl Iterator<Item = Request> {
        let running = self.jobs.iter().filter(|(_, job)| !job.about.state().has_ended());
        running.flat_map(|(id, job)| {
            job.inputs.unlocated().map(|path| Request { job: id.clone(), path: path.to_owned(), paused: None })
        })
    }

    pub fn now_us(&self) -> i64 {
        self.now_us
    }

    /// Those that came while there were [`MAX_JOBS`] other jobs.
    pub fn refused_events(&self) -> u64 {
        self.refused_events
    }

    pub fn hosts(&self) -> &Hosts {
        &self.hosts
    }

    pub fn jobs(&self) -> &BTreeMap<String, Job> {
        &self.jobs
    }

    /// Visits the flows of one job, or all flows, in a fixed order.
    pub fn flows<'a>(&'a self, only_job: Option<&str>, each: &mut dyn FnMut(Flow<'a>)) {
        self.flows_where(&|job| only_job.is_none_or(|only| job == Some(only)), each);
    }

    /// Visits the flows of the jobs that have not ended.
    pub fn live_flows<'a>(&'a self, each: &mut dyn FnMut(Flow<'a>)) {
        let is_live = |job: &Job| !job.about.state().has_ended();
        if self.jobs.values().any(is_live) {
            self.flows_where(&|id| id.and_then(|id| self.jobs.get(id)).is_some_and(is_live), each);
        }
    }

    fn flows_where<'a>(&'a self, is_wanted: &dyn Fn(Option<&str>) -> bool, each: &mut dyn FnMut(Flow<'a>)) {
        // As in the paper's section III-A. It is undone when the agent comes back.
        let lost = self.hosts.lost(self.now_us);
        let each = &mut |mut flow: Flow<'a>| {
            if flow.is_open() && flow.src_host.as_deref().is_some_and(|host| lost.contains(host)) {
                (flow.state, flow.observed_bytes, flow.remark) = (State::Cancelled, None, Some(Remark::Silent));
            }
            each(flow);
        };
        for (id, job) in self.jobs.iter().filter(|(id, _)| is_wanted(Some(id))) {
            match job.is_staged {
                true => staged::flows(self, id, job, each),
                false => shuffle::flows(id, job, &self.hosts, each),
            }
        }
        // Jobs can share a block, so HDFS is worked out for all of them together.
        let mut each = |flow: Flow<'a>| {
            if is_wanted(flow.job) {
                each(flow);
            }
        };
        import::flows(self, &mut each);
        pipeline::flows(self, &mut each);
    }

    fn remember_series(&mut self) {
        let measured = volume::estimate(self).series;
        self.series.extend(measured.into_iter().map(|(series, selectivity)| (series, (selectivity, self.now_us))));
        let mut times: Vec<i64> = self.series.values().map(|(_, noted_us)| *noted_us).collect();
        times.sort_unstable_by_key(|noted_us| Reverse(*noted_us));
        if let Some(too_old_us) = times.get(SERIES) {
            self.series.retain(|_, (_, noted_us)| *noted_us > *too_old_us);
        }
    }

    /// The job and the attempt that write a block. Several jobs can have a task in one place, and the last counts.
    fn writer_of<'a>(&'a self, block: &'a Block) -> (Option<&'a str>, Option<&'a str>) {
        let by_step = || {
            let allocated = block.allocated.as_ref()?;
            let step = allocated.fact.step?;
            let tasks = self.jobs.iter().filter_map(|(id, job)| Some((job.task_at(&step)?, id.as_str())));
            let ((attempt, _), job) = tasks.max_by_key(|((_, placed), _)| {
                let placed_us = self.hosts.when(*placed);
                (placed_us <= self.hosts.when(allocated.moment), placed_us)
            })?;
            Some((Some(job), Some(attempt)))
        };
        by_step().unwrap_or_else(|| block.writer())
    }

    fn host_of(&self, job: Option<&str>, attempt: Option<&str>) -> Option<&str> {
        Some(self.hosts.resolve(self.jobs.get(job?)?.attempts.get(attempt?)?.host.as_deref()?))
    }

    fn state_of(&self, job: Option<&str>, attempt: Option<&str>) -> Progress {
        let job = job.and_then(|id| self.jobs.get(id)).zip(attempt);
        job.map_or(Progress::Unknown, |(job, id)| job.state_of(job.attempts.get(id)))
    }

    fn on_job(&mut self, id: &str, moment: Moment, change: impl FnOnce(&mut Job)) {
        if self.jobs.len() >= MAX_JOBS && !self.jobs.contains_key(id) {
            self.refused_events += 1;
        } else if !self.tombstones.0.contains(id) {
            let job = self.jobs.entry(id.to_owned()).or_default();
            job.touched_us = job.touched_us.max(moment.received_us);
            change(job);
        }
    }
}
