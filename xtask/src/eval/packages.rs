//! Installs HadoopWatch as its users would, outside the checkout, and has it work: under systemd, and in the lab.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::guest::{Arch, Guest, LINUX_6_1, PASSED};
use crate::lab::{Build, Lab, Plan};
use crate::shell::{Run, cargo, step, target, workspace};
use crate::workload::SHORT_TERASORT;
use crate::{demo, dist, setup, trial};

const BOOT: &str = "mkdir /new; mount -t tmpfs root /new; tar -xf /debian.tar -C /new; rm /debian.tar
    cp *.deb trial.sh /new; cp trial.service /new/etc/systemd/system
    exec switch_root /new /lib/systemd/systemd --unit=trial.service --show-status=false";
const UNIT: &str = "[Unit]\nSuccessAction=poweroff-immediate\nFailureAction=poweroff-immediate
[Service]\nType=oneshot\nExecStart=/bin/sh -ex /trial.sh\nStandardOutput=tty\nTTYPath=/dev/ttyS0\n";
const COUNT_TRACEFS: &str = "echo entries in tracefs: $(ls /sys/kernel/tracing | wc -l).";

pub fn run() -> Result<()> {
    let debs: Vec<PathBuf> =
        dist::run()?.into_iter().filter(|file| file.extension().is_some_and(|end| end == "deb")).collect();
    under_systemd(&debs)?;
    let outside = tempfile::tempdir()?;
    let (by_dpkg, by_cargo) = (outside.path().join("dpkg"), outside.path().join("cargo"));
    fs::create_dir_all(by_dpkg.join("var/lib/dpkg"))?;
    let mut dpkg = Command::new("dpkg");
    dpkg.arg("--root")
        .arg(&by_dpkg)
        .args(["--log=/dev/null", "--force-script-chrootless", "--install"])
        .args(&debs)
        .text()?;
    let mut install = cargo();
    install.current_dir(&outside).args(["install", "--locked", "--git", &format!("file://{}", workspace().display())]);
    install
        .args(["hadoopwatch", "hadoopwatch-agent", "--root"])
        .arg(&by_cargo)
        .arg("--target-dir")
        .arg(target().join("lab/install"));
    step("installing the last commit with cargo", || install.text())?;
    [by_dpkg.join("usr/bin"), by_cargo.join("bin")].iter().try_for_each(|folder| forecast(folder))
}

/// In a Debian of its own, on its stock kernel.
fn under_systemd(debs: &[PathBuf]) -> Result<()> {
    setup::programs(&[("mmdebstrap", "mmdebstrap")])?;
    let (guest, debian) = (Guest::new("systemd", Arch::Amd64, BOOT)?, target().join("lab/debian.tar"));
    if !debian.exists() {
        let script = r#". /etc/os-release; cat /etc/apt/sources.list.d/*.sources 2>/dev/null >sources || cp /etc/apt/sources.list sources
            mmdebstrap --quiet --variant=essential --include=systemd,bpftool "$VERSION_CODENAME" "$1" - <sources"#;
        step("making a small Debian", || guest.shell(script, std::slice::from_ref(&debian)))?;
    }
    guest.shell(r#"cp "$@" ."#, &[debs, &[debian]].concat())?;
    fs::write(guest.root.join("trial.service"), UNIT)?;
    fs::write(
        guest.root.join("trial.sh"),
        fs::read_to_string(workspace().join("tests/lab/packages.sh"))? + &format!("{COUNT_TRACEFS}\necho {PASSED}\n"),
    )?;
    guest.pack()?;
    step("installing, running and removing the packages under systemd", || guest.boot(&LINUX_6_1, ""))?;
    // Red Hat 8's systemd has no unit for tracefs, which the agent then has to reach through debugfs.
    let mask = "systemd.mask=sys-kernel-tracing.mount";
    let printed = step("the same without a mount of tracefs", || guest.boot(&LINUX_6_1, mask))?;
    ensure!(printed.contains("entries in tracefs: 0."), "tracefs was mounted after all:\n{printed}");
    Ok(())
}

fn forecast(binaries: &Path) -> Result<()> {
    eprintln!("\nWith {}:", binaries.display());
    let mut lab = Lab::start(&Plan { build: Build::Installed(binaries.to_owned()), ..Plan::default() })?;
    let trial = trial::run(&mut lab, &SHORT_TERASORT)?;
    println!("{}", trial.verdict.summary());
    demo::check(&lab, &trial)
}
