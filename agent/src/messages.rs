//! Finds known messages in log lines, whatever layout surrounds them.

use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use hadoopwatch_proto::Fact;
use regex::{Captures, Regex};

/// `L` is what a framework knows of the log that the line is in.
pub struct Message<L> {
    /// Words that mark a line as this message. A marked line that fits no pattern is reported.
    pub mark: &'static str,
    pub pattern: &'static str,
    /// `None` means that the line is not understood.
    pub facts: fn(&Captures<'_>, &mut L) -> Option<Vec<Fact>>,
}

pub struct Table<L: 'static> {
    messages: Vec<(&'static Message<L>, OnceLock<Regex>)>,
    marks: AhoCorasick,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not understood: it has `{0}`, but not in a form that this release knows")]
pub struct NotUnderstood(pub &'static str);

#[expect(clippy::expect_used, reason = "marks and patterns are constants, and tests compile them all")]
impl<L> Table<L> {
    pub fn new(groups: &[&'static [Message<L>]]) -> Self {
        let messages: Vec<_> = groups.iter().copied().flatten().map(|message| (message, OnceLock::new())).collect();
        let marks = AhoCorasick::new(messages.iter().map(|(message, _)| message.mark)).expect("valid marks");
        Self { messages, marks }
    }

    pub fn marks(&self) -> impl Iterator<Item = &'static str> {
        self.messages.iter().map(|(message, _)| message.mark)
    }

    pub fn is_marked(&self, line: &[u8]) -> bool {
        self.marks.is_match(line)
    }

    /// For a line that is marked.
    pub fn parse(&self, line: &[u8], log: &mut L) -> Result<Vec<Fact>, NotUnderstood> {
        let (text, mut mark) = (String::from_utf8_lossy(line), "");
        for found in self.marks.find_overlapping_iter(line) {
            let (message, pattern) = &self.messages[found.pattern().as_usize()];
            let pattern = pattern.get_or_init(|| Regex::new(message.pattern).expect("a valid pattern"));
            if let Some(facts) = pattern.captures(&text).and_then(|parts| (message.facts)(&parts, log)) {
                return Ok(facts);
            }
            mark = message.mark.trim();
        }
        Err(NotUnderstood(mark))
    }
}
