//! Tests that change the network or the mounts, in namespaces that end with them.

use std::process::Command;

use xtask::shell::Run;

/// Runs the calling test again in new network and mount namespaces, and `test` there.
pub fn isolated(test: fn()) {
    const INSIDE: &str = "HADOOPWATCH_TEST_IS_ISOLATED";
    if std::env::var_os(INSIDE).is_some() {
        shell("ip link set lo up; echo 1 >/proc/sys/net/ipv4/tcp_ecn").unwrap();
        return test();
    }
    let mut again = Command::new("unshare");
    again.args(["--net", "--mount"]).arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    let printed = again.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]).text().unwrap();
    assert!(printed.contains("1 passed"), "{printed}");
}

pub fn shell(script: &str) -> anyhow::Result<String> {
    Command::new("sh").arg("-e").feed(script)
}
