//! Rotary embeddings, as `config.json` describes them.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use wgpu_attention::Rotary;

/// The fields of `rope_parameters` or `rope_scaling`. Their defaults are those of transformers.
#[derive(Default, Deserialize)]
pub(super) struct Rope {
    rope_type: Option<String>,
    /// The older name of `rope_type`. Some files have both.
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    original_max_position_embeddings: Option<usize>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    beta_fast: Option<f64>,
    beta_slow: Option<f64>,
    attention_factor: Option<f64>,
    mscale: Option<f64>,
    truncate: Option<bool>,
    partial_rotary_factor: Option<f64>,
}

impl Rope {
    /// Older files have `theta` beside these fields. `positions` is `max_position_embeddings`.
    pub(super) fn rotary(
        &self,
        theta: Option<f64>,
        head_size: usize,
        positions: usize,
    ) -> Result<Rotary> {
        for (name, is_unusual) in [
            ("mscale", self.mscale.is_some()),
            ("truncate", self.truncate == Some(false)),
            ("partial_rotary_factor", self.partial_rotary_factor.is_some_and(|part| part != 1.0)),
        ] {
            ensure!(!is_unusual, "the rope setting {name} is not supported");
        }
        let (kind, base) = (self.kind(), self.rope_theta.or(theta).unwrap_or(10_000.0));
        let needed = |name, value: Option<f64>| {
            let positive = value.filter(|&value| value > 0.0);
            positive.with_context(|| format!("the rope type {kind} needs a positive {name}"))
        };
        let (plain, original) = (Rotary::split_half().base(base), self.original(positions));
        Ok(match kind {
            "default" => plain,
            "linear" => {
                let factor = needed("factor", self.factor)?;
                let frequency = |pair| base.powf(-2.0 * pair as f64 / head_size as f64) / factor;
                plain.frequencies((0..head_size / 2).map(frequency))
            }
            "llama3" => plain.llama3(
                needed("factor", self.factor)?,
                needed("low_freq_factor", self.low_freq_factor)?,
                needed("high_freq_factor", self.high_freq_factor)?,
                original,
            ),
            "yarn" => {
                let (fast, slow) = (self.beta_fast.unwrap_or(32.0), self.beta_slow.unwrap_or(1.0));
                let yarn = plain.yarn(needed("factor", self.factor)?, fast, slow, original);
                match self.attention_factor {
                    Some(factor) => yarn.attention_factor(factor),
                    None => yarn,
                }
            }
            _ => bail!("the rope type {kind} is not supported, only linear, llama3 and yarn"),
        })
    }

    /// Users add YaRN to a model's file to lengthen its context, and leave `positions` as it was.
    pub(super) fn context(&self, positions: usize) -> usize {
        match (self.kind(), self.factor) {
            ("yarn", Some(factor)) => {
                positions.max((self.original(positions) as f64 * factor) as usize)
            }
            _ => positions,
        }
    }

    fn kind(&self) -> &str {
        self.rope_type.as_deref().or(self.r#type.as_deref()).unwrap_or("default")
    }

    fn original(&self, positions: usize) -> usize {
        self.original_max_position_embeddings.unwrap_or(positions)
    }
}
