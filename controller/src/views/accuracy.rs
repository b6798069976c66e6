//! `accuracy`: scores the remote flows that are over against what the probes saw of them.

use std::collections::BTreeMap;

use hadoopwatch_proto::AccuracyRow;

use crate::flow::Flow;
use crate::forecast::Forecaster;

#[derive(Default)]
struct Score {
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
    fn add(&mut self, flow: &Flow<'_>, is_live: bool) {
        let Some(observed) = flow.observed_bytes.filter(|_| is_live) else {
            self.unobserved += 1;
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
}

pub fn rows(forecaster: &Forecaster, job: Option<&str>) -> Vec<AccuracyRow> {
    let mut scores: BTreeMap<_, Score> = BTreeMap::new();
    forecaster.flows(job, &mut |flow| {
        if !flow.is_open() && flow.is_local() == Some(false) {
            // A scan has no times, so its estimates may have seen their own outcomes.
            let is_live = flow.src_host.iter().chain(&flow.dst_host).any(|host| forecaster.hosts().observes(host));
            scores.entry((flow.job, flow.kind)).or_default().add(&flow, is_live);
        }
    });
    let share = |part: u128, whole: u128| (whole > 0).then(|| part as f64 / whole as f64);
    let rows = scores.into_iter().map(|((job, kind), mut score)| {
        score.leads_us.sort_unstable();
        let lead_ms = |at: usize| score.leads_us.get(at).map(|lead| lead.div_euclid(1000));
        let last = score.leads_us.len().saturating_sub(1);
        AccuracyRow {
            job: job.map(str::to_owned),
            kind: kind.into(),
            flows: score.flows,
            unobserved_flows: score.unobserved,
            forecast_bytes: score.forecast.try_into().unwrap_or(u64::MAX),
            observed_bytes: score.observed.try_into().unwrap_or(u64::MAX),
            volume_error: share(score.error, score.observed),
            in_advance: share(score.early.into(), score.ran.into()),
            in_advance_bytes: share(score.early_bytes, score.observed),
            lead_min_ms: lead_ms(0),
            lead_p50_ms: lead_ms(last / 2),
            lead_max_ms: lead_ms(last),
        }
    });
    rows.collect()
}
