//! Stretches rotary embeddings over a longer context than a model was first trained on.

use std::f64::consts::TAU;

use super::{MAX_LENGTH, check_size};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Scaling {
    /// Between the two bounds, YaRN blends by the pair's index, and Llama 3 by its turns.
    pub(super) is_yarn: bool,
    pub(super) factor: f64,
    /// A pair that makes fewer turns than the first over the original length is slowed by the whole
    /// factor. One that makes more than the second stays as it is.
    pub(super) turns: [f64; 2],
    pub(super) original_length: usize,
}

impl Scaling {
    pub(super) fn gain(&self) -> f64 {
        if self.is_yarn { 0.1 * self.factor.ln() + 1.0 } else { 1.0 }
    }

    /// `base` is that of the frequencies, if they have one.
    pub(super) fn apply(&self, frequencies: &mut [f64], base: Option<f64>) -> Result<()> {
        self.check()?;
        let (Self { turns: [few, many], .. }, length) = (*self, self.original_length as f64);
        let yarn_pairs =
            self.is_yarn.then(|| self.yarn_pairs(frequencies.len(), base)).transpose()?;
        for (pair, frequency) in frequencies.iter_mut().enumerate() {
            let slowed = match yarn_pairs {
                Some([first, last]) => (pair as f64 - first) / (last - first),
                None => (many - *frequency * length / TAU) / (many - few),
            };
            *frequency *= 1.0 - slowed.clamp(0.0, 1.0) * (1.0 - self.factor.recip());
        }
        Ok(())
    }

    /// The last pair that stays as it is, and the first that is slowed by the whole factor.
    fn yarn_pairs(&self, pairs: usize, base: Option<f64>) -> Result<[f64; 2]> {
        let Some(base) = base.filter(|&base| base > 1.0) else {
            let found = base.map_or("a list of frequencies".into(), |base| base.to_string());
            return Err(Error::value("rotary base", "more than 1, for YaRN", found));
        };
        let pair_with =
            |turns: f64| pairs as f64 * (self.original_length as f64 / (turns * TAU)).log(base);
        let first = pair_with(self.turns[1]).floor().max(0.0);
        // The published code bounds it by the columns, and not by the pairs.
        let last = pair_with(self.turns[0]).ceil().min(2.0 * pairs as f64 - 1.0);
        Ok([first, if last == first { first + 1e-3 } else { last }])
    }

    fn check(&self) -> Result<()> {
        check_size("original_length", self.original_length, MAX_LENGTH)?;
        if !(self.factor.is_finite() && self.factor >= 1.0) {
            return Err(Error::value(
                "the rotary factor",
                "a finite number of at least 1",
                self.factor,
            ));
        }
        let [few, many] = self.turns;
        if !(few > 0.0 && few <= many && many.is_finite()) {
            let [low, high] = if self.is_yarn {
                ["beta_slow", "beta_fast"]
            } else {
                ["low_freq_factor", "high_freq_factor"]
            };
            let expected = format!("a positive number, at most a finite {high}");
            return Err(Error::value(low, expected, format!("{few} and {many}")));
        }
        Ok(())
    }
}
