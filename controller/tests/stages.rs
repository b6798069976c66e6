//! Jobs of stages, from synthetic facts. Real ones are in the fixtures.

#![cfg(test)]

mod script;

use hadoopwatch::views::{Scope, flows, jobs, matrix, skew, status};
use hadoopwatch_proto::Progress::{Failed, Running, Succeeded};
use hadoopwatch_proto::{
    Basis, Bounds, Coalescing, Fact, FlowRow, Heartbeat, Job, Migration, Object, ObjectEvent, ObjectKind, Reading,
    Stage,
};
use proptest::prelude::*;

use self::script::{JOB, Script, describe};

/// Stage 0 has a map on a and one on b, which write shuffle 0.
fn mapped(sizes: &[u64]) -> Script {
    let mut script = Script::new();
    script.stage(0, 2, &[], None);
    for (number, host) in [(0, "a"), (1, "b")] {
        script.task(number, (0, number), Succeeded, host).shuffle_index(host, number, sizes);
    }
    script
}

fn coalescing(target_bytes: u64) -> Option<Coalescing> {
    Some(Coalescing { shuffles: vec![0], advisory_bytes: 1 << 26, target_bytes, least_bytes: 0 })
}

fn placed(script: &Script) -> Vec<FlowRow> {
    flows::rows(&Scope::of(&script.forecaster, None)).into_iter().filter(|flow| flow.remark() != "expected").collect()
}

fn remote(script: &Script) -> Vec<String> {
    let remote = placed(script).into_iter().filter(|flow| !flow.local());
    remote.map(|flow| format!("{} {}", describe(&flow), flow.basis())).collect()
}

fn pairs(script: &Script) -> Vec<String> {
    let rows = matrix::rows(&Scope::of(&script.forecaster, None));
    rows.iter().map(|row| format!("{}>{} {}", row.src_host, row.dst_host, row.pending_bytes)).collect()
}

fn reading(script: &mut Script, task: u32, bytes: u64, remote_bytes: u64) {
    // The driver's sizes are up to a tenth more.
    let [bytes, remote_bytes] = [bytes, remote_bytes].map(|least| Some(Bounds { least, most: least + least / 10 }));
    script.say("a", Fact::Reading(Reading { job: JOB.into(), tasks: vec![task], shuffle: None, bytes, remote_bytes }));
}

#[test]
fn an_expected_matrix_gives_way_to_exact_flows_task_by_task() {
    let mut script = Script::new();
    script.stage(0, 2, &[], None).task(0, (0, 0), Running, "a").task(1, (0, 1), Running, "b");
    script.shuffle_index("a", 0, &[100, 300]);
    assert_eq!(pairs(&script), ["a>b 300", "b>a 100"]);
    assert_eq!(skew::rows(&Scope::of(&script.forecaster, None))[0].skew, Some(1.5));
    script.shuffle_index("b", 1, &[100, 300]).stage(1, 2, &[0], None).task(2, (1, 1), Running, "a");
    assert_eq!(pairs(&script), ["a>b 33", "b>a 366"]);
    assert_eq!(remote(&script), ["task_1 b > task_2 a: forecast 0/300 exact"]);
    script.task(3, (1, 0), Running, "a").fetch("b", "job/task_1", "a", 100..400, true);
    assert_eq!(pairs(&script), ["b>a 100"]);
}

#[test]
fn a_coalesced_range_is_an_estimate_until_a_task_rules_out_a_local_read() {
    for (remote_bytes, expected) in [(2000, &["task_1 b > task_2 a: forecast 0/2000 exact"][..]), (0, &[])] {
        let mut script = mapped(&[1000; 4]);
        script.stage(2, 2, &[1], coalescing(4500)).task(2, (2, 0), Running, "a");
        assert_eq!(remote(&script), ["task_1 b > task_2 a: forecast 0/2000 estimated"]);
        reading(&mut script, 2, 4000, remote_bytes);
        assert_eq!(remote(&script), expected);
    }
}

#[test]
fn a_wrong_estimate_is_corrected_by_what_is_seen() {
    let mut script = mapped(&[1000; 6]);
    script.stage(2, 3, &[1], coalescing(1 << 20)).task(2, (2, 0), Running, "a");
    script.fetch("b", "job/task_1", "a", 3000..6000, true).task(2, (2, 0), Succeeded, "a");
    assert_eq!(
        remote(&script),
        ["task_1 b > task_2 a: cancelled 0/2000 estimated", "task_1 b > - a: done 3000/0 unforeseen estimated"]
    );
}

#[test]
fn a_stage_that_lacks_a_map_is_never_called_exact() {
    let mut script = mapped(&[1000; 6]);
    script.stage(0, 4, &[], None).stage(2, 3, &[1], coalescing(4500)).task(9, (2, 0), Running, "a");
    assert!(!placed(&script).is_empty() && placed(&script).iter().all(|flow| flow.basis() == Basis::Estimated));
}

#[test]
fn a_stage_that_lacks_a_side_or_whose_tasks_say_otherwise_is_never_called_exact() {
    let mut lacking = mapped(&[1000; 6]);
    lacking.stage(2, 3, &[1, 7], coalescing(4500).map(|how| Coalescing { shuffles: vec![0, 7], ..how }));
    let mut refuted = mapped(&[1000; 3]);
    refuted.stage(2, 3, &[0], None);
    for mut script in [lacking, refuted] {
        reading(script.task(2, (2, 0), Running, "a"), 2, 4000, 2000);
        assert!(!placed(&script).is_empty() && placed(&script).iter().all(|flow| flow.basis() == Basis::Estimated));
    }
}

#[test]
fn fewer_tasks_than_partitions_read_equal_runs_or_only_the_first_ones() {
    for (remote_bytes, read) in [(2000, "0/2000"), (1000, "0/1000")] {
        let mut script = mapped(&[1000; 6]);
        reading(script.stage(1, 3, &[0], None).task(2, (1, 0), Running, "a"), 2, 2 * remote_bytes, remote_bytes);
        assert_eq!(remote(&script), [format!("task_1 b > task_2 a: forecast {read} estimated")]);
    }
}

#[test]
fn a_second_reader_of_a_coalesced_shuffle_has_the_first_ones_ranges() {
    let mut script = mapped(&[3000, 1000, 1000, 1000, 3000]);
    script.stage(2, 3, &[1], coalescing(7000)).stage(4, 3, &[3], None).task(2, (4, 1), Running, "a");
    assert_eq!(remote(&script), ["task_1 b > task_2 a: forecast 0/3000 estimated"]);
}

#[test]
fn a_map_that_runs_again_serves_only_later_tasks() {
    let mut script = mapped(&[100]);
    script.stage(1, 1, &[0], None).task(2, (1, 0), Failed, "a");
    script.task(3, (0, 1), Succeeded, "c").shuffle_index("c", 3, &[100]).task(4, (1, 0), Running, "a");
    assert_eq!(
        remote(&script),
        ["task_1 b > task_2 a: cancelled 0/100 exact", "task_3 c > task_4 a: forecast 0/100 exact"]
    );
}

#[test]
fn the_shuffle_behind_a_cached_frame_is_forecast_again_only_once_a_task_asks_for_it() {
    for is_cached in [false, true] {
        let mut script = mapped(&[100, 300]);
        script.stage(1, 2, &[0], None).task(2, (1, 0), Succeeded, "c").task(3, (1, 1), Succeeded, "c");
        if is_cached {
            let (kind, event) = (ObjectKind::Cached.into(), ObjectEvent::Stored.into());
            let object = Object { job: JOB.into(), kind, event, task: Some(2), bytes: 1 << 20, ..Object::default() };
            script.say("c", Fact::Object(object));
        }
        // The skipped stage that stands for the shuffle has a new id.
        script.stage(3, 2, &[2], None).task(4, (3, 0), Running, "a");
        let is_forecast = |script: &Script| remote(script).iter().any(|flow| flow.starts_with("task_1 b > task_4 a"));
        assert_eq!(is_forecast(&script), !is_cached);
        reading(&mut script, 4, 200, 100);
        assert!(is_forecast(&script));
    }
}

fn migrate(script: &mut Script, writer: u32, to: &str, after_task: u32) {
    let migration = Some(Migration { writer, host: script::address(to), after_task });
    script.say("a", Fact::Stage(Stage { job: JOB.into(), stage: 0, migration, ..Stage::default() }));
}

#[test]
fn a_moved_output_serves_later_tasks_from_its_new_host_whichever_file_is_reported_first() {
    for hosts in [["b", "c"], ["c", "b"]] {
        let mut script = Script::new();
        script.stage(0, 1, &[], None).task(0, (0, 0), Succeeded, "b");
        for host in hosts {
            script.shuffle_index(host, 0, &[100, 300]);
        }
        script.stage(1, 2, &[0], None).task(1, (1, 0), Running, "a");
        migrate(&mut script, 0, "c", 1);
        script.task(2, (1, 1), Running, "a");
        script.fetch("b", "job/task_0", "a", 0..100, true).fetch("c", "job/task_0", "a", 100..400, true);
        assert_eq!(
            remote(&script),
            ["task_0 b > task_1 a: done 100/100 exact", "task_0 c > task_2 a: done 300/300 estimated"]
        );
        assert_eq!(skew::rows(&Scope::of(&script.forecaster, None))[0].bytes, 400);
    }
}

#[test]
fn a_copy_serves_nobody_until_the_driver_knows_of_it() {
    let mut script = mapped(&[100]);
    script.shuffle_index("c", 1, &[100]).stage(1, 1, &[0], None).task(2, (1, 0), Running, "a");
    assert_eq!(remote(&script), ["task_1 b > task_2 a: forecast 0/100 exact"]);
}

#[test]
fn an_output_that_has_moved_to_a_host_with_no_agent_is_only_a_guess() {
    let mut script = mapped(&[100]);
    migrate(&mut script, 1, "z", 1);
    script.stage(1, 1, &[0], None).task(2, (1, 0), Succeeded, "a");
    assert_eq!(remote(&script), ["task_1 b > task_2 a: cancelled 0/100 estimated"]);
}

#[test]
fn a_job_that_waits_for_queries_keeps_its_totals_for_weeks_and_not_for_ever() {
    const DAY_US: i64 = 24 * 3_600_000_000;
    let listed_after = |script: &mut Script, days: i64| {
        script.now_us += days * DAY_US;
        script.say("a", Fact::Heartbeat(Heartbeat::default()));
        script.forecaster.expire(script.now_us, std::time::Duration::from_secs(900));
        jobs::rows(&Scope::of(&script.forecaster, None))
    };
    let mut script = Script::new();
    script.say("a", Fact::Job(Job { job: JOB.into(), state: Running.into(), ..Job::default() }));
    assert_eq!(listed_after(&mut script, 3).len(), 1);

    let mut script = mapped(&[100]);
    script.stage(1, 1, &[0], None).task(2, (1, 0), Succeeded, "a").fetch("b", "job/task_1", "a", 0..100, true);
    assert_eq!(listed_after(&mut script, 9)[0].observed_bytes(), 100);
    script.stage(2, 1, &[], None).task(3, (2, 0), Succeeded, "c").shuffle_index("c", 3, &[70]);
    script.stage(3, 1, &[2], None).task(4, (3, 0), Running, "a");
    assert!(remote(&script).iter().any(|flow| flow.starts_with("task_3 c > task_4 a: forecast")));
    assert_eq!(listed_after(&mut script, 31), []);
}

#[test]
fn without_a_driver_status_says_what_to_set() {
    let mut script = Script::new();
    script.task(0, (0, 0), Running, "a");
    assert!(status::rows(&Scope::of(&script.forecaster, None))[0].advice().contains("spark.log.level=INFO"));
    script.stage(0, 1, &[], None);
    assert_eq!(status::rows(&Scope::of(&script.forecaster, None))[0].advice, None);
}

#[test]
fn another_kind_of_shuffle_is_not_forecast() {
    let mut script = mapped(&[100]);
    script.say("a", Fact::Job(Job { job: JOB.into(), unsupported: Some("A push".into()), ..Job::default() }));
    script.stage(1, 1, &[0], None).task(2, (1, 0), Running, "a");
    let job = &jobs::rows(&Scope::of(&script.forecaster, None))[0];
    assert_eq!((job.flows, job.remark()), (0, "A push is not forecast"));
}

#[test]
fn a_job_that_runs_for_days_forgets_its_first_stages() {
    let mut script = mapped(&[100]);
    script.now_us += 25 * 3_600_000_000;
    script.task(2, (5, 0), Running, "a");
    script.forecaster.expire(script.now_us, std::time::Duration::ZERO);
    assert_eq!(skew::rows(&Scope::of(&script.forecaster, None)), []);
    assert_eq!(jobs::rows(&Scope::of(&script.forecaster, None))[0].maps_seen, 2);
}

#[test]
fn stages_that_declare_a_million_tasks_each_cost_only_the_tasks_that_start() {
    let mut script = Script::new();
    script.stage(0, 2, &[], None);
    for stage in 1..200 {
        script.stage(stage, 1 << 20, &[0], None);
    }
    for (number, host) in [(0, "a"), (1, "b")] {
        script.task(number, (0, number), Succeeded, host).shuffle_index(host, number, &[100, 200]);
    }
    script.task(2, (199, 1), Running, "a").task(3, (199, 999_999), Running, "a");
    assert_eq!(remote(&script), ["task_1 b > task_2 a: forecast 0/200 estimated"]);
}

proptest! {
    #[test]
    fn every_byte_that_is_sent_is_counted_once(
        sizes in prop::collection::vec(1..500u64, 2..9),
        tasks in 1..5u32,
        target in 1..3000u64,
        cuts in prop::collection::vec((0..8usize, 1..4usize), 0..6),
    ) {
        let mut script = mapped(&sizes);
        script.stage(2, tasks, &[1], coalescing(target));
        (0..tasks).for_each(|task| _ = script.task(2 + task, (2, task), Running, "c"));
        let (offset, mut sent) = (|partition: usize| sizes.iter().take(partition).sum::<u64>(), 0);
        for (first, count) in cuts.into_iter().filter(|(first, _)| *first < sizes.len()) {
            script.fetch("a", "job/task_0", "c", offset(first)..offset(first + count), true);
            sent += offset(first + count) - offset(first);
        }
        prop_assert_eq!(placed(&script).iter().map(FlowRow::observed_bytes).sum::<u64>(), sent);
    }

    /// The stage names its parent, so it has a layout, however many tasks it declares and whatever the driver has logged.
    #[test]
    fn under_any_figures_in_a_log_the_first_task_reads_some_of_the_shuffle_and_none_reads_more_than_there_is(
        sizes in prop::collection::vec(prop_oneof![1..9u64, 1..1u64 << 37], 1..5),
        tasks in prop_oneof![0..9u32, 9..3000u32, (1u32 << 20) - 2..(1 << 20) + 2, Just(u32::MAX)],
        figures in prop::array::uniform3(prop_oneof![0..9u64, any::<u64>()]),
        shuffles in prop::collection::vec(0..2u32, 0..4),
        other_parents in prop::collection::vec(1..9u32, 0..3),
        position in prop_oneof![1..9u32, 0..1u32 << 20],
    ) {
        let [advisory_bytes, target_bytes, least_bytes] = figures;
        let coalescings = vec![Coalescing { shuffles, advisory_bytes, target_bytes, least_bytes }];
        let parents = [vec![0], other_parents].concat();
        let stage = Stage { job: JOB.into(), stage: 9, tasks: Some(tasks), parents, coalescings, ..Stage::default() };
        let mut script = mapped(&sizes);
        script.say("a", Fact::Stage(stage)).task(2, (9, 0), Running, "c").task(3, (9, position), Running, "c");
        reading(&mut script, 2, 5, 5);
        reading(&mut script, 3, 5, 5);

        let flows = placed(&script);
        prop_assert!(flows.iter().any(|flow| flow.dst() == "task_2"));
        let output_bytes: u64 = sizes.iter().sum();
        prop_assert!(flows.iter().all(|flow| (1..=output_bytes).contains(&flow.forecast_bytes)));
    }
}
