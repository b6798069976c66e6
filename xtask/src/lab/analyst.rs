//! An account besides root, so that a plain client's traffic has a user who is not the daemons'.

use std::path::Path;

use anyhow::Result;

use super::Lab;
use super::fabric::MASTER;
use crate::shell::Run;

pub const ANALYST: &str = "analyst";

const USERS: &str = "root:x:0:0::/run/node:/bin/bash\nanalyst:x:1500:1500::/run/node/home:/bin/bash\n";
const GROUPS: &str = "root:x:0:\nanalyst:x:1500:\n";

impl Lab {
    /// The accounts exist only in the lab's mount namespace.
    pub(super) fn set_accounts(&self, users: &str, groups: &str) -> Result<()> {
        for (name, text) in [("passwd", users), ("group", groups)] {
            let ours = format!("/run/lab/etc/{name}");
            self.sandbox.write(&ours, text)?;
            self.sandbox.mount(Path::new(&ours), &format!("/etc/{name}"))?;
        }
        Ok(())
    }

    pub(super) fn add_analyst(&self) -> Result<()> {
        self.set_accounts(USERS, GROUPS)?;
        self.on(MASTER, "bash").arg("-e").feed("install -d -o analyst home; chmod 1777 tmp").map(drop)
    }

    /// Runs a shell script on the master, in the analyst's home.
    pub fn run_as_analyst(&self, script: &str) -> Result<()> {
        let mut shell = self.on(MASTER, "setpriv");
        shell.args(["--reuid", ANALYST, "--regid", ANALYST, "--clear-groups", "timeout", "900", "bash", "-ec"]);
        shell.arg(format!("cd home\n{script}")).text().map(drop)
    }
}
