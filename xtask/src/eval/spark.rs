//! The forecasts of Spark's shuffle, one application for each workload.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::Setting;
use crate::judge::report::spark_table;
use crate::lab::spark::Spark;
use crate::lab::{Lab, Plan};
use crate::trial;
use crate::workload::{SPARK_AT_INFO, SPARK_AT_WARN};

pub fn run(setting: &Setting, folder: &Path) -> Result<()> {
    let (spark, mut verdicts) = (Spark::default(), Vec::new());
    let plan = Plan { spark: Some(spark), build: setting.build.clone(), ..Plan::default() };
    let mut lab = Lab::start(&plan)?;
    for (name, line) in SPARK_AT_INFO.into_iter().chain(SPARK_AT_WARN) {
        verdicts.push(trial::spark(&mut lab, name, line)?);
    }
    let verdicts = Vec::from_iter(&verdicts);
    let page = format!(
        "# Spark's shuffle\n\n{}\nSpark {} runs standalone on four hosts; [the method](../spark.md#accuracy).\n\n{}\n",
        setting.provenance("spark", &plan)?,
        spark.version,
        spark_table(&verdicts)
    );
    println!("{page}");
    fs::write(folder.join("spark.md"), page)?;
    crate::demo::check_spark(&lab, &verdicts[..SPARK_AT_INFO.len()])
}
