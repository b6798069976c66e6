//! The eBPF source of file activity. The programs are in `agent-ebpf/`.

mod attach;
mod marker;
mod offsets;

use std::ffi::OsStr;
use std::net::Ipv6Addr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aya::Ebpf;
use aya::maps::{MapData, PerCpuArray, RingBuf};
use aya_log::EbpfLogger;
use hadoopwatch_ebpf::{Header, Kind, MAX_ROOTS, ROOT_BITS};
pub use hadoopwatch_ebpf::{Rule, interest};
use hadoopwatch_proto::Transfer;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::SeekFrom;
use zerocopy::TryFromBytes;

pub use self::attach::attach_empty;
pub use self::marker::Marker;
use crate::activity::{Activity, Source, TURN, What};
use crate::clock::from_monotonic;
use crate::files::Root;

/// A transfer's records wake nobody, so the ring is looked at this often.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Attached programs. Dropping this, or the death of the process, detaches them.
pub struct Probes {
    records: RingBuf<MapData>,
    dropped: PerCpuArray<MapData, u64>,
    logger: EbpfLogger<&'static dyn log::Log>,
    secret: u64,
    roots: Vec<Arc<Root>>,
    /// Roots that the kernel has confirmed.
    confirmed: usize,
    /// Activity that was taken from the ring while we waited for a confirmation.
    early: Vec<Activity>,
    programs: Ebpf,
}

impl Probes {
    /// `may_mark` lets them serve a [`Marker`] too.
    pub fn attach(rules: &[Rule], ring_bytes: u32, may_mark: bool) -> Result<Self> {
        let secret = fastrand::u64(1 << 62..1 << 63) & !ROOT_BITS;
        let (mut programs, logger) = attach::attach(rules, secret, ring_bytes, may_mark)?;
        let mut map = |name| programs.take_map(name).with_context(|| format!("the probes have no map {name}"));
        Ok(Self {
            records: map("RECORDS")?.try_into()?,
            dropped: map("DROPPED")?.try_into()?,
            logger,
            secret,
            roots: Vec::new(),
            confirmed: 0,
            early: Vec::new(),
            programs,
        })
    }

    /// Marks the packets that leave by `devices`, for as long as the probes last.
    pub fn mark(&mut self, devices: &[String]) -> Result<Marker> {
        Marker::attach(&mut self.programs, devices)
    }

    fn next(&mut self) -> Option<Activity> {
        loop {
            let record = self.records.next()?;
            let Ok((header, names)) = Header::try_read_from_prefix(&record) else { continue };
            let Some(root) = self.roots.get(header.root as usize) else { continue };
            let what = match header.kind {
                Kind::Watching => {
                    self.confirmed = self.confirmed.max(header.root as usize + 1);
                    continue;
                }
                Kind::Opened => What::Opened,
                Kind::Appended => What::Appended,
                Kind::Closed | Kind::Renamed => What::Published,
                Kind::Sending | Kind::Sent => What::Sent(Transfer {
                    started_us: from_monotonic(header.transfer.started_ns),
                    offset: header.transfer.offset,
                    peer: Ipv6Addr::from(header.transfer.peer).to_canonical().to_string(),
                    peer_port: header.transfer.peer_port as u32,
                    bytes: header.transfer.bytes,
                    ended: header.kind == Kind::Sent,
                }),
            };
            let path: PathBuf = names.rsplit(|&byte| byte == 0).map(OsStr::from_bytes).collect();
            return Some(Activity { place: root.place(path), time_us: from_monotonic(header.time_ns), what });
        }
    }
}

impl Source for Probes {
    fn watch(&mut self, root: &Arc<Root>) -> Result<()> {
        ensure!(self.roots.len() < MAX_ROOTS as usize, "more than {MAX_ROOTS} folders to watch");
        let offset = self.secret | self.roots.len() as u64;
        self.roots.push(Arc::clone(root));
        // The confirmation shares the ring with other records, and may find it full.
        for _ in 0..8 {
            // The probe acts on the call's entry. What the file system makes of it does not matter.
            let _ = rustix::fs::seek(root, SeekFrom::Start(offset));
            while let Some(activity) = self.next() {
                self.early.push(activity);
            }
            if self.confirmed == self.roots.len() {
                return Ok(());
            }
        }
        anyhow::bail!("the probes are attached, but did not see our own call on {}", root.path().display())
    }

    fn wait(&mut self, limit: Duration) -> Result<Vec<Activity>> {
        if self.early.is_empty() {
            let mut waiting = [PollFd::new(&self.records, PollFlags::IN), PollFd::new(&self.logger, PollFlags::IN)];
            match poll(&mut waiting, Some(&Timespec::try_from(limit.min(LOOK_EVERY))?)) {
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(error).context("cannot wait for the probes"),
            }
        }
        self.logger.flush();
        let mut batch = std::mem::take(&mut self.early);
        batch.extend(std::iter::from_fn(|| self.next()).take(TURN));
        Ok(batch)
    }

    fn dropped(&self) -> Result<u64> {
        Ok(self.dropped.get(&0, 0)?.iter().sum())
    }
}
