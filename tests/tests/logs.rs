//! Daemons' logs and folders as a real host has them: old, rotated, linked and gone. The lines are synthetic.

#![cfg(test)]

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use hadoopwatch_agent::activity::{Activity, What};
use hadoopwatch_agent::files::Root;
use hadoopwatch_agent::observer::Observer;
use hadoopwatch_proto::Fact;
use hadoopwatch_tests::daemons::{Daemon, eventually};
use hadoopwatch_tests::synthetic::{index, write, write_index};

/// Gives a DataNode's line for the end of a block, with a stamp on one day in March.
fn received(block: u64, time: &str) -> String {
    format!(
        "2024-03-09 {time},000 INFO clienttrace: src: /10.0.0.1:{port}, dest: /10.0.0.2:9866, bytes: 1000, op: HDFS_WRITE, \
         cliID: DFSClient_NONMAPREDUCE_1_1, offset: 0, srvID: s, blockid: BP-1-10.0.0.9-2:blk_{block}_1001, duration(ns): 9\n",
        port = 30_000 + block
    )
}

fn write_log(path: &Path, text: &str, age_s: u64) {
    fs::write(path, text).unwrap();
    File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(age_s)).unwrap();
}

fn blocks(controller: &Daemon, options: &str) -> Vec<String> {
    let flows = controller.ask(format!("flows {options}").trim_end());
    flows.iter().map(|flow| flow["dst"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_old_line_is_never_todays_traffic_in_a_log_or_in_its_backups_before_or_after_a_rotation() {
    let folder = tempfile::tempdir().unwrap();
    let path = |ending: &str| folder.path().join(format!("datanode{ending}"));
    write_log(&path(".log.2"), &received(1, "08:00:00"), 86_400);
    write_log(&path(".log.2024-03-08"), &received(2, "08:00:00"), 86_400);
    write_log(&path("-2.log"), &received(3, "08:00:00"), 86_400);
    write_log(&path("-1.log"), &received(4, "08:00:00"), 86_400);
    write_log(&path(".log.1"), &[received(5, "09:00:00"), received(6, "11:48:00")].concat(), 720);
    write_log(&path(".log"), &[received(7, "11:50:00"), received(8, "12:00:00")].concat(), 0);
    let controller = Daemon::controller("127.0.0.1:0");
    let _agent = Daemon::agent(&controller.url(), folder.path(), "--backend inotify");
    eventually("the recent blocks", || blocks(&controller, "") == ["blk_6", "blk_7", "blk_8"]);
    assert_eq!(blocks(&controller, "--since 5m"), ["blk_8"]);

    for (old, new) in [(".log.2", ".log.3"), (".log.1", ".log.2"), (".log", ".log.1"), ("-1.log", "-2.log")] {
        fs::rename(path(old), path(new)).unwrap();
    }
    File::options().append(true).open(path("-2.log")).unwrap().write_all(received(9, "23:00:00").as_bytes()).unwrap();
    write_log(&path(".log"), &received(10, "12:00:01"), 0);
    eventually("the new blocks", || blocks(&controller, "").len() >= 5);
    assert_eq!(blocks(&controller, "--since 5m"), ["blk_8", "blk_9", "blk_10"]);
    assert_eq!(blocks(&controller, "").len(), 5);
}

#[test]
fn a_host_is_degraded_while_a_log_is_a_link_to_an_unwatched_file() {
    let [folder, disk] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for place in [folder.path(), disk.path()] {
        fs::write(place.join("real.log"), "").unwrap();
    }
    symlink("real.log", folder.path().join("current.log")).unwrap();
    symlink(disk.path().join("real.log"), folder.path().join("datanode.log")).unwrap();
    let controller = Daemon::controller("127.0.0.1:0");
    let _agent = Daemon::agent(&controller.url(), folder.path(), "--backend inotify");
    eventually("the link", || controller.status()["health"] == "degraded" && controller.status()["bad_files"] == 1);
    assert!(controller.status()["last_problem"].as_str().unwrap().contains("datanode.log: a link to"));
    fs::remove_file(folder.path().join("datanode.log")).unwrap();
    eventually("its removal", || controller.status()["health"] == "ok");
}

#[test]
fn a_host_is_degraded_while_one_of_its_folders_is_gone() {
    let [first, disk] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let second = disk.path().join("local");
    fs::create_dir(&second).unwrap();
    let controller = Daemon::controller("127.0.0.1:0");
    let agent =
        Daemon::agent(&controller.url(), first.path(), &format!("--backend inotify --watch {}", second.display()));
    eventually("the first scan", || agent.metric("hadoopwatch_agent_rescans_total") == Some(1));
    fs::remove_dir(&second).unwrap();
    eventually("the loss", || controller.status()["health"] == "degraded");
    assert!(controller.status()["last_problem"].as_str().unwrap().contains("local: has gone"));
    write_index(&second, 0, &index([5]));
    eventually("its return", || controller.status()["health"] == "ok" && controller.ask("flows").len() == 1);
}

#[test]
fn more_indexes_at_rest_than_the_journal_holds_all_arrive_after_one_scan() {
    const MAPS: usize = 150;
    let folder = tempfile::tempdir().unwrap();
    // Each size takes five bytes in an event, so these are one and a half journals.
    let content = index(vec![1 << 30; 16_000]);
    for map in 0..MAPS {
        write_index(folder.path(), map, &content);
    }
    let controller = Daemon::controller("127.0.0.1:0");
    // A stopped controller stands for a slow one. An agent that did not wait would be through all the files by then.
    controller.signal(rustix::process::Signal::STOP);
    let agent = Daemon::agent(&controller.url(), folder.path(), "--backend inotify --cpu-budget 100");
    eventually("half a journal", || agent.metric("hadoopwatch_agent_events_total") > Some(50));
    std::thread::sleep(Duration::from_secs(2));
    controller.signal(rustix::process::Signal::CONT);
    eventually("every map", || controller.ask("skew").first().is_some_and(|row| row["maps_seen"] == MAPS));
    eventually("the scan's end", || agent.metric("hadoopwatch_agent_rescans_total") == Some(1));
    assert_eq!(agent.metric(r#"hadoopwatch_agent_problems_total{stage="journal"}"#), Some(0));
}

#[test]
fn a_job_that_ended_days_ago_is_dated_so_and_has_no_traffic() {
    let folder = tempfile::tempdir().unwrap();
    for (job, age_s) in [("1_0001", 3 * 86_400), ("1_0002", 0)] {
        let master = [
            format!("TaskAttempt: [attempt_{job}_m_000000_0] using containerId: [container_{job}_01_2 on NM: [w2:1]"),
            format!("Task succeeded with attempt attempt_{job}_m_000000_0"),
            format!("job_{job}Job Transitioned from COMMITTING to SUCCEEDED"),
        ];
        for (container, text) in [(1, master.join("\n")), (2, "Processing split: hdfs://m/in:0+5000".to_owned())] {
            let logs = folder.path().join(format!("application_{job}/container_{job}_01_{container}"));
            fs::create_dir_all(&logs).unwrap();
            write_log(&logs.join("syslog"), &(text + "\n"), age_s);
        }
    }
    let controller = Daemon::controller("127.0.0.1:0");
    let _agent = Daemon::agent(&controller.url(), folder.path(), "--backend inotify");
    eventually("the new job's import", || !controller.ask("flows --job job_1_0002").is_empty());
    assert_eq!(controller.ask("flows").len(), 1);
    let ends: Vec<i64> = controller.ask("jobs").iter().map(|job| job["ended_at_ms"].as_i64().unwrap()).collect();
    assert_eq!((ends[1] - ends[0] + 3_600_000) / 86_400_000, 3);
}

#[test]
fn a_host_is_busy_while_any_applications_container_runs_there() {
    let folder = tempfile::tempdir().unwrap();
    let private = folder.path().join("nmPrivate/application_1_0009/container_e2_1_0009_01_000004");
    fs::create_dir_all(&private).unwrap();
    fs::write(private.join("launch_container.sh"), "").unwrap();
    let pid_file = private.join("container_e2_1_0009_01_000004.pid");
    fs::write(&pid_file, "4242\n").unwrap();
    let controller = Daemon::controller("127.0.0.1:0");
    let _agent = Daemon::agent(&controller.url(), folder.path(), "--backend inotify");
    let row = || controller.ask("drain w").remove(0);
    eventually("the container", || row()["verdict"] == "busy");
    assert_eq!(row()["job"], "application_1_0009");
    fs::remove_file(pid_file).unwrap();
    eventually("the container's end", || row()["verdict"] == "safe");
}

#[test]
fn a_host_is_degraded_while_its_data_nodes_log_grows_and_yields_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("hadoop-hdfs-datanode-w1.log");
    let reworded = "2024-03-09 08:00:00,000 INFO a.DataNode: Receiving replica blk_7_1001 from /10.0.0.1\n";
    write_log(&log, &reworded.repeat(1200), 0);
    let controller = Daemon::controller("127.0.0.1:0");
    let _agent = Daemon::agent(&controller.url(), folder.path(), "--backend inotify");
    let has = |field: &str, words: &str| controller.status()[field].to_string().contains(words);
    eventually("the advice", || has("health", "degraded") && has("last_problem", "hadoop-hdfs-datanode-w1.log"));
    File::options().append(true).open(log).unwrap().write_all(received(1, "08:00:01").as_bytes()).unwrap();
    eventually("the host to be well again", || has("health", "ok"));
}

#[test]
fn an_old_jobs_outputs_are_no_recent_traffic_and_a_killed_masters_log_is_no_running_job() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("nmPrivate")).unwrap();
    let placement = |job: &str| {
        format!("TaskAttempt: [attempt_{job}_r_000000_0] using containerId: [container_{job}_01_2 on NM: [w2:1]\n")
    };
    let ended = placement("1_0001") + "job_1_0001Job Transitioned from COMMITTING to SUCCEEDED\n";
    for (job, text, age_s) in [("1_0001", ended, 3000), ("1_0002", placement("1_0002"), 86_400)] {
        let logs = folder.path().join(format!("logs/application_{job}/container_{job}_01_1"));
        fs::create_dir_all(&logs).unwrap();
        write_log(&logs.join("syslog"), &text, age_s);
    }
    write_index(folder.path(), 0, &index([7000]));
    let controller = Daemon::controller("127.0.0.1:0");
    let _agent = Daemon::agent(&controller.url(), folder.path(), "--backend inotify");
    let count = |options: &str| controller.ask(&format!("flows --kind shuffle --state done {options}")).len();
    eventually("the old shuffle", || count("--since 2h") == 1 && controller.status()["health"] == "ok");
    assert_eq!(count("--since 5m"), 0);
    assert_eq!(controller.ask("jobs").len(), 1);
}

#[test]
fn a_file_that_a_node_manager_is_slow_to_download_is_not_blamed() {
    let folder = tempfile::tempdir().unwrap();
    let root = Root::open(folder.path()).unwrap();
    let mut blamed = Vec::new();
    let mut observer = Observer::new(|_, fact| {
        if let Fact::Problem(problem) = fact {
            blamed.push(problem.place);
        }
    });
    for name in ["10", "11_tmp"] {
        let place = root.place(format!("application_1_0001/filecache/{name}/job.xml"));
        write(place.path().to_owned(), "<configuration>");
        observer.handle(Activity { place, time_us: 0, what: What::Published });
    }
    for _ in 0..10 {
        observer.tick(0);
    }
    drop(observer);
    assert!(matches!(&blamed[..], [place] if place.ends_with("/10/job.xml")), "{blamed:?}");
}
