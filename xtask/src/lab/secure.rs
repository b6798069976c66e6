//! What the secure lab needs before Hadoop starts: a KDC on the master, keytabs, and a certificate for HTTPS.

use std::time::Duration;

use anyhow::Result;

use super::Lab;
use super::fabric::{MASTER, NODES};
use super::realm::{READY, Realm};
use crate::shell::{Run, wait_for};

const SECRETS: &str = "/run/lab/secrets";
pub(super) const KRB5_CONF: &str = "/run/lab/secrets/krb5.conf";
/// The ticket of root, who submits the jobs, is here.
pub(super) const TICKET_CACHE: &str = "/run/lab/secrets/root.cache";
/// The agent has a principal of its own, which is no superuser.
pub(super) const AGENT_OPTIONS: &str = "--namenode https://master:9871 --namenode-ca /run/lab/secrets/ca.pem \
    --namenode-keytab /run/lab/secrets/agent.keytab";

impl Lab {
    pub(super) fn secure(&mut self) -> Result<()> {
        let address = format!("{}:88", MASTER.address());
        let realm = Realm::create(SECRETS, &self.sandbox.path(SECRETS), &address, |program| self.on(MASTER, program))?;
        for node in NODES {
            for service in ["hdfs", "yarn", "HTTP"] {
                realm.add(&format!("{service}/{}", node.name), "services.keytab")?;
            }
        }
        realm.add("root", "root.keytab")?;
        realm.add("hadoopwatch", "agent.keytab")?;
        let kdc = realm.kdc();
        drop(realm);
        self.spawn(MASTER, "kdc", kdc)?;
        wait_for("the KDC", Duration::from_secs(60), || {
            self.ensure_running()?;
            Ok(self.printed(MASTER, "kdc").contains(READY))
        })?;
        self.on(MASTER, "kinit").args(["-k", "-t", &format!("{SECRETS}/root.keytab"), "root"]).text()?;
        self.certify_hosts()
    }

    /// OpenSSL makes the authority and one certificate for all hosts, so that none of it comes from HadoopWatch.
    fn certify_hosts(&self) -> Result<()> {
        let names = NODES.map(|node| format!("DNS:{}", node.name)).join(",");
        let script = format!(
            "cd {SECRETS}
             openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=authority -keyout ca.key -out ca.pem
             openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=hosts -keyout hosts.key -out hosts.pem \
                 -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName={names}
             openssl pkcs12 -export -in hosts.pem -inkey hosts.key -passout pass:laboratory -out hosts.p12"
        );
        self.sandbox.command("bash").arg("-e").feed(&script).map(drop)
    }
}
