//! Hadoop's folders, from its site files.

use super::daemons::{DATA_NODE, NAME_NODE, NODE_MANAGER, SECURE_DATA_NODE, TASK_TRACKER};
use super::install::{Install, Values, substitute};
use super::{Findings, Role};
use crate::hadoop::configuration;

const SITE_FILES: [&str; 4] = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml", "mapred-site.xml"];
/// Hadoop's own limit on references within references.
const MAX_REFERENCES: usize = 20;

struct Setting {
    role: Role,
    /// The present name, and then older ones.
    names: &'static [&'static str],
    default: &'static str,
    daemons: &'static [&'static str],
}

const SETTINGS: [Setting; 4] = [
    Setting {
        role: Role::Blocks,
        names: &["dfs.datanode.data.dir", "dfs.data.dir"],
        default: "${hadoop.tmp.dir}/dfs/data",
        daemons: &[DATA_NODE, SECURE_DATA_NODE],
    },
    Setting {
        role: Role::LocalFiles,
        names: &["yarn.nodemanager.local-dirs"],
        default: "${hadoop.tmp.dir}/nm-local-dir",
        daemons: &[NODE_MANAGER],
    },
    Setting {
        role: Role::TaskLogs,
        names: &["yarn.nodemanager.log-dirs"],
        default: "${yarn.log.dir}/userlogs",
        daemons: &[NODE_MANAGER],
    },
    Setting {
        role: Role::LocalFiles,
        names: &["mapred.local.dir"],
        default: "${hadoop.tmp.dir}/mapred/local",
        daemons: &[TASK_TRACKER],
    },
];

/// Settings that must let lines at INFO through.
const LEVELS: [&str; 3] = ["hadoop.root.logger", "yarn.app.mapreduce.am.log.level", "mapreduce.map.log.level"];

pub(super) fn find(mut install: Install, findings: &mut Findings) {
    let home = install.guess_home("HADOOP_HOME", &["etc/hadoop", "conf"]);
    install.source(&["hadoop-env.sh", "yarn-env.sh"], home, findings);
    let mut values = Values::from([("hadoop.tmp.dir".to_owned(), "/tmp/hadoop-${user.name}".to_owned())]);
    values.extend(install.environment.iter().map(|(name, value)| (format!("env.{name}"), value.clone())));
    let variable = |name: &str| install.environment.get(name).cloned();
    let logs = variable("HADOOP_LOG_DIR").or_else(|| Some(variable("HADOOP_HOME")? + "/logs"));
    let implied = [
        ("user.name", variable("USER")),
        ("yarn.log.dir", variable("YARN_LOG_DIR").or(logs.clone())),
        ("hadoop.log.dir", logs),
    ];
    values.extend(implied.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    for name in SITE_FILES {
        values.extend(install.read(name, findings, |text| {
            let mut own = Values::new();
            configuration::parse(text, |name, value| _ = own.insert(name.to_owned(), value.to_owned())).map(|()| own)
        }));
    }
    values.append(&mut install.properties);

    let logs = ["hadoop.log.dir", "yarn.log.dir"].into_iter().filter_map(|name| values.get(name));
    logs.for_each(|folder| findings.add(&install, Role::DaemonLogs, "hadoop.log.dir", &expand(folder, &values)));
    if !values.contains_key("hadoop.log.dir") {
        findings
            .advice
            .insert("cannot tell where Hadoop's daemons log: set HADOOP_LOG_DIR in hadoop-env.sh".to_owned());
    }
    let is_yarn = values.keys().any(|name| name.starts_with("yarn.") && name != "yarn.log.dir")
        || !values.contains_key("mapred.job.tracker");
    for Setting { role, names, default, daemons } in SETTINGS {
        let by_release = daemons == [DATA_NODE, SECURE_DATA_NODE] || (daemons == [NODE_MANAGER]) == is_yarn;
        if install.daemon.map_or(by_release, |class| daemons.contains(&class)) {
            let list = names.iter().find_map(|name| values.get(*name)).map_or(default, String::as_str);
            findings.add(&install, role, names[0], &expand(list, &values));
        }
    }
    advise(&install, &values, findings);
}

fn advise(install: &Install, values: &Values, findings: &mut Findings) {
    for (name, value) in LEVELS.iter().filter_map(|name| Some((name, values.get(*name)?))) {
        if ["WARN", "ERROR", "FATAL", "OFF"].iter().any(|level| value.to_uppercase().starts_with(level)) {
            findings.advice.insert(format!("{name} is {value:?}, which hides the lines that we read: make it INFO"));
        }
    }
    if install.daemon == Some(NAME_NODE) {
        let address = values.get("dfs.namenode.http-address").map_or("localhost:9870", String::as_str);
        findings
            .advice
            .insert(format!("to forecast imports block by block, give one agent --namenode http://{address}"));
    }
}

/// Replaces each `${name}`, and `${env.NAME:-default}`. What is not known stays.
fn expand(text: &str, values: &Values) -> String {
    (0..MAX_REFERENCES).fold(text.to_owned(), |text, _| substitute(&text, |name| values.get(name)))
}
