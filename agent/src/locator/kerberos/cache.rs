//! A ticket cache of the type `FILE`, in versions 3 and 4 of MIT's format.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::ticket::{Credential, Fields, Key, Principal, USABLE};

struct Record<'a> {
    service: Principal,
    /// This is `None` for a kind of key that we cannot use.
    key: Option<Key>,
    end: Timestamp,
    ticket: &'a [u8],
}

/// Gives the ticket with which the cache's owner gets other tickets.
pub fn granting_ticket(content: &[u8], now: Timestamp) -> Result<Credential> {
    let mut file = Fields(content);
    let version = match file.take(2) {
        Ok(&[5, version @ (3 | 4)]) => version,
        _ => bail!("it is not a ticket cache; `kinit -c FILE:PATH` makes one"),
    };
    if version == 4 {
        let _header = file.counted(2)?;
    }
    let client = principal(&mut file)?;
    let mut granting = Vec::new();
    while !file.0.is_empty() {
        let record = record(&mut file, version)?;
        if record.service == client.granting_service() {
            granting.push(record);
        }
    }
    let latest = granting.into_iter().max_by_key(|record| record.end);
    let Record { key, end, ticket, .. } = latest.context("it holds no ticket-granting ticket: run kinit")?;
    ensure!(now < end, "the ticket of {client} expired at {end}: run kinit again, or give --namenode-keytab");
    let key = key.with_context(|| format!("its session key is not {USABLE}: put one first in default_tkt_enctypes"))?;
    let ticket = picky_asn1_der::from_bytes(ticket).ok().context("its ticket is damaged: run kinit again")?;
    Ok(Credential { client, ticket, key, end })
}

fn principal(file: &mut Fields<'_>) -> Result<Principal> {
    let _name_type = file.number(4)?;
    file.principal(4)
}

fn record<'a>(file: &mut Fields<'a>, version: u8) -> Result<Record<'a>> {
    let _client = principal(file)?;
    let service = principal(file)?;
    let kind = file.number(2)? as u16;
    if version == 3 {
        let _kind_again = file.number(2)?;
    }
    let key = Key::new(kind, file.counted(4)?);
    let _login_and_start = file.take(8)?;
    let end = Timestamp::from_second(file.number(4)?.into())?;
    let _renewal_and_flags = file.take(9)?;
    for _addresses_and_authorizations in 0..2 {
        for _ in 0..file.number(4)? {
            let _kind = file.number(2)?;
            file.counted(4)?;
        }
    }
    let ticket = file.counted(4)?;
    let _second_ticket = file.counted(4)?;
    Ok(Record { service, key, end, ticket })
}
