//! What ten thousand jobs leave behind.

#![cfg(test)]

use hadoopwatch_tests::daemons::{Daemon, eventually};
use hadoopwatch_tests::soak::Soak;

/// These are allocated whole at the start and drop their oldest entries, so nothing empties them.
const CACHES: [&str; 3] = ["VERDICTS", "OPENERS", "WRITTEN"];

#[test]
#[ignore = "needs root"]
fn descriptors_map_entries_and_series_return_to_their_baseline() {
    let mut soak = Soak::start();
    let held = |daemon: &Daemon| (daemon.descriptors("pos").len(), daemon.metrics().lines().count());
    let entries = |soak: &Soak| {
        let mut maps = soak.map_entries();
        maps.retain(|(name, _)| !CACHES.contains(&&**name));
        maps
    };
    let baseline = ([&soak.agent, &soak.controller].map(held), entries(&soak));
    assert!(baseline.1.iter().any(|(name, _)| name == "RUNS"));
    soak.run(10_000);
    eventually("the descriptors and series", || [&soak.agent, &soak.controller].map(held) == baseline.0);
    assert_eq!(entries(&soak), baseline.1);
    let status = soak.controller.status();
    assert!(["lost", "bad_files", "bad_lines"].iter().all(|count| status[count] == 0), "{status}");
}
