//! Tells which block pool a forecast is for. Two name services use the same block ids, and the wire names the pool.
//!
//! The controller's rows do not name it. The id of a write or a copy has a tag after the block's name, as in
//! `blk_7~1/2`, and the judge takes it only as a claim that equal tags mean one pool. The packets decide which that is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::WireFlow;
use super::history::Forecast;

/// Each pool on the wire has at most one tag, and each tag at most one pool.
#[derive(Default)]
pub struct Pools<'a> {
    /// This is `None` if the wire shows no second pool, so that no forecast can be another pool's.
    tags: Option<BTreeMap<&'a str, &'a str>>,
}

impl<'a> Pools<'a> {
    /// `lookalikes` gives the rows that would describe a flow if pools did not matter. A pool gets the tag of most of
    /// those that also have its flows' senders and sizes.
    pub fn of(wire: &'a [WireFlow], lookalikes: impl Fn(&WireFlow) -> Vec<&'a Forecast>) -> Self {
        let pools: BTreeSet<&str> = wire.iter().filter_map(|flow| flow.pool.as_deref()).collect();
        if pools.len() < 2 {
            return Self::default();
        }
        let mut votes: BTreeMap<(&str, &str), usize> = BTreeMap::new();
        for flow in wire {
            for row in lookalikes(flow) {
                if let (Some(pool), Some(tag)) = (flow.pool.as_deref(), tag_of(row))
                    && row.src_host.as_ref() == Some(&flow.src_host)
                    && row.observed_bytes == Some(flow.bytes)
                {
                    *votes.entry((pool, tag)).or_default() += 1;
                }
            }
        }
        let mut ranked = Vec::from_iter(votes);
        ranked.sort_by_key(|(_, count)| Reverse(*count));
        let mut tags = BTreeMap::new();
        for ((pool, tag), _) in ranked {
            if !tags.contains_key(pool) && !tags.values().any(|taken| *taken == tag) {
                tags.insert(pool, tag);
            }
        }
        Self { tags: Some(tags) }
    }

    /// A row without a tag, such as an import's, is tied to its flow by the task alone.
    pub fn agree(&self, row: &Forecast, flow: &WireFlow) -> bool {
        match (&self.tags, flow.pool.as_deref(), tag_of(row)) {
            (Some(tags), Some(pool), Some(tag)) => tags.get(pool) == Some(&tag),
            _ => true,
        }
    }
}

/// The tag of the controller's first pool is empty.
fn tag_of(row: &Forecast) -> Option<&str> {
    let block = row.id.strip_prefix("blk_")?.split('/').next()?;
    Some(block.split_once('~').map_or("", |(_, tag)| tag))
}
