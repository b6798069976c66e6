//! What a DataNode's earlier lines say about the end of a hop.
//!
//! The line at a hop's end has the size of the whole replica (`BlockReceiver.finalizeBlock`, 2.2 to 3.5). A connection that
//! reopens a replica gives it a new generation stamp, and has carried only the rest. It is one of these:
//!
//! | It | Shows by | Has carried |
//! |---|---|---|
//! | Appends | `Appending to` with the size, or an earlier hop that has ended | The difference |
//! | Recovers a pipeline | An earlier hop that has not ended | With that hop, the whole replica |
//! | Does either | Nothing else | What nobody can tell |

use std::collections::VecDeque;

use hadoopwatch_proto::{Append, Receipt};

/// This is the default of `dfs.datanode.max.transfer.threads`.
const MAX_HOPS: usize = 4096;

/// The hops that have begun most lately, oldest first.
#[derive(Default)]
pub(super) struct Hops {
    hops: VecDeque<Hop>,
    /// The last message was the start of `Appending to` for this replica.
    appending_to: Option<Replica>,
}

/// `Appending to` names no pool, so the stamp helps to tell two pools' blocks apart.
struct Replica {
    block: i64,
    stamp: Option<u64>,
}

struct Hop {
    block: i64,
    pool: Option<String>,
    sender: String,
    sender_port: u32,
    /// The block's generation stamp when the hop began.
    stamp: Option<u64>,
    append: Option<Append>,
    /// The replica's size when the hop ended.
    bytes: Option<u64>,
}

impl Hop {
    fn is_of_block(&self, receipt: &Receipt) -> bool {
        self.block == receipt.block && self.pool == receipt.pool
    }
}

impl Hops {
    pub fn begin(&mut self, receipt: &Receipt, stamp: Option<u64>) {
        if self.hops.len() == MAX_HOPS {
            // A log's writer can keep a block open for hours, so an old hop that has ended goes first.
            let ended = self.hops.iter().take(MAX_HOPS / 2).position(|hop| hop.bytes.is_some());
            self.hops.remove(ended.unwrap_or(0));
        }
        self.hops.push_back(Hop {
            block: receipt.block,
            pool: receipt.pool.clone(),
            sender: receipt.sender.clone(),
            sender_port: receipt.sender_port,
            stamp,
            append: None,
            bytes: None,
        });
    }

    /// The oldest releases leave the sender's port out of a hop's last line.
    pub fn last_port(&self, block: i64) -> Option<u32> {
        self.hops.iter().rfind(|hop| hop.block == block).map(|hop| hop.sender_port)
    }

    pub fn expect_prior_size(&mut self, block: i64, stamp: Option<u64>) {
        self.appending_to = Some(Replica { block, stamp });
    }

    /// Gives the start of the hop that appends, if the size follows `Appending to`. Other messages print a replica too.
    pub fn note_prior_size(&mut self, bytes: u64) -> Option<Receipt> {
        let Replica { block, stamp } = self.appending_to.take()?;
        let is_opening = |hop: &&mut Hop| hop.block == block && hop.stamp == stamp && hop.bytes.is_none();
        let hop = self.hops.iter_mut().rfind(is_opening)?;
        hop.append = Some(Append { prior_bytes: Some(bytes) });
        Some(Receipt {
            block,
            pool: hop.pool.clone(),
            sender: hop.sender.clone(),
            sender_port: hop.sender_port,
            append: hop.append,
            ..Receipt::default()
        })
    }

    /// Completes the fact of a hop's end, at which the block had a stamp.
    pub fn end(&mut self, mut receipt: Receipt, stamp: Option<u64>) -> Receipt {
        let is_its_start = |hop: &Hop| hop.is_of_block(&receipt) && hop.sender_port == receipt.sender_port;
        let Some(at) = self.hops.iter().rposition(is_its_start) else { return receipt };
        let has_reopened = self.hops[at].stamp.is_some() && stamp > self.hops[at].stamp;
        if has_reopened {
            // A client that reconnects only to close the replica ends with the line of a copy (`DataXceiver.writeBlock`).
            receipt.is_copy = false;
        }
        if has_reopened && self.hops[at].append.is_none() {
            self.hops[at].append = match self.hops.range(..at).rfind(|hop| hop.is_of_block(&receipt)) {
                Some(Hop { bytes: Some(bytes), .. }) => Some(Append { prior_bytes: Some(*bytes) }),
                // The hop that broke off may have been an append itself.
                Some(broken) => broken.append,
                None => Some(Append { prior_bytes: None }),
            };
        }
        self.hops[at].bytes = receipt.bytes;
        Receipt { append: self.hops[at].append, ..receipt }
    }
}
