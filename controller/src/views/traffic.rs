//! `traffic`: who is using the network, with what the interfaces count beyond that.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hadoopwatch_core::flow::{Class, Kind};
use hadoopwatch_core::totals::Amounts;
use hadoopwatch_core::{Account, Bytes, Host, JobId, Metered};
use hadoopwatch_proto::{By, Question, TrafficRow};
use rustc_hash::FxHashMap;

use super::Scope;
use crate::wire::ToWire;

pub const JOB: &str = "job";
const UNATTRIBUTED: &str = "unattributed";

/// What a row stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Owner<'a> {
    class: &'static str,
    /// This is the job, the user or the queue.
    id: Option<&'a str>,
    name: Option<&'a str>,
}

/// The amounts of each kind of flow, in the order of the kinds.
#[derive(Clone, Copy, Default)]
struct ByKind([Amounts; 4]);

/// The rows with the most pending bytes come first, and then those that have sent the most.
pub fn rows(scope: &Scope<'_>) -> Vec<TrafficRow> {
    let accounts = scope.accounts();
    let mut owners: Vec<(Owner<'_>, ByKind)> = Vec::with_capacity(accounts.len());
    // The interfaces' counters know only hosts and times.
    let Question { kinds, states, attempt, .. } = &scope.question;
    let has_unattributed = !scope.narrows_jobs() && kinds.is_empty() && states.is_empty() && attempt.is_none();
    let mut meters = if has_unattributed { meters(scope) } else { FxHashMap::default() };
    for account in &accounts {
        // A job's flows are all of one class, and the others' are of few.
        let mut classes: BTreeMap<Class, ByKind> = BTreeMap::new();
        scope.sums_of(*account, |sum| {
            if sum.is_local() != Some(true) {
                classes.entry(sum.class).or_default().0[sum.kind as usize] += sum.amounts;
            }
        });
        for (class, amounts) in classes {
            owners.push((owner(*account, class, scope.question.by()), amounts));
        }
        if !meters.is_empty() {
            account.subtract_from(&mut meters);
        }
    }
    owners.sort_unstable_by_key(|(owner, _)| *owner);
    let mut rows: Vec<TrafficRow> = owners.chunk_by(|(one, _), (next, _)| one == next).map(row).collect();
    rows.sort_by_cached_key(|row| Reverse((row.pending_bytes, row.sent_bytes)));

    if has_unattributed {
        // No counter gives no figure.
        let left: Bytes = meters.values().map(|metered| metered.sent).sum();
        let sent_bytes = (!meters.is_empty()).then_some(left.0);
        rows.push(TrafficRow { class: UNATTRIBUTED.to_owned(), sent_bytes, ..TrafficRow::default() });
    }
    rows
}

fn owner(account: Account<'_>, class: Class, by: By) -> Owner<'_> {
    let class = class.to_wire();
    let job = account.job().map(|known| known.job);
    match by {
        By::User => Owner { class, id: job.and_then(|job| job.about.user.as_deref()), name: None },
        By::Queue => Owner { class, id: job.and_then(|job| job.queue()), name: None },
        _ => Owner { class, id: account.id().map(JobId::as_str), name: job.and_then(|job| job.about.name.as_deref()) },
    }
}

/// Gives what each host's interfaces have sent. Less the flows that began in the same time, that is unattributed.
fn meters<'a>(scope: &Scope<'a>) -> FxHashMap<&'a Host, Metered> {
    let span = scope.asked_span();
    let mut meters: FxHashMap<&Host, Metered> = FxHashMap::default();
    for (host, agent) in scope.snapshot().hosts().agents().filter(|(host, _)| scope.admits_end(host)) {
        if let Some(metered) = agent.meter.sent(&span) {
            meters.insert(host, metered);
        }
    }
    meters
}

/// Makes one row of all that has one owner.
fn row(parts: &[(Owner<'_>, ByKind)]) -> TrafficRow {
    let (owner, _) = parts[0];
    let mut by_kind = ByKind::default();
    let mut all = Amounts::default();
    for (_, part) in parts {
        for (sum, amounts) in by_kind.0.iter_mut().zip(part.0) {
            *sum += amounts;
            all += amounts;
        }
    }
    let of = |kind: Kind| by_kind.0[kind as usize];
    TrafficRow {
        class: owner.class.to_owned(),
        owner: owner.id.map(str::to_owned),
        name: owner.name.map(str::to_owned),
        sent_bytes: Some(all.sent.0),
        pending_bytes: Some(all.pending.0),
        sent_import_bytes: Some(of(Kind::Import).sent.0),
        sent_shuffle_bytes: Some(of(Kind::Shuffle).sent.0),
        sent_export_bytes: Some(of(Kind::Export).sent.0),
        pending_import_bytes: Some(of(Kind::Import).pending.0),
        pending_shuffle_bytes: Some(of(Kind::Shuffle).pending.0),
        pending_export_bytes: Some(of(Kind::Export).pending.0),
    }
}
