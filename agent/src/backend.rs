//! Chooses the source of file activity, and opens it again after each pause.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use crate::activity::Source;
use crate::follower::Follower;
use crate::frameworks;
use crate::inotify::Inotify;
use crate::probes::Probes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// eBPF if it loads, and otherwise inotify
    Auto,
    Ebpf,
    /// Forecasts without observing transfers, and cannot mark packets
    Inotify,
}

pub struct Opener {
    /// No longer `Auto` once a source has been opened.
    pub backend: Backend,
    pub ring_bytes: u32,
    pub mark: Vec<String>,
    pub follower: Arc<Follower>,
}

impl Opener {
    pub fn open(&mut self) -> Result<Box<dyn Source>> {
        let wanted = frameworks::wanted();
        if self.backend != Backend::Inotify {
            match Probes::attach(&wanted, self.ring_bytes, !self.mark.is_empty()) {
                Ok(mut probes) => {
                    self.backend = Backend::Ebpf;
                    if !self.mark.is_empty() {
                        self.follower.set_marker(Some(probes.mark(&self.mark)?))?;
                    }
                    return Ok(Box::new(probes));
                }
                Err(error) if self.backend == Backend::Ebpf => return Err(error),
                Err(error) => {
                    tracing::error!("FALLING BACK TO INOTIFY, which observes and marks no transfer: {error:#}");
                    (self.backend, self.mark) = (Backend::Inotify, Vec::new());
                }
            }
        }
        Ok(Box::new(Inotify::open(wanted.rules)?))
    }
}
