//! Foreseen, Phantom and Owned for what people run every day, against the targets.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use comfy_table::Table;

use super::Setting;
use super::target::Target;
use crate::judge::report::{headline_table, kinds_table, owners_table, payload_table, table};
use crate::judge::{Headline, Verdict};
use crate::lab::spark::Spark;
use crate::lab::{Lab, Plan};
use crate::workload::{EVALUATED, EVERYDAY};
use crate::{demo, keeper};

pub fn run(setting: &Setting, folder: &Path) -> Result<()> {
    let plan = Plan {
        spark: Some(Spark::default()),
        has_store: true,
        has_analyst: true,
        // The analyst and root read each other's files.
        settings: vec!["dfs.permissions.enabled=false".to_owned()],
        build: setting.build.clone(),
        ..Plan::default()
    };
    let mut checked = Ok(());
    if !setting.is_kept {
        let mut lab = Lab::start(&plan)?;
        for workload in &EVERYDAY {
            // The others are still worth keeping. The page is not written without this one.
            if let Err(error) = keeper::keep(&mut lab, workload.name, workload.steps) {
                eprintln!("error: {error:#}");
            }
        }
        checked = demo::check_agents(&lab);
    }

    let mut runs = Runs::default();
    for workload in &EVERYDAY {
        let verdict = setting.judge(workload.name)?.with_context(|| format!("no run of {} is kept", workload.name))?;
        if workload.is_repeat { runs.repeats.push(verdict) } else { runs.first.push(verdict) }
    }
    // `eval forecasts` runs these.
    for workload in &EVALUATED {
        runs.mapreduce.extend(setting.judge(workload.name)?);
    }
    super::write_raw(&folder.join("everyday.jsonl"), runs.everyday())?;
    fs::write(folder.join("everyday.md"), runs.page(&setting.provenance("everyday", &plan)?))?;
    println!("\n{}\n\n{}", runs.targets_table(), runs.workloads_table());
    checked
}

#[derive(Default)]
struct Runs {
    first: Vec<Verdict>,
    repeats: Vec<Verdict>,
    mapreduce: Vec<Verdict>,
}

impl Runs {
    fn everyday(&self) -> Vec<&Verdict> {
        self.first.iter().chain(&self.repeats).collect()
    }

    fn targets_table(&self) -> Table {
        let all = Headline::of(&self.everyday());
        let foreseen = |runs: &[Verdict]| Headline::of(&Vec::from_iter(runs)).foreseen();
        let has_mapreduce = self.mapreduce.len() == EVALUATED.len();
        let mapreduce = if has_mapreduce { foreseen(&self.mapreduce) } else { f64::NAN };
        let worst_job = all.worst_job_error.unwrap_or(f64::NAN);
        let row = |name: &str, target: Target, value: f64| vec![name.to_owned(), target.words(), target.show(value)];
        let rows = [
            row("Owned", Target::AtLeast(0.99), all.owned()),
            row("A job's sent bytes against the capture, at worst", Target::Within(0.02), worst_job),
            row("Foreseen, a job's first run", Target::AtLeast(0.6), foreseen(&self.first)),
            row("Foreseen, when it runs again on other data", Target::AtLeast(0.85), foreseen(&self.repeats)),
            row("Foreseen, the four MapReduce jobs", Target::AtLeast(0.95), mapreduce),
            row("Phantom", Target::AtMost(0.05), all.phantom()),
        ];
        table(&["", "target", "measured"], 2, rows)
    }

    fn workloads_table(&self) -> Table {
        let mut groups: Vec<(&str, Vec<&Verdict>)> = Vec::new();
        for verdict in self.everyday() {
            groups.push((&verdict.run.name, vec![verdict]));
        }
        groups.push(("all everyday runs", self.everyday()));
        for verdict in &self.mapreduce {
            groups.push((&verdict.run.name, vec![verdict]));
        }
        headline_table(&groups)
    }

    fn page(&self, provenance: &str) -> String {
        let everyday = self.everyday();
        format!(
            "# Everyday workloads: results\n\n{provenance}\n\
             One run of each; [the method](../accuracy.md), and [every flow and account](everyday.jsonl). \
             A figure in bold misses its target.\n\n{}\n\n\
             ## Each workload\n\nThe MapReduce jobs are the last runs of `cargo xtask eval forecasts`.\n\n{}\n\n\
             ## By kind of flow\n\nThis and what follows are over the everyday runs.\n\n{}\n\n{}\n\n## By owner\n\n{}\n",
            self.targets_table(),
            self.workloads_table(),
            kinds_table(&everyday),
            payload_table(&everyday),
            owners_table(&everyday),
        )
    }
}
