//! The files and folders below the chosen paths, within a memory budget.

use std::collections::BTreeMap;

use super::edits::Edit;

/// What the map and the allocator take for an entry, beyond its path and blocks.
pub const ENTRY_BYTES: usize = 112;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub id: i64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Folder,
    File(Vec<Block>),
}

#[derive(Debug, thiserror::Error)]
#[error("the namespace does not fit: raise --namespace-mib or narrow --namespace-path")]
pub struct Full;

pub struct Tree {
    /// With no slash at the end, so the root is empty.
    paths: Vec<String>,
    entries: BTreeMap<String, Entry>,
    budget: usize,
    used: usize,
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn weight(path: &str, entry: &Entry) -> usize {
    ENTRY_BYTES + path.len() + if let Entry::File(blocks) = entry { size_of_val(&blocks[..]) } else { 0 }
}

impl Tree {
    pub fn new(paths: &[String], budget: usize) -> Self {
        let paths = paths.iter().map(|path| path.trim_end_matches('/').to_owned()).collect();
        Self { paths, entries: BTreeMap::new(), budget, used: 0 }
    }

    pub fn entries(&self) -> &BTreeMap<String, Entry> {
        &self.entries
    }

    pub fn covers(&self, path: &str) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|folder| is_within(path, folder))
    }

    /// Whether anything below the folder is covered.
    pub fn reaches(&self, folder: &str) -> bool {
        self.covers(folder) || self.paths.iter().any(|path| is_within(path, folder))
    }

    /// Fails unless `bytes` more would fit.
    pub fn has_room(&self, bytes: usize) -> Result<(), Full> {
        if self.used + bytes <= self.budget { Ok(()) } else { Err(Full) }
    }

    pub fn clear(&mut self) {
        (self.entries, self.used) = (BTreeMap::new(), 0);
    }

    pub fn insert(&mut self, path: String, entry: Entry) -> Result<(), Full> {
        if self.covers(&path) {
            self.take(&path);
            self.has_room(weight(&path, &entry))?;
            self.used += weight(&path, &entry);
            self.entries.insert(path, entry);
        }
        Ok(())
    }

    pub fn apply(&mut self, edit: Edit) -> Result<(), Full> {
        match edit {
            Edit::Other => Ok(()),
            Edit::MakeFolder(path) => self.insert(path, Entry::Folder),
            Edit::SetBlocks(path, blocks) => self.insert(path, Entry::File(blocks)),
            Edit::AddBlock(path, last) => self.change(path, |blocks| {
                blocks.retain(|block| last.iter().all(|new| new.id != block.id));
                blocks.extend(last);
            }),
            Edit::Truncate { path, mut length, last } => self.change(path, |blocks| {
                blocks.retain_mut(|block| {
                    block.bytes = block.bytes.min(length);
                    length -= block.bytes;
                    block.bytes > 0
                });
                // A block that a snapshot shares is copied under a new id.
                blocks.last_mut().into_iter().zip(last).for_each(|(block, new)| block.id = new.id);
            }),
            Edit::Concat { target, sources } => {
                let taken: Vec<Entry> = sources.iter().filter_map(|source| self.take(source)).collect();
                let more = taken
                    .into_iter()
                    .flat_map(|entry| if let Entry::File(blocks) = entry { blocks } else { Vec::new() });
                self.change(target, |blocks| blocks.extend(more))
            }
            Edit::Delete(path) => {
                self.take_all(&path);
                Ok(())
            }
            Edit::Rename { from, mut to, may_enter } => {
                if may_enter && (to == "/" || self.entries.get(&to) == Some(&Entry::Folder)) {
                    to = format!("{}/{}", to.trim_end_matches('/'), from.rsplit('/').next().unwrap_or_default());
                }
                let moved = self.take_all(&from);
                self.take_all(&to);
                moved
                    .into_iter()
                    .try_for_each(|(path, entry)| self.insert(format!("{to}{}", &path[from.len()..]), entry))
            }
        }
    }

    fn change(&mut self, path: String, change: impl FnOnce(&mut Vec<Block>)) -> Result<(), Full> {
        // A file that came from outside the chosen paths is not known, and stays so.
        let Some(Entry::File(mut blocks)) = self.take(&path) else { return Ok(()) };
        change(&mut blocks);
        self.insert(path, Entry::File(blocks))
    }

    fn take(&mut self, path: &str) -> Option<Entry> {
        self.entries.remove(path).inspect(|entry| self.used -= weight(path, entry))
    }

    /// Takes out a path and all below it. `0` is the letter after `/`.
    fn take_all(&mut self, path: &str) -> Vec<(String, Entry)> {
        let below = self.entries.range(format!("{path}/")..format!("{path}0")).map(|(path, _)| path.clone());
        let paths: Vec<String> = below.chain([path.to_owned()]).collect();
        paths.into_iter().filter_map(|path| self.take(&path).map(|entry| (path, entry))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(sizes: &[(i64, u64)]) -> Vec<Block> {
        sizes.iter().map(|&(id, bytes)| Block { id, bytes }).collect()
    }

    #[test]
    fn a_file_is_followed_through_its_life_and_its_memory_is_given_back() {
        let mut tree = Tree::new(&["/data/".into()], 1000);
        for edit in [
            Edit::MakeFolder("/data/out".into()),
            Edit::SetBlocks("/database".into(), blocks(&[(9, 9)])),
            Edit::SetBlocks("/data/tmp/a".into(), blocks(&[(1, 0)])),
            Edit::AddBlock("/data/tmp/a".into(), blocks(&[(1, 10), (2, 10)])),
            Edit::SetBlocks("/data/tmp.b".into(), blocks(&[(3, 10), (4, 10)])),
            Edit::Rename { from: "/data/tmp".into(), to: "/data/out".into(), may_enter: true },
            Edit::Concat { target: "/data/out/tmp/a".into(), sources: vec!["/data/tmp.b".into()] },
            Edit::Truncate { path: "/data/out/tmp/a".into(), length: 25, last: None },
        ] {
            tree.apply(edit).unwrap();
        }
        assert_eq!(tree.entries.keys().collect::<Vec<_>>(), ["/data/out", "/data/out/tmp/a"]);
        assert_eq!(tree.entries["/data/out/tmp/a"], Entry::File(blocks(&[(1, 10), (2, 10), (3, 5)])));
        assert!(tree.insert("/data/huge".into(), Entry::File(blocks(&[(5, 1); 100]))).is_err());
        tree.apply(Edit::Delete("/data".into())).unwrap();
        assert_eq!((tree.entries.len(), tree.used), (0, 0));
    }
}
