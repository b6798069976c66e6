//! The same jobs in the plain lab, behind Kerberos, and laid out as a vendor would.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::judge::report::{percent, table};
use crate::judge::{Judged, Score, Verdict};
use crate::lab::fabric::NODES;
use crate::lab::{Build, Deployment, Lab, Plan};
use crate::shell::target;
use crate::workload::{MAP_ONLY, REPLICATED_TERASORT, Workload};
use crate::{demo, trial};

/// A figure may be this much worse than the plain lab's.
const TOLERANCE: f64 = 0.02;

/// One job in one lab. These are the raw results.
#[derive(Serialize)]
struct Run {
    deployment: String,
    job: &'static str,
    /// This is the machine's load average over the job's last minute, which includes the lab's own work.
    load: f64,
    /// This counts the rotations of the daemons' logs during the job.
    rotations: usize,
    /// This counts the block ids that the capture shows in more than one pool.
    colliding_ids: usize,
    /// Each flow is one that ran, or was forecast, or both.
    flows: Vec<RawFlow>,
    other_bytes: BTreeMap<&'static str, u64>,
    #[serde(skip)]
    verdict: Verdict,
}

#[derive(Serialize)]
struct RawFlow {
    kind: String,
    apart: Option<&'static str>,
    wire_bytes: u64,
    forecast_bytes: u64,
    lead_us: Option<i64>,
    sourceless_lead_us: Option<i64>,
}

struct Figure {
    name: &'static str,
    is_error: bool,
    measure: fn(&Verdict) -> f64,
}

const FIGURES: [Figure; 8] = [
    Figure { name: "Foreseen, of all TCP payload", is_error: false, measure: foreseen },
    Figure { name: "Coverage", is_error: false, measure: Verdict::coverage },
    Figure { name: "Shuffle volume error", is_error: true, measure: |run| volume_error(run, "shuffle") },
    Figure { name: "Import volume error", is_error: true, measure: |run| volume_error(run, "import") },
    Figure { name: "Export volume error", is_error: true, measure: |run| volume_error(run, "export") },
    Figure { name: "Shuffle bytes in advance", is_error: false, measure: |run| in_advance(run, "shuffle") },
    Figure { name: "Import bytes in advance", is_error: false, measure: |run| in_advance(run, "import") },
    Figure { name: "Export bytes in advance", is_error: false, measure: |run| in_advance(run, "export") },
];

pub fn run(build: &Build, folder: &Path) -> Result<()> {
    let mut runs = Vec::new();
    let mut faults = Vec::new();
    for deployment in [Deployment::Plain, Deployment::Secure, Deployment::Vendor] {
        let mut lab = Lab::start(&Plan { deployment, build: build.clone(), ..Plan::default() })?;
        // With security on, Hadoop's shuffle handler needs libhadoop, which Maven Central does not carry.
        let workloads =
            if deployment == Deployment::Secure { &[MAP_ONLY][..] } else { &[REPLICATED_TERASORT, MAP_ONLY] };
        // All input comes first. The vendor's two name services then count through the same block ids.
        workloads.iter().try_for_each(|workload| trial::prepare(&mut lab, workload))?;
        for workload in workloads {
            runs.push(measure(&mut lab, deployment, workload)?);
        }
        fs::copy(lab.recording(), target().join(format!("{deployment}.jsonl")))?;
        for outcome in [demo::check_agents(&lab), check_folders(&lab)] {
            faults.extend(outcome.err().map(|error| format!("in the {deployment} lab, {error:#}")));
        }
    }
    let lines: Vec<String> = runs.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
    fs::write(folder.join("deployments.jsonl"), lines.join("\n") + "\n")?;
    fs::write(folder.join("deployments.md"), page(&runs, build)?)?;

    let of_vendor = || runs.iter().filter(|run| run.deployment == Deployment::Vendor.to_string());
    ensure!(of_vendor().all(|run| run.rotations > 0), "no log rotated during one of the vendor's jobs");
    ensure!(of_vendor().any(|run| run.colliding_ids > 0), "no block ids collided in the vendor's lab");
    ensure!(faults.is_empty(), faults.join("\n"));
    Ok(())
}

fn measure(lab: &mut Lab, deployment: Deployment, workload: &Workload) -> Result<Run> {
    let mut load = 0.0;
    let mut rotations = 0;
    let trial = trial::measure(lab, |lab| {
        let backups_before = lab.log_backups();
        let job = lab.run_job(workload.name, workload.job, |_, _| Ok(()))?;
        rotations = lab.log_backups() - backups_before;
        load = fs::read_to_string("/proc/loadavg")?.split(' ').next().unwrap_or_default().parse()?;
        Ok(job)
    })?;
    let verdict = trial.verdict;
    println!("{} in the {deployment} lab\n\n{}\n", workload.name, verdict.scores_table());
    let raw = |flow: &Judged| RawFlow {
        kind: flow.kind.clone(),
        apart: flow.apart,
        wire_bytes: flow.wire_bytes(),
        forecast_bytes: flow.forecast_bytes,
        lead_us: flow.lead_us,
        sourceless_lead_us: flow.sourceless_lead_us,
    };
    Ok(Run {
        deployment: deployment.to_string(),
        job: workload.name,
        load,
        rotations,
        colliding_ids: colliding_ids(&verdict),
        flows: verdict.flows.iter().map(raw).collect(),
        other_bytes: verdict.other_bytes.clone(),
        verdict,
    })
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

/// A reader picks among equal replicas at random, so an import needs only the right destination and volume.
fn is_in_advance(flow: &&Judged) -> bool {
    if flow.kind == "import" { flow.sourceless_lead_us.is_some() } else { flow.lead_us.is_some() }
}

fn foreseen(verdict: &Verdict) -> f64 {
    Score::of(verdict.flows.iter().filter(is_in_advance)).wire_bytes as f64 / verdict.tcp_bytes() as f64
}

fn in_advance(verdict: &Verdict, kind: &str) -> f64 {
    let early = Score::of(verdict.of_kind(kind).filter(is_in_advance));
    early.wire_bytes as f64 / Score::of(verdict.of_kind(kind)).wire_bytes as f64
}

fn volume_error(verdict: &Verdict, kind: &str) -> f64 {
    Score::of(verdict.of_kind(kind)).volume_error()
}

fn page(runs: &[Run], build: &Build) -> Result<String> {
    let is_debug = *build == Build::Debug;
    let provenance = super::provenance(if is_debug { "deployments --debug" } else { "deployments" }, &Plan::default())?;
    let mut page = format!(
        "# Deployments: results\n\n{provenance}\nOne run of each job, with {} builds; [the method](../accuracy.md#deployments), \
         and [every flow](deployments.jsonl).\nA figure in bold is more than two points worse than the plain lab's.\n",
        if is_debug { "debug" } else { "release" }
    );
    for job in [REPLICATED_TERASORT.name, MAP_ONLY.name] {
        let of_job: Vec<&Run> = runs.iter().filter(|run| run.job == job).collect();
        let summary = summary(&of_job)?;
        println!("{job}\n\n{summary}\n");
        page += &format!("\n## {job}\n\n{summary}\n");
        for run in of_job {
            page += &format!("\n### {job}, {}\n\n{}\n", run.deployment, run.verdict.scores_table());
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
        Score::of(run.verdict.of_kind("import")).leads_us.len().to_string()
    });
    add_row("Block ids seen in two pools", &|run| run.colliding_ids.to_string());
    add_row("Rotations of daemons' logs", &|run| run.rotations.to_string());
    add_row("The machine's load average", &|run| format!("{:.1}", run.load));
    let header: Vec<&str> = [""].into_iter().chain(runs.iter().map(|run| run.deployment.as_str())).collect();
    Ok(table(&header, 1, rows))
}
