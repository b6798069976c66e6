//! Builds for arm64 on an x86-64 host.

use std::process::Command;

use anyhow::Result;

use crate::shell::Run;
use crate::{ebpf, setup};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const LINKER: &str = "aarch64-linux-gnu-gcc";

/// Builds both programs.
pub fn build() -> Result<()> {
    cargo_build()?.args(["--package", "hadoopwatch", "--package", "hadoopwatch-agent"]).run()
}

/// The standard library is built from the sources that the probes need anyway, so no other target has to be installed.
pub fn cargo_build() -> Result<Command> {
    if !setup::on_path(LINKER) {
        setup::install(&["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
    }
    let mut build = ebpf::cargo_with_sources(&ebpf::toolchain()?)?;
    build.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER);
    build.args(["build", "--locked", "--target", TARGET, "-Zbuild-std"]);
    for package in ["hadoopwatch", "hadoopwatch-core"] {
        build.args(["--config", &format!("profile.dev.package.{package}.opt-level=0")]);
    }
    Ok(build)
}
