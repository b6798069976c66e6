//! A live Hadoop job under the optimizer, captured at the hosts and on the spines.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use hadoopwatch_tests::packets::Packet;
use xtask::lab::fabric::{MASTER, WORKERS};
use xtask::lab::{Lab, Plan, Side};
use xtask::shell::Run;
use xtask::workload::{HOST_MBPS, MIX_SETTINGS, Mix, UPLINK_MBPS};

const SHUFFLE_PORT: u16 = 13562;
const DATA_PORT: u16 = 9866;
/// Longer than the headers that go before a partition.
const DATA_BYTES: usize = 1000;

#[test]
#[ignore = "needs root and Java"]
fn a_shuffle_has_its_class_from_its_start_and_takes_the_spine_that_was_chosen() {
    let settings = MIX_SETTINGS.into_iter().chain(["mapreduce.job.reduce.slowstart.completedmaps=1"]);
    let plan = Plan { settings: settings.map(Into::into).collect(), is_marking: true, ..Plan::default() };
    let mut lab = Lab::start(&plan).unwrap();
    lab.run_job("TeraGen", &Mix::prepare(20), |_, _| Ok(())).unwrap();
    lab.steer((HOST_MBPS, UPLINK_MBPS), "--optimizer on").unwrap();
    let taps = ["spine1", "spine2"].map(|spine| {
        let mut tcpdump = lab.inside(spine, "tcpdump");
        tcpdump.args(["-U", "-Z", "root", "-i", "leaf1", "-w", &format!("/run/lab/nodes/master/{spine}.pcap")]);
        tcpdump.stderr(Stdio::null()).spawn().unwrap()
    });
    lab.start_capture(Side::Sender).unwrap();
    let pin = |lab: &mut Lab, maps_done| {
        let jobs = lab.ask("jobs", None)?;
        let running = jobs.iter().filter(|job| job["state"] == "running" && maps_done == 0);
        running.into_iter().try_for_each(|job| {
            let line = format!("hadoopwatch pin {} 3", job["job"]);
            lab.on(MASTER, "sh").feed(&line).map(drop)
        })
    };
    lab.run_job("TeraSort", &Mix::job(20), pin).unwrap();
    let sent: Vec<Packet> = lab.stop_capture().unwrap().iter().flat_map(|path| Packet::all_in(path)).collect();

    // The third class is DSCP 5 on the first spine and 6 on the second.
    let mut firsts = BTreeMap::new();
    for packet in sent.iter().filter(|packet| packet.from.port() == SHUFFLE_PORT && packet.payload > DATA_BYTES) {
        firsts.entry((packet.from, packet.to)).or_insert(packet.dscp);
    }
    assert!(firsts.len() >= WORKERS.len() && firsts.values().all(|dscp| [5, 6].contains(dscp)), "{firsts:?}");
    // Linux answers a packet for a closed socket with a reset that has the same DSCP.
    let marked = |packet: &&Packet| packet.dscp != 0 && !packet.is_reset;
    let marked: BTreeSet<_> = sent.iter().filter(marked).map(|packet| (packet.from, packet.to)).collect();
    for (from, to) in marked {
        let has_data = |packet: &Packet| (packet.from, packet.to) == (from, to) && packet.payload > DATA_BYTES;
        let is_an_export = to.port() == DATA_PORT && sent.iter().any(has_data);
        assert!(is_an_export || [SHUFFLE_PORT, DATA_PORT].contains(&from.port()), "{from} to {to}");
    }
    for (spine, dscp) in [("spine1", 5), ("spine2", 6)] {
        let carried = Packet::all_in(&lab.file(MASTER, &format!("{spine}.pcap")));
        assert_eq!(carried.iter().map(|packet| packet.dscp).collect::<BTreeSet<_>>(), [0, dscp].into(), "{spine}");
    }
    drop(lab);
    for mut tap in taps {
        tap.wait().unwrap();
    }
}
