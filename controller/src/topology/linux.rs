//! The static rules that make a Linux switch or host honour our marks, as a shell script.
//!
//! The script only adds. `tc` refuses it on a device that has another program's root qdisc.

use std::collections::HashSet;
use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};

use super::{Codes, Devices, Leaf, Topology};

/// Tells our qdisc from any other. Routing tables, their rules and packet marks count up from it too.
const HANDLE: u32 = 4857;
/// Shares of a link that are guaranteed: to unmarked traffic, as in the paper, and to each class, so that no
/// connection is starved into a timeout.
const UNMARKED_SHARE: f64 = 0.05;
const CLASS_SHARE: f64 = 0.02;
const QUEUE_SECONDS: f64 = 0.01;
/// Room for the largest packet that segmentation offload makes.
const LEAST_QUEUE_BYTES: f64 = 72e3;

pub struct Script {
    pub apply: String,
    pub undo: String,
    devices: HashSet<String>,
}

/// `device` is a host's. A switch's devices are in the topology.
pub fn script(topology: &Topology, codes: &Codes, name: &str, device: Option<&str>) -> Result<Script> {
    let (apply, undo) = ("#!/bin/sh\nset -e\n".to_owned(), "#!/bin/sh\n".to_owned());
    let mut script = Script { apply, undo, devices: HashSet::new() };
    // A qdisc holds its link to the rate that it is given, so no rate is ever guessed.
    let uplink_rate = |leaf: &Leaf| leaf.uplink_rate.with_context(|| format!("{:?} has no uplink-mbps", leaf.name));
    let host_rate = |host: &str, own: Option<f64>| {
        own.or(topology.host_rate).with_context(|| format!("{host:?} has no rate; give host-mbps or --port-rate"))
    };
    if let Some(device) = device {
        let listed = topology.leaves.iter().find_map(|leaf| leaf.hosts.get(&name.to_lowercase()));
        ensure!(listed.is_some() || topology.leaves.is_empty(), "the topology has no host named {name:?}");
        script.queues(device, host_rate(name, listed.copied().flatten())?, codes)?;
    } else if let Some(leaf) = topology.leaves.iter().find(|leaf| leaf.name == name) {
        ensure!(
            !topology.spines.is_empty() || topology.leaves.len() == 1,
            "the topology does not say where the uplinks of {name:?} lead; give the switch above it as a [[spine]]"
        );
        for (host, rate) in &leaf.hosts {
            script.queues(towards(&leaf.devices, host), host_rate(host, *rate)?, codes)?;
        }
        for spine in &topology.spines {
            script.queues(towards(&leaf.devices, &spine.name), uplink_rate(leaf)?, codes)?;
        }
        if codes.pins_spines() {
            script.routes(topology, leaf, codes)?;
        }
    } else if let Some(spine) = topology.spines.iter().find(|spine| spine.name == name) {
        for leaf in &topology.leaves {
            script.queues(towards(&spine.devices, &leaf.name), uplink_rate(leaf)?, codes)?;
        }
    } else {
        bail!("the topology has no switch named {name:?}; for a host, give its --device");
    }
    Ok(script)
}

fn towards<'a>(devices: &'a Devices, neighbour: &'a str) -> &'a str {
    devices.iter().find(|(name, _)| name.eq_ignore_ascii_case(neighbour)).map_or(neighbour, |(_, device)| device)
}

impl Script {
    fn queues(&mut self, device: &str, rate: f64, codes: &Codes) -> Result<()> {
        let is_plain = device.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
        ensure!(
            is_plain && (1..16).contains(&device.len()),
            "{device:?} is no device's name; a switch's are given under `devices` in the topology"
        );
        ensure!(self.devices.insert(device.to_owned()), "`devices` has {device:?} towards two neighbours");
        let (on, bits) = (format!("dev {device} parent {HANDLE}:"), rate * 8.0);
        let queue_bytes = (rate * QUEUE_SECONDS).max(LEAST_QUEUE_BYTES);
        // A millisecond's worth lets a fast link keep its rate between timer ticks.
        let burst = format!("burst {0:.0} cburst {0:.0} quantum 1514", (rate / 1e3).max(3e3));
        writeln!(self.apply, "\ntc qdisc add dev {device} root handle {HANDLE}: htb default 10")?;
        writeln!(self.apply, "tc class add {on} classid {HANDLE}:1 htb rate {bits:.0}bit {burst}")?;
        for class in 0..=codes.classes() {
            let least = bits * if class == 0 { UNMARKED_SHARE } else { CLASS_SHARE };
            let rates = format!("rate {least:.0}bit ceil {bits:.0}bit {burst}");
            writeln!(self.apply, "tc class add {on}1 classid {HANDLE}:1{class} htb prio {class} {rates}")?;
            writeln!(self.apply, "tc qdisc add {on}1{class} bfifo limit {queue_bytes:.0}")?;
        }
        for (value, class, _) in codes.all() {
            for (order, protocol, field) in [(1, "ip", "ip dsfield"), (2, "ipv6", "ip6 priority")] {
                let matcher = format!("protocol {protocol} prio {order} u32 match {field} {:#04x} 0xfc", value << 2);
                writeln!(self.apply, "tc filter add {on} {matcher} flowid {HANDLE}:1{class}")?;
            }
        }
        Ok(writeln!(self.undo, "tc qdisc del dev {device} root handle {HANDLE}:")?)
    }

    /// Only a packet that would take some uplink is moved. While an uplink has no carrier its route is passed over,
    /// and its packets take the usual ones.
    fn routes(&mut self, topology: &Topology, leaf: &Leaf, codes: &Codes) -> Result<()> {
        let uplinks: Vec<&str> = topology.spines.iter().map(|spine| towards(&leaf.devices, &spine.name)).collect();
        let mut marking = String::new();
        writeln!(self.apply)?;
        for ((at, spine), table) in topology.spines.iter().enumerate().zip(HANDLE..) {
            let via = leaf.via.get(&spine.name).filter(|via| !via.is_empty());
            let via = via.with_context(|| format!("leaf {:?} has no `via` for {:?}", leaf.name, spine.name))?;
            let values = codes.all().filter(|(.., of)| *of == at).map(|(value, ..)| value.to_string());
            let values = values.collect::<Vec<_>>().join(", ");
            for address in via {
                let (ip, header) = if address.is_ipv4() { ("ip -4", "ip") } else { ("ip -6", "ip6") };
                let route = format!("default via {address} dev {} table {table}", uplinks[at]);
                let rule = format!("priority {table} fwmark {table} table {table}");
                let family = if address.is_ipv4() { "ipv4" } else { "ipv6" };
                let setting = format!("/proc/sys/net/{family}/conf/{}/ignore_routes_with_linkdown", uplinks[at]);
                writeln!(self.apply, "echo 1 >{setting}")?;
                writeln!(self.apply, "{ip} route add {route}\n{ip} rule add {rule}")?;
                writeln!(self.undo, "{ip} rule del {rule}\n{ip} route del {route}")?;
                let leaving = format!("meta mark 0 fib daddr oifname {{ \"{}\" }}", uplinks.join("\", \""));
                writeln!(marking, "    {header} dscp {{ {values} }} {leaving} meta mark set {table}")?;
            }
        }
        let chain = format!("  chain spines {{\n    type filter hook prerouting priority mangle\n{marking}  }}");
        writeln!(self.apply, "nft -f - <<'END'\ntable inet hadoopwatch {{\n{chain}\n}}\nEND")?;
        Ok(writeln!(self.undo, "nft delete table inet hadoopwatch")?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::DscpOptions;

    fn refusal(topology: &str, name: &str, device: Option<&str>) -> String {
        let topology = Topology::parse(topology).unwrap();
        let codes = DscpOptions { dscp: vec![8], pin_spines: false }.codes(&topology).unwrap().unwrap();
        script(&topology, &codes, name, device).err().unwrap().to_string()
    }

    #[test]
    fn a_name_from_the_file_never_reaches_the_shell_as_code() {
        for host in ["a;b", "$(b)", "a b", "", "a-name-that-is-too-long"] {
            let topology = format!("host-mbps = 1\nleaf = [{{name='l', hosts=['{host}']}}]");
            assert!(refusal(&topology, "l", None).contains("no device's name"));
        }
    }

    #[test]
    fn nothing_is_guessed() {
        let twice = "host-mbps = 1\nleaf = [{name='l', hosts=['a', 'b'], devices={a='b'}}]";
        for (topology, name, device, words) in [
            ("a /r", "a", Some("eth0"), "has no rate"),
            ("a /r", "/r", None, "has no rate"),
            ("a /r\nb /s", "/r", None, "[[spine]]"),
            (twice, "typo", Some("eth0"), "no host named"),
            (twice, "l", None, "two neighbours"),
        ] {
            assert!(refusal(topology, name, device).contains(words), "{words}");
        }
    }
}
