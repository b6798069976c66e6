//! The network's model: each running flow's rate, by strict priority and then by progressive filling.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::optimizer::{Coflow, Fabric, Flow};

/// A link with less than this share of its rate left is full.
const FULL_BELOW: f64 = 1e-9;

/// Its buffers are kept from one round to the next.
pub struct Sharing<'a> {
    fabric: &'a Fabric,
    /// Zero for a full link.
    free: Vec<f64>,
    /// The flows of the class in hand that can get anything, with their places among the rates.
    members: Vec<(u32, Path)>,
    /// By link: its members, and how many of them have no rate yet.
    users: Vec<Vec<u32>>,
    unsettled: Vec<u32>,
    used: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Path {
    ends: [u32; 2],
    /// Zeros if it crosses no spine.
    middle: [u32; 2],
}

impl Path {
    #[inline]
    fn each(self, mut each: impl FnMut(usize)) {
        each(self.ends[0] as usize);
        each(self.ends[1] as usize);
        if self.middle[0] != 0 {
            each(self.middle[0] as usize);
            each(self.middle[1] as usize);
        }
    }
}

impl<'a> Sharing<'a> {
    pub fn new(fabric: &'a Fabric) -> Self {
        let links = fabric.rates.len();
        let (users, unsettled) = (vec![Vec::new(); links], vec![0; links]);
        Self { fabric, free: Vec::new(), members: Vec::new(), users, unsettled, used: Vec::new() }
    }

    /// Gives a rate for every flow of every coflow, in their order.
    pub fn share(&mut self, coflows: &[Coflow], rates: &mut Vec<f64>) {
        let (mut runs, mut count) = (Vec::new(), 0);
        for run in coflows.iter().flat_map(|coflow| coflow.flows.chunk_by(|one, next| one.class == next.class)) {
            runs.push((run[0].class, count, run));
            count += run.len() as u32;
        }
        runs.sort_by_key(|(class, ..)| *class);
        rates.clear();
        rates.resize(count as usize, 0.0);
        self.free.clone_from(&self.fabric.rates);
        for class in runs.chunk_by(|one, next| one.0 == next.0) {
            for (_, first, run) in class {
                (*first..).zip(*run).filter(|(_, flow)| flow.has_started).for_each(|(at, flow)| self.admit(at, flow));
            }
            self.fill(rates);
        }
    }

    #[inline]
    fn admit(&mut self, at: u32, flow: &Flow) {
        let ends = [Fabric::sending(flow.src), Fabric::receiving(flow.dst)];
        if self.free[ends[1]] == 0.0 || self.free[ends[0]] == 0.0 {
            return;
        }
        let middle = flow.spine.and_then(|spine| self.fabric.through(flow, spine));
        if middle.is_some_and(|links| links.iter().any(|link| self.free[*link] == 0.0)) {
            return;
        }
        let [ends, middle] = [ends, middle.unwrap_or_default()].map(|links| links.map(|link| link as u32));
        let (path, member) = (Path { ends, middle }, self.members.len() as u32);
        path.each(|link| {
            if self.users[link].is_empty() {
                self.used.push(link);
            }
            self.users[link].push(member);
        });
        self.members.push((at, path));
    }

    /// Settles the flows of the link with the least share, again and again. Shares only rise, so a stale entry in
    /// the heap is put back. Positive floats are ordered as their bits are.
    fn fill(&mut self, rates: &mut [f64]) {
        let Self { fabric, free, members, users, unsettled, used } = self;
        used.iter().for_each(|link| unsettled[*link] = users[*link].len() as u32);
        let entry = |link: usize, free: &[f64], count: u32| Reverse(((free[link] / f64::from(count)).to_bits(), link));
        let mut heap: BinaryHeap<_> = used.iter().map(|link| entry(*link, free, unsettled[*link])).collect();
        let mut left = members.len();
        while let Some(Reverse((bits, link))) = heap.pop().filter(|_| left > 0) {
            if unsettled[link] == 0 {
                continue;
            }
            let share = f64::from_bits(bits);
            if free[link] > share * f64::from(unsettled[link]) * (1.0 + FULL_BELOW) {
                heap.push(entry(link, free, unsettled[link]));
                continue;
            }
            for (at, path) in users[link].iter().map(|member| members[*member as usize]) {
                if rates[at as usize] == 0.0 {
                    rates[at as usize] = share;
                    left -= 1;
                    path.each(|link| (free[link], unsettled[link]) = (free[link] - share, unsettled[link] - 1));
                }
            }
        }
        for link in used.drain(..) {
            users[link].clear();
            if free[link] < 1e3 * FULL_BELOW * fabric.rates[link] {
                free[link] = 0.0;
            }
        }
        members.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::topology::Topology;

    const TOPOLOGY: &str = "host-mbps = 8\nuplink-mbps = 5\nspine = [{name='s'}, {name='t'}]\n\
                            leaf = [{name='x', hosts=['a', 'b']}, {name='y', hosts=['c', 'd'], mbps={d=3}}]";

    proptest! {
        /// No link is overfilled, and each flow has a link that it could get more of only from a more urgent flow
        /// or from an equal with no more than it has.
        #[test]
        fn rates_are_feasible_strict_and_fair(flows in prop::collection::vec((0..4u32, 0..4u32, 0..3u32, 0..2u8), 1..25)) {
            let topology = Topology::parse(TOPOLOGY).unwrap();
            let fabric = Fabric::new(&topology, &["a", "b", "c", "d"], |name| name);
            let flow = |(src, dst, class, spine)| Flow { src, dst, class, spine: Some(spine), has_started: true, ..Flow::default() };
            let flows: Vec<Flow> = flows.into_iter().map(flow).collect();
            let mut rates = Vec::new();
            Sharing::new(&fabric).share(&[Coflow { flows: flows.clone(), ..Coflow::default() }], &mut rates);
            let on = |link| flows.iter().zip(&rates).filter(|(flow, _)| fabric.links(flow).any(|own| own == link)).collect::<Vec<_>>();
            for (flow, rate) in flows.iter().zip(&rates) {
                prop_assert!(fabric.links(flow).all(|link| on(link).iter().map(|(_, rate)| *rate).sum::<f64>() < fabric.rates[link] + 1.0));
                let stops_it = |link| {
                    let users = on(link);
                    let taken: f64 = users.iter().filter(|(other, _)| other.class <= flow.class).map(|(_, rate)| *rate).sum();
                    taken > fabric.rates[link] - 1.0 && users.iter().all(|(other, its)| other.class != flow.class || **its < rate + 1.0)
                };
                prop_assert!(fabric.links(flow).any(stops_it));
            }
        }
    }
}
