//! Spark's tasks can leave unread what their stage or their split entitles them to. Only what was seen counts as sent.

use super::rig::*;
use crate::fact::Progress::{Running, Succeeded};
use crate::fact::*;
use crate::*;

fn watched_rig() -> Rig {
    let mut rig = Rig::new();
    rig.wait(1, &HOSTS);
    rig
}

fn say(rig: &mut Rig, fact: JobFact) {
    rig.say("a", of_job("job", fact));
}

/// Stage 1 fetches a shuffle from a and caches it. Stage 2 has the same parent, and `meanwhile` happens while it runs.
fn sent_with_a_cached_stage(meanwhile: impl FnOnce(&mut Rig)) -> Bytes {
    let mut rig = watched_rig();
    for fact in [stage(0, 1, &[], true), task(0, 0, 0, Succeeded, "a"), task_output(0, 0, &[700])] {
        say(&mut rig, fact);
    }
    let transfer = rig.transfer(address("b"), 0..700);
    for fact in
        [stage(1, 1, &[0], true), task(1, 1, 0, Running, "b"), fetch("t0", transfer), task(1, 1, 0, Succeeded, "b")]
    {
        say(&mut rig, fact);
    }
    rig.wait(5, &HOSTS);
    say(&mut rig, stage(2, 1, &[0], false));
    say(&mut rig, task(2, 2, 0, Running, "b"));
    assert_eq!(rig.remote(Some("job")).pending, Bytes(700));
    rig.wait(2, &[]);
    meanwhile(&mut rig);
    rig.wait(2, &HOSTS);
    say(&mut rig, task(2, 2, 0, Succeeded, "b"));
    rig.remote(Some("job")).sent
}

#[test]
fn a_fetch_that_a_watching_agent_did_not_see_did_not_happen() {
    assert_eq!(sent_with_a_cached_stage(|_| {}), Bytes(700));
}

#[test]
fn after_any_break_in_the_watch_an_unseen_fetch_counts_at_its_forecast() {
    for heartbeat in [
        Heartbeat { lost: 1, ..Heartbeat::default() },
        Heartbeat { is_degraded: true, ..Heartbeat::default() },
        Heartbeat { detached: Some("paused".into()), ..Heartbeat::default() },
    ] {
        let sent = sent_with_a_cached_stage(|rig| rig.say("a", Fact::Host(HostFact::Heartbeat(heartbeat))));
        assert_eq!(sent, Bytes(1400));
    }
    assert_eq!(sent_with_a_cached_stage(|rig| rig.epoch += 1), Bytes(1400));
}

#[test]
fn a_columnar_read_counts_at_the_columns_that_were_seen() {
    let mut rig = watched_rig();
    for fact in
        [task(0, 0, 0, Running, "b"), split(0, "/table.parquet", 2 << 20), located("/table.parquet", 0..2, 1 << 20)]
    {
        say(&mut rig, fact);
    }
    // It takes one column and the footer from the second block, and nothing from the first.
    for bytes in [500_000..600_000, 1_040_000..1_048_000] {
        let transfer = rig.transfer(address("b"), bytes);
        rig.say("a", block_read(1, transfer));
    }
    say(&mut rig, task(0, 0, 0, Succeeded, "b"));
    let remote = rig.remote(Some("job"));
    assert_eq!((remote.sent, remote.pending), (Bytes(108_000), Bytes::ZERO));
    assert_eq!(rig.remote(None).sent, Bytes::ZERO);
}
