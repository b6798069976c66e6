//! `cargo xtask bench`: runs the parts in tests/benches/costs and the one that needs the lab, into docs/performance.md.

mod job;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::setup;
use crate::shell::{Run, cargo_release, workspace};

const PARTS: [&str; 9] = ["probes", "agent", "latency", "parsing", "large", "fleet", "scheduling", "soak", "job"];

#[derive(Debug, clap::Args)]
pub struct Options {
    #[arg(default_values = PARTS, value_parser = PARTS)]
    parts: Vec<String>,
    /// Timed runs of the job, with the agent and without
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(2..))]
    pairs: u32,
}

pub fn run(Options { parts, pairs }: &Options) -> Result<()> {
    setup::require_root()?;
    setup::binaries(true)?;
    parts.iter().try_for_each(|part| match part.as_str() {
        "job" => publish(part, &job::run(*pairs)?),
        _ => cargo_release("bench").args(["--quiet", "--bench", "costs", "--", part]).run(),
    })
}

/// Prints a part's figures, and puts them between its two marks in the page.
pub fn publish(part: &str, figures: &str) -> Result<()> {
    println!("\n{part}\n{figures}");
    let path = workspace().join("docs/performance.md");
    let (page, mark) = (fs::read_to_string(&path)?, format!("<!-- {part} -->"));
    let around = page.split_once(&mark).and_then(|(before, rest)| Some((before, rest.split_once(&mark)?.1)));
    let (before, after) = around.with_context(|| format!("{} lacks two marks {mark}", path.display()))?;
    Ok(fs::write(path, format!("{before}{mark}\n{figures}\n{mark}{after}"))?)
}

pub fn figure(name: &str) -> PathBuf {
    workspace().join(format!("docs/results/cost-{name}.svg"))
}
