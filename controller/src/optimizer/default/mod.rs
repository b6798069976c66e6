//! Our own policy. A job ends with its last flow, so it orders whole jobs, by all that they are forecast to send.
//! Within a job, what would hold the job up goes first, and then the reducer that is nearest its end.

mod classes;
mod order;

use std::collections::BTreeMap;
use std::ops::Range;

use self::classes::Levels;
use super::aging::Aging;
use super::routing::{Burden, Router};
use super::{Coflow, Fabric, Policy, Ports, Tally};

const AGING_SECONDS: f64 = 30.0;
/// A host holds its job up if it will be busy for this much of the time until the job's end.
const CRITICAL: f64 = 0.8;

pub struct Foresight {
    aging: Aging,
}

impl Default for Foresight {
    fn default() -> Self {
        Self { aging: Aging::new(AGING_SECONDS) }
    }
}

struct Job {
    coflows: Vec<usize>,
    /// All that is forecast, placed or not.
    ports: Ports,
    boost: i32,
}

/// A coflow's flows into one host. They get one class.
struct Group {
    coflow: usize,
    flows: Range<usize>,
    ports: Ports,
    alone: f64,
    /// When its host will have all that this job and earlier ones send it.
    drained: f64,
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
            let mut groups = groups(job, coflows, &busy, &mut tally);
            let is_critical = |group: &Group| group.drained >= CRITICAL * end;
            let urgency = |group: &Group| if is_critical(group) { -group.drained } else { 0.0 };
            groups
                .sort_by(|one, other| urgency(one).total_cmp(&urgency(other)).then(one.alone.total_cmp(&other.alone)));
            levels.next_job(jobs.len() - place - 1);
            for group in &groups {
                let class = levels.class(&group.ports, group.alone);
                let Coflow { id, flows, .. } = &mut coflows[group.coflow];
                let flows = &mut flows[group.flows.clone()];
                flows.iter_mut().for_each(|flow| flow.class = class);
                router.iter_mut().for_each(|router| route(router, *id, flows));
            }
            let alone = job.ports.bottleneck();
            let aged = if job.boost > 0 { ", and has been starved" } else { "" };
            let reason = format!("its job is {} of {}, with {alone:.2} s to send{aged}", place + 1, jobs.len());
            job.coflows.iter().for_each(|at| coflows[*at].reason.clone_from(&reason));
            for group in groups.iter().filter(|group| is_critical(group)) {
                coflows[group.coflow].reason = format!("{reason}; it holds the job up");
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
            let (mut sent, mut unplaced, mut link_rate) = (0.0, 0.0, 0.0);
            for coflow in members.iter().map(|at| &coflows[*at]) {
                tally.add_flows(&coflow.flows);
                (sent, unplaced) = (sent + coflow.sent, unplaced + coflow.unplaced);
                if let Some(flow) = coflow.flows.iter().find(|flow| flow.has_started && flow.left > 0.0) {
                    link_rate = fabric.rates[Fabric::sending(flow.src)];
                }
            }
            if unplaced > 0.0 {
                spread.iter().for_each(|(port, part)| tally.add(*port, unplaced * part));
            }
            Job { coflows: members, ports: tally.take(), boost: self.aging.boost(id, sent, link_rate, now) }
        };
        let jobs = members.into_iter().map(job).collect();
        self.aging.sweep(now);
        jobs
    }
}

fn groups(job: &Job, coflows: &[Coflow], busy: &[f64], tally: &mut Tally<'_>) -> Vec<Group> {
    let mut groups = Vec::new();
    for &coflow in &job.coflows {
        let mut start = 0;
        for flows in coflows[coflow].flows.chunk_by(|one, next| one.dst == next.dst) {
            let ports = tally.add_flows(flows).take();
            let (alone, drained) = (ports.bottleneck(), busy[Fabric::receiving(flows[0].dst)]);
            groups.push(Group { coflow, flows: start..start + flows.len(), ports, alone, drained });
            start += flows.len();
        }
    }
    groups
}

/// Spreads a group over the spines, so that it can use them all. Ties go to the spine with the least that is more
/// urgent, since less urgent traffic will yield.
fn route(router: &mut Router<'_>, coflow: u64, flows: &mut [super::Flow]) {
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
