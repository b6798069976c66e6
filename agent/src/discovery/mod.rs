//! Finds the folders that Hadoop and Spark write to, from their configuration and from their running daemons.

mod daemons;
mod hadoop;
pub mod install;
mod spark;

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::install::{Framework, Install};
use crate::files::Root;

/// Where packages put the configuration. They are tried when nothing else names any.
const USUAL: [(Framework, &str); 2] = [(Framework::Hadoop, "/etc/hadoop/conf"), (Framework::Spark, "/etc/spark/conf")];

/// What the operator has said about where to look.
#[derive(Clone, Debug, Default)]
pub struct Search {
    pub watch: Vec<PathBuf>,
    pub is_discovering: bool,
    pub hadoop_conf: Option<PathBuf>,
    pub spark_conf: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Given,
    DaemonLogs,
    TaskLogs,
    LocalFiles,
    Blocks,
    SparkLogs,
    SparkWork,
    SparkLocal,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Folder {
    pub role: Role,
    pub path: PathBuf,
    /// The setting that names it.
    pub origin: &'static str,
    /// The user that the daemons run as.
    user: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Findings {
    /// Where they came from.
    pub sources: BTreeSet<String>,
    /// They may not exist, since a site has one configuration for all its hosts.
    pub folders: BTreeSet<Folder>,
    /// What is missing, and how to mend it.
    pub advice: BTreeSet<String>,
    /// Files that could not be used, each with the cause.
    pub problems: BTreeSet<(PathBuf, String)>,
}

impl Folder {
    /// Defaults lie in /tmp, where anyone could have made the folder first, or a link in its place.
    pub fn open(&self) -> io::Result<Arc<Root>> {
        for step in self.path.ancestors().filter(|_| self.role != Role::Given) {
            let owner = step.symlink_metadata()?.uid();
            let is_public =
                step.parent().map(Path::metadata).transpose()?.is_some_and(|above| above.mode() & 0o002 != 0);
            if is_public && owner != 0 && Some(owner) != self.user {
                return Err(io::Error::other(format!(
                    "{step:?} is user {owner}'s, and anyone could have made it; --watch trusts it"
                )));
            }
        }
        Root::open(&self.path)
    }
}

impl Role {
    /// What is there, and what it tells us.
    pub fn signals(self) -> &'static str {
        match self {
            Self::Given => "whatever is below it",
            Self::DaemonLogs => "daemons' logs: jobs, racks, exports and replication",
            Self::TaskLogs => "tasks' logs: where each task runs, and what it reads",
            Self::LocalFiles => "local files: splits, shuffle sizes, and fetches as they happen",
            Self::Blocks => "blocks: imports as they happen",
            Self::SparkLogs => "Spark's daemons' logs: the ends of applications",
            Self::SparkWork => "executors' logs: where each task runs, and whose each file is",
            Self::SparkLocal => "Spark's local files: shuffle sizes, and fetches as they happen",
        }
    }
}

impl Search {
    pub fn run(&self) -> Findings {
        let mut findings = Findings::default();
        findings.folders.extend(self.watch.iter().map(|path| Folder {
            role: Role::Given,
            path: path.clone(),
            origin: "--watch",
            user: None,
        }));
        if !self.is_discovering {
            return findings;
        }
        let given = [(Framework::Hadoop, &self.hadoop_conf), (Framework::Spark, &self.spark_conf)];
        let given: Vec<_> =
            given.into_iter().filter_map(|(framework, conf)| Some((framework, conf.as_deref()?))).collect();
        let mut installs = daemons::running(&given, &mut findings);
        let usual = USUAL.map(|(framework, conf)| (framework, Path::new(conf)));
        let usual = usual.into_iter().filter(|(_, conf)| given.is_empty() && conf.is_dir());
        let unclaimed = usual.filter(|(framework, _)| installs.iter().all(|one| one.framework != *framework));
        installs.extend(
            unclaimed.chain(given.clone()).map(|(framework, conf)| Install::at(framework, conf)).collect::<Vec<_>>(),
        );
        installs.into_iter().for_each(|install| findings.read(install));
        if findings.folders.is_empty() {
            let advice =
                "found no Hadoop or Spark: start its daemons, set HADOOP_CONF_DIR or SPARK_CONF_DIR, or give --watch";
            findings.advice.insert(advice.to_owned());
        }
        findings
    }
}

impl Findings {
    pub fn read(&mut self, install: Install) {
        self.sources.insert(install.to_string());
        match install.framework {
            Framework::Hadoop => hadoop::find(install, self),
            Framework::Spark => spark::find(install, self),
        }
    }

    /// `list` has commas. An entry may be a `file:` URI, and begin with a storage type like `[SSD]`.
    fn add(&mut self, install: &Install, role: Role, origin: &'static str, list: &str) {
        for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let untyped =
                entry.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(entry, |(_, rest)| rest.trim());
            let path = Path::new(untyped.strip_prefix("file:").unwrap_or(untyped));
            if path.is_absolute() && path.parent().is_some() && !entry.contains(['$', '`']) {
                self.folders.insert(Folder { role, path: path.components().collect(), origin, user: install.user });
            } else {
                self.advice.insert(format!(
                    "cannot tell which folder {origin} means by {entry:?}: give it to --watch, with --discover"
                ));
            }
        }
    }
}
