//! The lab's outer wall: process, mount and network namespaces that die with their owner.
//!
//! Process 1 of the sandbox reads a pipe from us. However we end, SIGKILL included, the pipe
//! closes, process 1 exits, and the kernel ends every process inside. The network namespaces and
//! all files live on a private /run, so nothing is left to clean up and labs can run side by side.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::shell::Run;

/// Prints its id as the outer /proc knows it. Bash then stays, because it reaps orphans.
///
/// The machine's own Hadoop and Spark are hidden, since an agent that is given no configuration would read theirs.
const INIT: &str = "set -e
read -r pid _ </proc/self/stat
mount -n -t proc proc /proc
mount -n -t tmpfs -o size=16g,mode=755 lab /run
for conf in /etc/hadoop /etc/spark; do [ ! -d $conf ] || mount -n -t tmpfs hidden $conf; done
mkdir -p /run/netns /run/node /run/lab
echo $pid
read -r _";

const PATH: &str = "/run/lab/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Sandbox {
    holder: Child,
    init: u32,
    environment: Vec<(&'static str, String)>,
}

impl Sandbox {
    pub fn new(environment: Vec<(&'static str, String)>) -> Result<Self> {
        let mut holder = Command::new("unshare")
            .args(["--pid", "--fork", "--kill-child", "--mount", "--net", "--ipc", "bash", "-c", INIT])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start unshare")?;
        let mut line = String::new();
        BufReader::new(holder.stdout.take().context("no stdout")?).read_line(&mut line)?;
        ensure!(!line.is_empty(), "cannot make the lab's namespaces");
        Ok(Self { holder, init: line.trim().parse()?, environment })
    }

    /// A command inside the sandbox, on no node.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.env_clear().env("PATH", PATH).env("HOME", "/run/node").env("LANG", "C.UTF-8");
        command.envs(std::env::var_os("TERM").map(|kind| ("TERM", kind)));
        command.envs(self.environment.iter().cloned());
        command.args(["--target", &self.init.to_string(), "--pid", "--mount", "--net", "--ipc", program]);
        command
    }

    /// How we reach a path of the sandbox from outside.
    pub fn path(&self, inside: &str) -> PathBuf {
        PathBuf::from(format!("/proc/{}/root{inside}", self.init))
    }

    pub fn write(&self, inside: &str, text: &str) -> Result<()> {
        let path = self.path(inside);
        fs::create_dir_all(path.parent().context("no parent folder")?)?;
        fs::write(path, text).with_context(|| format!("cannot write {inside} in the lab"))
    }

    pub fn mount(&self, source: &Path, inside: &str) -> Result<()> {
        if source.is_dir() {
            fs::create_dir_all(self.path(inside))?;
        } else if !self.path(inside).exists() {
            self.write(inside, "")?;
        }
        self.command("mount").args(["--no-mtab", "--bind", "-o", "ro"]).arg(source).arg(inside).text().map(drop)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.holder.wait();
    }
}
