//! A Kerberos realm in a folder, for MIT's KDC. The secure lab and the agent's tests each make one.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::Run;

pub const REALM: &str = "LAB.TEST";
/// Each is a program and its package.
pub const PROGRAMS: [(&str, &str); 3] =
    [("krb5kdc", "krb5-kdc"), ("kadmin.local", "krb5-admin-server"), ("kinit", "krb5-user")];

pub struct Realm<'a> {
    /// This is the folder as the realm's programs see it.
    folder: String,
    /// This makes a command that runs a program where the realm is.
    launch: Box<dyn Fn(&str) -> Command + 'a>,
}

impl<'a> Realm<'a> {
    /// We reach the `folder` as `outside`. The KDC will listen on `address`, which is `HOST:PORT`, and nowhere else.
    pub fn create(folder: &str, outside: &Path, address: &str, launch: impl Fn(&str) -> Command + 'a) -> Result<Self> {
        let for_clients = format!(
            "[libdefaults]\ndefault_realm = {REALM}\nudp_preference_limit = 1\ndns_lookup_kdc = false\n\
             dns_lookup_realm = false\n[realms]\n{REALM} = {{\nkdc = {address}\n}}\n"
        );
        let for_kdc = format!(
            "[kdcdefaults]\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n[logging]\ndefault = STDERR\n\
             [realms]\n{REALM} = {{\ndatabase_name = {folder}/principals\nkey_stash_file = {folder}/stash\n\
             default_principal_flags = +preauth\n}}\n"
        );
        fs::create_dir_all(outside)?;
        fs::write(outside.join("krb5.conf"), for_clients)?;
        fs::write(outside.join("kdc.conf"), for_kdc)?;
        let realm = Self { folder: folder.to_owned(), launch: Box::new(launch) };
        realm.command("kdb5_util").args(["create", "-s", "-P", "laboratory"]).text()?;
        Ok(realm)
    }

    /// One of MIT's programs, which then knows this realm alone.
    pub fn command(&self, program: &str) -> Command {
        let mut command = (self.launch)(program);
        command.env("KRB5_CONFIG", format!("{}/krb5.conf", self.folder));
        command.env("KRB5_KDC_PROFILE", format!("{}/kdc.conf", self.folder));
        command
    }

    /// Makes a principal, and adds its keys to a keytab in the realm's folder.
    pub fn add(&self, principal: &str, keytab: &str) -> Result<()> {
        self.command("kadmin.local").args(["addprinc", "-randkey", principal]).text()?;
        self.export(principal, keytab)
    }

    /// Gives a principal new keys, which outdates every other keytab's.
    pub fn export(&self, principal: &str, keytab: &str) -> Result<()> {
        let keytab = format!("{}/{keytab}", self.folder);
        self.command("kadmin.local").args(["ktadd", "-k", &keytab, principal]).text().map(drop)
    }

    /// The KDC, which stays in the foreground and prints [`READY`] once it listens.
    pub fn kdc(&self) -> Command {
        let mut kdc = self.command("krb5kdc");
        kdc.arg("-n");
        kdc
    }
}

pub const READY: &str = "commencing operation";
