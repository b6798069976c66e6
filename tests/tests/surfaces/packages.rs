use std::fs;
use std::process::Command;

use hadoopwatch_tests::daemons::{Daemon, agent_arguments, binary, eventually};
use hadoopwatch_tests::isolation::{isolated, shell};
use hadoopwatch_tests::synthetic::{index, write_index};
use xtask::shell::{Run, workspace};

use crate::controller;

/// `cargo xtask eval packages` runs the release build under a real systemd.
#[test]
#[ignore = "needs dpkg, rpm and systemd"]
fn the_packages_have_the_same_files_and_systemd_passes_their_units() {
    let folder = tempfile::tempdir().unwrap();
    xtask::dist::pack(&binary(""), folder.path()).unwrap();
    let inside = |script: &str| shell(&format!("cd {}; {script}", folder.path().display())).unwrap();
    let from_debs =
        inside("for deb in *.deb; do dpkg-deb --extract $deb root; done; find root -type f -printf '/%P\\n' | sort");
    assert_eq!(inside("rpm --dbpath $PWD/database --query --list --package *.rpm | sort"), from_debs);
    assert_eq!(inside("tar --list --file *.tar.gz | grep -v /$ | sed 's,[^/]*,,' | sort"), from_debs);
    assert!(
        ["man1/hadoopwatch-drain.1", "completions/hadoopwatch-agent", "dashboard.json"]
            .iter()
            .all(|file| from_debs.contains(file))
    );
    for (name, most_exposed) in [("hadoopwatch", 20), ("hadoopwatch-agent", 40)] {
        inside(&format!("sed \"s,/usr/bin,$PWD/root&,\" root/usr/lib/systemd/system/{name}.service >{name}.service"));
        assert_eq!(inside(&format!("systemd-analyze verify --man=no ./{name}.service 2>&1")), "");
        inside(&format!("systemd-analyze security --offline=true --threshold={most_exposed} ./{name}.service"));
    }
}

#[test]
fn every_line_of_the_sample_configurations_is_a_known_option() {
    for (program, verb, file) in
        [("hadoopwatch", "serve", "controller.toml"), ("hadoopwatch-agent", "run", "agent.toml")]
    {
        let (sample, copy) = (
            fs::read_to_string(workspace().join("deploy").join(file)).unwrap(),
            tempfile::NamedTempFile::new().unwrap(),
        );
        fs::write(&copy, sample.replace("\n# ", "\n## ").replace("\n#", "\n")).unwrap();
        // It gets as far as opening a file that is not there.
        let mut run = Command::new(binary(program));
        let error =
            run.args([verb, "--tls-ca", "/nowhere", "--config"]).arg(copy.path()).text().unwrap_err().to_string();
        assert!(error.contains("No such file"), "{error}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_agent_works_as_another_user_with_just_the_units_capabilities() {
    isolated(|| {
        let unit = fs::read_to_string(workspace().join("deploy/systemd/hadoopwatch-agent.service")).unwrap();
        let listed = unit.lines().find_map(|line| line.strip_prefix("AmbientCapabilities=")).unwrap();
        let set = format!("-all,{}", listed.replace("CAP_", "+").replace(' ', ",").to_lowercase());
        shell("[ -d /sys/kernel/tracing/events ] || mount -t tracefs tracefs /sys/kernel/tracing").unwrap();
        let (folder, controller) = (tempfile::tempdir().unwrap(), controller(""));
        shell(&format!("chmod 700 {}", folder.path().display())).unwrap();
        let mut agent = Command::new("setpriv");
        agent.args(["--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]);
        agent.args(["inh-caps", "ambient-caps", "bounding-set"].map(|option| format!("--{option}={set}")));
        let _agent = Daemon::of(agent.arg(binary("hadoopwatch-agent")).args(agent_arguments(
            &controller.url(),
            folder.path(),
            "--backend ebpf --mark lo",
        )));
        eventually("the agent", || controller.status()["health"] == "ok");
        write_index(folder.path(), 0, &index([5]));
        eventually("the index", || controller.ask("flows").len() == 1);
    });
}
