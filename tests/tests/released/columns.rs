//! The release's agents have recorded a real ETL over Parquet and ORC. They counted no sockets.

use std::collections::BTreeMap;

use hadoopwatch::views::{Scope, flows, traffic};
use hadoopwatch_proto::recording::{Entry, Reader};
use hadoopwatch_proto::{Fact, Kind};
use hadoopwatch_tests::fixture::forecaster;

use crate::runs;

/// Sums what the probes saw the DataNodes send, at each read's last report.
fn bytes_read(entries: &[Entry]) -> u64 {
    let mut reads = BTreeMap::new();
    for Entry { event, .. } in entries {
        if let Some(Fact::BlockRead(read)) = &event.fact
            && let Some(transfer) = &read.transfer
        {
            reads.insert((&event.host, transfer.peer_port, transfer.started_us), transfer.bytes);
        }
    }
    reads.values().sum()
}

#[test]
fn a_columnar_read_counts_at_what_the_probes_saw() {
    let recording = runs::recording("parquet");
    let entries: Vec<Entry> = Reader::new(recording.as_bytes()).map(Result::unwrap).collect();
    let forecaster = forecaster(&entries);
    let scope = Scope::of(&forecaster, None);
    let mut imports = flows::rows(&scope);
    imports.retain(|flow| flow.kind() == Kind::Import);
    assert_eq!(imports.iter().map(|flow| flow.observed_bytes()).sum::<u64>(), bytes_read(&entries));

    let etl = traffic::rows(&scope).into_iter().find(|row| row.name() == "etl").unwrap();
    imports.retain(|flow| flow.job == etl.owner && !flow.local());
    assert!(imports.iter().any(|flow| 10 * flow.observed_bytes() < 9 * flow.forecast_bytes), "{imports:?}");
    assert_eq!(etl.sent_import_bytes(), imports.iter().map(|flow| flow.observed_bytes()).sum::<u64>());
    assert_eq!(etl.sent_other_bytes, None);
}
