//! `cargo xtask build-ebpf`: rebuilds the object that the agent embeds.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::setup;
use crate::shell::{Run, cargo, step, target, workspace};

const RUSTC: &str = "1.95.0";
const LINKER: &str = "0.13.0";
/// At least as new as the LLVM inside `RUSTC`.
const LLVM: &str = "22";
const TARGET: &str = "bpfel-unknown-none";

pub const OBJECT: &str = "agent/ebpf/probes.o";
pub const STAMP: &str = "agent/ebpf/probes.sha256";

/// With `check`, lints the programs and fails unless the committed object is what they build.
pub fn build(check: bool) -> Result<()> {
    let toolchain = toolchain()?;
    install_linker()?;
    if check {
        invoke(&toolchain, "clippy")?.args(["--", "--deny", "warnings"]).run()?;
    }
    invoke(&toolchain, "build")?.run()?;
    let objcopy = format!("llvm-objcopy-{LLVM}");
    setup::programs(&[(&objcopy, &format!("llvm-{LLVM}"))])?;
    // DWARF was only needed to make the BTF.
    let linked = target().join(TARGET).join("ebpf/probes");
    Command::new(objcopy).arg("--strip-debug").args([&linked, &linked.with_extension("o")]).run()?;
    let built = fs::read(linked.with_extension("o"))?;
    if check {
        ensure!(fs::read(workspace().join(OBJECT))? == built, "{OBJECT} is stale: run `cargo xtask build-ebpf`");
        return Ok(());
    }
    fs::write(workspace().join(OBJECT), built)?;
    Ok(fs::write(workspace().join(STAMP), stamp()?)?)
}

/// A digest of the object and of the sources that it was built from.
pub fn stamp() -> Result<String> {
    let mut digest = Sha256::new();
    digest.update(fs::read(workspace().join(OBJECT))?);
    for entry in WalkDir::new(workspace().join("agent-ebpf")).sort_by_file_name() {
        let entry = entry?;
        if entry.path().extension().is_some_and(|ending| ending == "rs" || ending == "toml") {
            digest.update(fs::read(entry.path())?);
        }
    }
    Ok(format!("{:x}\n", digest.finalize()))
}

/// The sysroot of the pinned compiler, with the source of `core`, which BPF has no build of.
pub fn toolchain() -> Result<PathBuf> {
    let active = Command::new("rustc").arg("--version").text()?;
    let mut rustc = Command::new("rustc");
    let mut add = Command::new("rustup");
    add.args(["component", "add", "rust-src", "clippy"]);
    if active.split(' ').nth(1) != Some(RUSTC) {
        Command::new("rustup").args(["toolchain", "install", "--profile", "minimal", RUSTC]).run()?;
        rustc.env("RUSTUP_TOOLCHAIN", RUSTC);
        add.env("RUSTUP_TOOLCHAIN", RUSTC);
    }
    let sysroot = PathBuf::from(rustc.args(["--print", "sysroot"]).text()?.trim());
    if !sysroot.join("lib/rustlib/src/rust/library").exists() || !sysroot.join("bin/cargo-clippy").exists() {
        add.run()?;
    }
    Ok(sysroot)
}

fn install_linker() -> Result<()> {
    if Command::new("bpf-linker").arg("--version").text().is_ok_and(|version| version.contains(LINKER)) {
        return Ok(());
    }
    setup::install(&[&format!("llvm-{LLVM}-dev"), &format!("libpolly-{LLVM}-dev"), "libzstd-dev", "zlib1g-dev"])?;
    step("building bpf-linker", || {
        let mut install = cargo();
        install.env("PATH", path_with(Path::new(&format!("/usr/lib/llvm-{LLVM}/bin")))?);
        install.args(["install", "bpf-linker", "--version", LINKER, "--locked", "--no-default-features"]);
        // LLVM does the work, so optimising the linker itself would only take minutes.
        install.args(["--debug", "--features", &format!("llvm-{LLVM}")]).text().map(drop)
    })
}

fn path_with(first: &Path) -> Result<String> {
    Ok(format!("{}:{}", first.display(), std::env::var("PATH")?))
}

/// Building the standard library is unstable. With the compiler pinned, allowing it costs no reproducibility.
pub fn cargo_with_sources(sysroot: &Path) -> Result<Command> {
    let mut command = cargo();
    command.env("PATH", path_with(&sysroot.join("bin"))?).env("RUSTC_BOOTSTRAP", "1");
    Ok(command)
}

fn invoke(sysroot: &Path, verb: &str) -> Result<Command> {
    let registry = Path::new(&std::env::var("CARGO_HOME")?).join("registry/src");
    let mut flags = vec![r#"--cfg=bpf_target_arch="x86_64""#.to_owned(), "-Clink-arg=--btf".to_owned()];
    let mut remap = |from: &Path, to: &str| flags.push(format!("--remap-path-prefix={}={to}", from.display()));
    remap(workspace(), "hadoopwatch");
    remap(sysroot, "rust");
    for index in fs::read_dir(registry)? {
        remap(&index?.path(), "crates");
    }
    let mut command = cargo_with_sources(sysroot)?;
    command.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    command.args([verb, "--locked", "--package", "hadoopwatch-ebpf", "--features", "kernel", "--bin", "probes"]);
    command.args(["--profile", "ebpf", "--target", TARGET, "-Zbuild-std=core"]);
    Ok(command)
}
