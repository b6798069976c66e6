//! `priorities`: the two policies of the paper's section III-C, over the remote flows that are not over.

use std::cmp::Reverse;

use hadoopwatch_proto::{Order, PriorityRow};

use super::Scope;
use super::dependencies::{standing, tally};
use crate::flow::Flow;

/// Flows that the policy does not tell apart share a rank.
pub fn rows(scope: &Scope<'_>, order: Order) -> Vec<PriorityRow> {
    let flows = standing(scope);
    let sizes = tally(&flows, Flow::coflow);
    let coflow_flows = |flow: &Flow<'_>| flow.coflow().map_or(1, |id| sizes[&id]);
    let urgency = |flow: &Flow<'_>| match order {
        Order::Phase => (Reverse(0), flow.kind as u64),
        Order::Group => (Reverse(coflow_flows(flow)), flow.pending_bytes()),
    };
    let mut open: Vec<&Flow<'_>> =
        flows.iter().filter(|flow| flow.is_open() && flow.is_local() != Some(true) && scope.admits(flow)).collect();
    open.sort_by_key(|flow| urgency(flow));
    let ranked = (1..).zip(open.chunk_by(|one, next| urgency(one) == urgency(next)));
    let rows = ranked.flat_map(|(rank, equals)| equals.iter().map(move |flow| (rank, *flow)));
    rows.map(|(rank, flow)| PriorityRow {
        rank,
        id: flow.id.to_string(),
        job: flow.job.map(str::to_owned),
        kind: flow.kind.into(),
        coflow_flows: coflow_flows(flow),
        pending_bytes: flow.pending_bytes(),
    })
    .collect()
}
