//! Pairs the flows on the wire with the controller's forecasts. docs/accuracy.md has the definitions.
//!
//! Each flow on the wire takes at most one forecast, and each forecast goes to at most one flow. A remote forecast that
//! is left over never ran, and is judged too. One that has vanished by the end of the run is not.

use std::collections::BTreeSet;

use super::history::{Forecast, History, Version};
use super::pools::Pools;
use super::{Subject, WireFlow};

// The reasons for setting a flow apart, in the words of the report.
const KILLED: &str = "of killed attempts";
const OVERRUN: &str = "overruns";
const NO_TASK: &str = "not by tasks";
const REFETCHED: &str = "refetched";

/// A flow that ran, or was forecast, or both.
#[derive(Clone, Debug)]
pub struct Judged {
    pub kind: String,
    /// This says why no file could have foretold these bytes. It is `None` for a flow that the targets apply to.
    pub apart: Option<&'static str>,
    /// This is what the packets show, if the flow ran.
    pub wire: Option<WireFlow>,
    /// This is the controller's row at the end of the run, if it has one.
    pub row: Option<Forecast>,
    /// This is the last volume forecast before the first packet, or for a flow that never ran, the last of all.
    pub forecast_bytes: u64,
    /// The lead runs from when the hosts were right and the volume within a tenth, to the first packet.
    pub lead_us: Option<i64>,
    /// This lead does not ask for the right source, since a client may pick any of a block's replicas.
    pub sourceless_lead_us: Option<i64>,
}

impl Judged {
    pub fn wire_bytes(&self) -> u64 {
        self.wire.as_ref().map_or(0, |wire| wire.bytes)
    }
}

/// What the search for a flow's forecast has found.
#[derive(Clone, Copy)]
enum Pairing<'a> {
    Paired(&'a Forecast),
    /// The flow was forecast, but other tries at it have taken all such forecasts.
    Taken,
    NeverForecast,
}

pub fn pair(mut wire: Vec<WireFlow>, history: &History) -> Vec<Judged> {
    // Whole flows choose first, and the earlier before the later. So of several tries at one flow, the first whole one
    // gets the forecast, and the others are refetches.
    wire.sort_by_key(|flow| (!flow.is_whole, flow.first_us));

    let lookalikes = |flow: &WireFlow| history.last().filter(|row| describes(row, flow)).collect();
    let pools = Pools::of(&wire, lookalikes);
    let mut taken_ids = BTreeSet::new();
    let mut judged = Vec::new();
    for flow in &wire {
        let mut candidates = lookalikes(flow);
        candidates.retain(|row| pools.agree(row, flow));
        let pairing = find_forecast(flow, candidates, &taken_ids);
        if let Pairing::Paired(row) = pairing {
            taken_ids.insert(row.id.as_str());
        }
        judged.push(judge_sent(flow, pairing, history));
    }
    for row in history.last() {
        if row.is_remote() && row.forecast_bytes > 0 && !taken_ids.contains(row.id.as_str()) {
            judged.push(judge_unsent(row));
        }
    }
    judged
}

/// Several forecasts can describe one flow, as when a map reads two ranges of a block. The flow then takes the free
/// one whose observed bytes are nearest to its own. One that nothing observed comes last.
fn find_forecast<'a>(flow: &WireFlow, candidates: Vec<&'a Forecast>, taken_ids: &BTreeSet<&str>) -> Pairing<'a> {
    if candidates.is_empty() {
        return Pairing::NeverForecast;
    }
    let free = candidates.into_iter().filter(|row| !taken_ids.contains(row.id.as_str()));
    let distance = |row: &&Forecast| row.observed_bytes.map_or(u64::MAX, |observed| observed.abs_diff(flow.bytes));
    match free.min_by_key(distance) {
        Some(row) => Pairing::Paired(row),
        None => Pairing::Taken,
    }
}

/// A forecast describes a flow if it has the same kind, receiving host and subject. The sending host is not compared:
/// a forecast from the wrong replica is still that flow's forecast, and loses only its lead.
fn describes(row: &Forecast, flow: &WireFlow) -> bool {
    if row.kind != flow.subject.kind() || row.dst_host.as_ref() != Some(&flow.dst_host) {
        return false;
    }
    let src = row.src.as_ref();
    let dst = row.dst.as_ref();
    match &flow.subject {
        // The request names the partition and not the reducer's attempt, so any attempt at that reducer fits.
        Subject::Partition { map, partition } => {
            src == Some(map) && dst.is_some_and(|reducer| reducer.contains(&format!("_r_{partition:06}_")))
        }
        Subject::Range { map, reader } => src == Some(map) && dst == Some(reader),
        // A task's client name has its attempt's id and then `_`, which keeps attempt 1 from matching attempt 10.
        Subject::Read { block, client } => {
            src == Some(&block_name(*block)) && dst.is_some_and(|map| client.contains(&format!("{map}_")))
        }
        Subject::Write { block, .. } | Subject::Copy { block } => dst == Some(&block_name(*block)),
    }
}

fn block_name(block: i64) -> String {
    format!("blk_{block}")
}

fn judge_sent(flow: &WireFlow, pairing: Pairing<'_>, history: &History) -> Judged {
    let row = match pairing {
        Pairing::Paired(row) => Some(row),
        Pairing::Taken | Pairing::NeverForecast => None,
    };
    let versions = row.map_or_else(Vec::new, |row| history.before(&row.id, flow.first_us));
    Judged {
        kind: flow.subject.kind().to_owned(),
        apart: why_sent_is_apart(flow, pairing),
        wire: Some(flow.clone()),
        row: row.cloned(),
        forecast_bytes: versions.first().map_or(0, |newest| newest.forecast.forecast_bytes),
        lead_us: lead_us(flow, &versions, has_both_hosts_and_volume),
        sourceless_lead_us: lead_us(flow, &versions, has_destination_and_volume),
    }
}

/// The first rule that fits gives the reason.
fn why_sent_is_apart(flow: &WireFlow, pairing: Pairing<'_>) -> Option<&'static str> {
    // The job's client, its master and the NodeManagers have no attempt in their HDFS client's name.
    if let Subject::Read { client, .. } | Subject::Write { client, .. } = &flow.subject
        && !client.contains("attempt_")
    {
        return Some(NO_TASK);
    }
    if matches!(pairing, Pairing::Taken) {
        return Some(REFETCHED);
    }
    if flow.is_whole {
        return None;
    }
    // The flow broke off. If the controller has withdrawn its forecast, that is put down to a killed attempt.
    if matches!(pairing, Pairing::Paired(row) if row.is_cancelled()) {
        return Some(KILLED);
    }
    // A map reads past its split for the end of a record, and hangs up once it has that.
    if matches!(flow.subject, Subject::Read { .. }) {
        return Some(OVERRUN);
    }
    None
}

/// The lead begins with the oldest version from which on the forecast stayed right. `versions` has the newest first.
fn lead_us(flow: &WireFlow, versions: &[Version<'_>], is_right: fn(&Forecast, &WireFlow) -> bool) -> Option<i64> {
    let oldest_right = versions.iter().take_while(|version| is_right(version.forecast, flow)).last()?;
    Some(flow.first_us - oldest_right.since_us)
}

fn has_destination_and_volume(forecast: &Forecast, flow: &WireFlow) -> bool {
    let is_within_a_tenth = forecast.forecast_bytes.abs_diff(flow.bytes) <= flow.bytes / 10;
    forecast.dst_host.as_ref() == Some(&flow.dst_host) && is_within_a_tenth
}

fn has_both_hosts_and_volume(forecast: &Forecast, flow: &WireFlow) -> bool {
    forecast.src_host.as_ref() == Some(&flow.src_host) && has_destination_and_volume(forecast, flow)
}

fn judge_unsent(row: &Forecast) -> Judged {
    Judged {
        kind: row.kind.clone(),
        apart: why_unsent_is_apart(row),
        wire: None,
        row: Some(row.clone()),
        forecast_bytes: row.forecast_bytes,
        lead_us: None,
        sourceless_lead_us: None,
    }
}

/// There are no packets to go by, so these rules take the controller's own word. The first that fits gives the reason.
fn why_unsent_is_apart(row: &Forecast) -> Option<&'static str> {
    if row.has_remark("overrun") {
        Some(OVERRUN)
    } else if row.kind == "export" && row.src.is_none() {
        Some(NO_TASK)
    } else if row.is_cancelled() {
        Some(KILLED)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::Score;
    use crate::judge::history::Change;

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
        WireFlow {
            subject,
            pool: None,
            src_host: "a".into(),
            dst_host: "b".into(),
            bytes,
            is_whole: bytes == 100,
            first_us,
        }
    }

    #[test]
    fn late_wrong_missing_and_idle_forecasts_all_cost() {
        let history = History::new(vec![
            forecast(10, "good", None, 100),
            forecast(30, "good", Some("b"), 95),
            forecast(60, "good", Some("b"), 100),
            forecast(60, "late", Some("b"), 100),
            forecast(10, "wrong", Some("b"), 120),
            forecast(10, "idle", Some("b"), 7),
        ]);
        let wire = ["good", "late", "wrong", "missing"].map(|map| sent(map, 50, 100));
        let judged = pair([&wire[..], &[sent("good", 40, 8)]].concat(), &history);
        let (apart, rest): (Vec<_>, Vec<_>) = judged.iter().partition(|flow| flow.apart.is_some());
        assert_eq!(Score::of(apart).wire_bytes, 8);
        let score = Score::of(rest);
        assert_eq!((score.flows, score.foreseen, &score.leads_us[..]), (4, 2, &[20][..]));
        assert_eq!(score.error_bytes, 5 + 100 + 20 + 100 + 7);
    }

    const MAP: &str = "attempt_1_1_m_000000_1";

    /// A forecast that `MAP`, on host b, reads 100 bytes of block 7 from host a.
    fn import(id: &str) -> Forecast {
        Forecast {
            id: id.into(),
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

    /// That read, as made by a client at time 50.
    fn read(client: &str, is_whole: bool) -> WireFlow {
        let subject = Subject::Read { block: 7, client: format!("DFSClient_{client}_42_1") };
        WireFlow {
            subject,
            pool: Some("BP-1".into()),
            src_host: "a".into(),
            dst_host: "b".into(),
            bytes: 100,
            is_whole,
            first_us: 50,
        }
    }

    /// The rows come at times 10, 20, 30 and so on.
    fn history_of(rows: impl IntoIterator<Item = Forecast>) -> History {
        let change = |(step, row): (i64, Forecast)| Change { at_us: 10 * step, id: row.id.clone(), flow: Some(row) };
        History::new((1..).zip(rows).map(change).collect())
    }

    #[test]
    fn a_forecast_must_have_the_flows_kind_receiver_and_subject_but_not_its_sender() {
        let flow = read(MAP, true);
        assert!(describes(&Forecast { src_host: Some("c".into()), ..import("x") }, &flow));
        assert!(!describes(&Forecast { dst_host: Some("c".into()), ..import("x") }, &flow));
        assert!(!describes(&Forecast { kind: "export".into(), ..import("x") }, &flow));
        assert!(!describes(&Forecast { src: Some("blk_70".into()), ..import("x") }, &flow));
        assert!(!describes(&import("x"), &read("attempt_1_1_m_000000_10", true)));
    }

    #[test]
    fn a_flow_takes_the_free_forecast_whose_observed_bytes_are_nearest() {
        let history = history_of([
            import("blind"),
            Forecast { observed_bytes: Some(10), ..import("far") },
            Forecast { observed_bytes: Some(99), ..import("near") },
        ]);
        let judged = pair(vec![read(MAP, true); 4], &history);
        let ids: Vec<_> = judged.iter().map(|flow| flow.row.as_ref().map(|row| row.id.as_str())).collect();
        assert_eq!(ids, [Some("near"), Some("far"), Some("blind"), None]);
        assert_eq!(judged[3].apart, Some(REFETCHED));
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
            ..read(MAP, true)
        };
        let rows = [
            export("blk_7~1/2", 7, 60),
            export("blk_7/2", 7, 70),
            export("blk_8/2", 8, 80),
            // The controller has put this block in the wrong pool.
            export("blk_9/2", 9, 90),
        ];
        let wire = vec![write("B", 7, 60), write("A", 7, 70), write("A", 8, 80), write("B", 9, 90)];
        let judged = pair(wire, &history_of(rows));
        let ids: Vec<_> = judged.iter().map(|flow| flow.row.as_ref().map(|row| row.id.as_str())).collect();
        assert_eq!(ids, [Some("blk_7~1/2"), Some("blk_7/2"), Some("blk_8/2"), None, Some("blk_9/2")]);
        assert!(judged[3].apart.is_none() && judged[4].wire.is_none());
    }

    #[test]
    fn a_sent_flow_is_set_apart_by_the_first_rule_that_fits() {
        let standing = import("x");
        let cancelled = Forecast { state: "cancelled".into(), ..import("x") };
        for (flow, pairing, reason) in [
            (read("NONMAPREDUCE", false), Pairing::Taken, Some(NO_TASK)),
            (read(MAP, false), Pairing::Taken, Some(REFETCHED)),
            (read(MAP, false), Pairing::Paired(&cancelled), Some(KILLED)),
            (read(MAP, false), Pairing::Paired(&standing), Some(OVERRUN)),
            (read(MAP, false), Pairing::NeverForecast, Some(OVERRUN)),
            (read(MAP, true), Pairing::Paired(&cancelled), None),
            (sent("broken", 50, 8), Pairing::Paired(&standing), None),
        ] {
            assert_eq!(why_sent_is_apart(&flow, pairing), reason, "{flow:?}");
        }
    }

    #[test]
    fn an_unsent_forecast_is_judged_if_it_is_remote_and_not_empty() {
        let history = history_of([
            import("a"),
            Forecast { remark: Some("overrun".into()), state: "cancelled".into(), ..import("b") },
            Forecast { kind: "export".into(), src: None, state: "cancelled".into(), ..import("c") },
            Forecast { state: "cancelled".into(), ..import("d") },
            Forecast { local: Some(true), ..import("local") },
            Forecast { local: None, ..import("unplaced") },
            Forecast { forecast_bytes: 0, ..import("empty") },
        ]);
        let reasons: Vec<_> = pair(Vec::new(), &history).iter().map(|flow| flow.apart).collect();
        assert_eq!(reasons, [None, Some(OVERRUN), Some(NO_TASK), Some(KILLED)]);
    }

    #[test]
    fn a_lead_begins_when_the_forecast_last_became_right() {
        let history = history_of([
            import("x"),
            Forecast { forecast_bytes: 111, ..import("x") },
            Forecast { forecast_bytes: 110, src_host: Some("c".into()), ..import("x") },
            Forecast { forecast_bytes: 90, ..import("x") },
        ]);
        let judged = pair(vec![read(MAP, true)], &history).remove(0);
        assert_eq!(judged.forecast_bytes, 90);
        assert_eq!(judged.lead_us, Some(10));
        assert_eq!(judged.sourceless_lead_us, Some(20));
    }
}
