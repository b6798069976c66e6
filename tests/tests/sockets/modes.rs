//! Counting can be off, paused, without eBPF, or overwhelmed, and the heartbeat says which.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use hadoopwatch_proto::{Counting, Fact};
use hadoopwatch_tests::daemons::{Daemon, binary, eventually};
use hadoopwatch_tests::isolation::isolated;
use hadoopwatch_tests::neighbour::{FAR, NEAR};
use hadoopwatch_tests::seccomp::{self, When};
use hadoopwatch_tests::synthetic::{index, write_index};
use rustix::io::Errno;
use rustix::process::Signal;
use xtask::shell::Run;

use crate::{Carried, Pair, Rig, await_look, metric, port_of, stop};

fn counting(rig: &Rig) -> Option<Counting> {
    rig.collector.heartbeat()?.counting
}

#[test]
#[ignore = "needs root"]
fn it_is_on_by_default_and_a_flag_or_the_configuration_turns_it_off() {
    isolated(|| {
        let rig = Rig::new();
        let check = |options: &[&str]| {
            let mut check = Command::new(binary("hadoopwatch-agent"));
            check.args(["check", "--watch"]).arg(rig.folder.path()).args(options).text().unwrap()
        };
        let configuration = rig.folder.path().join("agent.toml");
        std::fs::write(&configuration, "sockets = false").unwrap();
        assert!(check(&[]).contains("ok      a connection's bytes"));
        assert!(!check(&["--config", configuration.to_str().unwrap()]).contains("connection"));

        let agent = rig.launch("--sockets=false --backend ebpf");
        let listener = rig.far_listener();
        Pair::to(&listener).exchange(100_000, 100_000);
        let beats = || rig.collector.facts().iter().filter(|fact| matches!(fact, Fact::Heartbeat(_))).count();
        eventually("three heartbeats", || beats() >= 3);
        stop(agent);
        assert_eq!((counting(&rig), rig.collector.sums()), (None, Vec::new()));
    });
}

#[test]
#[ignore = "needs root"]
fn without_ebpf_the_connections_that_a_look_finds_are_counted() {
    isolated(|| {
        let rig = Rig::new();
        let outside = rig.far.run(|| TcpListener::bind((FAR, 7000)).unwrap());
        let inside = TcpListener::bind(("::", 7001)).unwrap();
        let old = Pair::to(&outside);
        old.exchange(5, 5);
        let agent = rig.agent("inotify");
        let outgoing = Pair::to(&outside);
        let incoming = Pair::of(rig.far.run(|| TcpStream::connect((NEAR, 7001)).unwrap()), &inside);
        for pair in [&old, &outgoing, &incoming] {
            pair.exchange(200_000, 30_000);
        }
        rig.expect(7000, 400_000, 60_000);
        rig.expect(7001, 30_000, 200_000);
        drop((old, outgoing, incoming));
        await_look(&agent);
        await_look(&agent);
        assert!(agent.descriptors("prog_id").is_empty());
        stop(agent);

        assert_eq!(rig.carried(7000), Carried { sent: 400_000, received: 60_000 });
        assert!(rig.sums(7001).iter().all(|sum| sum.is_server && sum.user.as_deref() == Some("root")));
        assert_eq!(counting(&rig), Some(Counting { sees_closes: false, lost: 0 }));
    });
}

#[test]
#[ignore = "needs root"]
fn a_paused_agent_counts_nothing_and_leaves_nothing_in_the_kernel() {
    isolated(|| {
        let rig = Rig::new();
        let agent = rig.agent("ebpf");
        let listener = rig.far_listener();
        let pair = Pair::to(&listener);
        pair.exchange(100, 10);
        rig.expect(port_of(&listener), 100, 10);
        rig.collector.set_paused(true);
        eventually("the pause", || agent.descriptors("map_id").is_empty() && counting(&rig).is_none());
        pair.exchange(70_000, 70_000);
        rig.collector.set_paused(false);
        eventually("counting", || counting(&rig).is_some_and(|counting| counting.sees_closes));
        pair.exchange(2000, 200);
        stop(agent);
        assert_eq!(rig.carried(port_of(&listener)), Carried { sent: 2100, received: 210 });
    });
}

#[test]
#[ignore = "needs root"]
fn what_does_not_fit_the_ring_is_counted_as_lost() {
    const CONNECTIONS: u64 = 5000;
    isolated(|| {
        let rig = Rig::new();
        let agent = rig.agent("ebpf");
        let listener = rig.far_listener();
        agent.signal(Signal::STOP);
        for _ in 0..CONNECTIONS {
            let pair = Pair::to(&listener);
            (&pair.client).write_all(&[7]).unwrap();
            (&pair.server).read_exact(&mut [0]).unwrap();
        }
        agent.signal(Signal::CONT);
        eventually("the losses", || metric(&agent, "socket_losses_total") > 0);
        stop(agent);

        let counted = rig.carried(port_of(&listener)).sent;
        assert!(counted > 0 && counted < CONNECTIONS, "{counted}");
        assert!(counted + counting(&rig).unwrap().lost >= CONNECTIONS);
    });
}

#[test]
#[ignore = "needs root"]
fn the_real_controller_takes_a_stopping_agents_last_report() {
    isolated(|| {
        let rig = Rig::new();
        let recording = rig.folder.path().join("recording.jsonl");
        let options = ["serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--record"];
        let controller = Daemon::of(Command::new(binary("hadoopwatch")).args(options).arg(&recording));
        let agent = Daemon::agent(&controller.url(), rig.folder.path(), "--sockets --backend ebpf");
        eventually("counting", || metric(&agent, "counting_sockets") == 1 && metric(&agent, "connected") == 1);
        let pair = Pair::to(&rig.far_listener());
        pair.exchange(12_345, 1);
        stop(agent);
        eventually("the report", || std::fs::read_to_string(&recording).unwrap().contains(r#""sent_bytes":12345"#));
    });
}

/// Gives the causes of the problems that the agent has named in counting sockets.
fn problems(rig: &Rig) -> Vec<String> {
    let mut causes = Vec::new();
    for fact in rig.collector.facts() {
        if let Fact::Problem(problem) = fact
            && problem.stage == "sockets"
        {
            causes.push(problem.cause);
        }
    }
    causes
}

#[test]
#[ignore = "needs root"]
fn without_sock_diag_the_problem_is_named_and_the_files_are_still_watched() {
    const SOCKET: u32 = if cfg!(target_arch = "x86_64") { 41 } else { 198 };
    const NETLINK_SOCK_DIAG: u32 = 4;
    isolated(|| {
        let rig = Rig::new();
        let protocol = When::ArgumentIs { index: 2, value: NETLINK_SOCK_DIAG };
        seccomp::refuse(&[When::NumberIs(SOCKET), protocol], Errno::AFNOSUPPORT);
        let agent = rig.launch("--sockets --backend ebpf");
        eventually("the problem", || !problems(&rig).is_empty());
        write_index(rig.folder.path(), 0, &index([5]));
        eventually("the index", || rig.collector.facts().iter().any(|fact| matches!(fact, Fact::Output(_))));
        stop(agent);
        assert!(problems(&rig)[0].starts_with("not counted: cannot open a sock_diag socket"));
        assert_eq!(counting(&rig), None);

        let mut check = Command::new(binary("hadoopwatch-agent"));
        let output = check.args(["check", "--watch"]).arg(rig.folder.path()).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(printed.contains("ok      the probes are attached") && !output.status.success());
        assert!(printed.contains("bad     TCP connections cannot be counted in full: cannot open a sock_diag"));
    });
}

#[test]
#[ignore = "needs root"]
fn if_only_the_socket_probes_are_refused_counting_goes_on_without_them() {
    const BPF: u32 = if cfg!(target_arch = "x86_64") { 321 } else { 280 };
    const BPF_RAW_TRACEPOINT_OPEN: u32 = 17;
    isolated(|| {
        let rig = Rig::new();
        let command = When::ArgumentIs { index: 0, value: BPF_RAW_TRACEPOINT_OPEN };
        seccomp::refuse(&[When::NumberIs(BPF), command], Errno::PERM);
        let _agent = rig.launch("--sockets --backend ebpf");
        eventually("counting", || counting(&rig) == Some(Counting { sees_closes: false, lost: 0 }));
        let listener = rig.far_listener();
        let pair = Pair::to(&listener);
        pair.exchange(500, 50);
        rig.expect(port_of(&listener), 500, 50);
        assert!(problems(&rig)[0].contains("cannot attach to inet_sock_set_state"));
    });
}
