//! The settings of rotary position embeddings.

use std::f64::consts::TAU;
use std::sync::Arc;

use super::rotary_scaling::Scaling;
use crate::error::{Error, Result};

/// The most positions of one token.
pub(crate) const MOST_ROTARY_AXES: usize = 8;

/// Rotary embeddings (Su et al.): pair `n` of a head at position `p` turns by `p * frequency[n]`.
///
/// By default the whole head turns, and `frequency[n] = 10000^(-2n / size)`.
///
/// ```
/// use wgpu_attention::Rotary;
///
/// let llama_3_1 = Rotary::split_half().base(500_000.0).llama3(8.0, 1.0, 4.0, 8192);
/// let gpt_j = Rotary::interleaved().size(64);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Rotary {
    pub(crate) is_interleaved: bool,
    size: Option<usize>,
    frequencies: Frequencies,
    scaling: Option<Scaling>,
    attention_factor: Option<f64>,
    axis_of_pair: Option<Arc<[usize]>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Frequencies {
    Base(f64),
    Given(Arc<[f64]>),
}

impl Rotary {
    /// Pair `n` is columns `n` and `n + size / 2`, as in GPT-NeoX and in transformers' Llama.
    pub fn split_half() -> Self {
        Self {
            is_interleaved: false,
            size: None,
            frequencies: Frequencies::Base(10_000.0),
            scaling: None,
            attention_factor: None,
            axis_of_pair: None,
        }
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

    /// Slows the low frequencies by `factor`, as Llama 3.1 does. The arguments are those of
    /// `rope_scaling` in its `config.json`.
    pub fn llama3(
        self,
        factor: f64,
        low_freq_factor: f64,
        high_freq_factor: f64,
        original_length: usize,
    ) -> Self {
        let turns = [low_freq_factor, high_freq_factor];
        Self { scaling: Some(Scaling { is_yarn: false, factor, turns, original_length }), ..self }
    }

    /// Slows the low frequencies by `factor`, as YaRN (Peng et al.) does. The usual `beta_fast` and
    /// `beta_slow` are 32 and 1. The [attention factor](Self::attention_factor) then defaults to
    /// `0.1 ln(factor) + 1`.
    pub fn yarn(self, factor: f64, beta_fast: f64, beta_slow: f64, original_length: usize) -> Self {
        let turns = [beta_slow, beta_fast];
        Self { scaling: Some(Scaling { is_yarn: true, factor, turns, original_length }), ..self }
    }

    /// Multiplies the columns that turn, of queries and keys alike, by a positive `factor`.
    pub fn attention_factor(self, factor: f64) -> Self {
        Self { attention_factor: Some(factor), ..self }
    }

    /// Gives each token a position on several axes, as Qwen2-VL and vision models do. Pair `n` turns by
    /// the position on axis `axis_of_pair[n]`, which is below 8. A call with one position for each
    /// token has it on every axis.
    pub fn axes(self, axis_of_pair: impl IntoIterator<Item = usize>) -> Self {
        Self { axis_of_pair: Some(axis_of_pair.into_iter().collect()), ..self }
    }

    pub(crate) fn axis_count(&self) -> usize {
        let highest = self.axis_of_pair.iter().flat_map(|axes| axes.iter()).max();
        highest.map_or(1, |axis| axis.saturating_add(1))
    }

    /// The axis of each of so many columns that turn.
    pub(crate) fn column_axes(&self, columns: usize) -> Vec<u32> {
        let axis = |column| {
            self.axis_of_pair.as_ref().map_or(0, |axes| axes[self.pair_of(column, columns).0])
        };
        (0..columns).map(|column| axis(column) as u32).collect()
    }

    /// The pair of one of so many columns, and whether it is the first there.
    fn pair_of(&self, column: usize, columns: usize) -> (usize, bool) {
        if self.is_interleaved {
            (column / 2, column.is_multiple_of(2))
        } else {
            (column % (columns / 2), column < columns / 2)
        }
    }

    /// What the columns that turn are multiplied by.
    pub(crate) fn gain(&self) -> Result<f32> {
        let gain =
            self.attention_factor.unwrap_or(self.scaling.map_or(1.0, |own| own.gain())) as f32;
        if !(gain.is_normal() && gain > 0.0) {
            return Err(Error::value("attention_factor", "a positive finite number", gain));
        }
        Ok(gain)
    }

    /// The turns per position of each column that turns, in units of 2⁻⁶⁴. They are negated for the
    /// first column of a pair.
    pub(crate) fn column_turns(&self, head_size: usize) -> Result<Vec<u64>> {
        let frequencies = self.checked_frequencies(head_size)?;
        let pairs = frequencies.len();
        let turns = |column: usize| {
            let (pair, is_first) = self.pair_of(column, 2 * pairs);
            let fixed = ((frequencies[pair] / TAU).fract() * 2_f64.powi(64)).round() as i128 as u64;
            if is_first { fixed.wrapping_neg() } else { fixed }
        };
        Ok((0..2 * pairs).map(turns).collect())
    }

    /// All that decides its angles, as saved caches record it. In f32 it is the same on every platform.
    pub(crate) fn words(&self, head_size: usize) -> Result<Vec<u32>> {
        let frequencies = self.checked_frequencies(head_size)?.into_iter();
        let numbers = [self.gain()?].into_iter().chain(frequencies.map(|number| number as f32));
        let axes = self.axis_of_pair.iter().flat_map(|axes| axes.iter().map(|&axis| axis as u32));
        let words = [self.is_interleaved.into()].into_iter().chain(numbers.map(f32::to_bits));
        Ok(words.chain(axes).collect())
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
        let mut frequencies: Vec<_> = match self.frequencies {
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
        if let Some(axes) = self.axis_of_pair.as_ref().filter(|axes| axes.len() != size / 2) {
            return Err(Error::shape(
                "rotary axes",
                format!("{}, one for each pair", size / 2),
                axes.len(),
            ));
        }
        if self.axis_count() > MOST_ROTARY_AXES {
            return Err(Error::limit(
                "rotary axes",
                format!("at most {MOST_ROTARY_AXES}"),
                self.axis_count(),
            ));
        }
        if let Some(scaling) = self.scaling {
            let base = match self.frequencies {
                Frequencies::Base(base) => Some(base),
                Frequencies::Given(_) => None,
            };
            scaling.apply(&mut frequencies, base)?;
        }
        match frequencies.iter().find(|frequency| !frequency.is_finite()) {
            Some(stray) => Err(Error::value("rotary frequencies", "finite numbers", stray)),
            None => Ok(frequencies),
        }
    }
}
