//! Turns the forecaster's flows into what a policy sees. Only flows to or from a job's tasks are steered.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::net::IpAddr;

use hadoopwatch_proto::{Carrier, FilePart, Kind, Ports, State};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::flow::{End, Flow, Sending};
use crate::forecast::{Forecaster, Job};
use crate::numbering::Numbering;
use crate::optimizer::{self, Coflow, Fabric, Group, Grouping};
use crate::topology::Topology;

/// It borrows nothing, so that a round need not hold up ingest.
#[derive(Default)]
pub struct Snapshot {
    pub(super) hosts: Vec<String>,
    /// Of each host.
    pub(super) addresses: Vec<Vec<String>>,
    pub(super) coflows: Vec<Coflow>,
    /// By the number that its coflows have.
    pub(super) jobs: FxHashMap<u64, String>,
    /// By a flow's tag.
    pub(super) details: Vec<Detail>,
}

pub(super) struct Detail {
    pub id: String,
    pub kind: Kind,
    pub carrier: Option<Carrier>,
    /// Where the connection is known, the one address that it leads to.
    pub peer: Option<String>,
    /// Whether the topology lacks one of its hosts.
    pub is_stray: bool,
}

/// A number that is the same in every round.
pub(super) fn number(name: impl Hash) -> u64 {
    FxBuildHasher.hash_one(name)
}

#[derive(Default)]
struct Gathering<'a> {
    coflows: FxHashMap<(&'a str, Group<'a>), Draft<'a>>,
    /// By job, local flows included.
    shuffled: FxHashMap<&'a str, f64>,
}

#[derive(Default)]
struct Draft<'a> {
    kind: Kind,
    coflow: Coflow,
    open: Vec<Flow<'a>>,
    /// The last to end on each connection. Its tail may still be in the sender's socket.
    ended: BTreeMap<([u32; 2], u32), Flow<'a>>,
}

pub(super) fn take(forecaster: &Forecaster, topology: &Topology, grouping: Grouping) -> (Snapshot, Fabric) {
    let (mut gathering, mut hosts) = (Gathering::default(), Numbering::default());
    for host in forecaster.hosts().agents().keys() {
        hosts.of(host);
    }
    forecaster.live_flows(&mut |flow| gathering.add(flow, grouping, &mut hosts));
    let fabric = Fabric::new(topology, &hosts.names, |name| forecaster.hosts().resolve(name));
    let (mut snapshot, mut unseen_maps) = (Snapshot::default(), FxHashMap::default());
    for (id, job) in forecaster.jobs().iter().filter(|(_, job)| !job.about.state().has_ended()) {
        let (maps, unplaced) = unseen(job, gathering.shuffled.get(id.as_str()).copied().unwrap_or(0.0));
        let readers = if grouping == Grouping::Job { job.about.reduces.unwrap_or(1) } else { 1 };
        unseen_maps.insert(id.as_str(), maps.saturating_mul(readers));
        let job = number(id);
        snapshot.coflows.extend((unplaced > 0.0).then(|| Coflow { id: job, job, unplaced, ..Coflow::default() }));
        snapshot.jobs.insert(job, id.clone());
    }
    let mut drafts = Vec::from_iter(gathering.coflows);
    drafts.sort_by_key(|(key, _)| *key);
    for ((job, group), Draft { kind, mut coflow, open, ended }) in drafts {
        (coflow.id, coflow.job) = (number((job, group)), number(job));
        coflow.future_flows += unseen_maps.get(job).filter(|_| kind == Kind::Shuffle).unwrap_or(&0);
        if open.is_empty() && coflow.future_flows == 0 {
            // It stays for its bytes sent, so that its job is not taken to be starved.
            snapshot.coflows.push(coflow);
            continue;
        }
        coflow.past_flows -= ended.len() as u32;
        for flow in open.iter().chain(ended.values()) {
            let Some([src, dst]) = ends(flow, &mut hosts) else { continue };
            coflow.flows.push(optimizer::Flow {
                tag: snapshot.details.len() as u32,
                src,
                dst,
                reader: reader(flow),
                left: flow.pending_bytes().max(flow.is_open().into()) as f64,
                is_mouse: (flow.forecast_bytes as f64) < fabric.mouse_bytes,
                has_started: flow.state != State::Forecast,
                ..optimizer::Flow::default()
            });
            snapshot.details.push(detail(flow, fabric.is_stray(src) || fabric.is_stray(dst)));
        }
        coflow.flows.sort_by_key(|flow| flow.dst);
        snapshot.coflows.push(coflow);
    }
    snapshot.addresses = addresses(forecaster, &mut hosts);
    snapshot.hosts = hosts.names;
    (snapshot, fabric)
}

impl<'a> Gathering<'a> {
    fn add(&mut self, flow: Flow<'a>, grouping: Grouping, hosts: &mut Numbering) {
        let is_a_tasks = [flow.src, flow.dst].iter().any(|end| matches!(end, Some(End::Attempt(_))));
        let Some(job) =
            flow.job.filter(|_| (is_a_tasks || flow.kind == Kind::Shuffle) && flow.state != State::Cancelled)
        else {
            return;
        };
        if flow.kind == Kind::Shuffle {
            *self.shuffled.entry(job).or_default() += flow.forecast_bytes as f64;
        }
        if flow.is_local() == Some(true) {
            return;
        }
        let coflow = Coflow { arrival: f64::INFINITY, ..Coflow::default() };
        let new = || Draft { kind: flow.kind, coflow, ..Draft::default() };
        let draft = self.coflows.entry((job, grouping.coflow_of(&flow))).or_insert_with(new);
        let known = flow.forecast_us.or(flow.started_us).map_or(f64::INFINITY, |known_us| known_us as f64 / 1e6);
        draft.coflow.arrival = draft.coflow.arrival.min(known);
        draft.coflow.sent += flow.observed_bytes.unwrap_or(0) as f64;
        match ends(&flow, hosts).filter(|_| is_a_tasks) {
            Some(_) if flow.is_open() => {
                draft.coflow.is_unmetered |= flow.state == State::Active && flow.observed_bytes.is_none();
                draft.open.push(flow);
            }
            Some(ends) => {
                draft.coflow.past_flows += 1;
                let connection = (ends, reader(&flow));
                if draft.ended.get(&connection).is_none_or(|last| last.started_us < flow.started_us) {
                    draft.ended.insert(connection, flow);
                }
            }
            None => {
                draft.coflow.unplaced += flow.pending_bytes() as f64;
                draft.coflow.future_flows += u32::from(flow.is_open());
            }
        }
    }
}

fn reader(flow: &Flow<'_>) -> u32 {
    let is_shared = matches!(flow.sending, Some(Sending::Anywhere(_)));
    (number((flow.job, flow.dst.filter(|_| !is_shared))) >> 32) as u32
}

fn ends(flow: &Flow<'_>, hosts: &mut Numbering) -> Option<[u32; 2]> {
    Some([flow.src_host.as_ref()?, flow.dst_host.as_ref()?].map(|host| hosts.of(host)))
}

/// The maps that have no output yet, and their shuffle: like the others', or before any, as large as the input.
fn unseen(job: &Job, shuffled: f64) -> (u32, f64) {
    let seen = job.maps_seen() as u32;
    let unseen = job.about.maps.filter(|_| job.about.reduces != Some(0)).unwrap_or(0).saturating_sub(seen);
    match (unseen, seen) {
        (0, _) => (0, 0.0),
        (_, 0) => (unseen, job.input_bytes().unwrap_or(0.0)),
        _ => (unseen, shuffled * f64::from(unseen) / f64::from(seen)),
    }
}

fn detail(flow: &Flow<'_>, is_stray: bool) -> Detail {
    let (carrier, peer) = match (flow.sending, flow.src) {
        (Some(Sending::From(offset)), Some(src)) => {
            (Some(Carrier::File(FilePart { name: src.to_string(), offset })), None)
        }
        (Some(Sending::Anywhere(name)), _) => {
            (Some(Carrier::File(FilePart { name: name.to_owned(), offset: 0 })), None)
        }
        (Some(Sending::Connection { own_port, peer, peer_port }), _) => {
            (Some(Carrier::Ports(Ports { own: own_port, peer: peer_port })), Some(peer.to_owned()))
        }
        _ => (None, None),
    };
    Detail { id: flow.id.to_string(), kind: flow.kind, carrier, peer, is_stray }
}

/// A host with no agent has none, unless that is the name that it goes by.
fn addresses(forecaster: &Forecaster, hosts: &mut Numbering) -> Vec<Vec<String>> {
    let own = |name: &String| name.parse::<IpAddr>().iter().map(IpAddr::to_string).collect();
    let mut addresses: Vec<Vec<String>> = hosts.names.iter().map(own).collect();
    for (host, address) in forecaster.hosts().addresses() {
        addresses.get_mut(hosts.of(host) as usize).into_iter().for_each(|known| known.push(address.to_owned()));
    }
    addresses.iter_mut().for_each(|known| known.sort());
    addresses
}
