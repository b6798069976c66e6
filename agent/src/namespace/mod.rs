//! Rebuilds the map from paths to blocks out of a NameNode's own files, as in the paper's section
//! II-C. It needs no credentials, and puts no load on the NameNode. Hadoop 2.4 and later.

pub mod edits;
pub mod image;
mod tree;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use hadoopwatch_proto::LocatedBlock;

use self::edits::Segment;
pub use self::tree::{Block, Entry, Full, Tree};
use crate::files::{Place, Root};
use crate::locator::{Located, Locator};

const MAX_VERSION_BYTES: usize = 4096;

pub struct Namespace {
    folders: Vec<PathBuf>,
    tree: Tree,
    /// The last transaction in the tree. `None` until an image is loaded.
    applied: Option<u64>,
    /// The segment being read: its first transaction, and the offset of the next.
    resume: Option<(u64, u64)>,
    /// The image that outgrew the budget, which is not tried again.
    too_large: Option<u64>,
    /// The pool that the blocks are in, once a folder's `VERSION` file has named it.
    pool: Option<String>,
}

/// Files by the transaction in their name: an image's last, and a segment's first.
#[derive(Default)]
struct Listing {
    images: Vec<(u64, Place)>,
    segments: Vec<(u64, Place)>,
    pool: Option<String>,
}

impl Namespace {
    /// Keeps what is below `paths`, or everything, in at most `budget` bytes.
    pub fn new(folders: Vec<PathBuf>, paths: &[String], budget: usize) -> Result<Self> {
        ensure!(paths.iter().all(|path| path.starts_with('/')), "--namespace-path must begin with /");
        Ok(Self { folders, tree: Tree::new(paths, budget), applied: None, resume: None, too_large: None, pool: None })
    }

    fn catch_up(&mut self) -> Result<()> {
        let listing = self.list()?;
        self.pool.clone_from(&listing.pool);
        let (last, image) = listing.images.last().context("there is no fsimage in --namespace-dir")?;
        ensure!(self.too_large != Some(*last), Full);
        let result = self.follow(&listing, *last, image);
        if result.as_ref().is_err_and(|error| error.is::<Full>()) {
            self.tree.clear();
            (self.applied, self.too_large) = (None, Some(*last));
        }
        result
    }

    fn follow(&mut self, listing: &Listing, image_ends: u64, image: &Place) -> Result<()> {
        if self.applied.is_some() {
            let replayed = self.replay_all(listing);
            // An image is loaded again only when the edits do not lead up to it, since some are purged, missing or damaged.
            if self.applied >= Some(image_ends) {
                return replayed;
            }
        }
        self.tree.clear();
        self.applied = None;
        self.resume = None;
        image::load(image.open()?, &mut self.tree).with_context(|| image.path().display().to_string())?;
        self.applied = Some(image_ends);
        self.replay_all(listing)
    }

    fn replay_all(&mut self, listing: &Listing) -> Result<()> {
        for (at, (first, segment)) in listing.segments.iter().enumerate() {
            let next = self.applied.unwrap_or(0) + 1;
            if listing.segments.get(at + 1).is_some_and(|(later, _)| later > first && *later <= next) {
                continue;
            }
            ensure!(*first <= next, "the edits from transaction {next} are in no --namespace-dir");
            self.replay(*first, segment).with_context(|| segment.path().display().to_string())?;
        }
        Ok(())
    }

    fn replay(&mut self, first: u64, place: &Place) -> Result<()> {
        let offset = self.resume.filter(|(segment, _)| *segment == first).map(|(_, offset)| offset);
        let mut segment = Segment::open(place.open()?, offset)?;
        while let Some((transaction, edit)) = segment.next_edit()? {
            if Some(transaction) > self.applied {
                self.tree.apply(edit)?;
                self.applied = Some(transaction);
            }
            self.resume = Some((first, segment.offset()));
        }
        Ok(())
    }

    fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for folder in &self.folders {
            let folder =
                Some(folder.join("current")).filter(|current| current.is_dir()).unwrap_or_else(|| folder.clone());
            let root = Root::open(&folder).with_context(|| folder.display().to_string())?;
            listing.pool = listing.pool.or_else(|| pool_in(&root.place("VERSION")));
            for name in fs::read_dir(root.path())?.flatten().map(|entry| entry.file_name()) {
                let text = name.to_string_lossy();
                let segment = text
                    .strip_prefix("edits_inprogress_")
                    .or_else(|| Some(text.strip_prefix("edits_")?.split_once('-')?.0));
                let number = |digits: Option<&str>| {
                    Some((digits?.parse().ok().filter(|number| *number < u64::MAX)?, root.place(&name)))
                };
                listing.images.extend(number(text.strip_prefix("fsimage_")));
                listing.segments.extend(number(segment));
            }
        }
        listing.images.sort_by_key(|(last, _)| *last);
        listing.segments.sort_by_key(|(first, _)| *first);
        Ok(listing)
    }
}

/// `NNStorage.setPropertiesFromFields` (Hadoop 3.5) writes the pool's id, in a file of Java properties. A JournalNode's has none.
fn pool_in(version: &Place) -> Option<String> {
    let file = version.read(MAX_VERSION_BYTES).ok()?;
    let text = String::from_utf8_lossy(&file);
    let pool = text.lines().find_map(|line| line.strip_prefix("blockpoolID="))?;
    // The id has the NameNode's address, whose colons are escaped.
    Some(pool.trim().replace('\\', ""))
}

impl Locator for Namespace {
    fn prepare(&mut self) -> Result<()> {
        self.catch_up()
    }

    fn locate(&mut self, path: &str) -> Result<Located> {
        // Its maps are still forecast, from their splits alone.
        if !self.tree.covers(path) {
            return Ok(Located::default());
        }
        self.catch_up()?;
        let Some(Entry::File(blocks)) = self.tree.entries().get(path) else {
            bail!("the NameNode's files do not have it")
        };
        let located = |block: &Block| LocatedBlock {
            block: block.id,
            pool: self.pool.clone(),
            bytes: block.bytes,
            replicas: Vec::new(),
        };
        Ok(Located { blocks: blocks.iter().map(located).collect(), racks: Vec::new() })
    }
}
