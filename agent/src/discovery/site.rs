//! The settings in a daemon's site files, as `org.apache.hadoop.conf.Configuration` of Hadoop 3 merges and expands them.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::Findings;
use super::install::{Install, Values, read_text};
use super::programs::Service;
use crate::hadoop::configuration::{self, Entry, Include, Property};

/// This is Hadoop's own limit on the references in one value.
const MAX_REFERENCES: usize = 20;
const MAX_VALUE_BYTES: usize = 1 << 16;
/// This stops files that include each other.
const MAX_FILES: usize = 32;
/// Each older name and its present one are a single setting.
const RENAMED: [(&str, &str); 4] = [
    ("dfs.block.size", "dfs.blocksize"),
    ("dfs.data.dir", "dfs.datanode.data.dir"),
    ("mapreduce.cluster.local.dir", "mapred.local.dir"),
    ("dfs.http.address", "dfs.namenode.http-address"),
];

#[derive(Default)]
pub struct Site {
    values: Values,
    finals: BTreeSet<String>,
    files: usize,
    /// A file could not be read, so a setting that is missing here need not have its default.
    pub is_partial: bool,
}

impl Site {
    /// A daemon reads the common files and then its service's own.
    pub fn of(install: &Install, service: Service, findings: &mut Findings) -> Self {
        let mut site = Self::default();
        let Some(conf) = &install.conf else { return site };
        let own_file = format!("{}-site.xml", service.command());
        let mut names = vec!["hadoop-site.xml", "core-site.xml", &own_file];
        if service == Service::Hdfs {
            // Cloudera Manager can keep the DataNode's disks in this file.
            names.push("hdfs-site-refreshable.xml");
        }
        for name in names {
            site.load(&conf.join(name), conf, findings);
        }
        site
    }

    /// Tells whether the file is there.
    fn load(&mut self, path: &Path, conf: &Path, findings: &mut Findings) -> bool {
        let outcome = match read_text(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return false,
            Err(error) => Err(error.into()),
            Ok(text) => configuration::entries(&text).and_then(|entries| self.apply(entries, path, conf, findings)),
        };
        if let Err(error) = outcome {
            self.is_partial = true;
            findings.problems.insert((path.to_owned(), format!("{error:#}")));
        }
        true
    }

    fn apply(&mut self, entries: Vec<Entry>, path: &Path, conf: &Path, findings: &mut Findings) -> Result<()> {
        for entry in entries {
            match entry {
                Entry::Property(property) => self.set(property),
                Entry::Include(include) => self.include(include, path, conf, findings)?,
                Entry::UnknownEntity(name) => {
                    bail!("cannot tell what &{name}; stands for: write it out, or use xi:include")
                }
            }
        }
        Ok(())
    }

    /// Hadoop looks for a relative name on the class path, which has `conf`, and then beside the including file.
    fn include(&mut self, include: Include, path: &Path, conf: &Path, findings: &mut Findings) -> Result<()> {
        let Include { href, fallback } = include;
        self.files += 1;
        ensure!(self.files <= MAX_FILES, "over {MAX_FILES} files are included");
        let Some(name) = local_path(&href) else { bail!("it includes {href:?}, and we read only local files") };
        for folder in [conf, path.parent().unwrap_or(conf)] {
            if self.load(&folder.join(&name), conf, findings) {
                return Ok(());
            }
        }
        match fallback {
            Some(entries) => self.apply(entries, path, conf, findings),
            None => bail!("it includes {href:?}, which is not there"),
        }
    }

    fn set(&mut self, property: Property) {
        let name = present_name(&property.name);
        if let Some(value) = property.value
            && !self.finals.contains(name)
        {
            self.values.insert(name.to_owned(), value);
        }
        if property.is_final {
            self.finals.insert(name.to_owned());
        }
    }

    /// A setting from the command line replaces even a final one.
    pub fn replace(&mut self, name: &str, value: &str) {
        self.values.insert(present_name(name).to_owned(), value.to_owned());
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(|value| value.trim())
    }

    /// Gives every setting, with its references expanded.
    pub fn expanded(&self, install: &Install) -> Values {
        self.values.iter().map(|(name, value)| (name.clone(), self.expand(value.trim(), install))).collect()
    }

    pub fn has_any(&self, prefix: &str) -> bool {
        self.values.keys().any(|name| name.starts_with(prefix))
    }

    /// Replaces each `${name}`, the innermost first, as `substituteVars` does. From the first that is not known, all stay.
    pub fn expand(&self, text: &str, install: &Install) -> String {
        let mut text = text.to_owned();
        for _ in 0..MAX_REFERENCES {
            let Some(reference) = first_reference(&text) else { break };
            let name = &text[reference.start + 2..reference.end - 1];
            let Some(value) = self.referred_to(name, install) else { break };
            if value.contains(&text[reference.clone()]) || text.len() + value.len() > MAX_VALUE_BYTES {
                break;
            }
            text.replace_range(reference, &value);
        }
        text
    }

    fn referred_to(&self, name: &str, install: &Install) -> Option<String> {
        let outer = match name.strip_prefix("env.") {
            Some(variable) => from_environment(variable, &install.environment),
            None => install.properties.get(name).map(String::as_str),
        };
        let value = outer.or(self.values.get(present_name(name)).map(String::as_str));
        if value.is_none() && name == "hadoop.tmp.dir" && !self.is_partial {
            return Some("/tmp/hadoop-${user.name}".to_owned());
        }
        value.map(str::to_owned)
    }
}

fn present_name(name: &str) -> &str {
    RENAMED.iter().find(|(old, _)| *old == name).map_or(name, |(_, present)| present)
}

/// A name has no space, dollar sign or closing brace.
fn first_reference(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let name_end = start + 2 + text[start + 2..].find(['}', '$', ' '])?;
        let is_whole = name_end > start + 2 && text[name_end..].starts_with('}');
        is_whole.then_some(start..name_end + 1)
    })
}

/// `reference` is `NAME`, `NAME-default` or `NAME:-default`. The last takes the default for an empty variable too.
fn from_environment<'a>(reference: &'a str, environment: &'a Values) -> Option<&'a str> {
    let Some((name, default)) = reference.split_once('-') else {
        return environment.get(reference).map(String::as_str);
    };
    let value = match name.strip_suffix(':') {
        Some(name) => environment.get(name).filter(|value| !value.is_empty()),
        None => environment.get(name),
    };
    Some(value.map_or(default, String::as_str))
}

/// Gives the path in a plain name or a `file:` URI, and nothing for any other URI.
pub fn local_path(name: &str) -> Option<PathBuf> {
    let Some((scheme, rest)) = name.split_once(':').filter(|(scheme, _)| !scheme.contains('/')) else {
        return Some(name.into());
    };
    if !scheme.eq_ignore_ascii_case("file") {
        return None;
    }
    match rest.strip_prefix("//").map(|rest| rest.strip_prefix("localhost").unwrap_or(rest)) {
        Some(path) if !path.starts_with('/') => None,
        path => Some(path.unwrap_or(rest).into()),
    }
}
