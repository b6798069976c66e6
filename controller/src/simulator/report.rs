//! A simulation's results, as `simulate` prints them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Workload, bound};
use crate::optimizer::Fabric;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    pub coflow: String,
    pub arrival_ms: f64,
    pub cct_ms: f64,
    pub alone_ms: f64,
    pub slowdown: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub policy: String,
    pub coflows: usize,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub p99_ms: f64,
    pub mean_slowdown: f64,
    pub max_slowdown: f64,
    pub lower_bound_ms: f64,
    /// From a job's first flow to its last.
    pub mean_job_ms: f64,
}

/// To the microsecond, which hides the rounding of the arithmetic.
fn millis(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e3
}

pub fn outcomes(workload: &Workload, fabric: &Fabric, ends: &[f64]) -> Vec<Outcome> {
    let rows = workload.coflows.iter().zip(ends).map(|(coflow, end)| {
        let (arrival, alone) = (coflow.arrival(), bound::alone(coflow, fabric));
        Outcome {
            coflow: coflow.name.clone(),
            arrival_ms: millis(arrival),
            cct_ms: millis(end - arrival),
            alone_ms: millis(alone),
            slowdown: ((end - arrival) / alone * 1e4).round() / 1e4,
        }
    });
    rows.collect()
}

/// Percentiles are by nearest rank.
pub fn summary(policy: String, workload: &Workload, fabric: &Fabric, ends: &[f64]) -> Summary {
    let rows = outcomes(workload, fabric, ends);
    let mut times: Vec<f64> = rows.iter().map(|row| row.cct_ms).collect();
    times.sort_by(f64::total_cmp);
    let percentile = |rank: usize| times.get((times.len() * rank).div_ceil(100).max(1) - 1).copied().unwrap_or(0.0);
    let mut jobs: BTreeMap<u64, (f64, f64)> = BTreeMap::new();
    for (coflow, end) in workload.coflows.iter().zip(ends) {
        let span = jobs.entry(coflow.job).or_insert((f64::INFINITY, 0.0));
        *span = (span.0.min(coflow.arrival()), span.1.max(*end));
    }
    let count = rows.len().max(1) as f64;
    Summary {
        policy,
        coflows: rows.len(),
        mean_ms: millis(times.iter().sum::<f64>() / 1e3 / count),
        p50_ms: percentile(50),
        p95_ms: percentile(95),
        p99_ms: percentile(99),
        mean_slowdown: rows.iter().map(|row| row.slowdown).sum::<f64>() / count,
        max_slowdown: rows.iter().map(|row| row.slowdown).fold(0.0, f64::max),
        lower_bound_ms: millis(bound::total(workload, fabric) / count),
        mean_job_ms: millis(jobs.values().map(|(first, last)| last - first).sum::<f64>() / jobs.len().max(1) as f64),
    }
}
