//! The everyday workloads.

use anyhow::Result;

use crate::keeper;
use crate::lab::spark::Spark;
use crate::lab::{Build, Lab, Plan};
use crate::workload::EVERYDAY;

pub fn run(build: &Build, only: &[String]) -> Result<()> {
    let plan = Plan {
        spark: Some(Spark::default()),
        has_store: true,
        has_analyst: true,
        settings: vec!["dfs.permissions.enabled=false".to_owned()],
        build: build.clone(),
        ..Plan::default()
    };
    let mut lab = Lab::start(&plan)?;
    for workload in EVERYDAY.iter().filter(|workload| only.is_empty() || only.iter().any(|name| name == workload.name))
    {
        if let Err(error) = keeper::keep(&mut lab, workload.name, workload.steps) {
            eprintln!("{error:#}");
            lab.stop_capture()?;
        }
    }
    Ok(())
}
