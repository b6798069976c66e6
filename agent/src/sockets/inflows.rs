//! The progress of the blocks that this host's DataNode is receiving. There is no I/O and no clock here.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

use hadoopwatch_proto::{Inflow, Receipt};

use super::connections::Accepted;

/// This is twice the default of `dfs.datanode.max.transfer.threads`.
const MAX_RECEIPTS: usize = 8192;
/// The line with a block's size has this long to be read after the block's connection has closed.
const GRACE_US: i64 = 1_500_000;
/// A receipt is forgotten if no connection has been found for it in this time.
const PATIENCE_US: i64 = 30_000_000;
/// The time of a line that was read from an older part of a log has whole seconds.
const SLACK_US: i64 = 2_000_000;

struct Unfinished {
    /// The fact as it was last reported.
    inflow: Inflow,
    own_port: Option<u32>,
    logged_us: i64,
    /// When the receipt was last known to have a connection, or was first looked for.
    found_us: Option<i64>,
}

/// The receipts that have begun and not ended, by their sender's address.
#[derive(Default)]
pub struct Inflows {
    unfinished: HashMap<SocketAddr, Unfinished>,
    lost: u64,
}

impl Inflows {
    /// Takes the beginning or the end of a receipt, from the DataNode's log.
    pub fn note(&mut self, receipt: &Receipt, logged_us: i64) {
        let Some(sender) = sender_of(receipt) else { return };
        let is_known = self.unfinished.get(&sender).is_some_and(|known| known.inflow.block == receipt.block);
        if receipt.bytes.is_some() {
            if is_known {
                self.unfinished.remove(&sender);
            }
            return;
        }
        // An append is logged twice.
        if is_known {
            return;
        }
        if self.unfinished.len() >= MAX_RECEIPTS {
            self.lost += 1;
            return;
        }
        let inflow = Inflow {
            block: receipt.block,
            pool: receipt.pool.clone(),
            sender: receipt.sender.clone(),
            sender_port: receipt.sender_port,
            ..Inflow::default()
        };
        self.unfinished
            .insert(sender, Unfinished { inflow, own_port: receipt.receiver_port, logged_us, found_us: None });
    }

    /// Gives the number of receipts that there was no room for since this was last asked.
    pub fn take_lost(&mut self) -> u64 {
        std::mem::take(&mut self.lost)
    }

    /// Gives the facts of the receipts whose connections have moved or closed.
    pub fn report(&mut self, accepted: impl Iterator<Item = Accepted>, now_us: i64) -> Vec<Inflow> {
        if self.unfinished.is_empty() {
            return Vec::new();
        }
        // A sender may have used its port several times. The line is about the last connection that came before it.
        let mut found: HashMap<SocketAddr, Accepted> = HashMap::new();
        for connection in accepted {
            let sender = connection.ends.peer;
            if self.unfinished.get(&sender).is_some_and(|receipt| receipt.may_be_on(&connection))
                && found.get(&sender).is_none_or(|other| other.opened_us <= connection.opened_us)
            {
                found.insert(sender, connection);
            }
        }

        let mut facts = Vec::new();
        self.unfinished.retain(|sender, receipt| {
            let Some(connection) = found.get(sender) else {
                return now_us - *receipt.found_us.get_or_insert(now_us) < PATIENCE_US;
            };
            receipt.found_us = Some(now_us);
            let has_closed = connection.closed_us.is_some_and(|closed_us| now_us - closed_us >= GRACE_US);
            if has_closed || connection.received > receipt.inflow.bytes {
                receipt.inflow.bytes = connection.received;
                receipt.inflow.has_closed = has_closed;
                facts.push(receipt.inflow.clone());
            }
            !has_closed
        });
        facts
    }
}

impl Unfinished {
    fn may_be_on(&self, connection: &Accepted) -> bool {
        self.own_port.is_none_or(|port| port == u32::from(connection.ends.own.port()))
            && connection.opened_us <= self.logged_us.saturating_add(SLACK_US)
    }
}

/// Java writes an IPv6 address with its zone, and from release 14 on in brackets.
fn sender_of(receipt: &Receipt) -> Option<SocketAddr> {
    let address: IpAddr = receipt.sender.trim_matches(['[', ']']).split('%').next()?.parse().ok()?;
    Some(SocketAddr::new(address.to_canonical(), receipt.sender_port.try_into().ok()?))
}
