//! What operators touch: set-up, the API, the page, `top`, the recording's segments and the packages. Jobs are synthetic.

#![cfg(test)]

mod api;
mod discovery;
mod packages;
mod page;
mod segments;
mod top;

use hadoopwatch_tests::daemons::Daemon;
use hadoopwatch_tests::feeder::{HOSTILE, Shuffle, agents, feed};

/// `options` are separated by spaces.
fn controller(options: &str) -> Daemon {
    Daemon::start(
        "hadoopwatch",
        &format!("serve --listen 127.0.0.1:0 --http 127.0.0.1:0 {options}").split_whitespace().collect::<Vec<_>>(),
    )
}

/// A job with a hostile name on four hosts, of whose reducers one has fetched.
fn start_job(controller: &Daemon) -> Shuffle {
    let job = Shuffle { job: "job_1_0001".into(), hosts: 0..4 };
    feed(&controller.url(), [agents(4), job.forecast(HOSTILE)].concat());
    feed(&controller.url(), job.fetches(0));
    job
}
