//! Spark's names, and which application a file belongs to.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

/// Executors' folders that are remembered. The oldest go first.
const MAX_STORES: usize = 16_384;
/// No real application has a longer id.
pub const MAX_ID_BYTES: usize = 64;
const STORE: &str = "blockmgr-";

/// `shuffle_<shuffle>_<TID>_0.<ending>`. Before Spark 3.0 the map's partition stands in the place of the TID.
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
        Self::parse(path.file_name()?.to_str()?, ending)
    }
}

/// Every application numbers its tasks from zero.
pub fn task(application: &str, number: u32) -> String {
    format!("{application}/task_{number}")
}

/// The application that a folder is named after, given the names beneath it. On YARN, a second attempt numbers its
/// tasks and shuffles from zero again, so it is an application of its own.
pub fn application_of(folder: &str, beneath: &[&str]) -> Option<String> {
    if is_numbered(folder, "app-", '-') {
        return Some(folder.to_owned());
    }
    if !is_numbered(folder, "application_", '_') {
        return None;
    }
    // A container's name ends in `_<attempt>_<container>`.
    let container = beneath.iter().find(|name| name.starts_with("container_"));
    match container.and_then(|name| name.rsplit('_').nth(1)?.parse::<u32>().ok()) {
        Some(attempt @ 2..) => Some(format!("{folder}_{attempt}")),
        _ => Some(folder.to_owned()),
    }
}

/// Gives YARN's own id for what [`application_of`] calls a later attempt. Any other id stays as it is.
pub fn without_attempt(application: &str) -> &str {
    match application.rsplit_once('_') {
        Some((first, _)) if is_numbered(first, "application_", '_') => first,
        _ => application,
    }
}

/// Says whether this is a folder that Spark makes for one application, and does not name after it: a cluster-mode
/// driver's, an executor's store, or a scratch folder.
pub fn is_made_for_one_application(name: &str) -> bool {
    is_numbered(name, "driver-", '-') || name.starts_with(STORE) || name.strip_prefix("spark-").is_some_and(is_uuid)
}

/// The executor's folder that a shuffle file lies in. It is the outermost, since a task can make others beneath it.
pub fn store_in_path(path: &Path) -> Option<&str> {
    path.iter().filter_map(|name| name.to_str()).find(|name| name.starts_with(STORE))
}

fn is_uuid(text: &str) -> bool {
    text.len() == 36 && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

fn is_numbered(name: &str, prefix: &str, separator: char) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let numbers = name.strip_prefix(prefix).and_then(|rest| rest.split_once(separator));
    numbers.is_some_and(|(cluster, count)| is_number(cluster) && is_number(count))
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

    /// The application whose log has claimed the folder.
    pub fn owner(&self, store: &str) -> Option<&str> {
        self.owners.get(store).map(String::as_str)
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
    fn a_folder_is_its_first_claimants() {
        let mut stores = Stores::default();
        stores.claim("blockmgr-a".into(), "app-1-0002");
        stores.claim("blockmgr-a".into(), "app-1-0009");
        assert_eq!(stores.owner("blockmgr-a"), Some("app-1-0002"));
        assert_eq!(stores.owner("blockmgr-b"), None);
    }
}
