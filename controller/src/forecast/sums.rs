//! What is kept of a job whose cells have outgrown the memory: each host's bytes for each partition, and to each peer.
//!
//! That still gives the matrix. An output that is lost cannot be taken out again, so its host's sums are scaled down.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use hadoopwatch_proto::{Basis, Kind, Progress, State, Transfer};

use super::hosts::Hosts;
use super::job::Job;
use super::output::{Output, UsualPeers};
use super::readers::Readers;
use super::shuffle;
use crate::flow::{Flow, FlowId, Remark};

#[derive(Clone, Default)]
pub(super) struct Sums(BTreeMap<String, Arc<Held>>);

/// Of one host.
#[derive(Clone, Default)]
struct Held {
    /// By shuffle: the outputs, and each partition's bytes.
    shuffles: BTreeMap<u32, (u64, Vec<u64>)>,
    sent: BTreeMap<IpAddr, u64>,
}

/// What one host owes another.
#[derive(Clone, Copy, Default)]
struct Owed {
    flows: u64,
    bytes: u64,
    /// The part for readers that have succeeded, and for those that never will.
    done_bytes: u64,
    dead_bytes: u64,
}

impl Sums {
    /// Takes an output's cells from it.
    pub fn absorb(&mut self, output: &mut Output, peers: &UsualPeers) {
        let held = Arc::make_mut(self.0.entry(output.host.clone()).or_default());
        if let Some(index) = output.index.as_ref().filter(|index| index.partitions() > 0) {
            let (outputs, sizes) = held.shuffles.entry(index.shuffle).or_default();
            *outputs += 1;
            index.add_to(sizes);
        }
        output.transfers(peers).iter().filter(|fetch| fetch.ended).for_each(|fetch| held.send(fetch.peer, fetch.bytes));
        output.drop_cells();
    }

    pub fn observe(&mut self, host: &str, transfer: &Transfer) {
        if let (true, Ok(peer)) = (transfer.ended, transfer.peer.parse()) {
            Arc::make_mut(self.0.entry(host.to_owned()).or_default()).send(peer, transfer.bytes);
        }
    }

    /// The partitions of the widest shuffle.
    pub fn width(&self) -> u32 {
        self.0.values().flat_map(|held| held.shuffles.values()).map(|(_, sizes)| sizes.len() as u32).max().unwrap_or(0)
    }

    /// Each partition's bytes, over all hosts.
    pub fn partitions(&self, shuffle: u32) -> Vec<u64> {
        let mut sums = Vec::new();
        for (_, sizes) in self.0.values().filter_map(|held| held.shuffles.get(&shuffle)) {
            sums.resize(sums.len().max(sizes.len()), 0u64);
            sums.iter_mut().zip(sizes).for_each(|(sum, size)| *sum = sum.saturating_add(*size));
        }
        sums
    }

    /// A bundle for each pair of hosts, and one from each host for the readers that have none.
    pub fn flows<'a>(&'a self, id: &'a str, job: &'a Job, hosts: &'a Hosts, each: &mut dyn FnMut(Flow<'a>)) {
        let (readers, lost) = (Readers::of(job, hosts), shuffle::lost_bytes(job));
        for (host, held) in &self.0 {
            let mut owed = held.owed(&readers);
            let all = owed.values().fold(0.0, |all, one| all + one.bytes as f64);
            let kept = lost.get(host.as_str()).map(|lost| 1.0 - *lost as f64 / all.max(1.0));
            let mut sent: BTreeMap<Option<Cow<'a, str>>, u64> = BTreeMap::new();
            for (peer, bytes) in &held.sent {
                let sum = sent.entry(Some(hosts.peer(host, *peer))).or_default();
                *sum = sum.saturating_add(*bytes);
            }
            // What went to a host with no known reader is no longer owed to an unknown one.
            for (dst, bytes) in &sent {
                if !owed.contains_key(dst) {
                    let unplaced = owed.entry(None).or_default();
                    let bytes = unplaced.bytes.min(*bytes);
                    unplaced.bytes -= bytes;
                    owed.insert(dst.clone(), Owed { flows: 1, bytes, ..Owed::default() });
                }
            }
            for (part, (dst_host, owed)) in (0..).zip(owed).filter(|(_, (_, owed))| owed.flows > 0) {
                let observed = sent.get(&dst_host).copied().unwrap_or(0);
                let forecast_bytes = kept.map_or(owed.bytes, |kept| (owed.bytes as f64 * kept) as u64);
                let state = match observed {
                    _ if observed >= forecast_bytes || owed.done_bytes >= owed.bytes => State::Done,
                    _ if owed.done_bytes.saturating_add(owed.dead_bytes) >= owed.bytes => State::Cancelled,
                    0 => State::Forecast,
                    _ => State::Active,
                };
                each(Flow {
                    count: owed.flows,
                    job: Some(id),
                    src_host: Some(host.as_str().into()),
                    dst_host,
                    basis: if kept.is_none() && !job.is_staged { Basis::Exact } else { Basis::Estimated },
                    forecast_bytes,
                    observed_bytes: hosts.observes(host).then_some(observed),
                    state,
                    remark: Some(Remark::Summed),
                    ..Flow::new(FlowId::Bundle { job: id, src: host, part }, Kind::Shuffle)
                });
            }
        }
    }
}

impl Held {
    fn send(&mut self, peer: IpAddr, bytes: u64) {
        let sum = self.sent.entry(peer).or_default();
        *sum = sum.saturating_add(bytes);
    }

    /// By the host of each partition's likeliest reader.
    fn owed<'a>(&self, readers: &Readers<'a>) -> BTreeMap<Option<Cow<'a, str>>, Owed> {
        let mut owed: BTreeMap<_, Owed> = BTreeMap::new();
        for (shuffle, (outputs, sizes)) in &self.shuffles {
            for (partition, size) in (0..).zip(sizes) {
                let Some(reader) = readers.at(*shuffle, partition).iter().max_by_key(|one| !one.state.is_dead()) else {
                    continue;
                };
                let Owed { flows, bytes, done_bytes, dead_bytes } = owed.entry(reader.host.map(Cow::from)).or_default();
                *flows += outputs;
                let (is_done, is_dead) = (reader.state == Progress::Succeeded, reader.state.is_dead());
                for (sum, counts) in [(bytes, true), (done_bytes, is_done), (dead_bytes, is_dead)] {
                    *sum = sum.saturating_add(if counts { *size } else { 0 });
                }
            }
        }
        owed
    }
}
