//! What runs without end takes no more and more memory, and loses none of its bytes.

use proptest::prelude::*;

use super::rig::*;
use crate::fact::Progress::{Running, Succeeded};
use crate::fact::*;
use crate::*;

const JOB: &str = "stream";
/// A batch reads 1,000 bytes, shuffles 30 between hosts, and writes 777.
const BATCH_BYTES: u64 = 1807;

/// Runs one batch of a streaming query. Its map is on b, and its two readers are on a and c. Gives all that was said.
fn batch(rig: &mut Rig, number: u32) -> Vec<Report> {
    let [map, first, second] = [0, 1, 2].map(|task| 3 * number + task);
    let [writing, reading] = [0, 1].map(|stage| 2 * stage + 4 * number);
    let [input, written] = [0, 1].map(|block| 2 * i64::from(number) + block);
    let path = &format!("/in{number}");
    let named = Some(TaskInPath::Step { stage: StageId(reading), number: first });
    let allocation = Allocation { task: named, ..allocation(&format!("/out{number}"), &["b"]) };
    let facts = [
        ("a", of_job(JOB, stage(writing, 1, &[], true))),
        ("a", of_job(JOB, task(map, writing, 0, Succeeded, "b"))),
        ("a", of_job(JOB, split(map, path, 1000))),
        ("a", of_job(JOB, located(path, input..input + 1, 1000))),
        ("a", block_read(input, rig.transfer(address("b"), 0..1000))),
        ("b", of_job(JOB, task_output(map, number, &[10, 20]))),
        ("a", of_job(JOB, stage(reading, 2, &[writing], true))),
        ("a", of_job(JOB, task(first, reading, 0, Succeeded, "a"))),
        ("a", of_job(JOB, task(second, reading, 1, Succeeded, "c"))),
        ("b", of_job(JOB, fetch(&format!("t{map}"), rig.transfer(address("a"), 0..10)))),
        ("b", of_job(JOB, fetch(&format!("t{map}"), rig.transfer(address("c"), 10..30)))),
        ("a", Fact::Block(block_name(written), BlockFact::Allocation(allocation))),
        ("b", Fact::Block(block_name(written), BlockFact::Receipt(receipt(address("a"), Some(777))))),
    ];
    let reports = facts.map(|(host, fact)| rig.report(host, fact));
    for report in &reports {
        rig.cluster.handle_fact(report.clone()).unwrap();
    }
    rig.wait(10, &HOSTS);
    reports.into()
}

#[test]
fn a_streaming_job_takes_the_same_memory_after_twice_as_many_batches_and_keeps_every_byte() {
    let mut rig = Rig::new();
    let mut weights = Vec::new();
    for number in 0..400 {
        batch(&mut rig, number);
        rig.expire(60);
        if number % 200 == 199 {
            weights.push(rig.cluster.weight());
        }
        assert_eq!(rig.remote(Some(JOB)).sent, Bytes(BATCH_BYTES * u64::from(number + 1)), "batch {number}");
        assert_eq!(rig.remote(None).flows, 0);
    }
    // Ids get longer.
    assert!(weights[1] < weights[0] + weights[0] / 100, "{weights:?}");
    assert_eq!(rig.remote(Some(JOB)).flows, 4 * 400);
    assert_eq!(rig.snapshot().job(&JobId::new(JOB)).unwrap().plan.maps_seen, 400);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(8))]

    /// An agent sends its journal again when it reconnects, and reads its logs again when it restarts.
    #[test]
    fn a_folded_stage_that_is_reported_again_is_not_counted_again(again in prop::collection::vec(any::<prop::sample::Index>(), 300)) {
        let mut rig = Rig::new();
        let mut reports = Vec::new();
        for number in 0..80 {
            reports.extend(batch(&mut rig, number));
            rig.expire(30);
        }
        for index in again {
            rig.cluster.handle_fact(Report { received: rig.now, ..index.get(&reports).clone() }).unwrap();
        }
        let job = rig.remote(Some(JOB));
        prop_assert_eq!((job.sent, job.pending), (Bytes(80 * BATCH_BYTES), Bytes::ZERO));
    }
}

#[test]
fn a_folded_shuffle_that_is_read_again_is_forecast_again() {
    let mut rig = Rig::new();
    for number in 0..10 {
        batch(&mut rig, number);
        rig.expire(20);
    }
    assert!(rig.flows(brief).iter().all(|flow| !flow.starts_with("t0/1.0")));
    rig.say("a", of_job(JOB, stage(99, 2, &[0], false)));
    rig.say("a", of_job(JOB, task(99, 99, 1, Running, "c")));
    assert!(rig.flows(brief).contains(&"t0/99.0 b>c Forecast 0/20".to_owned()));
}

#[test]
fn a_fetch_from_a_shuffle_that_is_long_forgotten_still_counts() {
    let mut rig = Rig::new();
    for number in 0..80 {
        batch(&mut rig, number);
        rig.expire(20);
    }
    rig.say("b", of_job(JOB, fetch("t0", rig.transfer(address("c"), 10..30))));
    assert!(rig.flows(|flow| format!("{:?}", flow.remark)).contains(&"Some(Unforeseen)".to_owned()));
    for _ in 0..2 {
        assert_eq!(rig.remote(Some(JOB)).sent, Bytes(80 * BATCH_BYTES + 20));
        rig.wait(60, &HOSTS);
        rig.expire(20);
    }
}

#[test]
fn an_append_to_a_block_whose_job_has_gone_counts_and_the_jobs_own_write_does_not_come_back() {
    let mut rig = Rig::new();
    let writer = Writer { job: Some(JobId::new("j")), attempt: Some(AttemptId::new("r")) };
    let write = Fact::Block(block_name(7), BlockFact::Receipt(Receipt { writer, ..receipt(address("a"), Some(100)) }));
    rig.say("b", write.clone());
    rig.say("a", job_state("j", Succeeded));
    rig.wait(100, &HOSTS);
    rig.say("b", block_read(7, rig.transfer(address("b"), 0..1)));
    rig.expire(60);
    rig.say("b", write);
    rig.say("b", Fact::Block(block_name(7), BlockFact::Receipt(receipt(address("c"), Some(9000)))));
    assert_eq!((rig.remote(Some("j")).flows, rig.remote(None).sent), (0, Bytes(9000)));
}

#[test]
fn a_block_that_is_read_without_end_keeps_only_its_latest_reads_and_those_of_a_living_job() {
    let mut rig = Rig::new();
    rig.say("a", of_job("j", split(0, "/hot", 1000)));
    rig.say("a", of_job("j", located("/hot", 0..1, 1000)));
    rig.say("a", of_job("j", JobFact::Attempt(Attempt { map: Some(0), ..attempt("m", Running, "c") })));
    rig.say("a", block_read(0, rig.transfer(address("c"), 0..1000)));
    let mut weights = Vec::new();
    for _ in 0..300 {
        rig.wait(1, &HOSTS);
        rig.say("a", block_read(0, rig.transfer(address("b"), 0..7)));
        rig.expire(10);
        weights.push(rig.cluster.weight());
    }
    assert_eq!(weights[20], weights[299]);
    assert_eq!([rig.remote(None).sent, rig.remote(Some("j")).sent], [Bytes(11 * 7), Bytes(1000)]);

    // The job's read goes with the job, and does not become another client's.
    rig.say("a", job_state("j", Succeeded));
    rig.wait(1, &HOSTS);
    rig.say("a", block_read(0, rig.transfer(address("b"), 0..7)));
    rig.expire(0);
    assert_eq!(rig.remote(None).sent, Bytes(7));
}
