//! The least that a demo must score. Each floor is a little below what the demo measures, so that a loss shows.

use anyhow::{Result, ensure};

use crate::judge::report::percent;
use crate::judge::{Headline, Score, Verdict};

pub struct Floors {
    foreseen: f64,
    /// This one is a ceiling.
    phantom: f64,
    owned: f64,
    /// Each is a kind of flow, and the share of its payload that must be foreseen, with nothing set apart.
    kinds: &'static [(&'static str, f64)],
}

pub const TERASORT: Floors =
    Floors { foreseen: 0.8, phantom: 0.15, owned: 0.9, kinds: &[("import", 0.3), ("shuffle", 0.9), ("export", 0.9)] };

/// Spark's broadcasts and jars are not forecast, and count only against the whole.
pub const SPARK: Floors = Floors { foreseen: 0.9, phantom: 0.05, owned: 0.9, kinds: &[("shuffle", 0.95)] };

impl Floors {
    pub fn check(&self, verdict: &Verdict) -> Result<()> {
        let headline = Headline::of(&[verdict]);
        at_least("Foreseen", headline.foreseen(), self.foreseen)?;
        at_least("Owned", headline.owned(), self.owned)?;
        let phantom = headline.phantom();
        ensure!(phantom <= self.phantom, "Phantom is {}, which is over {}", percent(phantom), percent(self.phantom));
        for (kind, floor) in self.kinds {
            at_least(
                &format!("the foreseen share of {kind} flows"),
                Score::of(verdict.all_of_kind(kind)).foreseen(),
                *floor,
            )?;
        }
        Ok(())
    }
}

/// A share that could not be measured fails too.
fn at_least(name: &str, share: f64, floor: f64) -> Result<()> {
    ensure!(share >= floor, "{name} is {}, which is under {}", percent(share), percent(floor));
    Ok(())
}
