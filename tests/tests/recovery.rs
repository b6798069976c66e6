//! The real daemons through restarts, stalls, losses and pauses. The jobs are synthetic.

#![cfg(test)]

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use hadoopwatch_proto::MAX_PARTITIONS;
use hadoopwatch_tests::daemons::{Daemon, eventually};
use hadoopwatch_tests::synthetic::{PLACEMENT, index, sink, write, write_index};
use rustix::process::Signal;
use serde_json::Value;

fn place_reducer(folder: &Path) {
    write(folder.join("application_1_0001/container_1/syslog"), PLACEMENT);
}

fn forecast_bytes(controller: &Daemon) -> Value {
    controller.ask("matrix").first().map(|row| row["forecast_bytes"].clone()).unwrap_or_default()
}

#[test]
#[ignore = "needs root"]
fn a_rescan_repairs_an_overflow_and_a_new_controller_gets_the_deleted_files_facts() {
    let (folder, index) = (tempfile::tempdir().unwrap(), index([10; 4]));
    let controller = Daemon::controller("127.0.0.1:0");
    let agent = Daemon::agent(&controller.url(), folder.path(), "--backend ebpf --ring-kib 4");
    write_index(folder.path(), 0, &index);
    eventually("the first index", || controller.ask("flows").len() == 4);

    agent.signal(Signal::STOP);
    (1..200).for_each(|map| drop(write_index(folder.path(), map, &index)));
    agent.signal(Signal::CONT);
    eventually("the rescan", || controller.ask("flows").len() == 800);
    eventually("the loss to be shown", || controller.status()["lost"].as_u64() > Some(0));
    eventually("the repair to be shown", || controller.status()["health"] == "ok");

    let (flows, address) = (controller.ask("flows"), controller.address("listening on"));
    fs::remove_dir_all(folder.path().join("output")).unwrap();
    drop(controller);
    let controller = Daemon::controller(&address);
    eventually("the agent to send all again", || controller.ask("flows") == flows);
}

#[test]
fn a_stalled_controller_holds_up_no_other_and_gets_what_left_the_journal_from_the_files() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [(); 2].map(|()| Daemon::controller("127.0.0.1:0"));
    let options = format!("--backend inotify --cpu-budget 100 --controller {}", second.url());
    first.signal(Signal::STOP);
    let agent = Daemon::agent(&first.url(), folder.path(), &options);
    place_reducer(folder.path());
    write_index(folder.path(), 0, &index([77]));
    eventually("the second controller", || forecast_bytes(&second) == 77);

    // Each is over gRPC's usual limit, and together they push all else out of the journal.
    let widest = index(std::iter::repeat_n(1 << 30, MAX_PARTITIONS));
    for map in [1, 2] {
        let path = write(folder.path().join(format!("attempt_1_0002_m_00000{map}_0/file.out.index")), &widest);
        eventually("a wide index", || {
            second.ask("skew --job job_1_0002").first().is_some_and(|row| row["maps_seen"] == map)
        });
        fs::remove_file(path).unwrap();
    }
    first.signal(Signal::CONT);
    eventually("the first controller", || {
        first.ask("matrix --job job_1_0001").first().is_some_and(|row| row["forecast_bytes"] == 77)
    });
    assert!(agent.metric("hadoopwatch_agent_rescans_total") > Some(1));
}

/// Passes connections on to `target`. Once that has changed, an earlier connection stays open and carries nothing.
fn proxy(target: Arc<Mutex<String>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut held = Vec::new();
        for near in listener.incoming().flatten() {
            let address = target.lock().unwrap().clone();
            let far = TcpStream::connect(&address).unwrap();
            for (from, to) in [(&near, &far), (&far, &near)] {
                let [mut from, mut to] = [from, to].map(|end| end.try_clone().unwrap());
                let (target, address, mut chunk) = (Arc::clone(&target), address.clone(), [0; 4096]);
                thread::spawn(move || {
                    while let Ok(length @ 1..) = from.read(&mut chunk)
                        && *target.lock().unwrap() == address
                        && to.write_all(&chunk[..length]).is_ok()
                    {}
                });
            }
            held.push((near, far));
        }
    });
    url
}

#[test]
fn a_half_open_stream_is_found_and_an_empty_controller_is_filled() {
    let (folder, old) = (tempfile::tempdir().unwrap(), Daemon::controller("127.0.0.1:0"));
    let target = Arc::new(Mutex::new(old.address("listening on")));
    let _agent = Daemon::agent(&proxy(Arc::clone(&target)), folder.path(), "--backend inotify");
    place_reducer(folder.path());
    write_index(folder.path(), 0, &index([100]));
    eventually("the first index", || forecast_bytes(&old) == 100);

    let new = Daemon::controller("127.0.0.1:0");
    *target.lock().unwrap() = new.address("listening on");
    write_index(folder.path(), 1, &index([20]));
    eventually("both indexes", || forecast_bytes(&new) == 120);
}

#[test]
#[ignore = "needs root"]
fn a_killed_agent_doubles_nothing_and_a_transfer_that_it_saw_in_part_is_shown_as_missed() {
    let (folder, controller) = (tempfile::tempdir().unwrap(), Daemon::controller("127.0.0.1:0"));
    let start = || Daemon::agent(&controller.url(), folder.path(), "--backend ebpf");
    let (agent, socket) = (start(), sink("127.0.0.1").0);
    place_reducer(folder.path());
    let outputs =
        [0, 1, 2].map(|map| write(write_index(folder.path(), map, &index([100])).with_extension(""), [0; 100]));
    let send = |map: usize, mut offset, bytes| {
        rustix::fs::sendfile(&socket, File::open(&outputs[map]).unwrap(), Some(&mut offset), bytes).unwrap();
    };
    let observed = || controller.ask("flows").iter().map(|flow| flow["observed_bytes"].as_u64()).collect::<Vec<_>>();
    send(0, 0, 100);
    send(1, 0, 40);
    eventually("the first transfers", || observed() == [Some(100), Some(40), Some(0)]);

    drop(agent);
    send(1, 40, 60);
    send(2, 0, 100);
    let log = folder.path().join("application_1_0001/container_1/syslog");
    fs::rename(&log, log.with_extension("1")).unwrap();
    write(log, "attempt_1_0001_r_000000_0 TaskAttempt Transitioned from RUNNING to SUCCEEDED\n");
    let _agent = start();
    eventually("the reducer's end", || observed() == [Some(100), None, None]);
    let flows = controller.ask("flows");
    assert!(
        flows.iter().all(|flow| flow["state"] == "done")
            && flows[1..].iter().all(|flow| flow["remark"] == "unobserved")
    );
    assert_eq!(forecast_bytes(&controller), 300);
}

#[test]
#[ignore = "needs root"]
fn a_pause_leaves_nothing_in_the_kernel_outlasts_the_controller_and_loses_no_forecast() {
    let (folder, controller) = (tempfile::tempdir().unwrap(), Daemon::controller("127.0.0.1:0"));
    let agent = Daemon::agent(&controller.url(), folder.path(), "--backend ebpf");
    let in_kernel = || ["prog_id", "map_id"].map(|field| agent.descriptors(field).len());
    eventually("the agent", || controller.status()["health"] == "ok");
    let attached = in_kernel();
    assert_eq!(controller.ask("pause")[0]["agents"], 1);
    eventually("the pause", || controller.status()["health"] == "paused");
    assert_eq!((in_kernel(), controller.tell("status").status.code()), ([0, 0], Some(3)));

    place_reducer(folder.path());
    write_index(folder.path(), 0, &index([100]));
    let address = controller.address("listening on");
    drop(controller);
    let controller = Daemon::controller(&address);
    eventually("the agent to say so again", || controller.status()["health"] == "paused");
    assert!(controller.ask("flows").is_empty());
    controller.ask("resume");
    eventually("what was written meanwhile", || forecast_bytes(&controller) == 100);
    write_index(folder.path(), 1, &index([20]));
    eventually("the probes", || forecast_bytes(&controller) == 120 && controller.status()["health"] == "ok");
    assert!(in_kernel() == attached && attached[0] > 0);
}

#[test]
#[ignore = "needs root"]
fn a_flooded_log_starves_nothing_and_an_agent_over_its_budget_detaches_and_says_so() {
    for (budget, health) in [("100", "ok"), ("0.5", "paused")] {
        let (folder, controller) = (tempfile::tempdir().unwrap(), Daemon::controller("127.0.0.1:0"));
        let agent = Daemon::agent(&controller.url(), folder.path(), &format!("--backend ebpf --cpu-budget {budget}"));
        eventually("the agent", || agent.metric("hadoopwatch_agent_rescans_total") == Some(1));
        // Its last line would place a reducer, and so shows whether the agent has got there.
        write(folder.path().join("flood.log"), "Nothing of interest here\n".repeat(4_000_000) + PLACEMENT);
        write_index(folder.path(), 0, &index([100]));
        if health == "ok" {
            let mut flows = Vec::new();
            eventually("the index", || {
                flows = controller.ask("flows");
                !flows.is_empty()
            });
            assert!(flows[0]["dst_host"].is_null(), "the index waited for the whole log");
        }
        eventually(health, || controller.status()["health"] == health);
        let names_budget = controller.status()["advice"].as_str().is_some_and(|advice| advice.contains("--cpu-budget"));
        assert_eq!([names_budget, agent.descriptors("prog_id").is_empty()], [health == "paused"; 2]);
    }
}

#[test]
#[ignore = "needs root"]
fn a_watched_folder_that_is_replaced_again_and_again_leaves_nothing_held() {
    for backend in ["ebpf", "inotify"] {
        let (home, controller) = (tempfile::tempdir().unwrap(), Daemon::controller("127.0.0.1:0"));
        let folder = home.path().join("watched");
        fs::create_dir(&folder).unwrap();
        let agent = Daemon::agent(&controller.url(), &folder, &format!("--backend {backend}"));
        for map in 0..3 {
            fs::rename(&folder, home.path().join(format!("old{map}"))).unwrap();
            write_index(&folder, map, &index([100]));
            eventually("the new folder's index", || controller.ask("flows").len() == map + 1);
        }
        let held = fs::read_dir(agent.proc("fd")).unwrap().filter_map(|link| fs::read_link(link.ok()?.path()).ok());
        assert_eq!(held.filter(|path| path.starts_with(&home)).collect::<Vec<_>>(), [folder], "{backend}");
    }
}
