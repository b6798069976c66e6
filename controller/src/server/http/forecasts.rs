//! The metrics that take a pass over every flow. Labels are hosts, racks, queues and closed sets, never jobs or tasks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hadoopwatch_proto::Kind;
use prometheus::Result;
use rustc_hash::FxHashMap;

use super::gauges::Gauges;
use crate::flow::Grain;
use crate::views::accuracy::Score;
use crate::views::links::{self, DIRECTIONS, Pending};
use crate::views::{Scope, skew};

/// Users name queues, so the others are summed.
const QUEUES: usize = 32;

pub(super) fn text(scope: &Scope<'_>) -> Result<String> {
    let (gauges, hosts, mut pending) = (Gauges::new()?, scope.forecaster.hosts(), Pending::default());
    let (mut sums, mut scores) = (BTreeMap::<_, [f64; 3]>::new(), BTreeMap::<Kind, Score>::new());
    let mut by_job: FxHashMap<Option<&str>, u64> = FxHashMap::default();
    scope.flows(Grain::Flows, &mut |flow| {
        if flow.is_local() == Some(true) {
            return;
        }
        let values = [flow.count, flow.forecast_bytes, flow.observed_bytes.unwrap_or(0)];
        let sum = sums.entry((flow.kind, flow.state)).or_default();
        sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += value as f64);
        if Score::takes(&flow) {
            scores.entry(flow.kind).or_default().add(&flow, hosts);
        } else if flow.pending_bytes() > 0 {
            pending.add(&flow);
            let sum = by_job.entry(flow.job).or_default();
            *sum = sum.saturating_add(flow.pending_bytes());
        }
    });
    let families = [
        gauges.family("flows", &["kind", "state"], "Remote flows in memory.")?,
        gauges.family("forecast_bytes", &["kind", "state"], "Bytes forecast for the remote flows in memory.")?,
        gauges.family("observed_bytes", &["kind", "state"], "Bytes seen of the remote flows in memory.")?,
    ];
    for ((kind, state), sum) in sums {
        families.iter().zip(sum).for_each(|(add, value)| add(&[&kind.to_string(), &state.to_string()], value));
    }
    of_links(&gauges, scope, &pending)?;
    of_queues(&gauges, scope, by_job)?;
    of_accuracy(&gauges, scores)?;
    of_skew(&gauges, scope)?;
    gauges.text()
}

fn of_links(gauges: &Gauges, scope: &Scope<'_>, pending: &Pending<'_>) -> Result<()> {
    let bytes =
        gauges.family("pending_bytes", &["host", "direction"], "Bytes that a host has yet to send or receive.")?;
    let seconds = gauges.family(
        "drain_seconds",
        &["tier", "link", "direction"],
        "The time that a link needs for its pending bytes.",
    )?;
    for (host, direction) in scope.forecaster.hosts().agents().keys().flat_map(|host| DIRECTIONS.map(|way| (host, way)))
    {
        bytes(&[host, direction], 0.0);
        seconds(&[links::HOST, host, direction], 0.0);
    }
    for row in pending.rows(scope) {
        row.drain_seconds.into_iter().for_each(|drain| seconds(&[&row.tier, &row.link, &row.direction], drain));
        if row.tier == links::HOST {
            bytes(&[&row.link, &row.direction], row.pending_bytes as f64);
        }
    }
    Ok(())
}

fn of_queues(gauges: &Gauges, scope: &Scope<'_>, by_job: FxHashMap<Option<&str>, u64>) -> Result<()> {
    let add = gauges.family("queue_pending_bytes", &["queue"], "Bytes that a queue's jobs have yet to send.")?;
    let mut queues: BTreeMap<&str, u64> = BTreeMap::new();
    for (id, job) in scope.forecaster.jobs() {
        let sum = queues.entry(job.queue().unwrap_or("(none)")).or_default();
        *sum = sum.saturating_add(by_job.get(&Some(id.as_str())).copied().unwrap_or(0));
    }
    let mut queues = Vec::from_iter(queues);
    queues.sort_by_key(|(_, bytes)| Reverse(*bytes));
    for (place, (queue, bytes)) in queues.into_iter().enumerate() {
        add(&[if place < QUEUES { queue } else { "(others)" }], bytes as f64);
    }
    Ok(())
}

fn of_accuracy(gauges: &Gauges, scores: BTreeMap<Kind, Score>) -> Result<()> {
    let families = [
        gauges.family("volume_error_ratio", &["kind"], "The volume error of the finished flows in memory.")?,
        gauges.family("in_advance_ratio", &["kind"], "The share of those that were forecast before they began.")?,
        gauges.family("median_lead_seconds", &["kind"], "Their median lead.")?,
    ];
    for row in scores.into_iter().map(|(kind, score)| score.row(None, kind)) {
        let values = [row.volume_error, row.in_advance, row.lead_p50_ms.map(|millis| millis as f64 / 1e3)];
        for (add, value) in families.iter().zip(values) {
            value.into_iter().for_each(|value| add(&[&row.kind().to_string()], value));
        }
    }
    Ok(())
}

fn of_skew(gauges: &Gauges, scope: &Scope<'_>) -> Result<()> {
    let is_running = |id: &str| scope.forecaster.jobs().get(id).is_some_and(|job| !job.about.state().has_ended());
    let shuffles = skew::rows(scope).into_iter().filter(|row| is_running(&row.job));
    let worst = shuffles.max_by_key(|row| row.largest_bytes - row.median_bytes).unwrap_or_default();
    let excess = (worst.largest_bytes - worst.median_bytes) as f64;
    gauges.single(
        "skew_excess_bytes",
        excess,
        "The most by which a running job's largest partition exceeds its median.",
    )?;
    gauges.single("skew_ratio", worst.skew(), "That partition over its shuffle's mean.")
}
