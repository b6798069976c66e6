//! `matrix`: the paper's Algorithm 1, by host, rack or zone.

use std::borrow::Cow;
use std::cmp::Reverse;

use hadoopwatch_proto::{AreaRow, By, MatrixRow, Question};
use rustc_hash::FxHashMap;

use super::Scope;
use super::places::UNKNOWN;
use super::totals::Totals;
use crate::flow::Grain;

/// Stands for the ends that are not among the busiest.
const OTHERS: &str = "(others)";

pub fn is_by_area(question: &Question) -> bool {
    matches!(question.by(), By::Rack | By::Zone)
}

pub fn rows(scope: &Scope<'_>) -> Vec<MatrixRow> {
    let row = |AreaRow { src: src_host, dst: dst_host, forecast_bytes, pending_bytes, observed_bytes, cost }| {
        MatrixRow { src_host, dst_host, forecast_bytes, pending_bytes, observed_bytes, cost }
    };
    areas(scope).into_iter().map(row).collect()
}

pub fn areas(scope: &Scope<'_>) -> Vec<AreaRow> {
    let (by, mut ends, mut cells) = (scope.question.by(), Ends::default(), FxHashMap::<_, Totals>::default());
    scope.flows(Grain::Bundles, &mut |flow| {
        if let (Some(src), Some(dst), Some(false)) = (&flow.src_host, &flow.dst_host, flow.is_local()) {
            let pair = [src, dst].map(|host| match is_by_area(&scope.question) {
                true => ends.number(&scope.places().area(host, by).into()),
                false => ends.number(host),
            });
            cells.entry(pair).or_default().add(&flow);
        }
    });
    cells.retain(|_, totals| totals.flows > 0);
    let names = ends.shown(&cells, scope.question.top);
    let mut order: Vec<&str> = names.clone();
    order.sort_unstable_by_key(|name| (*name == OTHERS, *name));
    let ranks: FxHashMap<&str, u32> = order.iter().copied().zip(0..).collect();
    let ranks: Vec<u32> = names.iter().map(|name| ranks[name]).collect();
    // Only what leaves a known place for another is paid for.
    let is_paid = |[src, dst]: [usize; 2]| src != dst && ends.names[src] != UNKNOWN && ends.names[dst] != UNKNOWN;
    let mut cells: Vec<_> =
        cells.into_iter().map(|(pair, totals)| (pair.map(|end| ranks[end]), is_paid(pair), totals)).collect();
    cells.sort_unstable_by_key(|(pair, ..)| *pair);
    let rows = cells.chunk_by(|one, next| one.0 == next.0).map(|alike| {
        let totals = alike.iter().map(|(.., totals)| *totals).fold(Totals::default(), Totals::plus);
        let paid = alike.iter().filter(|(_, is_paid, _)| *is_paid).map(|(.., totals)| totals.whole_bytes() as f64);
        let [src, dst] = alike[0].0.map(|rank| order[rank as usize].to_owned());
        AreaRow {
            src,
            dst,
            forecast_bytes: totals.forecast_bytes,
            pending_bytes: totals.pending_bytes,
            observed_bytes: totals.observed_bytes,
            cost: scope
                .question
                .price_per_gb
                .and_then(|price| Some(paid.reduce(|sum, bytes| sum + bytes)? / 1e9 * price)),
        }
    });
    rows.collect()
}

/// Numbers the hosts or areas, so that a pair is cheap to look up.
#[derive(Default)]
struct Ends<'a> {
    names: Vec<Cow<'a, str>>,
    numbers: FxHashMap<Cow<'a, str>, usize>,
}

impl<'a> Ends<'a> {
    #[expect(clippy::ptr_arg, reason = "a borrowed name is kept as it is")]
    fn number(&mut self, name: &Cow<'a, str>) -> usize {
        self.numbers.get(&**name).copied().unwrap_or_else(|| {
            self.numbers.insert(name.clone(), self.names.len());
            self.names.push(name.clone());
            self.names.len() - 1
        })
    }

    /// The name under which each is shown: its own, if it is among the `top` by pending and then by all bytes.
    fn shown(&self, cells: &FxHashMap<[usize; 2], Totals>, top: Option<u32>) -> Vec<&str> {
        let mut names: Vec<&str> = self.names.iter().map(|name| &**name).collect();
        if let Some(top) = top {
            let mut loads = vec![Totals::default(); names.len()];
            cells.iter().for_each(|(pair, totals)| pair.iter().for_each(|end| loads[*end] = loads[*end].plus(*totals)));
            let mut busiest: Vec<usize> = (0..names.len()).collect();
            busiest.sort_by_key(|end| (Reverse((loads[*end].pending_bytes, loads[*end].whole_bytes())), names[*end]));
            busiest.into_iter().skip(top as usize).for_each(|end| names[end] = OTHERS);
        }
        names
    }
}
