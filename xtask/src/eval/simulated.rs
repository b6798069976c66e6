//! Every policy in the simulator, on the Facebook trace and on three other workloads.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fastrand::Rng;
use serde_json::Value;

use crate::judge::report::table;
use crate::shell::{Run, release, step, target, workspace};

const POLICIES: [&str; 7] = ["fair", "fifo", "aalo", "paper", "sebf", "sincronia", "default"];
const PORT_RATE: &str = "--port-rate 131072000";

struct Case {
    title: &'static str,
    about: &'static str,
    trace: PathBuf,
    options: String,
}

pub fn run(folder: &Path) -> Result<()> {
    let mut page = "# The policies in the simulator\n\nWritten by `cargo xtask eval simulator`. Times are in seconds; \
                    [the model](../optimizer.md#the-simulator).\n"
        .to_owned();
    for case in cases()? {
        let (mut rows, mut bound) = (Vec::new(), String::new());
        for policy in POLICIES {
            let began = children_seconds()?;
            let unlimited = simulate(&case, policy, "")?;
            let took = children_seconds()? - began;
            let (eight, three) = (simulate(&case, policy, "--queues 8")?, simulate(&case, policy, "--queues 3")?);
            let seconds = |row: &Value, field: &str| format!("{:.2}", row[field].as_f64().unwrap_or(f64::NAN) / 1e3);
            let mut row = vec![format!("`{policy}`")];
            row.extend(["mean_ms", "p95_ms", "p99_ms", "mean_job_ms"].map(|field| seconds(&unlimited, field)));
            row.push(format!("{:.2}", unlimited["mean_slowdown"].as_f64().unwrap_or(f64::NAN)));
            row.extend([&eight, &three].iter().flat_map(|run| ["mean_ms", "p95_ms"].map(|field| seconds(run, field))));
            row.push(format!("{took:.1}"));
            rows.push(row);
            bound = seconds(&unlimited, "lower_bound_ms");
        }
        let header = [
            "policy",
            "mean",
            "p95",
            "p99",
            "mean job",
            "slowdown",
            "8 queues: mean",
            "p95",
            "3 queues: mean",
            "p95",
            "CPU time",
        ];
        let Case { title, about, .. } = case;
        writeln!(
            page,
            "\n## {title}\n\n{about}\nThe simulator's lower bound on the mean is {bound}.\n\n{}",
            table(&header, 1, rows)
        )?;
    }
    println!("{page}");
    Ok(fs::write(folder.join("simulator.md"), page)?)
}

/// The CPU time of our children that have ended. The simulator has one thread.
fn children_seconds() -> Result<f64> {
    const TICKS: f64 = 100.0;
    let stat = fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    fields.skip(13).take(2).map(|ticks| Ok(ticks.parse::<f64>()? / TICKS)).sum()
}

fn simulate(case: &Case, policy: &str, queues: &str) -> Result<Value> {
    let mut command = Command::new(release().join("hadoopwatch"));
    command.args(["simulate", "--summary", "--output", "json", "--policy", policy, "--trace"]).arg(&case.trace);
    command.args(case.options.split_whitespace().chain(queues.split_whitespace()));
    Ok(serde_json::from_str(&step(&format!("{}: {policy} {queues}", case.title), || command.text())?)?)
}

fn cases() -> Result<[Case; 5]> {
    let data =
        std::env::var_os("HADOOPWATCH_PUBLIC_DATA").context("HADOOPWATCH_PUBLIC_DATA must name the trace's folder")?;
    let file = |name: &str, text: String| -> Result<PathBuf> {
        fs::write(target().join(name), text)?;
        Ok(target().join(name))
    };
    let leaf = |leaf: u32| {
        let hosts: Vec<String> = (8 * leaf..8 * leaf + 8).map(|host| host.to_string()).collect();
        format!("[[leaf]]\nname = 'leaf{leaf}'\nhosts = {hosts:?}\n")
    };
    let leaves: String = (0..4).map(leaf).collect();
    let topology = file("leaves.toml", format!("uplink-mbps = 2000\nspine = [{{name='a'}}, {{name='b'}}]\n{leaves}"))?;
    let varied = file("varied.txt", synthetic(2, 0.4, |rng| 64.0 * 1024f64.powf(rng.f64())))?;
    let leaf_spine = format!("{PORT_RATE} --coflows reducer --window 5 --topology {}", topology.display());
    Ok([
        Case {
            title: "Facebook",
            about: "The coflow-benchmark trace by Mosharaf Chowdhury: 526 jobs on 150 ports of 131,072,000 bytes/s.",
            trace: Path::new(&data).join("coflow/FB2010-1Hr-150-0.txt"),
            options: PORT_RATE.to_owned(),
        },
        Case {
            title: "Alike jobs",
            about: "Synthetic: 300 jobs of 1 to 4 GiB, on one switch of 32 such ports, at 70% load.",
            trace: file("alike.txt", synthetic(1, 0.7, |rng| 1024.0 + 3072.0 * rng.f64()))?,
            options: PORT_RATE.to_owned(),
        },
        Case {
            title: "Leaf-spine",
            about: "Synthetic: 300 jobs of 64 MiB to 64 GiB, on four leaves of eight ports with two uplinks of 2 Gb/s, \
                    at 40% load.\nA coflow is a reducer's input, fetched five at a time.",
            trace: varied.clone(),
            options: leaf_spine.clone(),
        },
        Case {
            title: "Leaf-spine, priorities alone",
            about: "The same, with every spine left to ECMP.",
            trace: varied,
            options: format!("{leaf_spine} --ecmp"),
        },
        Case {
            title: "Recorded TeraSort",
            about: "The built-in recording of one real job, with its imports and exports, on one switch at 8 Mb/s.",
            trace: workspace().join("controller/sample/terasort.jsonl"),
            options: "--port-rate 1000000".to_owned(),
        },
    ])
}

/// A trace with Poisson arrivals. Jobs have 2 to 16 mappers and reducers, and reducers differ up to threefold.
fn synthetic(seed: u64, load: f64, mib: fn(&mut Rng) -> f64) -> String {
    const PORTS: usize = 32;
    const JOBS: usize = 300;
    const MIB_PER_MS: f64 = 0.125;
    let mut rng = Rng::with_seed(seed);
    let sizes: Vec<f64> = (0..JOBS).map(|_| mib(&mut rng)).collect();
    let gap_ms = sizes.iter().sum::<f64>() / JOBS as f64 / (load * PORTS as f64 * MIB_PER_MS);
    let (mut text, mut arrival_ms) = (format!("{PORTS} {JOBS}\n"), 0.0);
    for (id, size) in (1..).zip(sizes) {
        let [mappers, reducers] = [(); 2].map(|()| {
            let count = rng.usize(2..=16);
            rng.choose_multiple(0..PORTS, count)
        });
        let part = |port: &usize| format!("{port}:{:.1}", size / reducers.len() as f64 * (0.5 + rng.f64()));
        let (from, to): (Vec<_>, Vec<_>) =
            (mappers.iter().map(usize::to_string).collect(), reducers.iter().map(part).collect());
        text += &format!("{id} {arrival_ms:.0} {} {} {} {}\n", from.len(), from.join(" "), to.len(), to.join(" "));
        arrival_ms -= gap_ms * (1.0 - rng.f64()).ln();
    }
    text
}
