//! Where a checkpoint keeps a layer's weights.

use super::Projection;
use crate::error::{Error, Result};
use crate::ops::parameter;
use crate::tensor::Checkpoint;

/// Tensors that some models save beside their weights, and that follow from their settings.
const BUFFERS: [&str; 2] = ["inv_freq", "masked_bias"];

/// The names of a layer's projections in a [`Checkpoint`](crate::Checkpoint).
///
/// Each is a PyTorch module: `q_proj` stands for the tensor `q_proj.weight`, and for `q_proj.bias`
/// if it has [one](Biases). A name that ends in `_` takes no dot.
///
/// ```
/// use wgpu_attention::WeightNames;
///
/// let llama = WeightNames::new("q_proj", "k_proj", "v_proj", "o_proj").within("layers.0.self_attn");
/// let multihead_attention = WeightNames::packed("in_proj_", "out_proj");
/// let bloom = WeightNames::packed_by_head("query_key_value", "dense");
/// let gpt2 = WeightNames::packed("c_attn", "c_proj").transposed();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct WeightNames {
    prefix: String,
    modules: Vec<(Projection, String)>,
    /// How the query's module also holds the key's rows and the value's, if it does.
    pub(super) packing: Option<Packing>,
    pub(super) is_transposed: bool,
    norms: Option<[String; 2]>,
    left_out: Vec<String>,
}

/// Which of a layer's projections have a bias, as the model's settings say.
///
/// A checkpoint cannot say that, since a bias may lie in a shard that was not given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Biases<'a> {
    /// As in Llama and Mistral.
    None,
    /// As in BERT and GPT-2.
    All,
    /// Only these, as in Qwen2 and Whisper.
    Of(&'a [Projection]),
}

impl Biases<'_> {
    pub(super) fn include(self, projection: Projection) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Of(projections) => projections.contains(&projection),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Packing {
    ByProjection,
    ByHead,
}

impl WeightNames {
    /// A module for each projection.
    pub fn new(query: &str, key: &str, value: &str, output: &str) -> Self {
        let modules =
            Projection::ALL.into_iter().zip([query, key, value, output].map(String::from));
        Self {
            prefix: String::new(),
            modules: modules.collect(),
            packing: None,
            is_transposed: false,
            norms: None,
            left_out: Vec::new(),
        }
    }

    /// One module whose rows are those of the query, the key and the value, in that order.
    ///
    /// A module of the same shape may go [by head](Self::packed_by_head) instead, and nothing in a
    /// checkpoint tells the two apart.
    pub fn packed(query_key_value: &str, output: &str) -> Self {
        let all = query_key_value;
        Self { packing: Some(Packing::ByProjection), ..Self::new(all, all, all, output) }
    }

    /// One module whose rows go by key head: the queries of each head that reads it, then its key,
    /// then its value. GPT-NeoX, BLOOM and all forms of Falcon have this order.
    pub fn packed_by_head(query_key_value: &str, output: &str) -> Self {
        Self { packing: Some(Packing::ByHead), ..Self::packed(query_key_value, output) }
    }

    /// Says that every weight is stored as `[inputs, outputs]`, as in GPT-2's `Conv1D` modules.
    pub fn transposed(self) -> Self {
        Self { is_transposed: true, ..self }
    }

    /// Adds Longformer's global projections.
    pub fn global(mut self, query: &str, key: &str, value: &str) -> Self {
        self.modules.retain(|(projection, _)| !projection.is_global());
        self.modules
            .extend(Projection::GLOBAL.into_iter().zip([query, key, value].map(String::from)));
        self
    }

    /// Adds the modules of a [norm of queries and keys](crate::Layer::query_key_norm).
    pub fn norms(self, query: &str, key: &str) -> Self {
        Self { norms: Some([query, key].map(String::from)), ..self }
    }

    /// Lets a module or a tensor lie beside the projections, unread: one that the application loads
    /// itself, such as a position table.
    pub fn leaving_out(mut self, name: &str) -> Self {
        self.left_out.push(name.into());
        self
    }

    /// Puts `parent` and a dot before every name.
    pub fn within(self, parent: &str) -> Self {
        Self { prefix: format!("{parent}.{}", self.prefix), ..self }
    }

    /// Refuses a tensor that lies beside those of the `used` projections, and that none of them reads.
    pub(super) fn check_all_read(
        &self,
        checkpoint: &Checkpoint<'_>,
        used: &[Projection],
    ) -> Result<()> {
        let modules =
            used.iter().filter_map(|&projection| Some((projection, self.module(projection)?)));
        let (mut read, mut homes) = (Vec::new(), Vec::new());
        for (projection, module) in modules {
            read.extend(["weight", "bias"].map(|name| parameter(&module, name)));
            homes.push(match projection {
                // In BERT's models it shares its parent with the block's norm.
                Projection::Output => parameter(&module, ""),
                _ => module[..module.rfind('.').map_or(0, |dot| dot + 1)].into(),
            });
        }
        read.extend(self.norm_modules().iter().flatten().map(|module| parameter(module, "weight")));
        let is_stray = |(name, shape): &(&str, Vec<usize>)| {
            let last = name.rsplit('.').next().unwrap_or_default();
            // GPT-2 and its kin save their causal mask as a `bias` of four axes.
            let is_buffer = BUFFERS.contains(&last) || (last == "bias" && shape.len() == 4);
            homes.iter().any(|home| name.starts_with(home))
                && !(is_buffer || self.leaves_out(name) || read.iter().any(|own| own == name))
        };
        checkpoint.shapes().into_iter().find(is_stray).map_or(Ok(()), |(name, _)| {
            let expected = "a setting of the layer that uses it, or WeightNames::leaving_out";
            Err(Error::presence(name, expected, "neither"))
        })
    }

    fn leaves_out(&self, tensor: &str) -> bool {
        let mut rests = self
            .left_out
            .iter()
            .filter_map(|name| tensor.strip_prefix(&self.prefix)?.strip_prefix(name));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    pub(super) fn norm_modules(&self) -> Option<[String; 2]> {
        Some(self.norms.as_ref()?.each_ref().map(|name| format!("{}{name}", self.prefix)))
    }

    pub(crate) fn module(&self, projection: Projection) -> Option<String> {
        let (_, name) = self.modules.iter().find(|(known, _)| *known == projection)?;
        Some(format!("{}{name}", self.prefix))
    }
}
