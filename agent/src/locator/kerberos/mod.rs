//! A Kerberos client for SPNEGO over HTTP (RFC 4559), within one realm.
//!
//! The ciphers and the messages' encoding are picky-krb's. No type here that holds a key implements `Debug`, and no
//! error quotes a file's or a message's bytes.

mod cache;
mod kdc;
mod keytab;
mod messages;
mod realms;
mod ticket;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};

use self::kdc::Kdcs;
use self::ticket::{Credential, Principal};

/// A ticket is replaced this long before its end, since the NameNode's clock may be ahead of ours.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);

/// Where our identity comes from. The file is read for each new ticket, so it may be replaced while we run.
#[derive(Clone)]
pub(crate) enum Login {
    /// Without a `principal`, the keytab's first is taken.
    Keytab { file: PathBuf, principal: Option<String> },
    /// Another program, such as `kinit`, keeps this file fresh.
    Cache(PathBuf),
}

#[derive(Clone)]
pub(crate) struct Kerberos {
    login: Login,
    /// If there are none, krb5.conf names them.
    kdcs: Vec<String>,
    /// This has the ticket for each NameNode's host.
    tickets: BTreeMap<String, Credential>,
}

impl Kerberos {
    pub fn new(login: Login, kdcs: Vec<String>) -> Self {
        Self { login, kdcs, tickets: BTreeMap::new() }
    }

    /// Gives an `Authorization` header that is good for one request to the service `HTTP/host`.
    pub(super) fn authorization(&mut self, host: &str) -> Result<String> {
        let ticket = match self.tickets.remove(host) {
            Some(ticket) if Timestamp::now() + MARGIN < ticket.end => ticket,
            // A ticket that is nearly over still serves while the KDC is away.
            Some(ticket) if Timestamp::now() < ticket.end => self.fetch(host).unwrap_or(ticket),
            _ => self.fetch(host)?,
        };
        let token = messages::spnego_token(&ticket)?;
        self.tickets.insert(host.to_owned(), ticket);
        Ok(format!("Negotiate {}", BASE64_STANDARD.encode(token)))
    }

    pub(super) fn forget(&mut self, host: &str) {
        self.tickets.remove(host);
    }

    fn fetch(&self, host: &str) -> Result<Credential> {
        let granting = match &self.login {
            Login::Keytab { file, principal } => {
                let place = || format!("--namenode-keytab {}", file.display());
                let entry = keytab::choose(&std::fs::read(file).with_context(place)?, principal.as_deref());
                let entry = entry.with_context(place)?;
                let kdcs = self.kdcs_of(&entry.principal.realm)?;
                kdcs.log_in(&entry.principal, &entry.key)
                    .with_context(|| format!("cannot log in as {}", entry.principal))?
            }
            Login::Cache(file) => {
                let read = || cache::granting_ticket(&std::fs::read(file)?, Timestamp::now());
                read().with_context(|| format!("--namenode-ticket-cache {}", file.display()))?
            }
        };
        let realm = &granting.client.realm;
        let service = Principal { names: vec!["HTTP".to_owned(), host.to_owned()], realm: realm.clone() };
        self.kdcs_of(realm)?
            .ticket_for(&service, &granting)
            .with_context(|| format!("cannot get a ticket for {service}"))
    }

    fn kdcs_of(&self, realm: &str) -> Result<Kdcs> {
        Ok(Kdcs(if self.kdcs.is_empty() { realms::kdcs_of(realm)? } else { self.kdcs.clone() }))
    }
}
