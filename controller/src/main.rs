//! `hadoopwatch`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;
use hadoopwatch::commands::{Adjust, Certs, Query, Rules, Simulate};
use hadoopwatch::server::{self, ServeOptions};
use hadoopwatch::steering::Mode;
use hadoopwatch_proto::{Adjustment, Order, Pin, Question, View};
use tracing_subscriber::EnvFilter;

/// Forecasts Hadoop's and Spark's network flows before their first packet.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run the controller
    Serve(Box<ServeOptions>),
    /// Every flow: hosts, bytes, state and lead
    Flows(Query),
    /// Bytes between each pair of hosts
    Matrix(Query),
    /// Groups of flows that share a barrier, such as one reducer's input
    Coflows(Query),
    /// Each job's state and traffic
    Jobs(Query),
    /// Each shuffle's largest partition, before it is read
    Skew(Query),
    /// Forecasts scored against what the probes then saw
    Accuracy(Query),
    /// Each host's agent; exits with 3 if one is degraded, paused or silent
    Status(Query),
    /// How many flows each flow waits for, holds up, and shares a barrier with
    Dependencies {
        /// List the flows that this one is related to
        #[arg(long, value_name = "ID")]
        flow: Option<String>,
        #[command(flatten)]
        query: Query,
    },
    /// The remote flows that are not over, most urgent first
    Priorities {
        #[arg(long, default_value = "phase")]
        policy: Policy,
        #[command(flatten)]
        query: Query,
    },
    /// Show the optimizer's state, or turn it on or off everywhere
    Optimizer {
        mode: Option<Mode>,
        #[command(flatten)]
        adjust: Adjust,
    },
    /// Hold all of a job's flows in one class
    Pin {
        job: String,
        /// 1 goes first among marked flows, and 0 is not marked at all
        #[arg(required_unless_present = "undo")]
        class: Option<u32>,
        /// Let the policy decide again
        #[arg(long, conflicts_with = "class")]
        undo: bool,
        #[command(flatten)]
        adjust: Adjust,
    },
    /// Each flow's class and spine, and the reason for them
    Decisions(Query),
    /// Print the script that makes a Linux switch or host honour the marks
    Rules(Rules),
    /// What a policy would have done with a trace or a recording
    Simulate(Simulate),
    /// Have every agent detach its probes and its marks
    Pause(Adjust),
    /// Have every agent attach again, and catch up from the files
    Resume(Adjust),
    /// Make certificates for mutual TLS
    Certs(Certs),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Policy {
    /// Import, then shuffle, then export
    Phase,
    /// Larger coflows first, and in each the shorter flows
    Group,
}

fn main() -> ExitCode {
    let command = Command::parse();
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .init();
    let succeed = |()| ExitCode::SUCCESS;
    let result = match command {
        Command::Serve(options) => server::run(*options).map(succeed),
        Command::Optimizer { mode, adjust } => {
            adjust.run(Adjustment { mode: mode.map(|mode| mode.to_string()), pin: None }).map(succeed)
        }
        Command::Pin { job, class, undo: _, adjust } => {
            adjust.run(Adjustment { mode: None, pin: Some(Pin { job, class }) }).map(succeed)
        }
        Command::Pause(adjust) => adjust.pause(true).map(succeed),
        Command::Resume(adjust) => adjust.pause(false).map(succeed),
        Command::Certs(certs) => certs.run().map(succeed),
        Command::Decisions(query) => query.run(View::Decisions),
        Command::Rules(rules) => rules.run().map(succeed),
        Command::Simulate(simulate) => simulate.run().map(succeed),
        Command::Flows(query) => query.run(View::Flows),
        Command::Matrix(query) => query.run(View::Matrix),
        Command::Coflows(query) => query.run(View::Coflows),
        Command::Jobs(query) => query.run(View::Jobs),
        Command::Skew(query) => query.run(View::Skew),
        Command::Accuracy(query) => query.run(View::Accuracy),
        Command::Status(query) => query.run(View::Status),
        Command::Dependencies { flow: None, query } => query.run(View::Dependencies),
        Command::Dependencies { flow, query } => {
            query.run_with(View::Relations, Question { flow, ..Question::default() })
        }
        Command::Priorities { policy, query } => {
            let order = match policy {
                Policy::Phase => Order::Phase,
                Policy::Group => Order::Group,
            };
            query.run_with(View::Priorities, Question { order: order.into(), ..Question::default() })
        }
    };
    result.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("hadoopwatch: {error:#}");
        ExitCode::FAILURE
    })
}
