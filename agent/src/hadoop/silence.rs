//! Notices a NameNode's or a DataNode's log that grows, and in which we find nothing.
//!
//! An idle daemon logs too, so growth alone shows nothing. Only a daemon of which no line at all has been understood is
//! suspected, and only by lines that an idle one with the usual settings does not write.

use memchr::memmem;

use super::daemon::Daemon;

/// This many suspicious lines make a daemon count as unreadable.
const ENOUGH_LINES: u32 = 1000;
/// Every release has one of these in some line for each block that is written.
const WORDS_OF_WRITES: [&str; 4] = ["allocate", "Receiving", "HDFS_WRITE", "PacketResponder"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("the log grows, but has no line at INFO, so writes are not seen; set the daemon's level to INFO")]
    Level,
    #[error(
        "the log grows with lines about writes, but none is one that we know, so they are not seen; set all the \
         daemon's loggers to INFO, and see that its release is a supported one"
    )]
    Wording,
}

/// What the logs of one host's NameNode and DataNode have given so far.
#[derive(Default)]
pub struct Silence {
    name_node: Lines,
    data_node: Lines,
}

#[derive(Default)]
struct Lines {
    has_given_facts: bool,
    has_info: bool,
    about_writes: u32,
    warnings: u32,
}

impl Lines {
    fn cause(&self) -> Option<Unreadable> {
        if self.has_given_facts {
            None
        } else if self.warnings >= ENOUGH_LINES && !self.has_info {
            Some(Unreadable::Level)
        } else if self.about_writes >= ENOUGH_LINES {
            Some(Unreadable::Wording)
        } else {
            None
        }
    }
}

impl Silence {
    /// Notes a line of a daemon's log, and gives a cause if this very line has made the daemon count as unreadable.
    pub fn note(&mut self, daemon: Daemon, line: &[u8], has_given_facts: bool) -> Option<Unreadable> {
        let lines = match daemon {
            Daemon::NameNode => &mut self.name_node,
            Daemon::DataNode => &mut self.data_node,
            _ => return None,
        };
        lines.has_given_facts |= has_given_facts;
        if lines.has_given_facts {
            return None;
        }
        let was_unreadable = lines.cause().is_some();
        let has = |words: &str| memmem::find(line, words.as_bytes()).is_some();
        // A standby NameNode logs blocks too, and so does a DataNode that only deletes them.
        let is_about_a_write = has("blk_") && WORDS_OF_WRITES.into_iter().any(has);
        lines.has_info |= has("INFO");
        lines.about_writes = lines.about_writes.saturating_add(is_about_a_write.into());
        lines.warnings = lines.warnings.saturating_add((has("WARN") || has("ERROR")).into());
        lines.cause().filter(|_| !was_unreadable)
    }

    pub fn has_unreadable_daemon(&self) -> bool {
        self.name_node.cause().is_some() || self.data_node.cause().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn causes(silence: &mut Silence, line: &str, count: u32) -> Vec<Unreadable> {
        (0..count).filter_map(|_| silence.note(Daemon::DataNode, line.as_bytes(), false)).collect()
    }

    #[test]
    fn a_log_in_other_words_or_above_info_is_named_once_and_until_it_gives_a_fact() {
        for (line, cause) in
            [("INFO Receiving the block blk_7", Unreadable::Wording), ("WARN Slow disk", Unreadable::Level)]
        {
            let mut silence = Silence::default();
            assert_eq!(causes(&mut silence, line, 3 * ENOUGH_LINES), [cause]);
            assert!(silence.has_unreadable_daemon());
            silence.note(Daemon::DataNode, b"", true);
            assert!(!silence.has_unreadable_daemon());
        }
    }

    #[test]
    fn an_idle_daemon_or_one_that_has_been_understood_is_not_suspected() {
        let mut silence = Silence::default();
        assert!(causes(&mut silence, "INFO Deleted blk_7", 2 * ENOUGH_LINES).is_empty());
        assert!(causes(&mut silence, "WARN Slow disk", 2 * ENOUGH_LINES).is_empty());
        silence.note(Daemon::DataNode, b"", true);
        assert!(causes(&mut silence, "INFO PacketResponder for blk_7 ends", 2 * ENOUGH_LINES).is_empty());
    }
}
