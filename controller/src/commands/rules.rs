//! `rules`: prints what a Linux switch or host needs in order to honour our marks.

use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::topology::{DscpOptions, TopologyOptions, linux};

#[derive(Debug, clap::Args)]
pub struct Rules {
    /// A leaf or a spine in the topology, or with --device, a host
    name: String,
    /// The host's device, which gets a qdisc
    #[arg(long)]
    device: Option<String>,
    /// Print the script that takes the rules away again
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    network: TopologyOptions,
    #[command(flatten)]
    dscp: DscpOptions,
}

impl Rules {
    pub fn run(self) -> Result<()> {
        let topology = self.network.load()?;
        let codes = self.dscp.codes(&topology)?.context("give the --dscp that `serve` has")?;
        let script = linux::script(&topology, &codes, &self.name, self.device.as_deref())?;
        Ok(io::stdout().write_all(if self.undo { script.undo } else { script.apply }.as_bytes())?)
    }
}
