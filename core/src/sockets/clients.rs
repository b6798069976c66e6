//! Finds out who is writing a block.
//!
//! A DataNode's log has only the writer's address and port, and the agent on the writer's host knows whose port that is.
//! Either can be heard first, so each waits here for the other.

use crate::fact::{Owner, Socket};
use crate::ids::{BlockId, Host};
use crate::tables::SharedMap;
use crate::units::Micros;

/// An agent that reconnects sends its journal well within this time.
const PATIENCE: Micros = Micros::seconds(90);
/// The two reports of one connection are at most this far apart. A port is not used again within a minute
/// (`TCP_TIMEWAIT_LEN` in Linux 6.12), if its client was the first to close.
const SAME_CONNECTION: Micros = Micros::seconds(30);
/// This covers an entry in one of the tables, with its list.
const ENTRY_WEIGHT: usize = 192;

/// Both tables are by the client's end of the connection.
#[derive(Clone, Debug, Default)]
pub struct Clients {
    claims: SharedMap<Socket, Vec<Claim>>,
    waits: SharedMap<Socket, Vec<Wait>>,
    entries: usize,
}

/// An owner has connected to a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub owner: Owner,
    /// The server's address.
    pub server: Host,
    pub time: Micros,
    pub received: Micros,
}

/// A DataNode is receiving a block from a client that is not known yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub block: BlockId,
    pub receiver: Host,
    pub time: Micros,
    pub received: Micros,
}

impl Claim {
    /// Tells whether both are about one connection. `server` is the host that this claim's address means.
    pub fn fits(&self, server: &Host, wait: &Wait) -> bool {
        *server == wait.receiver && self.time.0.abs_diff(wait.time.0) <= SAME_CONNECTION.0.unsigned_abs()
    }
}

impl Clients {
    pub fn claims(&self, client: &Socket) -> &[Claim] {
        self.claims.get(client).map_or(&[], Vec::as_slice)
    }

    pub fn waits(&self, client: &Socket) -> &[Wait] {
        self.waits.get(client).map_or(&[], Vec::as_slice)
    }

    pub fn claim(&mut self, client: Socket, claim: Claim) {
        self.entries += push(self.claims.entry(client).or_default(), claim);
    }

    pub fn wait(&mut self, client: Socket, wait: Wait) {
        self.entries += push(self.waits.entry(client).or_default(), wait);
    }

    pub fn forget(&mut self, now: Micros) {
        let horizon = now - PATIENCE;
        self.entries = keep(&mut self.claims, |claim| claim.received >= horizon);
        self.entries += keep(&mut self.waits, |wait| wait.received >= horizon);
    }

    pub fn weight(&self) -> usize {
        ENTRY_WEIGHT * self.entries
    }
}

/// Adds an item to a list that keeps only its last few, and gives the number by which the list has grown.
fn push<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    const KEPT: usize = 8;
    let before = list.len();
    if !list.contains(&item) {
        if before == KEPT {
            list.remove(0);
        }
        list.reserve_exact(1);
        list.push(item);
    }
    list.len() - before
}

/// Keeps the items that stay, and gives their number.
fn keep<T: Clone>(table: &mut SharedMap<Socket, Vec<T>>, stays: impl Fn(&T) -> bool) -> usize {
    let mut kept = 0;
    for (_, list) in table.iter_mut() {
        list.retain(&stays);
        kept += list.len();
    }
    table.retain(|_, list| !list.is_empty());
    kept
}
