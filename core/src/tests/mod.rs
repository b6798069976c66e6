//! Tests of the whole core, on synthetic facts. The real runs are replayed by the controller's tests.

mod budget;
mod cost;
mod folding;
mod forgetting;
mod layers;
mod leases;
mod model;
mod pools;
mod rig;
mod running_totals;
mod unread;
