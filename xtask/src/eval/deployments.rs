//! The same jobs in the plain lab, behind Kerberos, and laid out as a vendor would.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::Setting;
use crate::judge::report::{kinds_table, percent, table};
use crate::judge::{Headline, Score, Verdict};
use crate::lab::fabric::NODES;
use crate::lab::{Deployment, Lab, Plan};
use crate::workload::{MAP_ONLY, REPLICATED_TERASORT, Workload};
use crate::{demo, trial};

/// A figure may be this much worse than the plain lab's.
const TOLERANCE: f64 = 0.02;

/// One job in one lab. These are the raw results.
#[derive(Serialize)]
struct Run {
    deployment: String,
    job: &'static str,
    /// This counts the rotations of the daemons' logs during the job.
    rotations: usize,
    /// This counts the block ids that the capture shows in more than one pool.
    colliding_ids: usize,
    #[serde(flatten)]
    verdict: Verdict,
}

struct Figure {
    name: &'static str,
    is_error: bool,
    measure: fn(&Verdict) -> f64,
}

const FIGURES: [Figure; 7] = [
    Figure { name: "Foreseen, of all TCP payload", is_error: false, measure: |run| Headline::of(&[run]).foreseen() },
    Figure { name: "Shuffle volume error", is_error: true, measure: |run| volume_error(run, "shuffle") },
    Figure { name: "Import volume error", is_error: true, measure: |run| volume_error(run, "import") },
    Figure { name: "Export volume error", is_error: true, measure: |run| volume_error(run, "export") },
    Figure { name: "Shuffle bytes in advance", is_error: false, measure: |run| in_advance(run, "shuffle") },
    Figure { name: "Import bytes in advance", is_error: false, measure: |run| in_advance(run, "import") },
    Figure { name: "Export bytes in advance", is_error: false, measure: |run| in_advance(run, "export") },
];

pub fn run(setting: &Setting, folder: &Path) -> Result<()> {
    let mut runs = Vec::new();
    let mut faults = Vec::new();
    for deployment in [Deployment::Plain, Deployment::Secure, Deployment::Vendor] {
        let mut lab = Lab::start(&Plan { deployment, build: setting.build.clone(), ..Plan::default() })?;
        // With security on, Hadoop's shuffle handler needs libhadoop, which Maven Central does not carry.
        let workloads =
            if deployment == Deployment::Secure { &[MAP_ONLY][..] } else { &[REPLICATED_TERASORT, MAP_ONLY] };
        // All input comes first. The vendor's two name services then count through the same block ids.
        workloads.iter().try_for_each(|workload| trial::prepare(&mut lab, workload))?;
        for workload in workloads {
            runs.push(measure(&mut lab, deployment, workload)?);
        }
        for outcome in [demo::check_agents(&lab), check_folders(&lab)] {
            faults.extend(outcome.err().map(|error| format!("in the {deployment} lab, {error:#}")));
        }
    }
    super::write_raw(&folder.join("deployments.jsonl"), &runs)?;
    fs::write(folder.join("deployments.md"), page(&runs, setting)?)?;

    let of_vendor = || runs.iter().filter(|run| run.deployment == Deployment::Vendor.to_string());
    ensure!(of_vendor().all(|run| run.rotations > 0), "no log rotated during one of the vendor's jobs");
    ensure!(of_vendor().any(|run| run.colliding_ids > 0), "no block ids collided in the vendor's lab");
    ensure!(faults.is_empty(), faults.join("\n"));
    Ok(())
}

fn measure(lab: &mut Lab, deployment: Deployment, workload: &Workload) -> Result<Run> {
    let mut rotations = 0;
    let trial = trial::measure(lab, &format!("{deployment} {}", workload.name), |lab| {
        let backups_before = lab.log_backups();
        let job = lab.run_job(workload.name, workload.job, |_, _| Ok(()))?;
        rotations = lab.log_backups() - backups_before;
        Ok(job)
    })?;
    let verdict = trial.verdict;
    println!("{} in the {deployment} lab\n\n{}\n", workload.name, kinds_table(&[&verdict]));
    let colliding_ids = colliding_ids(&verdict);
    Ok(Run { deployment: deployment.to_string(), job: workload.name, rotations, colliding_ids, verdict })
}

/// No agent has been given a folder. Each must have found some, and none outside its own host in the lab.
fn check_folders(lab: &Lab) -> Result<()> {
    for node in NODES {
        let log = lab.printed(node, "agent");
        let folders: Vec<&str> = log.lines().filter_map(|line| Some(line.split_once("watching \"")?.1)).collect();
        let are_own = !folders.is_empty() && folders.iter().all(|folder| folder.starts_with("/run/node/"));
        ensure!(are_own, "the agent on {} watches {folders:?}", node.name);
    }
    Ok(())
}

fn colliding_ids(verdict: &Verdict) -> usize {
    let mut pools: BTreeMap<i64, BTreeSet<&str>> = BTreeMap::new();
    for (pool, block) in verdict.flows.iter().filter_map(|flow| flow.wire.as_ref()?.block()) {
        pools.entry(block).or_default().insert(pool);
    }
    pools.values().filter(|pools| pools.len() > 1).count()
}

fn in_advance(verdict: &Verdict, kind: &str) -> f64 {
    Score::of(verdict.of_kind(kind)).foreseen()
}

fn volume_error(verdict: &Verdict, kind: &str) -> f64 {
    Score::of(verdict.of_kind(kind)).volume_error()
}

fn page(runs: &[Run], setting: &Setting) -> Result<String> {
    let mut page = format!(
        "# Deployments: results\n\n{}\nOne run of each job; [the method](../accuracy.md#deployments), \
         and [every flow](deployments.jsonl).\nA figure in bold is more than two points worse than the plain lab's.\n",
        setting.provenance("deployments", &Plan::default())?
    );
    for job in [REPLICATED_TERASORT.name, MAP_ONLY.name] {
        let of_job: Vec<&Run> = runs.iter().filter(|run| run.job == job).collect();
        let summary = summary(&of_job)?;
        println!("{job}\n\n{summary}\n");
        page += &format!("\n## {job}\n\n{summary}\n");
        for run in of_job {
            page += &format!("\n### {job}, {}\n\n{}\n", run.deployment, kinds_table(&[&run.verdict]));
        }
    }
    Ok(page)
}

/// The first run is the plain lab's.
fn summary(runs: &[&Run]) -> Result<comfy_table::Table> {
    let plain = &runs.first().context("no run")?.verdict;
    let mut rows = Vec::new();
    let mut add_row = |name: &str, cell: &dyn Fn(&Run) -> String| {
        let cells: Vec<String> = runs.iter().map(|run| cell(run)).collect();
        if cells.iter().any(|cell| cell != "-") {
            rows.push([vec![name.to_owned()], cells].concat());
        }
    };
    for Figure { name, is_error, measure } in FIGURES {
        add_row(name, &|run| {
            let value = measure(&run.verdict);
            let worse_by = if is_error { value - measure(plain) } else { measure(plain) - value };
            if worse_by > TOLERANCE { format!("**{}**", percent(value)) } else { percent(value) }
        });
    }
    add_row("Remote imports", &|run| Score::of(run.verdict.of_kind("import")).flows.to_string());
    add_row("- with the right replica in advance", &|run| {
        run.verdict.of_kind("import").filter(|flow| flow.is_source_hit).count().to_string()
    });
    add_row("Block ids seen in two pools", &|run| run.colliding_ids.to_string());
    add_row("Rotations of daemons' logs", &|run| run.rotations.to_string());
    add_row("Load", &|run| format!("{:.1}", run.verdict.run.load));
    let header: Vec<&str> = [""].into_iter().chain(runs.iter().map(|run| run.deployment.as_str())).collect();
    Ok(table(&header, 1, rows))
}
