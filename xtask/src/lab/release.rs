//! The Hadoop releases that the lab can run: fetching them from Maven Central, and building our jobs for them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use sha2::{Digest, Sha256};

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Release {
    #[value(name = "0.20.2")]
    V0_20,
    #[value(name = "1.2.1")]
    V1_2,
    #[value(name = "2.10.2")]
    V2_10,
    #[value(name = "3.3.6")]
    V3_3,
    #[default]
    #[value(name = "3.5.0")]
    V3_5,
}

impl Release {
    pub fn version(self) -> String {
        clap::ValueEnum::to_possible_value(&self).map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// JobTracker and TaskTrackers, where later releases have YARN.
    pub fn has_trackers(self) -> bool {
        matches!(self, Self::V0_20 | Self::V1_2)
    }

    /// The folder with this release's pom and site configuration.
    pub fn recipe(self) -> PathBuf {
        workspace().join("tests/lab").join(if self.has_trackers() { "jobtracker" } else { "yarn" })
    }

    pub fn java_home(self) -> Result<PathBuf> {
        if self == Self::V3_5 { setup::modern_java() } else { setup::java_8() }
    }

    pub fn jvm_options(self) -> String {
        let opened = OPENED.iter().filter(|_| self == Self::V3_5);
        QUICK_START.to_owned()
            + &opened.map(|package| format!(" --add-opens=java.base/{package}=ALL-UNNAMED")).collect::<String>()
    }

    /// The folder with `lib/` and `jobs.jar`, made again when the pom or a job changes.
    pub fn fetch(self) -> Result<PathBuf> {
        let home = target().join("lab/hadoop").join(self.version());
        let (pom, jobs) = (self.recipe().join("pom.xml"), job_sources()?);
        let inputs: Vec<Vec<u8>> = jobs.iter().chain([&pom]).map(fs::read).collect::<Result<_, _>>()?;
        let stamp = format!("{:x}", Sha256::digest(inputs.concat()));
        if fs::read_to_string(home.join("stamp")).is_ok_and(|built| built == stamp) {
            return Ok(home);
        }
        let (maven_java, java) = (setup::modern_java()?, self.java_home()?);
        setup::programs(&[("mvn", "maven")])?;
        step(&format!("fetching Hadoop {} from Maven Central", self.version()), || {
            if home.exists() {
                fs::remove_dir_all(&home)?;
            }
            let mut maven = Command::new("mvn");
            maven.env("JAVA_HOME", maven_java).args(["--batch-mode", "--quiet", "package", "--file"]).arg(&pom);
            // Its WebHDFS needs ASM 3, which a second copy under another name would hide.
            maven.args((self == Self::V2_10).then_some("-DexcludeGroupIds=org.ow2.asm"));
            maven
                .args([format!("-Dhadoop.version={}", self.version()), format!("-Dinto={}", home.display())])
                .text()?;
            compile(&jobs, &java, &home)?;
            fs::write(home.join("stamp"), stamp)?;
            Ok(home)
        })
    }
}

fn job_sources() -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(workspace().join("tests/lab/jobs"))?.flatten().map(|entry| entry.path());
    let mut sources: Vec<PathBuf> =
        files.filter(|path| path.extension().is_some_and(|ending| ending == "java")).collect();
    sources.sort();
    Ok(sources)
}

fn compile(sources: &[PathBuf], java: &Path, home: &Path) -> Result<()> {
    fs::create_dir(home.join("classes"))?;
    let mut javac = Command::new(java.join("bin/javac"));
    // The lints left out fire on Hadoop's jars, and on 0.20 calling its only complete API deprecated.
    javac.current_dir(home).args(["-Xlint:all,-path,-classfile,-deprecation", "-Werror", "-proc:none"]);
    javac.args(["-classpath", "lib/*", "-d", "classes"]).args(sources).text()?;
    Command::new(java.join("bin/jar")).current_dir(home).args(["cf", "jobs.jar", "-C", "classes", "."]).text().map(drop)
}
