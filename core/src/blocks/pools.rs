//! Tells the blocks of several name services apart, though their numbers are the same.
//!
//! A DataNode names the pool of each block. A NameNode does not: from 2.7 on, `FSDirWriteFileOp.logAllocatedBlock` has
//! only the number. So an allocation is first put in the likeliest pool, and moves if the receipts of another fit it better.
//! With one name service there is one pool, and nothing ever moves.

use std::cmp::Reverse;
use std::sync::Arc;

use super::block::{Allocated, Block, Receipt};
use crate::admission::Refusal;
use crate::fact::BlockName;
use crate::hosts::Lookup;
use crate::ids::{BlockId, Host, PoolId};

const MAX_POOLS: usize = PoolId::LAST.0 as usize + 1;

/// The names of the pools, in the order in which they were first heard of.
#[derive(Clone, Debug, Default)]
pub struct Pools(Arc<Vec<Box<str>>>);

impl Pools {
    /// Adds a block's pool, if that is new.
    pub fn add(&mut self, block: &BlockName) -> Result<(), Refusal> {
        let Some(name) = block.pool.as_ref().filter(|name| !self.0.contains(name)) else { return Ok(()) };
        if self.0.len() == MAX_POOLS {
            return Err(Refusal::TooLarge { what: "number of block pools", limit: MAX_POOLS });
        }
        Arc::make_mut(&mut self.0).push(name.clone());
        Ok(())
    }

    /// Gives the id of a block whose pool has been added.
    pub fn id_of(&self, block: &BlockName) -> BlockId {
        let place = self.0.iter().position(|name| Some(name) == block.pool.as_ref());
        BlockId { number: block.number, pool: place.map_or(PoolId::FIRST, |place| PoolId(place as u8)) }
    }

    /// Tells whether a pool is known to exist. Any other only holds an allocation until a DataNode names the right one.
    pub fn has(&self, pool: PoolId) -> bool {
        pool == PoolId::FIRST || usize::from(pool.0) < self.0.len()
    }

    pub fn is_single(&self) -> bool {
        self.0.len() <= 1
    }
}

/// How well the receipts of a block agree with an allocation. The greater fit is the better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    /// This many receipts are hops of the allocation's pipeline.
    confirming: usize,
    /// This many of those name the attempt that the allocation's path does, or like it name none.
    same_writer: usize,
    /// This many are no such hops. A pipeline that has been repaired has such hops too, so they only break a tie.
    others: Reverse<usize>,
}

impl Fit {
    pub fn of(allocated: &Allocated, block: &Block, lookup: &Lookup<'_>) -> Self {
        let mut fit = Self::default();
        for receipt in block.receipts.iter().filter(|receipt| !receipt.is_copy && receipt.append.is_none()) {
            if is_planned(receipt, allocated, lookup) {
                fit.confirming += 1;
                let names_client = receipt.ended.is_some();
                fit.same_writer += usize::from(names_client && receipt.writer.attempt == allocated.fact.writer.attempt);
            } else {
                fit.others.0 += 1;
            }
        }
        fit
    }
}

/// Tells whether a receipt is at one of an allocation's targets, and comes from the target before that.
fn is_planned(receipt: &Receipt, allocated: &Allocated, lookup: &Lookup<'_>) -> bool {
    let resolve = |name: &Host| lookup.holder(name, allocated.moment.received).unwrap_or(name).clone();
    let is_receiver = |target: &Host| {
        receipt.socket.as_ref().is_some_and(|socket| socket.address == *target) || resolve(target) == receipt.receiver
    };
    let targets = &allocated.fact.targets;
    match targets.iter().position(is_receiver) {
        None => false,
        Some(0) => true,
        Some(hop) => resolve(&targets[hop - 1]) == resolve(&receipt.sender),
    }
}
