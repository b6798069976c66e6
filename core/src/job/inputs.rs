//! What a job's maps will read: their splits, and the blocks of the files in them.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::attempt::Attempt;
use crate::fact::{self, Located, LocatedBlock, Piece, SplitOwner};
use crate::ids::{BlockId, FilePath, FileSystem, Host};
use crate::tables::{insert_sorted, raise};
use crate::units::{Bytes, Micros};

/// A job's files with one path in more file systems than this are forecast from their splits alone.
const MAX_NAMESAKES: usize = 16;
const SPLIT_WEIGHT: usize = 256;
const FILE_WEIGHT: usize = 192;
/// This covers a block in a file's list, and the plan's entry for reading it.
const BLOCK_WEIGHT: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    by_map: FxHashMap<u32, Split>,
    by_container: FxHashMap<Box<str>, Split>,
    files: FxHashMap<FilePath, Namesakes>,
    unlocated_files: usize,
    weight: usize,
}

#[derive(Clone, Debug)]
pub struct Split {
    pub bytes: Bytes,
    /// These hosts have most of it.
    pub hosts: Box<[Host]>,
    pub pieces: Box<[Piece]>,
    pub received: Micros,
}

/// The files that have one path. There are several only if the job reads from several file systems.
#[derive(Clone, Debug, Default)]
struct Namesakes(SmallVec<[Namesake; 1]>);

#[derive(Clone, Debug)]
struct Namesake {
    file_system: Option<FileSystem>,
    /// A split names the file in just this way.
    is_in_split: bool,
    /// This is `None` until somebody has told us the file's blocks.
    located: Option<InputFile>,
}

#[derive(Clone, Debug)]
pub struct InputFile {
    pub blocks: Box<[InputBlock]>,
    pub received: Micros,
    weight: usize,
}

#[derive(Clone, Debug)]
pub struct InputBlock {
    pub id: BlockId,
    /// Where the block begins and ends in its file.
    pub start: Bytes,
    pub end: Bytes,
    pub replicas: Vec<Host>,
}

impl Inputs {
    pub fn add_split(&mut self, mut fact: fact::Split, received: Micros) {
        for piece in &mut fact.pieces {
            // Many splits name one file, and can share its path.
            if let Some((path, _)) = self.files.get_key_value(&piece.path) {
                piece.path = path.clone();
            }
            self.change_file(&piece.path, piece.file_system.as_ref(), |file| file.is_in_split = true);
        }
        let new = || {
            self.weight += SPLIT_WEIGHT;
            Split { bytes: Bytes::ZERO, hosts: Box::default(), pieces: Box::default(), received }
        };
        let split = match fact.of {
            SplitOwner::Map(map) => self.by_map.entry(map).or_insert_with(new),
            SplitOwner::Container(container) => self.by_container.entry(container).or_insert_with(new),
        };
        self.weight -= split.weight();
        split.received = split.received.min(received);
        let in_pieces = fact.pieces.iter().map(|piece| piece.bytes).sum();
        raise(&mut split.bytes, fact.bytes.unwrap_or(in_pieces));
        raise(&mut split.hosts, fact.hosts.into());
        if fact.pieces.len() > split.pieces.len() {
            split.pieces = fact.pieces.into();
        }
        self.weight += split.weight();
    }

    /// Two agents may answer for one file. Their replicas are joined, and of two lists of blocks the greater stands.
    pub fn locate(&mut self, fact: Located, ids: &[BlockId], received: Micros) {
        self.change_file(&fact.path, fact.file_system.as_ref(), |file| {
            let file = file.located.get_or_insert_with(|| InputFile { blocks: Box::default(), received, weight: 0 });
            file.received = file.received.min(received);

            let known = file.blocks.iter().map(|block| (block.id, block.end - block.start));
            let order = ids.iter().zip(&fact.blocks).map(|(id, block)| (*id, block.bytes)).cmp(known);
            if order.is_gt() {
                file.blocks = laid_end_to_end(ids, &fact.blocks);
            }
            if order.is_ge() {
                for (block, located) in file.blocks.iter_mut().zip(&fact.blocks) {
                    for replica in &located.replicas {
                        insert_sorted(&mut block.replicas, replica);
                    }
                }
            }
            file.weight = file.blocks.iter().map(|block| BLOCK_WEIGHT + size_of_val(&*block.replicas)).sum();
        });
    }

    /// Gives what is known of an attempt's split, from before it started and from its own log.
    pub fn splits_of(&self, attempt: &Attempt) -> impl Iterator<Item = &Split> + Clone {
        let planned = attempt.map.and_then(|map| self.by_map.get(&map));
        let logged = attempt.map.and(attempt.container.as_ref()).and_then(|container| self.by_container.get(container));
        planned.into_iter().chain(logged)
    }

    /// Gives the size of the job's input, if the splits of all of its `maps` are known.
    pub fn total(&self, maps: usize) -> Option<Bytes> {
        (self.by_map.len() >= maps).then(|| self.by_map.values().map(|split| split.bytes).sum())
    }

    pub fn file_of(&self, piece: &Piece) -> Option<&InputFile> {
        self.files.get(&piece.path)?.located(piece.file_system.as_ref())
    }

    pub fn is_empty(&self) -> bool {
        self.by_map.is_empty() && self.by_container.is_empty()
    }

    pub fn has_unlocated(&self) -> bool {
        self.unlocated_files > 0
    }

    pub fn unlocated(&self) -> impl Iterator<Item = (&FilePath, Option<&FileSystem>)> {
        self.files.iter().flat_map(|(path, files)| files.unlocated().map(move |file_system| (path, file_system)))
    }

    pub fn blocks(&self) -> impl Iterator<Item = BlockId> {
        self.files.values().flat_map(Namesakes::blocks).map(|block| block.id)
    }

    /// Forgets the splits of the maps that `is_gone` picks, and the files that no other split names.
    pub fn forget_splits(&mut self, is_gone: impl Fn(u32, &Split) -> bool) {
        for (_, split) in self.by_map.extract_if(|map, split| is_gone(*map, split)) {
            self.weight -= SPLIT_WEIGHT + split.weight();
        }
        let splits = self.by_map.values().chain(self.by_container.values());
        let named: FxHashSet<&FilePath> = splits.flat_map(|split| &split.pieces).map(|piece| &piece.path).collect();
        for (path, files) in self.files.extract_if(|path, _| !named.contains(path)) {
            self.unlocated_files -= files.unlocated().count();
            self.weight -= files.weight(&path);
        }
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Changes what is known of a file. The file need not be known yet.
    fn change_file(&mut self, path: &FilePath, file_system: Option<&FileSystem>, change: impl FnOnce(&mut Namesake)) {
        let files = self.files.entry(path.clone()).or_default();
        let at = files.0.iter().position(|file| file.file_system.as_ref() == file_system);
        if at.is_none() && files.0.len() == MAX_NAMESAKES {
            return;
        }
        self.unlocated_files -= files.unlocated().count();
        self.weight -= files.weight(path);
        let at = at.unwrap_or_else(|| {
            files.0.push(Namesake { file_system: file_system.cloned(), is_in_split: false, located: None });
            files.0.len() - 1
        });
        change(&mut files.0[at]);
        self.unlocated_files += files.unlocated().count();
        self.weight += files.weight(path);
    }
}

impl Namesakes {
    /// Gives the blocks of the file in a file system, or in the one that a map's log has left out.
    ///
    /// An answer with no file system, to a question that had one, is an older agent's. Both that answer and that log can
    /// only mean the one file system in which the job names the path.
    fn located(&self, file_system: Option<&FileSystem>) -> Option<&InputFile> {
        let mut qualified = self.0.iter().filter(|file| file.file_system.is_some());
        let (Some(only), None) = (qualified.next(), qualified.next()) else {
            return self.0.iter().find(|file| file.file_system.as_ref() == file_system)?.located.as_ref();
        };
        let is_older_agents = |file: &&Namesake| file.file_system.is_none() && !file.is_in_split;
        only.located.as_ref().or_else(|| self.0.iter().find(is_older_agents)?.located.as_ref())
    }

    fn unlocated(&self) -> impl Iterator<Item = Option<&FileSystem>> {
        // Where a file system is named, asking without it could only find the same file or a wrong one.
        let asked = self.0.iter().filter(|file| file.file_system.is_some() || self.0.len() == 1);
        asked.map(|file| file.file_system.as_ref()).filter(|file_system| self.located(*file_system).is_none())
    }

    fn blocks(&self) -> impl Iterator<Item = &InputBlock> {
        self.0.iter().filter_map(|file| file.located.as_ref()).flat_map(|file| &file.blocks)
    }

    fn weight(&self, path: &FilePath) -> usize {
        let located = self.0.iter().filter_map(|file| file.located.as_ref());
        (FILE_WEIGHT + path.as_str().len()) * self.0.len() + located.map(|file| file.weight).sum::<usize>()
    }
}

impl Split {
    /// Tells whether it is a part of DistCp's list of files, whose size says nothing of theirs. DistCp keeps the list in
    /// `_distcp<number>` in the staging folder (`DistCp.createMetaFolderPath`).
    pub fn is_copy_listing(&self) -> bool {
        self.pieces.iter().any(|piece| piece.path.as_str().contains("/_distcp"))
    }

    fn weight(&self) -> usize {
        size_of_val(&*self.hosts) + size_of_val(&*self.pieces)
    }
}

fn laid_end_to_end(ids: &[BlockId], blocks: &[LocatedBlock]) -> Box<[InputBlock]> {
    let mut laid = Vec::with_capacity(blocks.len());
    let mut start = Bytes::ZERO;
    for (id, block) in ids.iter().zip(blocks) {
        laid.push(InputBlock { id: *id, start, end: start + block.bytes, replicas: Vec::new() });
        start += block.bytes;
    }
    laid.into()
}
