//! A set of metrics that is made afresh for each use, so that a series ends when its subject does.

use prometheus::{GaugeVec, IntCounter, Opts, Registry, Result, TextEncoder};

pub(super) struct Gauges(pub Registry);

impl Gauges {
    pub fn new() -> Result<Self> {
        Registry::new_custom(Some("hadoopwatch".to_owned()), None).map(Self)
    }

    /// Gives a function that adds to the series with some labels.
    pub fn family(&self, name: &str, labels: &[&str], help: &str) -> Result<impl Fn(&[&str], f64) + use<>> {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(gauge.clone()))?;
        Ok(move |labels: &[&str], value: f64| gauge.with_label_values(labels).add(value))
    }

    pub fn single(&self, name: &str, value: f64, help: &str) -> Result<()> {
        self.family(name, &[], help).map(|add| add(&[], value))
    }

    pub fn counter(&self, name: &str, value: u64, help: &str) -> Result<()> {
        let counter = IntCounter::new(name, help)?;
        counter.inc_by(value);
        self.0.register(Box::new(counter))
    }

    pub fn text(&self) -> Result<String> {
        TextEncoder::new().encode_to_string(&self.0.gather())
    }
}
