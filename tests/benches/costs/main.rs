//! The benchmarks. Each part rewrites its own table in docs/performance.md, which has the methods.

#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

mod agent;
mod cast;
mod fleet;
mod gauge;
mod large;
mod latency;
mod parsing;
mod probes;
mod scheduling;
mod soak;

use std::process::Command;

use hadoopwatch_tests::isolation::shell;
use xtask::shell::Run;

const INSIDE: &str = "HADOOPWATCH_BENCH_PART";

/// Its name, and what makes its table.
type Part = (&'static str, fn() -> String);

const PARTS: [Part; 8] = [
    ("probes", probes::run),
    ("agent", agent::run),
    ("latency", latency::run),
    ("parsing", parsing::run),
    ("large", large::run),
    ("fleet", fleet::run),
    ("scheduling", scheduling::run),
    ("soak", soak::run),
];

fn main() -> anyhow::Result<()> {
    if let Ok(wanted) = std::env::var(INSIDE) {
        shell("ip link set lo up")?;
        return PARTS
            .iter()
            .filter(|(name, _)| *name == wanted)
            .try_for_each(|(name, run)| xtask::bench::publish(name, &run()));
    }
    // Each has a process and a network of its own.
    std::env::args().skip(1).filter(|word| !word.starts_with('-')).try_for_each(|part| {
        Command::new("unshare").args(["--net", "--mount"]).arg(std::env::current_exe()?).env(INSIDE, part).run()
    })
}
