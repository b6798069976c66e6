//! Which DSCP value stands for which class and spine. Class 0 is all traffic that we leave alone.

use anyhow::{Result, ensure};

use super::Topology;

/// Switches have eight queues, and the first is for unmarked traffic.
pub const MAX_CLASSES: usize = 7;

#[derive(Debug, Default, clap::Args)]
pub struct DscpOptions {
    /// The DSCP values that we may write, most urgent first
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub dscp: Vec<u8>,
    /// Choose spines too: each class then takes one value for each spine
    #[arg(long)]
    pub pin_spines: bool,
}

#[derive(Clone, Debug)]
pub struct Codes {
    values: Vec<u8>,
    per_class: usize,
}

impl DscpOptions {
    /// `None` if no value is listed.
    pub fn codes(&self, topology: &Topology) -> Result<Option<Codes>> {
        let per_class = if self.pin_spines { topology.spines.len() } else { 1 };
        ensure!(!self.pin_spines || per_class > 1, "--pin-spines needs a topology with at least two spines");
        ensure!(!self.pin_spines || !self.dscp.is_empty(), "--pin-spines needs --dscp");
        for (at, value) in self.dscp.iter().enumerate() {
            ensure!((1..64).contains(value), "--dscp {value}: expected 1 to 63");
            ensure!(!self.dscp[..at].contains(value), "--dscp lists {value} twice");
        }
        let count = self.dscp.len();
        ensure!(count.is_multiple_of(per_class), "--dscp lists {count} values, and each class takes {per_class}");
        ensure!(count / per_class <= MAX_CLASSES, "--dscp gives more than {MAX_CLASSES} classes");
        Ok((count > 0).then(|| Codes { values: self.dscp.clone(), per_class }))
    }
}

impl Codes {
    /// The last class.
    pub fn classes(&self) -> u32 {
        (self.values.len() / self.per_class) as u32
    }

    pub fn pins_spines(&self) -> bool {
        self.per_class > 1
    }

    /// `None` for class 0.
    pub fn value(&self, class: u32, spine: Option<u8>) -> Option<u8> {
        let class = class.min(self.classes()).checked_sub(1)? as usize;
        self.values.get(class * self.per_class + usize::from(spine.unwrap_or(0)) % self.per_class).copied()
    }

    /// Each value, with its class and its spine.
    pub fn all(&self) -> impl Iterator<Item = (u8, u32, usize)> {
        let meaning = |(at, value): (usize, &u8)| (*value, (at / self.per_class) as u32 + 1, at % self.per_class);
        self.values.iter().enumerate().map(meaning)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codes(dscp: &[u8], pin_spines: bool) -> Result<Option<Codes>> {
        let topology = Topology::parse("spine = [{name='a'}, {name='b'}]").unwrap();
        DscpOptions { dscp: dscp.into(), pin_spines }.codes(&topology)
    }

    #[test]
    fn senders_and_switches_read_the_list_alike() {
        let codes = codes(&[9, 3, 20, 1], true).unwrap().unwrap();
        assert_eq!(codes.all().collect::<Vec<_>>(), [(9, 1, 0), (3, 1, 1), (20, 2, 0), (1, 2, 1)]);
        assert!(codes.all().all(|(value, class, spine)| codes.value(class, Some(spine as u8)) == Some(value)));
        assert_eq!([0, 9].map(|class| codes.value(class, None)), [None, Some(20)]);
    }

    #[test]
    fn a_list_that_cannot_work_is_refused() {
        for (dscp, pins) in [(&[0][..], false), (&[64], false), (&[8, 8], false), (&[1, 2, 3], true), (&[], true)] {
            assert!(codes(dscp, pins).is_err(), "{dscp:?}");
        }
        assert!(codes(&[1, 2, 3, 4, 5, 6, 7, 8], false).is_err());
    }
}
