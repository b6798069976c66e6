//! `scan`: makes a recording from files at rest.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hadoopwatch_proto::recording::{Entry, Writer};
use hadoopwatch_proto::{Fact, Heartbeat, Node, micros};

use crate::files::Root;
use crate::hadoop::{self, Class};
use crate::identity::Identity;
use crate::observer::{self, Observer, Sink};

pub fn run(host: Option<String>, paths: &[PathBuf], out: impl Write) -> Result<()> {
    let resolve = |path: &PathBuf| path.canonicalize().with_context(|| format!("cannot scan {}", path.display()));
    let paths: Vec<PathBuf> = paths.iter().map(resolve).collect::<Result<_>>()?;
    // Files of a named host may have been copied here, so our addresses say nothing about it.
    let mut identity = host.map_or_else(|| Identity::of_this_host(None), |host| Ok(Identity::named(host)))?;
    let node = Node { aliases: identity.aliases.clone(), backend: "scan".to_owned(), observes: false, locates: false };

    let mut recording = Writer::new(BufWriter::new(out))?;
    let mut written = Ok(());
    let mut record = |time_us: i64, fact: Fact| {
        if written.is_ok() {
            written = recording.write(&Entry { received_us: time_us, event: identity.stamp(time_us, fact) });
        }
    };
    let (mut problems, mut latest_us, mut facts) = (BTreeMap::new(), 0, 0u64);
    let mut observer = Observer::new(|time_us: i64, fact: Fact| {
        if let Fact::Problem(problem) = &fact {
            eprintln!("{}: {}", problem.place.escape_debug(), problem.cause);
            *problems.entry(problem.stage.clone()).or_default() += 1;
        }
        (latest_us, facts) = (latest_us.max(time_us), facts + 1);
        record(time_us, fact);
    });
    for path in &paths {
        scan(&mut observer, path).with_context(|| format!("cannot scan {}", path.display()))?;
    }
    if facts == 0 {
        eprintln!("found no index and no known log message");
    }
    record(latest_us, Fact::Node(node));
    record(latest_us, Fact::Heartbeat(Heartbeat { problems, degraded: false }));
    written?;
    Ok(recording.flush()?)
}

fn scan(observer: &mut Observer<impl Sink>, path: &Path) -> Result<()> {
    if let Some(folder) = path.parent().filter(|_| !path.is_dir()) {
        let class = hadoop::classify(path).unwrap_or(Class::Log);
        observer.consume(&Root::open(folder)?.place(path), class, modified_us(path));
        return Ok(());
    }
    let root = Root::open(path)?;
    for entry in observer::walk(&root) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => {
                // Containers link to the files that are found elsewhere below the folder anyway.
                if let Some(class) = hadoop::classify(entry.path()).filter(|_| !entry.path_is_symlink()) {
                    observer.consume(&root.place(entry.path()), class, modified_us(entry.path()));
                }
            }
            Err(error) => observer.blame(error.path().unwrap_or(path), &error, modified_us(path)),
        }
    }
    Ok(())
}

fn modified_us(path: &Path) -> i64 {
    path.symlink_metadata().and_then(|metadata| metadata.modified()).map_or(0, micros)
}
