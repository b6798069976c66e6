//! Feeds the table of connections from the kernel: from the probes if there are any, and from sock_diag.

use std::collections::HashMap;
use std::net::{Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::Result;
use hadoopwatch_ebpf::sockets::{self, Change, Record};
use procfs::process::FDTarget;

use super::connections::{Connections, Ends, MAX_CONNECTIONS, Sighting, Tally};
use super::counters::Counters;
use super::diag::Diag;
use super::owners::Owners;
use super::process::Holder;
use crate::clock::{from_monotonic, now_us};
use crate::probes::SocketProbes;

/// One turn takes no more records than this, which is more than the ring holds. A flood then cannot hold up the reports.
const TURN: usize = 1 << 16;
/// A look takes this many sockets. That is more than the table holds, so that the table notices the overflow.
const MAX_SIGHTINGS: usize = 2 * MAX_CONNECTIONS + 1;

/// The process that has each socket open, by the socket's inode.
type Holders = HashMap<u64, sockets::Process>;

pub struct Meter {
    diag: Diag,
    probes: Option<SocketProbes>,
    pub connections: Connections,
    pub owners: Owners,
}

impl Meter {
    /// Begins to count. What connections have carried until now is left out.
    pub fn start(probes: Option<SocketProbes>, owners: Owners, tally: &mut impl Tally) -> Result<Self> {
        let connections = Connections::new(probes.is_some());
        let mut meter = Self { diag: Diag::open()?, probes, connections, owners };
        meter.look(tally)?;
        meter.look(tally)?;
        Ok(meter)
    }

    pub fn sees_closes(&self) -> bool {
        self.probes.is_some()
    }

    /// This becomes readable when records should be taken in before their time.
    pub fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.probes.as_ref().map(AsFd::as_fd)
    }

    /// Gives the number of losses since this was last asked.
    pub fn take_lost(&mut self) -> Result<u64> {
        let dropped = self.probes.as_mut().map_or(Ok(0), SocketProbes::take_dropped)?;
        Ok(dropped + self.connections.take_lost() + self.owners.take_lost())
    }

    /// Takes in what the probes have reported.
    pub fn take_records(&mut self, tally: &mut impl Tally) {
        for _ in 0..TURN {
            let Some(record) = self.probes.as_mut().and_then(SocketProbes::next_record) else { return };
            self.take_record(&record, tally);
        }
    }

    /// Reads the counters of all open connections.
    pub fn look(&mut self, tally: &mut impl Tally) -> Result<()> {
        self.take_records(tally);
        self.connections.begin_look(now_us());
        let mut sightings = Vec::with_capacity(self.connections.count());
        self.diag.list(|sighting| {
            if sightings.len() < MAX_SIGHTINGS {
                sightings.push(sighting);
            }
        })?;
        self.take_records(tally);

        // Finding the holders walks every descriptor on the host. With the probes, only the first look needs that.
        let mut holders: Option<Result<Holders>> = None;
        let holder_of = |sighting: &Sighting| {
            let mut holder = Holder { user: sighting.user, process: None };
            if sighting.inode != 0
                && let Ok(holders) = holders.get_or_insert_with(|| find_holders(self.probes.as_mut()))
                && let Some(process) = holders.get(&sighting.inode.into())
            {
                holder.process = self.owners.meet(&process.ids, process.incarnation, now_us());
            }
            holder
        };
        self.connections.end_look(&sightings, holder_of, now_us(), tally);
        holders.transpose().map(drop)
    }

    fn take_record(&mut self, record: &Record, tally: &mut impl Tally) {
        let ends = Ends { own: address(record.own, record.own_port), peer: address(record.peer, record.peer_port) };
        let time_us = from_monotonic(record.time_ns);
        let counters = Counters::of_record(record);
        let process = self.owners.meet(&record.process.ids, record.process.incarnation, time_us);
        let holder = Holder { user: Some(record.user), process };
        match record.change {
            Change::Listening => self.connections.listening(ends.own, holder),
            Change::Connected => self.connections.opened(ends, holder, false, counters, time_us, tally),
            Change::Accepted => self.connections.opened(ends, holder, true, counters, time_us, tally),
            Change::Closed => self.connections.closed(ends, record.user, counters, time_us, tally),
        }
    }
}

fn address(words: [u32; 4], port: u16) -> SocketAddr {
    let bytes: [u8; 16] = zerocopy::transmute!(words);
    SocketAddr::new(Ipv6Addr::from(bytes).to_canonical(), port)
}

/// Of several processes that share a socket, the one with the lowest id is taken, which is usually the parent.
fn find_holders(probes: Option<&mut SocketProbes>) -> Result<Holders> {
    let mut holders = Holders::new();
    let keep = |inode, process| {
        if holders.len() < MAX_SIGHTINGS {
            holders.entry(inode).or_insert(process);
        }
    };
    match probes {
        Some(probes) => probes.list_holders(keep)?,
        None => list_holders_in_proc(keep),
    }
    Ok(holders)
}

/// The kernel shows a process's descriptors only to its own user, and only if that has all of its capabilities
/// (`proc_fd_access_allowed` and `cap_ptrace_access_check`, Linux 6.1).
fn list_holders_in_proc(mut each: impl FnMut(u64, sockets::Process)) {
    let own_user = rustix::process::geteuid().as_raw();
    for folder in procfs::process::all_processes().into_iter().flatten().flatten() {
        if folder.uid().ok() != Some(own_user) {
            continue;
        }
        let (Ok(stat), Ok(descriptors)) = (folder.stat(), folder.fd()) else { continue };
        let mut process = sockets::Process { incarnation: stat.starttime, ..sockets::Process::default() };
        process.ids[0] = stat.pid.cast_unsigned();
        for descriptor in descriptors.flatten() {
            if let FDTarget::Socket(inode) = descriptor.target {
                each(inode, process);
            }
        }
    }
}
