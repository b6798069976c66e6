//! The command line, on the built-in sample.

#![cfg(test)]

use std::process::{Command, Output};

use serde_json::Value;

fn run(arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_hadoopwatch")).args(arguments.split(' ')).output().unwrap()
}

fn stdout(arguments: &str) -> String {
    let output = run(arguments);
    assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn rows(view: &str) -> Vec<Value> {
    stdout(&format!("{view} --sample --output json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_view_has_the_same_rows_in_every_format() {
    for view in ["flows", "matrix", "coflows", "jobs", "skew", "accuracy", "status"] {
        let count = rows(view).len();
        assert!(count > 0, "{view}");
        for format in ["table", "csv"] {
            assert_eq!(stdout(&format!("{view} --sample --output {format}")).lines().count(), count + 1, "{view}");
        }
    }
}

#[test]
fn the_matrix_is_the_sum_of_the_remote_flows() {
    let flows = rows("flows");
    for cell in rows("matrix") {
        let within = flows.iter().filter(|flow| ["src_host", "dst_host"].iter().all(|end| flow[end] == cell[end]));
        let counted = within.filter(|flow| flow["state"] != "cancelled");
        assert_eq!(cell["forecast_bytes"], counted.map(|flow| flow["forecast_bytes"].as_u64().unwrap()).sum::<u64>());
        assert_ne!(cell["src_host"], cell["dst_host"]);
    }
}

#[test]
fn a_recording_is_simulated_with_the_coflows_that_it_shows() {
    let output = run("simulate --trace sample/terasort.jsonl --port-rate 1000000 --queues 8 --output json");
    let simulated: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
    let shuffles = rows("coflows").into_iter().filter(|row| row["kind"] == "shuffle" && row["state"] == "done");
    let times = shuffles.map(|coflow| {
        let row = simulated.iter().find(|row| row["coflow"] == coflow["id"]).unwrap();
        // Its receiver's link takes a byte each microsecond.
        assert!(row["cct_ms"].as_f64().unwrap() * 1e3 >= coflow["observed_bytes"].as_f64().unwrap() - 1.0, "{row}");
    });
    assert!(times.count() > 0);
}

#[test]
fn a_mistake_is_named() {
    for (arguments, words) in [
        ("flows --input missing.jsonl", "missing.jsonl: No such file"),
        ("flows --input Cargo.toml", "Cargo.toml: line 1: not a HadoopWatch recording"),
        ("flows --controller master:9750", "expected a URL like"),
        ("serve --config Cargo.toml", "unknown field"),
        ("serve --optimizer on", "--dscp"),
        ("serve --topology Cargo.toml", "Cargo.toml: TOML parse error at line 1"),
        ("serve --dscp 1,2 --pin-spines", "at least two spines"),
        ("serve --uplink-rate 5", "needs a --topology"),
        ("decisions --sample", "`simulate` shows"),
        ("rules leaf9 --dscp 1", "no switch named \"leaf9\""),
        ("simulate --trace Cargo.toml", "Cargo.toml: line 1"),
        ("simulate --trace sample/terasort.jsonl --policy paper --k 0", "--k 0"),
    ] {
        let output = run(arguments);
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
    }
}
