//! Spark's names, and which application a file belongs to.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

/// Executors' folders that are remembered. The oldest go first.
const MAX_STORES: usize = 16_384;
const STORE: &str = "blockmgr-";

/// `shuffle_<shuffle>_<TID>_0.<ending>`.
pub struct ShuffleFile {
    pub shuffle: u32,
    pub task: u32,
}

impl ShuffleFile {
    pub fn parse(name: &str, ending: &str) -> Option<Self> {
        let (shuffle, task) =
            name.strip_prefix("shuffle_")?.strip_suffix(ending)?.strip_suffix("_0.")?.split_once('_')?;
        Some(Self { shuffle: shuffle.parse().ok()?, task: task.parse().ok()? })
    }

    pub fn at(path: &Path, ending: &str) -> Option<Self> {
        Self::parse(names(path).next()?, ending)
    }
}

/// Every application numbers its tasks from zero.
pub fn task(application: &str, number: u32) -> String {
    format!("{application}/task_{number}")
}

/// The application that a folder above is named after. On YARN, a second attempt numbers its tasks and shuffles from
/// zero again, so it is an application of its own.
pub fn application_in_path(path: &Path) -> Option<String> {
    let application =
        names(path).find(|name| is_numbered(name, "app-", '-') || is_numbered(name, "application_", '_'))?;
    let container = names(path).find(|name| name.starts_with("container_"));
    Some(match container.and_then(|name| name.rsplit('_').nth(1)?.parse::<u32>().ok()) {
        Some(attempt @ 2..) => format!("{application}_{attempt}"),
        _ => application.to_owned(),
    })
}

pub fn is_writable_by_jobs(path: &Path) -> bool {
    names(path).any(|name| {
        name == "stderr"
            || name.starts_with(STORE)
            || ["app-", "driver-"].iter().any(|kind| is_numbered(name, kind, '-'))
    })
}

fn is_numbered(name: &str, prefix: &str, separator: char) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let numbers = name.strip_prefix(prefix).and_then(|rest| rest.split_once(separator));
    numbers.is_some_and(|(cluster, count)| is_number(cluster) && is_number(count))
}

fn names(path: &Path) -> impl Iterator<Item = &str> {
    path.iter().rev().filter_map(|name| name.to_str())
}

/// The application of each executor's folder. On a standalone cluster, only the executor's log tells.
#[derive(Default)]
pub struct Stores {
    owners: HashMap<String, String>,
    by_age: VecDeque<String>,
}

impl Stores {
    /// A folder's name is random, so the first to know it is its owner.
    pub(super) fn claim(&mut self, store: String, application: &str) {
        if !self.owners.contains_key(&store) {
            self.owners.insert(store.clone(), application.to_owned());
            self.by_age.push_back(store);
        }
        for oldest in self.by_age.drain(..self.by_age.len().saturating_sub(MAX_STORES)) {
            self.owners.remove(&oldest);
        }
    }

    pub(super) fn owner(&self, file: &Path) -> Option<String> {
        let store = names(file).find(|name| name.starts_with(STORE))?;
        self.owners.get(store).cloned().or_else(|| application_in_path(file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_final_name_is_a_shuffle_file() {
        let task = |name| ShuffleFile::parse(name, "index").map(|file| (file.shuffle, file.task));
        assert_eq!(task("shuffle_3_17_0.index"), Some((3, 17)));
        for name in
            ["shuffle_3_17_0.index.5f1c", "shuffle_3_17_0.data", "shuffleMerged_app_3_0_1.index", "shuffle_0.index"]
        {
            assert_eq!(task(name), None, "{name}");
        }
    }

    #[test]
    fn a_folder_is_its_first_claimants_and_a_second_attempt_is_another_application() {
        let mut stores = Stores::default();
        let second = application_in_path(Path::new("application_1_0002/container_e3_1_0002_02_000004/stderr")).unwrap();
        stores.claim("blockmgr-a".into(), &second);
        stores.claim("blockmgr-a".into(), "app-1-0009");
        let owner = |path| stores.owner(Path::new(path));
        assert_eq!(owner("application_1_0002/blockmgr-a/0c/file").unwrap(), "application_1_0002_2");
        assert_eq!(owner("application_1_0002/blockmgr-b/0c/file").unwrap(), "application_1_0002");
        assert_eq!(owner("spark-1/executor-2/blockmgr-b/0c/file"), None);
    }
}
