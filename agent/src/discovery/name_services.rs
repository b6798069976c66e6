//! The name services and the viewfs mount tables in a site's files.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::site;
use crate::hadoop::uri::FileUri;

/// Each of these has a key for each NameNode, with `.<name service>[.<NameNode>]` after it (`DFSUtil` in Hadoop 3.5).
const RPC_ADDRESS: &str = "dfs.namenode.rpc-address";
const WEB_ADDRESSES: [&str; 2] = ["dfs.namenode.http-address", "dfs.namenode.https-address"];
const FOLDERS: &str = "dfs.namenode.name.dir";
/// `org.apache.hadoop.fs.viewfs.InodeTree` (Hadoop 3.5) reads the keys `<this><table>.<kind>[.<path>]`.
const MOUNT_TABLE: &str = "fs.viewfs.mounttable.";

#[derive(Debug, Default)]
pub struct NameServices {
    all: Vec<NameService>,
    /// This is `fs.defaultFS`, if that is HDFS.
    default: Option<String>,
    mount_tables: BTreeMap<String, MountTable>,
    /// Clients look in the mount tables for `hdfs://` names too, as with `ViewFileSystemOverloadScheme`.
    is_hdfs_mounted: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct NameService {
    /// These are its id and its NameNodes' addresses, any of which can be a URI's authority.
    pub names: BTreeSet<String>,
    web_addresses: Vec<String>,
    folders: Vec<String>,
    /// It is this cluster's own, and not one that is listed so that jobs can copy from it.
    is_internal: bool,
}

#[derive(Debug, Default)]
struct MountTable {
    /// Each path has the URI that it stands for. A fallback is a link from the root.
    links: BTreeMap<String, String>,
    /// It has links by pattern, or with several targets.
    has_other_kinds: bool,
}

/// A file as one name service knows it.
#[derive(Debug, PartialEq, Eq)]
pub struct Target {
    /// This is `None` if neither the job nor the site has said which name service it is.
    pub authority: Option<String>,
    pub path: String,
}

impl NameServices {
    /// The `settings` have their references expanded.
    pub fn of(settings: &BTreeMap<String, String>) -> Self {
        let get = |name: &str| settings.get(name).map(String::as_str);
        let default = get("fs.defaultFS").or(get("fs.default.name")).and_then(FileUri::parse);
        let default = default.and_then(|uri| uri.file_system);
        let ids: Vec<&str> = list(get("dfs.nameservices")).collect();
        let internal: Vec<&str> = list(get("dfs.internal.nameservices")).collect();

        let mut all = Vec::new();
        for id in &ids {
            let mut service = NameService::with_suffix(settings, &format!(".{id}"));
            service.names.insert((*id).to_owned());
            service.is_internal = internal.is_empty() || internal.contains(id);
            all.push(service);
        }
        if ids.is_empty() {
            let mut service = NameService { is_internal: true, ..NameService::with_suffix(settings, "") };
            service.names.extend(default.as_deref().and_then(|uri| uri.strip_prefix("hdfs://")).map(str::to_owned));
            if !service.names.is_empty() {
                all.push(service);
            }
        }
        let is_hdfs_mounted = get("fs.hdfs.impl").is_some_and(|class| class.contains(".View"));
        Self { all, default, mount_tables: mount_tables(settings), is_hdfs_mounted }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Finds the name service that a URI's authority means.
    pub fn called(&self, authority: &str) -> Option<&NameService> {
        only(self.all.iter().filter(|service| service.names.iter().any(|name| is_same_server(name, authority))))
    }

    /// Finds the name service of the NameNode that has a URL or a folder.
    pub fn at(&self, place: &str) -> Option<&NameService> {
        let Some((_, authority)) = place.trim_end_matches('/').split_once("://") else {
            return only(self.all.iter().filter(|service| service.has_folder(place))).or_else(|| self.only_internal());
        };
        let has_address =
            |service: &&NameService| service.web_addresses.iter().any(|own| is_same_server(own, authority));
        let (host, port) = host_and_port(authority);
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        if !is_loopback {
            return only(self.all.iter().filter(has_address));
        }
        let own_host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let own_address = port.map_or(own_host.clone(), |port| format!("{own_host}:{port}"));
        let is_here = |service: &&NameService| {
            has_address(service) || service.web_addresses.iter().any(|own| is_same_server(own, &own_address))
        };
        only(self.all.iter().filter(is_here)).or_else(|| self.only_internal())
    }

    /// Gives the cluster's own name service, if it has only one.
    pub fn only_internal(&self) -> Option<&NameService> {
        only(self.internal())
    }

    /// Follows a job's name for a file through the mount tables. It gives `None` for a link that leads out of HDFS.
    pub fn resolve(&self, file_system: Option<&str>, path: &str) -> Result<Option<Target>> {
        let is_federated = self.internal().count() > 1;
        let Some((scheme, authority)) = file_system.or(self.default.as_deref()).and_then(|uri| uri.split_once("://"))
        else {
            return Ok(Some(Target { authority: None, path: path.to_owned() }));
        };
        // A table goes by the URI's host, without any port.
        let table_name = if authority.is_empty() { "default" } else { host_and_port(authority).0 };
        let table = self.mount_tables.get(table_name).filter(|_| scheme == "viewfs" || self.is_hdfs_mounted);
        match table {
            Some(table) => table.resolve(path).with_context(|| format!("the mount table {table_name:?}")),
            None if scheme == "viewfs" && is_federated => {
                bail!("core-site.xml has no mount table {table_name:?}; give --hadoop-conf a client's configuration")
            }
            // With one name service, a mount table usually keeps the paths as they are.
            None if scheme == "viewfs" => Ok(Some(Target { authority: None, path: path.to_owned() })),
            None => Ok(Some(Target { authority: Some(authority.to_owned()), path: path.to_owned() })),
        }
    }

    fn internal(&self) -> impl Iterator<Item = &NameService> {
        self.all.iter().filter(|service| service.is_internal)
    }
}

impl NameService {
    fn with_suffix(settings: &BTreeMap<String, String>, suffix: &str) -> Self {
        let values = |setting: &str| {
            let key = format!("{setting}{suffix}");
            let is_its_own =
                move |name: &str| name.strip_prefix(&key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
            let own = settings.iter().filter(move |(name, _)| is_its_own(name));
            own.flat_map(|(_, value)| list(Some(value))).map(str::to_owned)
        };
        Self {
            names: values(RPC_ADDRESS).collect(),
            web_addresses: WEB_ADDRESSES.into_iter().flat_map(values).collect(),
            folders: values(FOLDERS).collect(),
            is_internal: false,
        }
    }

    fn has_folder(&self, place: &str) -> bool {
        let mut folders = self.folders.iter().filter_map(|folder| site::local_path(folder));
        folders.any(|folder| Path::new(place).starts_with(folder))
    }
}

impl MountTable {
    fn resolve(&self, path: &str) -> Result<Option<Target>> {
        let below = |link: &str| path.strip_prefix(link).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let links = self.links.iter().filter_map(|(link, target)| Some((link, target, below(link)?)));
        let (target, rest) = match links.max_by_key(|(link, ..)| link.len()) {
            Some((link, target, rest)) if !(link.is_empty() && self.has_other_kinds) => (target, rest),
            _ => bail!("it has no plain link to the file"),
        };
        let Some(FileUri { file_system, path: folder }) = FileUri::parse(target) else { return Ok(None) };
        let authority = file_system.as_deref().and_then(|uri| uri.strip_prefix("hdfs://"));
        let authority = authority.with_context(|| format!("its link to {target} names no name service"))?;
        let path = format!("{}{rest}", folder.trim_end_matches('/'));
        Ok(Some(Target { authority: Some(authority.to_owned()), path }))
    }
}

fn mount_tables(settings: &BTreeMap<String, String>) -> BTreeMap<String, MountTable> {
    let mut tables: BTreeMap<String, MountTable> = BTreeMap::new();
    for (key, target) in settings {
        let Some((name, kind)) = key.strip_prefix(MOUNT_TABLE).and_then(|rest| rest.split_once(".link")) else {
            continue;
        };
        let table = tables.entry(name.to_owned()).or_default();
        if let Some(path) = kind.strip_prefix('.') {
            table.links.insert(path.trim_end_matches('/').to_owned(), target.clone());
        } else if kind == "Fallback" || kind == "MergeSlash" {
            table.links.insert(String::new(), target.clone());
        } else {
            table.has_other_kinds = true;
        }
    }
    tables
}

/// Tells whether two authorities mean one server. Either may leave out its port, or its host's domain.
pub fn is_same_server(one: &str, other: &str) -> bool {
    let (host, port) = host_and_port(one);
    let (other_host, other_port) = host_and_port(other);
    let is_short_for = |short: &str, long: &str| {
        long.parse::<IpAddr>().is_err() && long.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short))
    };
    let is_same_host =
        host.eq_ignore_ascii_case(other_host) || is_short_for(host, other_host) || is_short_for(other_host, host);
    is_same_host && (port.is_none() || other_port.is_none() || port == other_port)
}

fn host_and_port(authority: &str) -> (&str, Option<u16>) {
    match authority.rsplit_once(':') {
        Some((host, port)) if let Ok(port) = port.parse() => (host, Some(port)),
        _ => (authority, None),
    }
}

fn list(text: Option<&str>) -> impl Iterator<Item = &str> {
    text.unwrap_or_default().split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty())
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.next().is_none().then_some(first)
}
