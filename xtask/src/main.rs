//! `cargo xtask`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xtask::lab::fabric::MASTER;
use xtask::lab::release::Release;
use xtask::lab::spark::Spark;
use xtask::lab::{Lab, Plan};
use xtask::shell::{Run, cargo};
use xtask::{arm64, demo, ebpf, eval, fixtures, fuzz, kernels, setup};

/// What the tests run, each with its package.
const TOOLS: [(&str, &str); 5] = [
    ("bpftool", "bpftool"),
    ("curl", "curl"),
    ("mkfs.btrfs", "btrfs-progs"),
    ("mkfs.ext4", "e2fsprogs"),
    ("mkfs.xfs", "xfsprogs"),
];

/// Builds, tests and measures HadoopWatch. Most of it needs root.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Verb {
    /// Run TeraSort in the lab, and print the forecasts beside the captured packets
    Demo {
        /// Run a sort and a skewed join in Spark instead
        #[arg(long)]
        spark: bool,
    },
    /// Run every test, with real eBPF and real Hadoop
    Test,
    /// Run only the probes' tests on Debian's kernels, under QEMU
    Kernels,
    /// Start the lab and open a shell on its master; leaving the shell removes the lab
    Lab {
        /// The release to run
        #[arg(long, default_value = "3.5.0")]
        hadoop: Release,
        /// Override a Hadoop setting
        #[arg(long, value_name = "NAME=VALUE")]
        set: Vec<String>,
        /// Start a standalone Spark too
        #[arg(long)]
        spark: bool,
    },
    /// Rebuild the eBPF object that the agent embeds
    BuildEbpf {
        /// Lint the programs, and compare them with the committed object
        #[arg(long)]
        check: bool,
    },
    /// Record the test fixtures and the built-in sample again
    Record {
        /// Scenarios, such as hadoop-0.20.2 or faults [default: all]
        names: Vec<String>,
    },
    /// Repeat the paper's evaluation, and write docs/results/
    Eval(eval::Options),
    /// Run the benchmarks
    Bench,
    /// Fuzz the parsers
    Fuzz(fuzz::Options),
    /// Build both programs for arm64
    BuildArm64,
}

fn main() -> ExitCode {
    let result = match Verb::parse() {
        Verb::Demo { spark: false } => demo::run(),
        Verb::Demo { spark: true } => demo::run_spark(),
        Verb::Test => test(),
        Verb::Lab { hadoop, set, spark } => {
            lab(&Plan { release: hadoop, settings: set, spark: spark.then(Spark::default), ..Plan::default() })
        }
        Verb::BuildEbpf { check } => ebpf::build(check),
        Verb::Record { names } => fixtures::record(&names),
        Verb::Kernels => kernels::run(),
        Verb::Bench => bench(),
        Verb::Fuzz(options) => fuzz::run(&options),
        Verb::BuildArm64 => arm64::build(),
        Verb::Eval(options) => eval::run(&options),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn test() -> Result<()> {
    Plan::default().prepare()?;
    setup::programs(&TOOLS)?;
    setup::binaries(false)?;
    let mut test = cargo();
    test.args(["test", "--workspace", "--no-fail-fast", "--", "--include-ignored"]);
    if std::env::var_os("HADOOPWATCH_PUBLIC_DATA").is_none() {
        eprintln!("The tests named public_data_* will not run: HADOOPWATCH_PUBLIC_DATA is not set.");
        test.args(["--skip", "public_data_"]);
    }
    test.run().and(kernels::run())
}

fn bench() -> Result<()> {
    setup::require_root()?;
    setup::binaries(true)?;
    cargo().args(["bench", "--workspace", "--bench", "memory"]).run()
}

fn lab(plan: &Plan) -> Result<()> {
    plan.prepare()?;
    setup::binaries(false)?;
    let lab = Lab::start(plan)?;
    eprintln!(
        "\nThis is the master. Try:
  hadoop job Generate visits 100000000 1 /in
  hadoop job Aggregation -Dmapred.reduce.tasks=4 /in /out
  hadoopwatch flows --controller $CONTROLLER
  on worker1 ls logs\n"
    );
    lab.on(MASTER, "bash").arg("--norc").status()?;
    Ok(())
}
