//! The programs of Hadoop and Spark whose files we read.

use super::Role;
use super::install::Framework;

/// Each service has its own launcher, start-up script and site file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Hdfs,
    Yarn,
    /// These are the trackers of Hadoop 0.20 and 1.
    MapReduce,
    Spark,
}

#[derive(Debug, PartialEq)]
pub struct Program {
    pub class: &'static str,
    pub name: &'static str,
    pub service: Service,
    /// A task belongs to a job. It is never asked for its settings, and only shows whether we are blind to it.
    pub is_task: bool,
    /// It writes to folders of these roles.
    pub roles: &'static [Role],
}

const fn daemon(class: &'static str, name: &'static str, service: Service, roles: &'static [Role]) -> Program {
    Program { class, name, service, is_task: false, roles }
}

const fn task(class: &'static str, name: &'static str, service: Service, roles: &'static [Role]) -> Program {
    Program { class, name, service, is_task: true, roles }
}

pub const NAME_NODE: &str = "org.apache.hadoop.hdfs.server.namenode.NameNode";
pub const SECURE_DATA_NODE: &str = "org.apache.hadoop.hdfs.server.datanode.SecureDataNodeStarter";

const DATA_NODE_ROLES: &[Role] = &[Role::DaemonLogs, Role::Blocks];
const CONTAINER_ROLES: &[Role] = &[Role::TaskLogs, Role::LocalFiles];

pub static PROGRAMS: [Program; 13] = [
    daemon(NAME_NODE, "NameNode", Service::Hdfs, &[Role::DaemonLogs]),
    daemon("org.apache.hadoop.hdfs.server.datanode.DataNode", "DataNode", Service::Hdfs, DATA_NODE_ROLES),
    daemon(SECURE_DATA_NODE, "DataNode", Service::Hdfs, DATA_NODE_ROLES),
    daemon(
        "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
        "ResourceManager",
        Service::Yarn,
        &[Role::DaemonLogs],
    ),
    daemon(
        "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
        "NodeManager",
        Service::Yarn,
        &[Role::DaemonLogs, Role::TaskLogs, Role::LocalFiles],
    ),
    daemon("org.apache.hadoop.mapred.JobTracker", "JobTracker", Service::MapReduce, &[Role::DaemonLogs]),
    daemon(
        "org.apache.hadoop.mapred.TaskTracker",
        "TaskTracker",
        Service::MapReduce,
        &[Role::DaemonLogs, Role::LocalFiles],
    ),
    daemon(
        "org.apache.spark.deploy.worker.Worker",
        "Worker",
        Service::Spark,
        &[Role::SparkLogs, Role::SparkWork, Role::SparkLocal],
    ),
    task("org.apache.hadoop.mapreduce.v2.app.MRAppMaster", "MRAppMaster", Service::Yarn, CONTAINER_ROLES),
    task("org.apache.hadoop.mapred.YarnChild", "MapReduce task", Service::Yarn, CONTAINER_ROLES),
    task("org.apache.spark.deploy.yarn.ApplicationMaster", "Spark driver", Service::Yarn, CONTAINER_ROLES),
    task(
        "org.apache.spark.executor.YarnCoarseGrainedExecutorBackend",
        "Spark executor",
        Service::Yarn,
        CONTAINER_ROLES,
    ),
    // Spark 2.4 has this class on YARN too. There the executor names its log folder, which then decides.
    task(
        "org.apache.spark.executor.CoarseGrainedExecutorBackend",
        "Spark executor",
        Service::Spark,
        &[Role::SparkWork],
    ),
];

/// We read no files of these, and only name them as the owners of their sockets.
pub static OTHER_DAEMONS: [Program; 13] = [
    daemon("org.apache.hadoop.hdfs.server.namenode.SecondaryNameNode", "SecondaryNameNode", Service::Hdfs, &[]),
    daemon("org.apache.hadoop.hdfs.qjournal.server.JournalNode", "JournalNode", Service::Hdfs, &[]),
    daemon("org.apache.hadoop.hdfs.tools.DFSZKFailoverController", "ZKFC", Service::Hdfs, &[]),
    daemon("org.apache.hadoop.hdfs.server.federation.router.DFSRouter", "DFSRouter", Service::Hdfs, &[]),
    daemon("org.apache.hadoop.hdfs.server.balancer.Balancer", "Balancer", Service::Hdfs, &[]),
    daemon("org.apache.hadoop.hdfs.server.mover.Mover", "Mover", Service::Hdfs, &[]),
    daemon("org.apache.hadoop.crypto.key.kms.server.KMSWebServer", "KMS", Service::Hdfs, &[]),
    daemon("org.apache.hadoop.yarn.server.webproxy.WebAppProxyServer", "ProxyServer", Service::Yarn, &[]),
    daemon(
        "org.apache.hadoop.yarn.server.applicationhistoryservice.ApplicationHistoryServer",
        "TimelineServer",
        Service::Yarn,
        &[],
    ),
    daemon("org.apache.hadoop.mapreduce.v2.hs.JobHistoryServer", "HistoryServer", Service::MapReduce, &[]),
    daemon("org.apache.spark.deploy.master.Master", "SparkMaster", Service::Spark, &[]),
    daemon("org.apache.spark.deploy.ExternalShuffleService", "SparkShuffleService", Service::Spark, &[]),
    daemon("org.apache.spark.deploy.history.HistoryServer", "SparkHistoryServer", Service::Spark, &[]),
];

impl Program {
    pub fn of_class(class: &str) -> Option<&'static Self> {
        PROGRAMS.iter().find(|program| program.class == class)
    }

    /// Gives the variable that names this daemon's user, such as `HDFS_DATANODE_USER` (hadoop-functions.sh, Hadoop 3).
    pub fn user_variable(&self) -> String {
        format!("{}_{}_USER", self.service.command(), self.name).to_uppercase()
    }
}

impl Service {
    pub fn framework(self) -> Framework {
        if self == Self::Spark { Framework::Spark } else { Framework::Hadoop }
    }

    /// This word names the launcher, begins the names of the service's own files, and is its user in every distribution.
    pub fn command(self) -> &'static str {
        match self {
            Self::Hdfs => "hdfs",
            Self::Yarn => "yarn",
            Self::MapReduce => "mapred",
            Self::Spark => "spark",
        }
    }
}
