//! Which running daemons are believed, and the settings that they were started with.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::install::{Framework, Install, Values};
use super::processes::{Java, value_after};
use super::programs::{Program, Service};
use super::{Conf, accounts, hadoop, perf_data};

/// Users from here on are people and their jobs, any of whom can start a process that looks like a daemon.
const FIRST_PERSON: u32 = 1000;
/// Cloudera Manager makes a folder like `41-hdfs-DATANODE` here for each start of a daemon.
const CLOUDERA_PROCESSES: &str = "/var/run/cloudera-scm-agent/process";

/// What a running daemon tells beyond its `Install`.
#[derive(Default)]
pub struct Launch {
    /// These settings follow the main class, and Hadoop's `GenericOptionsParser` puts them above the site files.
    pub overrides: Values,
    pub is_environment_read: bool,
    /// The daemon has not told where its configuration is, so the one that we read may be a client's.
    pub is_conf_guessed: bool,
}

pub fn is_believed(java: &Java, confs: &[Conf]) -> bool {
    may_run(java.user, java.program, confs)
}

/// Tells whether a user is one of the system's own, or the agent's.
pub fn is_a_services_account(user: u32) -> bool {
    user < FIRST_PERSON || user == rustix::process::getuid().as_raw()
}

/// `confs` are the operator's own, so their owners and the users that they name are believed too.
pub fn may_run(user: u32, program: &Program, confs: &[Conf]) -> bool {
    if program.is_task {
        return false;
    }
    if is_a_services_account(user) {
        return true;
    }
    let is_user = |name: &str| accounts::named(name).is_some_and(|account| account.id == user);
    let vouches = |conf: &Conf| {
        conf.path.metadata().is_ok_and(|folder| folder.uid() == user)
            || hadoop::named_user(&Install::at(conf.framework, &conf.path), program).is_some_and(|name| is_user(&name))
    };
    // Ambari makes the services' accounts as it would make a person's.
    is_user(program.service.command()) || confs.iter().any(vouches)
}

/// `confs` are tried if the daemon does not tell where its configuration is.
pub fn ask(java: &Java, confs: &[Conf]) -> (Install, Launch) {
    let framework = java.program.service.framework();
    let environment = java.environment();
    let is_environment_read = environment.is_some();
    let mut environment = environment.unwrap_or_default();
    let mut properties = java.properties();

    // jsvc starts as root, and then becomes this user.
    let final_account = value_after(&java.options, &["-user"]).and_then(accounts::named);
    let user = final_account.map_or(java.user, |account| account.id);
    let mut class_path = value_after(&java.options, &["-cp", "-classpath", "--class-path"]).map(str::to_owned);
    class_path = class_path.or(environment.get("CLASSPATH").cloned());
    if let Some(published) = perf_data::read(Path::new("/tmp"), java.id, java.user) {
        class_path.get_or_insert(published.class_path);
        properties.entry("user.name".to_owned()).or_insert(published.user_name);
    }
    let class_path: Vec<PathBuf> = std::env::split_paths(&class_path.unwrap_or_default()).collect();

    if framework == Framework::Spark {
        if let Some(folder) = value_after(&java.arguments, &["--work-dir", "-d"]) {
            properties.insert("--work-dir".to_owned(), folder.to_owned());
        }
        if let Some(home) = class_path.iter().find_map(|entry| entry.to_str()?.strip_suffix("/jars/*")) {
            environment.entry("SPARK_HOME".to_owned()).or_insert(home.to_owned());
        }
    }

    // Hadoop finds its site files on the class path, and the variables only say what the launcher should put there.
    let variables = conf_variables(java.program.service).iter().filter_map(|name| environment.get(*name));
    let told = class_path.into_iter().chain(variables.map(PathBuf::from)).find(|folder| is_conf(framework, folder));
    let launch = Launch { overrides: overrides(&java.arguments), is_environment_read, is_conf_guessed: told.is_none() };
    let conf = told.or_else(|| guess_conf(java.program, user, &properties, confs));
    (Install { framework, conf, daemon: Some(java.program.class), user: Some(user), environment, properties }, launch)
}

fn conf_variables(service: Service) -> &'static [&'static str] {
    match service {
        Service::Hdfs | Service::MapReduce => &["HADOOP_CONF_DIR"],
        Service::Yarn => &["YARN_CONF_DIR", "HADOOP_CONF_DIR"],
        Service::Spark => &["SPARK_CONF_DIR"],
    }
}

fn is_conf(framework: Framework, folder: &Path) -> bool {
    let signs: &[&str] = match framework {
        Framework::Hadoop => &["core-site.xml"],
        Framework::Spark => &["spark-env.sh", "spark-env.sh.template", "spark-defaults.conf"],
    };
    folder.is_absolute() && signs.iter().any(|sign| folder.join(sign).exists())
}

fn guess_conf(program: &Program, user: u32, properties: &Values, confs: &[Conf]) -> Option<PathBuf> {
    let framework = program.service.framework();
    let mut candidates = Vec::from_iter(newest_process_folder(Path::new(CLOUDERA_PROCESSES), program, user));
    let own_confs = confs.iter().filter(|conf| conf.framework == framework);
    candidates.extend(own_confs.clone().filter(|conf| conf.is_given).map(|conf| conf.path.clone()));
    if let Some(home) = properties.get("hadoop.home.dir") {
        candidates.extend(["etc/hadoop", "conf"].map(|below| Path::new(home).join(below)));
    }
    candidates.extend(own_confs.map(|conf| conf.path.clone()));
    candidates.into_iter().find(|folder| is_conf(framework, folder))
}

fn newest_process_folder(processes: &Path, program: &Program, user: u32) -> Option<PathBuf> {
    let ending = format!("-{}", program.name.to_uppercase());
    let numbered = processes.read_dir().ok()?.flatten().filter_map(|folder| {
        folder.metadata().ok().filter(|metadata| [0, user].contains(&metadata.uid()))?;
        let number: u64 = folder.file_name().to_str()?.strip_suffix(&ending)?.split('-').next()?.parse().ok()?;
        Some((number, folder.path()))
    });
    numbered.max().map(|(_, path)| path)
}

/// Takes `-Dname=value` and `-D name=value`.
fn overrides(arguments: &[String]) -> Values {
    let mut overrides = Values::new();
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let setting = if word == "-D" { words.next() } else { word.strip_prefix("-D") };
        if let Some((name, value)) = setting.and_then(|setting| setting.split_once('=')) {
            overrides.insert(name.to_owned(), value.to_owned());
        }
    }
    overrides
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::discovery::programs::SECURE_DATA_NODE;

    #[test]
    fn clouderas_folder_is_that_of_the_daemons_latest_start() {
        let processes = tempfile::tempdir().unwrap();
        for name in ["98-hdfs-DATANODE", "104-hdfs-DATANODE", "110-hdfs-DATANODE-refresh", "120-yarn-NODEMANAGER"] {
            std::fs::create_dir(processes.path().join(name)).unwrap();
        }
        let user = processes.path().metadata().unwrap().uid();
        let found = newest_process_folder(processes.path(), Program::of_class(SECURE_DATA_NODE).unwrap(), user);
        assert_eq!(found, Some(processes.path().join("104-hdfs-DATANODE")));
    }
}
