//! Configures and starts Hadoop's daemons, each in its own JVM.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use anyhow::Result;

use super::fabric::{self, MASTER, Node, WORKERS};
use super::{Lab, Plan};
use crate::shell::{Run, wait_for, workspace};

const NAMENODE: &str = "org.apache.hadoop.hdfs.server.namenode.NameNode";
const DATANODE: &str = "org.apache.hadoop.hdfs.server.datanode.DataNode";
const RESOURCEMANAGER: &str = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager";
const NODEMANAGER: &str = "org.apache.hadoop.yarn.server.nodemanager.NodeManager";

const SITE_FILES: [&str; 5] = ["core-site", "hdfs-site", "yarn-site", "mapred-site", "capacity-scheduler"];

impl Lab {
    pub(super) fn configure_hadoop(&self, plan: &Plan) -> Result<()> {
        let site = fs::read_to_string(plan.release.recipe().join("site.properties"))?;
        let site = site.replace("@OPTS@", &plan.release.jvm_options());
        let lines = site.lines().chain(plan.settings.iter().map(String::as_str));
        let settings: BTreeMap<&str, &str> =
            lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('=')).collect();
        let property = |(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>\n");
        let xml =
            format!("<configuration>\n{}</configuration>\n", settings.into_iter().map(property).collect::<String>());
        // Each file overrides only its own defaults, so all of them get every setting.
        for name in SITE_FILES {
            self.sandbox.write(&format!("/run/lab/conf/{name}.xml"), &xml)?;
        }
        self.sandbox.write("/run/lab/conf/racks", &fabric::racks())?;
        self.sandbox.mount(&workspace().join("tests/lab/log4j.properties"), "/run/lab/conf/log4j.properties")
    }

    pub(super) fn start_hadoop(&mut self) -> Result<()> {
        self.start_daemon(MASTER, "resourcemanager", RESOURCEMANAGER)?;
        self.on(MASTER, "hadoop").args([NAMENODE, "-format"]).text()?;
        self.start_daemon(MASTER, "namenode", NAMENODE)?;
        for worker in WORKERS {
            self.start_daemon(worker, "datanode", DATANODE)?;
            self.start_daemon(worker, "nodemanager", NODEMANAGER)?;
        }
        self.wait_for_workers("namenode", "Adding a new node")?;
        self.wait_for_workers("resourcemanager", "Node Transitioned from NEW to RUNNING")
    }

    /// Whether the ResourceManager has closed the job's account.
    pub fn has_finished(&self, job: &str) -> Result<bool> {
        let log = fs::read_to_string(self.file(MASTER, "logs/hadoop-root-resourcemanager-master.log"))?;
        Ok(log.contains(&format!("appId={},", job.replace("job", "application"))))
    }

    fn start_daemon(&mut self, node: Node, name: &str, class: &str) -> Result<()> {
        let mut daemon = self.on(node, "hadoop");
        daemon.args(["daemon", name, class]);
        self.spawn(node, name, daemon)
    }

    fn wait_for_workers(&mut self, daemon: &str, joined: &str) -> Result<()> {
        let log = self.file(MASTER, &format!("logs/hadoop-root-{daemon}-master.log"));
        wait_for(&format!("the workers to join the {daemon}"), Duration::from_secs(300), || {
            self.ensure_running()?;
            Ok(fs::read_to_string(&log).unwrap_or_default().matches(joined).count() >= WORKERS.len())
        })
    }
}
