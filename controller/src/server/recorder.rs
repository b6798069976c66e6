//! Writes the recording on a thread of its own, so that a slow or full disk never stalls ingest.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use hadoopwatch_proto::recording::{self, Entry, Reader, Writer};

const QUEUED_BATCHES: usize = 4096;

pub(super) struct Recorder {
    queue: SyncSender<Vec<Entry>>,
    lost: Arc<AtomicU64>,
    thread: JoinHandle<()>,
}

impl Recorder {
    pub fn open(path: &Path) -> Result<Self> {
        let mut writer = append_to(path).with_context(|| format!("cannot record to {}", path.display()))?;
        let (queue, batches) = mpsc::sync_channel::<Vec<Entry>>(QUEUED_BATCHES);
        let lost = Arc::new(AtomicU64::new(0));
        let (counter, name) = (Arc::clone(&lost), path.display().to_string());
        let thread = std::thread::Builder::new().name("recorder".to_owned()).spawn(move || {
            for batch in batches {
                if let Err(error) = batch.iter().try_for_each(|entry| writer.write(entry)).and_then(|()| writer.flush())
                    && counter.fetch_add(batch.len() as u64, Ordering::Relaxed) == 0
                {
                    tracing::error!("cannot record to {name}: {error}; forecasting goes on");
                }
            }
        })?;
        Ok(Self { queue, lost, thread })
    }

    pub fn record(&self, entries: Vec<Entry>) {
        let count = entries.len() as u64;
        if self.queue.try_send(entries).is_err() {
            self.lost.fetch_add(count, Ordering::Relaxed);
        }
    }

    /// Events that did not reach the file.
    pub fn lost(&self) -> u64 {
        self.lost.load(Ordering::Relaxed)
    }

    pub fn finish(self) {
        drop(self.queue);
        let _ = self.thread.join();
    }
}

fn append_to(path: &Path) -> Result<Writer<BufWriter<File>>> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    if let Some(last) = file.metadata()?.len().checked_sub(1) {
        // Some other file must not be spoilt by a slip in the path.
        match Reader::new(BufReader::new(&file)).next() {
            None | Some(Ok(_) | Err(recording::Error::Line(..))) => {}
            Some(Err(error)) => return Err(error.into()),
        }
        let mut byte = [0];
        file.read_exact_at(&mut byte, last)?;
        if byte != *b"\n" {
            file.write_all(b"\n")?;
        }
    }
    let mut writer = Writer::new(BufWriter::new(file))?;
    writer.flush().or_else(|error| if error.kind() == io::ErrorKind::StorageFull { Ok(()) } else { Err(error) })?;
    Ok(writer)
}
