//! Which applications have a container running here, whatever their framework.
//!
//! A NodeManager keeps `nmPrivate/<application>/<container>/<container>.pid` in one of its local folders from a container's
//! launch until its end, whatever its delay for deleting other files (`ContainerLaunch` in Hadoop 2.7, `ContainerCleanup` in
//! 3.5). No job can write there. Unlike a log, this also shows a container that was started months ago.

use std::collections::BTreeSet;
use std::path::Path;

use walkdir::WalkDir;

/// A host with more has containers enough for any answer.
const MAX_APPLICATIONS: usize = 1000;

/// Folders that are no NodeManager's are passed over.
pub fn running_applications<'a>(local_folders: impl Iterator<Item = &'a Path>) -> Vec<String> {
    let mut applications = BTreeSet::new();
    for folder in local_folders {
        let files = WalkDir::new(folder.join("nmPrivate")).follow_root_links(false).min_depth(3).max_depth(3);
        for file in files.into_iter().flatten() {
            let names: Vec<_> = file.path().iter().rev().take(3).filter_map(|name| name.to_str()).collect();
            if let [name, container, application] = names[..]
                && name.strip_suffix(".pid") == Some(container)
                && application.starts_with("application_")
            {
                applications.insert(application.to_owned());
            }
        }
    }
    applications.into_iter().take(MAX_APPLICATIONS).collect()
}
