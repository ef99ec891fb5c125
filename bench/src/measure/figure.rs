//! One line of the table: what was measured, beside what, and whether it meets its target.

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    CallsASecond,
    Percent,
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
    /// At most this much more than the figure beside it, in its own unit.
    Within(f64),
    Zero,
}

pub struct Figure {
    pub what: String,
    unit: Unit,
    /// One value for each run, as is the peer's.
    ours: Vec<f64>,
    beside: Option<(String, Vec<f64>)>,
    target: Target,
}

pub const TABLE_HEAD: &str = "| Path | sump | Beside | Compared | Range of the runs | Target | |\n|---|--:|---|--:|--:|---|---|";

pub fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

/// To three significant digits.
fn rounded(number: f64) -> String {
    if number == 0.0 {
        return "0".to_owned();
    }
    let decimals = (2.0 - number.abs().log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{number:.decimals$}")
}

impl Unit {
    fn show(self, amount: f64) -> String {
        let steps = match self {
            Self::Seconds => [(1.0, " s"), (1e-3, " ms"), (1e-6, " µs")],
            Self::Bytes => [(1e6, " MB"), (1e3, " KB"), (1.0, " B")],
            Self::CallsASecond => [(1e6, "M/s"), (1e3, "k/s"), (1.0, "/s")],
            Self::Percent => [(1.0, "%"); 3],
        };
        let (size, name) =
            steps.into_iter().find(|step| amount.abs() >= step.0).unwrap_or(steps[2]);
        rounded(amount / size) + name
    }
}

impl Figure {
    pub fn new(what: impl Into<String>, unit: Unit, ours: f64) -> Self {
        Self { what: what.into(), unit, ours: vec![ours], beside: None, target: Target::None }
    }

    pub fn beside(self, name: impl Into<String>, theirs: f64) -> Self {
        Self { beside: Some((name.into(), vec![theirs])), ..self }
    }

    pub fn target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Joins several runs of one row, each of which gave the same figures in the same order.
    pub fn of_runs(runs: Vec<Vec<Self>>) -> Vec<Self> {
        let mut runs = runs.into_iter();
        let mut joined = runs.next().unwrap_or_default();
        for run in runs {
            for (all, one) in joined.iter_mut().zip(run) {
                all.ours.extend(one.ours);
                if let Some(((_, all), (_, one))) = all.beside.as_mut().zip(one.beside) {
                    all.extend(one);
                }
            }
        }
        joined
    }

    /// What the target is about, for each run: a ratio, a difference, or the value itself.
    fn judged(&self) -> Vec<f64> {
        let Some((_, theirs)) = &self.beside else { return self.ours.clone() };
        let compare = |(ours, theirs): (&f64, &f64)| match self.target {
            Target::Within(_) => ours - theirs,
            _ => ours / theirs,
        };
        self.ours.iter().zip(theirs).map(compare).collect()
    }

    fn show_judged(&self, value: f64) -> String {
        match (&self.beside, self.target) {
            (None, _) => self.unit.show(value),
            (_, Target::Within(_)) if value < 0.0 => self.unit.show(value),
            (_, Target::Within(_)) => format!("+{}", self.unit.show(value)),
            _ => rounded(value) + "×",
        }
    }

    /// How many times better than its target it is, by the median of the runs.
    pub fn margin(&self) -> Option<f64> {
        let judged = median(self.judged());
        match self.target {
            Target::None => None,
            Target::AtLeast(least) => Some(judged / least),
            Target::AtMost(limit) | Target::Under(limit) | Target::Within(limit) => {
                Some(limit / if judged < 0.0 { 0.0 } else { judged })
            }
            // One run that is not zero is a miss.
            Target::Zero => Some(f64::from(self.ours.iter().all(|value| *value == 0.0))),
        }
    }

    pub fn is_missed(&self) -> bool {
        self.margin().is_some_and(|margin| margin < 1.0 || margin.is_nan())
    }

    pub fn table_row(&self) -> String {
        let mut judged = self.judged();
        judged.sort_by(f64::total_cmp);
        let range = match judged[..] {
            [least, .., most] => {
                format!("{} to {}", self.show_judged(least), self.show_judged(most))
            }
            _ => "one run".to_owned(),
        };
        let (beside, compared) =
            self.beside.as_ref().map_or_else(Default::default, |(name, theirs)| {
                let theirs = self.unit.show(median(theirs.clone()));
                (format!("{name}: {theirs}"), self.show_judged(median(judged)))
            });
        let target = match self.target {
            Target::None => String::new(),
            Target::AtMost(most) => format!("at most {most}×"),
            Target::AtLeast(least) => format!("at least {least}×"),
            Target::Under(limit) => format!("under {}", self.unit.show(limit)),
            Target::Within(limit) => format!("at most +{}", self.unit.show(limit)),
            Target::Zero => "none".to_owned(),
        };
        let verdict =
            self.margin().map_or("", |_| if self.is_missed() { "**missed**" } else { "met" });
        let (what, ours) = (&self.what, self.unit.show(median(self.ours.clone())));
        format!("| {what} | {ours} | {beside} | {compared} | {range} | {target} | {verdict} |")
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
            "| a | 30.0 µs | b: 20.0 µs | 1.50× | one run | at most 1.25× | **missed** |"
        );
        let missed = [Target::AtLeast(2.0), Target::Within(9e-6), Target::Zero];
        let met = [Target::AtMost(2.0), Target::AtLeast(1.0), Target::Within(2e-5), Target::None];
        assert!(missed.iter().all(|target| figure(*target).is_missed()));
        assert!(!met.iter().any(|target| figure(*target).is_missed()));
        let alone = |limit| Figure::new("a", Unit::Seconds, 3e-5).target(Target::Under(limit));
        assert!(alone(2e-5).is_missed() && !alone(4e-5).is_missed());
    }

    #[test]
    fn runs_are_judged_by_the_median_of_their_own_ratios() {
        let run = |(ours, theirs)| {
            vec![
                Figure::new("a", Unit::Bytes, ours).beside("b", theirs).target(Target::AtMost(2.5)),
            ]
        };
        let runs = [(10.0, 10.0), (40.0, 20.0), (30.0, 5.0)].map(run);
        assert_eq!(
            Figure::of_runs(runs.into())[0].table_row(),
            "| a | 30.0 B | b: 10.0 B | 2.00× | 1.00× to 6.00× | at most 2.5× | met |"
        );
    }
}
