//! Attaches the programs to their tracepoints.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use aya::Ebpf;
use aya::programs::TracePoint;
use rustix::mount::{MountFlags, MountPropagationFlags};
use rustix::thread::UnshareFlags;

const TRACEFS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// A syscall, and the programs for its entry and its exit.
const HOOKS: [(&str, Option<&str>, Option<&str>); 17] = [
    ("open", None, Some("opened")),
    ("creat", None, Some("opened")),
    ("openat", None, Some("opened")),
    ("openat2", None, Some("opened")),
    ("write", Some("enter_write"), Some("leave")),
    ("writev", Some("enter_writev"), Some("leave")),
    ("pwrite64", Some("enter_write"), Some("leave")),
    ("sendto", Some("enter_write"), None),
    ("sendmsg", Some("enter_writev"), None),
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

/// `choose` gives the program that takes the place of each.
pub fn hook(programs: &mut Ebpf, choose: fn(&'static str) -> &'static str) -> Result<()> {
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
