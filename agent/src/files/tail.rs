//! Follows one log through appends, rotations and truncations, and gives each line once.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};

use super::Place;

pub const MAX_LINE: usize = 1 << 20;
/// Bytes read in one turn, so that a flooded log cannot starve the other files.
const TURN: u64 = 1 << 20;
const CHUNK: usize = 16 << 10;
/// Bytes before our offset that must still be there for the file to be the same log.
const MARK: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Line(u64),
    /// Of the line's end, in a log whose beginning was skipped.
    Byte(u64),
}

impl fmt::Display for Position {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(to, "line {number}"),
            Self::Byte(offset) => write!(to, "the line before byte {offset}"),
        }
    }
}

pub enum Line<'a> {
    Text(&'a [u8]),
    TooLong,
}

pub struct Tail {
    place: Place,
    /// Held so that a rotated log can be read to its end. `None` while the log rests.
    file: Option<File>,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    offset: u64,
    mark: Vec<u8>,
    lines: u64,
    skipped_start: bool,
    partial: Vec<u8>,
    /// The rest of the current line is not wanted.
    discarding: bool,
}

impl Tail {
    pub fn new(place: Place) -> Self {
        Self { place, file: None, progress: Progress::default() }
    }

    /// Starts at the first whole line of the last `bytes`.
    pub fn near_end(place: Place, bytes: u64) -> io::Result<Self> {
        let offset = place.open()?.metadata()?.len().saturating_sub(bytes);
        let progress = Progress { offset, skipped_start: offset > 0, discarding: offset > 0, ..Progress::default() };
        Ok(Self { place, file: None, progress })
    }

    /// Reads what is new, and says whether there may be more.
    pub fn advance(&mut self, each: &mut dyn FnMut(Position, Line<'_>)) -> io::Result<bool> {
        // Looking before reading makes sure that a rotated log's last lines are in by then.
        let current = self.place.open();
        if let Some(held) = &self.file {
            if self.progress.read(held, each)? {
                return Ok(true);
            }
            if identity(held)? == identity(current.as_ref().map_err(|error| io::Error::from(error.kind()))?)? {
                return Ok(false);
            }
            self.finish(each);
            self.progress = Progress::default();
        }
        self.progress.read(self.file.insert(current?), each)
    }

    /// Gives a last line that has no line end.
    pub fn finish(&mut self, each: &mut dyn FnMut(Position, Line<'_>)) {
        if !self.progress.partial.is_empty() {
            self.progress.feed(b"\n", each);
        }
    }

    /// Lets go of the descriptor, which would keep a deleted log on the disk.
    pub fn rest(&mut self) {
        self.file = None;
    }

    pub fn is_resting(&self) -> bool {
        self.file.is_none()
    }
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl Progress {
    fn read(&mut self, mut file: &File, each: &mut dyn FnMut(Position, Line<'_>)) -> io::Result<bool> {
        let mut chunk = [0; CHUNK];
        let found = &mut chunk[..self.mark.len()];
        if file.read_exact_at(found, self.offset - self.mark.len() as u64).is_err() || *found != *self.mark {
            *self = Self::default();
        }
        let end = file.seek(SeekFrom::Start(self.offset))? + TURN;
        while self.offset < end {
            let length = file.read(&mut chunk)?;
            if length == 0 {
                return Ok(false);
            }
            self.feed(&chunk[..length], each);
            self.offset += length as u64;
            self.mark.extend(&chunk[length.saturating_sub(MARK)..length]);
            self.mark.drain(..self.mark.len().saturating_sub(MARK));
        }
        Ok(true)
    }

    fn feed(&mut self, bytes: &[u8], each: &mut dyn FnMut(Position, Line<'_>)) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let position = self.position(end);
            if self.partial.is_empty() && !self.discarding {
                each(position, Line::Text(bytes[start..end].trim_ascii_end()));
            } else {
                self.keep(&bytes[start..end], position, each);
                if !std::mem::take(&mut self.discarding) {
                    each(position, Line::Text(std::mem::take(&mut self.partial).trim_ascii_end()));
                }
            }
            self.lines += 1;
            start = end + 1;
        }
        self.keep(&bytes[start..], self.position(bytes.len()), each);
    }

    fn keep(&mut self, bytes: &[u8], position: Position, each: &mut dyn FnMut(Position, Line<'_>)) {
        if self.discarding {
            return;
        }
        self.partial.extend(bytes);
        if self.partial.len() > MAX_LINE {
            (self.partial, self.discarding) = (Vec::new(), true);
            each(position, Line::TooLong);
        }
    }

    fn position(&self, ahead: usize) -> Position {
        if self.skipped_start { Position::Byte(self.offset + ahead as u64) } else { Position::Line(self.lines + 1) }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;
    use crate::files::Root;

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
