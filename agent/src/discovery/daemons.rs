//! The daemons that run on this host, and the settings that they were started with.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::process::Process;

use super::Findings;
use super::install::{Framework, Install, Values};

pub const NAME_NODE: &str = "org.apache.hadoop.hdfs.server.namenode.NameNode";
pub const DATA_NODE: &str = "org.apache.hadoop.hdfs.server.datanode.DataNode";
pub const SECURE_DATA_NODE: &str = "org.apache.hadoop.hdfs.server.datanode.SecureDataNodeStarter";
pub const NODE_MANAGER: &str = "org.apache.hadoop.yarn.server.nodemanager.NodeManager";
pub const TASK_TRACKER: &str = "org.apache.hadoop.mapred.TaskTracker";
pub const WORKER: &str = "org.apache.spark.deploy.worker.Worker";

const CLASSES: [&str; 8] = [
    NAME_NODE,
    DATA_NODE,
    SECURE_DATA_NODE,
    NODE_MANAGER,
    TASK_TRACKER,
    WORKER,
    "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    "org.apache.hadoop.mapred.JobTracker",
];
/// Users from here on are people and their jobs, any of whom can start a process that looks like a daemon.
const FIRST_PERSON: u32 = 1000;

/// `given` has the configurations that the operator has named. Their owners are believed too.
pub(super) fn running(given: &[(Framework, &Path)], findings: &mut Findings) -> Vec<Install> {
    let owners: Vec<u32> = given.iter().filter_map(|(_, conf)| Some(conf.metadata().ok()?.uid())).collect();
    let is_believed =
        |user: u32| user < FIRST_PERSON || owners.contains(&user) || user == rustix::process::getuid().as_raw();
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    let (believed, others): (Vec<_>, _) =
        processes.filter_map(|process| install(&process, given)).partition(|one| one.user.is_some_and(is_believed));
    for other in others {
        let (user, variable) = (other.user.unwrap_or_default(), conf_variable(other.framework));
        findings.advice.insert(format!(
            "{other}, is passed over, since user {user} may be anyone: set {variable} to a folder of theirs"
        ));
    }
    believed
}

fn conf_variable(framework: Framework) -> &'static str {
    if framework == Framework::Hadoop { "HADOOP_CONF_DIR" } else { "SPARK_CONF_DIR" }
}

fn install(process: &Process, given: &[(Framework, &Path)]) -> Option<Install> {
    // Reading a command line can wait for its process, so the name is looked at first.
    process.stat().ok().filter(|stat| stat.comm == "java" || stat.comm == "jsvc")?;
    // A daemon in another network namespace is a container's, whose paths are not ours. This needs no CAP_SYS_PTRACE.
    let network = |process: &Process| Some(process.open_relative("net/dev").ok()?.metadata().ok()?.ino());
    (network(process)? == network(&Process::myself().ok()?)?).then_some(())?;
    let words = process.cmdline().ok()?;
    let class = CLASSES.into_iter().find(|class| words.iter().any(|word| word == class))?;
    let framework = if class == WORKER { Framework::Spark } else { Framework::Hadoop };
    let defined = words.iter().filter_map(|word| word.strip_prefix("-D")?.split_once('='));
    let mut properties: Values = defined.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let after = |flags: &[&str]| words.windows(2).find(|pair| flags.contains(&&*pair[0])).map(|pair| pair[1].clone());
    properties.extend(after(&["--work-dir"]).map(|folder| ("--work-dir".to_owned(), folder)));
    // Only a process's own user can read its environment, which may hold secrets. We keep the folders.
    let variables = process.environ().into_iter().flatten();
    let variables = variables.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let environment: Values =
        variables.filter(|(name, _)| ["_DIR", "_DIRS", "_HOME"].iter().any(|end| name.ends_with(end))).collect();

    let class_path = after(&["-cp", "-classpath"]).unwrap_or_default();
    let in_home = properties.get("hadoop.home.dir").map(|home| Path::new(home).join("etc/hadoop"));
    let named = given.iter().filter(|(own, _)| *own == framework).map(|(_, conf)| conf.to_path_buf());
    let usual = super::USUAL.iter().filter(|(own, _)| *own == framework).map(|(_, conf)| PathBuf::from(conf));
    let signs: &[&str] = if class == WORKER {
        &["spark-env.sh", "spark-env.sh.template", "spark-defaults.conf"]
    } else {
        &["core-site.xml"]
    };
    let own = environment.get(conf_variable(framework)).map(PathBuf::from);
    let mut candidates =
        own.into_iter().chain(std::env::split_paths(&class_path)).chain(named).chain(in_home).chain(usual);
    let conf = candidates.find(|folder| folder.is_absolute() && signs.iter().any(|sign| folder.join(sign).exists()));
    Some(Install { framework, conf, daemon: Some(class), user: process.uid().ok(), environment, properties })
}
