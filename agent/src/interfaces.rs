//! Counts what the host's network interfaces send, for the traffic that no flow accounts for.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};

pub struct Interfaces {
    /// Empty for our own choice.
    named: Vec<String>,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    /// Of each interface: whether it is a device, and its counter as last read.
    seen: HashMap<String, (bool, u64)>,
    total: u64,
}

impl Interfaces {
    pub fn new(named: Vec<String>) -> Result<Self> {
        for name in &named {
            ensure!(
                procfs::net::dev_status().context("--interface")?.contains_key(name),
                "--interface {name}: there is none"
            );
        }
        let interfaces = Self { named, counts: Mutex::default() };
        interfaces.sent_bytes();
        Ok(interfaces)
    }

    /// Since the start. Bonds, bridges and VLANs count their devices' bytes again, so they count only where there is no device.
    pub fn sent_bytes(&self) -> Option<u64> {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        let (before, mut growth) = (std::mem::take(&mut counts.seen), Vec::new());
        for (name, status) in procfs::net::dev_status().ok()?.into_iter().filter(|(name, _)| name != "lo") {
            let is_device = || Path::new("/sys/class/net").join(&name).join("device").exists();
            let (is_device, last) = before.get(&name).copied().unwrap_or_else(|| (is_device(), status.sent_bytes));
            growth.push((
                if self.named.is_empty() { is_device } else { self.named.contains(&name) },
                status.sent_bytes.saturating_sub(last),
            ));
            counts.seen.insert(name, (is_device, status.sent_bytes));
        }
        let takes_all = self.named.is_empty() && growth.iter().all(|(is_chosen, _)| !is_chosen);
        counts.total +=
            growth.iter().filter(|(is_chosen, _)| takes_all || *is_chosen).map(|(_, bytes)| bytes).sum::<u64>();
        Some(counts.total)
    }
}
