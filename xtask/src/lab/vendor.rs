//! What the vendor's lab needs before Hadoop starts: the services' users, and folders that are theirs.

use anyhow::Result;

use super::Lab;
use super::fabric::NODES;
use crate::shell::Run;

const USERS: &str = "root:x:0:0::/run/node:/bin/bash
hdfs:x:981:980::/run/node:/usr/sbin/nologin
yarn:x:982:980::/run/node:/usr/sbin/nologin
";
const GROUPS: &str = "root:x:0:\nhadoop:x:980:hdfs,yarn\n";

const FOLDERS: &str = "
    install -d -o hdfs -g hadoop -m 700 data/dfs/nn data/{1,2}/dfs/dn
    install -d -o hdfs -g hadoop logs/hadoop-hdfs
    install -d -o yarn -g hadoop logs/hadoop-yarn logs/userlogs data/{1,2}/yarn/nm data/node-attributes
    chmod 1777 tmp";

pub(super) const AGENT_OPTIONS: &str = "--namenode http://master:9870 --namenode http://worker4:9870";

impl Lab {
    pub(super) fn lay_out_as_vendor(&self) -> Result<()> {
        self.set_accounts(USERS, GROUPS)?;
        // The hosts share /run, and the link gives each its own process folders.
        self.sandbox.command("ln").args(["-s", "/run/node/cloudera-scm-agent", "/run/cloudera-scm-agent"]).text()?;
        NODES.into_iter().try_for_each(|node| self.on(node, "bash").arg("-e").feed(FOLDERS).map(drop))
    }
}
