//! From a path in HDFS to its blocks, for the controller's requests.

mod access;
mod client;
mod kerberos;
pub mod name_nodes;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use hadoopwatch_proto::{Fact, FileBlocks, LocatedBlock, Problem, Rack, Request, stage};
use prometheus::IntGauge;
use tokio::sync::mpsc;
use tokio::time::timeout_at;

use self::access::Access;
pub(crate) use self::client::Security;
pub(crate) use self::kerberos::{Kerberos, Login};
pub use self::name_nodes::NameNodes;
use crate::clock::now_us;
use crate::journal::Journal;
use crate::provenance;

/// Between two lookups, so that a job of many files is no burst on the NameNode.
const PAUSE: Duration = Duration::from_millis(2);
/// Requests past this many are dropped, and come again.
const QUEUED: usize = 4096;

#[derive(Debug, Default)]
pub struct Located {
    pub blocks: Vec<LocatedBlock>,
    pub racks: Vec<Rack>,
}

/// Whether one NameNode lets us ask.
pub struct Probe {
    pub url: String,
    pub outcome: Result<()>,
}

pub trait Locator: Send {
    /// Does ahead of the first request whatever would make it slow.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Tries each server that lookups go to.
    fn probe(&mut self) -> Vec<Probe> {
        Vec::new()
    }

    fn locate(&mut self, path: &str) -> Result<Located>;
}

/// Answers requests into the journal, on a thread of its own. `shut_out` is 1 while a NameNode cannot be asked.
pub(crate) fn spawn(
    mut locator: Box<dyn Locator>,
    journal: Arc<Journal>,
    shut_out: IntGauge,
) -> Result<mpsc::Sender<Request>> {
    let (sender, mut requests) = mpsc::channel::<Request>(QUEUED);
    let timer = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    std::thread::Builder::new().name("locator".to_owned()).spawn(move || {
        if let Err(error) = locator.prepare() {
            tracing::warn!("cannot locate blocks yet: {error:#}");
        }
        let answer = |fact| journal.append_from(now_us(), Some(provenance::of_agent()), fact);
        let mut access = Access::new(Instant::now());
        loop {
            if access.due <= Instant::now() {
                for problem in access.update(locator.probe(), Instant::now()) {
                    answer(Fact::Problem(problem));
                }
                shut_out.set(access.is_lacking.into());
            }
            let Request { job, path, .. } =
                match timer.block_on(async { timeout_at(access.due.into(), requests.recv()).await }) {
                    Ok(Some(request)) => request,
                    Ok(None) => break,
                    Err(_elapsed) => continue,
                };
            match locator.locate(&path) {
                Ok(Located { blocks, racks }) => {
                    access.note_good_lookup();
                    racks.into_iter().for_each(|rack| answer(Fact::Rack(rack)));
                    answer(Fact::FileBlocks(FileBlocks { job, path, blocks }));
                }
                Err(error) => {
                    access.note_failed_lookup(Instant::now());
                    let (stage, cause) = (stage::FILE.to_owned(), format!("cannot locate its blocks: {error:#}"));
                    answer(Fact::Problem(Problem { stage, place: format!("hdfs:{path}"), cause }));
                }
            }
            std::thread::sleep(PAUSE);
        }
    })?;
    Ok(sender)
}
