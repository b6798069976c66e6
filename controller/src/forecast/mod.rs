//! The forecaster: a pure state machine. Events and times go in, and it has no I/O and no clock.
//!
//! It only merges facts, by rules that give one result in any order. Flows are derived from the
//! merged facts on demand, so they too are the same however the events arrived.
//!
//! A clone shares its jobs, blocks and hosts with the original until one changes. That is how a slow question gets
//! a fixed state to work on, while events go on arriving.

mod blocks;
mod bundles;
mod clock;
mod expiry;
mod hosts;
mod import;
mod index;
mod job;
mod meter;
mod output;
mod pipeline;
mod readers;
mod shuffle;
mod split;
mod staged;
mod sums;
mod timeline;
mod volume;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use hadoopwatch_proto::recording::Entry;
use hadoopwatch_proto::{Fact, Progress, Request, State};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use self::blocks::{Block, Blocks};
use self::clock::{ClockId, Moment};
pub use self::expiry::RETAIN;
use self::expiry::Tombstones;
pub use self::hosts::{Agent, GRACE, Hosts};
pub use self::job::Job;
pub use self::staged::Shuffle;
use crate::flow::{Flow, Grain, Remark};

/// Facts about further jobs are refused, until some have expired.
pub const MAX_JOBS: usize = 100_000;
/// The memory for shuffles' cells, unless the operator says otherwise.
pub const SHUFFLE_MIB: u32 = 512;

/// In the order of the names. Every event looks one up, which a tree of long, like names would make slow.
pub type ByName<T> = IndexMap<String, Arc<T>, FxBuildHasher>;

fn named<'a, T: Clone + Default>(all: &'a mut ByName<T>, name: &str) -> &'a mut T {
    let at = all.get_index_of(name).unwrap_or_else(|| all.insert_sorted(name.to_owned(), Arc::default()).0);
    Arc::make_mut(&mut all[at])
}

/// Merges by keeping the greater.
fn raise<T: Clone + PartialOrd>(known: &mut T, new: &T) {
    if new > known {
        known.clone_from(new);
    }
}

/// Stands for a name that is only ever compared.
fn digest(name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name)
}

#[derive(Clone)]
pub struct Forecaster {
    hosts: Hosts,
    jobs: ByName<Job>,
    blocks: Blocks,
    /// The selectivities of expired jobs, and when each was noted.
    series: Arc<BTreeMap<volume::Series, (f64, i64)>>,
    tombstones: Arc<Tombstones>,
    /// What all jobs' cells take, and may take.
    cell_bytes: usize,
    cell_budget: usize,
    refused_events: u64,
    now_us: i64,
}

impl Default for Forecaster {
    fn default() -> Self {
        Self::new(GRACE, (SHUFFLE_MIB as usize) << 20)
    }
}

impl Forecaster {
    /// `grace` is how long an agent may be away before what its host was to send is given up. Past `cell_budget`
    /// bytes, the largest jobs keep only their sums.
    pub fn new(grace: Duration, cell_budget: usize) -> Self {
        let (jobs, blocks, series, tombstones) = Default::default();
        let hosts = Hosts::new(grace);
        Self { hosts, jobs, blocks, series, tombstones, cell_bytes: 0, cell_budget, refused_events: 0, now_us: 0 }
    }

    pub fn handle(&mut self, Entry { received_us, event }: &Entry) {
        let host = event.host.to_lowercase();
        let moment = Moment { received_us: *received_us, source_us: event.source_us, clock: ClockId::of(&host) };
        self.advance(moment.received_us);
        let is_news = self.hosts.heard_from(&host, event, moment);
        match &event.fact {
            Some(Fact::Job(fact)) => self.on_job(&fact.job, moment, |job| job.describe(fact, moment)),
            Some(Fact::Attempt(fact)) => self.on_job(&fact.job, moment, |job| job.attempt(fact, moment)),
            Some(Fact::Output(fact)) => self.on_job(&fact.job, moment, |job| job.output(&host, fact, moment)),
            Some(Fact::Fetch(fact)) => self.on_job(&fact.job, moment, |job| job.fetch(&host, fact, is_news)),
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

    pub fn jobs(&self) -> &ByName<Job> {
        &self.jobs
    }

    /// Visits every flow, in a fixed order.
    pub fn flows<'a>(&'a self, each: &mut dyn FnMut(Flow<'a>)) {
        self.flows_where(Grain::Flows, &|_| true, each);
    }

    /// Visits the flows of the jobs that have not ended.
    pub fn live_flows<'a>(&'a self, each: &mut dyn FnMut(Flow<'a>)) {
        let is_live = |job: &Arc<Job>| !job.about.state().has_ended();
        if self.jobs.values().any(is_live) {
            self.flows_where(Grain::Flows, &|id| id.and_then(|id| self.jobs.get(id)).is_some_and(is_live), each);
        }
    }

    /// Visits the flows of the jobs that are wanted. `None` stands for what is no job's.
    pub fn flows_where<'a>(
        &'a self,
        grain: Grain,
        is_wanted: &dyn Fn(Option<&str>) -> bool,
        each: &mut dyn FnMut(Flow<'a>),
    ) {
        // As in the paper's section III-A. It is undone when the agent comes back.
        let lost = self.hosts.lost(self.now_us);
        let each = &mut |mut flow: Flow<'a>| {
            if flow.is_open() && flow.src_host.as_deref().is_some_and(|host| lost.contains(host)) {
                (flow.state, flow.observed_bytes, flow.remark) = (State::Cancelled, None, Some(Remark::Silent));
            }
            each(flow);
        };
        for (id, job) in self.jobs.iter().filter(|(id, _)| is_wanted(Some(id))) {
            match &job.sums {
                Some(sums) => sums.flows(id, job, &self.hosts, each),
                None if job.is_staged => staged::flows(self, id, job, each),
                None => shuffle::flows(id, job, &self.hosts, grain, each),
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
        } else if !self.tombstones.has(id) {
            let job = named(&mut self.jobs, id);
            job.touched_us = job.touched_us.max(moment.received_us);
            self.cell_bytes -= job.cell_bytes;
            change(job);
            self.cell_bytes += job.cell_bytes;
            self.keep_within_budget();
        }
    }

    fn keep_within_budget(&mut self) {
        while self.cell_bytes > self.cell_budget
            && let Some(largest) = self.jobs.values_mut().max_by_key(|job| job.cell_bytes)
        {
            self.cell_bytes -= largest.cell_bytes;
            Arc::make_mut(largest).keep_only_sums();
        }
    }
}
