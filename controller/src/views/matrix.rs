//! `matrix`: the paper's Algorithm 1, by host, rack or zone.

use std::cmp::Reverse;

use hadoopwatch_proto::{AreaRow, By, MatrixRow, Question};
use rustc_hash::FxHashMap;

use super::Scope;
use super::places::UNKNOWN;
use super::totals::Totals;
use crate::flow::Grain;
use crate::numbering::Numbering;

/// The sums for each pair of ends, by their numbers. A source's flows come together, so its own table stays in the cache.
#[derive(Default)]
struct Cells {
    places: Vec<FxHashMap<u32, u32>>,
    all: Vec<([u32; 2], Totals)>,
}

impl Cells {
    fn of(&mut self, pair @ [src, dst]: [u32; 2]) -> &mut Totals {
        self.places.resize_with(self.places.len().max(src as usize + 1), FxHashMap::default);
        let place = *self.places[src as usize].entry(dst).or_insert_with(|| {
            self.all.push((pair, Totals::default()));
            self.all.len() as u32 - 1
        });
        &mut self.all[place as usize].1
    }
}

/// Stands for the ends that are not among the busiest.
const OTHERS: &str = "(others)";

pub fn is_by_area(question: &Question) -> bool {
    matches!(question.by(), By::Rack | By::Zone)
}

pub fn rows(scope: &Scope<'_>) -> Vec<MatrixRow> {
    let mut rows = Vec::new();
    areas(scope, &mut |row| rows.push(of_hosts(row)));
    rows
}

pub fn of_hosts(AreaRow { src, dst, forecast_bytes, pending_bytes, observed_bytes, cost }: AreaRow) -> MatrixRow {
    MatrixRow { src_host: src, dst_host: dst, forecast_bytes, pending_bytes, observed_bytes, cost }
}

/// A thousand hosts make a million rows, so they are given one by one.
pub fn areas(scope: &Scope<'_>, each: &mut dyn FnMut(AreaRow)) {
    let (by, mut ends, mut cells) = (scope.question.by(), Numbering::default(), Cells::default());
    scope.flows(Grain::Bundles, &mut |flow| {
        if let (Some(src), Some(dst), Some(false)) = (&flow.src_host, &flow.dst_host, flow.is_local()) {
            let pair = [src, dst].map(|host| match is_by_area(&scope.question) {
                true => ends.of(scope.places().area(host, by)),
                false => ends.of(host),
            });
            cells.of(pair).add(&flow);
        }
    });
    let names = shown(&ends.names, &cells, scope.question.top);
    let mut order: Vec<&str> = names.clone();
    order.sort_unstable_by_key(|name| (*name == OTHERS, *name));
    let ranks: FxHashMap<&str, u32> = order.iter().copied().zip(0..).collect();
    let ranks: Vec<u32> = names.iter().map(|name| ranks[name]).collect();
    // Only what leaves a known place for another is paid for.
    let is_paid = |pair: &[u32; 2]| pair[0] != pair[1] && pair.iter().all(|end| ends.names[*end as usize] != UNKNOWN);
    let rank = |pair: &[u32; 2]| u64::from(ranks[pair[0] as usize]) << 32 | u64::from(ranks[pair[1] as usize]);
    let mut sorted: Vec<_> =
        cells.all.iter().filter(|cell| cell.1.flows > 0).map(|cell| (rank(&cell.0), cell)).collect();
    sorted.sort_unstable_by_key(|(rank, _)| *rank);
    for alike in sorted.chunk_by(|one, next| one.0 == next.0) {
        let parts = || alike.iter().map(|(_, cell)| *cell);
        let totals = parts().map(|(_, totals)| *totals).fold(Totals::default(), Totals::plus);
        let paid = parts().filter(|(pair, _)| is_paid(pair)).map(|(_, totals)| totals.whole_bytes() as f64);
        let [src, dst] = alike[0].1.0.map(|end| names[end as usize].to_owned());
        each(AreaRow {
            src,
            dst,
            forecast_bytes: totals.forecast_bytes,
            pending_bytes: totals.pending_bytes,
            observed_bytes: totals.observed_bytes,
            cost: scope
                .question
                .price_per_gb
                .and_then(|price| Some(paid.reduce(|sum, bytes| sum + bytes)? / 1e9 * price)),
        });
    }
}

/// The name under which each end is shown: its own, if it is among the `top` by pending and then by all bytes.
fn shown<'a>(ends: &'a [String], cells: &Cells, top: Option<u32>) -> Vec<&'a str> {
    let mut names: Vec<&str> = ends.iter().map(String::as_str).collect();
    if let Some(top) = top {
        let mut loads = vec![Totals::default(); names.len()];
        for (pair, totals) in &cells.all {
            pair.iter().for_each(|end| loads[*end as usize] = loads[*end as usize].plus(*totals));
        }
        let mut busiest: Vec<usize> = (0..names.len()).collect();
        busiest.sort_by_key(|end| (Reverse((loads[*end].pending_bytes, loads[*end].whole_bytes())), names[*end]));
        busiest.into_iter().skip(top as usize).for_each(|end| names[end] = OTHERS);
    }
    names
}
