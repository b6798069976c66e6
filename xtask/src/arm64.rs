//! Builds both programs for arm64. Nothing runs them there.

use anyhow::Result;

use crate::shell::Run;
use crate::{ebpf, setup};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const LINKER: &str = "aarch64-linux-gnu-gcc";

/// The standard library is built from the sources that the probes need anyway, so no other target has to be installed.
pub fn build() -> Result<()> {
    if !setup::on_path(LINKER) {
        setup::install(&["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
    }
    let mut build = ebpf::cargo_with_sources(&ebpf::toolchain()?)?;
    build.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER);
    build.args([
        "build",
        "--locked",
        "--target",
        TARGET,
        "-Zbuild-std",
        "--package",
        "hadoopwatch",
        "--package",
        "hadoopwatch-agent",
    ]);
    build.args(["--config", "profile.dev.package.hadoopwatch.opt-level=0"]).run()
}
