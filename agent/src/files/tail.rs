//! Follows one log through appends, rotations and truncations, and gives each line once.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

use super::lines::{CHUNK, Lines};
use super::{Line, Place, Position};

/// Bytes read in one turn, so that a flooded log cannot starve the other files.
const TURN: usize = 1 << 20;
/// Bytes before our offset that must still be there for the file to be the same log.
const SEAM: usize = 64;

pub struct Tail {
    place: Place,
    /// Held so that a rotated log can be read to its end, with its device and inode. `None` while the log rests.
    file: Option<(File, (u64, u64))>,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    lines: Lines,
    seam: Vec<u8>,
}

impl Tail {
    pub fn new(place: Place) -> Self {
        Self { place, file: None, progress: Progress::default() }
    }

    /// Starts at the first whole line of the last `bytes`.
    pub fn near_end(place: Place, bytes: u64) -> io::Result<Self> {
        let lines = Lines::after(place.open()?.metadata()?.len().saturating_sub(bytes));
        Ok(Self { place, file: None, progress: Progress { lines, seam: Vec::new() } })
    }

    /// Its folder may have been replaced, which is then a rotation like any other.
    pub fn reach_by(&mut self, place: Place) {
        self.place = place;
    }

    /// Reads what is new, and says whether there may be more.
    pub fn advance(&mut self, each: &mut dyn FnMut(Position, Line<'_>)) -> io::Result<bool> {
        if let Some((held, identity)) = &self.file {
            // Looking before reading makes sure that a rotated log's last lines are in by then.
            let current = self.place.identity();
            if self.progress.read(held, each)? {
                return Ok(true);
            }
            if current? == *identity {
                return Ok(false);
            }
            self.finish(each);
            self.progress = Progress::default();
        }
        let file = self.place.open()?;
        let metadata = file.metadata()?;
        self.progress.read(&self.file.insert((file, (metadata.dev(), metadata.ino()))).0, each)
    }

    /// Gives a last line that has no line end.
    pub fn finish(&mut self, each: &mut dyn FnMut(Position, Line<'_>)) {
        self.progress.lines.finish(each);
    }

    /// Lets go of the descriptor, which would keep a deleted log on the disk, and of a half line.
    pub fn rest(&mut self) {
        let Progress { lines, seam } = &mut self.progress;
        if let Some((file, _)) = self.file.take().filter(|_| lines.held_bytes() > 0) {
            let is_same = has_seam(&file, seam, lines.offset);
            lines.rewind();
            seam.resize(lines.offset.min(SEAM as u64) as usize, 0);
            let start = lines.offset - seam.len() as u64;
            if !is_same || file.read_exact_at(seam, start).is_err() {
                self.progress = Progress::default();
            }
        }
    }

    pub fn is_resting(&self) -> bool {
        self.file.is_none()
    }
}

fn has_seam(file: &File, seam: &[u8], end: u64) -> bool {
    let found = &mut [0; SEAM][..seam.len()];
    file.read_exact_at(found, end - seam.len() as u64).is_ok() && found == seam
}

impl Progress {
    fn read(&mut self, file: &File, each: &mut dyn FnMut(Position, Line<'_>)) -> io::Result<bool> {
        if !has_seam(file, &self.seam, self.lines.offset) {
            *self = Self::default();
        }
        let (mut chunk, mut taken) = ([0; CHUNK], 0);
        // A turn does not end within a long line, so one that is followed by a rest still gets on.
        while taken < TURN || self.lines.held_bytes() > CHUNK {
            let length = file.read_at(&mut chunk, self.lines.offset)?;
            taken += length;
            self.lines.feed(&chunk[..length], each);
            self.seam.extend(&chunk[length.saturating_sub(SEAM)..length]);
            self.seam.drain(..self.seam.len().saturating_sub(SEAM));
            if length < CHUNK {
                return Ok(false);
            }
            // A sparse file can claim terabytes. So does a log that was truncated under a writer with no O_APPEND.
            if self.seam == [0; SEAM] {
                let data = match seek(file, SeekFrom::Data(self.lines.offset)) {
                    Err(Errno::NXIO) => seek(file, SeekFrom::End(0))?,
                    other => other?,
                };
                if data > self.lines.offset {
                    self.lines.skip_to(data);
                }
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;
    use crate::files::{MAX_LINE, Root};

    fn drain(tail: &mut Tail, into: &mut Vec<String>) {
        let mut each = |at: Position, line: Line<'_>| {
            into.push(match line {
                Line::Text(text) => String::from_utf8_lossy(text).into_owned(),
                Line::TooLong => format!("{at} is too long"),
            });
        };
        while tail.advance(&mut each).unwrap() {}
    }

    #[test]
    fn a_long_line_is_named_and_the_next_is_read() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.log"), format!("one\r\n{}\nthree\nhalf", "x".repeat(3 * MAX_LINE))).unwrap();
        let place = Root::open(folder.path()).unwrap().place("a.log");
        let mut lines = Vec::new();
        drain(&mut Tail::new(place.clone()), &mut lines);
        assert_eq!(lines, ["one", "line 2 is too long", "three"]);
        lines.clear();
        drain(&mut Tail::near_end(place, 15).unwrap(), &mut lines);
        assert_eq!(lines, ["three"]);
    }

    #[test]
    fn the_holes_of_a_sparse_log_are_passed_over_in_one_turn() {
        let folder = tempfile::tempdir().unwrap();
        let log = File::create(folder.path().join("a.log")).unwrap();
        log.write_all_at(b"one\n", 0).unwrap();
        log.write_all_at(b"two\n", 1 << 38).unwrap();
        log.set_len(1 << 39).unwrap();
        let (mut tail, mut lines) = (Tail::new(Root::open(folder.path()).unwrap().place("a.log")), Vec::new());
        assert!(!tail.advance(&mut |_, line| lines.push(matches!(line, Line::Text(b"one" | b"two")))).unwrap());
        assert_eq!(lines, [true, true]);
    }

    #[test]
    fn a_log_of_long_lines_that_rests_after_every_turn_is_read_to_its_end() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.log"), ("x".repeat(MAX_LINE) + "\n").repeat(3)).unwrap();
        let (mut tail, mut count) = (Tail::new(Root::open(folder.path()).unwrap().place("a.log")), 0);
        for _ in 0..4 {
            tail.advance(&mut |_, line| count += usize::from(matches!(line, Line::Text(_)))).unwrap();
            tail.rest();
        }
        assert_eq!(count, 3);
    }

    #[derive(Clone, Debug)]
    enum Step {
        Write,
        WriteInHalves,
        Read,
        Rename,
        Truncate,
        RestAndReplace,
    }

    proptest! {
        #[test]
        fn every_line_arrives_once(steps in prop::collection::vec(prop::sample::select(vec![
            Step::Write, Step::Write, Step::WriteInHalves, Step::Read, Step::Rename, Step::Truncate, Step::RestAndReplace,
        ]), 0..30)) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("a.log");
            let open = || File::options().append(true).create(true).open(&path).unwrap();
            let (mut log, mut written, mut read) = (open(), Vec::new(), Vec::new());
            let mut tail = Tail::new(Root::open(folder.path()).unwrap().place("a.log"));
            drain(&mut tail, &mut read);
            for (number, step) in steps.into_iter().enumerate() {
                match step {
                    Step::Write | Step::WriteInHalves => {
                        write!(log, "line ").unwrap();
                        if matches!(step, Step::WriteInHalves) {
                            drain(&mut tail, &mut read);
                            if number % 2 == 0 {
                                tail.rest();
                                drain(&mut tail, &mut read);
                            }
                        }
                        writeln!(log, "{number}").unwrap();
                        written.push(format!("line {number}"));
                    }
                    Step::Read => drain(&mut tail, &mut read),
                    Step::Rename => {
                        fs::rename(&path, folder.path().join("a.log.1")).unwrap();
                        log = open();
                        drain(&mut tail, &mut read);
                    }
                    Step::Truncate => {
                        drain(&mut tail, &mut read);
                        log.set_len(0).unwrap();
                    }
                    Step::RestAndReplace => {
                        drain(&mut tail, &mut read);
                        tail.rest();
                        fs::remove_file(&path).unwrap();
                        log = open();
                        drain(&mut tail, &mut read);
                    }
                }
            }
            drain(&mut tail, &mut read);
            prop_assert_eq!(read, written);
        }
    }
}
