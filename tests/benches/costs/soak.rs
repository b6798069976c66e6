//! The daemons' resident memory as short jobs come and go.

use std::time::Duration;

use hadoopwatch_tests::soak::Soak;

use crate::gauge::{megabytes, table};

/// The agent forgets a deleted log within a minute.
const REST: Duration = Duration::from_secs(75);

pub fn run() -> String {
    let mut soak = Soak::start();
    let row = |soak: &Soak, when: &str| {
        format!("{when} | {:.1} | {:.1}", megabytes(&soak.agent, "VmRSS"), megabytes(&soak.controller, "VmRSS"))
    };
    std::thread::sleep(Duration::from_secs(1));
    let mut rows = vec![row(&soak, "at the start")];
    soak.run(10_000);
    rows.push(row(&soak, "after 10,000 jobs"));
    std::thread::sleep(REST);
    rows.push(row(&soak, "75 s later"));
    table("when | agent, MB | controller, MB", rows)
}
