//! Principals, keys and tickets, and the fields that keytabs and ticket caches make them of.

use std::fmt;

use anyhow::{Context, Result};
use bytes::Buf;
use jiff::Timestamp;
use picky_krb::crypto::CipherSuite;
use picky_krb::data_types::Ticket;

/// These are the numbers of the two kinds of key that we can use (RFC 3962), and their names.
pub const AES_128: u16 = 17;
pub const AES_256: u16 = 18;
pub const USABLE: &str = "aes256-cts-hmac-sha1-96 or aes128-cts-hmac-sha1-96";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal {
    pub names: Vec<String>,
    pub realm: String,
}

impl Principal {
    /// Gives the service that grants the tickets of our realm.
    pub fn granting_service(&self) -> Self {
        Self { names: vec!["krbtgt".to_owned(), self.realm.clone()], realm: self.realm.clone() }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}@{}", self.names.join("/").escape_debug(), self.realm.escape_debug())
    }
}

#[derive(Clone)]
pub struct Key {
    pub kind: u16,
    pub suite: CipherSuite,
    pub bytes: Vec<u8>,
}

impl Key {
    /// Gives `None` for a kind that we cannot use.
    pub fn new(kind: u16, bytes: &[u8]) -> Option<Self> {
        let suite = match (kind, bytes.len()) {
            (AES_128, 16) => CipherSuite::Aes128CtsHmacSha196,
            (AES_256, 32) => CipherSuite::Aes256CtsHmacSha196,
            _ => return None,
        };
        Some(Self { kind, suite, bytes: bytes.to_vec() })
    }
}

/// A ticket, with the session key that proves it to be ours.
#[derive(Clone)]
pub struct Credential {
    pub client: Principal,
    pub ticket: Ticket,
    pub key: Key,
    pub end: Timestamp,
}

/// Reads big-endian fields from the front of a file's content.
pub struct Fields<'a>(pub &'a [u8]);

const CUT_SHORT: &str = "it is cut short or damaged";

impl<'a> Fields<'a> {
    pub fn take(&mut self, count: u32) -> Result<&'a [u8]> {
        self.0.split_off(..count as usize).context(CUT_SHORT)
    }

    pub fn number(&mut self, width: usize) -> Result<u32> {
        Ok(self.0.try_get_uint(width).ok().context(CUT_SHORT)? as u32)
    }

    /// Reads bytes that follow their length, which has this `width`.
    pub fn counted(&mut self, width: usize) -> Result<&'a [u8]> {
        let length = self.number(width)?;
        self.take(length)
    }

    /// Reads a count of names, the realm, and then the names. The count and each length have this `width`.
    pub fn principal(&mut self, width: usize) -> Result<Principal> {
        let count = self.number(width)?;
        let realm = String::from_utf8_lossy(self.counted(width)?).into_owned();
        let mut names = Vec::new();
        for _ in 0..count {
            names.push(String::from_utf8_lossy(self.counted(width)?).into_owned());
        }
        Ok(Principal { names, realm })
    }
}
