//! Runs Hadoop's clients on the master, showing their progress.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::Lab;
use super::fabric::MASTER;
use crate::shell::{step, wait_for};

impl Lab {
    /// Runs a job to its end and gives its id. `meanwhile` hears each new percentage of its maps.
    pub fn run_job(
        &mut self,
        name: &str,
        line: &str,
        meanwhile: impl FnMut(&mut Self, u32) -> Result<()>,
    ) -> Result<String> {
        self.run_client(&format!("running {name}"), line, meanwhile)?.context("the client named no job")
    }

    /// `line` is the arguments of the lab's `hadoop` command.
    pub fn run_client(
        &mut self,
        what: &str,
        line: &str,
        mut meanwhile: impl FnMut(&mut Self, u32) -> Result<()>,
    ) -> Result<Option<String>> {
        let bar = ProgressBar::new_spinner().with_prefix(what.to_owned());
        bar.set_style(ProgressStyle::with_template("{spinner:>6}  {prefix} {msg}")?);
        bar.enable_steady_tick(Duration::from_millis(120));
        let mut client = self.client(line).spawn()?;
        let (mut printed, mut job) = (String::new(), None);
        for line in BufReader::new(client.stderr.take().context("no stderr")?).lines() {
            let line = line?;
            if let Some((_, progress)) = line.split_once(":  map ") {
                bar.set_message(format!("map {progress}"));
                meanwhile(self, progress.split('%').next().unwrap_or_default().parse()?)?;
            }
            job = job_in(&line).or(job);
            printed = printed + &line + "\n";
        }
        bar.finish_and_clear();
        ensure!(client.wait()?.success(), "`hadoop {line}` failed:\n{printed}");
        if let Some(job) = &job {
            self.wait_for_master(job)?;
        }
        eprintln!("{:>6}  {what} ({:.0?})", "ok", bar.elapsed());
        Ok(job)
    }

    /// Kills a job as a user would, once its reducers are a quarter of the way. Gives its id.
    pub fn run_and_kill(&self, what: &str, line: &str) -> Result<String> {
        step(what, || {
            let mut client = self.client(line).spawn()?;
            let mut printed = String::new();
            let mut job = None;
            let mut is_killed = false;
            for line in BufReader::new(client.stderr.take().context("no stderr")?).lines() {
                let line = line?;
                job = job_in(&line).or(job);
                if let Some(job) = &job
                    && !is_killed
                    && reduce_percent(&line) >= Some(25)
                {
                    let arguments = format!("application -kill {}", job.replace("job", "application"));
                    self.run_class(MASTER, "yarn.client.cli.ApplicationCLI", &arguments)?;
                    is_killed = true;
                }
                printed = printed + &line + "\n";
            }
            client.wait()?;
            let job = job.with_context(|| format!("the client named no job:\n{printed}"))?;
            self.wait_for_master(&job)?;
            let status = self.summary(&job, "finalStatus");
            ensure!(status.as_deref() == Some("KILLED"), "{job} has ended as {status:?}:\n{printed}");
            Ok(job)
        })
    }

    /// Submits each job after its delay, and gives their ids when all have ended.
    pub fn run_together(&self, jobs: &[(Duration, String)]) -> Result<Vec<String>> {
        let run = |delay: Duration, line: &str, mut client: Command| {
            std::thread::sleep(delay);
            let output = client.output()?;
            let printed = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "`hadoop {line}` failed:\n{printed}");
            printed.lines().find_map(job_in).context("the client named no job")
        };
        let ids: Vec<String> = std::thread::scope(|scope| {
            let clients = jobs.iter().map(|(delay, line)| scope.spawn(move || run(*delay, line, self.client(line))));
            clients
                .collect::<Vec<_>>()
                .into_iter()
                .map(|one| one.join().ok().context("a client panicked")?)
                .collect::<Result<_>>()
        })?;
        for id in &ids {
            self.wait_for_master(id)?;
            ensure!(self.summary(id, "finalStatus").is_some_and(|status| status == "SUCCEEDED"), "{id} has failed");
        }
        Ok(ids)
    }

    fn client(&self, line: &str) -> Command {
        let mut client = self.on(MASTER, "timeout");
        client.args(["900", "hadoop"]).args(line.split_whitespace());
        client.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        client
    }

    /// A job's master goes on writing its history after the client has returned.
    fn wait_for_master(&self, job: &str) -> Result<()> {
        wait_for("the job's master to end", Duration::from_secs(120), || Ok(self.has_finished(job)))
    }
}

/// Reads a line like `Job:  map 100% reduce 25%`.
fn reduce_percent(line: &str) -> Option<u32> {
    line.split_once("% reduce ")?.1.strip_suffix('%')?.parse().ok()
}

fn job_in(line: &str) -> Option<String> {
    line.split_once("Running job: ").map(|(_, id)| id.to_owned())
}
