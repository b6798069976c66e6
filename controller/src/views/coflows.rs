//! `coflows`: the flows that share a barrier, such as all that one reducer fetches.

use std::collections::BTreeMap;

use hadoopwatch_proto::{CoflowRow, Kind, State};

use super::totals::Totals;
use crate::flow::Remark;
use crate::forecast::Forecaster;

pub fn rows(forecaster: &Forecaster, job: Option<&str>) -> Vec<CoflowRow> {
    let mut coflows: BTreeMap<_, (Option<String>, Totals)> = BTreeMap::new();
    forecaster.flows(job, &mut |flow| {
        if let Some(id) = flow.coflow() {
            // A pipeline has no one destination, and nor has what is only expected.
            let host = || {
                flow.dst_host
                    .as_deref()
                    .filter(|_| flow.hop.is_none() && flow.remark != Some(Remark::Expected))
                    .map(str::to_owned)
            };
            coflows.entry((flow.job, flow.kind, id)).or_insert_with(|| (host(), Totals::default())).1.add(&flow);
        }
    });
    let rows = coflows.into_iter().map(|((job_id, kind, id), (dst_host, totals))| {
        let job = job_id.and_then(|id| forecaster.jobs().get(id));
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
        }
    });
    rows.collect()
}
