//! Moves time from one event to the next.
//!
//! A round costs time for every flow, so flows that end close together share one. Each still ends at its own
//! moment, but the bandwidth that it frees lies idle until the round. That errs on the slow side.

use super::sharing::Sharing;
use super::{Transfer, Workload, bound};
use crate::optimizer::{Coflow, Fabric, Flow, Policy};

/// The longest that a freed share lies idle, as a part of its coflow's span: its time alone, or its age if greater.
const IDLE: f64 = 0.001;
/// With no event, the policy is still asked this often: as a part of the shortest span, and at least in seconds.
const REVIEW: (f64, f64) = (0.05, 0.1);

struct Engine<'a> {
    workload: &'a Workload,
    fabric: &'a Fabric,
    window: u32,
    now: f64,
    /// Every transfer, by its coflow and its place there, the next to be known last.
    unknown: Vec<(u32, u32)>,
    /// What the policy sees. A coflow's id is its place in the workload, and a flow's tag its place in that.
    coflows: Vec<Coflow>,
    /// By coflow: its arrival and time alone, its flows that have not started, and the last end of a flow.
    spans: Vec<(f64, f64)>,
    waiting: Vec<u32>,
    ends: Vec<f64>,
    /// By reducer.
    fetching: Vec<u32>,
    rates: Vec<f64>,
}

/// Gives each coflow's end. `window` is the fetches that a reducer has open at once.
pub fn run(workload: &Workload, fabric: &Fabric, window: Option<u32>, policy: &mut dyn Policy) -> Vec<f64> {
    let (mut engine, mut sharing) = (Engine::new(workload, fabric, window), Sharing::new(fabric));
    while !(engine.unknown.is_empty() && engine.coflows.is_empty()) {
        engine.learn();
        let next_start = engine.start();
        policy.decide(fabric, &mut engine.coflows, engine.now);
        engine.hash_the_rest();
        sharing.share(&engine.coflows, &mut engine.rates);
        let next_known = engine.unknown.last().map_or(f64::INFINITY, |next| engine.transfer(*next).known);
        engine.advance(next_known.min(next_start));
    }
    engine.ends
}

impl<'a> Engine<'a> {
    fn new(workload: &'a Workload, fabric: &'a Fabric, window: Option<u32>) -> Self {
        let all = workload.coflows.iter().flat_map(|coflow| &coflow.transfers);
        let reducers = all.filter_map(|transfer| transfer.reducer).max().map_or(0, |last| last as usize + 1);
        let mut unknown = Vec::new();
        for (at, coflow) in (0..).zip(&workload.coflows) {
            unknown.extend((0..coflow.transfers.len() as u32).map(|tag| (at, tag)));
        }
        let known = |(at, tag): &(u32, u32)| workload.coflows[*at as usize].transfers[*tag as usize].known;
        unknown.sort_by(|one, other| known(one).total_cmp(&known(other)));
        unknown.reverse();
        Self {
            workload,
            fabric,
            window: window.unwrap_or(u32::MAX),
            now: unknown.last().map_or(0.0, known),
            unknown,
            coflows: Vec::new(),
            spans: workload.coflows.iter().map(|one| (one.arrival(), bound::busiest(one, fabric).1)).collect(),
            waiting: vec![0; workload.coflows.len()],
            ends: vec![0.0; workload.coflows.len()],
            fetching: vec![0; reducers],
            rates: Vec::new(),
        }
    }

    fn transfer(&self, (coflow, tag): (u32, u32)) -> &'a Transfer {
        &self.workload.coflows[coflow as usize].transfers[tag as usize]
    }

    fn learn(&mut self) {
        let later = self.unknown.partition_point(|next| self.transfer(*next).known > self.now);
        let mut news = self.unknown.split_off(later);
        news.sort_unstable();
        for news in news.chunk_by(|one, next| one.0 == next.0) {
            let (id, planned) = (u64::from(news[0].0), &self.workload.coflows[news[0].0 as usize]);
            let at = self.coflows.iter().position(|coflow| coflow.id == id).unwrap_or_else(|| {
                let future_flows = planned.transfers.len() as u32;
                self.coflows.push(Coflow {
                    id,
                    job: planned.job,
                    arrival: self.now,
                    future_flows,
                    ..Coflow::default()
                });
                self.coflows.len() - 1
            });
            let coflow = &mut self.coflows[at];
            coflow.flows.extend(news.iter().map(|&(_, tag)| {
                let Transfer { src, dst, bytes, reducer, .. } = planned.transfers[tag as usize];
                let (reader, is_mouse) = (reducer.unwrap_or(!(id as u32)), bytes < self.fabric.mouse_bytes);
                Flow { tag, src, dst, reader, left: bytes, is_mouse, ..Flow::default() }
            }));
            coflow.flows.sort_by_key(|flow| flow.dst);
            coflow.future_flows -= news.len() as u32;
            self.waiting[id as usize] += news.len() as u32;
        }
    }

    /// Starts the flows that can, and says when the next will be ready.
    fn start(&mut self) -> f64 {
        let mut next = f64::INFINITY;
        for coflow in &mut self.coflows {
            let id = coflow.id as usize;
            if self.waiting[id] == 0 {
                continue;
            }
            for flow in coflow.flows.iter_mut().filter(|flow| !flow.has_started) {
                let transfer = &self.workload.coflows[id].transfers[flow.tag as usize];
                let fetching = transfer.reducer.map(|reducer| &mut self.fetching[reducer as usize]);
                if transfer.ready > self.now {
                    next = next.min(transfer.ready);
                } else if fetching.as_ref().is_none_or(|open| **open < self.window) {
                    fetching.into_iter().for_each(|open| *open += 1);
                    flow.has_started = true;
                    self.waiting[id] -= 1;
                }
            }
        }
        next
    }

    fn hash_the_rest(&mut self) {
        for coflow in self.coflows.iter_mut().filter(|_| self.fabric.has_leaves()) {
            let transfers = &self.workload.coflows[coflow.id as usize].transfers;
            for flow in coflow.flows.iter_mut().filter(|flow| flow.has_started && flow.spine.is_none()) {
                flow.spine = Some((transfers[flow.tag as usize].hash % u32::from(self.fabric.spines())) as u8);
            }
        }
    }

    /// Each coflow's flows, with their rates.
    fn rated(&self) -> impl Iterator<Item = (&Coflow, &[f64])> {
        self.coflows.iter().scan(&self.rates[..], |rest, coflow| Some((coflow, rest.split_off(..coflow.flows.len())?)))
    }

    /// The seconds until the next round, unless something arrives first.
    fn step(&self) -> f64 {
        let (mut latest, mut review) = (f64::INFINITY, f64::INFINITY);
        for (coflow, rates) in self.rated() {
            let first = soonest(coflow, rates).fold(f64::INFINITY, |first, end| if end < first { end } else { first });
            let (arrival, alone) = self.spans[coflow.id as usize];
            let span = alone.max(self.now - arrival);
            // Behind a window, flows are short for their coflow, and each end lets another start.
            let running = 1.0 - f64::from(self.waiting[coflow.id as usize]) / coflow.flows.len().max(1) as f64;
            if running > 0.0 && !rates.is_empty() {
                latest = latest.min(first + IDLE * span * running);
                review = review.min((REVIEW.0 * span).max(REVIEW.1));
            }
        }
        let ends = self.rated().flat_map(|(coflow, rates)| soonest(coflow, rates));
        let last = ends.fold(0.0, |last, end| if end <= latest && end > last { end } else { last });
        if latest.is_finite() { last.min(review) } else { review }
    }

    fn advance(&mut self, next_arrival: f64) {
        let step = self.step().min(next_arrival - self.now);
        let mut rates = self.rates.iter();
        for coflow in &mut self.coflows {
            let (id, before) = (coflow.id as usize, coflow.flows.len());
            let (transfers, mut sent) = (&self.workload.coflows[id].transfers, 0.0);
            coflow.flows.retain_mut(|flow| {
                let rate = rates.next().copied().unwrap_or(0.0);
                // With a margin for rounding, so that flows which end together are not a round apart.
                let is_over = rate * step * (1.0 + 1e-9) >= flow.left;
                let moved = if is_over { flow.left } else { rate * step };
                if is_over {
                    self.ends[id] = self.ends[id].max(self.now + flow.left / rate);
                    transfers[flow.tag as usize].reducer.into_iter().for_each(|at| self.fetching[at as usize] -= 1);
                }
                (sent, flow.left) = (sent + moved, flow.left - moved);
                !is_over
            });
            coflow.sent += sent;
            coflow.past_flows += (before - coflow.flows.len()) as u32;
        }
        self.coflows.retain(|coflow| !coflow.flows.is_empty() || coflow.future_flows > 0);
        self.now = if step == next_arrival - self.now { next_arrival } else { self.now + step };
    }
}

/// The seconds until each flow's end at its present rate.
fn soonest(coflow: &Coflow, rates: &[f64]) -> impl Iterator<Item = f64> {
    coflow.flows.iter().zip(rates).map(|(flow, rate)| flow.left / rate)
}
