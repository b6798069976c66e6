//! A keytab in MIT's format, version 2, which Heimdal, Java and Active Directory's `ktpass` write too.

use anyhow::{Context, Result, ensure};

use super::ticket::{Fields, Key, Principal, USABLE};

const MAGIC: [u8; 2] = [5, 2];

pub struct Entry {
    pub principal: Principal,
    pub key: Key,
}

struct Record {
    principal: Principal,
    version: u32,
    /// This is `None` for a kind of key that we cannot use.
    key: Option<Key>,
}

/// Gives the strongest of the newest keys of the `wanted` principal, whose realm may be left out, or of the first.
pub fn choose(content: &[u8], wanted: Option<&str>) -> Result<Entry> {
    let records = records(content)?;
    let first = &records.first().context("it holds no key")?.principal;
    let principal = match wanted {
        None => first,
        Some(wanted) => {
            let is_wanted = |one: &&Principal| one.to_string() == wanted || one.names.join("/") == wanted;
            let found = records.iter().map(|record| &record.principal).find(is_wanted);
            found
                .with_context(|| format!("it has no key for --namenode-principal {wanted}; its first is for {first}"))?
        }
    };
    let own = records.iter().filter(|record| record.principal == *principal);
    let newest = own.clone().map(|record| record.version).max();
    let keys = own.filter(|record| Some(record.version) == newest).filter_map(|record| record.key.as_ref());
    let key = keys.max_by_key(|key| key.bytes.len());
    let key = key.with_context(|| format!("it has no current key for {principal} of the kind {USABLE}: add one"))?;
    Ok(Entry { principal: principal.clone(), key: key.clone() })
}

/// Each record follows its length. A negative length marks the hole of a removed record, and zero marks the end.
fn records(content: &[u8]) -> Result<Vec<Record>> {
    ensure!(content.starts_with(&MAGIC), "it is not a keytab");
    let mut file = Fields(&content[MAGIC.len()..]);
    let mut records = Vec::new();
    while !file.0.is_empty() {
        let length = file.number(4)?.cast_signed();
        let body = file.take(length.unsigned_abs())?;
        match length {
            0 => break,
            1.. => records.push(record(Fields(body))?),
            _ => {}
        }
    }
    Ok(records)
}

fn record(mut fields: Fields<'_>) -> Result<Record> {
    let principal = fields.principal(2)?;
    let _name_type_and_time = fields.take(8)?;
    let short_version = fields.number(1)?;
    let kind = fields.number(2)? as u16;
    let key = Key::new(kind, fields.counted(2)?);
    // Newer writers add the version in full, since the first field wraps at 256.
    let version = fields.number(4).ok().filter(|version| *version != 0).unwrap_or(short_version);
    Ok(Record { principal, version, key })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::ticket::{AES_128, AES_256};
    use super::*;

    const RC4: u16 = 23;

    /// Each byte of the key is the low byte of its version.
    fn written(name: &str, version: u32, kind: u16) -> Vec<u8> {
        let counted = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
        let key = vec![version as u8; if kind == AES_256 { 32 } else { 16 }];
        let principal = [vec![0, 1], counted(b"LAB"), counted(name.as_bytes())].concat();
        let rest =
            [&[0; 8][..], &[version as u8], &kind.to_be_bytes(), &counted(&key), &version.to_be_bytes()].concat();
        [((principal.len() + rest.len()) as u32).to_be_bytes().to_vec(), principal, rest].concat()
    }

    fn sample() -> Vec<u8> {
        let hole = [&(-3_i32).to_be_bytes()[..], &[9; 3]].concat();
        let of_ann = [written("ann", 255, AES_256), written("ann", 257, AES_256), written("ann", 257, AES_128)];
        let others = [written("bob", 1, AES_128), written("cy", 1, AES_256), written("cy", 2, RC4)];
        [MAGIC.to_vec(), hole, of_ann.concat(), others.concat()].concat()
    }

    #[test]
    fn the_strongest_key_of_the_newest_version_is_chosen() {
        assert_eq!(choose(&sample(), None).unwrap().key.bytes, [1; 32]);
        for name in ["bob", "bob@LAB"] {
            assert_eq!(choose(&sample(), Some(name)).unwrap().key.kind, AES_128);
        }
    }

    #[test]
    fn a_keytab_without_a_usable_key_says_what_it_lacks() {
        let error = |content: &[u8], wanted| choose(content, wanted).err().unwrap().to_string();
        assert!(error(&sample(), Some("cy")).contains("no current key for cy@LAB of the kind aes256"));
        assert!(error(&sample(), Some("bob@OTHER")).ends_with("its first is for ann@LAB"));
        assert_eq!(error(b"password", None), "it is not a keytab");
        assert_eq!(error(&sample()[..30], None), "it is cut short or damaged");
    }

    proptest! {
        #[test]
        fn a_damaged_keytab_gives_a_whole_key_or_an_error(at in 0..sample().len(), byte: u8) {
            let mut content = sample();
            content[at] = byte;
            if let Ok(Entry { key, .. }) = choose(&content, None) {
                prop_assert_eq!(key.bytes.len(), key.suite.cipher().key_size());
            }
        }
    }
}
