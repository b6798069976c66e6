//! `drain`: what would be lost if a host went away now.

use std::collections::HashMap;

use hadoopwatch_proto::{DrainRow, Kind};

use super::{Scope, status};
use crate::flow::Grain;

pub const SAFE: &str = "safe";
pub const BUSY: &str = "busy";
pub const UNKNOWN: &str = "unknown";

/// A row for each unfinished job that has anything on the host, or else one row with no job.
pub fn rows(scope: &Scope<'_>) -> Vec<DrainRow> {
    let (forecaster, host) = (scope.forecaster, scope.host().unwrap_or_default());
    let verdict =
        |verdict: &str| DrainRow { host: host.to_owned(), verdict: verdict.to_owned(), ..DrainRow::default() };
    match status::health_of(forecaster, host) {
        status::OK => {}
        status::NO_AGENT => return vec![DrainRow { reason: Some("it has no agent".to_owned()), ..verdict(UNKNOWN) }],
        health => return vec![DrainRow { reason: Some(format!("its agent is {health}")), ..verdict(UNKNOWN) }],
    }
    let mut unfetched: HashMap<_, u64> = HashMap::new();
    scope.whole_jobs(Grain::Bundles, &mut |flow| {
        if flow.kind == Kind::Shuffle && flow.src_host.as_deref() == Some(host) {
            let sum = unfetched.entry(flow.job).or_default();
            *sum = sum.saturating_add(flow.pending_bytes());
        }
    });
    let jobs =
        forecaster.jobs().iter().filter(|(id, job)| scope.admits_job(Some(id)) && !job.about.state().has_ended());
    let rows = jobs.filter_map(|(id, job)| {
        let running = job.busy_hosts().filter(|name| forecaster.hosts().resolve(name) == host).count() as u64;
        let (held, unfetched) = (job.held_on(host), unfetched.get(&Some(id.as_str())).copied().unwrap_or(0));
        let (word, reason) = match &job.about.unsupported {
            Some(what) => (UNKNOWN, Some(format!("{what} is not forecast"))),
            None => (if running > 0 || unfetched > 0 { BUSY } else { SAFE }, None),
        };
        (running > 0 || held > 0 || word != SAFE).then(|| DrainRow {
            job: Some(id.clone()),
            running_tasks: Some(running),
            held_bytes: Some(held),
            unfetched_bytes: Some(unfetched),
            reason,
            ..verdict(word)
        })
    });
    let nothing = DrainRow { running_tasks: Some(0), held_bytes: Some(0), unfetched_bytes: Some(0), ..verdict(SAFE) };
    Some(rows.collect::<Vec<_>>()).filter(|rows| !rows.is_empty()).unwrap_or(vec![nothing])
}
