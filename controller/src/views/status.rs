//! `status`: every agent's health, and the hosts that the logs name but that have no agent.

use std::collections::{BTreeMap, BTreeSet};

use hadoopwatch_proto::{HEARTBEAT_SECONDS, StatusRow, stage};

use crate::forecast::{Agent, Forecaster};

pub const OK: &str = "ok";
pub const DEGRADED: &str = "degraded";
pub const SILENT: &str = "silent";
pub const NO_AGENT: &str = "no agent";

const NO_DRIVER: &str = "has no driver's lines, so its stages and ranges are estimated; set spark.log.level=INFO, and \
    have the driver log to a *.log file in a watched folder";

/// Five missed heartbeats.
const SILENT_MS: i64 = 5 * 1000 * HEARTBEAT_SECONDS.cast_signed();

/// With a job, only the hosts that it ran on.
pub fn rows(forecaster: &Forecaster, only: Option<&str>) -> Vec<StatusRow> {
    let hosts = forecaster.hosts();
    let jobs = forecaster.jobs().iter().filter(|(id, _)| only.is_none_or(|only| only == *id));
    let mut names: BTreeSet<&str> =
        jobs.clone().flat_map(|(_, job)| job.hosts()).map(|name| hosts.resolve(name)).collect();
    names.extend(hosts.agents().keys().filter(|_| only.is_none()).map(String::as_str));
    let rows = names.into_iter().map(|name| match hosts.agents().get(name) {
        Some(agent) => row(name, agent, forecaster.now_us()),
        None => StatusRow { host: name.to_owned(), health: NO_AGENT.to_owned(), ..StatusRow::default() },
    });
    let mut lacking = BTreeMap::new();
    for (id, job) in jobs.filter(|(_, job)| job.lacks_driver()) {
        lacking.extend(job.hosts().map(|name| (hosts.resolve(name), id)));
    }
    let advice = |host: &str| lacking.get(host).map(|job| format!("{job} {NO_DRIVER}"));
    rows.map(|row| StatusRow { advice: advice(&row.host), ..row }).collect()
}

fn row(host: &str, agent: &Agent, now_us: i64) -> StatusRow {
    let heartbeat = agent.heartbeat.value.as_ref();
    let count = |stage: &str| heartbeat.and_then(|beat| beat.problems.get(stage)).copied().unwrap_or(0);
    let silent_ms = (agent.backend != "scan").then(|| now_us.saturating_sub(agent.heard_us) / 1000);
    let health = if silent_ms.is_some_and(|silence| silence > SILENT_MS) {
        SILENT
    } else if heartbeat.is_some_and(|beat| beat.degraded) {
        DEGRADED
    } else {
        OK
    };
    StatusRow {
        host: host.to_owned(),
        health: health.to_owned(),
        backend: Some(agent.backend.clone()).filter(|backend| !backend.is_empty()),
        silent_ms,
        clock_offset_ms: agent.offset_us.map(|offset| offset / 1000),
        lost: count(stage::RING).saturating_add(count(stage::JOURNAL)),
        bad_files: count(stage::FILE),
        bad_lines: count(stage::LINE),
        last_problem: agent.problem.value.as_ref().map(|problem| format!("{}: {}", problem.place, problem.cause)),
        advice: None,
    }
}
