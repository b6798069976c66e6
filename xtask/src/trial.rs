//! Runs jobs in the lab under capture, and gathers what the wire, Hadoop and HadoopWatch each say.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use walkdir::WalkDir;

use crate::judge::history::History;
use crate::judge::{self, Verdict};
use crate::lab::fabric::WORKERS;
use crate::lab::{Lab, Side};
use crate::shell::{step, wait_for};
use crate::workload::Workload;

pub struct Trial {
    pub job: String,
    pub verdict: Verdict,
    /// Hadoop's own "Reduce shuffle bytes", by reduce attempt.
    pub shuffle_counters: BTreeMap<String, u64>,
}

pub fn run(lab: &mut Lab, workload: &Workload) -> Result<Trial> {
    prepare(lab, workload)?;
    measure(lab, |lab| lab.run_job(workload.name, workload.job, |_, _| Ok(())))
}

pub fn prepare(lab: &mut Lab, workload: &Workload) -> Result<()> {
    let what = format!("making {}'s input", workload.name);
    workload.prepare.iter().try_for_each(|line| lab.run_client(&what, line, |_, _| Ok(())).map(drop))
}

/// `work` gives the id of its main job.
pub fn measure(lab: &mut Lab, work: impl FnOnce(&mut Lab) -> Result<String>) -> Result<Trial> {
    let (job, captures, history) = captured(lab, work)?;
    let verdict = step("splitting the capture into flows", || judge::judge(&captures, &history))?;
    Ok(Trial {
        shuffle_counters: shuffle_counters(lab)?.into_iter().filter(|(id, _)| id.contains(&job[3..])).collect(),
        job,
        verdict,
    })
}

/// `line` is the arguments of the lab's `spark` command.
pub fn spark(lab: &mut Lab, name: &str, line: &str) -> Result<judge::spark::Verdict> {
    let (application, captures, history) =
        captured(lab, |lab| step(&format!("running {name}"), || lab.run_spark(line)))?;
    let tasks = judge::spark::tasks(&application.id, &application.events)?;
    step("splitting the capture into flows", || judge::spark::judge(&captures, &history, &tasks))
}

fn captured<T>(lab: &mut Lab, work: impl FnOnce(&mut Lab) -> Result<T>) -> Result<(T, Vec<PathBuf>, History)> {
    settle(lab)?;
    lab.start_capture(Side::Sender)?;
    let began_us = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros())?;
    let outcome = work(lab)?;
    let captures = lab.stop_capture()?;
    lab.ensure_running()?;
    settle(lab)?;
    let replay = || History::of(&lab.binary("examples/forecast_history"), &lab.recording(), began_us);
    Ok((outcome, captures, step("replaying the forecasts", replay)?))
}

/// Fails unless every flow comes to an end.
pub fn settle(lab: &Lab) -> Result<()> {
    let open = || -> Result<Vec<_>> {
        let flows = lab.ask("flows", None)?.into_iter();
        Ok(flows.filter(|flow| flow["state"] == "forecast" || flow["state"] == "active").collect())
    };
    let waited = wait_for("every flow to end", Duration::from_secs(90), || Ok(open()?.is_empty()));
    waited.map_err(|error| error.context(format!("still open: {:#?}", open().unwrap_or_default())))
}

/// From the counters that each reducer logs as it ends, in Hadoop 2.9 and later.
pub fn shuffle_counters(lab: &Lab) -> Result<BTreeMap<String, u64>> {
    let mut counters = BTreeMap::new();
    let files = WORKERS.iter().flat_map(|worker| WalkDir::new(lab.file(*worker, "logs/userlogs"))).flatten();
    for log in files.filter(|entry| entry.file_name() == "syslog") {
        let text = fs::read_to_string(log.path())?;
        for counted in text.split("Final Counters for ").skip(1) {
            let bytes = counted.split_once("Reduce shuffle bytes=").and_then(|(_, rest)| rest.lines().next());
            if let (Some((attempt, _)), Some(bytes)) = (counted.split_once(':'), bytes) {
                counters.insert(attempt.to_owned(), bytes.parse()?);
            }
        }
    }
    Ok(counters)
}
