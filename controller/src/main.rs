//! `hadoopwatch`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;
use hadoopwatch::commands::Query;
use hadoopwatch::server::{self, ServeOptions};
use hadoopwatch_proto::View;
use tracing_subscriber::EnvFilter;

/// Forecasts Hadoop's network flows before their first packet.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run the controller
    Serve(ServeOptions),
    /// Every flow: hosts, bytes, state and lead
    Flows(Query),
    /// Bytes between each pair of hosts
    Matrix(Query),
    /// Groups of flows that share a barrier, such as one reducer's input
    Coflows(Query),
    /// Each job's state and traffic
    Jobs(Query),
    /// Forecasts scored against what the probes then saw
    Accuracy(Query),
    /// Each host's agent; exits with 3 if one is degraded or silent
    Status(Query),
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
        Command::Serve(options) => server::run(options).map(|()| ExitCode::SUCCESS),
        Command::Flows(query) => query.run(View::Flows),
        Command::Matrix(query) => query.run(View::Matrix),
        Command::Coflows(query) => query.run(View::Coflows),
        Command::Jobs(query) => query.run(View::Jobs),
        Command::Accuracy(query) => query.run(View::Accuracy),
        Command::Status(query) => query.run(View::Status),
    };
    result.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("hadoopwatch: {error:#}");
        ExitCode::FAILURE
    })
}
