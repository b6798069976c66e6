//! A topology file, which is our TOML or a host-to-rack table. docs/optimizer.md describes both.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::{Devices, Leaf, Spine, Topology, table};

const MAX_SPINES: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    host_mbps: Option<Mbps>,
    uplink_mbps: Option<Mbps>,
    round_trip_us: Option<u32>,
    spine: Vec<Spine>,
    #[serde(alias = "rack", alias = "zone")]
    leaf: Vec<LeafTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct LeafTable {
    name: String,
    hosts: Vec<String>,
    host_mbps: Option<Mbps>,
    uplink_mbps: Option<Mbps>,
    /// Of single hosts.
    #[serde(default)]
    mbps: BTreeMap<String, Mbps>,
    #[serde(default)]
    via: BTreeMap<String, Vec<IpAddr>>,
    #[serde(default)]
    devices: Devices,
}

/// Written in Mb/s, and held in bytes a second.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Mbps(f64);

impl TryFrom<f64> for Mbps {
    type Error = &'static str;

    fn try_from(mbps: f64) -> Result<Self, Self::Error> {
        (0.001..=1e9).contains(&mbps).then_some(Self(mbps * 125e3)).ok_or("expected 0.001 to 1e9 Mb/s")
    }
}

pub(super) fn parse(text: &str) -> Result<Topology> {
    let text = text.trim_start_matches('\u{feff}');
    ensure!(!text.contains('\0'), "it has NUL bytes, as UTF-16 has; save it as UTF-8");
    let Some((_, first)) = table::statements(text).next() else { bail!("it names no host and no rate") };
    let topology = if table::begins_a_table(first) { table::parse(text)? } else { from_toml(toml::from_str(text)?)? };
    let mut switches = HashSet::new();
    for name in topology.leaves.iter().map(|leaf| &leaf.name).chain(topology.spines.iter().map(|spine| &spine.name)) {
        ensure!(switches.insert(name), "two switches are named {name:?}");
    }
    Ok(topology)
}

fn from_toml(file: File) -> Result<Topology> {
    ensure!(file.spine.len() <= MAX_SPINES, "{} spines, and the limit is {MAX_SPINES}", file.spine.len());
    let (mut homes, mut leaves) = (HashMap::new(), Vec::new());
    for LeafTable { name, hosts, host_mbps, uplink_mbps, mbps, via, devices } in file.leaf {
        let mut hosts: BTreeMap<_, _> =
            hosts.iter().map(|host| (host.trim().to_lowercase(), host_mbps.map(|rate| rate.0))).collect();
        let place = format!("leaf {name:?}");
        for host in hosts.keys() {
            table::check_host(host, &place);
            if let Some(other) = homes.insert(host.clone(), name.clone()) {
                bail!("the host {host:?} is on both {other:?} and {name:?}");
            }
        }
        for (host, rate) in mbps {
            let Some(own) = hosts.get_mut(&host.to_lowercase()) else {
                bail!("leaf {name:?}: `mbps` names {host:?}, which is not among its hosts");
            };
            *own = Some(rate.0);
        }
        let is_spine = |other: &String| file.spine.iter().any(|spine| spine.name == *other);
        if let Some(stranger) = via.keys().find(|other| !is_spine(other)) {
            bail!("leaf {name:?}: `via` names {stranger:?}, which is no spine");
        }
        let has_two_alike = |via: &[IpAddr]| via.len() > 2 || via.len() == 2 && via[0].is_ipv4() == via[1].is_ipv4();
        if let Some((spine, _)) = via.iter().find(|(_, via)| has_two_alike(via)) {
            bail!("leaf {name:?}: `via` gives {spine:?} two addresses of one family");
        }
        let is_neighbour = |other: &String| is_spine(other) || hosts.contains_key(&other.to_lowercase());
        if let Some(stranger) = devices.keys().find(|other| !is_neighbour(other)) {
            bail!("leaf {name:?}: `devices` names {stranger:?}, which is neither a spine nor one of its hosts");
        }
        let uplink_rate = uplink_mbps.or(file.uplink_mbps).map(|rate| rate.0);
        leaves.push(Leaf { name, hosts, uplink_rate, via, devices });
    }
    let usual = Topology::default();
    Ok(Topology {
        host_rate: file.host_mbps.map(|rate| rate.0),
        round_trip_seconds: file.round_trip_us.map_or(usual.round_trip_seconds, |micros| f64::from(micros) / 1e6),
        leaves,
        spines: file.spine,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TOML: &str = "host-mbps = 8\n[[spine]]\nname = 's'\n[[rack]]\nname = 'r'\nhosts = ['A', 'b']\n\
                        uplink-mbps = 16\nmbps = { a = 80 }\n";

    #[test]
    fn rates_are_the_nearest_that_is_given() {
        let topology = parse(TOML).unwrap();
        assert_eq!(topology.host_rate, Some(1e6));
        assert_eq!(topology.leaves[0].uplink_rate, Some(2e6));
        assert_eq!(topology.leaves[0].hosts, [("a".into(), Some(1e7)), ("b".into(), None)].into());
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        for clean in [TOML, "a /r1\n10.0.0.2 /r2\nb /r1\n"] {
            let messy = format!("\u{feff}# racks = [ours]\n\n{}", clean.replace(' ', " \t").replace('\n', " # x\n\n"));
            assert_eq!(parse(&messy.replace('\n', "\r\n")).unwrap(), parse(clean).unwrap());
        }
        assert_eq!(parse("a /old\nA /new").unwrap(), parse("a /new").unwrap());
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("a /r1\n\nb\n", "line 3"),
            ("# nothing", "no host"),
            ("host-mbps = 0", "line 1"),
            ("host-mbps = nan", "expected 0.001"),
            ("host-rate = 1", "unknown field `host-rate`"),
            ("leaf = [{name='x', hosts=['a']}, {name='y', hosts=['A']}]", "both \"x\" and \"y\""),
            ("leaf = [{name='x', hosts=[]}, {name='x', hosts=[]}]", "two switches"),
            ("leaf = [{name='x', hosts=[], via={s=['::1']}}]", "no spine"),
            ("spine = [{name='s'}]\nleaf = [{name='x', hosts=[], via={s=['::1', '::2']}}]", "one family"),
            ("leaf = [{name='x', hosts=[], mbps={a=1}}]", "not among its hosts"),
            ("leaf = [{name='x', hosts=[], devices={a='eth0'}}]", "neither a spine"),
        ] {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.contains(words), "{text}: {error}");
        }
    }

    proptest! {
        #[test]
        fn a_table_puts_each_host_on_its_rack(racks in prop::collection::btree_map("[a-z0-9.]{1,8}", "/[a-c]", 1..20)) {
            let text: String = racks.iter().map(|(host, rack)| format!("{host} {rack}\n")).collect();
            let leaves = parse(&text).unwrap().leaves;
            let read = leaves.iter().flat_map(|leaf| leaf.hosts.keys().map(|host| (host.clone(), leaf.name.clone())));
            prop_assert_eq!(read.collect::<BTreeMap<_, _>>(), racks);
        }
    }
}
