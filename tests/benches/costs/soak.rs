//! The daemons' resident memory as short jobs come and go.

use hadoopwatch_tests::soak::Soak;

use crate::gauge::{megabytes, table};

/// The agent keeps its last 8 MiB of events and the controller the last 100,000 jobs' digests.
const TOTALS: [u64; 5] = [0, 10_000, 20_000, 30_000, 40_000];

pub fn run() -> String {
    let (mut soak, mut done) = (Soak::start(), 0);
    let rows = TOTALS.map(|total| {
        soak.run(total - std::mem::replace(&mut done, total));
        format!("{total} | {:.1} | {:.1}", megabytes(&soak.agent, "VmRSS"), megabytes(&soak.controller, "VmRSS"))
    });
    table("jobs so far | agent, MB | controller, MB", rows)
}
