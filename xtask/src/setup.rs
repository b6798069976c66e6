//! Installs what the lab needs on Debian or Ubuntu. Each step does nothing when it is done already.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{Run, cargo, cargo_release, step, target, workspace};

pub fn require_root() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "this needs root: it loads eBPF and makes network namespaces");
    Ok(())
}

/// Installs the packages whose programs are missing. Each pair is (program, package).
pub fn programs(wanted: &[(&str, &str)]) -> Result<()> {
    let missing = wanted.iter().filter(|(program, _)| !on_path(program));
    install(&missing.map(|(_, package)| *package).collect::<Vec<_>>())
}

pub fn on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

pub fn install(packages: &[&str]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    step(&format!("installing {}", packages.join(", ")), || {
        // Another xtask may be installing too, and apt would refuse the second.
        fs::create_dir_all(workspace().join("target"))?;
        let turn = fs::File::create(workspace().join("target/apt.lock"))?;
        turn.lock()?;
        Command::new("apt-get").arg("update").text()?;
        let mut apt = Command::new("apt-get");
        apt.env("DEBIAN_FRONTEND", "noninteractive").args(["install", "--yes", "--no-install-recommends"]);
        apt.args(packages).text().map(drop)
    })
}

/// The home of a JDK that Hadoop 3.5 accepts. Debian 13 has no Java 17, so 21 is second choice.
pub fn modern_java() -> Result<PathBuf> {
    let find = || ["java-17-openjdk", "java-21-openjdk"].into_iter().find_map(installed_jdk);
    if find().is_none() {
        install(&["openjdk-17-jdk-headless"]).or_else(|_| install(&["openjdk-21-jdk-headless"]))?;
    }
    find().context("found no OpenJDK 17 or 21 in /usr/lib/jvm")
}

/// The home of a Java 8, for the older Hadoops. Ubuntu packages one and Debian does not.
pub fn java_8() -> Result<PathBuf> {
    let conda = target().join("lab/java-8");
    let find = || installed_jdk("java-8-openjdk").or_else(|| conda.join("bin/javac").is_file().then(|| conda.clone()));
    if find().is_none() && on_path("micromamba") {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--channel", "conda-forge", "openjdk=8", "--prefix"]).arg(&conda);
        step("installing Java 8 from conda-forge", || create.text())?;
    } else if find().is_none() {
        install(&["openjdk-8-jdk-headless"])
            .context("this Hadoop needs Java 8; with micromamba, it is fetched for you")?;
    }
    find().context("found no Java 8")
}

fn installed_jdk(prefix: &str) -> Option<PathBuf> {
    let named = |home: &Path| home.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix));
    let mut homes = fs::read_dir("/usr/lib/jvm").ok()?.flatten().map(|entry| entry.path());
    homes.find(|home| named(home) && home.join("bin/javac").is_file())
}

/// Builds with the selection that `cargo test` uses, so that the two share their work.
pub fn binaries(optimised: bool) -> Result<()> {
    match optimised {
        true => cargo_release("build").args(["--bins", "--example", "replayer"]).run(),
        false => cargo().args(["build", "--workspace", "--bins", "--examples", "--tests"]).run(),
    }
}

/// Builds the two programs and the replayer, and none of the tests.
pub fn debug_programs() -> Result<()> {
    cargo().args(["build", "--workspace", "--bins", "--example", "replayer"]).run()
}
