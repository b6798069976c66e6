//! Makes a host's link lossy. Its leaf drops packets at random, in both directions.

use anyhow::{Context, Result};

use super::Lab;
use super::fabric::Node;
use crate::shell::Run;

impl Lab {
    pub fn make_lossy(&self, node: Node, percent: u32) -> Result<()> {
        let chain = |hook: &str| {
            format!(
                "chain on_{hook} {{
                    type filter hook {hook} device {} priority 0
                    numgen random mod 100 < {percent} counter drop
                }}\n",
                node.name
            )
        };
        let table = format!("table netdev loss {{\n{}{}}}\n", chain("ingress"), chain("egress"));
        self.inside(&node.leaf_name(), "nft").args(["--file", "-"]).feed(&table).map(drop)
    }

    /// Counts the packets that [`Lab::make_lossy`] has had dropped.
    pub fn dropped_packets(&self, node: Node) -> Result<u64> {
        let table = self.inside(&node.leaf_name(), "nft").args(["list", "table", "netdev", "loss"]).text()?;
        let mut dropped = 0;
        for counter in table.split("counter packets ").skip(1) {
            dropped += counter.split(' ').next().context("a counter has no figure")?.parse::<u64>()?;
        }
        Ok(dropped)
    }
}
