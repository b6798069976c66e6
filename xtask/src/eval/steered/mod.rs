//! The optimizer on real Hadoop: the paper's section V-D, with more arms and with intervals.

mod report;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::judge::coflows;
use crate::lab::{Build, Lab, Plan, Side};
use crate::shell::{step, target};
use crate::workload::{HOST_MBPS, MIX_SETTINGS, MIXES, Mix, UPLINK_MBPS};

struct Arm {
    name: &'static str,
    options: &'static str,
}

/// The first is the baseline. It has the same links and queues, with every packet in the first.
const ARMS: [Arm; 4] = [
    Arm { name: "off", options: "--optimizer off" },
    Arm { name: "paper, k = 0.1", options: "--optimizer on --policy paper --k 0.1" },
    Arm { name: "paper, k = 0.2", options: "--optimizer on --policy paper --k 0.2" },
    Arm { name: "default", options: "--optimizer on" },
];

#[derive(Debug, clap::Args)]
pub struct Rounds {
    /// Runs of each of the optimizer's arms
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..))]
    runs: u32,
    /// Keep the runs that an earlier evaluation of the optimizer has finished
    #[arg(long)]
    resume: bool,
}

/// One run of one arm.
#[derive(Serialize, Deserialize)]
struct Run {
    mix: String,
    arm: String,
    round: u32,
    /// In the mix's order.
    jobs: Vec<JobTimes>,
    /// Of all cores, over the run.
    cpu_busy: f64,
}

#[derive(Serialize, Deserialize)]
struct JobTimes {
    seconds: f64,
    coflow_seconds: Vec<f64>,
}

pub fn run(options: &Rounds, folder: &Path) -> Result<()> {
    let settings = MIX_SETTINGS.map(str::to_owned).into();
    let plan = Plan { settings, build: Build::Release, is_marking: true, ..Plan::default() };
    plan.prepare()?;
    let kept = target().join("lab/optimizer.jsonl");
    let earlier =
        if options.resume { fs::read_to_string(&kept).context("there is nothing to resume")? } else { String::new() };
    let mut runs: Vec<Run> = earlier.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let mut journal = File::create(&kept)?;
    journal.write_all(earlier.as_bytes())?;
    let mut turns = turns(options.runs);
    turns.retain(|(round, mix, arm)| {
        !runs.iter().any(|run| (run.round, &*run.mix, &*run.arm) == (*round, mix.name, arm.name))
    });
    if !turns.is_empty() {
        let mut lab = Lab::start(&plan)?;
        let inputs =
            MIXES.iter().flat_map(|mix| mix.jobs).map(|(megabytes, _)| (Duration::ZERO, Mix::prepare(*megabytes)));
        step("making the inputs", || lab.run_together(&inputs.collect::<Vec<_>>()))?;
        for (round, mix, arm) in turns {
            let what = format!("round {} of {}, {}: {}", round + 1, options.runs, mix.name, arm.name);
            let run = step(&what, || measure(&mut lab, mix, arm, round))?;
            writeln!(journal, "{}", serde_json::to_string(&run)?)?;
            runs.push(run);
        }
    }
    report::write(&runs, &super::provenance(&format!("optimizer --runs {}", options.runs), &plan)?, folder)
}

/// Each round begins with another arm.
fn turns(rounds: u32) -> Vec<(u32, &'static Mix, &'static Arm)> {
    let turns_of = |round: u32, mix: &'static Mix| {
        let arms = ARMS.iter().cycle().skip(round as usize).take(ARMS.len());
        arms.map(move |arm| (round, mix, arm))
    };
    (0..rounds).flat_map(|round| MIXES.iter().flat_map(move |mix| turns_of(round, mix))).collect()
}

fn measure(lab: &mut Lab, mix: &Mix, arm: &Arm, round: u32) -> Result<Run> {
    lab.steer((HOST_MBPS, UPLINK_MBPS), arm.options)?;
    lab.start_capture(Side::Receiver)?;
    let jobs: Vec<_> =
        mix.jobs.iter().map(|(megabytes, delay)| (Duration::from_secs(*delay), Mix::job(*megabytes))).collect();
    let (idle_before, all_before) = cpu_ticks()?;
    let ids = lab.run_together(&jobs)?;
    let (idle, all) = cpu_ticks()?;
    let spans = coflows::spans(&lab.stop_capture()?)?;
    lab.ensure_running()?;
    lab.run_class(crate::lab::fabric::MASTER, "fs.FsShell", "-rm -r /out")?;
    let times = |id: &String| {
        let own = spans.iter().filter(|((job, _), _)| job == id);
        let coflow_seconds: Vec<f64> = own.map(|(_, span)| (span.end - span.start) as f64 / 1e6).collect();
        ensure!(!coflow_seconds.is_empty(), "the capture has no shuffle of {id}");
        Ok(JobTimes { seconds: lab.job_seconds(id).context("the job has no summary")?, coflow_seconds })
    };
    let (jobs, cpu_busy) =
        (ids.iter().map(times).collect::<Result<_>>()?, 1.0 - (idle - idle_before) / (all - all_before));
    Ok(Run { mix: mix.name.to_owned(), arm: arm.name.to_owned(), round, jobs, cpu_busy })
}

/// Those that the lab did not want, which were idle or went to niced work, and all.
fn cpu_ticks() -> Result<(f64, f64)> {
    let stat = fs::read_to_string("/proc/stat")?;
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(str::parse).collect::<Result<_, _>>()?;
    Ok(([1, 3, 4].iter().filter_map(|at| ticks.get(*at)).sum(), ticks.iter().sum()))
}
