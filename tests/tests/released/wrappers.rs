//! The deprecated Rust items must not only compile. On a real run, they give what the views give.

#![expect(deprecated, reason = "these are what is tested")]

use hadoopwatch::flow::Grain;
use hadoopwatch::views::totals::Totals;
use hadoopwatch::views::{Scope, flows, jobs, links, status};
use hadoopwatch_proto::FlowRow;
use hadoopwatch_tests::fixture::{Fixture, forecaster};

#[test]
fn the_deprecated_items_agree_with_the_views_in_the_middle_of_a_run() {
    for name in ["hadoop-3.5.0", "spark-4.3.0"] {
        let entries = Fixture::open(name).recording();
        let forecaster = forecaster(&entries[..entries.len() * 2 / 3]);
        let scope = Scope::of(&forecaster, None);

        let mut rows = Vec::new();
        let mut pending = links::Pending::default();
        forecaster.flows(&mut |flow| {
            rows.push(flows::row(&flow));
            pending.add(&flow);
        });
        let as_released = |row| FlowRow { user: None, outside: None, low_bytes: None, high_bytes: None, ..row };
        assert!(rows.len() > 100, "{name} has {} flows", rows.len());
        assert_eq!(rows, Vec::from_iter(flows::rows(&scope).into_iter().map(as_released)), "{name}");
        assert_eq!(pending.rows(&scope), links::rows(&scope), "{name}");

        let job_rows = jobs::rows(&scope);
        assert_eq!(forecaster.jobs().len(), job_rows.len());
        for row in job_rows {
            let job = &forecaster.jobs()[&row.job];
            assert_eq!((job.about.state, job.maps_seen() as u64), (row.state, row.maps_seen), "{row:?}");
            let mut totals = Totals::default();
            Scope::of(&forecaster, Some(&row.job)).flows(Grain::Flows, &mut |flow| totals.add(&flow));
            assert_eq!((totals.forecast_bytes, totals.pending_bytes), (row.forecast_bytes, row.pending_bytes));
        }

        let hosts: Vec<String> = status::rows(&scope).into_iter().map(|row| row.host).collect();
        assert!(forecaster.hosts().agents().keys().eq(&hosts), "{name}");
    }
}
