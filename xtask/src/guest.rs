//! Debian's stock kernels, booted under QEMU's emulation with a file system in memory and no network.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::setup;
use crate::shell::{Run, step, target};

pub const PROGRAMS: [(&str, &str); 2] = [("qemu-system-x86_64", "qemu-system-x86"), ("cpio", "cpio")];
/// Debian 12 has both. Later releases have only the first.
const KERNELS: [&str; 2] = ["linux-image-cloud-amd64", "linux-image-6.12-cloud-amd64"];
/// What a guest prints when all is well.
pub const PASSED: &str = "the guest has passed";

pub struct Guest {
    /// Its files. Busybox is there already.
    pub root: PathBuf,
}

/// Each one's package and image. At least one.
pub fn kernels() -> Result<Vec<(String, PathBuf)>> {
    let image = |package: String| {
        let files = unpack(&package)?.join("boot").read_dir()?.flatten().map(|entry| entry.path());
        Ok((package, files.max().context("the package has no kernel")?))
    };
    let kernels = KERNELS.into_iter().filter_map(real_package).map(image).collect::<Result<Vec<_>>>()?;
    ensure!(!kernels.is_empty(), "apt knows none of {KERNELS:?}; this needs Debian");
    Ok(kernels)
}

impl Guest {
    /// `init` is the rest of a script for busybox's shell, once /proc, /sys, /dev and /tmp are mounted.
    pub fn new(name: &str, init: &str) -> Result<Self> {
        setup::programs(&PROGRAMS)?;
        let root = target().join("lab/guests").join(name);
        let _ = fs::remove_dir_all(&root);
        fs::create_dir_all(&root)?;
        let start = "#!/bin/busybox sh\n/bin/busybox --install -s /bin\nmkdir -p /proc /sys /dev /tmp
            mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /tmp";
        fs::write(root.join("init"), format!("{start}\n{init}\npoweroff -f\n"))?;
        let guest = Self { root };
        guest.shell(
            r#"chmod +x init; mkdir bin; cp "$(find "$1" -path '*bin/busybox')" bin"#,
            &[unpack("busybox-static")?],
        )?;
        Ok(guest)
    }

    /// Runs a script of ours in its folder.
    pub fn shell(&self, script: &str, arguments: &[PathBuf]) -> Result<String> {
        Command::new("sh").current_dir(&self.root).args(["-ec", script, "-"]).args(arguments).text()
    }

    pub fn pack(&self) -> Result<()> {
        self.shell(r#"find . | cpio --quiet --create --format newc >"$1""#, &[self.root.with_extension("cpio")])
            .map(drop)
    }

    /// Gives all that it printed, and fails unless [`PASSED`] is among that.
    pub fn boot(&self, kernel: &Path) -> Result<String> {
        let mut qemu = Command::new("timeout");
        qemu.args("900 qemu-system-x86_64 -accel tcg -m 2048 -nic none -nographic -no-reboot".split(' '));
        qemu.args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off", "-kernel"]).arg(kernel);
        let printed = qemu.arg("-initrd").arg(self.root.with_extension("cpio")).text()?;
        ensure!(printed.contains(PASSED), "{printed}");
        Ok(printed)
    }
}

fn real_package(meta: &str) -> Option<String> {
    let depends = Command::new("apt-cache").args(["depends", meta]).text().ok()?;
    let mut names = depends.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
    names.find(|name| name.starts_with("linux-image-")).map(str::to_owned)
}

/// Downloads a package and unpacks it, without installing it.
fn unpack(package: &str) -> Result<PathBuf> {
    let folder = target().join("lab/packages");
    if !folder.join(package).exists() {
        fs::create_dir_all(&folder)?;
        let script = r#"apt-get download "$1"; dpkg-deb --extract "$1"_*.deb draft; rm "$1"_*.deb; mv draft "$1""#;
        let fetch = || Command::new("sh").current_dir(&folder).args(["-ec", script, "-", package]).text();
        step(&format!("fetching {package}"), fetch)?;
    }
    Ok(folder.join(package))
}
