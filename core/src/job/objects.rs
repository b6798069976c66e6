//! A job's broadcasts, cached partitions and large results: where they lie, and which tasks have taken them.

use std::collections::BTreeMap;

use crate::fact::{ObjectFact, Stored};
use crate::hosts::{Moment, Witnesses};
use crate::ids::{Host, ObjectId, StageId};
use crate::tables::{insert_sorted, raise};
use crate::units::{Bytes, Micros};

/// Each of these covers an entry, and its share of the totals.
const OBJECT_WEIGHT: usize = 256;
const USE_WEIGHT: usize = 256;
/// Only a cached partition's hosts are asked about, and it has at most three replicas (`StorageLevel` in Spark 4.3).
const MAX_HOLDERS: usize = 3;
/// A job that runs on keeps this many of its old broadcasts and cached partitions, since later stages may read them.
const KEPT_OBJECTS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub stored: BTreeMap<ObjectId, Object>,
    pub uses: BTreeMap<UseKey, Use>,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub bytes: Bytes,
    pub is_deserialized: bool,
    pub next_stage: Option<StageId>,
    /// The first task that has had it.
    pub first_task: Option<u32>,
    pub holders: Vec<Host>,
    /// When the controller first heard of it.
    pub received: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UseKey {
    pub object: ObjectId,
    pub task: u32,
}

/// What one task has done with one object.
#[derive(Clone, Debug, Default)]
pub struct Use {
    /// The task's own process had the object.
    pub is_found: bool,
    pub wanted: Witnesses,
    pub fetched: Witnesses,
    heard: Micros,
}

impl Use {
    pub fn is_fetched(&self) -> bool {
        self.fetched.received().is_some()
    }
}

impl Objects {
    pub fn merge(&mut self, object: ObjectId, fact: ObjectFact, moment: &Moment) {
        match fact {
            ObjectFact::Stored(stored) => self.store(object, &stored, moment),
            ObjectFact::Found { task } => self.use_of(object, task, moment).is_found = true,
            ObjectFact::Wanted { task } => self.use_of(object, task, moment).wanted.add(moment),
            ObjectFact::Fetched { task } => self.use_of(object, task, moment).fetched.add(moment),
        }
    }

    /// Gives the first task that has cached a partition.
    pub fn first_caching_task(&self) -> Option<u32> {
        let cached = self.stored.iter().filter(|(id, _)| matches!(id, ObjectId::Cached { .. }));
        cached.filter_map(|(_, object)| object.first_task).min()
    }

    /// Forgets what is older than `horizon` and belongs to tasks that have gone, and the oldest of too many other objects.
    pub fn forget(&mut self, horizon: Micros, is_kept: impl Fn(u32) -> bool) {
        self.uses.retain(|key, used| used.heard >= horizon || is_kept(key.task));
        self.stored.retain(|id, object| match id {
            ObjectId::Result(task) => object.received >= horizon || is_kept(*task),
            ObjectId::Broadcast(_) | ObjectId::Cached { .. } => true,
        });
        let mut old = Vec::new();
        for (id, object) in &self.stored {
            let uses = UseKey { object: *id, task: 0 }..=UseKey { object: *id, task: u32::MAX };
            let is_in_use = matches!(id, ObjectId::Result(_)) || self.uses.range(uses).next().is_some();
            if object.received < horizon && !is_in_use {
                old.push((object.received, *id));
            }
        }
        old.sort_unstable();
        for (_, id) in &old[..old.len().saturating_sub(KEPT_OBJECTS)] {
            self.stored.remove(id);
        }
    }

    pub fn weight(&self) -> usize {
        OBJECT_WEIGHT * self.stored.len() + USE_WEIGHT * self.uses.len()
    }

    fn store(&mut self, id: ObjectId, fact: &Stored, moment: &Moment) {
        let object = self.stored.entry(id).or_insert_with(|| Object {
            bytes: Bytes::ZERO,
            is_deserialized: false,
            next_stage: None,
            first_task: None,
            holders: Vec::new(),
            received: moment.received,
        });
        raise(&mut object.bytes, fact.bytes);
        raise(&mut object.next_stage, fact.next_stage);
        object.is_deserialized |= fact.is_deserialized;
        object.first_task = object.first_task.into_iter().chain(fact.task).min();
        object.received = object.received.min(moment.received);
        insert_sorted(&mut object.holders, &moment.clock);
        object.holders.truncate(MAX_HOLDERS);
    }

    fn use_of(&mut self, object: ObjectId, task: u32, moment: &Moment) -> &mut Use {
        let used = self.uses.entry(UseKey { object, task }).or_default();
        raise(&mut used.heard, moment.received);
        used
    }
}
