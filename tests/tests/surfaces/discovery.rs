use std::fs;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use hadoopwatch_agent::discovery::Search;
use hadoopwatch_tests::daemons::{Daemon, binary, eventually};
use hadoopwatch_tests::isolation::isolated;
use hadoopwatch_tests::synthetic::{PLACEMENT, index, write, write_index};
use tempfile::TempDir;

use crate::controller;

fn site(settings: &[(&str, &str)]) -> String {
    let properties = settings
        .iter()
        .map(|(name, value)| format!("<property>\n<name>{name}</name>\n<value>{value}</value>\n</property>\n"));
    format!("<?xml version=\"1.0\"?>\n<configuration>\n{}</configuration>\n", properties.collect::<String>())
}

/// What is found from these files in `home/conf`, which write `@HOME@` for that home. It is shown as `~`.
fn found(is_spark: bool, files: &[(&str, String)]) -> (Vec<String>, String) {
    let home = tempfile::tempdir().unwrap();
    for (name, text) in files {
        write(home.path().join("conf").join(name), text.replace("@HOME@", home.path().to_str().unwrap()));
    }
    let conf = |is_wanted: bool| is_wanted.then(|| home.path().join("conf"));
    let findings =
        Search { is_discovering: true, hadoop_conf: conf(!is_spark), spark_conf: conf(is_spark), watch: Vec::new() }
            .run();
    let short = |path: &Path| path.to_str().unwrap().replace(home.path().to_str().unwrap(), "~");
    let mut folders: Vec<String> = findings.folders.iter().map(|folder| short(&folder.path)).collect();
    folders.dedup();
    (folders, format!("{:?} {:?}", findings.advice, findings.problems))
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
    assert_eq!(found(false, &[("core-site.xml", old)]).0, ["~/logs", "/l", "/d"]);
}

/// The DataNode's disks, by these files.
fn disks(files: &[(&str, &str)]) -> (Vec<String>, String) {
    let document = |body| format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>{body}</configuration>");
    let files: Vec<_> = files.iter().map(|(name, body)| (*name, document(body))).collect();
    let (mut folders, notes) = found(false, &files);
    folders.retain(|folder| !folder.starts_with("~/logs") && !folder.ends_with("/nm-local-dir"));
    (folders, notes)
}

#[test]
fn site_files_are_merged_as_hadoop_merges_them() {
    const RIGHT: &str = "<property name='dfs.datanode.data.dir' value='/right'/>";
    const WRONG: &str = "<property name='dfs.datanode.data.dir' value='/wrong'/>";
    let cases: [&[(&str, &str)]; 9] = [
        &[("core-site.xml", WRONG), ("hdfs-site.xml", RIGHT), ("yarn-site.xml", WRONG)],
        &[("core-site.xml", "<property name='dfs.data.dir' value='/right' final='true'/>"), ("hdfs-site.xml", WRONG)],
        &[("core-site.xml", WRONG), ("hdfs-site.xml", "<property name='dfs.data.dir' value='/right'/>")],
        &[("core-site.xml", RIGHT), ("hdfs-site.xml", "<property name='dfs.data.dir'><value/></property>")],
        &[("hdfs-site.xml", "<xi:include href='a/b'/>"), ("a/b", "<xi:include href='c'/>"), ("a/c", RIGHT)],
        &[("hdfs-site.xml", &format!("<xi:include href='gone'><xi:fallback>{RIGHT}</xi:fallback></xi:include>"))],
        &[
            (
                "hdfs-site.xml",
                &format!("<xi:include href='file://@HOME@/conf/a'><xi:fallback>{WRONG}</xi:fallback></xi:include>"),
            ),
            ("a", RIGHT),
        ],
        &[
            ("core-site.xml", "<property name='disk.b' value='right'/><property name='kind' value='${env.KIND-b}'/>"),
            ("hdfs-site.xml", "<property name='dfs.data.dir' value='/${disk.${kind}}'/>"),
        ],
        &[("hdfs-site.xml", "<property name='dfs.data.dir' value='[PROVIDED]s3a://b/,[ssd] FILE://localhost/right'/>")],
    ];
    for files in cases {
        assert_eq!(disks(files), (vec!["/right".to_owned()], "{} {}".to_owned()), "{files:?}");
    }
    let lines = "<property><name>dfs.data.dir</name><value>\r\n/a\r\n<!-- /b -->\r\n/c\r\n</value></property>";
    assert_eq!(disks(&[("hdfs-site.xml", lines)]).0, ["/a", "/c"]);
}

#[test]
fn no_default_stands_in_for_a_site_file_that_cannot_be_read() {
    for (body, words) in [
        ("<xi:include href='gone.xml'/>", "which is not there"),
        ("<xi:include href='hdfs-site.xml'/>", "files are included"),
        ("<xi:include href='jar:more.jar!/a.xml'/>", "only local files"),
        ("&disks;", "&disks; stands for"),
    ] {
        let (folders, notes) = disks(&[("hdfs-site.xml", body)]);
        assert!(folders.is_empty() && notes.contains(words), "{body}: {folders:?} {notes}");
    }
}

#[test]
fn each_service_logs_where_its_own_scripts_and_user_say() {
    let logs = |files: &[(&str, &str)]| {
        let files: Vec<_> = files.iter().map(|(name, text)| (*name, (*text).to_owned())).collect();
        let (mut folders, notes) = found(false, &files);
        folders.retain(|folder| folder.contains("/log/") && !folder.ends_with("/userlogs"));
        (folders, notes)
    };
    let own_scripts = [
        ("hadoop-env.sh", ". \"$(dirname \"${BASH_SOURCE[0]}\")/site.sh\"\nHADOOP_LOG_DIR=$BASE/common"),
        ("site.sh", "BASE=/log"),
        ("hdfs-env.sh", "HADOOP_LOG_DIR=$BASE/h"),
        ("yarn-env.sh", "if [ \"$YARN_LOG_DIR\" = \"\" ]; then YARN_LOG_DIR=$BASE/y; fi"),
    ];
    assert_eq!(logs(&own_scripts).0, ["/log/h", "/log/y"]);

    let named = "HADOOP_LOG_DIR=/log/$(whoami)\nHDFS_NAMENODE_USER=n HDFS_DATANODE_USER=root HDFS_DATANODE_SECURE_USER=d\n\
                 export YARN_RESOURCEMANAGER_USER=r YARN_NODEMANAGER_USER=r";
    assert_eq!(logs(&[("hadoop-env.sh", named)]).0, ["/log/d", "/log/n", "/log/r"]);

    let per_user = ("hadoop-env.sh", "HADOOP_LOG_DIR=@HOME@/log/$USER");
    let (folders, notes) = logs(&[per_user, ("../log/hdfs/a", ""), ("../log/yarn/a", "")]);
    assert_eq!(folders, ["~/log/hdfs", "~/log/yarn"]);
    assert_eq!(notes, "{} {}");
    assert!(logs(&[per_user]).1.contains("set HDFS_DATANODE_USER"));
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
    assert_eq!(found(true, &[("spark-defaults.conf", "spark.local.dir: /a,\\\n  /b".into())]).0[2..], ["/a", "/b"]);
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

const DATA_NODE: &str = "org.apache.hadoop.hdfs.server.datanode.DataNode";
const NODE_MANAGER: &str = "org.apache.hadoop.yarn.server.nodemanager.NodeManager";

/// A host on which a shell stands in for each JVM. The lab has real ones.
struct Host {
    home: TempDir,
    processes: Vec<Child>,
}

impl Host {
    fn with_folders(folders: &[&str]) -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::set_permissions(&home, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        std::os::unix::fs::symlink("/bin/sh", home.path().join("java")).unwrap();
        for folder in folders {
            fs::create_dir_all(home.path().join(folder)).unwrap();
        }
        Self { home, processes: Vec::new() }
    }

    fn expand(&self, text: &str) -> String {
        text.replace('~', self.home.path().to_str().unwrap())
    }

    fn configure(&self, path: &str, settings: &[(&str, &str)]) {
        write(self.expand(path).into(), self.expand(&site(settings)));
    }

    fn start(&mut self, user: u32, words: &str) {
        let mut java = Command::new(self.expand("~/java"));
        java.uid(user).env_clear().args(["-c", "echo; read line"]).args(self.expand(words).split(' '));
        let mut process = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // Its first line shows that the command line is in place.
        process.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        self.processes.push(process);
    }

    /// Runs `check`, and gives what it prints. It must fail exactly if it marks something `bad`.
    fn check(&self, options: &str) -> String {
        let mut check = Command::new(binary("hadoopwatch-agent"));
        let output =
            check.args(["check", "--sockets=false"]).args(self.expand(options).split_whitespace()).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap().replace(&self.expand("~"), "~");
        assert_eq!(output.status.success(), !printed.contains("bad     "), "{printed}");
        printed
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        for process in &mut self.processes {
            process.wait().unwrap();
        }
    }
}

#[track_caller]
fn assert_says(printed: &str, wanted: &[&str], unwanted: &[&str]) {
    for words in wanted {
        assert!(printed.contains(words), "{words} is not in\n{printed}");
    }
    for words in unwanted {
        assert!(!printed.contains(words), "{words} is in\n{printed}");
    }
}

#[test]
#[ignore = "needs root"]
fn check_finds_a_running_daemon_and_does_not_believe_a_persons_imitation() {
    isolated(|| {
        let mut host = Host::with_folders(&["logs", "disk", "forged"]);
        host.configure("~/conf/core-site.xml", &[("dfs.datanode.data.dir", "~/old")]);
        host.start(0, &format!("-Dhadoop.log.dir=~/logs -cp ~/conf {DATA_NODE} -D dfs.data.dir=~/disk,~/failed"));
        let watched = "watch   \"~/disk\" (dfs.datanode.data.dir), for blocks";
        let failed = "absent  \"~/failed\" (dfs.datanode.data.dir): the DataNode has not made it";
        assert_says(&host.check(""), &["found   a running DataNode", watched, failed], &["bad ", "~/old"]);
        assert_says(&host.check("--watch ~/logs"), &["bad     \"~/disk\"", "add --discover"], &["bad     \"~/logs"]);

        host.start(4242, &format!("-Dhadoop.log.dir=~/logs -cp ~/conf {DATA_NODE}"));
        assert_says(&host.check(""), &["found   a running DataNode of user 4242"], &["bad ", "~/old"]);
        host.start(4243, &format!("-Dhadoop.log.dir=~/forged -cp ~/conf {DATA_NODE}"));
        assert_says(&host.check(""), &["bad     a running DataNode of user 4243", "HDFS_DATANODE_USER"], &["forged"]);
    });
}

#[test]
#[ignore = "needs root"]
fn check_fails_for_a_daemon_whose_folders_are_not_known_or_not_there() {
    isolated(|| {
        let mut host = Host::with_folders(&["logs"]);
        host.configure("~/etc/hadoop/core-site.xml", &[("hadoop.tmp.dir", "~/tmp")]);
        host.start(0, &format!("-Dhadoop.log.dir=~/logs -Dhadoop.home.dir=~ {DATA_NODE}"));
        let unknown = "bad     a running DataNode: cannot read the daemon's own settings, so dfs.datanode.data.dir";
        assert_says(&host.check(""), &[unknown, "--hadoop-conf"], &["absent"]);

        host.configure("~/given/core-site.xml", &[("dfs.datanode.data.dir", "~/disk"), ("hadoop.tmp.dir", "~/tmp")]);
        assert_says(&host.check("--hadoop-conf ~/given"), &["bad     \"~/disk\"", "should have made it"], &[]);
    });
}

#[test]
#[ignore = "needs root"]
fn a_host_that_only_computes_is_fine_once_its_tasks_folders_are_watched() {
    isolated(|| {
        let mut host = Host::with_folders(&["logs/userlogs/app", "tmp/nm-local-dir"]);
        host.configure("~/conf/core-site.xml", &[("hadoop.tmp.dir", "~/tmp")]);
        let executor = "org.apache.spark.executor.CoarseGrainedExecutorBackend";
        host.start(4242, &format!("-Dspark.yarn.app.container.log.dir=~/logs/userlogs/app {executor}"));
        assert_says(&host.check(""), &["bad     a running Spark executor of user 4242 logs to no watched"], &[]);

        host.start(0, &format!("-Dhadoop.log.dir=~/logs -cp ~/conf {NODE_MANAGER}"));
        let no_blocks = "absent  \"~/tmp/dfs/data\" (dfs.datanode.data.dir): fine";
        assert_says(&host.check("--hadoop-conf ~/conf"), &["watch   \"~/tmp/nm-local-dir\"", no_blocks], &["bad "]);
    });
}
