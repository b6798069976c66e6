//! The flows of tasks that have a host: one for each map output that they read a range of.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use hadoopwatch_proto::{Basis, Kind, Progress, State};

use super::Shuffle;
use super::planner::Plan;
use crate::flow::{End, Flow, FlowId, Remark, Sending};
use crate::forecast::output::{Fetch, Output};
use crate::forecast::shuffle::{started_us, unforeseen};
use crate::forecast::{Hosts, Job, Moment};

/// How many of a host's ranges, back from a transfer's offset, may hold it.
const OVERLAPS: usize = 256;

/// Bytes that placed tasks will read, by stage, shuffle and the host that has them.
pub(super) type Claimed<'a> = HashMap<(u32, u32, &'a str), u64>;

/// What one task wants of one output, and what it has been sent.
struct Claim<'a> {
    reader: &'a str,
    number: u32,
    /// A self-join reads one shuffle twice.
    part: u32,
    host: &'a str,
    state: Progress,
    placed: Moment,
    extent: Range<u64>,
    is_exact: bool,
    known_us: i64,
    sent: u64,
    started_ms: Option<i64>,
}

struct Source<'a> {
    job_id: &'a str,
    job: &'a Job,
    hosts: &'a Hosts,
    id: &'a str,
    output: &'a Output,
}

pub(super) fn flows<'a>(
    job_id: &'a str,
    job: &'a Job,
    hosts: &'a Hosts,
    shuffles: &BTreeMap<u32, Shuffle<'a>>,
    plans: &BTreeMap<u32, Plan>,
    each: &mut dyn FnMut(Flow<'a>),
) -> Claimed<'a> {
    let (mut claims, mut claimed): (HashMap<&str, Vec<Claim<'a>>>, _) = (HashMap::new(), Claimed::new());
    for (reader, attempt) in &job.attempts {
        let (Some(step), Some(host), Some(placed)) = (attempt.step, &attempt.host, attempt.placed) else { continue };
        let Some(plan) = plans.get(&step.stage) else { continue };
        let (host, state, reads) = (hosts.resolve(host), job.state_of(Some(attempt)), plan.reads(&step));
        for (at, read) in reads.iter().enumerate() {
            let part = reads[..at].iter().filter(|earlier| earlier.shuffle == read.shuffle).count() as u32;
            let writers =
                shuffles.get(&read.shuffle).into_iter().flat_map(|one| one.outputs(read.maps.clone(), step.number));
            for writer in writers {
                let extent = writer.index.span(read.partitions.clone());
                if !state.is_dead() {
                    let sum = claimed.entry((step.stage, read.shuffle, &writer.output.host)).or_default();
                    *sum = sum.saturating_add(extent.end - extent.start);
                }
                claims.entry(writer.id).or_default().extend((!extent.is_empty()).then(|| Claim {
                    reader,
                    number: step.number,
                    part,
                    host,
                    state,
                    placed,
                    extent,
                    is_exact: plan.is_exact,
                    known_us: placed.received_us.max(writer.index.received_us).max(plan.since_us.unwrap_or(i64::MIN)),
                    sent: 0,
                    started_ms: None,
                }));
            }
        }
    }
    let task_hosts: HashSet<&str> = job.hosts().map(|name| hosts.resolve(name)).collect();
    for (id, output) in &job.outputs {
        let (source, mut claims) =
            (Source { job_id, job, hosts, id, output }, claims.remove(id.as_str()).unwrap_or_default());
        claims.sort_by_key(|claim| (claim.host, claim.extent.start, claim.number));
        let rest = source.credit(&mut claims);
        claims.iter().for_each(|claim| each(source.flow(claim)));
        let rest = rest.iter().filter(|fetch| task_hosts.contains(&*hosts.peer(&output.host, fetch.peer)));
        rest.for_each(|fetch| each(unforeseen((job_id, job), hosts, (id, output), fetch)));
    }
    claimed
}

impl<'a> Source<'a> {
    /// Gives each transfer to a task on its peer that still lacks that range. Returns what is left, summed by peer.
    fn credit(&self, claims: &mut [Claim<'a>]) -> Vec<Fetch> {
        let mut rest: Vec<Fetch> = Vec::new();
        for mut fetch in self.output.transfers(&self.job.usual_peers) {
            let peer = self.hosts.peer(&self.output.host, fetch.peer);
            // A task that reads its own host's file and then writes to a socket looks like a transfer too.
            if peer == self.output.host {
                continue;
            }
            let started_us = started_us(self.hosts, &self.output.host, &fetch);
            let end = claims.partition_point(|claim| (claim.host, claim.extent.start) <= (&peer, fetch.offset));
            let near = claims[..end].iter_mut().rev().take(OVERLAPS).take_while(|claim| claim.host == peer);
            let likeliest = near.filter(|claim| claim.extent.contains(&fetch.offset)).min_by_key(|claim| {
                let is_late = started_us.is_some_and(|started| self.hosts.when(claim.placed) > started);
                let is_full = claim.sent.saturating_add(fetch.bytes) > claim.extent.end - claim.extent.start;
                (is_full, is_late, claim.state.is_dead(), claim.number)
            });
            if let Some(claim) = likeliest {
                let bytes = fetch.bytes.min(claim.extent.end - fetch.offset);
                (claim.sent, claim.started_ms) =
                    (claim.sent.saturating_add(bytes), claim.started_ms.or(fetch.started_ms));
                fetch.bytes -= bytes;
            }
            match rest.iter_mut().find(|earlier| earlier.peer == fetch.peer) {
                _ if fetch.bytes == 0 => {}
                Some(earlier) => {
                    (earlier.bytes, earlier.ended) = (earlier.bytes.saturating_add(fetch.bytes), fetch.ended);
                }
                None => rest.push(fetch),
            }
        }
        rest
    }

    fn flow(&self, claim: &Claim<'a>) -> Flow<'a> {
        let (host, bytes) = (self.output.host.as_str(), claim.extent.end - claim.extent.start);
        let is_watched = claim.host != host && self.hosts.observes(host);
        let is_over = claim.state.has_ended() || self.job.about.state().has_ended();
        let state = match claim.sent {
            sent if sent >= bytes => State::Done,
            _ if claim.state.is_dead() => State::Cancelled,
            0 if is_over && is_watched && !claim.is_exact => State::Cancelled,
            _ if is_over => State::Done,
            0 => State::Forecast,
            _ => State::Active,
        };
        let is_missed = state == State::Done && claim.is_exact && claim.sent < bytes;
        let is_observed = claim.sent > 0 && !is_missed || is_watched && state != State::Done;
        let file = self.output.index.as_ref().and_then(|index| index.file.as_deref());
        Flow {
            job: Some(self.job_id),
            src: Some(End::Attempt(self.id)),
            dst: Some(End::Attempt(claim.reader)),
            src_host: Some(host.into()),
            dst_host: Some(claim.host.into()),
            basis: if claim.is_exact { Basis::Exact } else { Basis::Estimated },
            forecast_bytes: bytes,
            observed_bytes: is_observed.then_some(claim.sent),
            state,
            forecast_us: Some(claim.known_us),
            started_us: claim.started_ms.map(|started| self.hosts.our_time(host, started.saturating_mul(1000))),
            remark: if is_observed {
                (claim.sent > bytes).then_some(Remark::Refetched)
            } else {
                Some(Remark::Unobserved)
            },
            sending: file.map(Sending::Anywhere),
            ..Flow::new(FlowId::Range { map: self.id, reader: claim.number, part: claim.part }, Kind::Shuffle)
        }
    }
}
