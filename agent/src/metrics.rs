//! The agent's own counts, for /metrics and for its heartbeats.

use hadoopwatch_proto::{Heartbeat, stage};
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

pub struct Metrics {
    registry: Registry,
    problems: IntCounterVec,
    pub records: IntCounter,
    pub events: IntCounter,
    pub connected: IntGauge,
    pub degraded: IntGauge,
    pub marks: IntGauge,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let problems = Opts::new("problems_total", "Records, events, files and lines that were lost or unusable.");
        let metrics = Self {
            registry: Registry::new_custom(Some("hadoopwatch_agent".to_owned()), None)?,
            problems: IntCounterVec::new(problems, &["stage"])?,
            records: IntCounter::new("records_total", "Records that the probes delivered.")?,
            events: IntCounter::new("events_total", "Events made for the controller.")?,
            connected: IntGauge::new("connected", "1 while the stream to the controller is open.")?,
            degraded: IntGauge::new("degraded", "1 from a loss in the ring buffer until the rescan that repairs it.")?,
            marks: IntGauge::new("marks", "Marks that the kernel holds.")?,
        };
        metrics.registry.register(Box::new(metrics.problems.clone()))?;
        metrics.registry.register(Box::new(metrics.records.clone()))?;
        metrics.registry.register(Box::new(metrics.events.clone()))?;
        metrics.registry.register(Box::new(metrics.connected.clone()))?;
        metrics.registry.register(Box::new(metrics.degraded.clone()))?;
        metrics.registry.register(Box::new(metrics.marks.clone()))?;
        // A series that starts at zero lets `rate` see its first problem.
        stage::ALL.iter().for_each(|stage| metrics.problems(stage).reset());
        Ok(metrics)
    }

    pub fn problems(&self, stage: &str) -> IntCounter {
        self.problems.with_label_values(&[stage])
    }

    pub fn heartbeat(&self) -> Heartbeat {
        let counts = stage::ALL.into_iter().map(|stage| (stage.to_owned(), self.problems(stage).get()));
        Heartbeat { problems: counts.filter(|(_, count)| *count > 0).collect(), degraded: self.degraded.get() != 0 }
    }

    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}
