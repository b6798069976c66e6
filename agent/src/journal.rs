//! The events that the agent keeps, so that a controller's state can be rebuilt after files are gone.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use hadoopwatch_proto::{Event, Fact, MAX_MESSAGE, Problem, stage};
use prost::Message;
use tokio::sync::watch;

use crate::identity::Identity;
use crate::metrics::Metrics;

/// Encoded bytes kept. Past this, the oldest events go.
pub const BUDGET: usize = 8 << 20;
const BATCH_BYTES: usize = 256 << 10;
/// A larger event would be refused, and would block the stream each time that it was sent again.
const MAX_EVENT: usize = MAX_MESSAGE - 16;
/// Problems are all counted, but only so many a minute are named.
const NAMED_PER_MINUTE: u32 = 20;

pub struct Journal {
    pages: Mutex<Pages>,
    budget: usize,
    metrics: Arc<Metrics>,
    pub grown: watch::Sender<()>,
}

pub struct Page {
    pub events: Vec<Event>,
    /// Events before these are gone, and this reader never had them.
    pub follows_gap: bool,
    pub has_more: bool,
}

struct Pages {
    identity: Identity,
    events: VecDeque<Bytes>,
    bytes: usize,
    /// The position of the oldest event kept.
    first: u64,
    /// Events before this position have gone to a controller.
    sent: u64,
    /// The current minute, and the problems named in it.
    named: (i64, u32),
}

impl Journal {
    pub fn new(identity: Identity, budget: usize, metrics: Arc<Metrics>) -> Self {
        let pages = Pages { identity, events: VecDeque::new(), bytes: 0, first: 0, sent: 0, named: (0, 0) };
        Self { pages: Mutex::new(pages), budget, metrics, grown: watch::Sender::new(()) }
    }

    pub fn append(&self, source_us: i64, fact: Fact) {
        let mut pages = self.pages();
        if let Fact::Problem(problem) = &fact {
            self.metrics.problems(&problem.stage).inc();
            if !pages.name(problem, source_us) {
                return;
            }
        }
        // The uplink announces the host's names, and a log can only repeat them.
        if matches!(fact, Fact::Node(_)) {
            return;
        }
        let encoded = Bytes::from(pages.identity.stamp(source_us, fact).encode_to_vec());
        if encoded.len() > MAX_EVENT {
            drop(pages);
            let cause = format!("{} bytes, and the limit is {MAX_EVENT}", encoded.len());
            let problem = Problem { stage: stage::JOURNAL.to_owned(), place: "an event".to_owned(), cause };
            return self.append(source_us, Fact::Problem(problem));
        }
        pages.bytes += encoded.len();
        pages.events.push_back(encoded);
        while pages.bytes > self.budget && pages.events.len() > 1 {
            pages.bytes -= pages.events.pop_front().map_or(0, |oldest| oldest.len());
            if pages.first >= pages.sent {
                self.metrics.problems(stage::JOURNAL).inc();
            }
            pages.first += 1;
        }
        self.metrics.events.inc();
        drop(pages);
        self.grown.send_replace(());
    }

    /// An event that is sent once and not kept.
    pub fn stamp(&self, source_us: i64, fact: Fact) -> Event {
        self.pages().identity.stamp(source_us, fact)
    }

    /// The next batch after `cursor`, which is moved past it.
    pub fn read(&self, cursor: &mut u64) -> Page {
        let mut pages = self.pages();
        let follows_gap = *cursor < pages.first;
        *cursor = pages.first.max(*cursor);
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for encoded in pages.events.range((*cursor - pages.first) as usize..) {
            if bytes > 0 && bytes + encoded.len() > BATCH_BYTES {
                break;
            }
            bytes += encoded.len();
            batch.extend(Event::decode(encoded.clone()));
            *cursor += 1;
        }
        pages.sent = pages.sent.max(*cursor);
        Page { events: batch, follows_gap, has_more: *cursor < pages.first + pages.events.len() as u64 }
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pages {
    /// Logs the problem, unless too many came this minute.
    fn name(&mut self, problem: &Problem, time_us: i64) -> bool {
        let minute = time_us / 60_000_000;
        self.named = (minute, if self.named.0 == minute { self.named.1.saturating_add(1) } else { 1 });
        let named = self.named.1 <= NAMED_PER_MINUTE;
        if named {
            tracing::warn!("{}: {}", problem.place.escape_debug(), problem.cause);
        }
        named
    }
}

#[cfg(test)]
mod tests {
    use hadoopwatch_proto::Job;
    use proptest::prelude::*;

    use super::*;

    fn journal(budget: usize) -> Journal {
        Journal::new(Identity::named("worker".into()), budget, Arc::new(Metrics::new().unwrap()))
    }

    #[test]
    fn a_flood_of_problems_is_counted_whole_and_named_in_part() {
        let journal = journal(BUDGET);
        (0..100).for_each(|_| {
            journal.append(0, Fact::Problem(Problem { stage: stage::LINE.into(), ..Problem::default() }));
        });
        assert_eq!(journal.metrics.problems(stage::LINE).get(), 100);
        assert_eq!(journal.read(&mut 0).events.len(), NAMED_PER_MINUTE as usize);
    }

    #[test]
    fn an_event_that_no_controller_would_take_is_counted_and_blocks_nothing() {
        let journal = journal(BUDGET);
        journal.append(0, Fact::Job(Job { job: "x".repeat(MAX_MESSAGE), ..Job::default() }));
        journal.append(0, Fact::Job(Job::default()));
        let facts: Vec<_> = journal.read(&mut 0).events.into_iter().filter_map(|event| event.fact).collect();
        assert!(matches!(&facts[..], [Fact::Problem(_), Fact::Job(_)]));
        assert_eq!(journal.metrics.problems(stage::JOURNAL).get(), 1);
    }

    proptest! {
        #[test]
        fn every_event_is_read_or_counted_as_lost(bursts in prop::collection::vec(0..20u64, 0..20)) {
            let (journal, mut cursor, mut read) = (journal(300), 0, 0);
            for &burst in &bursts {
                (0..burst).for_each(|_| journal.append(1, Fact::Job(Job::default())));
                read += journal.read(&mut cursor).events.len() as u64;
            }
            prop_assert_eq!(read + journal.metrics.problems(stage::JOURNAL).get(), bursts.iter().sum::<u64>());
        }
    }
}
