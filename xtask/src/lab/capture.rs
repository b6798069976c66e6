//! Captures each packet once, at one of its ends.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::Signal;

use super::Lab;
use crate::shell::wait_for;

/// tcpdump takes packets from the kernel in blocks, and gets a part-filled one after a second.
const LAST_BLOCK: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy)]
pub enum Side {
    Sender,
    Receiver,
}

impl Lab {
    pub fn start_capture(&mut self, side: Side) -> Result<()> {
        for node in self.plan.hosts() {
            let mut tcpdump = self.on(node, "tcpdump");
            tcpdump.args(["-n", "-p", "-i", "eth0", "-B", "262144", "-Z", "root", "-w", "tcp.pcap"]);
            let end = match side {
                Side::Sender => "src",
                Side::Receiver => "dst",
            };
            tcpdump.arg(format!("tcp and {end} host {}", node.address()));
            self.spawn(node, "tcpdump", tcpdump)?;
        }
        wait_for("tcpdump to listen", Duration::from_secs(60), || {
            self.ensure_running()?;
            Ok(self.plan.hosts().iter().all(|node| self.printed(*node, "tcpdump").contains("listening on")))
        })
    }

    /// Gives the capture files, and fails if they lack any packet.
    pub fn stop_capture(&mut self) -> Result<Vec<PathBuf>> {
        std::thread::sleep(LAST_BLOCK);
        for node in self.plan.hosts() {
            self.stop(node, "tcpdump", Signal::TERM)?;
            let summary = self.printed(node, "tcpdump");
            ensure!(
                summary.contains("\n0 packets dropped by kernel"),
                "the capture on {} lost packets:\n{summary}",
                node.name
            );
        }
        Ok(self.plan.hosts().iter().map(|node| self.file(*node, "tcp.pcap")).collect())
    }
}
