//! Where a checkpoint keeps a layer's weights.

use super::Projection;

/// The names of a layer's projections in a [`Checkpoint`](crate::Checkpoint).
///
/// Each is a PyTorch module: `q_proj` stands for the tensor `q_proj.weight`, and for `q_proj.bias`
/// if there is one. A name that ends in `_` takes no dot.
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

    /// Puts `parent` and a dot before every name.
    pub fn within(self, parent: &str) -> Self {
        Self { prefix: format!("{parent}.{}", self.prefix), ..self }
    }

    pub(super) fn norm_modules(&self) -> Option<[String; 2]> {
        Some(self.norms.as_ref()?.each_ref().map(|name| format!("{}{name}", self.prefix)))
    }

    pub(crate) fn module(&self, projection: Projection) -> Option<String> {
        let (_, name) = self.modules.iter().find(|(known, _)| *known == projection)?;
        Some(format!("{}{name}", self.prefix))
    }
}
