//! `traffic`: who is using the network, with what the interfaces count beyond that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use hadoopwatch_proto::{By, Kind, Question, TrafficRow};

use super::Scope;
use crate::flow::{Flow, FlowId, Grain, Remark};

pub const JOB: &str = "job";

/// Sent and pending bytes, by kind.
type Sums = BTreeMap<Kind, [u64; 2]>;

pub fn rows(scope: &Scope<'_>) -> Vec<TrafficRow> {
    let (jobs, by, Question { kinds, states, attempt, .. }) =
        (scope.forecaster.jobs(), scope.question.by(), &scope.question);
    let agents = scope.forecaster.hosts().agents().iter().filter(|(host, _)| scope.admits_host(host));
    // Each host's span of readings, and what is left of its count.
    let mut meters: HashMap<&str, _> =
        agents.filter_map(|(host, agent)| Some((host.as_str(), agent.meter.sent(&scope.span())?))).collect();
    let mut owners: BTreeMap<_, Sums> = BTreeMap::new();
    scope.flows(Grain::Flows, &mut |flow| {
        if flow.is_local() == Some(true) {
            return;
        }
        let sums = owners.entry((class(&flow), flow.job)).or_default().entry(flow.kind).or_default();
        add(sums, [flow.sent_bytes(), flow.pending_bytes()]);
        if let Some((span, left)) = flow.src_host.as_deref().and_then(|host| meters.get_mut(host))
            && (flow.remark == Some(Remark::Summed) || (span.start..=span.end).contains(&scope.time_us(&flow)))
        {
            *left = left.saturating_sub(flow.sent_bytes());
        }
    });
    let mut grouped: BTreeMap<_, Sums> = BTreeMap::new();
    for ((class, id), sums) in owners {
        let job = id.and_then(|id| jobs.get(id));
        let key = match by {
            By::User => (class, job.and_then(|job| job.about.user.as_deref()), None),
            By::Queue => (class, job.and_then(|job| job.queue()), None),
            _ => (class, id, job.and_then(|job| job.about.name.as_deref())),
        };
        sums.into_iter().for_each(|(kind, bytes)| add(grouped.entry(key).or_default().entry(kind).or_default(), bytes));
    }
    let mut rows: Vec<_> =
        grouped.into_iter().map(|((class, owner, name), sums)| row(class, owner, name, &sums)).collect();
    rows.sort_by_key(|row| Reverse((row.pending_bytes, row.sent_bytes)));
    // The counters know only hosts and times.
    if !scope.narrows_jobs() && kinds.is_empty() && states.is_empty() && attempt.is_none() {
        let sent_bytes = meters.into_values().map(|(_, left)| left).reduce(u64::saturating_add);
        rows.push(TrafficRow { class: "unattributed".to_owned(), sent_bytes, ..TrafficRow::default() });
    }
    rows
}

fn add(sums: &mut [u64; 2], bytes: [u64; 2]) {
    sums.iter_mut().zip(bytes).for_each(|(sum, bytes)| *sum = sum.saturating_add(bytes));
}

fn class(flow: &Flow<'_>) -> &'static str {
    match (flow.kind, flow.id) {
        _ if flow.job.is_some() => JOB,
        // Only the balancer's copies are logged after the fact.
        (Kind::Replication, FlowId::Copy { .. }) if flow.remark == Some(Remark::Unforeseen) => "balancer",
        // An erasure-coded block has a negative id, and no replica to be copied from.
        (Kind::Replication, _) if flow.block() < Some(0) => "erasure repair",
        (Kind::Replication, _) => "re-replication",
        _ => "other clients",
    }
}

fn row(class: &str, owner: Option<&str>, name: Option<&str>, sums: &Sums) -> TrafficRow {
    let [import, shuffle, export] =
        [Kind::Import, Kind::Shuffle, Kind::Export].map(|kind| sums.get(&kind).copied().unwrap_or_default());
    let mut all = [0; 2];
    sums.values().for_each(|bytes| add(&mut all, *bytes));
    TrafficRow {
        class: class.to_owned(),
        owner: owner.map(str::to_owned),
        name: name.map(str::to_owned),
        sent_bytes: Some(all[0]),
        pending_bytes: Some(all[1]),
        sent_import_bytes: Some(import[0]),
        sent_shuffle_bytes: Some(shuffle[0]),
        sent_export_bytes: Some(export[0]),
        pending_import_bytes: Some(import[1]),
        pending_shuffle_bytes: Some(shuffle[1]),
        pending_export_bytes: Some(export[1]),
    }
}
