//! Finds the folders that Hadoop and Spark write to, from their configuration and from their running daemons.

mod accounts;
mod blindness;
mod daemons;
mod hadoop;
pub mod install;
pub(crate) mod name_services;
mod perf_data;
mod processes;
mod programs;
mod recognizer;
mod shell;
mod site;
mod spark;

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::accounts::user_name;
use self::daemons::Launch;
pub(crate) use self::daemons::is_a_services_account;
use self::install::{Framework, Install, Values};
use self::name_services::NameServices;
pub(crate) use self::processes::{are_visible as are_processes_visible, value_after};
use self::programs::{Program, Service};
pub(crate) use self::recognizer::{Recognizer, SPARK_WORKER, main_class};
use self::site::Site;
use crate::files::Root;
use crate::hadoop::configuration;

/// Where packages put the configuration. They are tried when nothing else names any.
const USUAL: [(Framework, &str); 2] = [(Framework::Hadoop, "/etc/hadoop/conf"), (Framework::Spark, "/etc/spark/conf")];
/// A problem with a running process, rather than with a file, is listed under this path.
pub(crate) const PROCESSES: &str = "/proc";

/// A configuration that the operator has named, or that lies in a usual place.
struct Conf {
    framework: Framework,
    path: PathBuf,
    is_given: bool,
}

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
    /// This running daemon writes to it.
    pub(crate) daemon: Option<&'static str>,
}

#[derive(Debug, Default)]
pub struct Findings {
    /// Where they came from.
    pub sources: BTreeSet<String>,
    /// They may not exist, since a site has one configuration for all its hosts.
    pub folders: BTreeSet<Folder>,
    /// What is missing, and how to mend it.
    pub advice: BTreeSet<String>,
    /// Files that could not be used and processes that we are blind to, each with the cause.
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
            daemon: None,
        }));
        if !self.is_discovering {
            return findings;
        }
        let confs = self.confs();
        let (believed, others): (Vec<_>, Vec<_>) =
            processes::running().into_iter().partition(|java| daemons::is_believed(java, &confs));
        let mut running = Vec::new();
        for java in &believed {
            let (install, launch) = daemons::ask(java, &confs);
            running.push(install.clone());
            findings.read_launched(install, &launch);
        }
        let is_any_given = confs.iter().any(|conf| conf.is_given);
        for conf in &confs {
            let is_framework_running = running.iter().any(|install| install.framework == conf.framework);
            if conf.is_given || !is_any_given && !is_framework_running {
                findings.read_files(&Install::at(conf.framework, &conf.path), &running);
            }
        }
        for java in &others {
            blindness::account_for(java, &mut findings);
        }
        if !are_processes_visible() {
            let advice = "/proc hides other users' processes, so no daemon can be asked: join the group of its hidepid";
            findings.advice.insert(advice.to_owned());
        }
        if findings.folders.is_empty() {
            let advice =
                "found no Hadoop or Spark: start its daemons, set HADOOP_CONF_DIR or SPARK_CONF_DIR, or give --watch";
            findings.advice.insert(advice.to_owned());
        }
        findings
    }

    pub(crate) fn name_services(&self) -> NameServices {
        NameServices::of(&self.hdfs_settings())
    }

    /// Gives the size of a full block, if the site's files set one.
    pub(crate) fn block_bytes(&self) -> Option<u64> {
        configuration::bytes(self.hdfs_settings().get("dfs.blocksize")?.trim())
    }

    /// Reads the site's files. A setting of a running HDFS daemon's stands before a client's.
    fn hdfs_settings(&self) -> Values {
        let mut confs = self.confs();
        confs.retain(|conf| conf.framework == Framework::Hadoop && (conf.is_given || self.is_discovering));
        // A configuration that the operator has named stands for the usual one.
        let mut installs = Vec::from_iter(confs.first().map(|conf| Install::at(conf.framework, &conf.path)));
        if self.is_discovering {
            for java in processes::running() {
                if java.program.service == Service::Hdfs && daemons::is_believed(&java, &confs) {
                    installs.push(daemons::ask(&java, &confs).0);
                }
            }
        }
        let mut settings = Values::new();
        for install in &installs {
            // `run` reports the files that cannot be read.
            settings.extend(Site::of(install, Service::Hdfs, &mut Findings::default()).expanded(install));
        }
        settings
    }

    fn confs(&self) -> Vec<Conf> {
        let mut confs = Vec::new();
        for (framework, path) in [(Framework::Hadoop, &self.hadoop_conf), (Framework::Spark, &self.spark_conf)] {
            if let Some(path) = path {
                let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
                confs.push(Conf { framework, path, is_given: true });
            }
        }
        for (framework, path) in USUAL {
            if Path::new(path).is_dir() {
                confs.push(Conf { framework, path: path.into(), is_given: false });
            }
        }
        confs
    }
}

impl Findings {
    pub fn read(&mut self, install: Install) {
        self.read_launched(install, &Launch::default());
    }

    fn read_launched(&mut self, install: Install, launch: &Launch) {
        let Some(program) = program_of(&install) else { return self.read_files(&install, &[]) };
        self.sources.insert(install.to_string());
        match install.framework {
            Framework::Hadoop => hadoop::find(install, program, launch, self),
            Framework::Spark => spark::find(&install, self),
        }
    }

    /// Nothing is guessed for a daemon that is `running` with this very configuration.
    fn read_files(&mut self, install: &Install, running: &[Install]) {
        self.sources.insert(install.to_string());
        let real_conf = |install: &Install| install.conf.as_ref()?.canonicalize().ok();
        let alike =
            running.iter().filter(|one| one.framework == install.framework && real_conf(one) == real_conf(install));
        let asked: Vec<&str> = alike.filter_map(program_of).map(|program| program.name).collect();
        match install.framework {
            Framework::Hadoop => hadoop::foresee(install, &asked, self),
            Framework::Spark if asked.is_empty() => spark::find(install, self),
            Framework::Spark => {}
        }
    }

    /// Tells whether a path lies in a folder that can be watched.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let holds = |folder: &Folder| {
            folder.open().is_ok_and(|root| path.starts_with(&folder.path) || real.starts_with(root.path()))
        };
        self.folders.iter().any(holds)
    }

    /// Commas and line ends divide `list`, as in Hadoop 3's `StringUtils.getTrimmedStrings`.
    /// An entry may be a `file:` URI, and begin with a storage type like `[SSD]`.
    fn add(&mut self, install: &Install, role: Role, origin: &'static str, list: &str) {
        let daemon = program_of(install).map(|program| program.name);
        for entry in list.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
            let (storage, name) = entry.strip_prefix('[').and_then(|rest| rest.split_once(']')).unwrap_or(("", entry));
            // The blocks of such a volume lie in another store.
            if storage.eq_ignore_ascii_case("PROVIDED") {
                continue;
            }
            match site::local_path(name.trim()) {
                Some(path) if path.is_absolute() && path.parent().is_some() && is_legible(name) => {
                    let path = path.components().collect();
                    self.folders.insert(Folder { role, path, origin, user: install.user, daemon });
                }
                _ => self.lack(
                    install,
                    &format!(
                        "cannot tell which folder {origin} means by {entry:?}: give it to --watch, with --discover"
                    ),
                ),
            }
        }
    }

    /// Notes a folder that we cannot work out. That makes us blind only if its daemon runs here.
    fn lack(&mut self, install: &Install, what: &str) {
        match program_of(install) {
            Some(program) => self.blind(format!("a running {}: {what}", program.name)),
            None => drop(self.advice.insert(what.to_owned())),
        }
    }

    /// An operator who gives --watch may have named the missing folder already, so then this is only advice.
    fn blind(&mut self, cause: String) {
        if self.folders.iter().any(|folder| folder.role == Role::Given) {
            self.advice.insert(cause);
        } else {
            self.problems.insert((PROCESSES.into(), cause));
        }
    }
}

/// Tells whether a folder's name has neither a reference that is not known, nor a letter that was not in UTF-8.
fn is_legible(name: &str) -> bool {
    shell::is_known(name) && !name.contains(char::REPLACEMENT_CHARACTER)
}

fn program_of(install: &Install) -> Option<&'static Program> {
    Program::of_class(install.daemon?)
}
