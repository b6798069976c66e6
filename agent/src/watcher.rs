//! The thread that touches files. Nothing that blocks here can stall heartbeats or /metrics.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hadoopwatch_proto::{now_us, stage};

use crate::files::Root;
use crate::frameworks;
use crate::metrics::Metrics;
use crate::observer::{self, Observer, Sink};
use crate::probes::Probes;

const TICK: Duration = Duration::from_secs(1);
/// How much of a daemon's log is read at the start. Older lines are of transfers long over.
const HISTORY_BYTES: u64 = 4 << 20;
/// A rescan costs a walk, so a ring that keeps overflowing must not cause one every tick.
const RESCAN_GAP: Duration = Duration::from_secs(5);

pub struct Watcher<S> {
    probes: Probes,
    observer: Observer<S>,
    roots: Vec<Arc<Root>>,
    metrics: Arc<Metrics>,
}

impl<S: Sink> Watcher<S> {
    pub fn new(probes: Probes, folders: &[PathBuf], metrics: Arc<Metrics>, sink: S) -> Result<Self> {
        let mut watcher = Self { probes, observer: Observer::new(sink), roots: Vec::new(), metrics };
        for folder in folders {
            watcher.add_root(Root::open(folder).with_context(|| format!("cannot watch {}", folder.display()))?)?;
        }
        Ok(watcher)
    }

    /// Returns only with an error.
    pub fn run(mut self) -> Result<()> {
        self.scan()?;
        let (mut ticked, mut scanned) = (Instant::now(), Instant::now());
        loop {
            let patience =
                if self.observer.is_behind() { Duration::ZERO } else { TICK.saturating_sub(ticked.elapsed()) };
            self.take_activity(patience)?;
            self.observer.catch_up(now_us());
            if ticked.elapsed() < TICK {
                continue;
            }
            ticked = Instant::now();
            self.observer.tick(now_us());
            let counted = self.metrics.problems(stage::RING);
            let newly_dropped = self.probes.dropped()?.saturating_sub(counted.get());
            if newly_dropped > 0 {
                tracing::warn!("the ring buffer lost {newly_dropped} records; a rescan will restore the forecasts");
                self.metrics.degraded.set(1);
                counted.inc_by(newly_dropped);
            }
            if self.metrics.degraded.get() != 0 && scanned.elapsed() >= RESCAN_GAP {
                self.scan()?;
                self.metrics.degraded.set(0);
                scanned = Instant::now();
            }
        }
    }

    fn take_activity(&mut self, patience: Duration) -> Result<()> {
        for activity in self.probes.wait(patience)? {
            self.metrics.records.inc();
            self.observer.handle(activity);
        }
        Ok(())
    }

    fn add_root(&mut self, root: Arc<Root>) -> Result<()> {
        if self.roots.iter().all(|known| known.path() != root.path()) {
            self.probes.watch(&root)?;
            self.roots.push(root);
        }
        Ok(())
    }

    /// Picks up the files that are there already.
    fn scan(&mut self) -> Result<()> {
        for root in self.roots.clone() {
            // The device of each folder on the way down to the current entry.
            let mut devices = Vec::new();
            for entry in observer::walk(&root) {
                let entry = match entry {
                    Ok(entry) => entry,
                    Err(error) => {
                        self.observer.blame(error.path().unwrap_or(root.path()), &error, now_us());
                        continue;
                    }
                };
                if entry.file_type().is_dir() {
                    let device = entry.metadata().map(|metadata| metadata.dev()).ok();
                    devices.truncate(entry.depth());
                    // The probes climb within one file system, so a disk mounted below is a root too.
                    if devices.last().is_some_and(|above| *above != device)
                        && let Ok(mounted) = Root::open(entry.path())
                        && mounted.path() == entry.path()
                    {
                        self.add_root(mounted)?;
                    }
                    devices.push(device);
                } else if let Some(class) = frameworks::classify(entry.path()).filter(|_| entry.file_type().is_file()) {
                    self.observer.adopt(root.place(entry.path()), class, HISTORY_BYTES, now_us());
                    self.take_activity(Duration::ZERO)?;
                }
            }
        }
        Ok(())
    }
}
