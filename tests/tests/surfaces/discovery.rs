use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use hadoopwatch_agent::discovery::Search;
use hadoopwatch_tests::daemons::{Daemon, binary, eventually};
use hadoopwatch_tests::isolation::isolated;
use hadoopwatch_tests::synthetic::{PLACEMENT, index, write, write_index};

use crate::controller;

fn site(settings: &[(&str, &str)]) -> String {
    let properties = settings
        .iter()
        .map(|(name, value)| format!("<property>\n<name>{name}</name>\n<value>{value}</value>\n</property>\n"));
    format!("<?xml version=\"1.0\"?>\n<configuration>\n{}</configuration>\n", properties.collect::<String>())
}

/// What is found from these files in `home/conf`, with `~` for that home.
fn found(is_spark: bool, files: &[(&str, String)]) -> (Vec<String>, String) {
    let home = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| drop(write(home.path().join("conf").join(name), text)));
    let conf = |is_wanted: bool| is_wanted.then(|| home.path().join("conf"));
    let findings =
        Search { is_discovering: true, hadoop_conf: conf(!is_spark), spark_conf: conf(is_spark), watch: Vec::new() }
            .run();
    let short = |path: &Path| path.to_str().unwrap().replace(home.path().to_str().unwrap(), "~");
    (
        findings.folders.iter().map(|folder| short(&folder.path)).collect(),
        format!("{:?} {:?}", findings.advice, findings.problems),
    )
}

#[test]
fn site_files_as_people_write_them_name_the_same_folders() {
    let clean = [
        ("core-site.xml", site(&[("hadoop.tmp.dir", "${base}/tmp"), ("base", "${env.BASE:-/srv}")])),
        ("hdfs-site.xml", site(&[("dfs.datanode.data.dir", "[SSD]file:///d1/dn,\n  /d2/dn/ ,")])),
        ("hadoop-env.sh", "# export HADOOP_LOG_DIR=/no\nif true; then\n  ROOT='/var/log'\nfi\nexport HADOOP_LOG_DIR=\"${ROOT}/h\" # ours\n".into()),
    ];
    let expected = ["/var/log/h", "/var/log/h/userlogs", "/srv/tmp/nm-local-dir", "/d1/dn", "/d2/dn"];
    assert_eq!(found(false, &clean).0, expected);
    let saved = clean.map(|(name, text)| (name, format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"))));
    assert_eq!(found(false, &saved).0, expected);
    let old = site(&[("mapred.job.tracker", "m:1"), ("mapred.local.dir", "/l"), ("dfs.data.dir", "<![CDATA[/d]]>")]);
    assert_eq!(found(false, &[("mapred-site.xml", old)]).0, ["~/logs", "/l", "/d"]);
}

#[test]
fn what_cannot_be_used_is_named_with_its_remedy() {
    let files = [
        (
            "core-site.xml",
            site(&[
                ("yarn.nodemanager.local-dirs", "${loop}"),
                ("loop", "${loop}${loop}"),
                ("mapreduce.map.log.level", "warn"),
            ]),
        ),
        ("hdfs-site.xml", "<configuration>\n\n<property><name>a</value>".into()),
        ("hadoop-env.sh", "HADOOP_LOG_DIR=/log/$(hostname)".into()),
    ];
    let notes = found(false, &files).1;
    for words in ["hdfs-site.xml\", \"line 3", "yarn.nodemanager.local-dirs means", "$(hostname)", "make it INFO"] {
        assert!(notes.contains(words), "{words}");
    }
    let (folders, notes) =
        found(true, &[("spark-env.sh", "SPARK_WORKER_DIR=${SPARK_WORKER_DIR:-$SPARK_HOME/w}".into())]);
    assert!(folders == ["~/logs", "~/w"] && notes.contains("set SPARK_LOCAL_DIRS"), "{folders:?}");
    assert_eq!(found(true, &[("spark-env.sh", "SPARK_HOME=/opt/s".into())]).0, ["/opt/s/logs", "/opt/s/work"]);
    assert_eq!(found(true, &[("spark-defaults.conf", "spark.local.dir \t /a,/b".into())]).0[2..], ["/a", "/b"]);
}

/// In a network of its own, where it finds none of the machine's daemons.
#[test]
#[ignore = "needs root"]
fn an_agent_is_degraded_until_a_folder_appears_and_then_watches_it() {
    isolated(|| {
        let (home, controller) = (tempfile::tempdir().unwrap(), controller(""));
        write(home.path().join("conf/core-site.xml"), site(&[("hadoop.tmp.dir", home.path().to_str().unwrap())]));
        let mut agent = Command::new(binary("hadoopwatch-agent"));
        agent.env("HADOOP_CONF_DIR", home.path().join("conf")).env("HADOOPWATCH_AGENT_CONTROLLER", controller.url());
        let agent = Daemon::of(agent.args("run --host w --metrics 127.0.0.1:0 --backend inotify".split(' ')));
        eventually("the lack", || controller.status()["health"] == "degraded");
        write_index(&home.path().join("nm-local-dir"), 0, &index([5]));
        eventually("the index", || controller.ask("flows").len() == 1 && controller.status()["health"] == "ok");

        let logs = home.path().join("logs");
        for (round, host) in ["near", "far"].into_iter().enumerate() {
            let _ = fs::rename(&logs, home.path().join("old"));
            write(logs.join("daemon.log"), PLACEMENT.replace("far", host).replace("_0]", &format!("_{round}]")));
            eventually(host, || controller.ask("flows").iter().any(|flow| flow["dst_host"] == host));
        }

        fs::set_permissions(&home, std::os::unix::fs::PermissionsExt::from_mode(0o1777)).unwrap();
        std::os::unix::fs::symlink(home.path().join("conf"), home.path().join("dfs")).unwrap();
        std::os::unix::fs::lchown(home.path().join("dfs"), Some(4242), None).unwrap();
        fs::create_dir(home.path().join("conf/data")).unwrap();
        eventually("a stranger's folder", || agent.log().contains("anyone could have made it"));
    });
}

/// A shell stands in for each JVM. The lab has real ones.
#[test]
#[ignore = "needs root"]
fn check_finds_a_running_daemon_and_does_not_believe_a_persons_imitation() {
    isolated(|| {
        let home = tempfile::tempdir().unwrap();
        fs::set_permissions(&home, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let (java, conf) = (home.path().join("java"), home.path().join("conf"));
        std::os::unix::fs::symlink("/bin/sh", &java).unwrap();
        write(conf.join("core-site.xml"), site(&[("dfs.datanode.data.dir", home.path().to_str().unwrap())]));
        let daemons = [(0, "/nowhere/real"), (4242, "/nowhere/forged")].map(|(user, logs)| {
            let mut daemon = Command::new(&java);
            daemon.uid(user).args(["-c", "read line", &format!("-Dhadoop.log.dir={logs}"), "-cp"]).arg(&conf);
            daemon.arg("org.apache.hadoop.hdfs.server.datanode.DataNode").stdin(Stdio::piped()).spawn().unwrap()
        });
        let check = Command::new(binary("hadoopwatch-agent")).arg("check").output().unwrap();
        for mut daemon in daemons {
            daemon.wait().unwrap();
        }
        let printed = String::from_utf8(check.stdout).unwrap();
        let watched = format!("watch   {:?} (dfs.datanode.data.dir), for blocks", home.path());
        for words in ["found   a running DataNode", &watched, "absent  \"/nowhere/real\"", "user 4242"] {
            assert!(check.status.success() && printed.contains(words) && !printed.contains("forged"), "{printed}");
        }
    });
}
