//! Which applications have a container running here, whatever their framework.
//!
//! A NodeManager keeps `nmPrivate/<application>/<container>/<container>.pid` in one of its local folders from a container's
//! launch until its end, whatever its delay for deleting other files (`ContainerLaunch` in Hadoop 2.7, `ContainerCleanup` in
//! 3.5). No job can write there. Unlike a log, this also shows a container that was started months ago.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use walkdir::{DirEntry, WalkDir};

use super::{is_barren, job_of};
use crate::provenance::Origin;

const PRIVATE: &str = "nmPrivate";
/// A host with more has containers enough for any answer.
const MAX_APPLICATIONS: usize = 1000;
/// An operator may watch a folder above the NodeManager's. Those are searched for this deep, and this often.
const SEARCH_DEPTH: usize = 4;
const SEARCH_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Containers {
    /// The private folders that the last search has found.
    found: Vec<PathBuf>,
    searched: Option<Instant>,
    /// The private folders that were there at the last look.
    pub folders: Vec<PathBuf>,
    /// The jobs that had a container at the last look. This is `None` if no NodeManager's folder was there to look in.
    jobs: Option<BTreeSet<String>>,
    /// A private folder could not be read at the last look.
    pub is_blind: bool,
}

/// A container that a NodeManager lists.
pub struct RunningContainer {
    pub application: String,
    /// The id of its first process, which leads a session of its own.
    pub process: i32,
    /// When that id was written, in seconds since 1970.
    pub listed: i64,
}

impl Containers {
    pub fn applications(&mut self, watched: &[&Path]) -> Vec<String> {
        if self.searched.is_none_or(|searched| searched.elapsed() >= SEARCH_EVERY) {
            self.found = watched.iter().flat_map(|folder| private_folders(folder)).collect();
            self.searched = Some(Instant::now());
        }
        let mut folders: BTreeSet<PathBuf> = watched.iter().map(|folder| folder.join(PRIVATE)).collect();
        folders.extend(self.found.iter().cloned());
        folders.retain(|folder| folder.is_dir());

        let mut applications = BTreeSet::new();
        self.is_blind = false;
        for folder in &folders {
            for entry in WalkDir::new(folder).min_depth(3).max_depth(3) {
                match entry {
                    Ok(file) => applications.extend(application_running(file.path())),
                    // Containers' folders come and go.
                    Err(error) => {
                        self.is_blind |= error.io_error().is_none_or(|cause| cause.kind() != ErrorKind::NotFound);
                    }
                }
            }
        }
        let is_known = !folders.is_empty() && !self.is_blind;
        self.jobs = is_known.then(|| applications.iter().filter_map(|id| job_of(id)).collect());
        self.folders = folders.into_iter().collect();
        applications.into_iter().take(MAX_APPLICATIONS).collect()
    }

    /// Tells whether a job is known to have had no container at the last look.
    pub fn has_none_of(&self, job: &str) -> bool {
        self.jobs.as_ref().is_some_and(|jobs| !jobs.contains(job))
    }
}

/// Lists the containers in some private folders, as far as those can be read.
pub fn running_containers(folders: &[PathBuf]) -> Vec<RunningContainer> {
    let files = folders.iter().flat_map(|folder| WalkDir::new(folder).min_depth(3).max_depth(3)).flatten();
    files.filter(|file| file.file_type().is_file()).filter_map(|file| read_pid_file(file.path())).collect()
}

fn read_pid_file(path: &Path) -> Option<RunningContainer> {
    const MAX_BYTES: u64 = 32;
    let application = application_running(path)?;
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let listed = file.metadata().ok()?.mtime();
    let mut text = String::new();
    file.take(MAX_BYTES).read_to_string(&mut text).ok()?;
    // Process 1 is every process's ancestor, and no container's first.
    let process = text.trim().parse().ok().filter(|id| *id > 1)?;
    Some(RunningContainer { application, process, listed })
}

/// Gives the application, if a file is the pid file of a container that has not exited.
fn application_running(file: &Path) -> Option<String> {
    let mut names = file.iter().rev().map(|name| name.to_str());
    let (name, container, application) = (names.next()??, names.next()??, names.next()??);
    if name.strip_suffix(".pid") != Some(container) || !application.starts_with("application_") {
        return None;
    }
    // The container's wrapper script writes its exit code, even if the NodeManager is down. That file stays when the
    // container is started again (`ContainerRelaunch`).
    let written = |path: &Path| path.symlink_metadata().and_then(|metadata| metadata.modified()).ok();
    let has_exited = written(&file.with_added_extension("exitcode")) >= written(file);
    (!has_exited).then(|| application.to_owned())
}

/// The search stays out of the folders that jobs can write, which also keeps it short.
fn private_folders(watched: &Path) -> impl Iterator<Item = PathBuf> {
    let is_a_daemons = |entry: &DirEntry| {
        entry.file_type().is_dir()
            && !is_barren(entry.path())
            && !Origin::of_log(entry.path(), watched).is_writable_by_jobs()
    };
    let folders = WalkDir::new(watched).max_depth(SEARCH_DEPTH).into_iter().filter_entry(is_a_daemons).flatten();
    folders.filter(|folder| folder.file_name() == PRIVATE).map(DirEntry::into_path)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn only_a_node_managers_own_pid_files_count() {
        let watched = tempfile::tempdir().unwrap();
        for file in [
            "nmPrivate/application_1_0001/container_1/container_1.pid",
            "disk2/yarn/nm/nmPrivate/application_1_0002/container_2/container_2.pid",
            "nmPrivate/application_1_0003/container_3/container_3.pid",
            "nmPrivate/application_1_0003/container_3/container_3.pid.exitcode",
            "usercache/me/nmPrivate/application_1_0004/container_4/container_4.pid",
            "logs/application_1_0005/nmPrivate/application_1_0006/container_6/container_6.pid",
        ] {
            let path = watched.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "7").unwrap();
        }
        let running = || Containers::default().applications(&[watched.path()]);
        assert_eq!(running(), ["application_1_0001", "application_1_0002"]);
        let started_again = watched.path().join("nmPrivate/application_1_0003/container_3/container_3.pid");
        File::open(started_again).unwrap().set_modified(SystemTime::now() + Duration::from_secs(9)).unwrap();
        assert_eq!(running().len(), 3);
    }
}
