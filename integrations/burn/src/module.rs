//! A module to use in place of burn's multi-head attention.

use std::sync::Arc;

use burn::module::{Module, Param};
use burn::nn::{self, Dropout, Linear};
use burn::tensor::{Bool, FloatDType, Tensor};
use wgpu_attention::ndarray::Array2;
use wgpu_attention::{Attention, Error, Input, Inputs, Mismatch, Pattern, Position, Result};

use crate::{Operand, attend, seed};

/// burn's multi-head attention with a position scheme and a pattern, and no stored weights of pairs.
///
/// Make it `from` burn's module, whose projections, dropout and quiet softmax it takes over. A query
/// whose keys are all masked attends to nothing, where burn's takes the mean of the values.
#[derive(Module, Debug)]
pub struct MultiHeadAttention {
    /// Projects the queries.
    pub query: Linear,
    /// Projects the keys.
    pub key: Linear,
    /// Projects the values.
    pub value: Linear,
    /// Projects the joined heads.
    pub output: Linear,
    /// Drops attention weights in training.
    pub dropout: Dropout,
    /// Each has leading axes of 1, up to four axes, so that one field holds any scheme's tables.
    tables: Vec<Param<Tensor<4>>>,
    /// Each table's role, and the number of axes that it came with.
    #[module(skip)]
    roles: Vec<(Input, usize)>,
    #[module(skip)]
    attention: Attention,
    n_heads: usize,
    quiet_softmax: bool,
}

impl From<nn::attention::MultiHeadAttention> for MultiHeadAttention {
    fn from(module: nn::attention::MultiHeadAttention) -> Self {
        Self {
            query: module.query,
            key: module.key,
            value: module.value,
            output: module.output,
            dropout: module.dropout,
            tables: Vec::new(),
            roles: Vec::new(),
            attention: Attention::new(),
            n_heads: module.n_heads,
            quiet_softmax: module.quiet_softmax,
        }
    }
}

impl MultiHeadAttention {
    /// Sets the position scheme. Give its tables to [`learning`](Self::learning) or [`MhaInput::with`].
    #[must_use]
    pub fn position(self, position: Position) -> Self {
        Self { attention: self.attention.position(position), ..self }
    }

    /// Sets which keys each query sees.
    #[must_use]
    pub fn pattern(self, pattern: Pattern) -> Self {
        Self { attention: self.attention.pattern(pattern), ..self }
    }

    /// Hides the keys after each query's position.
    #[must_use]
    pub fn causal(self, causal: bool) -> Self {
        Self { attention: self.attention.causal(causal), ..self }
    }

    /// Multiplies `q·k` by this in place of `1 / sqrt(head size)`.
    #[must_use]
    pub fn scale(self, scale: f32) -> Self {
        Self { attention: self.attention.scale(scale), ..self }
    }

    /// Adds a parameter, such as a position table, that starts at `initial`.
    #[must_use]
    pub fn learning<const D: usize>(mut self, role: Input, initial: Tensor<D>) -> Self {
        const { assert!(D <= 4, "a table has at most four axes") };
        self.tables.push(Param::from_tensor(initial.unsqueeze().detach()));
        self.roles.push((role, D));
        self
    }

    /// The parameter that was added in a role, with leading axes of 1.
    pub fn table(&self, role: Input) -> Option<&Param<Tensor<4>>> {
        self.roles.iter().position(|&(known, _)| known == role).map(|index| &self.tables[index])
    }

    /// Takes and returns `[batch, tokens, d_model]`, as burn's module does.
    pub fn forward(&self, input: MhaInput) -> Result<MhaOutput> {
        let [batch, queries, _] = input.query.dims();
        let device = input.query.device();
        let is_dropping = self.dropout.training.is_enabled() && device.is_autodiff();
        let rate = if is_dropping { self.dropout.prob as f32 } else { 0.0 };

        let q = self.heads("query", &self.query, input.query)?;
        let k = self.heads("key", &self.key, input.key)?;
        let v = self.heads("value", &self.value, input.value)?;
        let mut inputs =
            input.global_mask.into_iter().fold(Inputs::new(q, k, v), Inputs::global_mask);
        if rate > 0.0 {
            inputs =
                inputs.dropout_seed(input.dropout_seed.map_or_else(|| seed::draw(&device), Ok)?);
        }

        let tables = self.roles.iter().zip(&self.tables);
        let tables = tables.map(|(&(role, axes), table)| (role, last_axes(table.val(), axes)));
        // A sink of 0 adds 1 to the softmax's denominator.
        let sinks = self.quiet_softmax.then(|| Tensor::<1>::zeros([self.n_heads], &device));
        let extras = tables.chain(sinks.map(|sinks| (Input::Sinks, sinks.into())));
        for (role, tensor) in extras.chain(input.extras) {
            if inputs.get(role).is_some() {
                return Err(Error::Presence(Mismatch::new(role, "one tensor in this role", "two")));
            }
            inputs = inputs.with(role, tensor);
        }

        let attended = attend(&self.attention.clone().dropout(rate), &inputs)?;
        let [_, heads, _, size] = attended.dims();
        let joined = attended.swap_dims(1, 2).reshape([batch, queries, heads * size]);
        Ok(MhaOutput { context: self.output.forward(joined) })
    }

    /// `[batch, heads, tokens, head size]`, as a view of the projection.
    fn heads(&self, name: &str, projection: &Linear, tokens: Tensor<3>) -> Result<Tensor<4>> {
        let weight = projection.weight.val();
        let ([batch, length, width], [inputs, outputs]) = (tokens.dims(), weight.dims());
        if width != inputs || batch * length == 0 {
            let expected = format!("[batch, tokens, {inputs}], with at least one token");
            return Err(Error::Shape(Mismatch::new(
                name,
                expected,
                format!("{:?}", tokens.dims()),
            )));
        }
        if tokens.dtype() != weight.dtype() {
            let expected = format!("that of the weights, {}", weight.dtype().name());
            return Err(Error::Element(Mismatch::new(name, expected, tokens.dtype().name())));
        }
        if tokens.device() != weight.device() {
            let expected = format!("a tensor on the module's device, {:?}", weight.device());
            return Err(Error::Value(Mismatch::new(
                name,
                expected,
                format!("{:?}", tokens.device()),
            )));
        }
        if outputs.checked_rem(self.n_heads) != Some(0) {
            let expected = format!("a divisor of d_model, {outputs}");
            return Err(Error::Value(Mismatch::new("n_heads", expected, self.n_heads)));
        }
        let split = [batch, length, self.n_heads, outputs / self.n_heads];
        Ok(projection.forward(tokens).reshape(split).swap_dims(1, 2))
    }
}

fn last_axes(table: Tensor<4>, axes: usize) -> Operand {
    let [_, heads, rows, columns] = table.dims();
    match axes {
        1 => table.reshape([columns]).into(),
        2 => table.reshape([rows, columns]).into(),
        3 => table.reshape([heads, rows, columns]).into(),
        _ => table.into(),
    }
}

/// The tensors of one call. It mirrors burn's `MhaInput`, whose fields only burn can read.
#[derive(Clone, Debug)]
#[must_use]
pub struct MhaInput {
    query: Tensor<3>,
    key: Tensor<3>,
    value: Tensor<3>,
    extras: Vec<(Input, Operand)>,
    global_mask: Option<Arc<Array2<bool>>>,
    dropout_seed: Option<u64>,
}

impl MhaInput {
    /// Each is `[batch, tokens, d_model]`.
    pub fn new(query: Tensor<3>, key: Tensor<3>, value: Tensor<3>) -> Self {
        Self { query, key, value, extras: Vec::new(), global_mask: None, dropout_seed: None }
    }

    /// One tensor as the queries, the keys and the values.
    pub fn self_attn(tensor: Tensor<3>) -> Self {
        Self::new(tensor.clone(), tensor.clone(), tensor)
    }

    /// `[batch, keys]`, true for padding.
    pub fn mask_pad(self, mask: Tensor<2, Bool>) -> Self {
        self.with(Input::KeyMask, mask.bool_not().float())
    }

    /// `[batch, queries, keys]`, true for the pairs to hide. Hidden pairs still take time, so prefer
    /// the module's [`pattern`](MultiHeadAttention::pattern) and [`causal`](MultiHeadAttention::causal).
    pub fn mask_attn(self, mask: Tensor<3, Bool>) -> Self {
        // In f16 the lowest number would not hide a pair.
        let bias = mask.float().cast(FloatDType::F32).mul_scalar(f32::MIN);
        self.with(Input::Bias, bias.unsqueeze_dim::<4>(1))
    }

    /// Marks the tokens of [`Pattern::global_mask`], `[batch or 1, keys]`.
    pub fn global_mask(self, mask: impl Into<Arc<Array2<bool>>>) -> Self {
        Self { global_mask: Some(mask.into()), ..self }
    }

    /// Adds a tensor that the module does not own, such as a table that several layers share.
    pub fn with(mut self, role: Input, tensor: impl Into<Operand>) -> Self {
        self.extras.push((role, tensor.into()));
        self
    }

    /// Chooses what dropout drops. Without it, a call that drops weights draws a seed from burn's
    /// generator, which `Device::seed` fixes, and waits for the device to get it.
    pub fn dropout_seed(self, seed: u64) -> Self {
        Self { dropout_seed: Some(seed), ..self }
    }
}

/// The result of one call. Unlike burn's, it has no attention weights, since none are stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MhaOutput {
    /// `[batch, queries, d_model]`.
    pub context: Tensor<3>,
}
