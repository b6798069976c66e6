//! `cargo xtask eval`: the paper's evaluation, in the lab. It writes docs/results/.

mod accuracy;
mod charts;
mod overhead;

use std::fs;

use anyhow::Result;
use serde_json::Value;

use self::overhead::Repeats;
use crate::judge::Verdict;
use crate::lab::{Lab, Plan};
use crate::shell::{target, workspace};
use crate::workload::EVALUATED;
use crate::{demo, setup, trial};

/// One job: its first run under capture, and then its timed repeats in the same lab.
struct Run {
    name: &'static str,
    verdict: Verdict,
    dependencies: Vec<Value>,
    repeats: Repeats,
}

pub fn run(pairs: u32) -> Result<()> {
    let plan = Plan { is_optimised: true, ..Plan::default() };
    plan.prepare()?;
    setup::binaries(true)?;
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
    let (folder, provenance) = (workspace().join("docs/results"), provenance(&format!("--pairs {pairs}"), &plan)?);
    fs::create_dir_all(&folder)?;
    accuracy::report(&runs, &provenance, &folder)?;
    overhead::report(&runs, &provenance, &folder)?;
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
