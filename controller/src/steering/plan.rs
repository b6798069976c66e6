//! One round's result, as marks for the agents and as rows for an operator.

use std::collections::HashMap;

use hadoopwatch_proto::{DecisionRow, MAX_MARKS, Mark};

use super::{Setup, Snapshot};
use crate::optimizer::Flow;
use crate::topology::Codes;
use crate::views::Scope;

/// The default marks nothing.
#[derive(Default)]
pub struct Plan {
    snapshot: Snapshot,
    /// By sender.
    marks: HashMap<String, Vec<Mark>>,
}

impl Plan {
    /// Without `codes` it is a dry run.
    pub(super) fn new(snapshot: Snapshot, codes: Option<&Codes>) -> Self {
        let mut flows: Vec<&Flow> = snapshot.coflows.iter().flat_map(|coflow| &coflow.flows).collect();
        // Where two flows look alike to the kernel, or there is no room for all, the first count.
        flows.sort_by_cached_key(|flow| (flow.src, flow.left == 0.0, !flow.has_started, flow.class));
        let of_sender = |flows: &[&Flow]| {
            let marks: Vec<Mark> =
                flows.iter().filter_map(|flow| mark(&snapshot, flow, codes?)).take(MAX_MARKS).collect();
            (!marks.is_empty()).then(|| (snapshot.hosts[flows[0].src as usize].clone(), marks))
        };
        let marks = flows.chunk_by(|one, next| one.src == next.src).filter_map(of_sender).collect();
        Self { snapshot, marks }
    }

    pub fn marks(&self, host: &str) -> &[Mark] {
        self.marks.get(host).map_or(&[], Vec::as_slice)
    }

    pub fn marked_flows(&self) -> usize {
        self.marks.values().map(Vec::len).sum()
    }

    /// The flows that are not over, most urgent first.
    pub fn decisions(&self, setup: &Setup, scope: &Scope<'_>) -> Vec<DecisionRow> {
        let (Snapshot { hosts, coflows, jobs, details, .. }, mut rows) = (&self.snapshot, Vec::new());
        for coflow in coflows {
            let Some(job) = jobs.get(&coflow.job).filter(|job| scope.admits_job(Some(job))) else {
                continue;
            };
            for flow in coflow.flows.iter().filter(|flow| flow.left > 0.0) {
                let detail = &details[flow.tag as usize];
                let hindrance = if detail.carrier.is_none() {
                    "; not marked until its file or connection is known"
                } else if peers(&self.snapshot, flow).is_empty() {
                    "; not marked, since its receiver has no agent to give its address"
                } else if detail.is_stray {
                    "; the topology lacks one of its hosts"
                } else {
                    ""
                };
                rows.push(DecisionRow {
                    id: detail.id.clone(),
                    job: job.clone(),
                    kind: detail.kind.into(),
                    src_host: hosts[flow.src as usize].clone(),
                    dst_host: hosts[flow.dst as usize].clone(),
                    pending_bytes: flow.left as u64,
                    class: flow.class,
                    spine: flow.spine.and_then(|at| Some(setup.topology.spines.get(usize::from(at))?.name.clone())),
                    dscp: setup.codes.as_ref().and_then(|codes| Some(mark(&self.snapshot, flow, codes)?.dscp)),
                    reason: format!("{}{hindrance}", coflow.reason),
                });
            }
        }
        rows.retain(|row| scope.admits_route(row.kind(), [Some(&row.src_host), Some(&row.dst_host)]));
        rows.sort_by_key(|row| row.class);
        rows.truncate(scope.question.top.map_or(usize::MAX, |top| top as usize));
        rows
    }
}

fn peers<'a>(snapshot: &'a Snapshot, flow: &Flow) -> &'a [String] {
    let peer = snapshot.details[flow.tag as usize].peer.as_ref();
    peer.map_or(&snapshot.addresses[flow.dst as usize], std::slice::from_ref)
}

fn mark(snapshot: &Snapshot, flow: &Flow, codes: &Codes) -> Option<Mark> {
    let (dscp, peers) = (codes.value(flow.class, flow.spine)?.into(), peers(snapshot, flow));
    let carrier = snapshot.details[flow.tag as usize].carrier.clone().filter(|_| !peers.is_empty())?;
    Some(Mark { peers: peers.to_vec(), dscp, carrier: Some(carrier) })
}
