//! Times that no policy can beat.

use std::collections::HashMap;

use super::{Planned, Workload};
use crate::optimizer::{Fabric, Flow, Tally};

/// The coflow's busiest port, and the seconds that it keeps it busy.
pub fn busiest(coflow: &Planned, fabric: &Fabric) -> (usize, f64) {
    let mut tally = Tally::new(fabric);
    for transfer in &coflow.transfers {
        fabric.ports(&transfer.ends(), |port| tally.add(port, transfer.bytes));
    }
    tally.take().0.into_iter().max_by(|one, other| one.1.total_cmp(&other.1)).unwrap_or_default()
}

/// The least time that it would take in an empty network: each port sends whatever is ready, without a pause.
pub fn alone(coflow: &Planned, fabric: &Fabric) -> f64 {
    let mut transfers: Vec<_> = coflow.transfers.iter().collect();
    transfers.sort_by(|one, other| one.ready.total_cmp(&other.ready));
    let (arrival, mut idle_from) = (coflow.arrival(), vec![0.0; fabric.rates.len()]);
    for transfer in transfers {
        fabric.ports(&transfer.ends(), |port| {
            idle_from[port] = (transfer.ready - arrival).max(idle_from[port]) + transfer.bytes / fabric.rates[port];
        });
    }
    idle_from.into_iter().fold(0.0, f64::max)
}

/// A bound on the sum of all coflows' times. Each is charged to its busiest port alone. Seen from one port, any
/// schedule is a single machine's, and there nothing beats the shortest remaining time first.
pub fn total(workload: &Workload, fabric: &Fabric) -> f64 {
    let mut ports: HashMap<usize, (Vec<(f64, f64)>, f64)> = HashMap::new();
    for coflow in &workload.coflows {
        let (port, seconds) = busiest(coflow, fabric);
        let (jobs, summed_alone) = ports.entry(port).or_default();
        jobs.push((coflow.arrival(), seconds));
        *summed_alone += alone(coflow, fabric);
    }
    let mut bounds: Vec<f64> = ports.into_values().map(|(jobs, alone)| shortest_first(jobs).max(alone)).collect();
    bounds.sort_by(f64::total_cmp);
    bounds.into_iter().sum()
}

/// The sum of the times from arrival to end. Each job is its arrival and its length.
fn shortest_first(mut jobs: Vec<(f64, f64)>) -> f64 {
    jobs.sort_by(|one, other| one.0.total_cmp(&other.0));
    // What the present jobs have left, the shortest last.
    let (mut present, mut now, mut sum) = (Vec::<f64>::new(), f64::NEG_INFINITY, 0.0);
    for (arrival, length) in jobs.into_iter().chain([(f64::INFINITY, 0.0)]) {
        while let Some(left) = present.pop() {
            let served = left.min(arrival - now);
            (now, sum) = (now + served, sum + served * (present.len() + 1) as f64);
            if served < left {
                present.push(left - served);
                break;
            }
        }
        now = arrival;
        present.insert(present.partition_point(|left| *left > length), length);
    }
    sum
}

impl super::Transfer {
    fn ends(&self) -> Flow {
        Flow { src: self.src, dst: self.dst, ..Flow::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_job_preempts_a_long_one() {
        assert_eq!(shortest_first(vec![(1.0, 2.0), (0.0, 10.0), (20.0, 1.0)]), 12.0 + 2.0 + 1.0);
    }
}
