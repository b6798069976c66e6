//! MIT's KDC gives the tickets, and Java's GSS-API judges the tokens.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use hadoopwatch_agent::locator::Locator;
use hadoopwatch_tests::daemons::{Daemon, eventually};
use tempfile::TempDir;
use xtask::lab::realm::{PROGRAMS, READY, Realm};
use xtask::setup;
use xtask::shell::{Run, workspace};

use crate::server::{BLOCK, NameNode, SECRET, blocks, certificate_for};
use crate::{assert_refused, check, locate, locator};

const SERVICE: &str = "HTTP/127.0.0.1";

/// A realm, and a NameNode that lets in only `ann`.
struct Site {
    folder: TempDir,
    realm: Realm<'static>,
    kdc: Option<Daemon>,
    kdc_address: String,
    java: Child,
    name_node: NameNode,
    /// These are the tokens that the NameNode has been sent.
    tokens: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn new() -> Self {
        setup::programs(&PROGRAMS).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().to_str().unwrap();
        let kdc_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let realm = Realm::create(path, folder.path(), &kdc_address, |program| Command::new(program)).unwrap();
        realm.add(SERVICE, "service.keytab").unwrap();
        realm.add("bob", "users.keytab").unwrap();
        realm.add("ann", "users.keytab").unwrap();
        let kdc = Some(Daemon::until(&mut realm.kdc(), READY));

        let login = format!(
            "com.sun.security.jgss.krb5.accept {{ com.sun.security.auth.module.Krb5LoginModule required isInitiator=false \
             useKeyTab=true storeKey=true keyTab=\"{path}/service.keytab\" principal=\"*\"; }};"
        );
        fs::write(folder.path().join("jaas.conf"), login).unwrap();
        let mut java = Command::new(setup::modern_java().unwrap().join("bin/java"));
        java.args(["-XX:TieredStopAtLevel=1", "-Djavax.security.auth.useSubjectCredsOnly=false"]);
        java.arg(format!("-Djava.security.krb5.conf={path}/krb5.conf"));
        java.arg(format!("-Djava.security.auth.login.config={path}/jaas.conf"));
        java.arg(workspace().join("tests/tests/name_nodes/Accept.java"));
        let mut java = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut to_java = java.stdin.take().unwrap();
        let mut verdicts = BufReader::new(java.stdout.take().unwrap()).lines();
        assert_eq!(verdicts.next().unwrap().unwrap(), "ready");

        let tokens = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&tokens);
        let name_node = NameNode::start(&certificate_for("127.0.0.1"), move |head| {
            let Some(token) = head.iter().find_map(|line| Some(line.split_once(": Negotiate ")?.1)) else {
                return (401, String::new());
            };
            seen.lock().unwrap().push(token.to_owned());
            writeln!(to_java, "{token}").unwrap();
            let verdict = verdicts.next().unwrap().unwrap();
            if verdict == "ann@LAB.TEST" && !head[0].contains("user.name") { blocks() } else { (403, verdict) }
        });
        Self { folder, realm, kdc, kdc_address, java, name_node, tokens }
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn with_keytab(&self, keytab: &str, principal: &str) -> String {
        let login = format!("--namenode-keytab {} --namenode-principal {principal}", self.path(keytab));
        format!("{} --namenode-kdc {} {login}", self.name_node.options(), self.kdc_address)
    }

    /// Has MIT's `kinit` make a ticket cache for `ann`.
    fn with_cache(&self, lifetime: &str) -> String {
        let cache = format!("FILE:{}", self.path("cache"));
        let mut kinit = self.realm.command("kinit");
        kinit.args(["-l", lifetime, "-c", &cache, "-k", "-t", &self.path("users.keytab"), "ann"]).text().unwrap();
        format!("{} --namenode-kdc {} --namenode-ticket-cache {cache}", self.name_node.options(), self.kdc_address)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = self.java.kill();
        let _ = self.java.wait();
    }
}

#[test]
#[ignore = "needs MIT Kerberos and Java"]
fn a_keytab_or_a_ticket_cache_lets_us_in_and_no_secret_is_printed() {
    let site = Site::new();
    assert_refused(&site.name_node.options(), "give --namenode-keytab");
    assert_eq!(locate(&site.with_cache("1h")), Ok(BLOCK));

    // Java refuses a token that it has seen before. One ticket serves all the requests.
    let tickets = || site.kdc.as_ref().unwrap().log().matches("TGS_REQ").count();
    let before = tickets();
    let mut many = locator(&site.with_keytab("users.keytab", "ann")).unwrap();
    for _ in 0..20 {
        assert_eq!(many.locate("/data/part-0").unwrap().blocks[0].block, BLOCK);
    }
    assert_eq!(tickets(), before + 1);

    let short = site.path("short.keytab");
    site.realm.command("kadmin.local").args(["ktadd", "-k", &short, "-e", "aes128-cts:normal", "ann"]).text().unwrap();
    let options = format!("{} --namenode-keytab {short}", site.name_node.options());
    let printed = check(&options, &[("KRB5_CONFIG", &site.path("krb5.conf"))]);
    assert!(printed.contains(&format!("ok      {} lets us ask", site.name_node.url)), "{printed}");
    let token = site.tokens.lock().unwrap().pop().unwrap();
    let is_leaked = (0..token.len() - 10).any(|at| printed.contains(&token[at..at + 10]));
    assert!(!is_leaked && !printed.contains(SECRET), "{printed}");
}

#[test]
#[ignore = "needs MIT Kerberos and Java"]
fn each_way_that_a_login_fails_says_what_to_do_and_a_new_keytab_is_taken_up() {
    let mut site = Site::new();
    let admin = |words: &[&str]| site.realm.command("kadmin.local").args(words).text().unwrap();
    assert_refused(&site.with_keytab("absent.keytab", "ann"), "absent.keytab: No such file");
    assert_refused(&site.with_keytab("users.keytab", "bob"), "it refuses our Kerberos ticket");
    admin(&["modprinc", "-allow_tix", "bob"]);
    assert_refused(&site.with_keytab("users.keytab", "bob"), "disabled or locked out");
    admin(&["delprinc", "bob"]);
    assert_refused(&site.with_keytab("users.keytab", "bob"), "bob@LAB.TEST: the KDC does not know this principal");
    let by_another_name = site.with_keytab("users.keytab", "ann").replace("//127.0.0.1", "//localhost");
    assert_refused(&by_another_name, "HTTP/localhost@LAB.TEST: the KDC does not know this service");

    let brief = site.with_cache("2s");
    eventually("the ticket to expire", || locate(&brief).is_err_and(|error| error.contains("expired at")));

    site.realm.export("ann", "newer.keytab").unwrap();
    let mut running = locator(&site.with_keytab("users.keytab", "ann")).unwrap();
    let error = running.locate("/data/part-0").unwrap_err().to_string();
    assert!(error.contains("export the keytab"), "{error}");
    fs::rename(site.path("newer.keytab"), site.path("users.keytab")).unwrap();
    eventually("the new keytab to be read", || running.locate("/data/part-0").is_ok());

    site.kdc = None;
    assert_refused(&site.with_keytab("users.keytab", "ann"), "no KDC answers over TCP");
}
