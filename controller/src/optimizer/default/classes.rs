//! Fits an order into few classes. A group joins the class before it unless it would slow a port that they share.

use crate::optimizer::{Fabric, Ports};

pub(super) struct Levels {
    /// For each port, its last class so far, and the share of it that this class needs.
    ports: Vec<(u32, f64)>,
    classes: u32,
    jobs_after: usize,
    /// The last class that the job in hand may take, once it has its first.
    limit: Option<u32>,
}

impl Levels {
    pub fn new(fabric: &Fabric) -> Self {
        Self { ports: vec![(1, 0.0); fabric.rates.len()], classes: fabric.classes, jobs_after: 0, limit: None }
    }

    pub fn next_job(&mut self, jobs_after: usize) {
        (self.jobs_after, self.limit) = (jobs_after, None);
    }

    /// A group needs of each port the share that lets it end with its bottleneck.
    pub fn class(&mut self, group: &Ports) -> u32 {
        let alone = group.bottleneck();
        if alone == 0.0 {
            return 1;
        }
        let fitting = |&(port, seconds): &(usize, f64)| {
            let (class, needed) = self.ports[port];
            class + u32::from(needed + seconds / alone > 1.001)
        };
        let wanted = group.0.iter().map(fitting).max().unwrap_or(1).min(self.classes);
        // A job leaves classes for those after it: one each, and at most half of what there is.
        let kept = (self.classes - wanted).div_ceil(2).min(self.jobs_after as u32);
        let class = wanted.min(*self.limit.get_or_insert(self.classes - kept));
        for &(port, seconds) in &group.0 {
            let (last, needed) = self.ports[port];
            if class >= last {
                self.ports[port] = (class, seconds / alone + if class == last { needed } else { 0.0 });
            }
        }
        class
    }
}
