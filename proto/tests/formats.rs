//! Every released recording format must open whole. Its fixture is never recorded again.

#![cfg(test)]

use std::collections::HashSet;

use hadoopwatch_proto::recording::{Entry, Reader};
use serde_json::Value;

/// Later releases may add fields, and must keep these.
fn holds(read: &Value, stored: &Value) -> bool {
    match stored {
        Value::Object(fields) => {
            fields.iter().all(|(name, value)| read.get(name).is_some_and(|read| holds(read, value)))
        }
        Value::Array(items) => items.iter().enumerate().all(|(at, item)| holds(&read[at], item)),
        _ => read == stored,
    }
}

#[test]
fn version_1_opens_whole() {
    let text = include_str!("recording-v1.jsonl");
    let entries: Vec<Entry> = Reader::new(text.as_bytes()).map(Result::unwrap).collect();
    let kinds: HashSet<_> =
        entries.iter().map(|entry| std::mem::discriminant(entry.event.fact.as_ref().unwrap())).collect();
    assert_eq!(kinds.len(), 17, "one line from a real run for each kind of fact");
    for (entry, line) in entries.iter().zip(text.lines().skip(1)) {
        assert!(holds(&serde_json::to_value(entry).unwrap(), &serde_json::from_str(line).unwrap()), "{line}");
    }
}
