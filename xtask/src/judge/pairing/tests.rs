use super::*;
use crate::judge::Score;
use crate::judge::history::Change;

const MAP: &str = "attempt_1_1_m_000000_1";

fn forecast(at_us: i64, map: &str, dst_host: Option<&str>, forecast_bytes: u64) -> Change {
    let flow = Forecast {
        id: map.into(),
        kind: "shuffle".into(),
        src: Some(map.into()),
        dst: Some("attempt_1_1_r_000000_0".into()),
        src_host: Some("a".into()),
        dst_host: dst_host.map(Into::into),
        local: dst_host.map(|_| false),
        forecast_bytes,
        ..Forecast::default()
    };
    Change { at_us, id: map.into(), flow: Some(flow) }
}

fn sent(map: &str, first_us: i64, bytes: u64) -> WireFlow {
    let subject = Subject::Partition { map: map.into(), partition: 0 };
    WireFlow { is_whole: bytes == 100, ..WireFlow::new(subject, "a".into(), "b".into(), bytes, first_us) }
}

/// A forecast that `MAP`, on host b, reads 100 bytes of block 7 from host a.
fn import(id: &str) -> Forecast {
    Forecast {
        id: id.into(),
        job: Some("job".into()),
        kind: "import".into(),
        src: Some("blk_7".into()),
        dst: Some(MAP.into()),
        src_host: Some("a".into()),
        dst_host: Some("b".into()),
        local: Some(false),
        forecast_bytes: 100,
        ..Forecast::default()
    }
}

/// That read, asked for at time 45 and begun at 55.
fn read() -> WireFlow {
    let subject = Subject::Read { block: 7, client: String::new() };
    WireFlow {
        pool: Some("BP-1".into()),
        asked_us: Some(45),
        job: Some("job".into()),
        task: Some(MAP.into()),
        ..WireFlow::new(subject, "a".into(), "b".into(), 100, 55)
    }
}

/// The rows come at times 10, 20, 30 and so on.
fn judge(wire: Vec<WireFlow>, rows: impl IntoIterator<Item = Forecast>) -> Vec<Judged> {
    let change = |(step, row): (i64, Forecast)| Change { at_us: 10 * step, id: row.id.clone(), flow: Some(row) };
    pair(wire, &History::new((1..).zip(rows).map(change).collect()), &Records::default())
}

fn row_ids(judged: &[Judged]) -> Vec<Option<&str>> {
    judged.iter().map(|flow| flow.row.as_ref().map(|row| row.id.as_str())).collect()
}

#[test]
fn late_wrong_missing_idle_and_vanished_forecasts_all_cost() {
    let history = History::new(vec![
        forecast(10, "good", None, 100),
        forecast(30, "good", Some("b"), 95),
        forecast(60, "good", Some("b"), 100),
        forecast(60, "late", Some("b"), 100),
        forecast(10, "wrong", Some("b"), 120),
        forecast(10, "idle", Some("b"), 7),
        forecast(10, "vanished", Some("b"), 2),
        Change { at_us: 20, id: "vanished".into(), flow: None },
    ]);
    let wire = ["good", "late", "wrong", "missing"].map(|map| sent(map, 50, 100));
    let judged = pair([&wire[..], &[sent("good", 40, 8)]].concat(), &history, &Records::default());
    let (apart, rest): (Vec<_>, Vec<_>) = judged.iter().partition(|flow| flow.apart.is_some());
    assert_eq!(Score::of(apart).wire_bytes, 8);
    let score = Score::of(rest);
    assert_eq!([score.flows, score.forecast_flows], [4, 2]);
    assert_eq!([score.foreseen_bytes(20), score.foreseen_bytes(21)], [100, 0]);
    assert_eq!([score.unsent_bytes, score.overshoot_bytes], [7 + 2, 20]);
    assert_eq!(score.error_bytes, 5 + 100 + 20 + 100 + 7 + 2);
}

#[test]
fn a_forecast_must_have_the_flows_kind_receiver_job_and_subject_but_not_its_sender() {
    assert!(describes(&Forecast { src_host: Some("c".into()), ..import("x") }, &read()));
    for other in [
        Forecast { dst_host: Some("c".into()), ..import("x") },
        Forecast { kind: "export".into(), ..import("x") },
        Forecast { src: Some("blk_70".into()), ..import("x") },
        Forecast { dst: Some(format!("{MAP}0")), ..import("x") },
        Forecast { job: Some("other".into()), ..import("x") },
    ] {
        assert!(!describes(&other, &read()), "{other:?}");
    }
}

#[test]
fn a_flow_takes_the_free_row_that_fits_best() {
    let rows = [
        Forecast { forecast_bytes: 0, observed_bytes: Some(100), ..import("seen") },
        Forecast { forecast_bytes: 500, ..import("large") },
        import("blind"),
        Forecast { observed_bytes: Some(10), ..import("far") },
        Forecast { observed_bytes: Some(99), ..import("near") },
        import("late"),
    ];
    let expected = [Some("near"), Some("far"), Some("blind"), Some("large"), Some("late"), Some("seen"), None];
    assert_eq!(row_ids(&judge(vec![read(); 7], rows)), expected);
}

#[test]
fn a_forecast_for_the_same_block_id_in_another_pool_is_not_the_flows() {
    let export = |id: &str, block: i64, bytes| Forecast {
        kind: "export".into(),
        dst: Some(block_name(block)),
        observed_bytes: Some(bytes),
        ..import(id)
    };
    let write = |pool: &str, block, bytes| WireFlow {
        subject: Subject::Write { block, client: MAP.into() },
        pool: Some(pool.into()),
        bytes,
        ..read()
    };
    let rows = [
        export("blk_7~1/2", 7, 60),
        export("blk_7/2", 7, 70),
        export("blk_8/2", 8, 80),
        // The controller has put this block in the wrong pool.
        export("blk_9/2", 9, 90),
    ];
    let judged = judge(vec![write("B", 7, 60), write("A", 7, 70), write("A", 8, 80), write("B", 9, 90)], rows);
    assert_eq!(row_ids(&judged), [Some("blk_7~1/2"), Some("blk_7/2"), Some("blk_8/2"), None, Some("blk_9/2")]);
    assert!(judged[3].apart.is_none() && judged[4].wire.is_none());
}

#[test]
fn the_packets_and_the_frameworks_records_decide_what_is_set_apart() {
    let mut records = Records::default();
    records.attempt_mut("job", MAP).has_succeeded = true;
    records.attempt_mut("job", "task_1").has_succeeded = true;
    records.attempt_mut("job", "killed");
    let broken = |task: Option<&str>| WireFlow { is_whole: false, task: task.map(Into::into), ..read() };
    for (flow, is_first_try, reason) in [
        (sent("map", 50, 100), false, Some(REFETCHED)),
        (sent("map", 50, 8), true, None),
        (broken(Some("killed")), true, Some(KILLED)),
        (broken(Some(MAP)), true, Some(OVERRUN)),
        (broken(Some("task_1")), true, None),
        (broken(None), true, None),
        (WireFlow { task: Some("killed".into()), ..read() }, true, None),
    ] {
        assert_eq!(why_sent_is_apart(&flow, is_first_try, &records), reason, "{flow:?}");
    }
    let cancelled = Forecast { state: "cancelled".into(), remark: Some("overrun".into()), ..import("x") };
    assert_eq!(judge_unsent(&cancelled, &records).apart, None);
    assert_eq!(judge_unsent(&Forecast { dst: Some("killed".into()), ..import("x") }, &records).apart, Some(KILLED));
}

#[test]
fn an_unsent_forecast_is_judged_if_it_is_remote_and_not_empty() {
    let rows = [
        import("remote"),
        Forecast { local: Some(true), ..import("local") },
        Forecast { local: None, ..import("unplaced") },
        Forecast { forecast_bytes: 0, ..import("empty") },
    ];
    assert_eq!(row_ids(&judge(Vec::new(), rows)), [Some("remote")]);
}

#[test]
fn a_lead_begins_when_the_forecast_last_became_right_and_a_random_source_need_not_be() {
    let rows = [
        import("x"),
        Forecast { forecast_bytes: 111, ..import("x") },
        Forecast { forecast_bytes: 110, src_host: Some("c".into()), ..import("x") },
        Forecast { forecast_bytes: 90, ..import("x") },
    ];
    let fixed = judge(vec![read()], rows.clone()).remove(0);
    assert_eq!(fixed.forecast_bytes, 90);
    assert_eq!(fixed.lead_us, Some(15));
    assert_eq!(judge(vec![WireFlow { is_source_random: true, ..read() }], rows)[0].lead_us, Some(25));
}

#[test]
fn a_source_that_is_learnt_after_the_request_is_no_hit() {
    let unsure = Forecast { src_host: Some("c".into()), ..import("x") };
    let rows = [vec![unsure; 4], vec![import("x")]].concat();
    assert_eq!(judge(vec![read()], rows.clone())[0].lead_us, None);
    let score = Score::of(&judge(vec![WireFlow { is_source_random: true, ..read() }], rows));
    assert_eq!([score.foreseen_bytes(0), score.random_sources, score.source_hits], [100, 1, 0]);
}

#[test]
fn a_read_that_was_forecast_as_local_is_not_foreseen() {
    let local = Forecast { src_host: Some("b".into()), local: Some(true), ..import("x") };
    assert_eq!(judge(vec![WireFlow { is_source_random: true, ..read() }], [local])[0].lead_us, None);
}
