//! Import, export and replication flows and their dependencies, on synthetic events.

#![cfg(test)]

mod script;

use hadoopwatch::views::{Scope, dependencies, flows, priorities};
use hadoopwatch_proto::Progress::{Killed, Running, Succeeded, Waiting};
use hadoopwatch_proto::{
    Allocation, Attempt, BlockCopy, BlockOpened, BlockRead, Fact, FileBlocks, Job, Kind, LocatedBlock, Order, Piece,
    Progress, Rack, Receipt, Relation, Split, Step,
};
use proptest::prelude::*;
use script::{JOB, Script, address, describe};

const MIB: u64 = 1 << 20;

impl Script {
    /// One map of `bytes` for each reducer, all on a, with blocks of 2 MiB and one replica.
    fn with_reducers(bytes: &[u64]) -> Self {
        let mut script = Self::new();
        let job =
            Job { job: JOB.into(), maps: Some(1), block_bytes: Some(2 * MIB), replicas: Some(1), ..Job::default() };
        script.say("a", Fact::Job(job)).index("a", "m0.0", bytes);
        script
    }

    fn allocate(&mut self, block: i64, writer: Option<&str>, targets: &[&str], data_units: Option<u32>) -> &mut Self {
        let allocation = Allocation {
            block,
            path: format!("/{}", writer.unwrap_or("plain")),
            targets: targets.iter().map(|host| address(host)).collect(),
            job: writer.map(|_| JOB.into()),
            attempt: writer.map(Into::into),
            data_units,
            ..Allocation::default()
        };
        self.say("c", Fact::Allocation(allocation))
    }

    fn receive(&mut self, block: i64, from: &str, to: &str, bytes: Option<u64>) -> &mut Self {
        self.say(to, Fact::Receipt(Receipt { block, sender: address(from), bytes, ..Receipt::default() }))
    }

    /// Map 0 reads the first of two blocks of 8 MiB, and map 1 the second.
    fn with_input(replicas: &[&str]) -> Self {
        let mut script = Self::new();
        for map in 0..2 {
            let pieces =
                vec![Piece { file_system: None, path: "/in".into(), offset: u64::from(map) * 8 * MIB, bytes: 8 * MIB }];
            script.say("a", Fact::Split(Split { job: JOB.into(), map: Some(map), pieces, ..Split::default() }));
        }
        assert_eq!(script.forecaster.lookups().map(|request| request.path).collect::<Vec<_>>(), ["/in"]);
        let blocks = [1, 2].map(|block| LocatedBlock {
            pool: None,
            block,
            bytes: 8 * MIB,
            replicas: replicas.iter().map(|host| address(host)).collect(),
        });
        script.say(
            "c",
            Fact::FileBlocks(FileBlocks {
                job: JOB.into(),
                path: "/in".into(),
                file_system: None,
                blocks: blocks.into(),
            }),
        );
        assert_eq!(script.forecaster.lookups().count(), 0);
        script
    }

    fn read(&mut self, block: i64, from: &str, to: &str, bytes: u64) -> &mut Self {
        let transfer = self.transfer(to, 0..bytes, true);
        self.say(from, Fact::BlockRead(BlockRead { pool: None, block, transfer, line: None }))
    }

    #[track_caller]
    fn check_kind(&self, kind: Kind, expected: &[&str]) {
        let flows = flows::rows(&Scope::of(&self.forecaster, None)).into_iter().filter(|flow| flow.kind() == kind);
        assert_eq!(flows.map(|flow| describe(&flow)).collect::<Vec<_>>(), expected);
    }

    fn exports(&self) -> Vec<u64> {
        let flows =
            flows::rows(&Scope::of(&self.forecaster, None)).into_iter().filter(|flow| flow.kind() == Kind::Export);
        flows.map(|flow| flow.forecast_bytes).collect()
    }
}

#[test]
fn output_is_announced_before_its_blocks_and_each_hop_is_a_flow() {
    let mut script = Script::with_reducers(&[3 * MIB]);
    script.attempt("r0.0", Running, Some("a"));
    script.check_kind(Kind::Export, &["r0.0 a > - a: forecast -/3145728 expected"]);
    script
        .allocate(1, Some("r0.0"), &["a", "b", "c"], None)
        .receive(1, "a", "a", Some(2 * MIB))
        .receive(1, "a", "b", None);
    script.check_kind(
        Kind::Export,
        &[
            "r0.0 a > blk_1 a: done 2097152/2097152",
            "r0.0 a > blk_1 b: active -/2097152",
            "r0.0 b > blk_1 c: forecast 0/2097152",
            "r0.0 a > - a: forecast -/1048576 expected",
        ],
    );
    script.attempt("r0.0", Killed, None);
    assert!(
        flows::rows(&Scope::of(&script.forecaster, None)).iter().all(|flow| !describe(flow).contains(": forecast"))
    );
}

#[test]
fn selectivity_starts_from_the_first_sample_and_then_moves_by_a_quarter() {
    let mut script = Script::with_reducers(&[1000; 4]);
    for (block, written) in (0..).zip([500, 900, 600, 1]) {
        let reducer = format!("r{block}.0");
        script.attempt(&reducer, Running, Some("a")).allocate(block, Some(&reducer), &["b"], None).receive(
            block,
            "a",
            "b",
            Some(written),
        );
    }
    assert_eq!(script.exports(), [1000, 500, 600, 600]);
}

#[test]
fn a_reducer_that_outruns_its_estimate_gets_a_new_one_and_never_nothing() {
    let mut script = Script::with_reducers(&[3 * MIB]);
    script.attempt("r0.0", Running, Some("a"));
    for block in 0..4 {
        script.allocate(block, Some("r0.0"), &["b"], None).receive(block, "a", "b", Some(2 * MIB));
    }
    assert_eq!(script.exports(), [2 * MIB, MIB, MIB, 2 * MIB]);
}

#[test]
fn a_chain_is_rebuilt_from_its_receivers_when_the_name_node_names_no_targets() {
    let mut script = Script::new();
    script.allocate(-7, None, &[], None).receive(-7, "a", "b", Some(9)).receive(-7, "b", "c", Some(9)).receive(
        -7,
        "a",
        "a",
        Some(9),
    );
    let hops =
        flows::rows(&Scope::of(&script.forecaster, None)).into_iter().map(|flow| (flow.hop(), flow.dst_host.unwrap()));
    assert_eq!(hops.collect::<Vec<_>>(), [(1, "a".into()), (2, "b".into()), (3, "c".into())]);
}

#[test]
fn an_erasure_coded_write_is_a_star() {
    let mut script = Script::with_reducers(&[3 * MIB]);
    script.attempt("r0.0", Running, Some("a")).allocate(-32, Some("r0.0"), &["a", "b", "c"], Some(2));
    script.receive(-31, "a", "b", None);
    script.check_kind(
        Kind::Export,
        &[
            "r0.0 a > blk_-32 a: forecast 0/2097152",
            "r0.0 a > blk_-31 b: active -/1048576",
            "r0.0 a > blk_-30 c: forecast 0/2097152",
        ],
    );
}

#[test]
fn a_copy_belongs_to_no_job_and_its_read_is_no_import() {
    let mut script = Script::with_reducers(&[9]);
    script.attempt("r0.0", Succeeded, Some("a")).allocate(1, Some("r0.0"), &["a"], None).receive(1, "a", "a", Some(9));
    script.say(
        "a",
        Fact::BlockCopy(BlockCopy { pool: None, block: 1, targets: vec![address("b")], port: 40000, ended: false }),
    );
    script.read(1, "a", "b", 9).receive(1, "a", "b", None);
    script.check_kind(Kind::Import, &[]);
    script.check_kind(Kind::Replication, &["- a > blk_1 b: active -/9"]);
    assert!(flows::rows(&Scope::of(&script.forecaster, Some(JOB))).iter().all(|flow| flow.kind() != Kind::Replication));
}

#[test]
fn the_nearest_replica_is_forecast_until_another_is_opened() {
    let mut script = Script::with_input(&["a", "b"]);
    script.check(&[]);
    script.attempt("m1.0", Running, Some("c")).check(&["blk_2 a > m1.0 c: forecast 0/8388608"]);
    script
        .say("b", Fact::BlockOpened(BlockOpened { pool: None, block: 2, bytes: None }))
        .check(&["blk_2 b > m1.0 c: forecast 0/8388608"]);
    for (host, rack) in [("a", "/1"), ("b", "/2"), ("c", "/1")] {
        script.say("c", Fact::Rack(Rack { host: address(host), rack: rack.into() }));
    }
    script.check(&["blk_2 a > m1.0 c: forecast 0/8388608"]);
}

#[test]
fn an_overrun_is_told_from_the_next_maps_read_of_the_same_block() {
    let mut script = Script::with_input(&["a"]);
    script.attempt("m0.0", Running, Some("b")).attempt("m1.0", Running, Some("b"));
    script.read(2, "a", "b", MIB).read(2, "a", "b", 8 * MIB).read(2, "a", "c", 5);
    script.check(&[
        "blk_1 a > m0.0 b: forecast 0/8388608",
        "blk_2 a > m0.0 b: done 1048576/1048576 overrun",
        "blk_2 a > m1.0 b: done 8388608/8388608",
        "blk_2 a > - c: done 5/0 unforeseen",
    ]);
}

#[test]
fn a_short_circuit_read_is_local_and_ends_with_its_map() {
    Script::with_input(&["a", "b"])
        .attempt("m1.0", Succeeded, Some("b"))
        .check(&["blk_2 b > m1.0 b: done -/8388608 unobserved"]);
}

/// The paper's Figure 4 in small: an import feeds a map, two maps a reducer, and the reducer a pipeline.
fn figure_4() -> Script {
    let mut script = Script::with_input(&["a"]);
    script.attempt("m1.0", Running, Some("b")).index("b", "m1.0", &[30]).index("a", "m0.0", &[20]);
    script.attempt("r0.0", Running, Some("c")).allocate(9, Some("r0.0"), &["a", "b"], None);
    script
}

#[test]
fn causes_come_before_effects_and_the_counts_agree_with_the_relations() {
    let script = figure_4();
    let related = |id: &str| {
        dependencies::relations(&Scope::of(&script.forecaster, None), id)
            .into_iter()
            .map(|row| (row.relation(), row.id))
    };
    let expected = [
        (Relation::Cause, "m1.0/in0"),
        (Relation::Effect, "blk_9/1"),
        (Relation::Effect, "blk_9/2"),
        (Relation::CoDependent, "m0.0/0.0"),
    ];
    assert_eq!(related("m1.0/0.0").collect::<Vec<_>>(), expected.map(|(how, id)| (how, id.to_owned())));
    assert!(related("blk_9/1").any(|other| other == (Relation::CoDependent, "blk_9/2".into())));
    for row in dependencies::rows(&Scope::of(&script.forecaster, None)) {
        let count = |wanted| related(&row.id).filter(|(how, _)| *how == wanted).count() as u64;
        assert_eq!(
            [row.causes, row.effects, row.co_dependent],
            [Relation::Cause, Relation::Effect, Relation::CoDependent].map(count)
        );
    }
}

#[test]
fn the_two_policies_rank_by_phase_and_by_group() {
    let script = figure_4();
    let ranked = |order| {
        priorities::rows(&Scope::of(&script.forecaster, None), order)
            .into_iter()
            .map(|row| format!("{} {}", row.rank, row.id))
    };
    assert_eq!(
        ranked(Order::Phase).collect::<Vec<_>>(),
        ["1 m1.0/in0", "2 m0.0/0.0", "2 m1.0/0.0", "3 blk_9/1", "3 blk_9/2"]
    );
    assert_eq!(
        ranked(Order::Group).collect::<Vec<_>>(),
        ["1 m0.0/0.0", "2 m1.0/0.0", "3 blk_9/1", "3 blk_9/2", "4 m1.0/in0"]
    );
}

#[test]
fn a_job_that_recurs_starts_from_its_last_runs_selectivity_even_after_that_has_expired() {
    let mut script = Script::with_reducers(&[1000]);
    let named = |job: &str, name: &str| {
        Fact::Job(Job { job: job.into(), name: Some(name.into()), maps: Some(1), replicas: Some(1), ..Job::default() })
    };
    script.say("a", named(JOB, "sums of day 24")).attempt("r0.0", Running, Some("a"));
    script.allocate(1, Some("r0.0"), &["b"], None).receive(1, "a", "b", Some(300)).end(Succeeded);
    script.job = "next";
    script.say("a", named("next", "sums of day 25")).index("a", "m0.0", &[2000]).attempt("r0.0", Running, Some("a"));
    assert_eq!(script.exports(), [1000, 600]);
    script.forecaster.expire(script.now_us, std::time::Duration::ZERO);
    assert_eq!(script.exports(), [600]);
}

#[test]
fn a_file_that_outgrows_the_guess_from_other_files_is_expected_to_fill_its_blocks() {
    let mut script = Script::new();
    let mut block = 0;
    let mut write = |path: &str, sizes: &[u64]| {
        for bytes in sizes {
            block += 1;
            let allocation =
                Allocation { block, path: path.into(), targets: vec![address("b")], ..Allocation::default() };
            script.say("c", Fact::Allocation(allocation)).receive(block, "a", "b", Some(*bytes));
        }
    };
    write("/sales/1", &[4 * MIB, MIB + 1]);
    // The first has the same folder as that, and the second only the same ending.
    write("/sales/2", &[4 * MIB, 4 * MIB, 4 * MIB, 1]);
    write("/stock/1", &[4 * MIB, 1]);
    assert_eq!(script.exports()[2..], [4 * MIB, MIB + 1, 4 * MIB, 4 * MIB, 4 * MIB, 4 * MIB]);
}

#[test]
fn the_sites_block_size_holds_until_a_full_block_has_been_seen() {
    let mut script = Script::new();
    for block in 1..=3 {
        let targets = vec![address("b")];
        let allocation = Allocation {
            block,
            path: "/big".into(),
            targets,
            usual_block_bytes: Some(8 * MIB),
            ..Allocation::default()
        };
        script.say("c", Fact::Allocation(allocation)).receive(block, "a", "b", Some(4 * MIB));
    }
    assert_eq!(script.exports(), [8 * MIB, 4 * MIB, 4 * MIB]);
}

#[test]
fn a_stages_tasks_learn_which_share_of_their_range_they_read() {
    let mut script = Script::with_input(&["a"]);
    script.say("a", Fact::Job(Job { job: JOB.into(), name: Some("report".into()), ..Job::default() }));
    script.stage(0, 2, &[], None);
    let task = |script: &mut Script, number: u32, state: Progress| {
        let attempt = Attempt {
            job: JOB.into(),
            attempt: format!("task_{number}"),
            state: state.into(),
            host: Some("b".into()),
            map: Some(number),
            step: Some(Step { stage: 0, number, partition: Some(number), index: None }),
            ..Attempt::default()
        };
        script.say("a", Fact::Attempt(attempt));
    };
    task(&mut script, 0, Running);
    for column in [0..MIB, 5 * MIB..6 * MIB] {
        let transfer = script.transfer("b", column, true);
        script.say("a", Fact::BlockRead(BlockRead { pool: None, block: 1, transfer, line: None }));
    }
    task(&mut script, 0, Succeeded);
    task(&mut script, 1, Running);

    let flows = flows::rows(&Scope::of(&script.forecaster, None));
    let size_for = |task: &str| {
        let flow = flows.iter().find(|flow| flow.dst() == task && flow.remark() != "overrun").unwrap();
        (flow.forecast_bytes, flow.low_bytes, flow.high_bytes)
    };
    assert_eq!(describe(&flows[0]), "blk_1 a > task_0 b: done 2097152/8388608");
    assert!(flows.iter().all(|flow| flow.remark() != "unforeseen"));
    assert_eq!(size_for("task_0"), (8 * MIB, None, None));
    assert_eq!(size_for("task_1"), (2 * MIB, Some(MIB), Some(3 * MIB)));
}

#[test]
fn a_losing_twins_import_is_cancelled_and_a_split_of_countless_pieces_is_one_flow() {
    let mut script = Script::with_input(&["a"]);
    script.attempt("m1.0", Running, Some("b")).attempt("m1.1", Succeeded, Some("a"));
    script.check(&["blk_2 a > m1.0 b: cancelled 0/8388608", "blk_2 a > m1.1 a: done -/8388608 unobserved"]);
    let pieces = vec![Piece { file_system: None, path: "/in".into(), offset: 0, bytes: 1 }; 999];
    script.say("a", Fact::Split(Split { job: JOB.into(), map: Some(2), pieces, ..Split::default() })).attempt(
        "m2.0",
        Running,
        Some("b"),
    );
    assert_eq!(flows::rows(&Scope::of(&script.forecaster, None)).iter().filter(|flow| flow.dst() == "m2.0").count(), 1);
}

#[test]
fn a_waiting_reducers_remote_output_is_announced_once_every_map_is_in() {
    let mut script = Script::new();
    script.say("a", Fact::Job(Job { job: JOB.into(), maps: Some(2), ..Job::default() }));
    script.attempt("r0.0", Waiting, None).index("a", "m0.0", &[10]).check_kind(Kind::Export, &[]);
    script.index("b", "m1.0", &[20]).check_kind(Kind::Export, &["r0.0 - > - -: forecast -/30 expected"; 2]);
}

proptest! {
    /// A damaged line can give a group any id, and fewer or more targets than it has blocks.
    #[test]
    fn whatever_the_name_node_planned_each_received_byte_is_shown_once(
        base in prop::sample::select(vec![i64::MIN, -32, -16, i64::MAX - 31]),
        plans in prop::collection::vec(
            (
                prop_oneof![Just(0), 0..32i64],
                prop_oneof![0..4usize, 15..19usize],
                prop::option::of(prop_oneof![0..4u32, Just(u32::MAX)]),
            ),
            0..4,
        ),
        received in prop::collection::btree_set(prop_oneof![0..3i64, 0..32i64], 0..6),
    ) {
        let mut script = Script::with_reducers(&[3 * MIB]);
        script.attempt("r0.0", Running, Some("a"));
        for (offset, targets, data_units) in plans {
            let targets: Vec<&str> = ["b", "c", "a"].into_iter().cycle().take(targets).collect();
            script.allocate(base + offset, Some("r0.0"), &targets, data_units);
        }
        for offset in &received {
            script.receive(base + offset, "a", "b", Some(9));
        }
        let rows = flows::rows(&Scope::of(&script.forecaster, None));
        prop_assert_eq!(rows.iter().map(|flow| flow.observed_bytes()).sum::<u64>(), 9 * received.len() as u64);
    }
}
