//! Holds every later build to what version 0.1.0 released. The fixtures in `tests/released/` were made with that
//! release's binaries and are never made again. A later build may add to them, and may not take anything away.

#![cfg(test)]

mod answers;
mod columns;
mod commands;
mod comparison;
mod configuration;
mod corrections;
mod library;
mod metrics;
mod runs;
mod schema;
mod shapes;
mod wire;
mod wrappers;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

fn fixture(name: &str) -> PathBuf {
    xtask::shell::workspace().join("tests/released").join(name)
}

fn read_fixture(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Fails with all of the problems, and not only the first.
#[track_caller]
fn assert_no_problems(problems: &[String]) {
    assert!(problems.is_empty(), "{} differences from the release:\n\n{}\n", problems.len(), problems.join("\n"));
}

/// Names each statement that was true of the release and is not true now.
fn missing(released: &BTreeSet<String>, now: &BTreeSet<String>) -> Vec<String> {
    assert!(!released.is_empty(), "the fixture is empty");
    released.difference(now).map(|statement| format!("gone or changed: {statement}")).collect()
}
