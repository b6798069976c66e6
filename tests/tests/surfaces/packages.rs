use std::fs;
use std::process::Command;

use hadoopwatch_tests::daemons::{Daemon, agent_arguments, binary, eventually};
use hadoopwatch_tests::isolation::{isolated, shell};
use hadoopwatch_tests::seccomp::{self, When};
use hadoopwatch_tests::synthetic::{index, write_index};
use rustix::io::Errno;
use xtask::shell::{Run, workspace};

use crate::controller;

/// Packing takes a while, so one test has all that needs the packages. `cargo xtask eval packages` runs the release
/// build under a real systemd.
#[test]
#[ignore = "needs root, dpkg, rpm and systemd"]
fn the_packages_have_the_same_files_and_rpm_installs_them_and_systemd_passes_their_units() {
    let folder = tempfile::tempdir().unwrap();
    xtask::dist::pack(&binary(""), folder.path()).unwrap();
    let inside = |script: &str| shell(&format!("cd {}; {script}", folder.path().display())).unwrap();
    let from_debs =
        inside("for deb in *.deb; do dpkg-deb --extract $deb root; done; find root -type f -printf '/%P\\n' | sort");
    assert_eq!(
        inside(
            "rpm --dbpath $PWD/database --query --list --verbose --package *.rpm | grep -v ^d | grep -o '/.*' | sort"
        ),
        from_debs
    );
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
    install_upgrade_and_erase_with_rpm(inside);
}

/// `inside` runs a script in the packages' folder, where `root` has the files of the .deb files.
fn install_upgrade_and_erase_with_rpm(inside: impl Fn(&str) -> String) {
    // rpm runs the packages' scripts inside the scratch root, so that gets the two programs that they need.
    inside(
        "mkdir -p scratch/etc scratch/dev scratch/var/tmp; touch scratch/dev/null
        tools='/bin/sh /usr/bin/systemd-sysusers'
        cp --parents --dereference $tools $(ldd $tools | grep -o '[[:space:]]/[^ ]*' | sort -u) scratch",
    );
    let rpm = |arguments: &str| inside(&format!("rpm --root $PWD/scratch --dbpath /var/lib/rpm {arguments} 2>&1"));
    // No package there provides the shell, which is all that ours may ask for.
    assert_eq!(rpm("--query --requires --package *.rpm | grep -v ^rpmlib | sort -u"), "/bin/sh\n");
    assert!(!rpm("--install --nodeps *.rpm").contains("failed"));
    assert_eq!(rpm("--verify --all --nodeps"), "");
    inside("cd root; find . -type f | xargs -I FILE cmp FILE ../scratch/FILE");
    for (name, config) in [("hadoopwatch", "controller.toml"), ("hadoopwatch-agent", "agent.toml")] {
        let files = format!("usr/bin/{name} etc/hadoopwatch/{config} usr/lib/systemd/system/{name}.service");
        assert_eq!(inside(&format!("cd scratch; stat --format '%a %U' {files}")), "755 root\n644 root\n644 root\n");
        assert!(inside(&format!("scratch/usr/bin/{name} --version")).starts_with(name));
        assert!(inside(&format!("grep ^{name}: scratch/etc/passwd")).contains("nologin"));
    }

    inside("echo '# edited' >>scratch/etc/hadoopwatch/agent.toml");
    assert!(!rpm("--upgrade --replacepkgs --nodeps *.rpm").contains("failed"));
    assert_eq!(inside("tail -n 1 scratch/etc/hadoopwatch/agent.toml"), "# edited\n");

    assert!(!rpm("--erase hadoopwatch hadoopwatch-agent").contains("failed"));
    assert_eq!(
        inside("cd scratch; find . -path '*hadoopwatch*' | sort"),
        "./etc/hadoopwatch\n./etc/hadoopwatch/agent.toml.rpmsave\n"
    );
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

/// systemd 239 allows no call from `rseq` on, such as `clone3` and `openat2`, since it has no names for them. This gives
/// them the unit's error, in the calling thread and in all that it starts.
fn refuse_calls_that_red_hat_8_does_not_know(unit: &str) {
    const RSEQ: u32 = if cfg!(target_arch = "x86_64") { 334 } else { 293 };
    let unit = fs::read_to_string(workspace().join("deploy/systemd").join(unit)).unwrap();
    let error = match unit.lines().find_map(|line| line.strip_prefix("SystemCallErrorNumber=")) {
        Some("ENOSYS") => Errno::NOSYS,
        other => {
            assert_eq!(other, Some("EPERM"));
            Errno::PERM
        }
    };
    seccomp::refuse(&[When::NumberIsAtLeast(RSEQ)], error);
}

#[test]
#[ignore = "needs root"]
fn both_daemons_work_without_the_calls_that_red_hat_8s_systemd_refuses() {
    // glibc does not let a thread go without `rseq` once another has it, so the filtered thread starts only processes.
    fn under(unit: &str, start: impl FnOnce() -> Daemon + Send) -> Daemon {
        let filtered = || {
            refuse_calls_that_red_hat_8_does_not_know(unit);
            start()
        };
        std::thread::scope(|scope| scope.spawn(filtered).join().unwrap())
    }
    let folder = tempfile::tempdir().unwrap();
    let controller = under("hadoopwatch.service", || controller(""));
    let agent =
        under("hadoopwatch-agent.service", || Daemon::agent(&controller.url(), folder.path(), "--backend ebpf"));
    for daemon in [&controller, &agent] {
        assert!(fs::read_to_string(daemon.proc("status")).unwrap().contains("Seccomp:\t2"));
    }
    eventually("the agent", || controller.status()["health"] == "ok");
    write_index(folder.path(), 0, &index([5]));
    eventually("the index", || controller.ask("flows").len() == 1);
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
