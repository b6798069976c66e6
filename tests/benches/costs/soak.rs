//! The daemons' resident memory as short jobs come and go.

use std::sync::Arc;
use std::time::Duration;

use hadoopwatch_agent::identity::Identity;
use hadoopwatch_agent::journal::{BUDGET, Journal};
use hadoopwatch_agent::metrics::Metrics;
use hadoopwatch_proto::{now_us, stage};
use hadoopwatch_tests::fixture::Fixture;
use hadoopwatch_tests::soak::Soak;

use crate::cast::RealJob;
use crate::gauge::{megabytes, own_megabytes, table};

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
    let daemons = table("when | agent, MB | controller, MB", rows);
    format!("{daemons}\n\nA journal that is full of copies of a real TeraSort's events takes {:.1} MB.", full_journal())
}

fn full_journal() -> f64 {
    let (job, metrics) = (RealJob::of(&Fixture::open("hadoop-3.5.0")), Arc::new(Metrics::new().unwrap()));
    let (journal, before) =
        (Journal::new(Identity::named("worker1".into()), BUDGET, Arc::clone(&metrics)), own_megabytes());
    for copy in (0..).take_while(|_| metrics.problems(stage::JOURNAL).get() == 0) {
        for (step, (second, _)) in job.events.iter().enumerate() {
            let (_, event) = job.cast(step, copy, 1000, now_us() + (second * 1e6) as i64);
            journal.append(event.source_us, event.fact.unwrap());
        }
    }
    own_megabytes() - before
}
