//! Asks a NameNode over HTTP. The answers hold block tokens, so none of their text is passed on.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hadoopwatch_proto::{LocatedBlock, Rack};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::client::{Client, Security, shown};
use super::{AboutFile, Located, Locator, joined};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

/// Some NameNodes. For a lookup they must be of one namespace, and the one that answered last is asked first.
#[derive(Clone)]
pub struct NameNodes {
    urls: Vec<String>,
    user: String,
    client: Client,
}

/// Whether one NameNode lets us ask.
pub(crate) struct Probe {
    pub url: String,
    pub outcome: Result<()>,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(rename = "LocatedBlocks")]
    file: File,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    located_blocks: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    block: Block,
    locations: Vec<Location>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block {
    block_id: i64,
    /// Hadoop 1 has no pools.
    block_pool_id: Option<String>,
    num_bytes: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Location {
    /// `address:port`.
    name: String,
    network_location: String,
}

impl NameNodes {
    pub fn new(urls: Vec<String>, user: String) -> Result<Self> {
        Self::secured(urls, &user, Security::default())
    }

    pub(crate) fn secured(urls: Vec<String>, user: &str, security: Security) -> Result<Self> {
        let client = Client::new(urls.iter().map(String::as_str), security)?;
        Ok(Self { urls, user: utf8_percent_encode(user, ESCAPED).to_string(), client })
    }

    /// Gives some of the NameNodes, to be asked in the same way.
    pub(crate) fn only(&self, urls: &[String]) -> Self {
        Self { urls: urls.to_vec(), ..self.clone() }
    }

    /// Tries each NameNode. Any answer but a refusal will do.
    pub(crate) fn probe(&mut self) -> Vec<Probe> {
        let mut probes = Vec::new();
        for url in self.urls.clone() {
            let outcome = self.webhdfs(&url, "/", "GETFILESTATUS").map(drop);
            probes.push(Probe { url: shown(&url), outcome });
        }
        probes
    }

    /// With Kerberos the ticket says who we are, and Hadoop 2 refuses a `user.name` that differs.
    fn webhdfs(&mut self, url: &str, path: &str, operation: &str) -> Result<(u16, String)> {
        let user = if self.client.has_kerberos() { String::new() } else { format!("&user.name={}", self.user) };
        self.client.get(url, &format!("/webhdfs/v1{path}?op={operation}{user}"))
    }

    fn ask(&mut self, url: &str, path: &str) -> Result<Located> {
        // The documented GETFILEBLOCKLOCATIONS has no block ids. This is what Hadoop's own client uses.
        match self.webhdfs(url, path, "GET_BLOCK_LOCATIONS")? {
            (200, body) => from_json(&body),
            (404, body) if body.contains("FileNotFoundException") => bail!(AboutFile("no such file".to_owned())),
            // 0.20 has no WebHDFS, and 1.x has it off by default.
            (404, _) => {
                let query = format!("/fsck?ugi={0},{0}&path={path}&files=1&blocks=1&locations=1", self.user);
                let blocks: Vec<_> = self.client.get(url, &query)?.1.lines().filter_map(from_fsck).collect();
                ensure!(!blocks.is_empty(), "it has no WebHDFS, and its fsck lists no blocks");
                Ok(Located { blocks, racks: Vec::new() })
            }
            (403, body) if body.contains("StandbyException") => bail!("it is a standby"),
            (403, _) if self.client.has_kerberos() => {
                bail!(AboutFile("our principal may not read the file; grant it that".to_owned()))
            }
            (403, _) => bail!(AboutFile(format!("user {} may not read the file; see --namenode-user", self.user))),
            (status, _) => bail!("HTTP status {status}"),
        }
    }
}

impl Locator for NameNodes {
    /// A NameNode starts its WebHDFS on the first request, which takes seconds, and the first ticket takes time too.
    fn prepare(&mut self) -> Result<()> {
        self.probe().into_iter().try_for_each(|probe| probe.outcome.context(probe.url))
    }

    fn locate(&mut self, path: &str) -> Result<Located> {
        // The path comes from a job, and must not lead to another page of the NameNode's.
        ensure!(
            path.starts_with('/') && !path.split('/').any(|name| name == ".."),
            AboutFile("not an absolute path".to_owned())
        );
        let (path, mut refusals) = (utf8_percent_encode(path, ESCAPED).to_string(), Vec::new());
        for _ in 0..self.urls.len() {
            match self.ask(&self.urls[0].clone(), &path) {
                Ok(located) => return Ok(located),
                Err(error) => refusals.push(error.context(shown(&self.urls[0]))),
            }
            self.urls.rotate_left(1);
        }
        Err(joined(&refusals))
    }
}

/// WebHDFS's answer.
pub fn from_json(body: &str) -> Result<Located> {
    let answer: Answer =
        serde_json::from_str(body).map_err(|error| anyhow!("not a list of blocks, at column {}", error.column()))?;
    let (mut blocks, mut racks) = (Vec::new(), BTreeMap::new());
    for Entry { block, locations } in answer.file.located_blocks {
        let replicas = locations.iter().map(|location| host(&location.name)).collect();
        racks.extend(locations.into_iter().map(|location| (host(&location.name), location.network_location)));
        blocks.push(LocatedBlock {
            block: block.block_id,
            pool: block.block_pool_id,
            bytes: block.num_bytes,
            replicas,
        });
    }
    Ok(Located { blocks, racks: racks.into_iter().map(|(host, rack)| Rack { host, rack }).collect() })
}

/// `0. blk_<id>_<stamp> len=<bytes> repl=2 [<address>:<port>, <address>:<port>]`.
pub fn from_fsck(line: &str) -> Option<LocatedBlock> {
    let block = line.split_once(". blk_")?.1.split('_').next()?.parse().ok()?;
    let bytes = line.split_once(" len=")?.1.split(' ').next()?.parse().ok()?;
    let replicas = line.split_once('[').map(|(_, list)| list.trim_end_matches(']').split(", ").map(host).collect());
    Some(LocatedBlock { block, pool: None, bytes, replicas: replicas.unwrap_or_default() })
}

fn host(address: &str) -> String {
    address.rsplit_once(':').map_or(address, |(host, _)| host).to_owned()
}
