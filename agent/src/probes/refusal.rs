//! Says why the kernel does not take the probes, in words that an operator can act on.

use std::fs;

use anyhow::{Result, anyhow, bail, ensure};
use aya::programs::ProgramError;
use rustix::thread::CapabilitySet;

const LOCKDOWN: &str = "/sys/kernel/security/lockdown";
const LOCKDOWN_CURE: &str = "Boot with lockdown=integrity, or run with --backend inotify, which observes no transfer";
/// So many lines of the verifier's log hold its verdict and its totals. The rest is a listing of the program.
const VERDICT_LINES: usize = 4;

pub fn require_privileges() -> Result<()> {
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

/// At this level the kernel withholds both tracefs and `bpf_probe_read_kernel`, and neither refusal names the cause.
pub fn require_no_lockdown() -> Result<()> {
    let read = |path| fs::read_to_string(path).ok();
    ensure!(
        !is_confidential(read(LOCKDOWN).as_deref(), &read("/proc/cmdline").unwrap_or_default()),
        "the kernel is under lockdown=confidentiality, which forbids probes to read its memory. {LOCKDOWN_CURE}"
    );
    Ok(())
}

/// `levels` is the text of [`LOCKDOWN`], which is missing where securityfs is not mounted, as in most containers.
fn is_confidential(levels: Option<&str>, command_line: &str) -> bool {
    match levels {
        Some(levels) => levels.contains("[confidentiality]"),
        None => command_line.split_whitespace().any(|word| word == "lockdown=confidentiality"),
    }
}

/// Shortens the verifier's log to its verdict. The whole of it is logged at the level `debug`.
pub fn explain(error: ProgramError) -> anyhow::Error {
    let ProgramError::LoadError { io_error, verifier_log } = error else { return error.into() };
    tracing::debug!("the verifier's log:\n{verifier_log}");
    anyhow!("{io_error}{}", verdict(&verifier_log.to_string()))
}

fn verdict(log: &str) -> String {
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(VERDICT_LINES)..];
    // `check_helper_call` in kernel/bpf/verifier.c has had both wordings.
    let withholds_reads =
        |line: &&str| line.contains("unknown func bpf_probe_read") || line.contains("cannot use helper bpf_probe_read");
    if last.iter().any(withholds_reads) {
        return format!(
            ". It forbids probes to read its memory, as it does under lockdown=confidentiality; see {LOCKDOWN}. \
             {LOCKDOWN_CURE}"
        );
    }
    if last.is_empty() {
        return String::new();
    }
    format!(". The verifier's log ends with: {}", last.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_own_word_on_lockdown_counts_before_its_command_line() {
        assert!(is_confidential(Some("none integrity [confidentiality]\n"), "quiet"));
        assert!(!is_confidential(Some("none [integrity] confidentiality\n"), "quiet"));
        assert!(!is_confidential(Some("[none] integrity confidentiality\n"), "lockdown=confidentiality"));
        assert!(is_confidential(None, "ro lockdown=confidentiality\n"));
        assert!(!is_confidential(None, "ro lockdown=integrity\n"));
    }

    #[test]
    fn a_long_log_is_cut_to_its_verdict() {
        let log = |reason: &str| format!("{}{reason}\nprocessed 9 insns\n", "7: (b7) r2 = 8\n".repeat(5000));
        let other = verdict(&log("R1 invalid mem access 'scalar'"));
        assert!(other.contains("invalid mem access") && !other.contains("lockdown") && other.len() < 200, "{other}");
        for reason in [
            "unknown func bpf_probe_read_kernel#113",
            "program of this type cannot use helper bpf_probe_read_kernel#113",
        ] {
            assert!(verdict(&log(reason)).contains("lockdown=confidentiality"));
        }
        assert_eq!(verdict(""), "");
    }
}
