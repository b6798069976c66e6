//! Runs the probes' tests on Debian's stock kernels.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::guest::{self, Guest, PASSED};
use crate::shell::{Run, cargo, step};

pub fn run() -> Result<()> {
    if !cfg!(target_arch = "x86_64") {
        eprintln!("The probes' tests did not run on Debian's kernels: that needs an x86-64 host.");
        return Ok(());
    }
    let guest = Guest::new(
        "probes",
        &format!("ip link set lo up\n/probes --include-ignored --test-threads 1 && echo {PASSED}"),
    )?;
    guest.shell(
        r#"strip -o probes "$1"; cp --parents --dereference $(ldd probes | grep -o '/[^ ]*') ."#,
        &[probes_test()?],
    )?;
    guest.pack()?;
    let kernels = guest::kernels()?;
    std::thread::scope(|scope| {
        let boots = kernels.iter().map(|(package, image)| {
            scope.spawn(|| step(&format!("testing the probes on {}", package.as_str()), || guest.boot(image)))
        });
        boots.collect::<Vec<_>>().into_iter().try_for_each(|boot| {
            let printed = boot.join().ok().context("a boot has panicked")??;
            ensure!(!printed.contains("ok. 0 passed"), "no test ran:\n{printed}");
            Ok(())
        })
    })
}

fn probes_test() -> Result<PathBuf> {
    let messages = cargo().args(["build", "--workspace", "--tests", "--message-format", "json"]).text()?;
    let mut built = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let test = built.find(|one| one["target"]["name"] == "probes" && one["target"]["kind"][0] == "test");
    Ok(test.as_ref().and_then(|test| test["executable"].as_str()).context("the probes' tests were not built")?.into())
}
