//! One round's result, as marks for the agents and as rows for an operator.

use std::ops::Range;

use hadoopwatch_proto::{DecisionRow, MAX_MARKS, Mark};
use rustc_hash::FxHashMap;

use super::{Setup, Snapshot};
use crate::optimizer::Flow;
use crate::topology::Codes;
use crate::views::Scope;

/// The default marks nothing.
#[derive(Default)]
pub struct Plan {
    snapshot: Snapshot,
    /// The flows that are to be marked, each with its DSCP, and each sender's part of them.
    marked: Vec<(Flow, u8)>,
    senders: FxHashMap<String, Range<usize>>,
}

impl Plan {
    /// Without `codes` it is a dry run.
    pub(super) fn new(snapshot: Snapshot, codes: Option<&Codes>) -> Self {
        let flows = snapshot.coflows.iter().flat_map(|coflow| &coflow.flows);
        let mut marked: Vec<_> = flows.filter_map(|flow| Some((*flow, dscp(&snapshot, flow, codes?)?))).collect();
        // Where two flows look alike to the kernel, or there is no room for all, the first count.
        let rank = |flow: &Flow| u32::from(flow.left == 0.0) << 31 | u32::from(!flow.has_started) << 30 | flow.class;
        marked.sort_by_cached_key(|(flow, _)| u64::from(flow.src) << 32 | u64::from(rank(flow)));
        let (mut senders, mut start) = (FxHashMap::default(), 0);
        for own in marked.chunk_by(|one, next| one.0.src == next.0.src) {
            senders.insert(snapshot.hosts[own[0].0.src as usize].name.clone(), start..start + own.len().min(MAX_MARKS));
            start += own.len();
        }
        Self { snapshot, marked, senders }
    }

    /// They are written out only for a host that asks.
    pub fn marks(&self, host: &str) -> Vec<Mark> {
        let own = &self.marked[self.senders.get(host).cloned().unwrap_or_default()];
        own.iter().filter_map(|(flow, dscp)| self.snapshot.mark(flow, *dscp)).collect()
    }

    pub fn marked_flows(&self) -> usize {
        self.senders.values().map(Range::len).sum()
    }

    /// The flows that are not over, most urgent first.
    pub fn decisions(&self, setup: &Setup, scope: &Scope<'_>) -> Vec<DecisionRow> {
        let (snapshot, mut rows) = (&self.snapshot, Vec::new());
        for coflow in &snapshot.coflows {
            let Some(job) = snapshot.jobs.get(&coflow.job).filter(|job| scope.admits_job(Some(job))) else { continue };
            for flow in coflow.flows.iter().filter(|flow| flow.left > 0.0) {
                let [src, dst] = [flow.src, flow.dst].map(|host| &snapshot.hosts[host as usize]);
                let stray = (src.is_stray || dst.is_stray).then_some("the topology lacks one of its hosts");
                let remark = snapshot.hindrance(flow).or(stray);
                rows.push(DecisionRow {
                    id: snapshot.id(flow).to_owned(),
                    job: job.clone(),
                    kind: snapshot.kind(flow).into(),
                    src_host: src.name.clone(),
                    dst_host: dst.name.clone(),
                    pending_bytes: flow.left as u64,
                    class: flow.class,
                    spine: flow.spine.and_then(|at| Some(setup.topology.spines.get(usize::from(at))?.name.clone())),
                    dscp: setup.codes.as_ref().and_then(|codes| dscp(snapshot, flow, codes)).map(u32::from),
                    reason: remark
                        .map_or_else(|| coflow.reason.clone(), |remark| format!("{}; {remark}", coflow.reason)),
                });
            }
        }
        rows.retain(|row| scope.admits_route(row.kind(), [Some(&row.src_host), Some(&row.dst_host)]));
        rows.sort_by_key(|row| row.class);
        rows.truncate(scope.question.top.map_or(usize::MAX, |top| top as usize));
        rows
    }
}

fn dscp(snapshot: &Snapshot, flow: &Flow, codes: &Codes) -> Option<u8> {
    codes.value(flow.class, flow.spine).filter(|_| snapshot.hindrance(flow).is_none())
}
