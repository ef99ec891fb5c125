//! One line of the table: what was measured, beside what, and whether it meets its target.

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    CallsASecond,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// It is there for comparison only.
    None,
    /// Times the figure beside it.
    AtMost(f64),
    AtLeast(f64),
    /// In its own unit.
    Under(f64),
}

pub struct Figure {
    pub what: String,
    unit: Unit,
    ours: f64,
    beside: Option<(String, f64)>,
    target: Target,
}

pub const TABLE_HEAD: &str =
    "| Path | sump | Beside | Ratio | Target | |\n|---|--:|---|--:|---|---|";

/// To three significant digits.
fn rounded(number: f64) -> String {
    let decimals = (2.0 - number.abs().log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{number:.decimals$}")
}

impl Unit {
    fn show(self, amount: f64) -> String {
        let steps = match self {
            Self::Seconds => [(1.0, " s"), (1e-3, " ms"), (1e-6, " µs")],
            Self::Bytes => [(1e6, " MB"), (1e3, " KB"), (1.0, " B")],
            Self::CallsASecond => [(1e6, "M/s"), (1e3, "k/s"), (1.0, "/s")],
        };
        let (size, name) = steps.into_iter().find(|step| amount >= step.0).unwrap_or(steps[2]);
        rounded(amount / size) + name
    }
}

impl Figure {
    pub fn new(what: impl Into<String>, unit: Unit, ours: f64) -> Self {
        Self { what: what.into(), unit, ours, beside: None, target: Target::None }
    }

    pub fn beside(self, name: impl Into<String>, theirs: f64) -> Self {
        Self { beside: Some((name.into(), theirs)), ..self }
    }

    pub fn target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    fn ratio(&self) -> f64 {
        self.beside.as_ref().map_or(f64::NAN, |(_, theirs)| self.ours / theirs)
    }

    /// How many times better than its target it is.
    pub fn margin(&self) -> Option<f64> {
        match self.target {
            Target::None => None,
            Target::AtMost(most) => Some(most / self.ratio()),
            Target::AtLeast(least) => Some(self.ratio() / least),
            Target::Under(limit) => Some(limit / self.ours.max(0.0)),
        }
    }

    pub fn is_missed(&self) -> bool {
        self.margin().is_some_and(|margin| margin < 1.0 || margin.is_nan())
    }

    pub fn table_row(&self) -> String {
        let (beside, ratio) =
            self.beside.as_ref().map_or_else(Default::default, |(name, theirs)| {
                (format!("{name}: {}", self.unit.show(*theirs)), rounded(self.ratio()) + "×")
            });
        let target = match self.target {
            Target::None => String::new(),
            Target::AtMost(most) => format!("at most {most}×"),
            Target::AtLeast(least) => format!("at least {least}×"),
            Target::Under(limit) => format!("under {}", self.unit.show(limit)),
        };
        let verdict =
            self.margin().map_or("", |_| if self.is_missed() { "**missed**" } else { "met" });
        let (what, ours) = (&self.what, self.unit.show(self.ours));
        format!("| {what} | {ours} | {beside} | {ratio} | {target} | {verdict} |")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missed_target_is_shown_as_missed() {
        let figure =
            |target| Figure::new("a", Unit::Seconds, 3e-5).beside("b", 2e-5).target(target);
        assert_eq!(
            figure(Target::AtMost(1.25)).table_row(),
            "| a | 30.0 µs | b: 20.0 µs | 1.50× | at most 1.25× | **missed** |"
        );
        let missed = [Target::AtLeast(2.0), Target::Under(2e-5)];
        let met = [Target::AtMost(2.0), Target::AtLeast(1.0), Target::Under(1.0), Target::None];
        assert!(missed.iter().all(|target| figure(*target).is_missed()));
        assert!(!met.iter().any(|target| figure(*target).is_missed()));
    }
}
