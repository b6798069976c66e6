//! Adds flows up into totals.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::score::{Accuracy, LeadCount, Score};
use super::sum::{Amounts, Sum};
use crate::flow::{Class, Flow, Kind, Remark, State};
use crate::hosts::{Lookup, METER_STEP};
use crate::ids::{Host, Name};
use crate::units::{Bytes, Micros};

/// All that the summing views need to know of some flows.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub sums: Box<[Sum]>,
    /// What each host has sent to others, and when. It is set against what the hosts' interfaces count.
    pub sendings: Box<[Sending]>,
    scores: Box<[KindScore]>,
}

#[derive(Clone, Debug)]
struct KindScore {
    kind: Kind,
    score: Score,
    leads: Box<[LeadCount]>,
}

/// Some remote flows from one host that began at about the same time.
#[derive(Clone, Debug)]
pub struct Sending {
    pub host: Host,
    pub when: When,
    pub sent: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum When {
    /// The first and the last of the flows began at the ends of this span.
    Within(RangeInclusive<Micros>),
    /// The flows have no time of their own.
    Untimed,
    /// The flows are in a bundle of a running shuffle, whose times are not kept.
    Throughout,
}

impl When {
    #[inline]
    pub fn of(flow: &Flow<'_>) -> Self {
        match flow.time() {
            Some(time) => Self::Within(time..=time),
            None if flow.remark == Some(Remark::Summed) => Self::Throughout,
            None => Self::Untimed,
        }
    }
}

impl Totals {
    /// Adds these flows' scores to the accuracy of each kind, in the order of [`Kind::ALL`].
    pub fn add_scores_to(&self, accuracies: &mut [Accuracy; 4]) {
        for own in &self.scores {
            let accuracy = &mut accuracies[own.kind as usize];
            accuracy.score.merge(&own.score);
            for count in &own.leads {
                accuracy.leads.add_count(*count);
            }
        }
    }
}

/// Totals in the making.
#[derive(Default)]
pub struct Tally<'a> {
    sums: FxHashMap<SumKey<'a>, Amounts>,
    sendings: FxHashMap<SendingKey<'a>, Sending>,
    accuracies: [Accuracy; 4],
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct SumKey<'a> {
    src_host: Option<&'a Host>,
    dst_host: Option<&'a Host>,
    kind: Kind,
    state: State,
    class: Class,
    is_observed: bool,
    is_relayed: bool,
    is_counted: bool,
    user: Option<&'a str>,
}

impl std::hash::Hash for SumKey<'_> {
    /// Nearly all keys differ in their hosts or their state, and a large shuffle spends its time here.
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        for host in [self.src_host, self.dst_host].into_iter().flatten() {
            host.hash(hasher);
        }
        hasher.write_u8(self.state as u8);
    }
}

#[derive(PartialEq, Eq, Hash)]
struct SendingKey<'a> {
    host: &'a Host,
    /// The number of the meter's step in which a shuffle's flows began, or the time at which any other did. The two ends of
    /// the range stand for flows with no time.
    step: i64,
}

impl<'a> Tally<'a> {
    #[inline]
    pub fn add(&mut self, flow: &Flow<'a>, lookup: &Lookup<'_>) {
        let key = SumKey {
            src_host: flow.src_host,
            dst_host: flow.dst_host,
            kind: flow.kind,
            state: flow.state,
            class: flow.class(),
            is_observed: flow.observed.is_some(),
            is_relayed: flow.is_relayed(),
            is_counted: flow.is_counted,
            user: flow.user.filter(|_| flow.job.is_none()),
        };
        let amounts = Amounts::of(flow);
        *self.sums.entry(key).or_default() += amounts;

        if !amounts.sent.is_zero()
            && flow.is_local() != Some(true)
            && let Some(host) = flow.src_host
        {
            self.add_sending(host, flow, amounts.sent);
        }
        if Score::takes(flow) {
            let accuracy = &mut self.accuracies[flow.kind as usize];
            if let Some(lead) = accuracy.score.add(flow, |host| lookup.observes(host)) {
                accuracy.leads.add(lead);
            }
        }
    }

    #[inline]
    fn add_sending(&mut self, host: &'a Host, flow: &Flow<'a>, sent: Bytes) {
        let when = When::of(flow);
        let step = match &when {
            When::Within(span) if flow.kind == Kind::Shuffle => span.start().step(METER_STEP),
            // Flows to and from HDFS are few, and costly to derive again, so each keeps its own time.
            When::Within(span) => span.start().0,
            When::Untimed => i64::MIN,
            When::Throughout => i64::MAX,
        };
        let new = || Sending { host: host.clone(), when: when.clone(), sent: Bytes::ZERO };
        let sending = self.sendings.entry(SendingKey { host, step }).or_insert_with(new);
        sending.sent += sent;
        if let (When::Within(known), When::Within(span)) = (&mut sending.when, when) {
            *known = *known.start().min(span.start())..=*known.end().max(span.end());
        }
    }

    pub fn finish(self) -> Totals {
        let sums = self.sums.into_iter().map(|(key, amounts)| Sum {
            kind: key.kind,
            state: key.state,
            class: key.class,
            is_observed: key.is_observed,
            is_relayed: key.is_relayed,
            is_counted: key.is_counted,
            user: key.user.map(Name::new),
            src_host: key.src_host.cloned(),
            dst_host: key.dst_host.cloned(),
            amounts,
        });
        let mut scores = Vec::new();
        for (kind, accuracy) in Kind::ALL.into_iter().zip(self.accuracies) {
            if accuracy.score != Score::default() {
                scores.reserve_exact(1);
                scores.push(KindScore { kind, score: accuracy.score, leads: accuracy.leads.counts().collect() });
            }
        }
        Totals { sums: sums.collect(), sendings: self.sendings.into_values().collect(), scores: scores.into() }
    }
}
