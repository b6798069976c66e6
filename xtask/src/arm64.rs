//! Builds both programs for arm64. Nothing runs them there.

use std::process::Command;

use anyhow::Result;

use crate::setup;
use crate::shell::{Run, cargo};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const LINKER: &str = "aarch64-linux-gnu-gcc";

pub fn build() -> Result<()> {
    if !setup::on_path(LINKER) {
        setup::install(&["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
    }
    Command::new("rustup").args(["target", "add", TARGET]).text()?;
    let mut build = cargo();
    build.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER);
    build.args(["build", "--locked", "--target", TARGET, "--package", "hadoopwatch", "--package", "hadoopwatch-agent"]);
    build.args(["--config", "profile.dev.package.hadoopwatch.opt-level=0"]).run()
}
