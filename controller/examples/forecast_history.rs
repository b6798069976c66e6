//! Replays a controller's recording, and prints a flow whenever it has changed.
//!
//! Each line is `{"at_us": .., "id": .., "flow": ..}`, with a null flow for one that is gone. The
//! lab's judge reads it to learn what was forecast at the moment of each first packet. It derives
//! every flow again after every batch, so it suits small recordings only.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use hadoopwatch::forecast::Forecaster;
use hadoopwatch::replay::Input;
use hadoopwatch::views::{Scope, flows};
use serde_json::json;

fn main() -> Result<()> {
    let mut entries = Vec::new();
    Input::open("-".as_ref())?.replay(&mut |entry| entries.push(entry))?;
    let (mut forecaster, mut before, mut out) = (Forecaster::default(), BTreeMap::new(), io::stdout().lock());
    for batch in entries.chunk_by(|one, next| one.received_us == next.received_us) {
        batch.iter().for_each(|entry| forecaster.handle(entry));
        let now: BTreeMap<_, _> =
            flows::rows(&Scope::of(&forecaster, None)).into_iter().map(|row| (row.id.clone(), row)).collect();
        let gone = before.keys().filter(|id| !now.contains_key(*id));
        for id in now.keys().filter(|id| now.get(*id) != before.get(*id)).chain(gone) {
            writeln!(out, "{}", json!({"at_us": forecaster.now_us(), "id": id, "flow": now.get(id)}))?;
        }
        before = now;
    }
    Ok(())
}
