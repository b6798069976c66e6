//! The remote flows of a recording, to be sent again under another policy.
//!
//! A flow is known from when it was forecast. A fetch is ready from then, once its reducer has begun fetching, and
//! any other flow from its recorded start. Those times stay as they were, however fast the flows before them now are.

use std::collections::{BTreeMap, HashMap};

use hadoopwatch_proto::{Kind, State};

use super::{Planned, Transfer, Workload, ecmp_hash};
use crate::flow::Flow;
use crate::forecast::Forecaster;
use crate::numbering::Numbering;
use crate::optimizer::Grouping;

pub fn workload(forecaster: &Forecaster, grouping: Grouping) -> Workload {
    let mut flows = Vec::new();
    forecaster.flows(&mut |flow| {
        let is_sent = flow.state != State::Cancelled && flow.is_local() == Some(false) && bytes(&flow) > 0;
        flows.extend(is_sent.then_some(flow));
    });
    let mut reducers: HashMap<_, (u32, Option<i64>)> = HashMap::new();
    for flow in flows.iter().filter(|flow| flow.kind == Kind::Shuffle) {
        let number = reducers.len() as u32;
        let (_, began_us) = reducers.entry(flow.coflow()).or_insert((number, None));
        *began_us = began_us.iter().chain(&flow.started_us).min().copied();
    }
    let origin_us =
        flows.iter().flat_map(|flow| flow.forecast_us.into_iter().chain(flow.started_us)).min().unwrap_or(0);
    let seconds = |time_us: i64| time_us.saturating_sub(origin_us) as f64 / 1e6;
    let (mut hosts, mut jobs, mut coflows) = (Numbering::default(), Numbering::default(), BTreeMap::new());
    for flow in &flows {
        let reducer = reducers.get(&flow.coflow()).filter(|_| flow.kind == Kind::Shuffle);
        let wanted_us = reducer.and_then(|(_, began_us)| Some(flow.forecast_us?.max((*began_us)?)));
        let ready_us = wanted_us.into_iter().chain(flow.started_us).min().or(flow.forecast_us);
        // Only a log told of it, afterwards, so there is no time to send it at.
        let Some(ready_us) = ready_us else { continue };
        let name = grouping.coflow_of(flow).to_string();
        let [src, dst] = [&flow.src_host, &flow.dst_host].map(|host| hosts.of(host.as_deref().unwrap_or_default()));
        let transfer = Transfer {
            src,
            dst,
            bytes: bytes(flow) as f64,
            known: seconds(flow.forecast_us.map_or(ready_us, |known_us| known_us.min(ready_us))),
            ready: seconds(ready_us),
            reducer: reducer.map(|(number, _)| *number),
            hash: ecmp_hash((flow.coflow(), src, dst)),
        };
        let job = jobs.of(flow.job.unwrap_or(&name)).into();
        coflows.entry(name.clone()).or_insert(Planned { name, job, transfers: Vec::new() }).transfers.push(transfer);
    }
    let mut coflows: Vec<Planned> = coflows.into_values().collect();
    coflows.sort_by(|one, other| one.arrival().total_cmp(&other.arrival()));
    Workload { hosts: hosts.names, coflows }
}

fn bytes(flow: &Flow<'_>) -> u64 {
    flow.observed_bytes.filter(|_| flow.state == State::Done).unwrap_or(flow.forecast_bytes)
}
