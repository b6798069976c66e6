//! What a job's maps will read: their splits, and the blocks of the files in them.

use std::collections::{BTreeMap, BTreeSet};

use hadoopwatch_proto::{self as proto, FileBlocks, LocatedBlock, Piece};

use super::job::Attempt;
use super::{Moment, raise};

#[derive(Clone, Default)]
pub(super) struct Inputs {
    by_map: BTreeMap<u32, Split>,
    /// A map's own log knows its container, and not which map it is.
    by_container: BTreeMap<String, Split>,
    files: BTreeMap<String, File>,
    unlocated: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub(super) struct Split {
    pub bytes: u64,
    pub hosts: Vec<String>,
    pub pieces: Vec<Piece>,
    pub received_us: i64,
}

#[derive(Clone)]
pub(super) struct File {
    pub blocks: Vec<LocatedBlock>,
    /// Where each block ends in the file.
    pub ends: Vec<u64>,
    pub received_us: i64,
}

impl Inputs {
    pub fn split(&mut self, fact: &proto::Split, moment: Moment) {
        let new = || Split { received_us: moment.received_us, ..Split::default() };
        let split = match (fact.map, &fact.container) {
            (Some(map), _) => self.by_map.entry(map).or_insert_with(new),
            (None, Some(container)) => self.by_container.entry(container.clone()).or_insert_with(new),
            (None, None) => return,
        };
        split.received_us = split.received_us.min(moment.received_us);
        let in_pieces = fact.pieces.iter().fold(0u64, |sum, piece| sum.saturating_add(piece.bytes));
        raise(&mut split.bytes, &fact.bytes.unwrap_or(in_pieces));
        raise(&mut split.hosts, &fact.hosts.iter().map(|host| host.to_lowercase()).collect());
        if fact.pieces.len() > split.pieces.len() {
            split.pieces.clone_from(&fact.pieces);
        }
        let paths = fact.pieces.iter().filter(|piece| !self.files.contains_key(&piece.path));
        self.unlocated.extend(paths.map(|piece| piece.path.clone()));
    }

    pub fn forget(&mut self, map: u32) {
        for piece in self.by_map.remove(&map).into_iter().flat_map(|split| split.pieces) {
            self.files.remove(&piece.path);
            self.unlocated.remove(&piece.path);
        }
    }

    /// Two agents may answer. Their replicas are joined, and of differing blocks the greater list stands.
    pub fn locate(&mut self, fact: &FileBlocks, moment: Moment) {
        self.unlocated.remove(&fact.path);
        let new = || File { blocks: Vec::new(), ends: Vec::new(), received_us: moment.received_us };
        let file = self.files.entry(fact.path.clone()).or_insert_with(new);
        file.received_us = file.received_us.min(moment.received_us);
        let shape = |blocks: &[LocatedBlock]| blocks.iter().map(|block| (block.block, block.bytes)).collect::<Vec<_>>();
        let (known, offered) = (shape(&file.blocks), shape(&fact.blocks));
        if offered > known {
            let ends = offered.iter().scan(0u64, |end, (_, bytes)| {
                *end = end.saturating_add(*bytes);
                Some(*end)
            });
            file.ends = ends.collect();
            file.blocks =
                offered.iter().map(|&(block, bytes)| LocatedBlock { block, bytes, replicas: Vec::new() }).collect();
        }
        for (block, told) in file.blocks.iter_mut().zip(&fact.blocks).filter(|_| offered >= known) {
            block.replicas.extend(told.replicas.iter().map(|host| host.to_lowercase()));
            block.replicas.sort();
            block.replicas.dedup();
        }
    }

    /// What is known of an attempt's split, from before it started and from its own log.
    pub fn of(&self, attempt: &Attempt) -> impl Iterator<Item = &Split> + Clone {
        let logged = attempt.container.as_ref().and_then(|container| self.by_container.get(container));
        attempt.map.and_then(|map| self.by_map.get(&map)).into_iter().chain(logged.filter(|_| attempt.map.is_some()))
    }

    /// The job's input, if all of its `maps` splits are known.
    pub fn total_bytes(&self, maps: usize) -> Option<f64> {
        (self.by_map.len() >= maps).then(|| self.by_map.values().map(|split| split.bytes as f64).sum())
    }

    pub fn file(&self, path: &str) -> Option<&File> {
        self.files.get(path)
    }

    pub fn unlocated(&self) -> impl Iterator<Item = &str> {
        self.unlocated.iter().map(String::as_str)
    }

    pub fn blocks(&self) -> impl Iterator<Item = i64> {
        self.files.values().flat_map(|file| &file.blocks).map(|block| block.block)
    }
}
