//! `reads`: how far input travels, by job or by block.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hadoopwatch_proto::{By, Kind, ReadRow, State};

use super::Scope;
use crate::flow::{End, Grain};

/// Jobs with the most bytes from other racks first, and blocks with the most reads.
pub fn rows(scope: &Scope<'_>) -> Vec<ReadRow> {
    let (by_block, mut rows) = (scope.question.by() == By::Block, BTreeMap::<_, ReadRow>::new());
    scope.flows(Grain::Bundles, &mut |flow| {
        let key = if by_block { (None, flow.block()) } else { (flow.job, None) };
        if flow.kind != Kind::Import || flow.state == State::Cancelled || by_block && key.1.is_none() {
            return;
        }
        let row = rows.entry(key).or_default();
        let sum = match [&flow.src_host, &flow.dst_host].map(|host| scope.places().rack(host.as_deref()?)) {
            _ if flow.is_local() == Some(true) => &mut row.local_bytes,
            [Some(from), Some(to)] if from == to => &mut row.same_rack_bytes,
            [Some(_), Some(_)] => &mut row.off_rack_bytes,
            _ => &mut row.unplaced_bytes,
        };
        *sum = sum.saturating_add(flow.sent_bytes()).saturating_add(flow.pending_bytes());
        row.reads += 1;
    });
    let named = |((job, block), row): ((Option<&str>, Option<i64>), ReadRow)| ReadRow {
        job: job.map(str::to_owned),
        block: block.map(|id| End::Block(id).to_string()),
        ..row
    };
    let mut rows: Vec<ReadRow> = rows.into_iter().map(named).collect();
    rows.sort_by_key(|row| Reverse((row.reads * u64::from(by_block), row.off_rack_bytes)));
    rows
}
