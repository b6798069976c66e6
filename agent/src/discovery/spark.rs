//! A standalone Spark's folders. On YARN, Spark uses Hadoop's.

use super::install::{Install, Values};
use super::{Findings, Role};

pub(super) fn find(mut install: Install, findings: &mut Findings) {
    install.source(&["spark-env.sh"], install.guess_home("SPARK_HOME", &["conf"]), findings);
    let defaults = install.read("spark-defaults.conf", findings, |text| Ok(defaults(text)));
    let advice =
        "a client-mode driver's log must be a *.log file in a watched folder, at INFO; see `status` during a job";
    findings.advice.insert(advice.to_owned());
    if install.daemon.is_none() && defaults.get("spark.master").is_some_and(|master| master.starts_with("yarn")) {
        return;
    }
    let variable = |name: &str| install.environment.get(name).cloned();
    let in_home = |folder: &str| Some(format!("{}/{folder}", variable("SPARK_HOME")?));
    let work = install.properties.get("--work-dir").cloned().or(variable("SPARK_WORKER_DIR")).or(in_home("work"));
    for (role, name, list) in [
        (Role::SparkLogs, "SPARK_LOG_DIR", variable("SPARK_LOG_DIR").or(in_home("logs"))),
        (Role::SparkWork, "SPARK_WORKER_DIR", work),
        // Spark's default is /tmp, where anyone could leave a log that we would believe.
        (
            Role::SparkLocal,
            "SPARK_LOCAL_DIRS",
            variable("SPARK_LOCAL_DIRS").or(defaults.get("spark.local.dir").cloned()),
        ),
    ] {
        match list {
            Some(list) => findings.add(&install, role, name, &list),
            None => _ = findings.advice.insert(format!("set {name} in spark-env.sh, for {}", role.signals())),
        }
    }
}

fn defaults(text: &str) -> Values {
    let pairs = text.lines().filter_map(|line| line.trim().split_once([' ', '\t', '=']));
    pairs.map(|(name, value)| (name.to_owned(), value.trim_start_matches([' ', '\t', '=']).to_owned())).collect()
}
