//! Finds known messages in log lines, whatever layout surrounds them.

use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use hadoopwatch_ebpf::Cues;
use hadoopwatch_proto::Fact;
use regex::{Captures, Regex};

/// `L` is what a framework knows of the log that the line is in.
pub struct Message<L> {
    /// Words that every such line has, ten bytes or more. A line with a cue that fits no pattern is reported.
    pub cue: &'static str,
    pub pattern: &'static str,
    /// `None` means that the line is not understood.
    pub facts: fn(&Captures<'_>, &mut L) -> Option<Vec<Fact>>,
}

pub struct Table<L: 'static> {
    messages: Vec<(&'static Message<L>, OnceLock<Regex>)>,
    /// It rules out most lines in a fraction of the search's time.
    filter: Cues,
    cues: AhoCorasick,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not understood: it has `{0}`, but not in a form that this release knows")]
pub struct NotUnderstood(pub &'static str);

#[expect(clippy::expect_used, reason = "cues and patterns are constants, and tests compile them all")]
impl<L> Table<L> {
    pub fn new(groups: &[&'static [Message<L>]]) -> Self {
        let messages: Vec<_> = groups.iter().copied().flatten().map(|message| (message, OnceLock::new())).collect();
        let cues: Vec<_> = messages.iter().map(|(message, _)| message.cue).collect();
        Self {
            messages,
            filter: Cues::of(&cues).expect("long cues"),
            cues: AhoCorasick::new(cues).expect("valid cues"),
        }
    }

    pub fn cues(&self) -> impl Iterator<Item = &'static str> {
        self.messages.iter().map(|(message, _)| message.cue)
    }

    pub fn has_cue(&self, line: &[u8]) -> bool {
        self.filter.may_be_in_text(line) && self.cues.is_match(line)
    }

    /// For a line that has a cue.
    pub fn parse(&self, line: &[u8], log: &mut L) -> Result<Vec<Fact>, NotUnderstood> {
        let (text, mut cue) = (String::from_utf8_lossy(line), "");
        for found in self.cues.find_overlapping_iter(line) {
            let (message, pattern) = &self.messages[found.pattern().as_usize()];
            let pattern = pattern.get_or_init(|| Regex::new(&narrowed(message.pattern)).expect("a valid pattern"));
            if let Some(facts) = pattern.captures(&text).and_then(|parts| (message.facts)(&parts, log)) {
                return Ok(facts);
            }
            cue = message.cue.trim();
        }
        Err(NotUnderstood(cue))
    }
}

/// Ids and numbers are ASCII. Unicode's letters and digits would make each automaton hundreds of times larger.
fn narrowed(pattern: &str) -> String {
    pattern.replace(r"\d", "[0-9]").replace(r"\w", "[0-9A-Za-z_]")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_filter_rules_out_no_line_that_has_a_cue(cue in "[ -~]{10,30}", before: Vec<u8>, after in "[ -~]{0,5}") {
            let line = [&before, cue.as_bytes(), after.as_bytes()].concat();
            prop_assert!(Cues::of(&[&cue]).unwrap().may_be_in_text(&line));
            prop_assert!(Cues::of(&[&cue[..9]]).is_none());
        }
    }
}
