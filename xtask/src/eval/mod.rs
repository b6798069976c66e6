//! `cargo xtask eval`: the paper's evaluation, and more. It writes docs/results/.

mod accuracy;
pub mod charts;
mod deployments;
mod everyday;
pub mod interval;
mod overhead;
mod packages;
mod questions;
mod recovery;
mod simulated;
mod spark;
mod steered;

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use self::overhead::Repeats;
use crate::judge::Verdict;
use crate::lab::{Build, Lab, Plan};
use crate::shell::{Run as _, cargo, target, workspace};
use crate::workload::EVALUATED;
use crate::{demo, setup, trial};

/// One job: its first run under capture, and then its timed repeats in the same lab.
struct Run {
    name: &'static str,
    verdict: Verdict,
    dependencies: Vec<Value>,
    repeats: Repeats,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Part {
    /// Foreseen, Phantom and Owned for everyday Spark and HDFS, in the lab
    Everyday,
    /// Accuracy, lead and overhead, in the lab
    Forecasts,
    /// The plain lab beside a secure one and a vendor's
    Deployments,
    /// Spark's shuffle, in the lab
    Spark,
    /// The policies on real Hadoop, in the lab
    Optimizer,
    /// The policies on traces
    Simulator,
    /// Faults in the agents and the controller, in the lab
    Recovery,
    /// The answers in docs/questions.md and the screenshot, in the lab
    Questions,
    /// The .deb files under systemd; they and `cargo install`, in the lab
    Packages,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    #[arg(default_values = ["forecasts", "deployments", "spark", "optimizer", "simulator", "recovery", "questions", "packages"])]
    parts: Vec<Part>,
    /// Timed runs of each job, with the agents and without; with none, the scores are printed and checked, and no page is written
    #[arg(long, default_value_t = 3)]
    pairs: u32,
    /// Run `deployments` with debug builds, which are quicker to make and slower to forecast
    #[arg(long)]
    debug: bool,
    /// Run only the workload with this name
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    #[command(flatten)]
    steered: steered::Rounds,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = workspace().join("docs/results");
    fs::create_dir_all(&folder)?;
    if options.debug {
        cargo().args(["build", "--workspace", "--bins", "--example", "replayer"]).run()?;
    }
    if !options.debug || options.parts.iter().any(|part| !matches!(part, Part::Deployments | Part::Everyday)) {
        setup::binaries(true)?;
    }
    options.parts.iter().try_for_each(|part| match part {
        Part::Everyday => everyday::run(&Build::Debug, &options.only),
        Part::Forecasts => forecasts(options.pairs, &folder),
        Part::Deployments => deployments::run(if options.debug { &Build::Debug } else { &Build::Release }, &folder),
        Part::Spark => spark::run(&folder),
        Part::Optimizer => steered::run(&options.steered, &folder),
        Part::Recovery => recovery::run(&folder),
        Part::Questions => questions::run(),
        Part::Packages => packages::run(),
        Part::Simulator => simulated::run(&folder),
    })
}

fn forecasts(pairs: u32, folder: &Path) -> Result<()> {
    let plan = Plan { build: Build::Release, ..Plan::default() };
    plan.prepare()?;
    let (mut runs, mut checked) = (Vec::new(), Ok(()));
    for (turn, workload) in (0..).zip(&EVALUATED) {
        let mut lab = Lab::start(&plan)?;
        let trial = trial::run(&mut lab, workload)?;
        println!("{}\n\n{}", trial.verdict.scores_table(), trial.verdict.coverage_table());
        fs::copy(lab.recording(), target().join(format!("lab/{}.jsonl", workload.name)))?;
        checked = checked.and(demo::check(&lab, &trial));
        let dependencies = lab.ask("dependencies", Some(&trial.job))?;
        let repeats = overhead::repeat(&mut lab, workload, turn..turn + pairs)?;
        runs.push(Run { name: workload.name, verdict: trial.verdict, dependencies, repeats });
    }
    if pairs == 0 {
        return checked;
    }
    let provenance = provenance(&format!("forecasts --pairs {pairs}"), &plan)?;
    accuracy::report(&runs, &provenance, folder)?;
    overhead::report(&runs, &provenance, folder)?;
    checked
}

/// The line under a results page's title.
fn provenance(command: &str, plan: &Plan) -> Result<String> {
    let cores = std::thread::available_parallelism()?;
    let kernel = rustix::system::uname().release().to_string_lossy().split('-').next().unwrap_or_default().to_owned();
    let hadoop = plan.release.version();
    Ok(format!(
        "Written by `cargo xtask eval {command}`: Hadoop {hadoop} in the [lab](../lab.md), on {cores} cores under Linux {kernel}."
    ))
}
