//! `cargo xtask record`: keeps what real runs wrote, for the tests that run without Hadoop.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::judge::WireFlow;
use crate::lab::fabric::NODES;
use crate::lab::{Lab, Plan};
use crate::shell::workspace;
use crate::trial::{self, Trial};
use crate::workload::SHORT_TERASORT;
use crate::{demo, setup};

#[derive(Serialize, Deserialize)]
pub struct Truth {
    pub job: String,
    pub wire: Vec<WireFlow>,
    pub shuffle_counters: BTreeMap<String, u64>,
}

pub fn record() -> Result<()> {
    setup::binaries()?;
    let mut lab = Lab::start(&Plan::default())?;
    let trial = trial::run(&mut lab, &SHORT_TERASORT)?;
    demo::check(&lab, &trial)?;
    fs::copy(lab.recording(), workspace().join("controller/sample/terasort.jsonl"))?;
    keep(&lab, &trial, &workspace().join("tests/fixtures/hadoop-3.5.0.tar.gz"))
}

/// Packs each node's metadata files, the controller's recording, and the judge's reading of the wire.
fn keep(lab: &Lab, trial: &Trial, archive: &Path) -> Result<()> {
    let mut tar = tar::Builder::new(GzEncoder::new(fs::File::create(archive)?, Compression::best()));
    for node in NODES {
        let home = lab.file(node, "");
        for entry in WalkDir::new(&home).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() && is_metadata(&entry.file_name().to_string_lossy()) {
                tar.append_path_with_name(entry.path(), Path::new(node.name).join(entry.path().strip_prefix(&home)?))?;
            }
        }
    }
    tar.append_path_with_name(lab.recording(), "recording.jsonl")?;
    let wire = trial.verdict.flows.iter().filter_map(|flow| flow.wire.clone()).collect();
    let truth = Truth { job: trial.job.clone(), wire, shuffle_counters: trial.shuffle_counters.clone() };
    let truth = serde_json::to_vec_pretty(&truth)?;
    let mut header = tar::Header::new_gnu();
    header.set_size(truth.len() as u64);
    header.set_mode(0o644);
    tar.append_data(&mut header, "truth.json", &truth[..])?;
    tar.into_inner()?.finish()?;
    Ok(())
}

fn is_metadata(name: &str) -> bool {
    ["file.out.index", "syslog"].contains(&name) || name.starts_with("hadoop-root-") && name.ends_with(".log")
}
