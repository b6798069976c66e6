//! Runs one job in the lab under capture, and gathers what the wire, Hadoop and HadoopWatch each say.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use walkdir::WalkDir;

use crate::judge::history::History;
use crate::judge::{self, Verdict};
use crate::lab::Lab;
use crate::lab::fabric::{MASTER, WORKERS};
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
    measure(lab, workload, |_, _| Ok(()))
}

pub fn prepare(lab: &mut Lab, workload: &Workload) -> Result<()> {
    workload
        .prepare
        .iter()
        .try_for_each(|line| hadoop(lab, &format!("making {}'s input", workload.name), line, |_, _| Ok(())).map(drop))
}

/// `meanwhile` gets each line that the job's client prints.
pub fn measure(
    lab: &mut Lab,
    workload: &Workload,
    meanwhile: impl FnMut(&mut Lab, &str) -> Result<()>,
) -> Result<Trial> {
    lab.start_capture()?;
    let began_us = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros())?;
    let job = hadoop(lab, &format!("running {}", workload.name), workload.job, meanwhile)?;
    let job = job.context("the client named no job")?;
    let captures = lab.stop_capture()?;
    lab.ensure_running()?;
    let verdict = step("splitting the capture into flows", || {
        judge::judge(&captures, &History::of(&lab.recording(), began_us)?)
    })?;
    Ok(Trial { shuffle_counters: shuffle_counters(lab, &job)?, job, verdict })
}

/// Runs a client on the master, showing its progress, and gives the id of the job that it started.
fn hadoop(
    lab: &mut Lab,
    what: &str,
    line: &str,
    mut meanwhile: impl FnMut(&mut Lab, &str) -> Result<()>,
) -> Result<Option<String>> {
    let bar = ProgressBar::new_spinner().with_prefix(what.to_owned());
    bar.set_style(ProgressStyle::with_template("{spinner:>6}  {prefix} {msg}")?);
    bar.enable_steady_tick(Duration::from_millis(120));
    let mut client = lab.on(MASTER, "timeout");
    client.args(["1200", "hadoop"]).args(line.split_whitespace());
    let mut client = client.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let (mut printed, mut job) = (String::new(), None);
    for line in BufReader::new(client.stderr.take().context("no stderr")?).lines() {
        let line = line?;
        if let Some((_, progress)) = line.split_once(":  map ") {
            bar.set_message(format!("map {progress}"));
        }
        job = line.split_once("Running job: ").map(|(_, id)| id.to_owned()).or(job);
        meanwhile(lab, &line)?;
        printed = printed + &line + "\n";
    }
    bar.finish_and_clear();
    ensure!(client.wait()?.success(), "`hadoop {line}` failed:\n{printed}");
    if let Some(job) = &job {
        // The job's master goes on writing its history after the client has returned.
        wait_for("the job's master to end", Duration::from_secs(120), || Ok(lab.has_finished(job)))?;
    }
    eprintln!("{:>6}  {what} ({:.0?})", "ok", bar.elapsed());
    Ok(job)
}

/// From the counters that each reducer logs as it ends.
fn shuffle_counters(lab: &Lab, job: &str) -> Result<BTreeMap<String, u64>> {
    let mut counters = BTreeMap::new();
    let folder = format!("logs/userlogs/{}", job.replace("job", "application"));
    let files = WORKERS.iter().flat_map(|worker| WalkDir::new(lab.file(*worker, &folder))).flatten();
    for log in files.filter(|entry| entry.file_name() == "syslog") {
        let text = fs::read_to_string(log.path())?;
        let after = |mark: &str| text.split_once(mark).and_then(|(_, rest)| rest.split([':', '\n']).next());
        if let (Some(attempt), Some(bytes)) = (after("Final Counters for "), after("Reduce shuffle bytes=")) {
            counters.insert(attempt.to_owned(), bytes.parse()?);
        }
    }
    Ok(counters)
}
