//! `check`: says which folders would be watched. Then it attaches the probes for real, and has them report files of our own.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::activity::{Source, What};
use crate::discovery::{Folder, Role, Search};
use crate::files::Root;
use crate::frameworks;
use crate::probes::Probes;

const OFFSET: u64 = 3;
const BYTES: usize = 4;

pub fn run(search: &Search, out: &mut impl Write) -> Result<()> {
    let faults = folders(search, out)?;
    probes(out)?;
    ensure!(faults == 0, "mend what is marked `bad`");
    Ok(())
}

/// Says how many faults it has found. Paths come from other processes, so they are quoted.
fn folders(search: &Search, out: &mut impl Write) -> Result<usize> {
    let findings = search.run();
    findings.sources.iter().try_for_each(|source| writeln!(out, "found   {}", source.escape_debug()))?;
    let mut faults: Vec<String> = findings.problems.iter().map(|(path, cause)| format!("{path:?}: {cause}")).collect();
    for folder @ Folder { role, path, origin, .. } in &findings.folders {
        match folder.open() {
            Ok(_) => writeln!(out, "watch   {path:?} ({origin}), for {}", role.signals())?,
            Err(error) if error.kind() == ErrorKind::NotFound && *role != Role::Given => {
                writeln!(
                    out,
                    "absent  {path:?} ({origin}): fine if no daemon here uses it, and watched once it is made"
                )?;
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                faults.push(format!("{path:?} ({origin}): {error}; run as root, or with CAP_DAC_READ_SEARCH"));
            }
            Err(error) => faults.push(format!("{path:?} ({origin}): {error}")),
        }
    }
    findings.advice.iter().try_for_each(|advice| writeln!(out, "advice  {}", advice.replace(char::is_control, " ")))?;
    faults.iter().try_for_each(|fault| writeln!(out, "bad     {fault}"))?;
    Ok(faults.len())
}

fn probes(out: &mut impl Write) -> Result<()> {
    let wanted = frameworks::wanted();
    let mut probes = Probes::attach(&wanted, 64 << 10, false)?;
    let folder = tempfile::tempdir().context("cannot make a folder for the test files")?;
    probes.watch(&Root::open(folder.path())?)?;
    writeln!(out, "ok      the probes are attached")?;

    let path = |name: &str| folder.path().join(name);
    fs::write(path("syslog"), format!("{}\n", wanted.cues[0]))?;
    fs::write(path("spill"), "0123456789")?;
    fs::rename(path("spill"), path("file.out.index"))?;
    fs::write(path("file.out"), "0123456789")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
    let address = listener.local_addr()?;
    let socket = TcpStream::connect(address).context("cannot connect on loopback")?;
    rustix::fs::sendfile(&socket, File::open(path("file.out"))?, Some(&mut { OFFSET }), BYTES)?;

    let seen = probes.wait(Duration::from_secs(1))?;
    let is_ours = |what: &What| {
        matches!(what, What::Sent(transfer) if transfer.ended
            && (transfer.offset, transfer.bytes) == (OFFSET, BYTES as u64)
            && (transfer.peer.parse(), transfer.peer_port) == (Ok(address.ip()), address.port().into()))
    };
    let mut expect = |name: &str, fits: &dyn Fn(&What) -> bool, sight: &str| -> Result<()> {
        let found = seen.iter().any(|activity| activity.place.path().ends_with(name) && fits(&activity.what));
        ensure!(found, "the probes did not report {sight}");
        Ok(writeln!(out, "ok      they report {sight}")?)
    };
    expect("syslog", &|what| *what == What::Appended, "a write to a log")?;
    expect("file.out.index", &|what| *what == What::Published, "an index that is renamed into place")?;
    expect("file.out", &is_ours, "a transfer's offset, bytes and peer")
}
