//! Each host's rack, zone and rate: from the topology, or else from the racks that the logs name.

use std::collections::HashMap;

use hadoopwatch_proto::By;

use crate::forecast::Hosts;
use crate::topology::{HOST_RATE, Topology};

/// Stands for a rack or a zone that nothing names.
pub const UNKNOWN: &str = "(unknown)";

pub struct Places<'a> {
    racks: HashMap<&'a str, &'a str>,
    rates: HashMap<&'a str, f64>,
    topology: &'a Topology,
}

impl<'a> Places<'a> {
    pub fn of(hosts: &'a Hosts, topology: &'a Topology) -> Self {
        // Two sets of names for the racks would split each in two.
        let racks = if topology.leaves.is_empty() { hosts.racks() } else { HashMap::new() };
        let mut places = Self { racks, rates: HashMap::new(), topology };
        for leaf in &topology.leaves {
            for (name, rate) in &leaf.hosts {
                places.racks.insert(hosts.resolve(name), &leaf.name);
                places.rates.extend(rate.map(|rate| (hosts.resolve(name), rate)));
            }
        }
        places
    }

    pub fn rack(&self, host: &str) -> Option<&'a str> {
        self.racks.get(host).copied()
    }

    /// The host's rack or zone. The rack `/east/r1` is in the zone `/east`, and one with nothing above it is its own.
    pub fn area(&self, host: &str, by: By) -> &'a str {
        let rack = self.rack(host).unwrap_or(UNKNOWN);
        rack.rsplit_once('/').map(|(zone, _)| zone).filter(|zone| by == By::Zone && !zone.is_empty()).unwrap_or(rack)
    }

    pub fn host_rate(&self, host: &str) -> f64 {
        self.rates.get(host).copied().or(self.topology.host_rate).unwrap_or(HOST_RATE)
    }

    /// Of all a rack's uplinks together.
    pub fn uplink_rate(&self, rack: &str) -> Option<f64> {
        let leaf = self.topology.leaves.iter().find(|leaf| leaf.name == rack)?;
        Some(leaf.uplink_rate? * self.topology.spines.len().max(1) as f64)
    }
}
