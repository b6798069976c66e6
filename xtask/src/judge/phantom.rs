//! How much is charged for a forecast whose flow never ran.
//!
//! The times come from the framework's records. What the controller later says of the flow excuses nothing.

use super::history::{Change, Forecast};
use super::records::{Attempt, Records};

/// Gives the attempt that the row is for, if the framework knows of it.
pub fn attempt_of<'a>(row: &Forecast, records: &'a Records) -> Option<&'a Attempt> {
    let task = if row.kind == "export" { &row.src } else { &row.dst };
    records.attempt(row.job.as_deref()?, task.as_deref()?)
}

/// Takes a row's changes, oldest first, and gives the version that is charged. That is the largest remote one that
/// still stood when the time to withdraw it was over.
pub fn charged<'a>(changes: &'a [Change], records: &Records) -> Option<&'a Forecast> {
    let mut largest: Option<&Forecast> = None;
    for (place, change) in changes.iter().enumerate() {
        let Some(row) = change.standing() else { continue };
        let is_in_time = changes.get(place + 1).is_some_and(|next| next.at_us <= deadline_us(row, records));
        if row.is_remote() && !is_in_time && row.forecast_bytes > largest.map_or(0, |row| row.forecast_bytes) {
            largest = Some(row);
        }
    }
    largest
}

/// Says until when a forecast can be withdrawn for nothing.
fn deadline_us(row: &Forecast, records: &Records) -> i64 {
    let attempt = attempt_of(row, records);
    let job_end_us = row.job.as_deref().and_then(|job| records.last_end_us(job));
    if row.is_placeholder() {
        // It gives way to the flows of real readers and blocks for as long as those can come.
        return attempt.and_then(|attempt| attempt.ended_us).or(job_end_us).unwrap_or(i64::MIN);
    }
    match attempt {
        Some(attempt) => attempt.started_us.unwrap_or(i64::MAX),
        // A client that is no known task is under way already.
        None => i64::MIN,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fetch(reader: Option<&str>, forecast_bytes: u64) -> Option<Forecast> {
        Some(Forecast {
            job: Some("job".into()),
            kind: "shuffle".into(),
            dst: reader.map(Into::into),
            local: Some(false),
            forecast_bytes,
            ..Forecast::default()
        })
    }

    /// The attempt `ran` ran from 50 to 90, and `waited` never started.
    fn bytes_charged(versions: &[(i64, Option<Forecast>)]) -> u64 {
        let mut records = Records::default();
        *records.attempt_mut("job", "ran") = Attempt { started_us: Some(50), ended_us: Some(90), ..Attempt::default() };
        records.attempt_mut("job", "waited");
        let change =
            |(at_us, flow): &(i64, Option<Forecast>)| Change { at_us: *at_us, id: "x".into(), flow: flow.clone() };
        let changes: Vec<Change> = versions.iter().map(change).collect();
        charged(&changes, &records).map_or(0, |row| row.forecast_bytes)
    }

    #[test]
    fn a_forecast_is_withdrawn_for_nothing_only_before_its_task_starts() {
        let made = || (10, fetch(Some("ran"), 100));
        let cancelled = fetch(Some("ran"), 100).map(|row| Forecast { state: "cancelled".into(), ..row });
        let local = fetch(Some("ran"), 100).map(|row| Forecast { local: Some(true), ..row });
        for withdrawal in [None, cancelled, local, fetch(Some("ran"), 0)] {
            assert_eq!(bytes_charged(&[made(), (49, withdrawal.clone())]), 0);
            assert_eq!(bytes_charged(&[made(), (51, withdrawal)]), 100);
        }
        assert_eq!(bytes_charged(&[made(), (49, fetch(Some("ran"), 7))]), 7);
    }

    #[test]
    fn a_task_that_never_started_costs_what_is_left_standing_and_an_unknown_one_all() {
        assert_eq!(bytes_charged(&[(10, fetch(Some("waited"), 100)), (200, None)]), 0);
        assert_eq!(bytes_charged(&[(10, fetch(Some("waited"), 100))]), 100);
        assert_eq!(bytes_charged(&[(10, fetch(Some("unknown"), 100)), (11, None)]), 100);
    }

    #[test]
    fn a_placeholder_costs_what_it_still_held_when_the_last_task_ended() {
        assert_eq!(bytes_charged(&[(10, fetch(None, 100)), (60, fetch(None, 30)), (80, None)]), 0);
        assert_eq!(bytes_charged(&[(10, fetch(None, 100)), (60, fetch(None, 30)), (95, None)]), 30);
    }
}
