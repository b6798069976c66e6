//! Our own policy. A job ends with its last flow, so it orders whole jobs, by all that they are forecast to send.
//! Within a job, what would hold the job up goes first, and then the coflow that is nearest its end.

mod classes;
mod order;

use std::collections::BTreeMap;
use std::ops::Range;

use self::classes::Levels;
use super::aging::Aging;
use super::routing::{Burden, Router};
use super::{Coflow, Fabric, Policy, Ports, Tally};

/// A starved job's weight doubles each period. That is this many times its time alone, and at least these seconds.
const AGING: (f64, f64) = (4.0, 30.0);
/// A receiver holds its job up if it will be busy for this much of the time until the job's end.
const CRITICAL: f64 = 0.9;

#[derive(Default)]
pub struct Foresight {
    aging: Aging,
}

struct Job {
    coflows: Vec<usize>,
    /// All that is forecast, placed or not.
    ports: Ports,
    boost: i32,
}

/// Flows that get one class.
#[derive(Default)]
struct Group {
    /// Each is a coflow, and its flows into one host.
    parts: Vec<(usize, Range<usize>)>,
    ports: Ports,
}

impl Policy for Foresight {
    fn decide(&mut self, fabric: &Fabric, coflows: &mut [Coflow], now: f64) {
        let mut tally = Tally::new(fabric);
        let jobs = self.jobs(fabric, coflows, &mut tally, now);
        let order = order::of(&jobs.iter().map(|job| (&job.ports, 2f64.powi(job.boost))).collect::<Vec<_>>(), fabric);
        let needs_routes = |coflow: &Coflow| coflow.flows.iter().any(|flow| flow.is_movable() && fabric.crosses(flow));
        let mut router = (fabric.is_routed && coflows.iter().any(needs_routes)).then(|| Router::new(fabric));
        let (mut levels, mut busy) = (Levels::new(fabric), vec![0.0; fabric.rates.len()]);
        for (place, job) in order.iter().map(|at| &jobs[*at]).enumerate() {
            job.ports.0.iter().for_each(|(port, seconds)| busy[*port] += seconds);
            let end = job.ports.0.iter().fold(0.0, |end: f64, (port, _)| end.max(busy[*port]));
            let (critical, rest) = groups(job, coflows, |port| busy[port] >= CRITICAL * end, &mut tally);
            levels.next_job(jobs.len() - place - 1);
            for group in [&critical].into_iter().chain(&rest) {
                let class = levels.class(&group.ports);
                for (coflow, range) in &group.parts {
                    coflows[*coflow].flows[range.clone()].iter_mut().for_each(|flow| flow.class = class);
                }
            }
            if let Some(router) = &mut router {
                let mut by_urgency = job.coflows.clone();
                by_urgency.sort_by_cached_key(|at| coflows[*at].flows.iter().map(|flow| flow.class).min());
                by_urgency.into_iter().for_each(|at| route(router, &mut coflows[at]));
            }
            let alone = job.ports.bottleneck();
            let aged = if job.boost > 0 { ", and has been starved" } else { "" };
            let reason = format!("its job is {} of {}, with {alone:.2} s to send{aged}", place + 1, jobs.len());
            job.coflows.iter().for_each(|at| coflows[*at].reason.clone_from(&reason));
            for parts in critical.parts.chunk_by(|one, next| one.0 == next.0) {
                coflows[parts[0].0].reason.push_str("; it holds the job up");
            }
        }
    }
}

impl Foresight {
    fn jobs(&mut self, fabric: &Fabric, coflows: &[Coflow], tally: &mut Tally<'_>, now: f64) -> Vec<Job> {
        let mut members: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        coflows.iter().enumerate().for_each(|(at, coflow)| members.entry(coflow.job).or_default().push(at));
        let spread = fabric.even_spread();
        let job = |(id, members): (u64, Vec<usize>)| {
            let own = || members.iter().map(|at| &coflows[*at]);
            let running = || own().flat_map(|coflow| &coflow.flows).filter(|flow| flow.has_started);
            running().for_each(|flow| tally.add_flow(flow));
            let (running_seconds, running_bytes) = (tally.bottleneck(), running().map(|flow| flow.left).sum::<f64>());
            let is_metered = running_seconds > 0.0 && !own().any(|coflow| coflow.is_unmetered);
            let rate_alone = if is_metered { running_bytes / running_seconds } else { 0.0 };
            own()
                .flat_map(|coflow| &coflow.flows)
                .filter(|flow| !flow.has_started)
                .for_each(|flow| tally.add_flow(flow));
            let (sent, unplaced): (f64, f64) = (own().map(|one| one.sent).sum(), own().map(|one| one.unplaced).sum());
            if unplaced > 0.0 {
                spread.iter().for_each(|(port, part)| tally.add(*port, unplaced * part));
            }
            let ports = tally.take();
            let period = (AGING.0 * ports.bottleneck()).max(AGING.1);
            Job { coflows: members, ports, boost: self.aging.boost(id, sent, rate_alone, period, now) }
        };
        let jobs = members.into_iter().map(job).collect();
        self.aging.sweep(now);
        jobs
    }
}

/// The job's flows into critical ports, and then what is left of each coflow, the shortest first.
fn groups(
    job: &Job,
    coflows: &[Coflow],
    is_critical: impl Fn(usize) -> bool,
    tally: &mut Tally<'_>,
) -> (Group, Vec<Group>) {
    let (mut critical, mut rest) = (Group::default(), Vec::new());
    for &coflow in &job.coflows {
        let (mut start, mut own) = (0, Group::default());
        for flows in coflows[coflow].flows.chunk_by(|one, next| one.dst == next.dst) {
            let group = if is_critical(Fabric::receiving(flows[0].dst)) { &mut critical } else { &mut own };
            group.parts.push((coflow, start..start + flows.len()));
            start += flows.len();
        }
        rest.push(own);
    }
    for group in rest.iter_mut().chain([&mut critical]) {
        for (coflow, range) in &group.parts {
            tally.add_flows(&coflows[*coflow].flows[range.clone()]);
        }
        group.ports = tally.take();
    }
    // Positive floats are ordered as their bits are.
    rest.sort_by_cached_key(|group| group.ports.bottleneck().to_bits());
    (critical, rest)
}

/// Spreads a coflow over the spines, so that it can use them all. Ties go to the spine with the least that is more
/// urgent, since less urgent traffic will yield.
fn route(router: &mut Router<'_>, coflow: &mut Coflow) {
    router.next_coflow();
    let (coflow, flows) = (coflow.id, &mut coflow.flows);
    let (mut movable, fixed): (Vec<_>, Vec<_>) = flows.iter_mut().partition(|flow| flow.is_movable());
    fixed.iter().for_each(|flow| router.reserve(coflow, flow));
    movable.sort_by(|one, other| other.left.total_cmp(&one.left));
    for flow in movable {
        let volume = flow.left;
        let cost = |link: Burden| ((link.own_bytes + volume) / link.rate, (link.bytes + volume) / link.rate);
        router.place(coflow, flow, |links| {
            let [up, down] = links.map(cost);
            up.0.max(down.0) + up.1.max(down.1)
        });
    }
}
