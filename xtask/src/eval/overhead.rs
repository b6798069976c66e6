//! Runs a job again, with and without the agents in turn: Figure 9.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::Run;
use super::charts::{self, Series};
use crate::judge::report::table;
use crate::lab::Lab;
use crate::workload::Workload;

#[derive(Default)]
pub struct Repeats {
    /// Without the agents, and with them.
    seconds: [Vec<f64>; 2],
    /// Of the tasks' remote exports in the last watched run.
    pub export_error: Option<f64>,
}

/// The two arms take turns to go first.
pub fn repeat(lab: &mut Lab, workload: &Workload, turns: Range<u32>) -> Result<Repeats> {
    let mut repeats = Repeats::default();
    for is_watched in turns.flat_map(|turn| [turn % 2 == 0, turn % 2 == 1]) {
        lab.set_agents(is_watched)?;
        let output = workload.job.rsplit(' ').next().unwrap_or_default();
        lab.run_client("removing the last output", &format!("fs -rm -r {output}"), |_, _| Ok(()))?;
        let began = Instant::now();
        let job = lab.run_job(workload.name, workload.job, |_, _| Ok(()))?;
        repeats.seconds[usize::from(is_watched)].push(began.elapsed().as_secs_f64());
        if is_watched {
            repeats.export_error = Some(export_error(lab, &job)?);
        }
    }
    Ok(repeats)
}

fn export_error(lab: &Lab, job: &str) -> Result<f64> {
    let (mut error, mut written) = (0.0, 0.0);
    for flow in lab.ask("flows", Some(job))? {
        if flow["kind"] == "export" && flow["local"] == false && flow["state"] == "done" && flow["src"].is_string() {
            let [forecast, observed] =
                ["forecast_bytes", "observed_bytes"].map(|field| flow[field].as_f64().unwrap_or(0.0));
            (error, written) = (error + (forecast - observed).abs(), written + observed);
        }
    }
    Ok(error / written)
}

pub fn report(runs: &[Run], provenance: &str, folder: &Path) -> Result<()> {
    let list = |values: &[f64], digits: usize| {
        values.iter().map(|value| format!("{value:.digits$}")).collect::<Vec<_>>().join(", ")
    };
    let rows = runs.iter().map(|run| {
        let [without, with] = &run.repeats.seconds;
        let ratios: Vec<f64> = with.iter().zip(without).map(|(with, without)| with / without).collect();
        vec![run.name.to_owned(), list(without, 0), list(with, 0), list(&ratios, 2)]
    });
    let table = table(&["job", "seconds with no agent", "seconds with five agents", "ratio in each pair"], 1, rows);
    println!("{table}");
    let page = format!(
        "# Job time with and without the agents\n\n{provenance}\nThe runs are interleaved. The lab's five agents share one \
         kernel, so every syscall pays for five sets of probes,\nwhere a real node's pays for one.\n\n{table}\n\n\
         ![The equivalent of the paper's Figure 9](overhead.svg)\n"
    );
    fs::write(folder.join("overhead.md"), page)?;
    let means = |arm: usize| {
        runs.iter()
            .map(move |run| &run.repeats.seconds[arm])
            .map(|times| times.iter().sum::<f64>() / times.len() as f64)
    };
    let names: Vec<String> = runs.iter().map(|run| run.name.to_owned()).collect();
    let series = [Series::new("no agent", means(0)), Series::new("five agents on one kernel", means(1))];
    charts::bars(&folder.join("overhead.svg"), "Mean job time", "seconds", &names, &series)
}
