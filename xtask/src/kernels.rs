//! Runs the probes' tests on Debian's stock kernels, under QEMU's emulation and with no network.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::setup;
use crate::shell::{Run, binary, cargo, step, target};

/// Debian 12 has both. Later releases have only the first.
const PACKAGES: [&str; 2] = ["linux-image-cloud-amd64", "linux-image-6.12-cloud-amd64"];
const PASSED: &str = "the guest's tests have passed";

const INIT: &str = r#"#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /tmp
ip link set lo up
/hadoopwatch-agent check && /probes --include-ignored --test-threads 1 && echo "$(cat /passed) on $(uname -r)"
poweroff -f
"#;

pub fn run() -> Result<()> {
    if !cfg!(target_arch = "x86_64") {
        eprintln!("The probes' tests did not run on Debian's kernels: that needs an x86-64 host.");
        return Ok(());
    }
    setup::programs(&[("qemu-system-x86_64", "qemu-system-x86"), ("cpio", "cpio")])?;
    let folder = target().join("lab/kernels");
    fs::create_dir_all(&folder)?;
    let (disk, mut ran) = (pack(&folder)?, 0);
    for package in PACKAGES.into_iter().filter_map(real_package) {
        let kernel = unpack(&folder, &package)?.join("boot").read_dir()?.flatten().map(|entry| entry.path()).max();
        let kernel = kernel.context("the package has no kernel")?;
        step(&format!("testing the probes on {package}"), || boot(&kernel, &disk))?;
        ran += 1;
    }
    ensure!(ran > 0, "apt knows none of {PACKAGES:?}; the kernels' tests need Debian");
    Ok(())
}

fn real_package(meta: &str) -> Option<String> {
    let depends = Command::new("apt-cache").args(["depends", meta]).text().ok()?;
    let mut names = depends.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
    names.find(|name| name.starts_with("linux-image-")).map(str::to_owned)
}

/// Downloads a package and unpacks it, without installing it.
fn unpack(folder: &Path, package: &str) -> Result<PathBuf> {
    let home = folder.join(package);
    if !home.exists() {
        let script = r#"apt-get download "$1"; dpkg-deb --extract "$1"_*.deb draft; rm "$1"_*.deb; mv draft "$1""#;
        let fetch = || Command::new("sh").current_dir(folder).args(["-ec", script, "-", package]).text();
        step(&format!("fetching {package}"), fetch)?;
    }
    Ok(home)
}

/// The guest's whole file system: busybox, the agent, the tests and their libraries.
fn pack(folder: &Path) -> Result<PathBuf> {
    let root = folder.join("root");
    let _ = fs::remove_dir_all(&root);
    fs::create_dir_all(root.join("bin"))?;
    fs::write(root.join("init"), INIT)?;
    fs::write(root.join("passed"), PASSED)?;
    let script = r#"cp "$(find "$1" -path '*bin/busybox')" bin; strip -o hadoopwatch-agent "$2"; strip -o probes "$3"
        chmod +x init
        cp --parents --dereference $(ldd probes hadoopwatch-agent | grep -o '/[^ ]*' | sort -u) .
        find . | cpio --quiet --create --format newc >../root.cpio"#;
    let parts = [unpack(folder, "busybox-static")?, binary("hadoopwatch-agent"), probes_test()?];
    Command::new("sh").current_dir(&root).args(["-ec", script, "-"]).args(parts).text()?;
    Ok(folder.join("root.cpio"))
}

fn probes_test() -> Result<PathBuf> {
    let messages = cargo().args(["build", "--workspace", "--all-targets", "--message-format", "json"]).text()?;
    let mut built = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let test = built.find(|one| one["target"]["name"] == "probes" && one["target"]["kind"][0] == "test");
    Ok(test.as_ref().and_then(|test| test["executable"].as_str()).context("the probes' tests were not built")?.into())
}

fn boot(kernel: &Path, disk: &Path) -> Result<()> {
    let mut qemu = Command::new("timeout");
    qemu.args("900 qemu-system-x86_64 -accel tcg -m 1024 -nic none -nographic -no-reboot".split(' '));
    qemu.args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off", "-kernel"])
        .arg(kernel)
        .arg("-initrd")
        .arg(disk);
    let printed = qemu.text()?;
    ensure!(printed.contains(PASSED) && !printed.contains("ok. 0 passed"), "{printed}");
    Ok(())
}
