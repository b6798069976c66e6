//! All that is known of HDFS blocks, merged like a job's facts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use hadoopwatch_proto::{self as proto, Allocation, BlockCopy, BlockOpened, BlockRead};
use litemap::LiteMap;

use super::{Hosts, Moment, digest, raise};

#[derive(Clone, Default)]
pub(super) struct Blocks {
    pub all: BTreeMap<i64, Arc<Block>>,
    /// When each path was last closed, by its digest.
    closed: HashMap<u64, Moment>,
}

/// Its tables have an entry or three, for which a tree would take kilobytes.
#[derive(Clone, Default)]
pub(super) struct Block {
    pub allocated: Option<Allocated>,
    /// By receiver, sender and the sender's port.
    pub receipts: LiteMap<(String, String, u32), Receipt>,
    /// By source, targets and the first target's port: when it was announced, and whether afterwards.
    pub copies: LiteMap<(String, Vec<String>, u32), (Moment, bool)>,
    /// When each replica was last opened, by host.
    pub opened: LiteMap<String, Moment>,
    size_on_disk: Option<u64>,
    pub reads: LiteMap<ReadKey, Read>,
    pub touched_us: i64,
}

#[derive(Clone)]
pub(super) struct Allocated {
    pub fact: Allocation,
    pub moment: Moment,
    /// Orders allocations that were read in the same instant.
    pub sequence: u64,
}

#[derive(Clone, Default)]
pub(super) struct Receipt {
    pub began: Option<Moment>,
    pub ended: Option<(u64, Moment)>,
    pub is_copy: bool,
    /// The receiver's address and port.
    pub socket: Option<(String, u32)>,
    pub job: Option<String>,
    pub attempt: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ReadKey {
    /// The start on the server's clock, or a log line's checksum.
    pub stamp: i64,
    pub is_logged: bool,
    pub host: String,
    pub peer: String,
    pub port: u32,
    pub offset: u64,
}

#[derive(Clone, Default)]
pub(super) struct Read {
    pub bytes: u64,
    pub ended: Option<Moment>,
    pub heard_us: i64,
}

impl Blocks {
    pub fn get(&self, id: i64) -> Option<&Block> {
        self.all.get(&id).map(Arc::as_ref)
    }

    pub fn touch(&mut self, id: i64, moment: Moment) -> &mut Block {
        let block = Arc::make_mut(self.all.entry(id).or_default());
        raise(&mut block.touched_us, &moment.received_us);
        block
    }

    pub fn allocate(&mut self, fact: &Allocation, sequence: u64, moment: Moment) {
        let mut fact = fact.clone();
        fact.targets.iter_mut().for_each(|target| *target = target.to_lowercase());
        let known = self.touch(fact.block, moment).allocated.get_or_insert(Allocated { fact, moment, sequence });
        (known.moment, known.sequence) = (Moment::earliest(Some(known.moment), moment), known.sequence.min(sequence));
    }

    pub fn close(&mut self, path: &str, moment: Moment) {
        let known = self.closed.entry(digest(path)).or_insert(moment);
        *known = known.latest(moment);
    }

    /// When the file of an allocated block was closed.
    pub fn closed(&self, allocated: &Allocated, hosts: &Hosts) -> Option<Moment> {
        let closed = self.closed.get(&digest(&allocated.fact.path)).copied();
        closed.filter(|closed| hosts.rank(*closed) >= hosts.rank(allocated.moment))
    }

    /// Those that were allocated to some jobs, with the rest of their erasure-coded groups.
    pub fn written_by(&self, is_wanted: impl Fn(&str) -> bool) -> Self {
        let facts = self.all.values().filter_map(|block| Some(&block.allocated.as_ref()?.fact));
        let groups = facts.filter(|fact| fact.job.as_deref().is_some_and(&is_wanted));
        let blocks =
            groups.flat_map(|fact| self.all.range(fact.block..).take(fact.data_units.unwrap_or(1).min(16) as usize));
        Self { all: blocks.map(|(id, block)| (*id, Arc::clone(block))).collect(), ..Self::default() }
    }

    pub fn expire(&mut self, is_old: impl Fn(i64) -> bool, is_needed: impl Fn(i64, Option<&str>) -> bool) {
        self.all.retain(|id, block| !is_old(block.touched_us) || is_needed(*id, block.writer().0));
        self.closed.retain(|_, closed| !is_old(closed.received_us));
    }
}

impl Block {
    pub fn receive(&mut self, host: String, fact: &proto::Receipt, moment: Moment) {
        let receipt = self.receipts.entry((host, fact.sender.to_lowercase(), fact.sender_port)).or_default();
        match fact.bytes {
            None => receipt.began = Some(Moment::earliest(receipt.began, moment)),
            Some(bytes) => {
                let (known, at) = receipt.ended.unzip();
                receipt.ended = Some((bytes.max(known.unwrap_or(0)), Moment::earliest(at, moment)));
            }
        }
        receipt.is_copy |= fact.is_copy;
        raise(&mut receipt.socket, &fact.receiver.clone().zip(fact.receiver_port));
        raise(&mut receipt.job, &fact.job);
        raise(&mut receipt.attempt, &fact.attempt);
    }

    pub fn copy(&mut self, host: String, fact: &BlockCopy, moment: Moment) {
        let targets = fact.targets.iter().map(|target| target.to_lowercase()).collect();
        let known = self.copies.entry((host, targets, fact.port)).or_insert((moment, fact.ended));
        *known = (Moment::earliest(Some(known.0), moment), known.1 || fact.ended);
    }

    pub fn open(&mut self, host: String, fact: &BlockOpened, moment: Moment) {
        let known = self.opened.entry(host).or_insert(moment);
        *known = known.latest(moment);
        raise(&mut self.size_on_disk, &fact.bytes);
    }

    pub fn read(&mut self, host: String, fact: &BlockRead, moment: Moment) {
        let Some(transfer) = &fact.transfer else { return };
        let (stamp, is_logged) = (fact.line.map_or(transfer.started_us, i64::from), fact.line.is_some());
        let key = ReadKey {
            stamp,
            is_logged,
            host,
            peer: transfer.peer.clone(),
            port: transfer.peer_port,
            offset: transfer.offset,
        };
        let read = self.reads.entry(key).or_default();
        raise(&mut read.bytes, &transfer.bytes);
        read.ended = transfer.ended.then(|| Moment::earliest(read.ended, moment)).or(read.ended);
        raise(&mut read.heard_us, &moment.received_us);
    }

    /// The size that a receiver reported, and when one first did.
    pub fn written(&self) -> Option<(u64, i64)> {
        let ends = || self.receipts.values().filter_map(|receipt| receipt.ended);
        Some((ends().map(|(bytes, _)| bytes).max()?, ends().map(|(_, at)| at.received_us).min()?))
    }

    pub fn size(&self) -> Option<u64> {
        self.written().map(|(bytes, _)| bytes).or(self.size_on_disk)
    }

    /// The job and the attempt that wrote it. The path tells in advance, and the client's name afterwards.
    pub fn writer(&self) -> (Option<&str>, Option<&str>) {
        let by_path = self.allocated.iter().map(|one| (one.fact.job.as_deref(), one.fact.attempt.as_deref()));
        let by_name = self.receipts.values().map(|one| (one.job.as_deref(), one.attempt.as_deref()));
        by_path.chain(by_name).min_by_key(|(job, attempt)| (attempt.is_none(), job.is_none())).unwrap_or_default()
    }
}
