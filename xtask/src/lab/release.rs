//! The Hadoop releases that the lab can run, and fetching them from Maven Central.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::setup;
use crate::shell::{Run, step, target, workspace};

/// Many JVMs share a few cores, so these favour a quick start over peak speed.
const QUICK_START: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xshare:auto \
    -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -Djava.net.preferIPv4Stack=true \
    -Djava.io.tmpdir=/run/node/tmp";

/// What Hadoop's own launcher scripts open on Java 17.
const OPENED: [&str; 9] = [
    "java.io",
    "java.lang",
    "java.lang.reflect",
    "java.math",
    "java.net",
    "java.text",
    "java.util",
    "java.util.concurrent",
    "java.util.zip",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    pub version: &'static str,
    /// The examples jar is an ordinary job, and need not have the cluster's version.
    examples: &'static str,
}

pub const HADOOP_3_5: Release = Release { version: "3.5.0", examples: "3.3.6" };

impl Release {
    /// The folder with this release's pom and site configuration.
    pub fn recipe(self) -> PathBuf {
        workspace().join("tests/lab/yarn")
    }

    pub fn java_home(self) -> Result<PathBuf> {
        setup::modern_java()
    }

    pub fn jvm_options(self) -> String {
        let opens = OPENED.map(|package| format!(" --add-opens=java.base/{package}=ALL-UNNAMED"));
        QUICK_START.to_owned() + &opens.concat()
    }

    /// The folder with `lib/`, `web/` and `examples.jar`, fetched again when the pom changes.
    pub fn fetch(self) -> Result<PathBuf> {
        let home = target().join("lab/hadoop").join(self.version);
        let pom = self.recipe().join("pom.xml");
        if fs::read(home.join("pom.xml")).ok() == Some(fs::read(&pom)?) {
            return Ok(home);
        }
        let java = setup::modern_java()?;
        setup::programs(&[("mvn", "maven")])?;
        step(&format!("fetching Hadoop {} from Maven Central", self.version), || {
            if home.exists() {
                fs::remove_dir_all(&home)?;
            }
            Command::new("mvn")
                .env("JAVA_HOME", java)
                .args(["--batch-mode", "--quiet", "package", "--file"])
                .arg(&pom)
                .arg(format!("-Dhadoop.version={}", self.version))
                .arg(format!("-Dexamples.version={}", self.examples))
                .arg(format!("-Dinto={}", home.display()))
                .text()?;
            fs::copy(&pom, home.join("pom.xml"))?;
            Ok(home)
        })
    }
}
