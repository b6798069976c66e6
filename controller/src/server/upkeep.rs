//! What the controller does by itself: it keeps the totals up, forgets what is over, and returns free memory.

use std::time::{Duration, Instant};

use hadoopwatch_cli::heap;
use hadoopwatch_core::{Cluster, Micros};
use hadoopwatch_proto::now_us;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::{Shared, lock_or_exit};

const SUMMING_PAUSE: Duration = Duration::from_millis(250);
/// Summing earns this share of the time that passes, and can save up this many seconds.
const SUMMING_SHARE: f64 = 0.03;
const MOST_SAVED_SECONDS: f64 = 2.0;

/// The pause after work that holds up ingest is this many times its length.
const REST: u32 = 100;
/// While the memory is nearly full, or `--retain` is shorter than that pause, it may be only this many times.
const SHORTEST_REST: u32 = 10;
/// An expiry is also due when the memory has grown by its own size divided by this.
const GROWTH_DIVISOR: usize = 4;
const SHORTEST_EXPIRY_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_RETURNING_PAUSE: Duration = Duration::from_secs(15);

/// Sums what has changed, again and again. A question then has only the changes since the last round to sum.
///
/// On a small cluster a round is nearly free, and follows every change. On a large and busy one its result is outdated
/// within a second. So while facts keep coming, a round waits until all the time that it may save up is there. Once they
/// have paused, the result will last, and the savings are spent at once.
pub(super) async fn keep_totals(shared: Shared) {
    let mut saved_seconds = MOST_SAVED_SECONDS;
    let mut last_seen = None;
    let mut last_summed = None;
    loop {
        sleep(SUMMING_PAUSE).await;
        saved_seconds = MOST_SAVED_SECONDS.min(saved_seconds + SUMMING_SHARE * SUMMING_PAUSE.as_secs_f64());
        let revision = Some(block_in_place(|| shared.lock().cluster.revision()));
        let has_paused = revision == last_seen;
        last_seen = revision;
        let can_afford = if has_paused { saved_seconds > 0.0 } else { saved_seconds >= MOST_SAVED_SECONDS };
        if revision != last_summed && can_afford {
            let began = Instant::now();
            block_in_place(|| shared.snapshot().snapshot().sum_all());
            saved_seconds -= began.elapsed().as_secs_f64();
            last_summed = revision;
        }
    }
}

pub(super) async fn expire(shared: Shared) {
    let retain = Micros::from(shared.retain);
    let mut was_cut_short = false;
    loop {
        let expiry = block_in_place(|| expire_once(&shared, retain));
        let is_cut_short = expiry.allowed < retain;
        if is_cut_short && !was_cut_short {
            tracing::warn!(
                "the memory is nearly full, so what is over is forgotten before --retain; raise --memory-mib"
            );
        }
        was_cut_short = is_cut_short;

        sleep(SHORTEST_EXPIRY_PAUSE).await;
        while !block_in_place(|| expiry.is_next_due(&shared.lock().cluster, shared.retain)) {
            sleep(SHORTEST_EXPIRY_PAUSE).await;
        }
    }
}

struct Expiry {
    /// The retention time that the memory has allowed.
    allowed: Micros,
    /// Ingest was held up for this long.
    held: Duration,
    ended: Instant,
    /// The memory that was left.
    weight: usize,
}

impl Expiry {
    /// Resting alone would not do. Under a flood, a longer rest lets more pile up, which makes the next rest longer still.
    fn is_next_due(&self, cluster: &Cluster, retain: Duration) -> bool {
        let has_grown = cluster.weight() > self.weight + self.weight / GROWTH_DIVISOR;
        let rest = if cluster.is_nearly_full() { self.held * SHORTEST_REST } else { rest_after(self.held, retain) };
        has_grown || self.ended.elapsed() >= rest
    }
}

/// Gives the pause after an expiry. What is over stays in memory throughout, so it is no longer than `retain` if it can be.
fn rest_after(held: Duration, retain: Duration) -> Duration {
    retain.clamp(held * SHORTEST_REST, held * REST)
}

fn expire_once(shared: &Shared, retain: Micros) -> Expiry {
    // The ledger catches up first, so that ingest does not wait for that.
    drop(shared.snapshot());
    let mut ledger = lock_or_exit(&shared.ledger);
    let cluster = &mut shared.lock().cluster;
    let began = Instant::now();
    let allowed = hadoopwatch_core::expire(cluster, &mut ledger, Micros(now_us()), retain);
    Expiry { allowed, held: began.elapsed(), ended: Instant::now(), weight: cluster.weight() }
}

/// Gives the heap's free pages back, which jobs that have gone and bursts of events leave behind.
pub(super) async fn return_memory() {
    let mut pause = SHORTEST_RETURNING_PAUSE;
    loop {
        sleep(pause).await;
        let began = Instant::now();
        block_in_place(heap::release);
        pause = SHORTEST_RETURNING_PAUSE.max(began.elapsed() * REST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_rests_for_no_longer_than_the_retention_unless_it_would_crowd_out_ingest() {
        let rest = |retain| rest_after(Duration::from_millis(500), Duration::from_secs(retain)).as_secs();
        assert_eq!([rest(900), rest(20), rest(1)], [50, 20, 5]);
    }
}
