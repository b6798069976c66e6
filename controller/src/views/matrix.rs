//! `matrix`: the paper's Algorithm 1.

use std::collections::BTreeMap;

use hadoopwatch_proto::MatrixRow;

use super::totals::Totals;
use crate::forecast::Forecaster;

pub fn rows(forecaster: &Forecaster, job: Option<&str>) -> Vec<MatrixRow> {
    let mut matrix: BTreeMap<_, Totals> = BTreeMap::new();
    forecaster.flows(job, &mut |flow| {
        if let (Some(src), Some(dst), Some(false)) = (&flow.src_host, &flow.dst_host, flow.is_local()) {
            matrix.entry((src.clone(), dst.clone())).or_default().add(&flow);
        }
    });
    let used = matrix.into_iter().filter(|(_, totals)| totals.flows > 0);
    used.map(|((src, dst), totals)| MatrixRow {
        src_host: src.into_owned(),
        dst_host: dst.into_owned(),
        forecast_bytes: totals.forecast_bytes,
        pending_bytes: totals.pending_bytes,
        observed_bytes: totals.observed_bytes,
    })
    .collect()
}
