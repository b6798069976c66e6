//! Finds the hosts and the paths that lose packets, by TCP's retransmissions.
//!
//! Every busy network loses some, so a path is only ever judged against others. A lossy host spoils all of its paths, and one
//! path of each other host. So a host is blamed if most of its paths are bad, against those that it has no part in.

use std::collections::BTreeMap;

use hadoopwatch_core::traffic::Delivery;
use hadoopwatch_core::{Host, Micros};
use rustc_hash::FxHashMap;

use crate::views::Scope;

/// Without `--since`, only this much of the past counts, so that a link that has been mended is soon cleared.
const WINDOW: Micros = Micros::seconds(300);
/// A path that has sent fewer segments says nothing.
const TELLING_SEGMENTS: u64 = 1000;
/// A path is bad if it has retransmitted at least this share of its segments, and so many times as much as its like.
const LEAST_LOSS: f64 = 0.01;
const TIMES_USUAL: f64 = 4.0;
/// A host is judged on at least this many paths, since one alone could be the other end's fault.
const LEAST_PATHS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Ok,
    Lossy,
}

/// One host sends to another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Route<'a> {
    pub src: &'a Host,
    pub dst: &'a Host,
}

/// The verdicts on a whole cluster. Where there is too little to go by, there is none.
#[derive(Default)]
pub(crate) struct Losses<'a> {
    pub deliveries: BTreeMap<Route<'a>, Delivery>,
    pub routes: BTreeMap<Route<'a>, Verdict>,
    pub senders: FxHashMap<&'a Host, Verdict>,
    pub receivers: FxHashMap<&'a Host, Verdict>,
}

/// The telling paths within the cluster, from the one that loses least.
struct Ranking<'a> {
    paths: Vec<(Route<'a>, f64)>,
    /// Each host's places in that list, at either end.
    places: FxHashMap<&'a Host, Vec<usize>>,
}

impl<'a> Losses<'a> {
    pub fn of(scope: &Scope<'a>) -> Self {
        let snapshot = scope.snapshot();
        let mut span = scope.asked_span();
        if scope.question.since_us.is_none() {
            span.start = span.end.min(snapshot.now()) - WINDOW;
        }
        let mut losses = Self::default();
        // What lies beyond the cluster has other links and distances, and is nobody's like.
        for path in snapshot.paths(&span).into_iter().filter(|path| !path.is_outside) {
            *losses.deliveries.entry(Route { src: path.src, dst: path.dst }).or_default() += path.delivery;
        }

        let ranking = Ranking::of(&losses.deliveries);
        if let Some(usual) = ranking.median_without(&[]).filter(|_| ranking.paths.len() > LEAST_PATHS) {
            losses.routes.extend(ranking.paths.iter().map(|(route, loss)| (*route, verdict(*loss, usual))));
        }
        for host in ranking.places.keys() {
            losses.senders.extend(ranking.judge(host, |route| route.src == *host).map(|verdict| (*host, verdict)));
            losses.receivers.extend(ranking.judge(host, |route| route.dst == *host).map(|verdict| (*host, verdict)));
        }
        losses
    }
}

impl<'a> Ranking<'a> {
    fn of(deliveries: &BTreeMap<Route<'a>, Delivery>) -> Self {
        let mut paths = Vec::new();
        for (route, delivery) in deliveries.iter().filter(|(_, delivery)| delivery.segments >= TELLING_SEGMENTS) {
            paths.extend(delivery.loss().map(|loss| (*route, loss)));
        }
        paths.sort_by(|(_, one), (_, other)| one.total_cmp(other));
        let mut places: FxHashMap<&Host, Vec<usize>> = FxHashMap::default();
        for (place, (route, _)) in paths.iter().enumerate() {
            places.entry(route.src).or_default().push(place);
            places.entry(route.dst).or_default().push(place);
        }
        Self { paths, places }
    }

    /// Judges some of a host's paths by their lower median, so that more than half of them must be bad.
    fn judge(&self, host: &Host, is_picked: impl Fn(&Route<'a>) -> bool) -> Option<Verdict> {
        let places = self.places.get(host)?;
        let own = places.iter().map(|place| self.paths[*place]);
        let own: Vec<f64> = own.filter(|(route, _)| is_picked(route)).map(|(_, loss)| loss).collect();
        if own.len() < LEAST_PATHS {
            return None;
        }
        Some(verdict(own[(own.len() - 1) / 2], self.median_without(places)?))
    }

    /// Gives the lower median loss of the paths that are not in some places, which must be in order.
    fn median_without(&self, left_out: &[usize]) -> Option<f64> {
        let mut place = (self.paths.len() - left_out.len()).checked_sub(1)? / 2;
        for skipped in left_out {
            place += usize::from(*skipped <= place);
        }
        Some(self.paths[place].1)
    }
}

fn verdict(loss: f64, usual: f64) -> Verdict {
    if loss >= LEAST_LOSS && loss >= TIMES_USUAL * usual { Verdict::Lossy } else { Verdict::Ok }
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Lossy => "lossy",
        }
    }
}
