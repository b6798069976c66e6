//! `jobs`.

use std::collections::HashMap;

use hadoopwatch_proto::JobRow;

use super::status::is_seen;
use super::totals::Totals;
use crate::forecast::Forecaster;

pub fn rows(forecaster: &Forecaster, only: Option<&str>) -> Vec<JobRow> {
    let mut sums: HashMap<_, Totals> = HashMap::new();
    forecaster.flows(only, &mut |flow| sums.entry(flow.job).or_default().add(&flow));
    let jobs = forecaster.jobs().iter().filter(|(id, _)| only.is_none_or(|only| only == *id));
    jobs.map(|(id, job)| {
        let (about, totals) = (&job.about, sums.get(&Some(id.as_str())).copied().unwrap_or_default());
        let seen = job.hosts().filter(|name| is_seen(forecaster, forecaster.hosts().resolve(name))).count();
        let placed = job.hosts().count();
        JobRow {
            job: id.clone(),
            name: about.name.clone(),
            user: about.user.clone(),
            queue: about.queue.clone(),
            state: about.state,
            maps: about.maps,
            maps_seen: job.maps_seen() as u64,
            reduces: about.reduces,
            flows: totals.flows,
            local_bytes: totals.local_bytes,
            forecast_bytes: totals.forecast_bytes,
            pending_bytes: totals.pending_bytes,
            observed_bytes: totals.observed_bytes,
            remark: match &about.unsupported {
                Some(what) => Some(format!("{what} is not forecast")),
                None => job.lacks_driver().then(|| "estimated without its driver's log; see `status`".to_owned()),
            },
            // Rounded down, so that 1 means all.
            seen: (1000 * seen).checked_div(placed).map(|per_mille| per_mille as f64 / 1000.0),
        }
    })
    .collect()
}
