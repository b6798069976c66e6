//! Decides which map made each read of a block. A DataNode knows only the reader's address, an offset and a size.
//!
//! Two maps on one host may both read a block from its start, one for its split and one for its last record, and they may
//! be of different jobs. So the surest pairs are made first.

use crate::blocks::{Block, Read};
use crate::derive::scene::Scene;
use crate::ids::{BlockId, Host, JobId};
use crate::plan::Want;
use crate::units::{Bytes, Micros};

/// A read begins at a checksum's boundary, and a reader may skip to its first record.
const OFFSET_SLACK: Bytes = Bytes(64 << 10);
/// This allows for an error in the clocks' offsets, where a read's start is compared with an attempt's times.
const CLOCK_SLACK: Micros = Micros::seconds(1);

/// A read, with its host and its start as the controller has them.
#[derive(Clone, Copy)]
pub struct SeenRead<'a> {
    pub read: &'a Read,
    pub peer: &'a Host,
    /// A log does not give the start.
    pub started_at: Option<Micros>,
}

/// A want of some job, and the read that it has turned into.
pub struct Pair<'a> {
    pub job: &'a JobId,
    pub want: &'a Want,
    pub seen: Option<SeenRead<'a>>,
}

pub struct Pairing<'a> {
    /// These are in the order of the maps' placement.
    pub pairs: Vec<Pair<'a>>,
    /// No want accounts for these reads.
    pub unclaimed: Vec<SeenRead<'a>>,
}

/// The rules by which a read is taken for a want's, from the surest to the least sure.
#[derive(Clone, Copy)]
enum Rule {
    /// The read covers the split's part of the block, and the map is not dead. So a map that succeeded gets the whole read
    /// before a killed twin on its host can.
    CoversLiveSplit,
    /// The read covers the split's part of the block. No overrun would be that long.
    CoversSplit,
    /// The want is an overrun, and the read has ended. It did so short of any split, or an earlier rule would have taken it.
    EndedOverrun,
    /// The map is still running, and so is the read, which may yet cover its split.
    BothRunning,
    /// Whatever is left comes from the right host and the right offset, such as the part that a killed map had read.
    Remainder,
}

const RULES: [Rule; 5] =
    [Rule::CoversLiveSplit, Rule::CoversSplit, Rule::EndedOverrun, Rule::BothRunning, Rule::Remainder];

/// All rules are tried in one pass, and then all in the other.
#[derive(Clone, Copy)]
enum Pass {
    /// The read must have begun while the attempt ran. That keeps one job from taking another's read of the same file.
    DuringAttempt,
    /// A finished attempt may have a read from any time. An agent that restarts reads old placements as new, and a killed
    /// task can go on reading for a moment.
    AnyTimeIfFinished,
}

impl Rule {
    fn allows(self, want: &Want, seen: &SeenRead<'_>) -> bool {
        match self {
            Self::CoversLiveSplit => !want.is_overrun() && !want.state.is_dead() && seen.covers(want),
            Self::CoversSplit => !want.is_overrun() && seen.covers(want),
            Self::EndedOverrun => want.is_overrun() && seen.read.ended.is_some(),
            Self::BothRunning => !want.is_overrun() && !want.state.has_ended() && seen.read.ended.is_none(),
            Self::Remainder => true,
        }
    }
}

impl Pass {
    fn allows(self, want: &Want, seen: &SeenRead<'_>) -> bool {
        match self {
            Self::DuringAttempt => seen.began_after_placement(want) && seen.began_before_end(want),
            Self::AnyTimeIfFinished => want.state.has_ended(),
        }
    }
}

impl SeenRead<'_> {
    pub fn covers(&self, want: &Want) -> bool {
        self.read.key.offset + self.read.bytes >= want.offset + want.needed
    }

    fn began_after_placement(&self, want: &Want) -> bool {
        self.started_at.is_none_or(|started| started + CLOCK_SLACK >= want.placed_at)
    }

    fn began_before_end(&self, want: &Want) -> bool {
        self.started_at.zip(want.ended_at).is_none_or(|(started, ended)| started <= ended + CLOCK_SLACK)
    }

    fn may_be_part_of(&self, want: &Want) -> bool {
        want.is_selective && want.host == *self.peer && self.began_after_placement(want)
    }

    fn is_in_place_for(&self, want: &Want) -> bool {
        *self.peer == want.host && self.read.key.offset.0.abs_diff(want.offset.0) <= OFFSET_SLACK.0
    }
}

impl<'a> Pairing<'a> {
    /// Pairs the wants and the reads of the hosts that `is_of_interest` picks. Those of other hosts cannot change the outcome.
    pub fn of(scene: Scene<'_, 'a>, id: BlockId, block: &'a Block, is_of_interest: impl Fn(&Host) -> bool) -> Self {
        let mut pairs = Vec::new();
        for job in &block.wanted_by {
            let Some(entry) = scene.ledger.jobs.get(job) else { continue };
            let wants = entry.plan.wants_of(id).iter().filter(|want| is_of_interest(&want.host));
            pairs.extend(wants.map(|want| Pair { job, want, seen: None }));
        }
        pairs.sort_by_key(|pair| pair.want.placed_at);
        let mut pairing = Self { pairs, unclaimed: reads(scene, block, is_of_interest) };
        for pass in [Pass::DuringAttempt, Pass::AnyTimeIfFinished] {
            for rule in RULES {
                pairing.apply(pass, rule);
            }
        }
        pairing
    }

    /// Gives each want that has no read yet the earliest one that fits.
    fn apply(&mut self, pass: Pass, rule: Rule) {
        for pair in &mut self.pairs {
            if self.unclaimed.is_empty() {
                return;
            }
            let want = pair.want;
            let fits =
                |seen: &SeenRead<'a>| seen.is_in_place_for(want) && pass.allows(want, seen) && rule.allows(want, seen);
            if pair.seen.is_none()
                && let Some(at) = self.unclaimed.iter().position(fits)
            {
                pair.seen = Some(self.unclaimed.remove(at));
            }
        }
    }

    /// Finds the task that an unclaimed read is likely to be a further one of. A columnar reader makes one for each column.
    pub fn selective_reader(&self, seen: &SeenRead<'a>) -> Option<&Pair<'a>> {
        self.pairs.iter().rfind(|pair| seen.may_be_part_of(pair.want))
    }

    /// Gives all the reads that are credited to a want, the one at the start of its range first.
    pub fn reads_of<'p>(&'p self, pair: &'p Pair<'a>) -> impl Iterator<Item = &'p SeenRead<'a>> {
        let is_own = move |reader: &Pair<'a>| std::ptr::eq(reader, pair);
        let further = if pair.want.is_selective { &self.unclaimed[..] } else { &[] };
        pair.seen.iter().chain(further.iter().filter(move |seen| self.selective_reader(seen).is_some_and(is_own)))
    }

    /// Tells whether any read of the block may have been a further one of a want's, whichever task it is credited to.
    pub fn has_selective_reads_for(&self, want: &Want) -> bool {
        self.unclaimed.iter().any(|seen| seen.may_be_part_of(want))
    }
}

/// Lists a block's reads in the order of their starts.
fn reads<'a>(scene: Scene<'_, 'a>, block: &'a Block, is_of_interest: impl Fn(&Host) -> bool) -> Vec<SeenRead<'a>> {
    let lookup = scene.lookup;
    let mut reads = Vec::new();
    for read in &block.reads {
        let key = &read.key;
        // Where the probes watch, the log only repeats what they have seen.
        if key.is_logged && lookup.observes(&key.server) {
            continue;
        }
        let started_at = (!key.is_logged).then(|| lookup.our_time(&key.server, Micros(key.stamp)));
        let peer = lookup.resolve(&key.peer, started_at.unwrap_or(read.heard));
        // A DataNode reads a block in order to copy it, and that is a replication.
        let is_copy = block.copies.iter().any(|copy| {
            let first_target = copy.targets.first().map(|target| lookup.resolve(target, copy.announced.received));
            *copy.source() == key.server && copy.port == key.port && first_target == Some(peer)
        });
        if !is_copy && is_of_interest(peer) {
            reads.push(SeenRead { read, peer, started_at });
        }
    }
    reads.sort_by_key(|seen| seen.started_at);
    reads
}
