//! The real binaries, on loopback ports that the kernel picks.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;
use xtask::shell::{release, wait_for};

/// Only a test with a network namespace of its own may count sockets. Any other sets this variable to `false`.
pub const COUNTS_SOCKETS: &str = "HADOOPWATCH_AGENT_SOCKETS";

pub struct Daemon {
    child: Child,
    log: NamedTempFile,
}

impl Daemon {
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        Self::of(Command::new(binary(name)).args(arguments))
    }

    pub fn of(command: &mut Command) -> Self {
        Self::until(command, "/metrics\n")
    }

    /// Returns once its log has these words. An agent counts no sockets unless its flags say so.
    pub fn until(command: &mut Command, words: &str) -> Self {
        command.env(COUNTS_SOCKETS, "false");
        let log = NamedTempFile::new().unwrap();
        let child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut daemon = Self { child, log };
        eventually("a daemon to start", || {
            assert_eq!(daemon.child.try_wait().unwrap(), None);
            daemon.log().contains(words)
        });
        daemon
    }

    pub fn controller(listen: &str) -> Self {
        Self::start("hadoopwatch", &["serve", "--listen", listen, "--http", "127.0.0.1:0"])
    }

    /// `options` are separated by spaces.
    pub fn agent(url: &str, folder: &Path, options: &str) -> Self {
        Self::of(Command::new(binary("hadoopwatch-agent")).args(agent_arguments(url, folder, options)))
    }

    /// A path in the daemon's folder of /proc.
    pub fn proc(&self, name: &str) -> PathBuf {
        PathBuf::from(format!("/proc/{}/{name}", self.child.id()))
    }

    /// The values of one field of its descriptors, such as `map_id`.
    pub fn descriptors(&self, field: &str) -> Vec<String> {
        let infos = fs::read_dir(self.proc("fdinfo")).unwrap().flatten();
        let text: String = infos.filter_map(|info| fs::read_to_string(info.path()).ok()).collect();
        text.lines().filter_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned())).collect()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The address that the log gives after `words`.
    pub fn address(&self, words: &str) -> String {
        self.url_after(words).split_once("://").unwrap().1.to_owned()
    }

    pub fn url(&self) -> String {
        self.url_after("listening on")
    }

    fn url_after(&self, words: &str) -> String {
        let log = self.log();
        let rest = log.split_once(&format!("{words} ")).unwrap().1;
        rest.split([';', '\n']).next().unwrap().trim_end_matches("/metrics").to_owned()
    }

    /// Runs a command against this controller.
    pub fn tell(&self, line: &str) -> Output {
        let mut command = Command::new(binary("hadoopwatch"));
        command.args(line.split(' ')).args(["--output", "json", "--controller", &self.url()]).output().unwrap()
    }

    pub fn ask(&self, line: &str) -> Vec<Value> {
        serde_json::Deserializer::from_slice(&self.tell(line).stdout).into_iter().map(Result::unwrap).collect()
    }

    /// The row of `status` for the host `w`.
    pub fn status(&self) -> Value {
        self.ask("status").into_iter().find(|row| row["host"] == "w").unwrap_or_default()
    }

    pub fn metrics(&self) -> String {
        let mut socket = TcpStream::connect(self.address("metrics on")).unwrap();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let mut page = String::new();
        socket.read_to_string(&mut page).unwrap();
        page
    }

    /// The value of one series, named with its labels.
    pub fn metric(&self, series: &str) -> Option<u64> {
        self.metrics().lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for it to end, as it does after a signal.
    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, Duration::from_secs(60), || Ok(holds())).unwrap();
}

/// The debug build for tests, and the release build for benchmarks.
pub fn binary(name: &str) -> PathBuf {
    if cfg!(debug_assertions) { xtask::shell::binary(name) } else { release().join(name) }
}

/// For the agent of the host `w`.
pub fn agent_arguments(url: &str, folder: &Path, options: &str) -> Vec<String> {
    let line = format!("run --host w --metrics 127.0.0.1:0 --controller {url} {options} --watch");
    line.split_whitespace().chain(folder.to_str()).map(str::to_owned).collect()
}
