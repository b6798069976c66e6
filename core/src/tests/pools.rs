//! Several name services, whose blocks have the same numbers and whose files have the same paths.

use proptest::prelude::*;

use super::rig::*;
use crate::fact::*;
use crate::*;

/// Each name service has its NameNode's host, its pool, the pipeline of all its blocks, and their size.
const SERVICES: [(&str, &str, [&str; 2], u64); 3] =
    [("a", "BP-1", ["a", "b"], 100), ("b", "BP-2", ["b", "c"], 2000), ("c", "BP-3", ["c", "a"], 30_000)];

fn in_pool(pool: &str, number: i64) -> BlockName {
    BlockName { number, pool: Some(pool.into()) }
}

/// Lists the facts of two blocks in each name service, each with the host that reports it.
fn writes() -> Vec<(&'static str, Fact)> {
    let mut facts = Vec::new();
    for (name_node, pool, [first, second], bytes) in SERVICES {
        for number in [7, 8] {
            let allocation = allocation("/same", &[first, second]);
            facts.push((name_node, Fact::Block(block_name(number), BlockFact::Allocation(allocation))));
            for receiver in [first, second] {
                for bytes in [None, Some(bytes)] {
                    let receipt = BlockFact::Receipt(receipt(address(first), bytes));
                    facts.push((receiver, Fact::Block(in_pool(pool, number), receipt)));
                }
            }
        }
    }
    facts
}

proptest! {
    #[test]
    fn each_allocation_meets_its_own_receipts_in_any_order(facts in Just(writes()).prop_shuffle(), asks: [bool; 30]) {
        let mut rig = Rig::new();
        for ((host, fact), asks) in facts.iter().zip(asks) {
            rig.say(host, fact.clone());
            if asks {
                rig.remote(None);
            }
        }
        // An agent that reconnects says it all again.
        for (host, fact) in facts {
            rig.say(host, fact);
        }
        let mut ids = rig.flows(|flow| flow.id.to_string());
        ids.dedup();
        prop_assert_eq!(ids.len(), 12);
        prop_assert!(ids.iter().all(|id| id.ends_with("/1") || id.ends_with("/2")), "{:?}", ids);
        let remote = rig.remote(None);
        prop_assert_eq!((remote.flows, remote.sent, remote.pending), (6, Bytes(64_200), Bytes::ZERO));
    }
}

#[test]
fn a_map_is_credited_only_with_reads_of_its_own_pools_block() {
    let mut rig = Rig::new();
    let path = FilePath::new("/same");
    for (map, file_system, pool) in [(0, "hdfs://one", "BP-1"), (1, "hdfs://two", "BP-2")] {
        let file_system = Some(FileSystem::new(file_system));
        let piece =
            Piece { file_system: file_system.clone(), path: path.clone(), offset: Bytes::ZERO, bytes: Bytes(500) };
        let split = Split { of: SplitOwner::Map(map), bytes: None, hosts: Vec::new(), pieces: vec![piece] };
        rig.say("a", of_job("job", JobFact::Split(split)));
        let placed = Attempt { map: Some(map), ..attempt(&format!("m{map}"), Progress::Running, "b") };
        rig.say("a", of_job("job", JobFact::Attempt(placed)));
        assert_eq!(rig.cluster.unlocated_files().count(), 1);
        let block = LocatedBlock { name: in_pool(pool, 7), bytes: Bytes(500), replicas: vec![address("a")] };
        rig.say("a", of_job("job", JobFact::Located(Located { file_system, path: path.clone(), blocks: vec![block] })));
    }
    let transfer = rig.transfer(address("b"), 0..500);
    rig.say("a", Fact::Block(in_pool("BP-2", 7), BlockFact::Read { transfer, line: None }));
    assert_eq!(rig.flows(brief), ["m0/in0 a>b Forecast 0/500", "m1/in0 a>b Done 500/500"]);
}
