//! The agent against NameNodes behind HTTPS and Kerberos, which the tests start on loopback.

#![cfg(test)]

mod https;
mod kerberos;
mod server;

use std::process::Command;

use clap::Parser;
use hadoopwatch_agent::config::RunOptions;
use hadoopwatch_agent::locator::{Locator, NameNodes};
use hadoopwatch_tests::daemons::binary;

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    options: RunOptions,
}

/// Makes the locator that `run` would with these options.
fn locator(options: &str) -> anyhow::Result<NameNodes> {
    let line = Line::parse_from(["run"].into_iter().chain(options.split_whitespace()));
    Ok(line.options.name_nodes()?.unwrap())
}

/// Gives the id of the one block of a file, or why it was not found.
fn locate(options: &str) -> Result<i64, String> {
    let located = locator(options).and_then(|mut locator| locator.locate("/data/part-0"));
    located.map(|located| located.blocks[0].block).map_err(|error| format!("{error:#}"))
}

#[track_caller]
fn assert_refused(options: &str, words: &str) {
    let error = locate(options).unwrap_err();
    assert!(error.contains(words), "{error}");
}

/// Gives all that `check` prints, with every level of its log on.
fn check(options: &str, environment: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut check = Command::new(binary("hadoopwatch-agent"));
    check.args(["check", "--sockets=false", "--watch"]).arg(folder.path()).args(options.split_whitespace());
    let output = check.env("RUST_LOG", "trace").envs(environment.iter().copied()).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}
