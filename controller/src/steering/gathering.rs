//! Turns the forecaster's flows into what a policy sees. Only flows to or from a job's tasks are steered.

use std::collections::BTreeMap;

use hadoopwatch_proto::{Kind, State};
use rustc_hash::FxHashMap;

use super::snapshot::{Snapshot, number};
use crate::flow::{End, Flow, Sending};
use crate::forecast::{Forecaster, Job};
use crate::numbering::Numbering;
use crate::optimizer::{self, Coflow, Fabric, Group, Grouping};
use crate::topology::Topology;

struct Gathering<'a> {
    grouping: Grouping,
    mouse_bytes: f64,
    snapshot: Snapshot,
    hosts: Numbering,
    /// Each coflow's place among the drafts.
    places: FxHashMap<(&'a str, Group<'a>), usize>,
    drafts: Vec<Draft<'a>>,
    /// By job, local flows included.
    shuffled: FxHashMap<&'a str, f64>,
}

struct Draft<'a> {
    job: &'a str,
    group: Group<'a>,
    kind: Kind,
    /// With its open flows.
    coflow: Coflow,
    /// The last to end on each connection. Its tail may still be in the sender's socket.
    ended: BTreeMap<([u32; 2], u32), Box<Flow<'a>>>,
}

pub(super) fn gather(forecaster: &Forecaster, topology: &Topology, grouping: Grouping) -> (Snapshot, Fabric) {
    let (snapshot, hosts, places, drafts, shuffled) = Default::default();
    let mut gathering =
        Gathering { grouping, mouse_bytes: topology.mouse_bytes(), snapshot, hosts, places, drafts, shuffled };
    for host in forecaster.hosts().agents().keys() {
        gathering.hosts.of(host);
    }
    forecaster.live_flows(&mut |flow| gathering.add(&flow));
    let unseen_maps = gathering.add_jobs(forecaster);
    let mut drafts = std::mem::take(&mut gathering.drafts);
    drafts.sort_by_key(|draft| (draft.job, draft.group));
    for draft in drafts {
        let unseen = unseen_maps.get(draft.job).filter(|_| draft.kind == Kind::Shuffle);
        gathering.finish(draft, unseen.copied().unwrap_or(0));
    }
    let Gathering { mut snapshot, hosts, .. } = gathering;
    let fabric = Fabric::new(topology, &hosts.names, |name| forecaster.hosts().resolve(name));
    snapshot.name_hosts(hosts, forecaster.hosts(), &fabric);
    (snapshot, fabric)
}

impl<'a> Gathering<'a> {
    fn add(&mut self, flow: &Flow<'a>) {
        let is_a_tasks = [flow.src, flow.dst].iter().any(|end| matches!(end, Some(End::Attempt(_))));
        let is_steered = (is_a_tasks || flow.kind == Kind::Shuffle) && flow.state != State::Cancelled;
        let Some(job) = flow.job.filter(|_| is_steered) else { return };
        if flow.kind == Kind::Shuffle {
            *self.shuffled.entry(job).or_default() += flow.forecast_bytes as f64;
        }
        if flow.is_local() == Some(true) {
            return;
        }
        let ends = self.ends(flow).filter(|_| is_a_tasks);
        let open = ends.filter(|_| flow.is_open()).map(|ends| self.admit(flow, ends));
        let Draft { coflow, ended, .. } = self.draft(job, flow);
        let known = flow.forecast_us.or(flow.started_us).map_or(f64::INFINITY, |known_us| known_us as f64 / 1e6);
        coflow.arrival = coflow.arrival.min(known);
        coflow.sent += flow.observed_bytes.unwrap_or(0) as f64;
        if let Some(open) = open {
            coflow.is_unmetered |= flow.state == State::Active && flow.observed_bytes.is_none();
            coflow.flows.push(open);
        } else if let Some(ends) = ends {
            coflow.past_flows += 1;
            let connection = (ends, reader(flow));
            if ended.get(&connection).is_none_or(|last| last.started_us < flow.started_us) {
                ended.insert(connection, Box::new(flow.clone()));
            }
        } else {
            coflow.unplaced += flow.pending_bytes() as f64;
            coflow.future_flows += u32::from(flow.is_open());
        }
    }

    fn draft(&mut self, job: &'a str, flow: &Flow<'a>) -> &mut Draft<'a> {
        let group = self.grouping.coflow_of(flow);
        let place = *self.places.entry((job, group)).or_insert_with(|| {
            let coflow =
                Coflow { id: number((job, group)), job: number(job), arrival: f64::INFINITY, ..Coflow::default() };
            self.drafts.push(Draft { job, group, kind: flow.kind, coflow, ended: BTreeMap::new() });
            self.drafts.len() - 1
        });
        &mut self.drafts[place]
    }

    fn ends(&mut self, flow: &Flow<'_>) -> Option<[u32; 2]> {
        Some([flow.src_host.as_ref()?, flow.dst_host.as_ref()?].map(|host| self.hosts.of(host)))
    }

    fn admit(&mut self, flow: &Flow<'_>, [src, dst]: [u32; 2]) -> optimizer::Flow {
        optimizer::Flow {
            tag: self.snapshot.describe(flow),
            src,
            dst,
            reader: reader(flow),
            left: flow.pending_bytes().max(flow.is_open().into()) as f64,
            is_mouse: (flow.forecast_bytes as f64) < self.mouse_bytes,
            has_started: flow.state != State::Forecast,
            ..optimizer::Flow::default()
        }
    }

    /// Adds a coflow for what each job's remaining maps will shuffle. Gives the flows that each of its others still lacks.
    fn add_jobs(&mut self, forecaster: &'a Forecaster) -> FxHashMap<&'a str, u32> {
        let mut lacking = FxHashMap::default();
        for (id, job) in forecaster.jobs().iter().filter(|(_, job)| !job.about.state().has_ended()) {
            let (maps, unplaced) = unseen(job, self.shuffled.get(id.as_str()).copied().unwrap_or(0.0));
            let readers = if self.grouping == Grouping::Job { job.about.reduces.unwrap_or(1) } else { 1 };
            lacking.insert(id.as_str(), maps.saturating_mul(readers));
            let job = number(id);
            self.snapshot.coflows.extend((unplaced > 0.0).then(|| Coflow {
                id: job,
                job,
                unplaced,
                ..Coflow::default()
            }));
            self.snapshot.jobs.insert(job, id.clone());
        }
        lacking
    }

    /// One that is over stays for its bytes sent, so that its job is not taken to be starved.
    fn finish(&mut self, Draft { mut coflow, ended, .. }: Draft<'a>, lacking: u32) {
        coflow.future_flows += lacking;
        if !coflow.flows.is_empty() || coflow.future_flows > 0 {
            coflow.past_flows -= ended.len() as u32;
            coflow.flows.extend(ended.iter().map(|((ends, _), flow)| self.admit(flow, *ends)));
            coflow.flows.sort_by_key(|flow| flow.dst);
        }
        self.snapshot.coflows.push(coflow);
    }
}

fn reader(flow: &Flow<'_>) -> u32 {
    let is_shared = matches!(flow.sending, Some(Sending::Anywhere(_)));
    (number((flow.job, flow.dst.filter(|_| !is_shared))) >> 32) as u32
}

/// The maps that have no output yet, and their shuffle: like the others', or before any, as large as the input.
fn unseen(job: &Job, shuffled: f64) -> (u32, f64) {
    let Some(maps) = job.about.maps.filter(|_| job.about.reduces != Some(0)) else { return (0, 0.0) };
    let seen = job.maps_seen() as u32;
    match (maps.saturating_sub(seen), seen) {
        (0, _) => (0, 0.0),
        (unseen, 0) => (unseen, job.input_bytes().unwrap_or(0.0)),
        (unseen, _) => (unseen, shuffled * f64::from(unseen) / f64::from(seen)),
    }
}
