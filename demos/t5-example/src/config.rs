//! The model's sizes.

use serde::Deserialize;

/// The fields of `config.json` that the forward pass needs, under their names there.
#[derive(Deserialize)]
pub(crate) struct Config {
    pub(crate) vocab_size: usize,
    pub(crate) d_model: usize,
    pub(crate) d_kv: usize,
    pub(crate) d_ff: usize,
    pub(crate) num_heads: usize,
    pub(crate) num_layers: usize,
    pub(crate) num_decoder_layers: Option<usize>,
    pub(crate) relative_attention_num_buckets: usize,
    #[serde(default = "usual_max_distance")]
    pub(crate) relative_attention_max_distance: usize,
    pub(crate) layer_norm_epsilon: f32,
    pub(crate) decoder_start_token_id: u32,
    pub(crate) eos_token_id: u32,
}

fn usual_max_distance() -> usize {
    128
}
