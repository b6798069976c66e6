//! What the watcher learns from files, and the counting of sockets needs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::inflows::Inflows;
use crate::spark::DriverClaim;

#[derive(Default)]
pub struct Hints(Mutex<Known>);

#[derive(Default)]
pub struct Known {
    pub inflows: Inflows,
    /// The folders in which NodeManagers list their containers.
    pub private_folders: Vec<PathBuf>,
    /// The claims of Spark's drivers, by their ports. Each is kept while something listens there, to outlast a pause.
    pub drivers: HashMap<u16, DriverClaim>,
}

impl Hints {
    pub fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    pub fn claim_driver(&mut self, claim: DriverClaim) {
        if self.drivers.get(&claim.port).is_none_or(|other| other.log_written <= claim.log_written) {
            self.drivers.insert(claim.port, claim);
        }
    }
}
