//! The folders that are watched: those that the operator names, and those that are found, as they come to exist.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::activity::Source;
use crate::discovery::{Findings, Folder, Search};
use crate::files::Root;

/// How often the configuration and the daemons are looked at again, and how often while nothing is watched.
const SEARCH_EVERY: Duration = Duration::from_secs(30);
const SEARCH_EAGERLY: Duration = Duration::from_secs(2);

pub struct Roots {
    pub open: Vec<Arc<Root>>,
    search: Search,
    findings: Findings,
    searched: Option<Instant>,
    /// Folders that are not watched yet.
    awaited: Vec<Folder>,
}

impl Roots {
    /// A folder that the operator has named must be there.
    pub fn new(search: Search, source: &mut dyn Source) -> Result<Self> {
        let mut roots =
            Self { open: Vec::new(), search, findings: Findings::default(), searched: None, awaited: Vec::new() };
        for folder in roots.search.watch.clone() {
            roots.add(Root::open(&folder).with_context(|| format!("cannot watch {}", folder.display()))?, source)?;
        }
        Ok(roots)
    }

    pub fn add(&mut self, root: Arc<Root>, source: &mut dyn Source) -> Result<()> {
        if self.open.iter().all(|known| known.path() != root.path()) {
            source.watch(&root)?;
            self.open.push(root);
        }
        Ok(())
    }

    pub fn cover(&self, path: &Path) -> bool {
        self.open.iter().any(|root| path.starts_with(root.path()))
    }

    /// Watches the folders that have appeared, and gives them. `blame` hears of each new problem.
    pub fn look(&mut self, source: &mut dyn Source, mut blame: impl FnMut(&Path, &str)) -> Vec<Arc<Root>> {
        let every = if self.open.is_empty() { SEARCH_EAGERLY } else { SEARCH_EVERY };
        // A folder that was removed and made again is another folder.
        let has_lost_one =
            self.open.extract_if(.., |root| !root.is_in_place()).map(|root| source.unwatch(&root)).count() > 0;
        if has_lost_one || self.searched.is_none_or(|searched| searched.elapsed() >= every) {
            let findings = self.search.run();
            findings.problems.difference(&self.findings.problems).for_each(|(path, cause)| blame(path, cause));
            findings
                .advice
                .difference(&self.findings.advice)
                .for_each(|advice| tracing::info!("{}", advice.escape_debug()));
            self.awaited = findings.folders.iter().cloned().collect();
            self.awaited.sort_by(|one, other| one.path.cmp(&other.path));
            (self.findings, self.searched) = (findings, Some(Instant::now()));
        }
        let known = self.open.len();
        for folder in std::mem::take(&mut self.awaited) {
            match folder.open() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => self.awaited.push(folder),
                Ok(root) if self.cover(root.path()) => {}
                opened => match opened.map_err(Into::into).and_then(|root| self.add(root, source)) {
                    Ok(()) => tracing::info!("watching {:?}", folder.path),
                    Err(error) => blame(&folder.path, &format!("cannot be watched: {error:#}")),
                },
            }
        }
        self.open[known..].to_vec()
    }
}
