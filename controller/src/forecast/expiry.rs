//! What the forecaster forgets, and when.

use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hadoopwatch_proto::Fact;
use hadoopwatch_proto::recording::Entry;

use super::{ByName, Forecaster, Job, volume};

/// How long a finished job stays, unless the operator says otherwise.
pub const RETAIN: Duration = Duration::from_secs(900);
/// A job that nobody has mentioned for this long is forgotten, ended or not.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);
/// A job's last events may come this long after its end.
const AFTERMATH_US: i64 = 60_000_000;
const TOMBSTONES: usize = 100_000;
const SERIES: usize = 10_000;

/// The digests of expired jobs, which a late event must not revive.
#[derive(Clone, Default)]
pub(super) struct Tombstones {
    all: HashSet<u64>,
    oldest_first: VecDeque<u64>,
}

impl Tombstones {
    pub fn has(&self, job: &str) -> bool {
        self.all.contains(&super::digest(job))
    }

    fn add(&mut self, job: &str) {
        if self.oldest_first.len() == TOMBSTONES {
            self.oldest_first.pop_front().inspect(|oldest| _ = self.all.remove(oldest));
        }
        self.all.insert(super::digest(job));
        self.oldest_first.push_back(super::digest(job));
    }
}

impl Forecaster {
    /// Moves time on, and forgets nothing.
    pub fn advance(&mut self, now_us: i64) {
        self.now_us = self.now_us.max(now_us);
    }

    /// Moves time on, and forgets the jobs that ended more than `retain` ago.
    pub fn expire(&mut self, now_us: i64, retain: Duration) {
        self.advance(now_us);
        let older_than =
            |age: Duration| move |time_us| i128::from(now_us) - i128::from(time_us) > age.as_micros().cast_signed();
        let (is_old, is_abandoned) = (older_than(retain), older_than(ABANDONED.max(retain)));
        let is_expired = |job: &Arc<Job>| job.ended_us.is_some_and(is_old) || is_abandoned(job.touched_us);
        let expired: ByName<Job> = self.jobs.extract_if(.., |_, job| is_expired(job)).collect();
        if !expired.is_empty() {
            expired.keys().for_each(|id| Arc::make_mut(&mut self.tombstones).add(id));
            self.remember_series(expired);
        }
        for job in self.jobs.values_mut() {
            if let Some(last) = job.last_old_step(is_abandoned) {
                Arc::make_mut(job).forget_stages(last, is_abandoned);
            }
        }
        self.cell_bytes = self.jobs.values().map(|job| job.cell_bytes).sum();
        // A living job keeps the blocks that it has read or written, however long ago.
        let read =
            std::cell::LazyCell::new(|| self.jobs.values().flat_map(|job| job.inputs.blocks()).collect::<HashSet<_>>());
        let is_needed =
            |id: i64, job: Option<&str>| job.is_some_and(|job| self.jobs.contains_key(job)) || read.contains(&id);
        self.blocks.expire(is_old, is_needed);
        self.hosts.expire(is_abandoned, is_old);
    }

    /// Tells whether an entry from before `since_us` is needed to make sense of those after it.
    pub fn still_needed(&self, since_us: i64) -> impl Fn(&Entry) -> bool {
        let is_recent = move |time_us: i64| time_us > since_us.saturating_sub(AFTERMATH_US);
        let is_live = move |id: &str| self.jobs.get(id).is_some_and(|job| job.ended_us.is_none_or(is_recent));
        let read: HashSet<i64> =
            self.jobs.iter().filter(|(id, _)| is_live(id)).flat_map(|(_, job)| job.inputs.blocks()).collect();
        move |entry| {
            let is_in_use = |id: i64| {
                let block = self.blocks.get(id);
                read.contains(&id)
                    || block.is_some_and(|one| is_recent(one.touched_us) || one.writer().0.is_some_and(is_live))
            };
            match &entry.event.fact {
                Some(Fact::Node(_) | Fact::Rack(_)) => {
                    self.hosts.agents().contains_key(&entry.event.host.to_lowercase())
                }
                Some(fact) if let Some(job) = fact.job() => is_live(job),
                Some(fact) if let Some(block) = fact.block() => is_in_use(block),
                _ => is_recent(entry.received_us),
            }
        }
    }

    fn remember_series(&mut self, jobs: ByName<Job>) {
        let blocks = self.blocks.written_by(|job| jobs.contains_key(job));
        let measured = volume::estimate(&Self { jobs, blocks, hosts: self.hosts.clone(), ..Self::default() }).series;
        let series = Arc::make_mut(&mut self.series);
        series.extend(measured.into_iter().map(|(series, selectivity)| (series, (selectivity, self.now_us))));
        let mut times: Vec<i64> = series.values().map(|(_, noted_us)| *noted_us).collect();
        times.sort_unstable_by_key(|noted_us| Reverse(*noted_us));
        if let Some(too_old_us) = times.get(SERIES) {
            series.retain(|_, (_, noted_us)| *noted_us > *too_old_us);
        }
    }
}
