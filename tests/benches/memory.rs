//! The daemons' resident memory as short jobs come and go.

use std::fs;

use anyhow::{Context, Result};
use hadoopwatch_tests::daemons::Daemon;
use hadoopwatch_tests::soak::Soak;

/// The controller remembers the last 100,000 jobs' ids, so the last rounds show whether anything else grows.
const TOTALS: [u64; 6] = [0, 10_000, 20_000, 120_000, 130_000, 160_000];

fn resident_mb(daemon: &Daemon) -> Result<f64> {
    let status = fs::read_to_string(daemon.proc("status"))?;
    let kib = status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next()).context("no VmRSS")?;
    Ok(kib.parse::<f64>()? * 1024.0 / 1e6)
}

fn main() -> Result<()> {
    let (mut soak, mut done) = (Soak::start(), 0);
    println!("| jobs so far | agent, MB | controller, MB |\n|---|---|---|");
    for total in TOTALS {
        soak.run(total - std::mem::replace(&mut done, total));
        println!("| {total} | {:.1} | {:.1} |", resident_mb(&soak.agent)?, resident_mb(&soak.controller)?);
    }
    Ok(())
}
