//! Many short synthetic jobs through the real daemons, and what those hold afterwards.

use std::fs::{self, File};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use xtask::shell::Run;

use crate::daemons::{Daemon, eventually};
use crate::synthetic::{index, sink, write};

/// Jobs that run at once.
const WAVE: u64 = 100;
/// Of each job: its index, a transfer's start and end, and its log.
const RECORDS: u64 = 4;

pub struct Soak {
    pub agent: Daemon,
    pub controller: Daemon,
    folder: TempDir,
    socket: TcpStream,
    jobs: u64,
}

impl Soak {
    pub fn start() -> Self {
        let (folder, serve) =
            (tempfile::tempdir_in("/dev/shm").unwrap(), "serve --listen 127.0.0.1:0 --http 127.0.0.1:0 --retain 1");
        let controller = Daemon::start("hadoopwatch", &serve.split(' ').collect::<Vec<_>>());
        let agent = Daemon::agent(&controller.url(), folder.path(), "--backend ebpf --cpu-budget 100");
        eventually("the agent", || {
            agent.metric("hadoopwatch_agent_rescans_total") == Some(1) && !controller.status().is_null()
        });
        Self { agent, controller, folder, socket: sink("127.0.0.1").0, jobs: 0 }
    }

    /// Each job places a reducer on a host of its own, serves it one map's output, ends, and is deleted.
    /// Returns when the controller has forgotten them all.
    pub fn run(&mut self, jobs: u64) {
        let records = |agent: &Daemon| agent.metric("hadoopwatch_agent_records_total").unwrap();
        for _ in 0..jobs / WAVE {
            let (before, wave) = (records(&self.agent), self.folder.path().join("wave"));
            for job in (self.jobs..self.jobs + WAVE).map(|number| format!("1_{number:04}")) {
                let home = wave.join(format!("application_{job}"));
                let data = write(home.join(format!("output/attempt_{job}_m_000000_0/file.out")), [0; 100]);
                fs::rename(write(data.with_extension("draft"), index([100])), data.with_extension("out.index"))
                    .unwrap();
                rustix::fs::sendfile(&self.socket, File::open(data).unwrap(), None, 100).unwrap();
                let log = format!(
                    "TaskAttempt: [attempt_{job}_r_000000_0] using containerId: [c on NM: [host{job}:1]\n\
                     job_{job}Job Transitioned from COMMITTING to SUCCEEDED\n"
                );
                write(home.join("container_1/syslog"), log);
            }
            eventually("a wave's records", || records(&self.agent) >= before + RECORDS * WAVE);
            fs::remove_dir_all(wave).unwrap();
            self.jobs += WAVE;
        }
        let sent = self.agent.metric("hadoopwatch_agent_events_total").unwrap();
        eventually("the jobs to expire", || {
            self.controller.metric("hadoopwatch_events_total") >= Some(sent) && self.controller.ask("jobs").is_empty()
        });
    }

    /// The entries of each of the agent's hash maps in the kernel.
    pub fn map_entries(&self) -> Vec<(String, usize)> {
        let ask = |verb: &str, id: &str| -> Value {
            serde_json::from_str(&Command::new("bpftool").args(["--json", "map", verb, "id", id]).text().unwrap())
                .unwrap()
        };
        let maps = self.agent.descriptors("map_id").into_iter().map(|id| (ask("show", &id), id));
        let hashes = maps.filter(|(about, _)| about["type"].as_str().unwrap().ends_with("hash"));
        hashes
            .map(|(about, id)| (about["name"].as_str().unwrap().to_owned(), ask("dump", &id).as_array().unwrap().len()))
            .collect()
    }
}
