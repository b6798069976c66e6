//! Turns file activity, and files at rest, into facts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use hadoopwatch_proto::{Fact, Problem, stage};

use crate::activity::{Activity, What};
use crate::files::{Line, MAX_LINE, Place, Position, Tail, read_lines};
use crate::frameworks::{self, Class, Format, Frameworks, Log};

/// A quiet log is looked at after this many ticks. A job's then lets go of its descriptor, and a daemon's keeps it.
const QUIET_TICKS: u32 = 5;
/// Resting logs are looked at this often, to forget the deleted ones.
const SWEEP_TICKS: u32 = 60;
/// Logs that are followed, and of them the jobs' logs that hold a descriptor and a half line.
const MAX_LOGS: usize = 65_536;
const MAX_OPEN_LOGS: usize = 256;
/// A file that does not parse is blamed at once when this many are waiting for their second look.
const MAX_SUSPECTS: usize = 4096;

/// Takes a fact and the time at which it happened.
pub trait Sink: FnMut(i64, Fact) {}
impl<F: FnMut(i64, Fact)> Sink for F {}

pub struct Observer<S> {
    sink: S,
    frameworks: Frameworks,
    logs: BTreeMap<PathBuf, Followed>,
    /// Logs with more to read than one turn takes.
    behind: BTreeSet<PathBuf>,
    /// Jobs' logs that are not resting.
    open: BTreeSet<PathBuf>,
    /// Files that did not parse, and how many ticks they have had. A writer's forked child closes
    /// its copy of the descriptor early, so a file is blamed only if it stays bad.
    suspects: BTreeMap<PathBuf, (Place, Format, u32)>,
}

struct Followed {
    tail: Tail,
    log: Log,
    quiet_ticks: u32,
}

impl<S: Sink> Observer<S> {
    pub fn new(sink: S) -> Self {
        Self {
            sink,
            frameworks: Frameworks::default(),
            logs: BTreeMap::new(),
            behind: BTreeSet::new(),
            open: BTreeSet::new(),
            suspects: BTreeMap::new(),
        }
    }

    pub fn handle(&mut self, Activity { place, time_us, what }: Activity) {
        match (what, frameworks::classify(place.path())) {
            (What::Appended, Some(Class::Log)) => self.follow(place, u64::MAX, time_us),
            (What::Published, Some(Class::Whole(format))) => self.read_or_suspect(place, format, time_us),
            (what, _) => self.frameworks.served(&place, what).into_iter().for_each(|fact| (self.sink)(time_us, fact)),
        }
    }

    /// Takes in a file that may still be growing. Of a daemon's log, only the last `history` bytes.
    pub fn adopt(&mut self, place: Place, class: Class, history: u64, time_us: i64) {
        match class {
            Class::Log => self.follow(place, history, time_us),
            // Rotated long ago.
            Class::CompressedLog => {}
            Class::Whole(format) => self.read_or_suspect(place, format, time_us),
        }
    }

    /// Takes in a file that is complete.
    pub fn consume(&mut self, place: &Place, class: Class, time_us: i64) {
        let result = match class {
            Class::Whole(format) => self.read(place, format, time_us),
            Class::CompressedLog if place.path().extension().is_some_and(|ending| ending == "gz") => {
                let mut log = Log::at(place.path());
                let mut each = lines(&mut self.sink, &mut self.frameworks, &mut log, place.path(), time_us);
                place.open().and_then(|file| read_lines(MultiGzDecoder::new(file), &mut each)).map_err(Into::into)
            }
            Class::CompressedLog => Err(anyhow::anyhow!("compressed, and not with gzip: unpack it first")),
            Class::Log => {
                let (mut tail, mut log) = (Tail::new(place.clone()), Log::at(place.path()));
                let mut each = lines(&mut self.sink, &mut self.frameworks, &mut log, place.path(), time_us);
                let result = std::iter::repeat_with(|| tail.advance(&mut each)).find(|more| !matches!(more, Ok(true)));
                tail.finish(&mut each);
                result.transpose().map(drop).map_err(Into::into)
            }
        };
        if let Err(error) = result {
            self.blame(place.path(), error, time_us);
        }
    }

    /// Lets go of the jobs' logs, which may be deleted before the next tick.
    pub fn rest(&mut self) {
        for path in std::mem::take(&mut self.open) {
            self.logs.entry(path).and_modify(|followed| followed.tail.rest());
        }
    }

    /// Has them read from their start when they are next adopted.
    pub fn forget_jobs_logs(&mut self) {
        self.open.clear();
        self.logs.retain(|_, followed| !followed.log.is_a_jobs());
    }

    pub fn is_behind(&self) -> bool {
        !self.behind.is_empty()
    }

    pub fn catch_up(&mut self, time_us: i64) {
        for path in std::mem::take(&mut self.behind) {
            self.advance(&path, time_us);
        }
    }

    /// Housekeeping, once a second.
    pub fn tick(&mut self, time_us: i64) {
        let mut due = Vec::new();
        for (path, followed) in &mut self.logs {
            followed.quiet_ticks += 1;
            if followed.quiet_ticks % if followed.tail.is_resting() { SWEEP_TICKS } else { QUIET_TICKS } == 0 {
                due.push(path.clone());
            }
        }
        due.iter().for_each(|path| self.advance(path, time_us));
        for (path, (place, format, ticks)) in std::mem::take(&mut self.suspects) {
            match self.read(&place, format, time_us) {
                Err(_) if ticks == 0 => drop(self.suspects.insert(path, (place, format, 1))),
                Err(error) => self.blame(&path, error, time_us),
                Ok(()) => {}
            }
        }
    }

    pub fn blame(&mut self, path: &Path, cause: impl Display, time_us: i64) {
        (self.sink)(time_us, problem(stage::FILE, path.display().to_string(), format!("{cause:#}")));
    }

    fn follow(&mut self, place: Place, history: u64, time_us: i64) {
        let path = place.path().to_owned();
        if self.logs.len() >= MAX_LOGS && !self.logs.contains_key(&path) && Log::at(&path).is_a_jobs() {
            return self.blame(&path, format!("not read, since the limit is {MAX_LOGS} logs"), time_us);
        }
        let followed = self.logs.entry(path.clone()).or_insert_with(|| {
            let log = Log::at(&path);
            let history = if log.is_a_jobs() { u64::MAX } else { history };
            // If it cannot be opened, the first read says so.
            let tail = Tail::near_end(place.clone(), history).unwrap_or_else(|_| Tail::new(place.clone()));
            Followed { tail, log, quiet_ticks: 0 }
        });
        followed.tail.reach_by(place);
        followed.quiet_ticks = if history == u64::MAX { 0 } else { QUIET_TICKS };
        self.advance(&path, time_us);
    }

    fn advance(&mut self, path: &Path, time_us: i64) {
        let Some(Followed { tail, log, quiet_ticks }) = self.logs.get_mut(path) else { return };
        let was_open = !tail.is_resting();
        let result = tail.advance(&mut lines(&mut self.sink, &mut self.frameworks, log, path, time_us));
        match result {
            Ok(has_more) => {
                self.behind.extend(has_more.then(|| path.to_owned()));
                let is_crowded = !was_open && self.open.len() >= MAX_OPEN_LOGS;
                if log.is_a_jobs() && (!has_more && *quiet_ticks >= QUIET_TICKS || is_crowded) {
                    tail.rest();
                    self.open.remove(path);
                } else if log.is_a_jobs() && !was_open {
                    self.open.insert(path.to_owned());
                }
            }
            Err(error) => {
                self.open.remove(path);
                self.logs.remove(path);
                if error.kind() != io::ErrorKind::NotFound {
                    self.blame(path, error, time_us);
                }
            }
        }
    }

    fn read_or_suspect(&mut self, place: Place, format: Format, time_us: i64) {
        self.suspects.remove(place.path());
        match self.read(&place, format, time_us) {
            Err(error) if self.suspects.len() >= MAX_SUSPECTS => self.blame(place.path(), error, time_us),
            Err(_) => drop(self.suspects.insert(place.path().to_owned(), (place, format, 0))),
            Ok(()) => {}
        }
    }

    fn read(&mut self, place: &Place, format: Format, time_us: i64) -> anyhow::Result<()> {
        self.frameworks.read(format, place, &mut |fact| (self.sink)(time_us, fact))
    }
}

fn lines<'a>(
    sink: &'a mut impl Sink,
    frameworks: &'a mut Frameworks,
    log: &'a mut Log,
    path: &'a Path,
    time_us: i64,
) -> impl FnMut(Position, Line<'_>) + 'a {
    move |position, line| {
        let facts = match line {
            Line::Text(text) => frameworks.parse(log, text).map_err(|error| error.to_string()),
            Line::TooLong => Err(format!("longer than {MAX_LINE} bytes")),
        };
        match facts {
            Ok(facts) => facts.into_iter().for_each(|fact| sink(time_us, fact)),
            Err(cause) => sink(time_us, problem(stage::LINE, format!("{}, {position}", path.display()), cause)),
        }
    }
}

fn problem(stage: &str, place: String, cause: String) -> Fact {
    Fact::Problem(Problem { stage: stage.to_owned(), place, cause })
}
