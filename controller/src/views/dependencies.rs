//! `dependencies`: the paper's Algorithm 2. Cancelled flows are related to nothing.

use std::collections::HashMap;
use std::hash::Hash;

use hadoopwatch_proto::{DependencyRow, Relation, RelationRow, State};

use super::Scope;
use crate::flow::{Flow, Grain};

/// What `other` is to `flow`. The paper's listing swaps the two causal answers; this follows its text.
pub fn relation(flow: &Flow<'_>, other: &Flow<'_>) -> Relation {
    if flow.id == other.id {
        Relation::None
    } else if flow.src.is_some() && flow.src == other.dst {
        Relation::Cause
    } else if flow.dst.is_some() && flow.dst == other.src {
        Relation::Effect
    } else if flow.coflow().is_some() && flow.coflow() == other.coflow() {
        Relation::CoDependent
    } else {
        Relation::None
    }
}

/// Counts what [`relation`] would answer for every pair, without visiting the pairs.
pub fn rows(scope: &Scope<'_>) -> Vec<DependencyRow> {
    let flows = standing(scope);
    let (from, into, within) =
        (tally(&flows, |flow| flow.src), tally(&flows, |flow| flow.dst), tally(&flows, Flow::coflow));
    let row = |flow: &Flow<'_>| DependencyRow {
        id: flow.id.to_string(),
        job: flow.job.map(str::to_owned),
        kind: flow.kind.into(),
        local: flow.is_local(),
        coflow: flow.coflow().map(|id| id.to_string()),
        co_dependent: flow.coflow().map_or(0, |id| within[&id] - 1),
        causes: flow.src.and_then(|end| into.get(&end).copied()).unwrap_or(0),
        effects: flow.dst.and_then(|end| from.get(&end).copied()).unwrap_or(0),
    };
    flows.iter().filter(|flow| scope.admits(flow)).map(row).collect()
}

/// The flows that are related to the one with this id.
pub fn relations(scope: &Scope<'_>, id: &str) -> Vec<RelationRow> {
    let flows = standing(scope);
    let Some(flow) = flows.iter().find(|flow| flow.id.to_string() == id) else { return Vec::new() };
    let related = flows
        .iter()
        .filter(|other| scope.admits(other))
        .map(|other| (relation(flow, other), other))
        .filter(|(how, _)| *how != Relation::None);
    let mut rows: Vec<RelationRow> = related
        .map(|(how, other)| RelationRow {
            relation: how.into(),
            id: other.id.to_string(),
            kind: other.kind.into(),
            src_host: other.src_host.as_deref().map(str::to_owned),
            dst_host: other.dst_host.as_deref().map(str::to_owned),
            state: other.state.into(),
        })
        .collect();
    rows.sort_by_key(|row| row.relation);
    rows
}

pub(super) fn standing<'a>(scope: &Scope<'a>) -> Vec<Flow<'a>> {
    let mut flows = Vec::new();
    scope.whole_jobs(Grain::Flows, &mut |flow| flows.extend((flow.state != State::Cancelled).then_some(flow)));
    flows
}

pub(super) fn tally<'a, K: Eq + Hash>(flows: &[Flow<'a>], key: impl Fn(&Flow<'a>) -> Option<K>) -> HashMap<K, u64> {
    let mut counts = HashMap::new();
    flows.iter().filter_map(key).for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}
