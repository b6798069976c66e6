//! An object store on a host that has no agent: SeaweedFS, with the jars of S3A for Spark.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Lab;
use super::fabric::STORE;
use crate::setup;
use crate::shell::{Run, step, target, wait_for, workspace};

const IDENTITIES: &str = r#"{"identities": [{
    "name": "lab",
    "credentials": [{"accessKey": "lab", "secretKey": "laboratory"}],
    "actions": ["Admin", "Read", "Write", "List"]
}]}"#;

/// Gives the path of SeaweedFS's program.
pub(super) fn fetch_server() -> Result<PathBuf> {
    let home = target().join("lab/seaweedfs");
    let program = home.join("bin/weed");
    if !program.exists() {
        ensure!(setup::on_path("micromamba"), "the object store comes from conda-forge, which needs micromamba");
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--channel", "conda-forge", "seaweedfs=4.18", "--prefix"]).arg(&home);
        step("installing SeaweedFS from conda-forge", || create.text())?;
    }
    Ok(program)
}

/// Gives the folder with the jars of S3A.
pub(super) fn fetch_client() -> Result<PathBuf> {
    let home = target().join("lab/s3a");
    let stamp = home.join("pom.xml");
    let pom = workspace().join("tests/lab/s3a/pom.xml");
    if fs::read(&stamp).ok() != Some(fs::read(&pom)?) {
        setup::programs(&[("mvn", "maven")])?;
        let mut maven = Command::new("mvn");
        maven.env("JAVA_HOME", setup::modern_java()?).args(["--batch-mode", "--quiet", "package", "--file"]).arg(&pom);
        maven.arg(format!("-Dinto={}", home.display()));
        step("fetching S3A from Maven Central", || maven.text())?;
        fs::copy(pom, stamp)?;
    }
    Ok(home.join("lib"))
}

impl Lab {
    /// Starts the server, and makes the bucket `lab`.
    pub(super) fn start_store(&mut self) -> Result<()> {
        fs::write(self.file(STORE, "identities.json"), IDENTITIES)?;
        let address = STORE.address();
        let mut server = self.on(STORE, "weed");
        server.args(["server", "-dir=data", &format!("-ip={address}"), "-master.telemetry=false"]);
        server.args(["-master.volumeSizeLimitMB=256", "-volume.max=16", "-s3", "-s3.config=identities.json"]);
        self.spawn(STORE, "seaweedfs", server)?;
        wait_for("the object store", Duration::from_secs(120), || {
            self.ensure_running()?;
            Ok(self.printed(STORE, "seaweedfs").contains("Start Seaweed S3 API Server"))
        })?;
        let mut shell = self.on(STORE, "timeout");
        shell.args(["60", "weed", "shell", &format!("-master={address}:9333")]);
        shell.feed("s3.bucket.create -name lab\n").map(drop)
    }
}
