//! Hadoop's daemons: which one a log is named for.

use hadoopwatch_proto::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Daemon {
    NameNode,
    DataNode,
    ResourceManager,
    NodeManager,
    JobTracker,
    TaskTracker,
}

impl Daemon {
    /// The one daemon that a log is named for.
    pub fn of_log(file_name: &str) -> Option<Self> {
        let name = file_name.to_ascii_lowercase();
        let words: Vec<&str> = name.split(['-', '_', '.']).collect();
        if words[0] == "spark" {
            return None;
        }
        let mut daemons = words.iter().filter_map(|word| Self::named(word));
        let first = daemons.next()?;
        // Hadoop's scripts write `hadoop-<user>-<role>-<host>.log`, or `yarn-` in Hadoop 2, and Cloudera's
        // `hadoop-cmf-<service>-<ROLE>-<host>.log.out`. A second role in those is the host's name.
        let is_role_first = matches!(words[0], "hadoop" | "yarn");
        (is_role_first || daemons.all(|other| other == first)).then_some(first)
    }

    fn named(word: &str) -> Option<Self> {
        match word {
            "namenode" => Some(Self::NameNode),
            "datanode" => Some(Self::DataNode),
            // Ambari sends the ResourceManager's summaries to `hadoop-mapreduce.jobsummary.log` alone, and Apache's
            // log4j.properties has `rm-appsummary.log` for them.
            "resourcemanager" | "jobsummary" | "appsummary" => Some(Self::ResourceManager),
            "nodemanager" => Some(Self::NodeManager),
            "jobtracker" => Some(Self::JobTracker),
            "tasktracker" => Some(Self::TaskTracker),
            _ => None,
        }
    }

    pub fn source(self) -> Source {
        match self {
            Self::NameNode => Source::NameNode,
            Self::DataNode => Source::DataNode,
            Self::ResourceManager | Self::JobTracker => Source::Scheduler,
            Self::NodeManager | Self::TaskTracker => Source::Worker,
        }
    }
}
