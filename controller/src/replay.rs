//! Recordings, played into a forecaster: all at once, or step by step.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hadoopwatch_proto::recording::{self, Entry, Reader};
use hadoopwatch_proto::{Fact, Question};

use crate::forecast::{Forecaster, RETAIN};
use crate::question::local;

/// A time this far past a recording's last event is still within it.
const TAIL_US: i64 = 60_000_000;
const EXPIRE_EVERY_US: i64 = 300_000_000;

/// A recording or a trace, with its name for messages.
pub struct Input {
    pub name: String,
    pub content: Box<dyn BufRead>,
}

impl Input {
    /// `-` is stdin.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        if name == "-" {
            return Ok(Self { name: "stdin".to_owned(), content: Box::new(BufReader::new(io::stdin())) });
        }
        Ok(Self { content: Box::new(BufReader::new(File::open(path).context(name.clone())?)), name })
    }

    /// Gives each entry. A damaged line is named on stderr and passed over.
    pub fn replay(self, each: &mut impl FnMut(Entry)) -> Result<()> {
        for entry in Reader::new(self.content) {
            match entry {
                Ok(entry) => each(entry),
                Err(error @ recording::Error::Line(..)) => {
                    eprintln!("warning: {}: {}; the line is left out", self.name, error.to_string().escape_debug());
                }
                Err(error) => return Err(error).context(self.name),
            }
        }
        Ok(())
    }
}

/// Adds to an empty forecaster all that the recordings say, or what a controller knew of it at the question's time.
/// Jobs that ended more than `retain` before that time, or before its span, are let go on the way.
pub fn fill(
    inputs: Vec<Input>,
    question: &Question,
    mut forecaster: Forecaster,
    retain: Duration,
) -> Result<Forecaster> {
    let (at_us, horizon_us) = (question.at_us, question.at_us.into_iter().chain(question.since_us).min());
    let (mut first_us, mut last_us, mut expired_us) = (i64::MAX, i64::MIN, i64::MIN);
    let mut handle = |entry: Entry| {
        first_us = first_us.min(if is_timeless(&entry) { i64::MAX } else { entry.received_us });
        last_us = last_us.max(entry.received_us);
        if at_us.is_none_or(|at_us| entry.received_us <= at_us) {
            forecaster.handle(&entry);
        }
        if horizon_us > Some(entry.received_us) && entry.received_us.saturating_sub(expired_us) > EXPIRE_EVERY_US {
            expired_us = entry.received_us;
            forecaster.expire(expired_us, retain);
        }
    };
    inputs.into_iter().try_for_each(|input| input.replay(&mut handle))?;
    if let Some(at_us) = at_us {
        require_within(&(first_us..=last_us), at_us)?;
        forecaster.expire(at_us, retain);
    }
    Ok(forecaster)
}

/// Every segment repeats these, however old they are, so they do not say when it begins.
fn is_timeless(entry: &Entry) -> bool {
    matches!(entry.event.fact, Some(Fact::Node(_) | Fact::Rack(_)))
}

fn require_within(span: &RangeInclusive<i64>, time_us: i64) -> Result<()> {
    if span.is_empty() {
        bail!("the recording has no events");
    } else if !(*span.start()..=span.end().saturating_add(TAIL_US)).contains(&time_us) {
        // Rounded so that both ends can be asked for.
        let [from, to] = [span.start().saturating_add(999_999), *span.end()].map(local);
        bail!("the recording is from {from} to {to}, and has nothing at {}", local(time_us));
    }
    Ok(())
}

/// Holds every entry, in order, so that it can go to any time.
pub struct Playback {
    entries: Vec<Entry>,
    played: usize,
    pub forecaster: Forecaster,
}

impl Playback {
    /// It stands at `at_us`, or at its first event.
    pub fn new(inputs: Vec<Input>, at_us: Option<i64>) -> Result<Self> {
        let mut entries = Vec::new();
        inputs.into_iter().try_for_each(|input| input.replay(&mut |entry| entries.push(entry)))?;
        entries.sort_by_key(|entry| entry.received_us);
        let mut playback = Self { entries, played: 0, forecaster: Forecaster::default() };
        let at_us = at_us.unwrap_or(*playback.span().start());
        require_within(&playback.span(), at_us)?;
        playback.go_to(at_us);
        Ok(playback)
    }

    /// Goes no further than either end.
    pub fn go_to(&mut self, time_us: i64) {
        let time_us = time_us.min(*self.span().end()).max(*self.span().start());
        if time_us < self.forecaster.now_us() {
            (self.played, self.forecaster) = (0, Forecaster::default());
        }
        let due = self.entries.partition_point(|entry| entry.received_us <= time_us).max(self.played);
        self.entries[self.played..due].iter().for_each(|entry| self.forecaster.handle(entry));
        self.played = due;
        self.forecaster.expire(time_us, RETAIN);
    }

    /// When the next event comes, if there is one.
    pub fn next_us(&self) -> Option<i64> {
        self.entries.get(self.played).map(|entry| entry.received_us)
    }

    fn span(&self) -> RangeInclusive<i64> {
        let time_us = |entry: &Entry| entry.received_us;
        self.entries.iter().find(|entry| !is_timeless(entry)).map_or(i64::MAX, time_us)
            ..=self.entries.last().map_or(i64::MIN, time_us)
    }
}
