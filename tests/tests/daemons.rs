//! The agent and the controller as processes, fed with files from a real run.

#![cfg(test)]

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hadoopwatch_tests::daemons::{Daemon, eventually};
use hadoopwatch_tests::fixture::Fixture;
use rustix::process::Signal;
use xtask::shell::{Run, binary};

fn agent(controller: &Daemon, folder: &Path, ring_kib: &str) -> Daemon {
    let (url, folder) = (controller.url(), folder.to_str().unwrap());
    let arguments = ["--host", "w", "--metrics", "127.0.0.1:0", "--ring-kib", ring_kib, "--watch", folder];
    Daemon::start("hadoopwatch-agent", &[&["run", "--controller", &url][..], &arguments].concat())
}

/// A real index of four partitions.
fn real_index() -> Vec<u8> {
    fs::read(&Fixture::open("hadoop-3.5.0").files("file.out.index")[0]).unwrap()
}

fn write_index(folder: &Path, map: usize, content: &[u8]) -> PathBuf {
    let path = folder.join(format!("output/attempt_1_0001_m_{map:06}_0/file.out.index"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

#[test]
#[ignore = "needs root"]
fn bad_input_is_counted_and_named_and_the_rest_is_forecast() {
    let (folder, index) = (tempfile::tempdir().unwrap(), real_index());
    write_index(folder.path(), 0, &index);
    let mut log = File::create(folder.path().join("syslog")).unwrap();
    let controller = Daemon::controller("127.0.0.1:0");
    let agent = agent(&controller, folder.path(), "1024");
    eventually("the index from before the start", || controller.ask("flows").len() == 4);

    let truncated = write_index(folder.path(), 1, &index[..50]);
    let corrupt = write_index(folder.path(), 2, &[&[1], &index[1..]].concat());
    write_index(folder.path(), 3, &index);
    log.write_all(b"\xff\nTaskAttempt: [attempt_1_0001_r_000002_0] using containerId: somewhere\n").unwrap();
    log.write_all(b"TaskAttempt: [attempt_1_0001_r_000002_0] using containerId: [c on NM: [far:1]\r\n").unwrap();
    let status = || controller.ask("status").pop().unwrap();
    eventually("the problems to be counted", || status()["bad_files"] == 2 && status()["bad_lines"] == 1);

    for named in [format!("{}: truncated", truncated.display()), format!("{}: corrupt", corrupt.display())] {
        assert!(agent.log().contains(&named), "{named}");
    }
    assert!(agent.log().contains("syslog, line 2: not understood"));
    assert_eq!(agent.metric(r#"hadoopwatch_agent_problems_total{stage="file"}"#), Some(2));
    assert_eq!(controller.ask("flows").len(), 8);
    assert_eq!(controller.ask("status")[0]["health"], "no agent");
    let pending = controller.ask("matrix")[0]["pending_bytes"].as_u64();
    assert!(pending > Some(0));
    assert_eq!(controller.metric(r#"hadoopwatch_pending_bytes{direction="receive",host="far"}"#), pending);
}

#[test]
#[ignore = "needs root"]
fn a_rescan_repairs_an_overflow_and_a_new_controller_gets_the_deleted_files_facts() {
    let (folder, index) = (tempfile::tempdir().unwrap(), real_index());
    let controller = Daemon::controller("127.0.0.1:0");
    let agent = agent(&controller, folder.path(), "4");
    write_index(folder.path(), 0, &index);
    eventually("the first index", || controller.ask("flows").len() == 4);

    agent.signal(Signal::STOP);
    (1..200).for_each(|map| drop(write_index(folder.path(), map, &index)));
    agent.signal(Signal::CONT);
    eventually("the rescan", || controller.ask("flows").len() == 800);
    eventually("the loss to be shown", || controller.ask("status")[0]["lost"].as_u64() > Some(0));

    let (flows, address) = (controller.ask("flows"), controller.address("listening on"));
    fs::remove_dir_all(folder.path().join("output")).unwrap();
    drop(controller);
    let controller = Daemon::controller(&address);
    eventually("the agent to send all again", || controller.ask("flows") == flows);
}

#[test]
#[ignore = "needs root"]
fn check_passes_as_root_and_says_what_another_user_lacks() {
    assert_eq!(Command::new(binary("hadoopwatch-agent")).arg("check").text().unwrap().matches("ok  ").count(), 4);

    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    Command::new("cp").arg(binary("hadoopwatch-agent")).arg(folder.path()).run().unwrap();
    for arguments in ["check", "run --controller http://127.0.0.1:1 --watch ."] {
        let mut agent = Command::new(folder.path().join("hadoopwatch-agent"));
        let error = agent.uid(65534).current_dir(&folder).args(arguments.split(' ')).text().unwrap_err();
        assert!(error.to_string().contains("without CAP_BPF and CAP_PERFMON"), "{error}");
    }
}
