//! Whether `peers` blames the worker whose link is lossy, and nobody when there is none.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Setting;
use crate::judge::report::table;
use crate::keeper;
use crate::lab::fabric::{Node, WORKERS};
use crate::lab::spark::Spark;
use crate::lab::{Lab, Plan};
use crate::workload::Step;

const SHUFFLE: [Step; 1] = [Step::Spark("job sort join")];
const LOSSY: Node = WORKERS[2];
const LOSS_PERCENT: u32 = 3;
const VIEW: &str = "peers --by source";

pub fn run(setting: &Setting, folder: &Path) -> Result<()> {
    let plan = Plan { spark: Some(Spark::default()), build: setting.build.clone(), ..Plan::default() };
    let mut lab = Lab::start(&plan)?;
    keeper::keep(&mut lab, "clean links", &SHUFFLE)?;
    let blamed_when_clean = blamed(&lab)?;

    lab.make_lossy(LOSSY, LOSS_PERCENT)?;
    keeper::keep(&mut lab, "lossy link", &SHUFFLE)?;
    let blamed_when_lossy = blamed(&lab)?;
    let dropped = lab.dropped_packets(LOSSY)?;
    ensure!(dropped > 0, "the leaf has dropped no packet");

    let names = |hosts: &[String]| if hosts.is_empty() { "nobody".to_owned() } else { hosts.join(", ") };
    let fault = format!("{}'s leaf drops {LOSS_PERCENT}% of its packets each way, {dropped} in all", LOSSY.name);
    let rows = [vec!["None".to_owned(), names(&blamed_when_clean)], vec![fault, names(&blamed_when_lossy)]];
    let page = format!(
        "# A lossy link\n\n{}\n[The method](../accuracy.md#a-lossy-link).\n\n{}\n\n\
         After the second run:\n\n```text\n$ hadoopwatch {VIEW}\n{}```\n",
        setting.provenance("peers", &plan)?,
        table(&["fault", "blamed"], 2, rows),
        lab.show(VIEW, None, "table")?
    );
    println!("{page}");
    fs::write(folder.join("peers.md"), page)?;
    ensure!(blamed_when_clean.is_empty(), "`peers` blames {} with no fault", names(&blamed_when_clean));
    ensure!(blamed_when_lossy == [LOSSY.name], "`peers` blames {} for {}", names(&blamed_when_lossy), LOSSY.name);
    Ok(())
}

fn blamed(lab: &Lab) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    for row in lab.ask(VIEW, None)? {
        if row["verdict"] == "lossy" {
            hosts.push(row["src"].as_str().context("a verdict names no host")?.to_owned());
        }
    }
    Ok(hosts)
}
