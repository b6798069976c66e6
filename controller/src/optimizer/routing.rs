//! Places flows on spines, one at a time. Each policy brings its own order and its own cost.

use rustc_hash::FxHashMap;

use super::{Fabric, Flow};

/// What a link carries.
#[derive(Clone, Copy, Default)]
pub struct Burden {
    pub bytes: f64,
    /// Of the coflow in hand.
    pub own_bytes: f64,
    pub own_flows: u32,
    pub rate: f64,
}

pub struct Router<'a> {
    fabric: &'a Fabric,
    bytes: Vec<f64>,
    /// By coflow and link.
    own: FxHashMap<(u64, usize), (f64, u32)>,
    /// By connection.
    spines: FxHashMap<[u32; 3], u8>,
}

impl<'a> Router<'a> {
    pub fn new(fabric: &'a Fabric) -> Self {
        Self { fabric, bytes: vec![0.0; fabric.rates.len()], own: FxHashMap::default(), spines: FxHashMap::default() }
    }

    /// For a policy that routes each coflow in one go, and need not have the earlier ones' loads apart.
    pub fn next_coflow(&mut self) {
        self.own.clear();
    }

    /// Counts a flow that has its spine.
    pub fn reserve(&mut self, coflow: u64, flow: &Flow) {
        let Some(spine) = flow.spine else { return };
        self.spines.insert(flow.connection(), spine);
        for link in self.fabric.through(flow, spine).into_iter().flatten().filter(|_| flow.left > 0.0) {
            self.bytes[link] += flow.left;
            let own = self.own.entry((coflow, link)).or_default();
            *own = (own.0 + flow.left, own.1 + 1);
        }
    }

    /// Takes the first of the cheapest spines. `cost` is given the links up and down.
    pub fn place<C: PartialOrd>(&mut self, coflow: u64, flow: &mut Flow, cost: impl Fn([Burden; 2]) -> C) {
        let burden = |link: usize| {
            let (own_bytes, own_flows) = self.own.get(&(coflow, link)).copied().unwrap_or_default();
            Burden { bytes: self.bytes[link], own_bytes, own_flows, rate: self.fabric.rates[link] }
        };
        let priced = |spine: u8| Some((cost(self.fabric.through(flow, spine)?.map(burden)), spine));
        let cheapest = || {
            let choices = (0..self.fabric.spines()).filter_map(priced);
            choices.reduce(|best, next| if next.0 < best.0 { next } else { best }).map(|(_, spine)| spine)
        };
        flow.spine = self.spines.get(&flow.connection()).copied().or_else(cheapest);
        self.reserve(coflow, flow);
    }
}
