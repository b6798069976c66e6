//! The optimizer's results page, with the equivalents of Figures 15 and 16.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;
use statrs::statistics::Statistics;

use super::{ARMS, Run};
use crate::eval::charts::{self, Series};
use crate::eval::interval::Interval;
use crate::judge::report::table;
use crate::workload::{HOST_MBPS, MIXES, Mix, UPLINK_MBPS};

/// One arm's runs of one mix.
struct Sample<'a> {
    arm: &'static str,
    runs: Vec<&'a Run>,
}

impl Sample<'_> {
    fn each(&self, figure: impl Fn(&Run) -> f64) -> Vec<f64> {
        self.runs.iter().map(|run| figure(run)).collect()
    }
}

impl Run {
    /// Shortest first.
    fn coflows(&self) -> Vec<f64> {
        let mut seconds: Vec<f64> = self.jobs.iter().flat_map(|job| job.coflow_seconds.clone()).collect();
        seconds.sort_by(f64::total_cmp);
        seconds
    }

    fn mean_coflow(&self) -> f64 {
        self.coflows().mean()
    }

    fn mean_job(&self) -> f64 {
        self.jobs.iter().map(|job| job.seconds).mean()
    }
}

pub(super) fn write(runs: &[Run], provenance: &str, folder: &Path) -> Result<()> {
    let mut page = format!(
        "# The optimizer on real Hadoop\n\n{provenance}\nHosts have {HOST_MBPS} Mb/s and uplinks {UPLINK_MBPS} Mb/s. \
         Each ± is a 95% confidence interval over the runs; [the method](../optimizer.md#on-real-hadoop).\n"
    );
    for mix in &MIXES {
        let of =
            |arm| Sample { arm, runs: runs.iter().filter(|run| (&*run.mix, &*run.arm) == (mix.name, arm)).collect() };
        let samples: Vec<Sample> = ARMS.iter().map(|arm| of(arm.name)).filter(|one| !one.runs.is_empty()).collect();
        let jobs: Vec<String> = mix.jobs.iter().map(|(megabytes, _)| format!("{megabytes} MB")).collect();
        writeln!(page, "\n## TeraSort of {}\n\n{}", jobs.join(", "), means(&samples))?;
        writeln!(page, "\nEach job's seconds, and in brackets its slowest run:\n\n{}", each_job(&jobs, &samples))?;
        writeln!(page, "\n![The equivalent of the paper's Figure 15](coflows-{}.svg)", mix.name)?;
        writeln!(page, "\n![The equivalent of the paper's Figure 16](jobs-{}.svg)", mix.name)?;
        figures(mix, &jobs, &samples, folder)?;
    }
    println!("{page}");
    Ok(fs::write(folder.join("optimizer.md"), page)?)
}

fn means(samples: &[Sample<'_>]) -> String {
    let rows = samples.iter().enumerate().map(|(at, sample)| {
        let mut row = vec![sample.arm.to_owned(), sample.runs.len().to_string()];
        for figure in [Run::mean_coflow, Run::mean_job] {
            let change = Interval::of_change(&samples[0].each(figure), &sample.each(figure));
            row.extend([
                Interval::of(&sample.each(figure)).to_string(),
                if at > 0 { format!("{change:+}") } else { String::new() },
            ]);
        }
        row.push(format!("{:.0}%", 100.0 * sample.each(|run| run.cpu_busy).mean()));
        row
    });
    table(&["arm", "runs", "mean coflow, s", "change, %", "mean job, s", "change, %", "cores busy"], 1, rows)
        .to_string()
}

fn each_job(jobs: &[String], samples: &[Sample<'_>]) -> String {
    let rows = samples.iter().map(|sample| {
        let times = (0..jobs.len()).map(|at| sample.each(|run| run.jobs[at].seconds));
        let cells = times.map(|times| format!("{} ({:.0})", Interval::of(&times), Statistics::max(&times)));
        [sample.arm.to_owned()].into_iter().chain(cells).collect()
    });
    let header: Vec<&str> = ["arm"].into_iter().chain(jobs.iter().map(String::as_str)).collect();
    table(&header, 1, rows).to_string()
}

fn figures(mix: &Mix, jobs: &[String], samples: &[Sample<'_>], folder: &Path) -> Result<()> {
    let series = |count: usize, figure: fn(&Run, usize) -> f64| -> Vec<Series> {
        let intervals =
            |sample: &Sample<'_>| (0..count).map(|at| Interval::of(&sample.each(|run| figure(run, at)))).collect();
        samples.iter().map(|sample| Series::with_margins(sample.arm, intervals(sample))).collect()
    };
    let coflows = samples.iter().flat_map(|sample| &sample.runs).map(|run| run.coflows().len()).min().unwrap_or(0);
    let path = |figure: &str| folder.join(format!("{figure}-{}.svg", mix.name));
    charts::ranks(
        &path("coflows"),
        "Coflow completion time",
        "seconds",
        &series(coflows, |run, at| run.coflows()[at]),
    )?;
    charts::bars(
        &path("jobs"),
        "Job completion time",
        "seconds",
        jobs,
        &series(jobs.len(), |run, at| run.jobs[at].seconds),
    )
}
