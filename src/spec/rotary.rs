//! The settings of rotary position embeddings.

use std::f64::consts::TAU;
use std::sync::Arc;

use crate::error::{Error, Result};

/// Rotary embeddings (Su et al.): pair `n` of a head at position `p` turns by `p * frequency[n]`.
///
/// By default the whole head turns, and `frequency[n] = 10000^(-2n / size)`.
///
/// ```
/// use wgpu_attention::Rotary;
///
/// let llama_3 = Rotary::split_half().base(500_000.0);
/// let gpt_j = Rotary::interleaved().size(64);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Rotary {
    pub(crate) is_interleaved: bool,
    size: Option<usize>,
    frequencies: Frequencies,
}

#[derive(Clone, Debug, PartialEq)]
enum Frequencies {
    Base(f64),
    Given(Arc<[f64]>),
}

impl Rotary {
    /// Pair `n` is columns `n` and `n + size / 2`, as in GPT-NeoX and in transformers' Llama.
    pub fn split_half() -> Self {
        Self { is_interleaved: false, size: None, frequencies: Frequencies::Base(10_000.0) }
    }

    /// Pair `n` is columns `2n` and `2n + 1`, as in GPT-J.
    pub fn interleaved() -> Self {
        Self { is_interleaved: true, ..Self::split_half() }
    }

    /// Turns only the first `size` columns of each head, an even number.
    pub fn size(self, size: usize) -> Self {
        Self { size: Some(size), ..self }
    }

    /// Sets `frequency[n] = base^(-2n / size)`.
    pub fn base(self, base: f64) -> Self {
        Self { frequencies: Frequencies::Base(base), ..self }
    }

    /// Gives each pair's frequency, in radians per position, as scaled variants need. Twice as many
    /// columns turn.
    pub fn frequencies(self, frequencies: impl IntoIterator<Item = f64>) -> Self {
        Self { frequencies: Frequencies::Given(frequencies.into_iter().collect()), ..self }
    }

    /// The turns per position of each column that turns, in units of 2⁻⁶⁴. They are negated for the
    /// first column of a pair.
    pub(crate) fn column_turns(&self, head_size: usize) -> Result<Vec<u64>> {
        let frequencies = self.checked_frequencies(head_size)?;
        let pairs = frequencies.len();
        let turns = |column: usize| {
            let (pair, is_first) = if self.is_interleaved {
                (column / 2, column.is_multiple_of(2))
            } else {
                (column % pairs, column < pairs)
            };
            let fixed = ((frequencies[pair] / TAU).fract() * 2_f64.powi(64)).round() as i128 as u64;
            if is_first { fixed.wrapping_neg() } else { fixed }
        };
        Ok((0..2 * pairs).map(turns).collect())
    }

    fn checked_frequencies(&self, head_size: usize) -> Result<Vec<f64>> {
        let size = self.size.unwrap_or(match &self.frequencies {
            Frequencies::Base(_) => head_size,
            Frequencies::Given(given) => 2 * given.len(),
        });
        if size == 0 || !size.is_multiple_of(2) || size > head_size {
            let expected = format!("an even number from 2 to the head size, {head_size}");
            return Err(Error::value("rotary size", expected, size));
        }
        let frequencies = match self.frequencies {
            Frequencies::Base(base) if base.is_normal() && base > 0.0 => {
                (0..size / 2).map(|pair| base.powf(-2.0 * pair as f64 / size as f64)).collect()
            }
            Frequencies::Base(base) => {
                return Err(Error::value("rotary base", "a positive finite number", base));
            }
            Frequencies::Given(ref given) => given.to_vec(),
        };
        if frequencies.len() != size / 2 {
            let expected = format!("{}, one for each pair", size / 2);
            return Err(Error::shape("rotary frequencies", expected, frequencies.len()));
        }
        match frequencies.iter().find(|frequency| !frequency.is_finite()) {
            Some(stray) => Err(Error::value("rotary frequencies", "finite numbers", stray)),
            None => Ok(frequencies),
        }
    }
}
