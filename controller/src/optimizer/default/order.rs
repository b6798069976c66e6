//! The order of jobs that has the least sum of weighted ends, as far as a local search finds.
//!
//! A job is taken to end when each of its ports has served it and the jobs before it.

use crate::optimizer::{Fabric, Ports};

/// Later jobs keep their first order, which bounds the time of a round.
const SEARCHED: usize = 24;

/// `jobs` has their ports and weights.
pub(super) fn of(jobs: &[(&Ports, f64)], fabric: &Fabric) -> Vec<usize> {
    let keys: Vec<f64> = jobs.iter().map(|(ports, weight)| ports.bottleneck() / weight).collect();
    let mut order: Vec<usize> = (0..jobs.len()).collect();
    order.sort_by(|one, other| keys[*one].total_cmp(&keys[*other]));
    let searched = &mut order[..jobs.len().min(SEARCHED)];
    for _ in 0..searched.len() {
        let moves = (0..searched.len()).filter(|from| reinsert(jobs, searched, *from, fabric)).count();
        if moves == 0 {
            break;
        }
    }
    order
}

/// Moves one job to its best place, and says whether that was another.
fn reinsert(jobs: &[(&Ports, f64)], order: &mut [usize], from: usize, fabric: &Fabric) -> bool {
    let (ports, weight) = jobs[order[from]];
    let (mut own, mut busy) = (vec![0.0; fabric.rates.len()], vec![0.0; fabric.rates.len()]);
    ports.0.iter().for_each(|(port, seconds)| own[*port] = *seconds);
    let cost = |busy: &[f64]| weight * ports.0.iter().fold(0.0, |end: f64, (port, own)| end.max(busy[*port] + own));
    // Each place's cost, less what the jobs before that place are spared.
    let (mut costs, mut spared) = (vec![cost(&busy)], 0.0);
    for (other, weight) in order.iter().filter(|at| **at != order[from]).map(|at| jobs[*at]) {
        let (mut ahead, mut behind) = (0.0, 0.0);
        for &(port, seconds) in &other.0 {
            busy[port] += seconds;
            (ahead, behind) = (busy[port].max(ahead), (busy[port] + own[port]).max(behind));
        }
        spared += weight * (behind - ahead);
        costs.push(cost(&busy) - spared);
    }
    let to = (0..costs.len()).min_by(|one, other| costs[*one].total_cmp(&costs[*other])).unwrap_or(from);
    let is_better = costs[from] - costs[to] > 1e-9 * costs[0];
    match is_better {
        true if to < from => order[to..=from].rotate_right(1),
        true => order[from..=to].rotate_left(1),
        false => {}
    }
    is_better
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::topology::Topology;

    fn total(jobs: &[(&Ports, f64)], order: &[usize]) -> f64 {
        let mut busy = [0.0; 4];
        let mut end = |ports: &Ports| {
            ports.0.iter().for_each(|(port, seconds)| busy[*port] += seconds);
            ports.0.iter().map(|(port, _)| busy[*port]).fold(0.0, f64::max)
        };
        order.iter().map(|at| jobs[*at].1 * end(jobs[*at].0)).sum()
    }

    proptest! {
        #[test]
        fn no_move_of_one_job_improves_the_order(
            jobs in prop::collection::vec((prop::collection::btree_map(0..4usize, 1.0..9.0, 1..4), 1.0..4.0), 1..7),
        ) {
            let ports: Vec<_> = jobs.iter().map(|(ports, _)| Ports(ports.clone().into_iter().collect())).collect();
            let jobs: Vec<_> = ports.iter().zip(jobs).map(|(ports, (_, weight))| (ports, weight)).collect();
            let order = of(&jobs, &Fabric::new(&Topology::default(), &["a", "b"], |name| name));
            for (from, to) in (0..jobs.len()).flat_map(|from| (0..jobs.len()).map(move |to| (from, to))) {
                let mut other = order.clone();
                let moved = other.remove(from);
                other.insert(to, moved);
                prop_assert!(total(&jobs, &order) <= total(&jobs, &other) + 1e-6);
            }
        }
    }
}
