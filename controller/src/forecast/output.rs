//! One map's output and the fetches from it.
//!
//! The usual fetch takes a whole partition, once, from the address that fetches that partition
//! of every other map. Its start fits in the partition's cell. All others are kept in a table.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;

use hadoopwatch_proto::{self as proto, Transfer};
use rustc_hash::FxHashMap;

use super::Moment;
use super::index::Index;

/// By shuffle and partition. Which peer gets here first decides only how fetches are stored.
pub type UsualPeers = FxHashMap<(u32, u32), IpAddr>;
/// A fetch's offset, start and peer.
type Key = (u64, i64, IpAddr);
/// Its bytes, and whether it has ended.
type Progress = (u64, bool);

#[derive(Clone)]
pub struct Output {
    pub host: String,
    pub index: Option<Index>,
    /// The line, peer and bytes of each fetch that the host's log reports.
    pub logged: BTreeSet<(u32, IpAddr, u64)>,
    unusual: BTreeMap<Key, Progress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetch {
    pub offset: u64,
    /// On the serving host's clock. A log does not say.
    pub started_ms: Option<i64>,
    pub peer: IpAddr,
    pub bytes: u64,
    pub ended: bool,
}

impl Output {
    pub fn on(host: &str) -> Self {
        Self { host: host.to_owned(), index: None, logged: BTreeSet::new(), unusual: BTreeMap::new() }
    }

    /// Says how many bytes of cells that adds.
    pub(super) fn set_index(&mut self, fact: &proto::Output, moment: Moment, peers: &mut UsualPeers) -> usize {
        if let Some(index) = &mut self.index {
            index.received_us = index.received_us.min(moment.received_us);
            return 0;
        }
        self.index = Some(Index::new(fact, moment));
        std::mem::take(&mut self.unusual).into_iter().for_each(|(key, progress)| self.store(key, progress, peers));
        self.cell_bytes()
    }

    pub fn cell_bytes(&self) -> usize {
        self.index.as_ref().map_or(0, Index::cell_bytes)
    }

    /// Keeps only which map it is, and its size.
    pub fn drop_cells(&mut self) {
        self.unusual.clear();
        self.index.iter_mut().for_each(Index::drop_cells);
    }

    /// Where the fetches that are not the usual ones began, in order.
    pub fn unusual_offsets(&self) -> impl Iterator<Item = u64> {
        self.unusual.keys().map(|(offset, ..)| *offset)
    }

    pub fn observe(&mut self, transfer: &Transfer, peers: &mut UsualPeers) {
        let Ok(peer) = transfer.peer.parse() else { return };
        let key = (transfer.offset, transfer.started_us / 1000, peer);
        let (bytes, ended) = self.unusual.get(&key).copied().unwrap_or_default();
        self.store(key, (bytes.max(transfer.bytes), ended || transfer.ended), peers);
    }

    /// The fetches that began within a partition. What a server read ahead past its end is cut off.
    pub fn fetches(&self, partition: u32, peers: &UsualPeers) -> impl Iterator<Item = Fetch> {
        let extent = self.index.as_ref().map_or(0..0, |index| index.extent(partition));
        self.usual(partition, peers).into_iter().chain(self.unusual_within(extent))
    }

    /// Every fetch, whole, in the order of their starts.
    pub fn transfers(&self, peers: &UsualPeers) -> Vec<Fetch> {
        let partitions = 0..self.index.as_ref().map_or(0, Index::partitions);
        let usual = partitions.filter_map(|partition| self.usual(partition, peers));
        let mut all: Vec<Fetch> = usual.chain(self.unusual_within(0..u64::MAX)).collect();
        all.sort_by_key(|fetch| (fetch.started_ms, fetch.offset, fetch.peer));
        all
    }

    fn usual(&self, partition: u32, peers: &UsualPeers) -> Option<Fetch> {
        let index = self.index.as_ref()?;
        let started_ms = Some(index.fetched_ms(partition)?);
        let (peer, extent) = (*peers.get(&(index.shuffle, partition))?, index.extent(partition));
        Some(Fetch { offset: extent.start, started_ms, peer, bytes: extent.end - extent.start, ended: true })
    }

    pub fn unusual_within(&self, extent: Range<u64>) -> impl Iterator<Item = Fetch> {
        let first_at = |offset| (offset, i64::MIN, IpAddr::V4(Ipv4Addr::UNSPECIFIED));
        let entries = self.unusual.range(first_at(extent.start)..first_at(extent.end.max(extent.start)));
        entries.map(move |(&(offset, started_ms, peer), &(bytes, ended))| {
            let left = extent.end - offset;
            Fetch { offset, started_ms: Some(started_ms), peer, bytes: bytes.min(left), ended: ended || bytes >= left }
        })
    }

    /// Puts a fetch in its cell if it is the usual one, and otherwise in the table.
    fn store(&mut self, key: Key, progress: Progress, peers: &mut UsualPeers) {
        if !self.pack(key, progress, peers) {
            self.unusual.insert(key, progress);
        } else if self.unusual.remove(&key).is_some() && self.unusual.is_empty() {
            // An emptied tree keeps its last node.
            self.unusual = BTreeMap::new();
        }
    }

    /// Says whether its cell has the fetch now.
    fn pack(&mut self, (offset, started_ms, peer): Key, (bytes, ended): Progress, peers: &mut UsualPeers) -> bool {
        let Some(index) = &mut self.index else { return false };
        let Some(partition) = index.partition_at(offset) else { return false };
        let size = index.size(partition);
        let is_whole = if index.file.is_some() { ended && bytes == size } else { bytes >= size };
        offset == index.extent(partition).start
            && *peers.entry((index.shuffle, partition)).or_insert(peer) == peer
            && (index.fetched_ms(partition) == Some(started_ms) || is_whole && index.set_fetched(partition, started_ms))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// The model keeps every transfer's furthest report, with no packing.
        #[test]
        fn packing_loses_nothing(
            reports in prop::collection::vec((0..3u64, prop::sample::select(vec![-5, 0, 7, 1 << 30]), 1..3u8, 0..14u64), 0..30),
            index_at: prop::sample::Index,
        ) {
            let (mut output, mut peers, mut model) = (Output::on("a"), UsualPeers::default(), BTreeMap::new());
            let index = proto::Output { sizes: vec![10; 3], ..proto::Output::default() };
            let moment = Moment::default();
            for (at, &(partition, started_ms, host, bytes)) in reports.iter().enumerate() {
                if at == index_at.index(reports.len()) {
                    output.set_index(&index, moment, &mut peers);
                }
                let peer = format!("10.0.0.{host}");
                let furthest = model.entry((partition * 10, started_ms, peer.clone())).or_insert(0);
                *furthest = bytes.min(10).max(*furthest);
                let transfer = Transfer { offset: partition * 10, started_us: started_ms * 1000, peer, bytes, ..Transfer::default() };
                output.observe(&transfer, &mut peers);
            }
            let fetches = (0..3).flat_map(|partition| output.fetches(partition, &peers));
            let mut stored: Vec<_> = fetches.map(|one| ((one.offset, one.started_ms.unwrap(), one.peer.to_string()), one.bytes)).collect();
            stored.sort();
            prop_assert_eq!(stored, model.into_iter().collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_finished_usual_fetch_takes_no_room_of_its_own() {
        let (mut output, mut peers) = (Output::on("a"), UsualPeers::default());
        let index = proto::Output { sizes: vec![6, 9], ..proto::Output::default() };
        output.set_index(&index, Moment::default(), &mut peers);
        for bytes in [4, 9, 4] {
            output.observe(&Transfer { offset: 6, peer: "::1".into(), bytes, ..Transfer::default() }, &mut peers);
        }
        assert!(output.unusual.is_empty());
        assert_eq!(output.fetches(1, &peers).map(|fetch| fetch.bytes).collect::<Vec<_>>(), [9]);
    }
}
