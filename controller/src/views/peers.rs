//! `peers`: failed, overdue and slow flows by their ends, which tells a bad sender from a bad receiver or path.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use hadoopwatch_proto::{By, Kind, PeerRow, State};

use super::Scope;
use crate::flow::{CoflowId, Flow, Grain, Remark};

/// An open flow is overdue when nothing of its coflow has begun, and it has been known, for this long.
const OVERDUE_US: i64 = 30_000_000;
/// A rate says little unless the flow has run for a second, or has moved a megabyte.
const TELLING: (i64, u64) = (1_000_000, 1_000_000);
/// Of the median rate of its kind.
const SLOW_BELOW: f64 = 0.25;

/// What the whole cluster's flows are like.
#[derive(Default)]
struct Norms<'a> {
    rates: HashMap<Kind, f64>,
    last_starts: HashMap<CoflowId<'a>, i64>,
}

#[derive(Default)]
struct Group {
    row: PeerRow,
    rates: Vec<f64>,
    /// Each rate over the median of its kind.
    shares: Vec<f64>,
}

/// Pairs with nothing open and nothing wrong are left out. The worst come first.
pub fn rows(scope: &Scope<'_>) -> Vec<PeerRow> {
    let (now_us, norms, mut groups) = (scope.forecaster.now_us(), norms(scope), BTreeMap::<_, Group>::new());
    scope.flows(Grain::Flows, &mut |flow| {
        let (Some(src), Some(dst), Some(false)) = (flow.src_host.clone(), flow.dst_host.clone(), flow.is_local())
        else {
            return;
        };
        let ends = match scope.question.by() {
            By::Source => [Some(src), None],
            By::Destination => [None, Some(dst)],
            By::Rack => [src, dst].map(|host| Some(scope.places().area(&host, By::Rack).into())),
            _ => [Some(src), Some(dst)],
        };
        let Group { row, rates, shares } = groups.entry(ends).or_default();
        row.open_flows += if flow.is_open() { flow.count } else { 0 };
        row.pending_bytes = row.pending_bytes.saturating_add(flow.pending_bytes());
        row.failed_flows += u64::from(has_failed(&flow));
        let stirred_us = flow.time_us().max(flow.coflow().and_then(|id| norms.last_starts.get(&id).copied()));
        let is_a_tasks = flow.src.is_some() && flow.dst.is_some();
        let has_waited = stirred_us.is_some_and(|stirred| now_us.saturating_sub(stirred) > OVERDUE_US);
        row.overdue_flows += u64::from(flow.is_open() && is_a_tasks && has_waited);
        if let Some((rate, usual)) = rate(&flow, now_us).zip(norms.rates.get(&flow.kind)) {
            row.slow_flows += u64::from(rate < SLOW_BELOW * usual);
            rates.push(rate);
            shares.extend((*usual > 0.0).then(|| rate / usual));
        }
    });
    let rows = groups.into_iter().map(|(ends, Group { row, rates, shares })| {
        let [src, dst] = ends.map(|end| end.map(Cow::into_owned));
        PeerRow { src, dst, bytes_per_s: median(rates), of_median: median(shares), ..row }
    });
    let troubles = |row: &PeerRow| row.failed_flows + row.overdue_flows + row.slow_flows;
    let mut rows: Vec<PeerRow> = rows.filter(|row| row.open_flows + troubles(row) > 0).collect();
    rows.sort_by_key(|row| Reverse((troubles(row), row.pending_bytes)));
    rows
}

fn norms<'a>(scope: &Scope<'a>) -> Norms<'a> {
    let (mut norms, mut rates) = (Norms::default(), HashMap::<_, Vec<f64>>::new());
    scope.forecaster.flows(&mut |flow| {
        if let Some((id, started_us)) = flow.coflow().zip(flow.started_us) {
            let last_us = norms.last_starts.entry(id).or_insert(started_us);
            *last_us = started_us.max(*last_us);
        }
        rates.entry(flow.kind).or_default().extend(rate(&flow, scope.forecaster.now_us()));
    });
    norms.rates = rates.into_iter().filter_map(|(kind, rates)| Some((kind, median(rates)?))).collect();
    norms
}

/// It broke off, or had to be sent again. A reader's overrun is broken off on purpose.
fn has_failed(flow: &Flow<'_>) -> bool {
    match (flow.remark, flow.state) {
        (Some(Remark::Refetched | Remark::Silent), _) => true,
        (Some(Remark::Overrun), _) | (_, State::Active | State::Done) => false,
        _ => flow.started_us.is_some(),
    }
}

fn rate(flow: &Flow<'_>, now_us: i64) -> Option<f64> {
    let until_us = if flow.state == State::Active { now_us } else { flow.ended_us? };
    let (micros, bytes) = (until_us.saturating_sub(flow.started_us?), flow.observed_bytes?);
    // A client that no task accounts for may hold a block open and read nothing, and an overrun is never read.
    flow.remark.is_none_or(|remark| remark == Remark::Refetched).then_some(())?;
    let is_telling = bytes >= TELLING.1 || flow.state == State::Active && micros >= TELLING.0;
    (is_telling && micros > 0 && flow.is_local() == Some(false)).then(|| bytes as f64 * 1e6 / micros as f64)
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
