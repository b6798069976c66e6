//! Runs jobs in the lab under capture, and gathers what the wire, Hadoop and HadoopWatch each say.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use anyhow::{Result, bail};
use walkdir::WalkDir;

use crate::judge::{Owner, Verdict};
use crate::keeper::{self, Keeper};
use crate::kept::Kept;
use crate::lab::Lab;
use crate::lab::fabric::WORKERS;
use crate::shell::wait_for;
use crate::workload::{Step, Workload};

pub struct Trial {
    pub job: String,
    pub verdict: Verdict,
    /// Hadoop's own "Reduce shuffle bytes", by reduce attempt.
    pub shuffle_counters: BTreeMap<String, u64>,
}

impl Trial {
    /// The trial's job is that of the run's last turn.
    pub fn of(lab: &Lab, kept: &Kept) -> Result<Self> {
        let Some(Owner::Job(job)) = kept.run.turns.last().map(|turn| turn.owner.clone()) else {
            bail!("{} did not end with a job", kept.run.name);
        };
        settle(lab)?;
        let mut shuffle_counters = shuffle_counters(lab)?;
        shuffle_counters.retain(|attempt, _| attempt.contains(&job[3..]));
        Ok(Self { job, verdict: kept.judge(lab.build())?, shuffle_counters })
    }
}

/// Captures a short workload, from the loading of its input on.
pub fn run(lab: &mut Lab, workload: &Workload) -> Result<Trial> {
    let kept = keeper::keep(lab, &format!("short {}", workload.name), &workload.steps())?;
    Trial::of(lab, &kept)
}

/// Loads the input with no capture.
pub fn prepare(lab: &mut Lab, workload: &Workload) -> Result<()> {
    let what = format!("making {}'s input", workload.name);
    workload.prepare.iter().try_for_each(|line| lab.run_client(&what, line, |_, _| Ok(())).map(drop))
}

/// Captures `work`, which gives the id of the job that it all counts for.
pub fn measure(lab: &mut Lab, name: &str, work: impl FnOnce(&mut Lab) -> Result<String>) -> Result<Trial> {
    let mut keeper = Keeper::begin(lab, name)?;
    keeper.turn(lab, |lab| Ok(Owner::Job(work(lab)?)))?;
    let kept = keeper.end(lab)?;
    Trial::of(lab, &kept)
}

/// `line` is the arguments of the lab's `spark` command.
pub fn spark(lab: &mut Lab, name: &str, line: &'static str) -> Result<Verdict> {
    let kept = keeper::keep(lab, name, &[Step::Spark(line)])?;
    settle(lab)?;
    kept.judge(lab.build())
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
