//! A recording's files: `NAME`, and under a cap on their size the older `NAME.1` to `NAME.3`.
//!
//! A new segment begins with those entries of the last one that its own will need, so it can be read alone.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use hadoopwatch_proto::Fact;
use hadoopwatch_proto::recording::{self, Entry, Reader, Writer};

use crate::forecast::Forecaster;
use crate::replay::Input;

const COUNT: u64 = 4;

pub struct Segments {
    path: PathBuf,
    /// Of one segment. It is a little under its share of the cap, since its last entry goes past it.
    most_bytes: u64,
    /// Held while the files change their names.
    renaming: Mutex<()>,
}

pub(super) struct Segment {
    pub writer: Writer<BufWriter<File>>,
    /// What the file had when it was opened.
    earlier_bytes: u64,
}

impl Segments {
    pub fn new(path: PathBuf, cap_bytes: Option<u64>) -> Self {
        Self { path, most_bytes: cap_bytes.map_or(u64::MAX, |cap| cap / COUNT / 16 * 15), renaming: Mutex::default() }
    }

    pub fn name(&self) -> std::path::Display<'_> {
        self.path.display()
    }

    /// The oldest first, each as far as it goes now.
    pub fn open_all(&self) -> Result<Vec<Input>> {
        let _renaming = self.renaming.lock().unwrap_or_else(PoisonError::into_inner);
        let open = |path: PathBuf| {
            let Input { name, content } = Input::open(&path)?;
            Ok(Input { name, content: Box::new(content.take(path.metadata()?.len())) })
        };
        (0..COUNT)
            .rev()
            .map(|age| self.aged(age))
            .filter(|path| path.metadata().is_ok_and(|file| file.len() > 0))
            .map(open)
            .collect()
    }

    pub(super) fn append(&self, whole_from_us: Option<i64>) -> Result<Segment> {
        let mut file = File::options().read(true).append(true).create(true).open(&self.path)?;
        let earlier_bytes = file.metadata()?.len();
        if let Some(last) = earlier_bytes.checked_sub(1) {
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
        let mut writer = Writer::segment(BufWriter::new(file), whole_from_us)?;
        writer.flush().or_else(|error| if error.kind() == io::ErrorKind::StorageFull { Ok(()) } else { Err(error) })?;
        Ok(Segment { writer, earlier_bytes })
    }

    pub(super) fn is_full(&self, segment: &Segment) -> bool {
        segment.earlier_bytes + segment.writer.bytes() >= self.most_bytes
    }

    pub(super) fn rotate(&self, segment: &mut Segment, forecaster: &Forecaster, now_us: i64) -> Result<()> {
        segment.writer.flush()?;
        let renaming = self.renaming.lock().unwrap_or_else(PoisonError::into_inner);
        for age in (1..COUNT).rev().filter(|age| self.aged(age - 1).exists()) {
            fs::rename(self.aged(age - 1), self.aged(age))?;
        }
        *segment = self.append(Some(now_us))?;
        drop(renaming);
        let is_needed = forecaster.still_needed(now_us);
        let is_a_sight =
            |entry: &Entry| matches!(entry.event.fact, Some(Fact::Fetch(_) | Fact::BlockRead(_) | Fact::Heartbeat(_)));
        // Half of a segment is left for new entries. Forecasts go first, since what is not seen is shown as missed.
        for wants_sights in [false, true] {
            let entries = Reader::new(BufReader::new(File::open(self.aged(1))?));
            let entries =
                entries.take_while(|entry| matches!(entry, Ok(_) | Err(recording::Error::Line(..)))).flatten();
            for entry in entries.filter(|entry| is_a_sight(entry) == wants_sights && is_needed(entry)) {
                if segment.writer.bytes() > self.most_bytes / 2 {
                    tracing::warn!(
                        "the running jobs fill half a segment of {}, so it will not stand alone; raise --record-mib",
                        self.name()
                    );
                    return Ok(());
                }
                segment.writer.write(&entry)?;
            }
        }
        Ok(())
    }

    fn aged(&self, age: u64) -> PathBuf {
        if age == 0 { self.path.clone() } else { self.path.with_added_extension(age.to_string()) }
    }
}
