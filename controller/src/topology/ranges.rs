//! The names that an operator gives to ranges of addresses outside the cluster.

use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use ipnet::IpNet;

/// A question may have this many. A cloud's published list for one service has some hundreds.
const MAX_RANGES: usize = 4096;

/// It is written `NAME=RANGE`, like `s3=192.0.2.0/24`. A single address will do for a range.
#[derive(Clone, Debug)]
pub(crate) struct NamedRange {
    name: String,
    range: IpNet,
}

impl FromStr for NamedRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mistake = || format!("range {text:?}: expected a name and addresses, like s3=192.0.2.0/24");
        let (name, range) = text.rsplit_once('=').filter(|(name, _)| !name.trim().is_empty()).with_context(mistake)?;
        let range = range.trim();
        let range = range.parse().or_else(|_| range.parse::<IpAddr>().map(IpNet::from)).ok().with_context(mistake)?;
        Ok(Self { name: name.trim().to_owned(), range })
    }
}

impl NamedRange {
    /// Gives back the text of an option, if it is a range.
    pub fn checked(text: &str) -> Result<String> {
        text.parse::<Self>().map(|_| text.to_owned())
    }

    pub fn check_all(texts: &[String]) -> Result<()> {
        ensure!(texts.len() <= MAX_RANGES, "{} ranges, and the limit is {MAX_RANGES}", texts.len());
        texts.iter().try_for_each(|text| text.parse::<Self>().map(drop))
    }

    /// Gives the name of the narrowest range that has an address. Of two that are alike, the first counts.
    pub fn name_in<'r>(ranges: &'r [Self], address: &str) -> Option<&'r str> {
        let address: IpAddr = address.parse().ok()?;
        let having = ranges.iter().rev().filter(|named| named.range.contains(&address));
        having.max_by_key(|named| named.range.prefix_len()).map(|named| named.name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_narrowest_range_names_an_address() {
        let texts =
            ["all=0.0.0.0/0", " s3 = 192.0.2.9/24 ", "again=192.0.2.0/24", "one=192.0.2.7", "six=2001:DB8::/32"];
        let ranges = texts.map(|text| text.parse().unwrap());
        let names = ["192.0.2.1", "192.0.2.7", "10.0.0.1", "2001:db8::1", "::1", "worker"];
        let expected = [Some("s3"), Some("one"), Some("all"), Some("six"), None, None];
        assert_eq!(names.map(|address| NamedRange::name_in(&ranges, address)), expected);
    }

    #[test]
    fn a_mistake_is_named() {
        for text in ["192.0.2.0/24", "=192.0.2.0/24", "s3=", "s3=192.0.2.0/33", "s3=example.com"] {
            let error = NamedRange::check_all(&[text.to_owned()]).unwrap_err().to_string();
            assert!(error.contains(text) && error.contains("like s3="), "{error}");
        }
    }
}
