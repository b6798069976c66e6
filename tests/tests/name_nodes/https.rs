//! Certificates, and how a refusal shows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hadoopwatch_tests::daemons::{Daemon, eventually};

use crate::server::{BLOCK, NameNode, SECRET, blocks, certificate_for};
use crate::{assert_refused, check, locate};

fn answering(status: u16, body: &'static str) -> NameNode {
    NameNode::start(&certificate_for("127.0.0.1"), move |_| (status, body.to_owned()))
}

fn open() -> NameNode {
    NameNode::start(&certificate_for("127.0.0.1"), |_| blocks())
}

#[test]
fn a_name_node_is_trusted_by_the_given_authority_and_otherwise_by_the_systems() {
    let name_node = open();
    assert_eq!(locate(&name_node.options()), Ok(BLOCK));
    let url_alone = format!("--namenode {}", name_node.url);
    assert_refused(&url_alone, "give --namenode-ca the authority");
    let printed = check(&url_alone, &[("SSL_CERT_FILE", name_node.ca())]);
    assert!(printed.contains(&format!("ok      {} lets us ask", name_node.url)), "{printed}");
    assert!(!printed.contains(SECRET), "{printed}");

    let stranger = open();
    let printed = check(&format!("{url_alone} --namenode-ca {}", stranger.ca()), &[("SSL_CERT_FILE", name_node.ca())]);
    assert!(printed.contains(&format!("bad     {}: TLS failed", name_node.url)), "{printed}");
    assert!(printed.contains("--namenode-ca must hold the authority"), "{printed}");
}

#[test]
fn a_certificate_that_is_anothers_or_has_expired_says_what_to_do() {
    let misnamed = NameNode::start(&certificate_for("nn.example.com"), |_| blocks());
    assert_refused(&misnamed.options(), "one of the certificate's subject alternative names");
    let mut old = certificate_for("127.0.0.1");
    old.not_after = rcgen::date_time_ymd(2001, 1, 1);
    assert_refused(&NameNode::start(&old, |_| blocks()).options(), "renew the certificate");
}

#[test]
fn options_that_cannot_work_are_named() {
    let url = open().url;
    let empty = tempfile::NamedTempFile::new().unwrap();
    let empty = empty.path().display();
    assert_refused(&format!("--namenode {url} --namenode-ca {empty}"), &format!("{empty}: it holds no certificate"));
    let plain = url.replace("https", "http");
    assert_refused(&format!("--namenode {plain} --namenode-ca {empty}"), "no --namenode begins with https");
    assert_refused(&format!("--namenode {}", url.replace("https", "hdfs")), "expected a URL like");
    assert_refused(&format!("--namenode {url} --namenode-principal ann"), "needs --namenode-keytab");
}

#[test]
fn a_password_in_a_url_is_allowed_and_never_shown() {
    let with_password = |name_node: &NameNode| name_node.options().replace("//", &format!("//ann:{SECRET}@"));
    assert_eq!(locate(&with_password(&open())), Ok(BLOCK));
    let refusing = answering(401, "");
    let said = locate(&with_password(&refusing)).unwrap_err() + &check(&with_password(&refusing), &[]);
    assert!(said.contains(&refusing.url) && !said.contains(SECRET), "{said}");
}

#[test]
fn a_standby_and_a_private_file_are_no_refusal_of_our_login() {
    for body in [
        r#"{"RemoteException":{"exception":"StandbyException"}}"#,
        r#"{"RemoteException":{"exception":"AccessControlException"}}"#,
    ] {
        let name_node = answering(403, body);
        let printed = check(&name_node.options(), &[]);
        assert!(printed.contains(&format!("ok      {}", name_node.url)), "{printed}");
    }
    for body in [r#"{"RemoteException":{"exception":"SecurityException"}}"#, "<html>Error 403</html>"] {
        assert_refused(&answering(403, body).options(), "it wants a login");
    }
    assert_refused(&answering(302, "").options(), "it redirects");
}

#[test]
fn a_refusal_degrades_the_host_before_any_job_runs_and_until_it_ends() {
    let is_open = Arc::new(AtomicBool::new(false));
    let switch = Arc::clone(&is_open);
    let answer = move |_: &[String]| if switch.load(Ordering::Relaxed) { blocks() } else { (401, SECRET.to_owned()) };
    let name_node = NameNode::start(&certificate_for("127.0.0.1"), answer);
    let folder = tempfile::tempdir().unwrap();
    let controller = Daemon::controller("127.0.0.1:0");
    let agent = Daemon::agent(&controller.url(), folder.path(), &format!("--backend inotify {}", name_node.options()));

    eventually("the refusal to show", || {
        let row = controller.status();
        let problem = row["last_problem"].as_str().unwrap_or_default();
        row["health"] == "degraded" && problem.starts_with(&name_node.url) && problem.contains("give --namenode-keytab")
    });
    assert_eq!(agent.metric("hadoopwatch_agent_shut_out "), Some(1));
    assert!(!format!("{}{}", controller.status(), agent.log()).contains(SECRET));

    is_open.store(true, Ordering::Relaxed);
    eventually("the host to be well", || controller.status()["health"] == "ok");
}
