//! A map's own log. It names the split only just before reading it, but whatever the split's class.

use hadoopwatch_proto::{Fact, Piece, Split};

use super::messages::Message;
use super::splits;

pub(super) const MESSAGES: &[Message] = &[Message {
    cue: "Processing split: ",
    pattern: r"Processing split: (?:Paths:(.*) Locations:|(.*:\d+\+\d+))?",
    facts: |part, log| {
        // A split that is no file prints whatever it likes.
        let pieces: Vec<Piece> = match (part.get(1), part.get(2)) {
            (Some(combined), _) => combined.as_str().split(',').filter_map(piece).collect(),
            (_, single) => single.and_then(|single| piece(single.as_str())).into_iter().collect(),
        };
        let (map, container) = (log.attempt.as_ref().map(|id| id.task), log.container.clone());
        let job = log.job.clone().filter(|_| !pieces.is_empty());
        Some(
            job.map(|job| Fact::Split(Split { job, map, container, pieces, ..Split::default() })).into_iter().collect(),
        )
    },
}];

/// `<uri>:<offset>+<length>`.
fn piece(text: &str) -> Option<Piece> {
    let (uri, range) = text.rsplit_once(':')?;
    let (offset, bytes) = range.split_once('+')?;
    splits::piece(uri, offset.parse().ok()?, bytes.parse().ok()?)
}
