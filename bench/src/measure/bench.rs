//! Takes turns between sump and its peers, and keeps the medians.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::figure::median;
use crate::sandbox::Sandbox;

/// The echo server. It speaks one era, so that every path carries the same bytes.
pub const ECHO: &str = "./sump fault none --era handshake";

/// What every row needs: the binary, and how long to measure.
pub struct Bench {
    pub sump: PathBuf,
    pub quick: bool,
}

impl Bench {
    pub fn sandbox(&self) -> Result<Sandbox> {
        Sandbox::new(&self.sump)
    }

    /// How long one turn lasts.
    pub fn span(&self) -> Duration {
        Duration::from_millis(if self.quick { 100 } else { 250 })
    }

    /// Gives each subject `turns` turns, in rotation. Each figure's median is taken by itself.
    pub fn medians<T, const SUBJECTS: usize, const FIGURES: usize>(
        &self,
        turns: usize,
        subjects: [T; SUBJECTS],
        mut measure: impl FnMut(&T) -> Result<[f64; FIGURES]>,
    ) -> Result<[[f64; FIGURES]; SUBJECTS]> {
        let mut taken = [(); SUBJECTS].map(|()| Vec::new());
        for _ in 0..if self.quick { 1 } else { turns } {
            for (subject, taken) in subjects.iter().zip(&mut taken) {
                taken.push(measure(subject)?);
            }
        }
        let median_of =
            |turns: &[[f64; FIGURES]], at| median(turns.iter().map(|it| it[at]).collect());
        Ok(taken.map(|turns| std::array::from_fn(|at| median_of(&turns, at))))
    }
}
