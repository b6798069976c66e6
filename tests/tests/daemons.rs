//! The agent and the controller as processes, fed with files from a real run.

#![cfg(test)]

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use hadoopwatch_tests::daemons::{Daemon, eventually};
use hadoopwatch_tests::feeder::{feed, output};
use hadoopwatch_tests::fixture::Fixture;
use hadoopwatch_tests::isolation::{isolated, shell};
use hadoopwatch_tests::synthetic::{PLACEMENT, index, index_path, write, write_index};
use xtask::shell::{Run, binary};

/// A real index of four partitions.
fn real_index() -> Vec<u8> {
    fs::read(&Fixture::open("hadoop-3.5.0").files("file.out.index")[0]).unwrap()
}

#[test]
#[ignore = "needs root"]
fn bad_input_is_counted_and_named_and_the_rest_is_forecast() {
    let (folder, index) = (tempfile::tempdir().unwrap(), real_index());
    write_index(folder.path(), 0, &index);
    let mut log = File::create(folder.path().join("syslog")).unwrap();
    let controller = Daemon::controller("127.0.0.1:0");
    let agent = Daemon::agent(&controller.url(), folder.path(), "--backend ebpf");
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
    assert_eq!(controller.ask("jobs")[0]["seen"], 0.0);
    let pending = controller.ask("matrix")[0]["pending_bytes"].as_u64();
    assert!(pending > Some(0));
    assert_eq!(controller.metric(r#"hadoopwatch_pending_bytes{direction="receive",host="far"}"#), pending);
}

#[test]
#[ignore = "needs root"]
fn check_passes_as_root_and_says_what_another_user_lacks() {
    let printed = Command::new(binary("hadoopwatch-agent")).args(["check", "--sockets=false"]).text().unwrap();
    assert_eq!(printed.matches("ok  ").count(), 4);

    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    Command::new("cp").arg(binary("hadoopwatch-agent")).arg(folder.path()).run().unwrap();
    for arguments in ["check", "run --backend ebpf --metrics 127.0.0.1:0 --controller http://127.0.0.1:1 --watch ."] {
        let mut agent = Command::new(folder.path().join("hadoopwatch-agent"));
        let error = agent.uid(65534).current_dir(&folder).args(arguments.split(' ')).text().unwrap_err();
        assert!(error.to_string().contains("without CAP_BPF and CAP_PERFMON"), "{error}");
    }
}

#[test]
#[ignore = "needs root"]
fn what_a_job_leaves_in_place_of_a_file_is_not_read_and_holds_up_nothing() {
    for backend in ["ebpf", "inotify"] {
        let (folder, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (secret, secret_log) =
            (write_index(outside.path(), 9, &index([7])), write(outside.path().join("syslog"), PLACEMENT));
        symlink(outside.path(), folder.path().join("disk2")).unwrap();
        let controller = Daemon::controller("127.0.0.1:0");
        let agent = Daemon::agent(&controller.url(), folder.path(), &format!("--backend {backend} --cpu-budget 100"));
        eventually("the link to be named", || agent.log().contains("disk2: a link to a folder that is not watched"));

        let makers = ["ln -s $target draft", "mkfifo draft", "mknod draft c 1 5", "truncate -s 500G draft"];
        for (map, maker) in makers.into_iter().enumerate() {
            let log = folder.path().join(format!("application_1_0001/container_{map}/syslog"));
            for (path, target) in [(index_path(folder.path(), map), &secret), (log, &secret_log)] {
                let path = write(path, "");
                let [above, path, target] = [path.parent().unwrap(), &path, target].map(|path| path.display());
                shell(&format!("cd {above}; target={target}; {maker}; mv draft {path}")).unwrap();
            }
        }
        let idle = agent.descriptors("pos").len();
        for container in 10..1500 {
            write(folder.path().join(format!("application_1_0001/container_{container}/syslog")), "half a line");
        }
        write_index(folder.path(), 5, &index([100]));
        eventually("the good index", || controller.ask("flows").len() == 1);
        assert!(agent.descriptors("pos").len() < idle + 300);
        eventually("the refusals", || {
            ["not a regular file", "the limit for this kind"].iter().all(|words| agent.log().contains(words))
        });
        let flows = controller.ask("flows");
        assert!(flows.len() == 1 && flows[0]["forecast_bytes"] == 100 && flows[0]["dst_host"].is_null(), "{flows:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn every_thread_of_the_agent_has_only_the_capabilities_that_it_needs() {
    isolated(|| {
        let (read, network, admin, probes) = (1 << 2, 1 << 12, 1 << 21, 3u64 << 38);
        let paranoia: i32 = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse().unwrap();
        let probes = if paranoia > 2 { probes | admin } else { probes };
        let (folder, controller) = (tempfile::tempdir().unwrap(), Daemon::controller("127.0.0.1:0"));
        for (options, needed) in
            [("--backend inotify", read), ("", read | probes), ("--mark lo", read | probes | network)]
        {
            let agent = Daemon::agent(&controller.url(), folder.path(), options);
            eventually("the watcher", || agent.metric("hadoopwatch_agent_rescans_total") == Some(1));
            for thread in fs::read_dir(agent.proc("task")).unwrap() {
                let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
                let sets = ["CapPrm", "CapEff", "CapBnd"].map(|set| format!("{set}:\t{needed:016x}"));
                assert!(sets.iter().all(|set| status.contains(set)) && status.contains("NoNewPrivs:\t1"), "{status}");
            }
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_hole_in_the_recording_shows_while_it_grows_and_to_whoever_reads_the_recording() {
    isolated(|| {
        let disk = tempfile::tempdir().unwrap();
        shell(&format!("mount -t tmpfs -o size=1m small {}", disk.path().display())).unwrap();
        let recording = disk.path().join("recording.jsonl");
        let serve =
            ["serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--record", recording.to_str().unwrap()];
        let controller = Daemon::start("hadoopwatch", &serve);
        let outputs =
            |maps: std::ops::Range<u32>| Vec::from_iter(maps.map(|map| output("job_1_0001", map, 0, vec![9])));
        let unrecorded = || controller.metric("hadoopwatch_unrecorded_events_total").unwrap();

        let filler = disk.path().join("filler");
        fs::write(&filler, vec![0; 2 << 20]).unwrap_err();
        feed(&controller.url(), outputs(0..500));
        eventually("the loss", || unrecorded() > 0);
        let own = &controller.ask("status")[0];
        assert!(own["host"] == "(controller)" && own["advice"].as_str().unwrap().contains("No space"), "{own}");
        assert_eq!(controller.tell("status").status.code(), Some(3));

        fs::remove_file(filler).unwrap();
        feed(&controller.url(), outputs(500..501));
        eventually("the last event", || fs::read_to_string(&recording).unwrap().contains("_m_000500"));
        let past = controller.tell("flows --since 1h");
        assert!(String::from_utf8(past.stderr).unwrap().contains("could not be recorded") && past.stdout.is_empty());

        let mut flows = Command::new(binary("hadoopwatch"));
        let read = flows.args(["flows", "-o", "json", "--input"]).arg(&recording).output().unwrap();
        assert!(String::from_utf8(read.stderr).unwrap().contains(&format!("{} events from", unrecorded())));
        assert_eq!(String::from_utf8(read.stdout).unwrap().lines().count() as u64, 501 - unrecorded());
        drop(controller);
        shell(&format!("umount {}", disk.path().display())).unwrap();
    });
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_cuts_the_recording_and_does_not_stop_the_controller() {
    isolated(|| {
        let (folder, disk) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        shell(&format!("mount -t tmpfs -o size=16k small {}", disk.path().display())).unwrap();
        let recording = disk.path().join("recording.jsonl");
        let serve =
            ["serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--record", recording.to_str().unwrap()];
        let controller = Daemon::start("hadoopwatch", &serve);
        let _agent = Daemon::agent(&controller.url(), folder.path(), "");
        (0..100).for_each(|map| drop(write_index(folder.path(), map, &index([1000; 50]))));
        eventually("every flow", || controller.ask("flows").len() == 5000);
        eventually("the loss", || controller.metric("hadoopwatch_unrecorded_events_total") > Some(0));
        assert!(controller.log().contains("No space left on device"));
        drop(controller);

        let read = Command::new(binary("hadoopwatch"))
            .args(["flows", "-o", "json", "--input"])
            .arg(&recording)
            .output()
            .unwrap();
        let text = fs::read_to_string(&recording).unwrap();
        let whole = text.lines().filter(|line| line.contains("sizes") && line.ends_with("}}}}"));
        let maps: BTreeSet<&str> = whole.map(|line| &line.split_once("_m_").unwrap().1[..6]).collect();
        assert!(read.status.success() && maps.len() > 1, "{read:?}");
        assert_eq!(String::from_utf8(read.stdout).unwrap().lines().count(), 50 * maps.len());
        assert_eq!(String::from_utf8(read.stderr).unwrap().contains("cut off"), !text.trim_end().ends_with("}}}}"));
        shell(&format!("umount {}", disk.path().display())).unwrap();
    });
}
