//! What the one model of a job can say beyond MapReduce's two stages, and what a flow knows of itself.

use proptest::prelude::*;

use super::rig::*;
use crate::fact::Progress::{Running, Succeeded};
use crate::fact::*;
use crate::*;

#[test]
fn an_attempt_can_have_several_outputs_and_several_inputs() {
    let mut rig = Rig::new();
    rig.say("a", of_job("j", JobFact::Output(output("m", 0, 0, &[10]))));
    // The transfer comes before its index does.
    let second = Fetch {
        attempt: AttemptId::new("m"),
        shuffle: Some(ShuffleId(1)),
        transfer: rig.transfer(address("b"), 0..20),
    };
    rig.say("a", of_job("j", JobFact::Fetch(second)));
    rig.say("a", of_job("j", JobFact::Output(output("m", 1, 0, &[20]))));
    let reads = vec![partition(0, 0), partition(1, 0)];
    rig.say("a", of_job("j", JobFact::Attempt(Attempt { reads, ..attempt("join", Running, "b") })));
    assert_eq!(rig.flows(brief), ["m/0.0 a>b Forecast 0/10", "m/1/0.0 a>b Done 20/20"]);
}

#[test]
fn a_fetch_has_its_start_and_its_end_on_the_controllers_clock_and_its_jobs_user() {
    let mut rig = Rig::new();
    let behind = Micros::seconds(500);
    let say = |rig: &mut Rig, fact: Fact| {
        let report = rig.report("a", fact);
        rig.cluster.handle_fact(Report { happened: rig.now - behind, ..report }).unwrap();
    };
    say(&mut rig, Fact::Host(HostFact::Heartbeat(Heartbeat::default())));
    say(&mut rig, of_job("j", JobFact::About(About { user: Some("etl".into()), ..About::default() })));
    say(&mut rig, of_job("j", JobFact::Output(output("m", 0, 0, &[10]))));
    let transfer = Transfer { started: Micros::seconds(1002) - behind, ..rig.transfer(address("b"), 0..10) };
    rig.wait(5, &[]);
    say(&mut rig, of_job("j", fetch("m", transfer)));
    rig.wait(4, &[]);
    say(&mut rig, job_state("j", Succeeded));

    let seconds = |time: Option<Micros>| time.unwrap().as_millis() / 1000;
    let flows = rig.flows(|flow| format!("{} {} {:?}", seconds(flow.started_at), seconds(flow.ended_at), flow.user));
    assert_eq!(flows, [r#"1002 1005 Some("etl")"#]);
    let snapshot = rig.snapshot();
    let plan = snapshot.job(&JobId::new("j")).unwrap().plan;
    assert_eq!([seconds(plan.started_at), seconds(plan.ended_at)], [1000, 1009]);
}

#[test]
fn a_client_with_no_agent_and_no_rack_is_outside() {
    let mut rig = Rig::new();
    let client = Host::new("10.7.7.7");
    rig.say("a", block_read(1, rig.transfer(client.clone(), 0..5)));
    rig.say("a", block_read(2, rig.transfer(address("b"), 0..5)));
    rig.say("a", Fact::Block(block_name(3), BlockFact::Receipt(receipt(client.clone(), Some(5)))));
    let outside = |rig: &mut Rig| rig.flows(|flow| format!("{} {:?}", flow.block().unwrap(), flow.outside));
    assert_eq!(outside(&mut rig), ["blk_1 Some(Destination)", "blk_2 None", "blk_3 Some(Source)"]);
    rig.say("a", Fact::Host(HostFact::Rack { host: client, rack: "/1".into() }));
    assert_eq!(outside(&mut rig), ["blk_1 None", "blk_2 None", "blk_3 None"]);
}

/// Places the job's one map on b, where the log is on `master`.
fn place(rig: &mut Rig, job: &str, state: Progress, master: &str) {
    rig.say(master, of_job(job, JobFact::Attempt(Attempt { map: Some(0), ..attempt("m", state, "b") })));
}

proptest! {
    /// Each job's read has a size of its own. A later master may log the first job's placement again at any time.
    #[test]
    fn jobs_that_read_one_block_from_one_host_keep_their_own_reads(
        are_seen in prop::collection::vec(any::<bool>(), 2..5),
        masters in prop::sample::subsequence(&HOSTS[..], 2).prop_shuffle(),
        repeated_after in 0..5usize,
    ) {
        let mut rig = Rig::new();
        let mut expected = Vec::new();
        for (number, is_seen) in are_seen.into_iter().enumerate() {
            let job = &number.to_string();
            let size = 1000 + number as u64;
            rig.say("a", of_job(job, split(0, "/in", 1000)));
            rig.say("a", of_job(job, located("/in", 0..1, 1000)));
            place(&mut rig, job, Running, masters[0]);
            rig.wait(5, &HOSTS);
            if is_seen {
                rig.say("a", block_read(0, rig.transfer(address("b"), 0..size)));
            }
            rig.wait(5, &HOSTS);
            place(&mut rig, job, Succeeded, masters[0]);
            rig.wait(5, &HOSTS);
            if number == repeated_after {
                place(&mut rig, "0", Succeeded, masters[1]);
            }
            expected.push(format!("{job} {:?}", is_seen.then_some(Bytes(size))));
        }
        prop_assert_eq!(rig.flows(|flow| format!("{} {:?}", flow.job.unwrap(), flow.observed)), expected);
    }
}

#[test]
fn a_host_that_is_sent_blocks_and_reports_none_is_noticed_until_it_does() {
    let mut rig = Rig::new();
    let misses =
        |rig: &Rig| HOSTS.map(|host| rig.cluster.hosts.agent(&Host::new(host)).unwrap().misses_receipts(rig.now));
    let receipt = Fact::Block(block_name(1), BlockFact::Receipt(receipt(address("a"), None)));
    rig.say("c", receipt.clone());
    for block in 1..=3 {
        rig.wait(20, &HOSTS);
        assert_eq!(misses(&rig), [false; 3]);
        rig.say("a", Fact::Block(block_name(block), BlockFact::Allocation(allocation("/out", &["b", "c"]))));
    }
    assert_eq!(misses(&rig), [false; 3]);
    rig.wait(20, &HOSTS);
    assert_eq!(misses(&rig), [false, true, false]);
    rig.say("b", receipt);
    assert_eq!(misses(&rig), [false; 3]);
}
