//! What a share should be.

use crate::judge::report::{percent, signed_percent};

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// The share may be this far from zero, on either side.
    Within(f64),
    None,
}

impl Target {
    pub fn words(self) -> String {
        match self {
            Self::AtMost(limit) => format!("at most {}", percent(limit)),
            Self::AtLeast(limit) => format!("at least {}", percent(limit)),
            Self::Within(limit) => format!("within {}", percent(limit)),
            Self::None => String::new(),
        }
    }

    /// A share that misses the target is in bold, and so is one that was not measured.
    pub fn show(self, share: f64) -> String {
        let (text, is_met) = match self {
            Self::AtMost(limit) => (percent(share), share <= limit),
            Self::AtLeast(limit) => (percent(share), share >= limit),
            Self::Within(limit) => (signed_percent(share), share.abs() <= limit),
            Self::None => (percent(share), true),
        };
        if is_met { text } else { format!("**{text}**") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_miss_and_a_missing_figure_are_in_bold() {
        assert_eq!(
            [0.6, 0.59, f64::NAN].map(|share| Target::AtLeast(0.6).show(share)),
            ["60.00%", "**59.00%**", "**-**"]
        );
        assert_eq!([0.05, 0.06].map(|share| Target::AtMost(0.05).show(share)), ["5.00%", "**6.00%**"]);
        assert_eq!([0.01, -0.03].map(|share| Target::Within(0.02).show(share)), ["+1.00%", "**-3.00%**"]);
    }
}
