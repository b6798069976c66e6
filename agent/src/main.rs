//! `hadoopwatch-agent`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use hadoopwatch_agent::config::RunOptions;
use hadoopwatch_agent::{check, daemon, scan};
use tracing_subscriber::EnvFilter;

/// Watches the files that Hadoop writes, and reports them to a HadoopWatch controller.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Watch folders and stream what happens in them to the controller
    Run(Box<RunOptions>),
    /// Attach the probes, and make sure that they see a file of our own
    Check,
    /// Read files at rest and write a recording to stdout; needs no privileges
    Scan {
        /// The host that the files came from [default: this one]
        #[arg(long)]
        host: Option<String>,
        /// Files or folders
        #[arg(required = true)]
        paths: Vec<PathBuf>,
    },
}

fn main() -> ExitCode {
    let command = Command::parse();
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .init();
    let result = match command {
        Command::Run(options) => options.resolve().and_then(daemon::run),
        Command::Check => check::run(&mut io::stdout()),
        Command::Scan { host, paths } => scan::run(host, &paths, io::stdout().lock()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("hadoopwatch-agent: {error:#}");
            ExitCode::FAILURE
        }
    }
}
