//! `accuracy`: scores the remote flows that are over against what the probes saw of them.

use std::collections::BTreeMap;

use hadoopwatch_proto::{AccuracyRow, Kind};

use super::Scope;
use crate::flow::{Flow, Grain, Remark};
use crate::forecast::Hosts;

#[derive(Default)]
pub struct Score {
    flows: u64,
    unobserved: u64,
    forecast: u128,
    observed: u128,
    error: u128,
    ran: u64,
    early: u64,
    early_bytes: u128,
    leads_us: Vec<i64>,
}

impl Score {
    pub fn takes(flow: &Flow<'_>) -> bool {
        !flow.is_open() && flow.is_local() == Some(false)
    }

    pub fn add(&mut self, flow: &Flow<'_>, hosts: &Hosts) {
        // A scan has no times, so its estimates may have seen their own outcomes. Nor has a summed job.
        let is_live = flow.src_host.iter().chain(&flow.dst_host).any(|host| hosts.observes(host));
        let Some(observed) = flow.observed_bytes.filter(|_| is_live && flow.remark != Some(Remark::Summed)) else {
            self.unobserved += flow.count;
            return;
        };
        self.flows += 1;
        self.forecast += u128::from(flow.forecast_bytes);
        self.observed += u128::from(observed);
        let is_early = flow.lead_us().is_some_and(|lead| lead > 0);
        // A forecast that came after the flow began counts as none.
        let held = if is_early || flow.started_us.is_none() { flow.forecast_bytes } else { 0 };
        self.error += u128::from(held.abs_diff(observed));
        self.ran += u64::from(flow.started_us.is_some());
        if is_early && held.abs_diff(observed) <= observed / 10 {
            self.early += 1;
            self.early_bytes += u128::from(observed);
        }
        self.leads_us.extend(flow.lead_us());
    }

    pub fn row(mut self, job: Option<&str>, kind: Kind) -> AccuracyRow {
        let share = |part: u128, whole: u128| (whole > 0).then(|| part as f64 / whole as f64);
        self.leads_us.sort_unstable();
        let lead_ms = |at: usize| self.leads_us.get(at).map(|lead| lead.div_euclid(1000));
        let last = self.leads_us.len().saturating_sub(1);
        AccuracyRow {
            job: job.map(str::to_owned),
            kind: kind.into(),
            flows: self.flows,
            unobserved_flows: self.unobserved,
            forecast_bytes: self.forecast.try_into().unwrap_or(u64::MAX),
            observed_bytes: self.observed.try_into().unwrap_or(u64::MAX),
            volume_error: share(self.error, self.observed),
            in_advance: share(self.early.into(), self.ran.into()),
            in_advance_bytes: share(self.early_bytes, self.observed),
            lead_min_ms: lead_ms(0),
            lead_p50_ms: lead_ms(last / 2),
            lead_max_ms: lead_ms(last),
        }
    }
}

pub fn rows(scope: &Scope<'_>) -> Vec<AccuracyRow> {
    let mut scores: BTreeMap<_, Score> = BTreeMap::new();
    scope.flows(Grain::Flows, &mut |flow| {
        if Score::takes(&flow) {
            scores.entry((flow.job, flow.kind)).or_default().add(&flow, scope.forecaster.hosts());
        }
    });
    scores.into_iter().map(|((job, kind), score)| score.row(job, kind)).collect()
}
