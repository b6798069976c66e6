//! A real Prometheus with the configuration in deploy/, scraping a lab.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use xtask::browser::http;
use xtask::shell::{Run, workspace};

use crate::daemons::Daemon;

pub struct Prometheus {
    daemon: Daemon,
    _folder: TempDir,
}

impl Prometheus {
    pub fn scraping(controller: SocketAddr, agents: &[SocketAddr]) -> Self {
        let (folder, deployed) = (tempfile::tempdir().unwrap(), workspace().join("deploy/prometheus"));
        let agents = agents.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join("\", \"");
        let config = fs::read_to_string(deployed.join("prometheus.yml")).unwrap();
        let config = config.replace("127.0.0.1:9751", &controller.to_string()).replace("127.0.0.1:9752", &agents);
        fs::write(folder.path().join("prometheus.yml"), config).unwrap();
        fs::copy(deployed.join("alerts.yml"), folder.path().join("alerts.yml")).unwrap();
        let mut command = Command::new("prometheus");
        command.current_dir(&folder).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
        ]);
        Self { daemon: Daemon::until(&mut command, "ready to receive web requests"), _folder: folder }
    }

    /// Every value that a query has had in the last ten minutes.
    pub fn history(&self, query: &str) -> Vec<f64> {
        let (log, now) = (self.daemon.log(), hadoopwatch_proto::now_us() / 1_000_000);
        let address = log.split_once("msg=\"Listening on\" address=").unwrap().1.split_whitespace().next().unwrap();
        let request =
            http().get(format!("http://{address}/api/v1/query_range")).query("query", query).query("step", "5");
        let mut answer = request.query("start", (now - 600).to_string()).query("end", now.to_string()).call().unwrap();
        let answer: Value = serde_json::from_str(&answer.body_mut().read_to_string().unwrap()).unwrap();
        let points =
            answer["data"]["result"].as_array().unwrap().iter().flat_map(|series| series["values"].as_array().unwrap());
        points.map(|point| point[1].as_str().unwrap().parse().unwrap()).collect()
    }
}

/// With Grafana's variable filled in.
pub fn dashboard_queries() -> Vec<String> {
    let dashboard: Value =
        serde_json::from_slice(&fs::read(workspace().join("deploy/grafana/dashboard.json")).unwrap()).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "2m")).collect()
}

/// Has promtool lint a daemon's metrics, and gives them.
pub fn linted(address: SocketAddr) -> String {
    let page = http().get(format!("http://{address}/metrics")).call().unwrap().body_mut().read_to_string().unwrap();
    Command::new("promtool").args(["check", "metrics"]).feed(&page).unwrap();
    page
}
