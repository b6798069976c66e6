//! A real controller keeps what it has learnt across a restart. The facts are synthetic.

#![cfg(test)]

use std::fs;
use std::path::Path;

use hadoopwatch_proto::{Allocation, Fact, Receipt};
use hadoopwatch_tests::daemons::Daemon;
use hadoopwatch_tests::feeder::{address, agents, event, feed};
use rustix::process::Signal;

const FILE_BYTES: u64 = 1_234_567;
const DEFAULT_BLOCK: u64 = 128 << 20;

/// Starts a controller, has a client write one day's file, stops the controller, and gives the file's forecast.
fn forecast_of_one_run(estimates: &Path, day: i64) -> u64 {
    let options = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--estimates", estimates.to_str().unwrap()];
    let mut controller = Daemon::start("hadoopwatch", &[&["serve"], &options[..]].concat());
    let allocation = Allocation {
        block: day,
        path: format!("/sales/{day}/all.csv"),
        family: "csv".into(),
        targets: vec![address(1)],
        ..Allocation::default()
    };
    let receipt = Receipt { block: day, sender: address(0), bytes: Some(FILE_BYTES), ..Receipt::default() };
    feed(&controller.url(), agents(2));
    feed(&controller.url(), [event(0, Fact::Allocation(allocation))]);
    feed(&controller.url(), [event(1, Fact::Receipt(receipt))]);

    let forecast = controller.ask("flows")[0]["forecast_bytes"].as_u64().unwrap();
    controller.signal(Signal::TERM);
    assert!(controller.wait().success());
    forecast
}

#[test]
fn a_restarted_controller_forecasts_a_file_from_the_day_before() {
    let folder = tempfile::tempdir().unwrap();
    let estimates = folder.path().join("estimates.json");
    assert_eq!(forecast_of_one_run(&estimates, 1), DEFAULT_BLOCK);
    assert_eq!(forecast_of_one_run(&estimates, 2), FILE_BYTES);
}

#[test]
fn a_file_that_cannot_be_read_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let estimates = folder.path().join("estimates.json");
    let newer = r#"{"hadoopwatch_estimates": 2}"#;
    fs::write(&estimates, newer).unwrap();
    assert_eq!(forecast_of_one_run(&estimates, 1), DEFAULT_BLOCK);
    assert_eq!(fs::read_to_string(&estimates).unwrap(), newer);
}
