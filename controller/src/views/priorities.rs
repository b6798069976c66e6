//! `priorities`: the two policies of section III-C of the paper, over the remote flows that are not over.

use std::cmp::Reverse;

use hadoopwatch_core::flow::{Flow, Kind};
use hadoopwatch_proto::{Order, PriorityRow};

use super::Scope;
use super::dependencies::{count_by, standing};
use crate::wire::ToWire;

/// Flows that the policy does not tell apart share a rank.
pub fn rows(scope: &Scope<'_>, order: Order) -> Vec<PriorityRow> {
    let flows = standing(scope);
    let sizes = count_by(&flows, Flow::coflow);
    let coflow_flows = |flow: &Flow<'_>| flow.coflow().map_or(1, |id| sizes[&id]);
    let urgency = |flow: &Flow<'_>| match order {
        Order::Phase => (Reverse(0), phase(flow.kind) as u64),
        Order::Group => (Reverse(coflow_flows(flow)), flow.pending().0),
    };
    let mut open: Vec<&Flow<'_>> = flows.iter().collect();
    open.retain(|flow| flow.state.is_open() && flow.is_local() != Some(true) && scope.admits_flow(flow));
    open.sort_by_cached_key(|flow| urgency(flow));
    let mut rows = Vec::with_capacity(open.len());
    for (rank, equals) in (1..).zip(open.chunk_by(|one, next| urgency(one) == urgency(next))) {
        for flow in equals {
            rows.push(PriorityRow {
                rank,
                id: flow.id.to_string(),
                job: flow.job.map(ToString::to_string),
                kind: flow.kind.to_wire().into(),
                coflow_flows: coflow_flows(flow),
                pending_bytes: flow.pending().0,
            });
        }
    }
    rows
}

/// A task's objects go with its other input or output.
fn phase(kind: Kind) -> Kind {
    match kind {
        Kind::Broadcast | Kind::Cached => Kind::Import,
        Kind::Result => Kind::Export,
        Kind::Import | Kind::Shuffle | Kind::Export | Kind::Replication => kind,
    }
}
