//! HadoopWatch in the lab: a controller on the master, and an agent on every host.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::Lab;
use super::fabric::{MASTER, NODES, Node};
use crate::shell::{Run, binary, wait_for};

pub(super) const CONTROLLER: &str = "http://master:9750";

impl Lab {
    pub(super) fn start_watching(&mut self) -> Result<()> {
        for name in ["hadoopwatch", "hadoopwatch-agent"] {
            self.sandbox.mount(&binary(name), &format!("/run/lab/bin/{name}"))?;
        }
        let mut controller = self.on(MASTER, "hadoopwatch");
        controller.args(["serve", "--retain", "86400", "--record", "recording.jsonl", "--listen"]);
        controller.arg(format!("{}:9750", MASTER.address()));
        self.spawn(MASTER, "controller", controller)?;
        NODES.into_iter().try_for_each(|node| self.start_agent(node))?;
        wait_for("every agent to report its probes", Duration::from_secs(120), || {
            self.ensure_running()?;
            let agents = self.ask("status", None).unwrap_or_default();
            Ok(agents.iter().filter(|agent| agent["backend"] == "ebpf").count() == NODES.len())
        })
    }

    fn start_agent(&mut self, node: Node) -> Result<()> {
        let mut agent = self.on(node, "hadoopwatch-agent");
        agent.args(["run", "--backend", "ebpf", "--controller", CONTROLLER, "--watch", "logs", "--watch", "data"]);
        self.spawn(node, "agent", agent)
    }

    /// The rows of one of the controller's views.
    pub fn ask(&self, view: &str, job: Option<&str>) -> Result<Vec<Value>> {
        self.show(view, job, "json")?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }

    pub fn show(&self, view: &str, job: Option<&str>, output: &str) -> Result<String> {
        let mut command = self.on(MASTER, "hadoopwatch");
        command.args([view, "--controller", CONTROLLER, "--output", output]);
        command.args(job.into_iter().flat_map(|job| ["--job", job])).text()
    }

    pub fn recording(&self) -> PathBuf {
        self.file(MASTER, "recording.jsonl")
    }
}
