//! The real binaries, on loopback ports that the kernel picks.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;
use xtask::shell::{binary, wait_for};

pub struct Daemon {
    child: Child,
    log: NamedTempFile,
}

impl Daemon {
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = Command::new(binary(name)).args(arguments).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let daemon = Self { child, log };
        eventually(&format!("{name} to start"), || daemon.log().contains("/metrics\n"));
        daemon
    }

    pub fn controller(listen: &str) -> Self {
        Self::start("hadoopwatch", &["serve", "--listen", listen, "--http", "127.0.0.1:0"])
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The address that the log gives after `words`.
    pub fn address(&self, words: &str) -> String {
        let log = self.log();
        log.split_once(&format!("{words} http://")).unwrap().1.split([';', '/']).next().unwrap().to_owned()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address("listening on"))
    }

    pub fn ask(&self, view: &str) -> Vec<Value> {
        let mut command = Command::new(binary("hadoopwatch"));
        let output = command.args([view, "--output", "json", "--controller", &self.url()]).output().unwrap();
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
    }

    /// The value of one series, named with its labels.
    pub fn metric(&self, series: &str) -> Option<u64> {
        let mut socket = TcpStream::connect(self.address("metrics on")).unwrap();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let mut page = String::new();
        socket.read_to_string(&mut page).unwrap();
        page.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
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
