//! All that is known of one block, merged like a job's facts.

use crate::fact::{self, Allocation, Append, BlockCopy, Inflow, Owner, Socket, Transfer, Writer};
use crate::hosts::Moment;
use crate::ids::{Host, JobId};
use crate::tables::{Digest, find_or_insert, raise};
use crate::units::{Bytes, Micros};

/// This covers a block's own fields, its entries in the tables, and its part of the totals.
const BLOCK_WEIGHT: usize = 384;
/// This covers a receipt, a copy or a read, and its part of the totals.
const TRANSFER_WEIGHT: usize = 256;

/// Each list is sorted, and most have one to three entries.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub allocated: Option<Box<Allocated>>,
    pub receipts: Vec<Receipt>,
    pub copies: Vec<Copy>,
    /// When each replica was last opened. The moment's clock is the replica's host.
    opened: Vec<Moment>,
    size_on_disk: Option<Bytes>,
    pub reads: Vec<Read>,
    /// These jobs have the block in one of their input files.
    pub wanted_by: Vec<JobId>,
    /// When a fact about it last arrived.
    pub touched: Micros,
    /// Its writing has been folded or forgotten with its job.
    forgotten: Option<Box<ForgottenWrite>>,
}

/// The facts of a forgotten write are ignored if they come again.
#[derive(Clone, Debug, Default)]
struct ForgottenWrite {
    /// The path that the block was allocated to, if that was heard.
    path: Option<Digest>,
    receipts: Vec<Connection>,
}

/// Tells one receipt of a block from the others.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Connection {
    receiver: Host,
    sender: Host,
    sender_port: u32,
}

#[derive(Clone, Debug)]
pub struct Allocated {
    pub fact: Allocation,
    pub moment: Moment,
    /// This orders the allocations that were read in the same instant.
    pub sequence: u64,
}

/// A DataNode receives the block over one connection.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub receiver: Host,
    /// The sender, as the receiver's log names it.
    pub sender: Host,
    pub sender_port: u32,
    pub began: Option<Moment>,
    pub ended: Option<Moment>,
    /// The size that the receiver logged at the end.
    pub bytes: Bytes,
    pub is_copy: bool,
    /// The receiver's own end of the connection.
    pub socket: Option<Socket>,
    pub writer: Writer,
    pub append: Option<Append>,
    /// What the receiver's kernel has counted on the connection.
    pub inflow: Option<Inflow>,
    /// Whose process has the sender's end. A DataNode that passes the block on is nobody's.
    pub client: Owner,
}

/// A DataNode copies the block down a pipeline.
#[derive(Clone, Debug)]
pub struct Copy {
    pub targets: Vec<Host>,
    /// The port at the first target.
    pub port: u32,
    /// The moment's clock is the copy's source.
    pub announced: Moment,
    /// The copy was announced only afterwards, as the balancer's are.
    pub is_past: bool,
}

/// A DataNode serves part of the block.
#[derive(Clone, Debug)]
pub struct Read {
    pub key: ReadKey,
    pub bytes: Bytes,
    /// When its end was first reported, and when that was on the server's clock.
    pub ended: Option<Ending>,
    pub heard: Micros,
}

#[derive(Clone, Copy, Debug)]
pub struct Ending {
    pub received: Micros,
    pub happened: Micros,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReadKey {
    /// The read's start on the server's clock, or the checksum of the line that reported it.
    pub stamp: i64,
    pub is_logged: bool,
    pub server: Host,
    pub peer: Host,
    pub port: u32,
    pub offset: Bytes,
}

/// What the receivers have reported of a block's size.
#[derive(Clone, Copy, Debug)]
pub struct Written {
    pub bytes: Bytes,
    /// When the first of them did.
    pub known: Micros,
}

impl Block {
    pub(super) fn allocate(&mut self, new: Allocated) {
        match &mut self.allocated {
            Some(known) => {
                known.moment.keep_first(&new.moment);
                known.sequence = known.sequence.min(new.sequence);
            }
            None if self.forgotten.is_some() => {}
            None => self.allocated = Some(Box::new(new)),
        }
    }

    /// Tells whether an allocation is this block's own, reported again.
    pub(super) fn has_had(&self, new: &Allocated) -> bool {
        if let Some(forgotten) = &self.forgotten {
            return forgotten.path.is_none_or(|path| path == Digest::of(&new.fact.path));
        }
        self.allocated.as_ref().is_some_and(|known| {
            known.fact.path == new.fact.path
                && (known.moment.clock == new.moment.clock || known.fact.targets == new.fact.targets)
        })
    }

    pub(super) fn is_write_forgotten(&self) -> bool {
        self.forgotten.is_some()
    }

    pub(super) fn receive(&mut self, fact: fact::Receipt, moment: &Moment) {
        let Some(receipt) = self.receipt(&moment.clock, fact.sender, fact.sender_port) else { return };
        let time = if fact.bytes.is_some() { &mut receipt.ended } else { &mut receipt.began };
        time.get_or_insert_with(|| moment.clone()).keep_first(moment);
        raise(&mut receipt.bytes, fact.bytes.unwrap_or_default());
        receipt.is_copy |= fact.is_copy;
        raise(&mut receipt.append, fact.append);
        raise(&mut receipt.socket, fact.receiver);
        raise(&mut receipt.writer.job, fact.writer.job);
        raise(&mut receipt.writer.attempt, fact.writer.attempt);
    }

    pub(super) fn flow_in(&mut self, sender: Socket, inflow: Inflow, moment: &Moment) {
        if let Some(receipt) = self.receipt(&moment.clock, sender.address, sender.port) {
            raise(&mut receipt.inflow, Some(inflow));
        }
    }

    pub(super) fn name_client(&mut self, receiver: &Host, sender_port: u32, owner: &Owner) {
        for receipt in &mut self.receipts {
            if receipt.receiver == *receiver && receipt.sender_port == sender_port {
                raise(&mut receipt.client, owner.clone());
            }
        }
    }

    /// Finds or makes the receipt of a connection, unless that has been forgotten.
    fn receipt(&mut self, receiver: &Host, sender: Host, sender_port: u32) -> Option<&mut Receipt> {
        if let Some(forgotten) = &self.forgotten {
            let connection = Connection { receiver: receiver.clone(), sender: sender.clone(), sender_port };
            if forgotten.receipts.contains(&connection) {
                return None;
            }
        }
        let key = (receiver, &sender, sender_port);
        let search =
            self.receipts.binary_search_by(|known| (&known.receiver, &known.sender, known.sender_port).cmp(&key));
        Some(find_or_insert(&mut self.receipts, search, || Receipt {
            receiver: receiver.clone(),
            sender,
            sender_port,
            began: None,
            ended: None,
            bytes: Bytes::ZERO,
            is_copy: false,
            socket: None,
            writer: Writer::default(),
            append: None,
            inflow: None,
            client: Owner::default(),
        }))
    }

    pub(super) fn copy(&mut self, fact: BlockCopy, moment: &Moment) {
        let key = (&moment.clock, &fact.targets, fact.port);
        let search = self.copies.binary_search_by(|known| (known.source(), &known.targets, known.port).cmp(&key));
        let new = || Copy { targets: fact.targets, port: fact.port, announced: moment.clone(), is_past: false };
        let copy = find_or_insert(&mut self.copies, search, new);
        copy.announced.keep_first(moment);
        copy.is_past |= fact.has_ended;
    }

    pub(super) fn open(&mut self, size: Option<Bytes>, moment: &Moment) {
        let search = self.opened.binary_search_by(|known| known.clock.cmp(&moment.clock));
        find_or_insert(&mut self.opened, search, || moment.clone()).keep_last(moment);
        raise(&mut self.size_on_disk, size);
    }

    pub(super) fn read(&mut self, transfer: Transfer, line: Option<u32>, moment: &Moment) {
        let key = ReadKey {
            stamp: line.map_or(transfer.started.0, i64::from),
            is_logged: line.is_some(),
            server: moment.clock.clone(),
            peer: transfer.peer,
            port: transfer.peer_port,
            offset: transfer.offset,
        };
        let search = self.reads.binary_search_by(|known| known.key.cmp(&key));
        let new = || Read { key, bytes: Bytes::ZERO, ended: None, heard: moment.received };
        let read = find_or_insert(&mut self.reads, search, new);
        raise(&mut read.bytes, transfer.bytes);
        raise(&mut read.heard, moment.received);
        if transfer.has_ended {
            let ended = read.ended.get_or_insert(Ending { received: moment.received, happened: moment.happened });
            ended.received = ended.received.min(moment.received);
            ended.happened = ended.happened.min(moment.happened);
        }
    }

    pub(super) fn forget_write(&mut self) {
        self.size_on_disk = self.size();
        let forgotten = self.forgotten.get_or_insert_default();
        if let Some(allocated) = self.allocated.take() {
            forgotten.path = Some(Digest::of(&allocated.fact.path));
        }
        for Receipt { receiver, sender, sender_port, .. } in self.receipts.extract_if(.., |receipt| !receipt.is_copy) {
            forgotten.receipts.push(Connection { receiver, sender, sender_port });
        }
        forgotten.receipts.shrink_to_fit();
    }

    /// Gives the time at which the controller last heard that a host had opened its replica.
    pub fn opened_on(&self, host: &Host) -> Option<Micros> {
        self.opened.iter().find(|moment| moment.clock == *host).map(|moment| moment.received)
    }

    pub fn written(&self) -> Option<Written> {
        let ended = self.receipts.iter().filter_map(|receipt| Some((receipt.bytes, receipt.ended.as_ref()?.received)));
        let bytes = ended.clone().map(|(bytes, _)| bytes).max()?;
        let known = ended.map(|(_, received)| received).min()?;
        Some(Written { bytes, known })
    }

    pub fn size(&self) -> Option<Bytes> {
        self.written().map(|written| written.bytes).or(self.size_on_disk)
    }

    /// Gives the writer that the facts name. The path tells in advance, and the client's name afterwards.
    pub fn named_writer(&self) -> Option<&Writer> {
        let by_path = self.allocated.iter().map(|allocated| &allocated.fact.writer);
        // Whoever appends to a block that we have seen written has not written the rest of it.
        let is_write_seen = self.allocated.is_some() || self.receipts.iter().any(|receipt| receipt.append.is_none());
        let writes = self.receipts.iter().filter(|receipt| receipt.append.is_none() || !is_write_seen);
        let by_client = writes.map(|receipt| &receipt.writer);
        by_path.chain(by_client).min_by_key(|writer| (writer.attempt.is_none(), writer.job.is_none()))
    }

    /// Gives the owner of the socket that the block was written from, or with `is_append`, added to.
    pub fn client(&self, is_append: bool) -> Option<&Owner> {
        let receipts = self.receipts.iter().filter(|receipt| receipt.append.is_some() == is_append);
        let mut owners = receipts.map(|receipt| &receipt.client).filter(|owner| **owner != Owner::default());
        let first = owners.next()?;
        // Nothing tells whose the later hops are, if several have added to the block.
        owners.all(|other| other == first).then_some(first)
    }

    /// Gives the application whose socket the block was written from.
    pub fn application(&self) -> Option<&JobId> {
        self.client(false)?.application.as_ref()
    }

    /// Tells whether what is known of the writer's socket allows it to be a task of a job.
    pub fn may_be_written_by(&self, job: &JobId) -> bool {
        self.application().is_none_or(|application| application.application() == job.application())
    }

    pub(super) fn weight(&self) -> usize {
        let allocation = self.allocated.as_ref().map_or(0, |allocated| {
            TRANSFER_WEIGHT + allocated.fact.family.len() + TRANSFER_WEIGHT / 2 * allocated.fact.targets.len()
        });
        let targets: usize = self.copies.iter().map(|copy| copy.targets.len()).sum();
        let transfers = self.receipts.len() + self.copies.len() + targets + self.reads.len();
        let lists = size_of_val(&*self.opened) + size_of_val(&*self.wanted_by);
        let forgotten = self.forgotten.as_ref().map_or(0, |forgotten| size_of_val(&*forgotten.receipts));
        BLOCK_WEIGHT + allocation + TRANSFER_WEIGHT * transfers + lists + forgotten
    }
}

impl Copy {
    pub fn source(&self) -> &Host {
        &self.announced.clock
    }
}
