//! `coflows`: the flows that share a barrier, such as all that one reducer fetches.

use std::collections::BTreeMap;

use hadoopwatch_proto::{CoflowRow, Kind, State};

use super::Scope;
use super::totals::Totals;
use crate::flow::{Flow, Grain, Remark};

#[derive(Default)]
struct Coflow {
    dst_host: Option<String>,
    totals: Totals,
    forecast_us: Option<i64>,
    first_us: Option<i64>,
    last_us: Option<i64>,
}

impl Coflow {
    fn add(&mut self, flow: &Flow<'_>) {
        self.totals.add(flow);
        self.forecast_us = self.forecast_us.into_iter().chain(flow.forecast_us).min();
        self.first_us = self.first_us.into_iter().chain(flow.started_us).min();
        self.last_us = self.last_us.max(flow.started_us);
    }
}

/// `--state` is that of the coflow, and not of its flows.
pub fn rows(scope: &Scope<'_>) -> Vec<CoflowRow> {
    let mut coflows: BTreeMap<_, Coflow> = BTreeMap::new();
    scope.in_any_state().flows(Grain::Flows, &mut |flow| {
        if let Some(id) = flow.coflow() {
            // A pipeline has no one destination, and nor has what is only expected.
            let host = || {
                flow.dst_host
                    .as_deref()
                    .filter(|_| flow.hop.is_none() && flow.remark != Some(Remark::Expected))
                    .map(str::to_owned)
            };
            coflows
                .entry((flow.job, flow.kind, id))
                .or_insert_with(|| Coflow { dst_host: host(), ..Coflow::default() })
                .add(&flow);
        }
    });
    let rows =
        coflows.into_iter().map(|((job_id, kind, id), Coflow { dst_host, totals, forecast_us, first_us, last_us })| {
            let job = job_id.and_then(|id| scope.forecaster.jobs().get(id));
            let expected_flows = job.and_then(|job| job.about.maps).filter(|_| kind == Kind::Shuffle).map(u64::from);
            let is_over = job.is_some_and(|job| job.about.state().has_ended());
            let state = match totals {
                Totals { flows: 0, .. } => State::Cancelled,
                Totals { started_flows: 0, .. } => State::Forecast,
                Totals { flows, done_flows, .. } if done_flows < flows => State::Active,
                Totals { flows, .. } if !is_over && expected_flows.is_some_and(|all| flows < all) => State::Active,
                _ => State::Done,
            };
            CoflowRow {
                id: id.to_string(),
                job: job_id.map(str::to_owned),
                kind: kind.into(),
                dst_host,
                flows: totals.flows,
                expected_flows,
                done_flows: totals.done_flows,
                local_bytes: totals.local_bytes,
                forecast_bytes: totals.forecast_bytes,
                pending_bytes: totals.pending_bytes,
                observed_bytes: totals.observed_bytes,
                state: state.into(),
                forecast_at_ms: forecast_us.map(|micros| micros / 1000),
                first_at_ms: first_us.map(|micros| micros / 1000),
                last_at_ms: last_us.map(|micros| micros / 1000),
            }
        });
    rows.filter(|row| scope.question.states.is_empty() || scope.question.states.contains(&row.state)).collect()
}
