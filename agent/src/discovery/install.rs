//! One installation's settings, as a process that uses them would see them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::Findings;
use crate::files::Root;

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_VALUE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    Hadoop,
    Spark,
}

pub type Values = BTreeMap<String, String>;

pub struct Install {
    pub framework: Framework,
    pub conf: Option<PathBuf>,
    /// The class of the running daemon that it was learnt from.
    pub daemon: Option<&'static str>,
    pub user: Option<u32>,
    pub environment: Values,
    /// Java's system properties.
    pub properties: Values,
}

impl Install {
    /// With no daemon to ask, the folder's owner stands for the user that runs them.
    pub fn at(framework: Framework, conf: &Path) -> Self {
        let (conf, user) = (std::path::absolute(conf).ok(), conf.metadata().map(|folder| folder.uid()).ok());
        Self { framework, conf, daemon: None, user, environment: Values::new(), properties: Values::new() }
    }

    /// A file of the configuration. One that is not there says nothing.
    pub(super) fn read<T: Default>(
        &self,
        name: &str,
        findings: &mut Findings,
        parse: impl FnOnce(&str) -> anyhow::Result<T>,
    ) -> T {
        let Some(path) = self.conf.as_ref().map(|conf| conf.join(name)) else { return T::default() };
        // Operators link these files, so the link is followed. What it leads to must still be a small, regular file.
        let read = |real: PathBuf| Root::open(real.parent().unwrap_or(&real))?.place(&real).read(MAX_FILE_BYTES);
        let parsed = match path.canonicalize().and_then(read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return T::default(),
            Err(error) => Err(error.into()),
            Ok(bytes) => parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')),
        };
        parsed.map_err(|error| findings.problems.insert((path, format!("{error:#}")))).unwrap_or_default()
    }

    /// Adds what start-up scripts set, the later over the earlier and over our `guesses`. What a daemon really has stands.
    pub(super) fn source(&mut self, scripts: &[&str], guesses: Values, findings: &mut Findings) {
        let real = std::mem::replace(&mut self.environment, guesses);
        self.environment.extend(self.user.and_then(user_name).map(|name| ("USER".to_owned(), name)));
        self.environment.extend(real.clone());
        for script in scripts {
            let assigned = self.read(script, findings, |text| Ok(assignments(text, &self.environment)));
            self.environment.extend(assigned.into_iter().chain(real.clone()));
        }
    }

    /// The home that the configuration lies in, by one of these relative paths, as the value of a variable.
    pub(super) fn guess_home(&self, variable: &str, confs: &[&str]) -> Values {
        let conf = self.conf.as_ref().and_then(|conf| conf.to_str()).unwrap_or_default().trim_end_matches('/');
        let home = confs.iter().find_map(|below| conf.strip_suffix(below)?.strip_suffix('/'));
        let home = home.filter(|home| !home.is_empty() && !home.starts_with("/etc"));
        Values::from_iter(home.map(|home| (variable.to_owned(), home.to_owned())))
    }
}

/// Not through the C library, which would load the host's modules for LDAP and the like into a static program.
fn user_name(user: u32) -> Option<String> {
    let is_it = |line: &&str| line.split(':').nth(2).is_some_and(|id| id.parse() == Ok(user));
    Some(std::fs::read_to_string("/etc/passwd").ok()?.lines().find(is_it)?.split(':').next()?.to_owned())
}

impl fmt::Display for Install {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.daemon {
            Some(class) => write!(to, "a running {}", class.rsplit('.').next().unwrap_or(class)),
            None => write!(to, "{:?}", self.framework),
        }?;
        self.conf.iter().try_for_each(|conf| write!(to, ", configured in {}", conf.display()))
    }
}

/// The plain assignments of a shell script, which is never run. A variable that is not known stays as it is written.
pub fn assignments(script: &str, known: &Values) -> Values {
    let mut values = Values::new();
    for words in script.lines().filter_map(|line| shlex::split(line.trim())) {
        let word = match &words[..] {
            [export, word, ..] if export == "export" => word,
            [word] => word,
            _ => continue,
        };
        if let Some((name, value)) = word.split_once('=') {
            // Twice, since a default may have a variable in it.
            let once = |text: &str| substitute(text, |name| values.get(name).or(known.get(name)));
            let value = once(&once(value.trim_end_matches(';')));
            values.insert(name.to_owned(), value);
        }
    }
    values
}

/// Replaces each `$name`, `${name}` and `${name:-default}` once. Values that double each other stop at a limit.
pub(super) fn substitute<'a>(text: &str, value_of: impl Fn(&str) -> Option<&'a String>) -> String {
    let mut room = MAX_VALUE_BYTES.saturating_sub(text.len());
    let fitting = |name: &str| {
        let value = value_of(name)?;
        room = room.checked_sub(value.len())?;
        Some(value)
    };
    shellexpand::env_with_context_no_errors(text, fitting).into_owned()
}
