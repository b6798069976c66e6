//! A question works out only what it asks about, and a fact outdates only what it concerns.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::rig::*;
use crate::derive::Part;
use crate::fact::Progress::Running;
use crate::fact::*;
use crate::*;

/// Makes a cluster with the jobs `small` and `other`, and some blocks of another client.
fn cluster() -> Rig {
    let mut rig = Rig::new();
    for job in ["small", "other"] {
        rig.say("a", of_job(job, JobFact::Output(output("m", 0, 0, &[10, 20]))));
        rig.say(
            "a",
            of_job(job, JobFact::Attempt(Attempt { reads: vec![partition(0, 0)], ..attempt("r", Running, "b") })),
        );
    }
    for block in [0, 1000] {
        rig.say("a", Fact::Block(block_name(block), BlockFact::Receipt(receipt(address("b"), Some(5)))));
    }
    rig
}

/// Names the parts whose totals are at hand.
fn summed(snapshot: &Snapshot) -> Vec<String> {
    let mut parts = Vec::new();
    for (id, entry) in &snapshot.ledger.jobs {
        if entry.shuffles[0].totals.is_filled() {
            parts.push(id.to_string());
        }
    }
    for (chunk, part) in &snapshot.ledger.chunks {
        if part.totals.is_filled() {
            parts.push(chunk.ids().start().to_string());
        }
    }
    parts.sort();
    parts
}

#[test]
fn a_question_about_one_job_sums_no_other_job_and_no_other_block() {
    let snapshot = cluster().snapshot();
    snapshot.job(&JobId::new("small")).unwrap().account.sums(|_| {});
    assert_eq!(summed(&snapshot), ["small"]);
}

#[test]
fn a_transfer_outdates_only_its_own_part_and_no_plan() {
    let mut rig = cluster();
    // An agent's first heartbeat begins its watch, and only the later ones are no news.
    rig.wait(2, &HOSTS);
    let before = rig.snapshot();
    before.sum_all();
    rig.wait(2, &HOSTS);
    rig.say("a", of_job("small", fetch("m", rig.transfer(address("b"), 0..10))));
    rig.say("a", block_read(0, rig.transfer(address("b"), 0..5)));
    let after = rig.snapshot();
    assert_eq!(summed(&after), ["blk_960", "other"]);
    let plan = |snapshot: &Snapshot| Arc::clone(&snapshot.ledger.jobs[&JobId::new("small")].plan);
    assert!(Arc::ptr_eq(&plan(&before), &plan(&after)));
}

#[test]
fn a_finished_stage_keeps_its_totals_while_later_ones_run() {
    let mut rig = Rig::new();
    let first = [stage(0, 1, &[], true), task(0, 0, 0, Progress::Succeeded, "a"), task_output(0, 0, &[10])];
    let second = [stage(1, 1, &[0], true), task(1, 1, 0, Progress::Succeeded, "b")];
    for fact in first.into_iter().chain(second) {
        rig.say("a", of_job("j", fact));
    }
    rig.snapshot().sum_all();
    for fact in [stage(2, 1, &[], false), task(2, 2, 0, Running, "a"), task_output(2, 1, &[10])] {
        rig.say("a", of_job("j", fact));
    }
    assert_eq!(summed(&rig.snapshot()), ["j"]);
}

#[test]
fn a_clients_file_is_in_one_part_however_far_apart_its_blocks_ids_are() {
    let mut rig = Rig::new();
    for block in [5000, 0, 9000] {
        rig.say("a", Fact::Block(block_name(block), BlockFact::Allocation(allocation("/large", &["b"]))));
        rig.snapshot().sum_all();
    }
    let snapshot = rig.snapshot();
    let chunks = snapshot.ledger.chunks.iter();
    let sums = chunks.map(|(chunk, part)| snapshot.totals_of(Part::Unowned(*chunk), &part.totals).sums.clone());
    let flows: Vec<u64> = sums.map(|sums| sums.iter().map(|sum| sum.amounts.flows).sum()).collect();
    assert_eq!(flows, [3, 0, 0]);
}

#[test]
fn a_walk_stops_when_it_is_told_to() {
    let snapshot = cluster().snapshot();
    for account in snapshot.accounts() {
        let mut visited = 0;
        let outcome = account.flows(&mut |_| {
            visited += 1;
            ControlFlow::Break(())
        });
        assert_eq!((outcome, visited), (ControlFlow::Break(()), 1));
    }
}

#[test]
fn the_totals_of_a_large_shuffle_have_an_entry_for_each_pair_of_hosts_and_its_fetches_stay_in_their_cells() {
    const MAPS: u32 = 60;
    const PARTITIONS: u32 = 2001;
    let mut rig = Rig::new();
    rig.say("a", of_job("j", stage(0, MAPS, &[], true)));
    rig.say("a", of_job("j", stage(1, PARTITIONS, &[0], false)));
    for partition in 0..PARTITIONS {
        rig.say("a", of_job("j", task(MAPS + partition, 1, partition, Running, "b")));
    }
    for map in 0..MAPS {
        rig.say("a", of_job("j", task(map, 0, map, Progress::Succeeded, "a")));
        rig.say("a", of_job("j", task_output(map, 0, &[50_000; PARTITIONS as usize])));
    }
    let unfetched = rig.cluster.weight();
    for map in 0..MAPS {
        for start in (0..u64::from(PARTITIONS)).map(|partition| partition * 50_000) {
            rig.say("a", of_job("j", fetch(&format!("t{map}"), rig.transfer(address("b"), start..start + 50_000))));
        }
    }
    assert_eq!(rig.cluster.weight(), unfetched);
    let mut sums = Vec::new();
    rig.snapshot().job(&JobId::new("j")).unwrap().account.sums(|sum| sums.push((sum.amounts.flows, sum.observed())));
    let flows = u64::from(MAPS * PARTITIONS);
    assert_eq!(sums, [(flows, Some(Bytes(50_000 * flows)))]);
}
