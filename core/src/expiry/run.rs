//! Runs one expiry, and more while the memory is nearly full.

use super::sweep::Sweep;
use crate::catch_up::outdate_estimates;
use crate::cluster::Cluster;
use crate::ledger::Ledger;
use crate::snapshot::Snapshot;
use crate::units::Micros;

/// What nobody has mentioned for this long is forgotten, ended or not.
const ABANDONED: Micros = Micros::seconds(24 * 3600);
/// Nothing is forgotten early that ended less than this long ago, since its last events may still be on their way.
const SHORTEST_RETENTION: Micros = Micros::seconds(10);

/// Forgets what ended more than `retain` before `now`. Gives the retention time that the memory has allowed.
pub fn expire(cluster: &mut Cluster, ledger: &mut Ledger, now: Micros, retain: Micros) -> Micros {
    cluster.handle_time(now);
    let abandoned_before = now - ABANDONED.max(retain);
    let mut allowed = retain;
    loop {
        forget_before(cluster, ledger, now - allowed, abandoned_before);
        if !cluster.is_nearly_full() || allowed <= SHORTEST_RETENTION {
            return allowed;
        }
        allowed = Micros(allowed.0.min(ABANDONED.0) / 2).max(SHORTEST_RETENTION);
    }
}

fn forget_before(cluster: &mut Cluster, ledger: &mut Ledger, horizon: Micros, abandoned_before: Micros) {
    let snapshot = Snapshot::new(cluster.fork(), std::mem::take(ledger));
    let sweep = Sweep::of(&snapshot, horizon, abandoned_before);
    // The snapshot goes first, or the cluster would copy all that it changes.
    (_, *ledger) = snapshot.into_parts();

    for key in &sweep.obsolete_numbers {
        ledger.numbered_blocks.remove(key);
    }
    if ledger.history.forget(sweep.history_needed_from, horizon) {
        outdate_estimates(ledger, Micros::MIN);
    }
    cluster.forget(sweep.forgetting);
    // The ledger lets go of its part at once, and not only at the next question.
    (_, *ledger) = Snapshot::new(cluster.fork(), std::mem::take(ledger)).into_parts();
}
