//! Loads the embedded programs and attaches them to their tracepoints.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use aya::programs::{ProgramType, TracePoint};
use aya::sys::{BpfHelper, is_helper_supported};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use hadoopwatch_ebpf::{MAX_RULES, Rule, Settings, THREADS_PER_SLOT};
use hadoopwatch_proto::MAX_MARKS;
use rustix::mount::{MountFlags, MountPropagationFlags};
use rustix::thread::{CapabilitySet, UnshareFlags};
use zerocopy::IntoBytes;

use super::offsets;

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../ebpf/probes.o");

const TRACEFS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// A syscall, and the programs for its entry and its exit.
const HOOKS: [(&str, Option<&str>, Option<&str>); 17] = [
    ("open", None, Some("opened")),
    ("creat", None, Some("opened")),
    ("openat", None, Some("opened")),
    ("openat2", None, Some("opened")),
    ("write", Some("enter_write"), Some("leave")),
    ("writev", Some("enter_write"), Some("leave")),
    ("pwrite64", Some("enter_write"), Some("leave")),
    ("sendto", Some("enter_write"), None),
    ("sendmsg", Some("enter_write"), None),
    ("read", Some("enter_read"), Some("leave")),
    ("pread64", Some("enter_pread"), Some("leave")),
    ("lseek", Some("enter_seek"), Some("leave")),
    ("sendfile64", Some("enter_sendfile"), Some("leave")),
    ("close", Some("enter_close"), None),
    ("rename", Some("enter_rename"), Some("leave")),
    ("renameat", Some("enter_renameat"), Some("leave")),
    ("renameat2", Some("enter_renameat"), Some("leave")),
];

/// Calls that some architectures and kernels do not have.
const OPTIONAL: [&str; 5] = ["open", "creat", "openat2", "rename", "renameat"];

pub fn attach(
    rules: &[Rule],
    secret: u64,
    ring_bytes: u32,
    is_marking: bool,
) -> Result<(Ebpf, EbpfLogger<&'static dyn log::Log>)> {
    require_privileges()?;
    ensure!(rules.len() <= MAX_RULES, "the probes take at most {MAX_RULES} rules");
    let rules = std::array::from_fn(|at| rules.get(at).copied().unwrap_or(Rule::IGNORE));
    let has_typed_task =
        is_helper_supported(ProgramType::TracePoint, BpfHelper::BPF_FUNC_get_current_task_btf).unwrap_or(false);
    let settings = Settings {
        secret,
        is_marking: is_marking.into(),
        has_typed_task: has_typed_task.into(),
        offsets: offsets::of_running_kernel()?,
        rules,
    };
    let marks = if is_marking { MAX_MARKS as u32 } else { 1 };
    let mut programs = EbpfLoader::new()
        .override_global("SETTINGS", settings.as_bytes(), true)
        .map_max_entries("RECORDS", ring_bytes)
        .map_max_entries("THREADS", most_threads().div_ceil(THREADS_PER_SLOT))
        .map_max_entries("MARKS", marks)
        .map_max_entries("BINDINGS", marks)
        .load(OBJECT)
        .context("the kernel refused the probes' maps")?;
    let logger = EbpfLogger::init(&mut programs)?;
    hook(&mut programs, |name| name)?;
    Ok((programs, logger))
}

/// Puts a program that does nothing on each of the probes' hooks, as a baseline for their cost.
pub fn attach_empty() -> Result<Ebpf> {
    let mut programs = EbpfLoader::new().load(OBJECT)?;
    hook(&mut programs, |_| "nothing")?;
    Ok(programs)
}

fn most_threads() -> u32 {
    let limit = std::fs::read_to_string("/proc/sys/kernel/pid_max").unwrap_or_default();
    limit.trim().parse().unwrap_or(1 << 15)
}

fn require_privileges() -> Result<()> {
    let held = rustix::thread::capabilities(None)?.effective;
    let needed = [(CapabilitySet::BPF, "CAP_BPF"), (CapabilitySet::PERFMON, "CAP_PERFMON")];
    let lacking: Vec<&str> = needed.iter().filter(|(one, _)| !held.contains(*one)).map(|(_, name)| *name).collect();
    if !lacking.is_empty() && !held.contains(CapabilitySet::SYS_ADMIN) {
        bail!(
            "cannot load the probes without {}. Run as root, or grant that and CAP_DAC_READ_SEARCH, \
             which reads Hadoop's private folders. `scan` needs no privileges",
            lacking.join(" and ")
        );
    }
    Ok(())
}

fn hook(programs: &mut Ebpf, choose: fn(&'static str) -> &'static str) -> Result<()> {
    let tracefs = find_tracefs()?;
    for (call, entry, exit) in HOOKS {
        let exists = Path::new(tracefs).join(format!("events/syscalls/sys_enter_{call}")).exists();
        if !exists && OPTIONAL.contains(&call) {
            continue;
        }
        ensure!(exists, "this kernel has no tracepoint for {call}; it must be built with CONFIG_FTRACE_SYSCALLS");
        // Exits first, so that no entry is noted without its exit being seen.
        for (side, name) in [("exit", exit), ("enter", entry)] {
            let Some(name) = name.map(choose) else { continue };
            let program: &mut TracePoint = programs.program_mut(name).context("a probe is missing")?.try_into()?;
            if program.fd().is_err() {
                program.load().with_context(|| format!("the kernel refused the probe {name}"))?;
            }
            let tracepoint = format!("sys_{side}_{call}");
            program.attach("syscalls", &tracepoint).with_context(|| format!("cannot attach to {tracepoint}"))?;
        }
    }
    Ok(())
}

/// If tracefs is not mounted, the calling thread gets a mount namespace of its own that has it, and hands that down to
/// the threads that it starts. The host stays as it was.
fn find_tracefs() -> Result<&'static str> {
    TRACEFS.into_iter().find(|folder| Path::new(folder).join("events").exists()).map_or_else(mount_tracefs, Ok)
}

#[expect(unsafe_code, reason = "unshare is a raw kernel call")]
fn mount_tracefs() -> Result<&'static str> {
    let mount = || {
        // SAFETY: unsharing is unsafe for the descriptor table, and this thread keeps sharing that.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
        rustix::mount::mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM)?;
        rustix::mount::mount("tracefs", TRACEFS[0], "tracefs", MountFlags::empty(), None)
    };
    mount().with_context(|| {
        format!("cannot read tracefs at {}: mount it there and grant CAP_DAC_READ_SEARCH, or run as root", TRACEFS[0])
    })?;
    Ok(TRACEFS[0])
}
