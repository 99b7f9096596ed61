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
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct WeightNames {
    prefix: String,
    modules: Vec<(Projection, String)>,
    /// Whether the query's module also holds the key's rows and then the value's.
    pub(crate) is_packed: bool,
}

impl WeightNames {
    /// A module for each projection.
    pub fn new(query: &str, key: &str, value: &str, output: &str) -> Self {
        let modules =
            Projection::ALL.into_iter().zip([query, key, value, output].map(String::from));
        Self { prefix: String::new(), modules: modules.collect(), is_packed: false }
    }

    /// One module whose rows are those of the query, the key and the value, in that order.
    pub fn packed(query_key_value: &str, output: &str) -> Self {
        let all = query_key_value;
        Self { is_packed: true, ..Self::new(all, all, all, output) }
    }

    /// Adds Longformer's global projections.
    pub fn global(mut self, query: &str, key: &str, value: &str) -> Self {
        self.modules.retain(|(projection, _)| !projection.is_global());
        self.modules
            .extend(Projection::GLOBAL.into_iter().zip([query, key, value].map(String::from)));
        self
    }

    /// Puts `parent` and a dot before every name.
    pub fn within(self, parent: &str) -> Self {
        Self { prefix: format!("{parent}.{}", self.prefix), ..self }
    }

    pub(crate) fn module(&self, projection: Projection) -> Option<String> {
        let (_, name) = self.modules.iter().find(|(known, _)| *known == projection)?;
        Some(format!("{}{name}", self.prefix))
    }
}
