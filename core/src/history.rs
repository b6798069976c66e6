//! What finished transfers teach about later ones, as it changed over time.
//!
//! An estimate is read at the time at which it was needed, so a past forecast uses only what was known then. The history
//! outlives the jobs that it was learnt from. It is not charged to the budget, and has limits of its own instead.

use std::hash::Hasher;
use std::sync::Arc;

use fnv::FnvHasher;
use rustc_hash::FxHashMap;

use crate::tables::SharedMap;
use crate::units::Micros;

/// This is the weight of a new sample in a moving average, as in the paper.
const ALPHA: f64 = 0.25;
/// A range reaches this many mean deviations to each side of an average, and at least this share of it.
const DEVIATIONS: f64 = 3.0;
const LEAST_MARGIN: f64 = 0.1;
/// One sample shows no deviation, so it is given this share of itself.
const FIRST_DEVIATION: f64 = 1.0 / 6.0;
/// Past this many topics, those that have had no sample for the longest are forgotten.
const MAX_TOPICS: usize = 10_000;
/// Past this many samples, old ones go even if a job in memory was estimated from them.
const MAX_SAMPLES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// The bytes that a DataNode sends for a record reader's overrun.
    Overrun,
    /// The size of a full block. The last one counts, since that size is a setting and has no noise.
    FullBlock,
    /// The size or the selectivity of like writers or readers. The number is a hash of what they have in common.
    Series(u64),
}

/// What some samples suggest of the next one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guess {
    pub average: f64,
    /// This is the moving average of how far each sample was from the average before it.
    pub deviation: f64,
}

/// The last state of one topic, which is all that a restarted controller needs of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Learnt {
    pub topic: Topic,
    /// When its last sample came.
    pub time: Micros,
    pub guess: Guess,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// From when the controller has known it.
    pub time: Micros,
    pub value: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lesson {
    pub topic: Topic,
    pub sample: Sample,
}

/// Samples in the order of their times, each with the moving average up to it.
#[derive(Clone, Debug, Default)]
pub struct Timeline(Vec<Point>);

#[derive(Clone, Copy, Debug)]
struct Point {
    sample: Sample,
    guess: Guess,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    timelines: SharedMap<Topic, Arc<Timeline>>,
}

/// The samples that are to be taken out of each topic, and those that are to be put in.
#[derive(Default)]
pub struct Revision(FxHashMap<Topic, Edit>);

#[derive(Default)]
struct Edit {
    withdrawn: Vec<Sample>,
    added: Vec<Sample>,
}

impl Topic {
    /// Names a series by some words. Topics are stored, so the same words must give the same number in every release.
    pub(crate) fn series(words: &[&str]) -> Self {
        let mut hasher = FnvHasher::default();
        for word in words {
            hasher.write(word.as_bytes());
            // No text has this byte.
            hasher.write(&[0xff]);
        }
        Self::Series(hasher.finish())
    }
}

impl Guess {
    pub(crate) fn low(self) -> f64 {
        (self.average - self.margin()).max(0.0)
    }

    pub(crate) fn high(self) -> f64 {
        self.average + self.margin()
    }

    fn margin(self) -> f64 {
        (DEVIATIONS * self.deviation).max(LEAST_MARGIN * self.average)
    }

    fn first(value: f64) -> Self {
        Self { average: value, deviation: FIRST_DEVIATION * value }
    }

    fn after(self, value: f64) -> Self {
        Self {
            average: ALPHA * value + (1.0 - ALPHA) * self.average,
            deviation: ALPHA * (value - self.average).abs() + (1.0 - ALPHA) * self.deviation,
        }
    }
}

impl Sample {
    fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.time.cmp(&other.time).then(self.value.total_cmp(&other.value))
    }
}

impl Timeline {
    pub fn of(samples: Vec<Sample>) -> Self {
        let mut timeline = Self::default();
        timeline.edit(Edit { withdrawn: Vec::new(), added: samples });
        timeline
    }

    pub fn guess_at(&self, time: Micros) -> Option<Guess> {
        self.point_at(time).map(|point| point.guess)
    }

    fn point_at(&self, time: Micros) -> Option<&Point> {
        self.0[..self.0.partition_point(|point| point.sample.time <= time)].last()
    }

    /// Only the part from the earliest change on is touched, which is nearly always the last few samples.
    fn edit(&mut self, mut edit: Edit) {
        let Some(from) = edit.earliest() else { return };
        let kept = self.0.partition_point(|point| point.sample.time < from);
        let mut samples = edit.added;
        samples.extend(self.0.drain(kept..).map(|point| point.sample));
        samples.sort_by(Sample::order);
        edit.withdrawn.sort_by(Sample::order);
        let mut withdrawn = edit.withdrawn.iter().peekable();
        for sample in samples {
            while withdrawn.next_if(|gone| gone.order(&sample).is_lt()).is_some() {}
            if withdrawn.next_if(|gone| gone.order(&sample).is_eq()).is_some() {
                continue;
            }
            // The first sample stands alone, since what came before it was only a guess.
            let guess = self.0.last().map_or(Guess::first(sample.value), |last| last.guess.after(sample.value));
            self.0.push(Point { sample, guess });
        }
    }

    /// Gives the number of samples that no estimate at or after a time needs.
    fn obsolete_at(&self, time: Micros) -> usize {
        self.0.partition_point(|point| point.sample.time < time).saturating_sub(1)
    }
}

impl Edit {
    fn earliest(&self) -> Option<Micros> {
        self.withdrawn.iter().chain(&self.added).map(|sample| sample.time).min()
    }
}

impl Revision {
    /// Notes that one part of the cluster, which taught the `old` lessons, now teaches the `new` ones.
    ///
    /// What was learnt up to the `horizon` is settled. The facts behind it are being forgotten, which must not unteach it.
    pub fn replace(&mut self, old: &[Lesson], new: &[Lesson], horizon: Micros) {
        // Both lists are sorted.
        let mut old = old.iter().filter(|lesson| lesson.sample.time > horizon).peekable();
        for lesson in new.iter().filter(|lesson| lesson.sample.time > horizon) {
            while let Some(gone) = old.next_if(|known| known.order(lesson).is_lt()) {
                self.edit(gone).withdrawn.push(gone.sample);
            }
            if old.next_if(|known| known.order(lesson).is_eq()).is_none() {
                self.edit(lesson).added.push(lesson.sample);
            }
        }
        for gone in old {
            self.edit(gone).withdrawn.push(gone.sample);
        }
    }

    fn edit(&mut self, lesson: &Lesson) -> &mut Edit {
        self.0.entry(lesson.topic.clone()).or_default()
    }
}

impl Lesson {
    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.sample.order(&other.sample).then_with(|| self.topic.cmp(&other.topic))
    }
}

impl History {
    /// Makes a history that goes on from what an earlier one had learnt.
    pub fn resume(learnt: impl IntoIterator<Item = Learnt>) -> Self {
        let mut history = Self::default();
        for Learnt { topic, time, guess } in learnt.into_iter().take(MAX_TOPICS) {
            let point = Point { sample: Sample { time, value: guess.average }, guess };
            history.timelines.insert(topic, Arc::new(Timeline(vec![point])));
        }
        history
    }

    /// Gives the last state of each topic, with the most recent first.
    pub fn learnt(&self) -> Vec<Learnt> {
        let mut learnt = Vec::new();
        for (topic, timeline) in &self.timelines {
            if let (Some(last), Some(guess)) = (timeline.0.last(), self.guess(topic, Micros::MAX)) {
                learnt.push(Learnt { topic: topic.clone(), time: last.sample.time, guess });
            }
        }
        learnt.sort_by(|one, other| (other.time, &one.topic).cmp(&(one.time, &other.topic)));
        learnt
    }

    pub fn guess(&self, topic: &Topic, time: Micros) -> Option<Guess> {
        let point = self.timelines.get(topic)?.point_at(time)?;
        Some(if *topic == Topic::FullBlock {
            Guess { average: point.sample.value, deviation: 0.0 }
        } else {
            point.guess
        })
    }

    pub fn estimate(&self, topic: &Topic, time: Micros) -> Option<f64> {
        self.guess(topic, time).map(|guess| guess.average)
    }

    /// Applies a revision, and gives the earliest time from which some estimate may have changed.
    pub fn revise(&mut self, revision: Revision) -> Option<Micros> {
        let earliest = revision.0.values().filter_map(Edit::earliest).min();
        for (topic, edit) in revision.0 {
            Arc::make_mut(self.timelines.entry(topic).or_default()).edit(edit);
        }
        earliest
    }

    /// Forgets what no estimate at or after `needed_from` rests on. Tells whether it has had to forget more than that.
    pub fn forget(&mut self, needed_from: Micros, horizon: Micros) -> bool {
        self.forget_before(needed_from);
        let has_too_many_samples =
            self.timelines.values().map(|timeline| timeline.0.len()).sum::<usize>() > MAX_SAMPLES;
        if has_too_many_samples {
            self.forget_before(horizon);
        }
        let has_too_many_topics = self.timelines.len() > MAX_TOPICS;
        if has_too_many_topics {
            let last_time = |timeline: &Timeline| timeline.0.last().map(|point| point.sample.time);
            let mut topics: Vec<_> =
                self.timelines.iter().map(|(topic, line)| (last_time(line), topic.clone())).collect();
            topics.sort();
            // A tenth more goes, so that this is seldom needed.
            for (_, topic) in &topics[..topics.len() - MAX_TOPICS * 9 / 10] {
                self.timelines.remove(topic);
            }
        }
        has_too_many_samples || has_too_many_topics
    }

    fn forget_before(&mut self, time: Micros) {
        let stale = self.timelines.iter().filter(|(_, timeline)| timeline.obsolete_at(time) > 0);
        for topic in stale.map(|(topic, _)| topic.clone()).collect::<Vec<_>>() {
            if let Some(timeline) = self.timelines.get_mut(&topic) {
                *timeline = Arc::new(Timeline(timeline.0[timeline.obsolete_at(time)..].to_vec()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn lessons() -> impl Strategy<Value = Vec<Lesson>> {
        let lesson = (0..9i64, 1..4u8).prop_map(|(time, value)| Lesson {
            topic: Topic::Overrun,
            sample: Sample { time: Micros(time), value: value.into() },
        });
        prop::collection::vec(lesson, 0..6).prop_map(|mut lessons| {
            lessons.sort_by(Lesson::order);
            lessons
        })
    }

    #[test]
    fn a_series_has_the_number_that_stored_estimates_know_it_by() {
        assert_eq!(Topic::series(&["files", "jar"]), Topic::Series(0x381d_15ff_c3c8_c3af));
        assert_ne!(Topic::series(&["files", "jar"]), Topic::series(&["filesj", "ar"]));
    }

    proptest! {
        #[test]
        fn a_resumed_history_goes_on_as_the_first_would_have(earlier in lessons(), later in lessons()) {
            let teach = |history: &mut History, lessons: &[Lesson]| {
                let mut revision = Revision::default();
                revision.replace(&[], lessons, Micros::MIN);
                history.revise(revision);
            };
            let mut first = History::default();
            teach(&mut first, &earlier);
            let mut resumed = History::resume(first.learnt());
            let mut later = later;
            for lesson in &mut later {
                lesson.sample.time.0 += 10;
            }
            teach(&mut first, &later);
            teach(&mut resumed, &later);
            prop_assert_eq!(resumed.learnt(), first.learnt());
        }

        #[test]
        fn revising_gives_what_the_last_lessons_alone_would(steps in prop::collection::vec((0..3usize, lessons()), 0..9)) {
            let mut history = History::default();
            let mut taught = vec![Vec::new(); 3];
            for (teacher, lessons) in steps {
                let mut revision = Revision::default();
                revision.replace(&taught[teacher], &lessons, Micros::MIN);
                history.revise(revision);
                taught[teacher] = lessons;
            }
            let fresh = Timeline::of(taught.concat().iter().map(|lesson| lesson.sample).collect());
            for time in (0..10).map(Micros) {
                prop_assert_eq!(history.guess(&Topic::Overrun, time), fresh.guess_at(time));
            }
            history.forget(Micros(5), Micros(5));
            for time in (5..10).map(Micros) {
                prop_assert_eq!(history.guess(&Topic::Overrun, time), fresh.guess_at(time));
            }
        }
    }
}
