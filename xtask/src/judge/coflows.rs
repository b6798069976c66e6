//! Each reducer's coflow on the wire: from its first request to the arrival of its last byte.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;

use super::reader::Reader;
use super::shuffle::{HEAD_END, parameter};
use super::tcp;

const SHUFFLE_PORT: u16 = 13562;

/// Microseconds, by job and partition. A request is never marked, so no class can hide a wait by starting late.
pub fn spans(captures: &[PathBuf]) -> Result<BTreeMap<(String, u64), Range<i64>>> {
    let mut spans: BTreeMap<_, Range<i64>> = BTreeMap::new();
    for connection in tcp::connections(captures)?.iter().filter(|one| one.server.port() == SHUFFLE_PORT) {
        let (request, times) = (Reader::new(&connection.request).until(HEAD_END), connection.request.time_of(0));
        if let (Some(request), Some(first), Some(last)) = (request, times, connection.response.completed_us()) {
            let reducer = (parameter(&request, "job")?.to_owned(), parameter(&request, "reduce")?.parse()?);
            let span = spans.entry(reducer).or_insert(first..last);
            *span = span.start.min(first)..span.end.max(last);
        }
    }
    Ok(spans)
}
