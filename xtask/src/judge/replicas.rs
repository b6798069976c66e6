//! Tells from the captured writes where a block's replicas are, and so whether its reader had a choice.

use std::collections::{BTreeMap, BTreeSet};

use super::{Subject, WireFlow};
use crate::lab::fabric::{NODES, WORKERS};

/// A NameNode sorts a block's replicas by their distance from the reader, and shuffles those that are equally near
/// (`NetworkTopology.sortByDistance`, Hadoop 3.5). A block that was written before the capture is taken to leave no choice.
pub fn mark_random_sources(flows: &mut [WireFlow]) {
    let mut holders: BTreeMap<(Option<String>, i64), BTreeSet<String>> = BTreeMap::new();
    for flow in flows.iter() {
        if let Subject::Write { block, .. } | Subject::Copy { block } = flow.subject {
            let hosts = holders.entry((flow.pool.clone(), block)).or_default();
            hosts.insert(flow.dst_host.clone());
            // A writer on a worker keeps the first replica there, and that hop crosses no link.
            if WORKERS.iter().any(|worker| worker.name == flow.src_host) {
                hosts.insert(flow.src_host.clone());
            }
        }
    }
    for flow in flows {
        if let Subject::Read { block, .. } = flow.subject
            && let Some(hosts) = holders.get(&(flow.pool.clone(), block))
        {
            let in_rack = hosts.iter().filter(|host| rack(host) == rack(&flow.dst_host)).count();
            let nearest = if in_rack > 0 { in_rack } else { hosts.len() };
            flow.is_source_random = nearest > 1;
        }
    }
}

fn rack(host: &str) -> Option<String> {
    NODES.iter().find(|node| node.name == host).map(|node| node.leaf_name())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_random(pipeline: &[&str], reader: &str) -> bool {
        let flow = |subject, src: &str, dst: &str| WireFlow::new(subject, src.into(), dst.into(), 1, 0);
        let mut flows = vec![flow(Subject::Read { block: 7, client: "r".into() }, "any", reader)];
        for hop in pipeline.windows(2) {
            flows.push(flow(Subject::Write { block: 7, client: "w".into() }, hop[0], hop[1]));
        }
        mark_random_sources(&mut flows);
        flows[0].is_source_random
    }

    #[test]
    fn a_source_is_random_only_among_equally_near_replicas() {
        assert!(is_random(&["worker1", "worker3", "worker2"], "master"));
        assert!(!is_random(&["worker1", "worker3", "worker2"], "worker4"));
        assert!(!is_random(&["master", "worker1", "worker3", "worker4"], "worker2"));
        assert!(is_random(&["worker1", "worker2"], "worker3"));
        assert!(!is_random(&[], "master"));
    }
}
