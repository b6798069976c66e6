//! Writes the recording on a thread of its own, so that a slow or full disk never stalls ingest.

mod segments;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use hadoopwatch_proto::recording::Entry;
use prost::Message;

use self::segments::Segment;
pub(super) use self::segments::Segments;
use crate::forecast::Forecaster;

/// Encoded bytes of the events that may wait for the disk.
const QUEUED_BYTES: u64 = 32 << 20;

pub(super) struct Recorder {
    queue: Sender<Vec<Entry>>,
    counts: Arc<Counts>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Counts {
    queued_bytes: AtomicU64,
    lost: AtomicU64,
}

fn bytes(entries: &[Entry]) -> u64 {
    entries.iter().map(|entry| entry.event.encoded_len() as u64).sum()
}

impl Recorder {
    /// `snapshot` says what a new segment has to begin with.
    pub fn open(segments: Arc<Segments>, snapshot: impl Fn() -> Forecaster + Send + 'static) -> Result<Self> {
        let segment = segments.append(None).with_context(|| format!("cannot record to {}", segments.name()))?;
        let ((queue, batches), counts) = (mpsc::channel(), Arc::new(Counts::default()));
        let shared = Arc::clone(&counts);
        let work = move || write(&batches, &segments, segment, &snapshot, &shared);
        Ok(Self { queue, counts, thread: std::thread::Builder::new().name("recorder".to_owned()).spawn(work)? })
    }

    pub fn record(&self, entries: Vec<Entry>) {
        if self.counts.queued_bytes.load(Relaxed) > QUEUED_BYTES {
            self.counts.lost.fetch_add(entries.len() as u64, Relaxed);
            return;
        }
        self.counts.queued_bytes.fetch_add(bytes(&entries), Relaxed);
        let _ = self.queue.send(entries);
    }

    /// Events that did not reach the file.
    pub fn lost(&self) -> u64 {
        self.counts.lost.load(Relaxed)
    }

    pub fn finish(self) {
        drop(self.queue);
        let _ = self.thread.join();
    }
}

fn write(
    batches: &Receiver<Vec<Entry>>,
    segments: &Segments,
    mut segment: Segment,
    snapshot: &dyn Fn() -> Forecaster,
    counts: &Counts,
) {
    let mut has_complained = false;
    while let Ok(mut entries) = batches.recv() {
        entries.extend(batches.try_iter().flatten());
        let mut write_all = || -> Result<()> {
            for entry in &entries {
                if segments.is_full(&segment) {
                    segments.rotate(&mut segment, &snapshot(), entry.received_us)?;
                }
                segment.writer.write(entry)?;
            }
            Ok(segment.writer.flush()?)
        };
        if let Err(error) = write_all() {
            counts.lost.fetch_add(entries.len() as u64, Relaxed);
            if !std::mem::replace(&mut has_complained, true) {
                tracing::error!("cannot record to {}: {error:#}; forecasting goes on", segments.name());
            }
        }
        counts.queued_bytes.fetch_sub(bytes(&entries), Relaxed);
    }
}
