//! Files and recordings from real lab runs, against what the wire carried in those runs.

#![cfg(test)]

use std::fs;

use hadoopwatch::views::{coflows, flows, status};
use hadoopwatch_proto::recording::Entry;
use hadoopwatch_proto::{FlowRow, Kind};
use hadoopwatch_tests::fixture::{Fixture, forecaster};
use proptest::prelude::*;
use xtask::judge::Subject;

fn shuffle(entries: &[Entry], job: &str) -> Vec<FlowRow> {
    flows::rows(&forecaster(entries), Some(job)).into_iter().filter(|flow| flow.kind() == Kind::Shuffle).collect()
}

#[test]
fn the_files_alone_give_the_captured_shuffle_and_hadoops_counters() {
    let fixture = Fixture::open("hadoop-3.5.0");
    let scanned = fixture.scan();
    let remote = shuffle(&scanned, &fixture.truth.job).into_iter().filter(|flow| flow.local == Some(false));
    let mut forecast: Vec<_> =
        remote.map(|flow| (flow.src, flow.src_host, flow.dst_host, flow.forecast_bytes)).collect();
    let wire = fixture.truth.wire.iter().filter(|flow| flow.is_whole).cloned().filter_map(|flow| match flow.subject {
        Subject::Partition { map, .. } => Some((Some(map), Some(flow.src_host), Some(flow.dst_host), flow.bytes)),
    });
    let mut wire: Vec<_> = wire.collect();
    forecast.sort();
    wire.sort();
    assert!(wire.len() > 24);
    assert_eq!(forecast, wire);

    let coflows = coflows::rows(&forecaster(&scanned), Some(&fixture.truth.job));
    let coflows = coflows.into_iter().filter(|coflow| coflow.kind() == Kind::Shuffle);
    let totals: std::collections::BTreeMap<_, _> =
        coflows.map(|one| (one.id, one.forecast_bytes + one.local_bytes)).collect();
    assert_eq!(totals, fixture.truth.shuffle_counters);
    assert!(status::rows(&forecaster(&scanned), None).iter().all(|host| host.last_problem.is_none()));
}

#[test]
fn a_scan_forecasts_what_the_live_agents_did_but_claims_to_have_seen_nothing() {
    let fixture = Fixture::open("hadoop-3.5.0");
    let unseen = |flow| FlowRow { observed_bytes: None, lead_ms: None, remark: Some("unobserved".into()), ..flow };
    let live: Vec<_> = shuffle(&fixture.recording(), &fixture.truth.job).into_iter().map(unseen).collect();
    assert_eq!(shuffle(&fixture.scan(), &fixture.truth.job), live);
}

#[test]
fn logs_as_people_save_them_give_the_same_flows() {
    let fixture = Fixture::open("hadoop-3.5.0");
    let clean = flows::rows(&forecaster(&fixture.scan()), None);
    for path in [fixture.files("syslog"), fixture.files(".log")].concat() {
        let lines = fs::read_to_string(&path).unwrap();
        let saved: String =
            lines.lines().map(|line| format!("Dec 25 10:00:00 node hadoop[7]: {line} \r\n\r\n")).collect();
        fs::write(&path, format!("\u{feff}{}", saved.replace("NM: [worker", "NM: [WORKER").trim_end())).unwrap();
    }
    assert_eq!(flows::rows(&forecaster(&fixture.scan()), None), clean);
}

#[test]
fn any_order_of_the_events_with_duplicates_ends_in_the_same_flows() {
    let entries = Fixture::open("hadoop-3.5.0").recording();
    let expected = flows::rows(&forecaster(&entries), None);
    let count = entries.len();
    let orders = prop::collection::vec(0..count, 0..count)
        .prop_flat_map(move |again| Just((0..count).chain(again).collect::<Vec<_>>()).prop_shuffle());
    proptest!(ProptestConfig::with_cases(32), |(order in orders)| {
        prop_assert_eq!(&flows::rows(&forecaster(order.iter().map(|at| &entries[*at])), None), &expected);
    });
}
