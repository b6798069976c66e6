//! What one job's outputs show of the names that its log has for hosts.
//!
//! A host with several interfaces can be `oak1` to its agent and `oak1-data` to YARN. An attempt that was placed on the
//! second name and has left its output on the first host shows that the two are one. A job can word its own log, so what it
//! shows holds for that job alone.

use std::sync::Arc;

use crate::ids::Host;
use crate::tables::find_or_insert;

#[derive(Clone, Debug, Default)]
pub struct HostNames(Arc<Vec<Pair>>);

#[derive(Clone, Debug)]
struct Pair {
    name: Host,
    host: Host,
    /// The name or the host is in another pair too. One agent that reads the copied files of several hosts has the outputs
    /// of all their names, and is none of them.
    is_ambiguous: bool,
}

impl HostNames {
    pub fn add(&mut self, name: &Host, host: &Host) {
        let search = self.0.binary_search_by(|pair| (&pair.name, &pair.host).cmp(&(name, host)));
        if search.is_ok() {
            return;
        }
        let pairs = Arc::make_mut(&mut self.0);
        let mut is_ambiguous = false;
        for pair in pairs.iter_mut().filter(|pair| pair.name == *name || pair.host == *host) {
            pair.is_ambiguous = true;
            is_ambiguous = true;
        }
        find_or_insert(pairs, search, || Pair { name: name.clone(), host: host.clone(), is_ambiguous });
    }

    pub fn host_called(&self, name: &Host) -> Option<&Host> {
        let pair = &self.0[self.0.binary_search_by(|pair| pair.name.cmp(name)).ok()?];
        (!pair.is_ambiguous).then_some(&pair.host)
    }

    pub fn weight(&self) -> usize {
        size_of_val(&**self.0)
    }
}
