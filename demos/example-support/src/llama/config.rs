//! The model's description, and the refusal of what the examples cannot run.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use wgpu_attention::{Biases, Layer, Projection, WeightNames};

use super::rope::Rope;
use crate::Files;

/// No real model comes near it, and products of two such sizes cannot overflow.
const LARGEST_SIZE: usize = 1 << 24;

/// What `config.json` and `generation_config.json` say.
pub struct Config {
    /// The number of token ids.
    pub vocabulary: usize,
    /// Of the hidden state.
    pub width: usize,
    /// Inside the feed-forward network.
    pub feed_forward_width: usize,
    /// The number of blocks.
    pub layers: usize,
    /// The most tokens of one sequence.
    pub context: usize,
    /// Of every norm.
    pub epsilon: f32,
    /// Whether the embeddings also give the logits.
    pub ties_embeddings: bool,
    /// That of each block.
    pub attention: Layer,
    /// Within a block's `self_attn`.
    pub attention_names: WeightNames,
    /// The projections that have one.
    pub attention_biases: Biases<'static>,
    /// The head size, if queries and keys have a norm.
    pub normed_head_size: Option<usize>,
    /// For all three of its maps.
    pub feed_forward_has_biases: bool,
    /// Each of them ends a text.
    pub end_tokens: Vec<u32>,
}

/// The fields of `config.json` that the forward pass needs, under their names there.
#[derive(Deserialize)]
struct Fields {
    model_type: String,
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    #[serde(default)]
    tie_word_embeddings: bool,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    rope_theta: Option<f64>,
    /// Before transformers 5. It wins where a file has both.
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
    eos_token_id: Option<EndTokens>,
}

#[derive(Deserialize)]
struct GenerationFields {
    eos_token_id: Option<EndTokens>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token id or a list of them as eos_token_id")]
enum EndTokens {
    One(u32),
    Several(Vec<u32>),
}

impl Config {
    /// Refuses a model that would need more than the examples have.
    pub fn read(files: &Files) -> Result<Self> {
        // Another kind of model has other fields, so its name is looked at first.
        refuse_unsupported(&files.json("config.json")?)?;
        let mut fields: Fields = files.json("config.json")?;
        if files.contains("generation_config.json") {
            let generation: GenerationFields = files.json("generation_config.json")?;
            fields.eos_token_id = generation.eos_token_id.or(fields.eos_token_id);
        }
        Self::new(fields).context("could not use config.json")
    }

    fn new(fields: Fields) -> Result<Self> {
        let is_qwen3 = fields.model_type == "qwen3";
        let width = size("hidden_size", fields.hidden_size)?;
        let heads = size("num_attention_heads", fields.num_attention_heads)?;
        let key_heads = size("num_key_value_heads", fields.num_key_value_heads.unwrap_or(heads))?;
        let usual_head_size = if is_qwen3 { 128 } else { width / heads };
        let head_size = size("head_dim", fields.head_dim.unwrap_or(usual_head_size))?;
        let positions = size("max_position_embeddings", fields.max_position_embeddings)?;
        let rope = fields.rope_scaling.or(fields.rope_parameters).unwrap_or_default();

        let mut attention = Layer::full(width, heads)
            .key_heads(key_heads)
            .head_size(head_size)
            .causal(true)
            .rotary(rope.rotary(fields.rope_theta, head_size, positions)?);
        let mut attention_names = WeightNames::new("q_proj", "k_proj", "v_proj", "o_proj");
        if is_qwen3 {
            attention = attention.query_key_norm(fields.rms_norm_eps);
            attention_names = attention_names.norms("q_norm", "k_norm");
        }
        Ok(Self {
            vocabulary: size("vocab_size", fields.vocab_size)?,
            width,
            feed_forward_width: size("intermediate_size", fields.intermediate_size)?,
            layers: size("num_hidden_layers", fields.num_hidden_layers)?,
            context: rope.context(positions).min(LARGEST_SIZE),
            epsilon: fields.rms_norm_eps,
            ties_embeddings: fields.tie_word_embeddings,
            attention,
            attention_names,
            attention_biases: match &*fields.model_type {
                "qwen2" => Biases::Of(&[Projection::Query, Projection::Key, Projection::Value]),
                _ if fields.attention_bias => Biases::All,
                _ => Biases::None,
            },
            normed_head_size: is_qwen3.then_some(head_size),
            feed_forward_has_biases: fields.model_type == "llama" && fields.mlp_bias,
            end_tokens: match fields.eos_token_id {
                Some(EndTokens::One(id)) => vec![id],
                Some(EndTokens::Several(ids)) => ids,
                None => Vec::new(),
            },
        })
    }
}

fn size(name: &str, size: usize) -> Result<usize> {
    ensure!((1..=LARGEST_SIZE).contains(&size), "{name} is {size}, and may be 1 to {LARGEST_SIZE}");
    Ok(size)
}

fn refuse_unsupported(config: &Value) -> Result<()> {
    let model_type = config["model_type"].as_str().context("config.json has no model_type")?;
    ensure!(
        ["llama", "qwen2", "qwen3"].contains(&model_type),
        "the model type {model_type} is not supported, only llama, qwen2 and qwen3"
    );
    // Each of these may be absent, or have the one value that the examples implement.
    for (name, supported) in [
        ("hidden_act", Value::from("silu")),
        ("use_sliding_window", false.into()),
        ("partial_rotary_factor", 1.0.into()),
        ("quantization_config", Value::Null),
    ] {
        let found = &config[name];
        let is_same_number = found.is_number() && found.as_f64() == supported.as_f64();
        let is_supported = found.is_null() || *found == supported || is_same_number;
        ensure!(is_supported, "the model's {name} is {found}, which is not supported");
    }
    let listed = |name: &str| config[name].as_array().into_iter().flatten();
    if let Some(kind) = listed("layer_types").find(|kind| *kind != "full_attention") {
        bail!("the model's layer_types has {kind}, which is not supported");
    }
    let writes_text = |name: &Value| name.as_str().is_some_and(|it| it.ends_with("ForCausalLM"));
    if let Some(name) = listed("architectures").find(|name| !writes_text(name)) {
        bail!("the architecture {name} is not supported, only those that write text");
    }
    Ok(())
}
