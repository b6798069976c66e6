//! Means with their 95% confidence intervals, by Student's t.

use std::fmt;

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub mean: f64,
    /// Half its width.
    pub margin: f64,
}

impl Interval {
    pub fn of(values: &[f64]) -> Self {
        Self { mean: values.mean(), margin: quantile(values.len() as f64 - 1.0) * squared_error(values).sqrt() }
    }

    /// The change from the baseline's mean, in percent, with Welch's degrees of freedom.
    pub fn of_change(baseline: &[f64], values: &[f64]) -> Self {
        let ratio = values.mean() / baseline.mean();
        let parts = [(squared_error(values), values), (ratio * ratio * squared_error(baseline), baseline)];
        let error: f64 = parts.iter().map(|(error, _)| error).sum();
        let freedom =
            error * error / parts.iter().map(|(error, of)| error * error / (of.len() as f64 - 1.0)).sum::<f64>();
        Self { mean: 100.0 * (ratio - 1.0), margin: 100.0 * quantile(freedom) * error.sqrt() / baseline.mean() }
    }
}

fn squared_error(values: &[f64]) -> f64 {
    values.variance() / values.len() as f64
}

fn quantile(freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(f64::NAN, |spread| spread.inverse_cdf(0.975))
}

impl fmt::Display for Interval {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        if to.sign_plus() { write!(to, "{:+.1}", self.mean) } else { write!(to, "{:.1}", self.mean) }?;
        write!(to, " ± {:.1}", self.margin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_agree_with_the_tables() {
        // With four degrees of freedom t is 2.776, and the standard error here is the root of a half.
        let values = [8.0, 9.0, 10.0, 11.0, 12.0];
        assert_eq!(Interval::of(&values).to_string(), "10.0 ± 2.0");
        assert_eq!(format!("{:+}", Interval::of_change(&[20.0; 5], &values)), "-50.0 ± 9.8");
    }
}
