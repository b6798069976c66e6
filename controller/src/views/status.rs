//! `status`: every agent's health, and the hosts that the logs name but that have no agent.

use std::collections::{BTreeMap, BTreeSet};

use hadoopwatch_proto::{HEARTBEAT_SECONDS, Heartbeat, StatusRow, stage};
use rustc_hash::FxHashSet;

use super::Scope;
use crate::forecast::{Agent, Forecaster};

pub const OK: &str = "ok";
pub const DEGRADED: &str = "degraded";
pub const PAUSED: &str = "paused";
pub const SILENT: &str = "silent";
pub const NO_AGENT: &str = "no agent";
/// The agents whose hosts are not seen in full.
pub const ILL: [&str; 3] = [DEGRADED, PAUSED, SILENT];

const NO_DRIVER: &str = "has no driver's lines, so its stages and ranges are estimated; set spark.log.level=INFO, and \
    have the driver log to a *.log file in a watched folder";

/// Five missed heartbeats.
const SILENT_MS: i64 = 5 * 1000 * HEARTBEAT_SECONDS.cast_signed();

/// With a filter for jobs, only the hosts that they ran on.
pub fn rows(scope: &Scope<'_>) -> Vec<StatusRow> {
    let (forecaster, hosts) = (scope.forecaster, scope.forecaster.hosts());
    let jobs = forecaster.jobs().iter().filter(|(id, _)| scope.admits_job(Some(id)));
    let named: FxHashSet<&str> = jobs.clone().flat_map(|(_, job)| job.hosts()).collect();
    let mut names: BTreeSet<&str> = named.into_iter().map(|name| hosts.resolve(name)).collect();
    names.extend(hosts.agents().keys().filter(|_| !scope.narrows_jobs()).map(String::as_str));
    let rows = names.into_iter().filter(|name| scope.admits_host(name)).map(|name| match hosts.agents().get(name) {
        Some(agent) => row(name, agent, forecaster),
        None => StatusRow { host: name.to_owned(), health: NO_AGENT.to_owned(), ..StatusRow::default() },
    });
    let mut lacking = BTreeMap::new();
    for (id, job) in jobs.filter(|(_, job)| job.lacks_driver()) {
        lacking.extend(job.hosts().map(|name| (hosts.resolve(name), id)));
    }
    let advice = |host: &str| lacking.get(host).map(|job| format!("{job} {NO_DRIVER}"));
    rows.map(|row| StatusRow { advice: row.advice.clone().or_else(|| advice(&row.host)), ..row }).collect()
}

/// Whether the host has an agent that is watching, or its files were scanned.
pub fn is_seen(forecaster: &Forecaster, host: &str) -> bool {
    [OK, DEGRADED].contains(&health_of(forecaster, host))
}

pub fn health_of(forecaster: &Forecaster, host: &str) -> &'static str {
    forecaster.hosts().agents().get(host).map_or(NO_AGENT, |agent| health(agent, forecaster.now_us()))
}

fn silent_ms(agent: &Agent, now_us: i64) -> Option<i64> {
    agent.is_live().then(|| now_us.saturating_sub(agent.heard_us) / 1000)
}

fn health(agent: &Agent, now_us: i64) -> &'static str {
    match &agent.heartbeat.value {
        _ if silent_ms(agent, now_us) > Some(SILENT_MS) => SILENT,
        Some(Heartbeat { detached: Some(_), .. }) => PAUSED,
        Some(Heartbeat { degraded: true, .. }) => DEGRADED,
        _ => OK,
    }
}

fn row(host: &str, agent: &Agent, forecaster: &Forecaster) -> StatusRow {
    let heartbeat = agent.heartbeat.value.as_ref();
    let count = |stage: &str| heartbeat.and_then(|beat| beat.problems.get(stage)).copied().unwrap_or(0);
    let stated = |text: &String| (!text.is_empty()).then(|| text.clone());
    StatusRow {
        host: host.to_owned(),
        health: health(agent, forecaster.now_us()).to_owned(),
        backend: stated(&agent.backend),
        silent_ms: silent_ms(agent, forecaster.now_us()),
        clock_offset_ms: forecaster.hosts().offset_us(host).map(|offset| offset / 1000),
        lost: count(stage::RING).saturating_add(count(stage::JOURNAL)),
        bad_files: count(stage::FILE),
        bad_lines: count(stage::LINE),
        last_problem: agent.problem.value.as_ref().map(|problem| format!("{}: {}", problem.place, problem.cause)),
        advice: heartbeat.and_then(|beat| beat.detached.clone()),
        version: stated(&agent.version),
    }
}
