//! What a driver and its executors have said about a job's stages.

use std::collections::BTreeMap;

use crate::fact::{self, Coalescing, Migration, Reading};
use crate::ids::StageId;
use crate::tables::{insert_sorted, raise};
use crate::units::Micros;

/// This covers a stage's entry, and the plan that is made for it.
const STAGE_WEIGHT: usize = 512;
const READING_WEIGHT: usize = 192;
const MIGRATION_WEIGHT: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Stages {
    pub all: BTreeMap<StageId, Stage>,
    /// Each reading has the time at which it first arrived.
    pub readings: BTreeMap<Reading, Micros>,
    /// The driver's log has been read. This stays so when old stages are forgotten.
    pub has_driver: bool,
    /// Some output has been moved to another host. This stays so too.
    pub has_migrations: bool,
    weight: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Stage {
    /// The number of tasks in its first try. A later try has fewer.
    pub tasks: Option<u32>,
    pub parents: Vec<StageId>,
    pub has_all_parents: bool,
    pub coalescings: Vec<Coalescing>,
    pub has_ended: bool,
    /// It was cancelled or has failed, and will not be tried again.
    pub has_failed: bool,
    /// These are the moves of its tasks' outputs.
    pub migrations: BTreeMap<Migration, Reported>,
    migration_weight: usize,
    /// When it was last mentioned.
    pub heard: Micros,
}

/// When a move was first reported.
#[derive(Clone, Copy, Debug)]
pub struct Reported {
    pub received: Micros,
    /// The number of the stage's moves that had come before. They are all from one log, and so come in its order.
    pub turn: usize,
}

impl Stages {
    pub fn describe(&mut self, fact: fact::Stage, received: Micros) {
        self.has_driver = true;
        self.has_migrations |= fact.migration.is_some();
        self.weight -= self.all.get(&fact.id).map_or(0, Stage::weight);
        let stage = self.all.entry(fact.id).or_default();
        raise(&mut stage.tasks, fact.tasks);
        raise(&mut stage.heard, received);
        for parent in &fact.parents {
            insert_sorted(&mut stage.parents, parent);
        }
        stage.has_all_parents |= fact.has_all_parents;
        stage.has_ended |= fact.has_ended;
        stage.has_failed |= fact.has_failed;
        if let Some(migration) = fact.migration {
            stage.add_migration(migration, received);
        }
        if fact.coalescings.len() > stage.coalescings.len() {
            stage.coalescings = fact.coalescings;
        }
        self.weight += stage.weight();
    }

    pub fn add_reading(&mut self, reading: Reading, received: Micros) {
        if let Some(known) = self.readings.get_mut(&reading) {
            *known = received.min(*known);
            return;
        }
        self.weight += reading_weight(&reading);
        self.readings.insert(reading, received);
    }

    pub fn forget_stage(&mut self, id: StageId) {
        self.weight -= self.all.remove(&id).as_ref().map_or(0, Stage::weight);
    }

    pub fn forget_readings(&mut self, is_obsolete: impl Fn(&Reading, Micros) -> bool) {
        for (reading, _) in self.readings.extract_if(.., |reading, received| is_obsolete(reading, *received)) {
            self.weight -= reading_weight(&reading);
        }
    }

    pub fn has_failed(&self, id: StageId) -> bool {
        self.all.get(&id).is_some_and(|stage| stage.has_failed)
    }

    pub fn weight(&self) -> usize {
        self.weight
    }
}

impl Stage {
    fn add_migration(&mut self, migration: Migration, received: Micros) {
        if let Some(known) = self.migrations.get_mut(&migration) {
            known.received = received.min(known.received);
            return;
        }
        self.migration_weight += MIGRATION_WEIGHT + migration.host.as_str().len();
        let turn = self.migrations.len();
        self.migrations.insert(migration, Reported { received, turn });
    }

    fn weight(&self) -> usize {
        let coalescings = self.coalescings.iter().map(|one| size_of_val(one) + size_of_val(&*one.shuffles));
        STAGE_WEIGHT + size_of_val(&*self.parents) + coalescings.sum::<usize>() + self.migration_weight
    }
}

fn reading_weight(reading: &Reading) -> usize {
    READING_WEIGHT + size_of_val(&*reading.tasks)
}
