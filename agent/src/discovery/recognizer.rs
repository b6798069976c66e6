//! Tells which daemon a Java process is, for naming the owner of its sockets.

use std::collections::HashMap;

use super::programs::{OTHER_DAEMONS, Program};
use super::{Search, daemons};

/// The name under which a standalone Spark's worker is reported.
pub const SPARK_WORKER: &str = "SparkWorker";

pub struct Recognizer {
    search: Search,
    /// Whether each user is believed to run each class. Finding that out may take the site's scripts.
    verdicts: HashMap<(&'static str, u32), bool>,
}

impl Recognizer {
    pub fn new(search: Search) -> Self {
        Self { search, verdicts: HashMap::new() }
    }

    /// Gives `None` unless the class is a daemon's, and the user is one who may run that daemon.
    pub fn daemon(&mut self, class: &str, user: u32) -> Option<&'static str> {
        let program = Program::of_class(class).or_else(|| OTHER_DAEMONS.iter().find(|other| other.class == class))?;
        let verdict = self.verdicts.entry((program.class, user));
        if !*verdict.or_insert_with(|| daemons::may_run(user, program, &self.search.confs())) {
            return None;
        }
        Some(if program.name == "Worker" { SPARK_WORKER } else { program.name })
    }

    /// Has the accounts and the configuration read again when they are next needed.
    pub fn forget(&mut self) {
        self.verdicts.clear();
    }
}

/// Gives a Java process's main class, if that is Apache's. A class among the program's own arguments comes later.
pub fn main_class(arguments: &[String]) -> Option<&str> {
    arguments.iter().map(String::as_str).find(|argument| argument.starts_with("org.apache."))
}
