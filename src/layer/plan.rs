//! A layer with its weights and its compiled shaders.

use std::sync::Arc;

use super::call::Operands;
use super::projections::Projections;
use super::{CacheUse, GlobalForm, Layer, LayerCall, LayerWeights};
use crate::error::{Error, Result};
use crate::ops::{Context, KvCache, Plan, Reuse};
use crate::runtime::{Commands, Scratch, View, check_buffers, check_in_place};
use crate::spec::{Input, PADDED_LENGTHS};
use crate::tensor::{Layout, check_floats};

#[derive(Debug)]
pub(crate) struct LayerPlan {
    pub(crate) projections: Projections,
    pub(crate) attention: Arc<Plan>,
}

impl LayerPlan {
    pub(crate) fn new<T: AsRef<Layout>>(
        context: &Context,
        layer: &Layer,
        weights: &LayerWeights,
        call: &LayerCall<'_, T>,
    ) -> Result<Self> {
        layer.check()?;
        let weights = weights.checked(layer)?;
        // Planning looks only at layouts, so these need no memory.
        let unbound = |layout: Layout| View::scratch(Scratch::UNBOUND, layout);
        let mut operands = call.operands.map(|tensor| unbound(*tensor.as_ref()));
        if let (CacheUse::Read(cache), None) = (&call.cache, &operands.memory) {
            let input = operands.input.layout();
            let shape = [input.dims()[1], cache.shape.capacity, layer.memory_width];
            operands.memory = Some(unbound(Layout::new(input.element(), shape)));
        }
        check_shapes(layer, &operands, call.cache.get())?;
        // A layer with a cache serves prompts and single tokens, whichever it was planned for.
        let most_rows = call.cache.get().map_or(0, |cache| cache.shape.capacity);
        let projections = Projections::compile(context, layer, weights, &operands, most_rows)?;
        let (mut inputs, outputs) = projections.attention_operands(&operands, call.cache.get())?;
        if let Some(cache) = call.cache.get() {
            // What a ring holds now need not suit the planned number of queries.
            inputs = inputs.key_lengths(cache.lengths.iter().map(|_| 0));
        }
        let attention = Plan::new(context, &layer.attention, &inputs, &outputs, Reuse::OnCaches)?;
        Ok(Self { attention: Arc::new(attention), projections })
    }

    pub(crate) fn append(&self, memory: &View, cache: &mut KvCache) -> Result<Commands> {
        let layer = &self.projections.layer;
        check_tokens("memory", memory.layout(), cache.shape.batch, layer.memory_width)?;
        check_cache(layer, cache, cache.shape.batch)?;
        self.projections.append(memory, cache, None)
    }

    /// Hands the commands to `finish`. If either fails, a cache is as it was.
    pub(crate) fn record_then<R>(
        &self,
        mut call: LayerCall<'_, View>,
        finish: impl FnOnce(Commands) -> Result<R>,
    ) -> Result<R> {
        let before = call.cache.get().map(|cache| cache.lengths.clone());
        let outcome = self.record(&call.operands, &mut call.cache).and_then(finish);
        if let (Err(_), CacheUse::Append(cache, _), Some(before)) = (&outcome, call.cache, before) {
            cache.lengths = before;
        }
        outcome
    }

    fn record(&self, operands: &Operands<View>, cache: &mut CacheUse<'_>) -> Result<Commands> {
        let Self { projections, attention } = self;
        let (input, (_, source)) = (&operands.input, operands.source());
        match (&*cache, &operands.memory) {
            (CacheUse::Read(_), Some(_)) => {
                return Err(Error::presence(
                    "memory",
                    "none, in a call that only reads a cache",
                    "one",
                ));
            }
            (CacheUse::Read(cache), None) => {
                check_queries(&projections.layer, operands, Some(cache))?
            }
            _ => check_shapes(&projections.layer, operands, cache.get())?,
        }
        if let (CacheUse::Append(cache, counts), None) = (&*cache, &operands.memory) {
            check_query_offset(&projections.layer, input.layout().dims()[2], cache, *counts)?;
        }
        self.check_buffers(operands, cache.get())?;
        let keys = match cache {
            CacheUse::None => projections.keys_and_values(source, &[0])?,
            CacheUse::Read(_) => Commands::new(&projections.runtime),
            CacheUse::Append(cache, counts) => projections.append(source, cache, *counts)?,
        };
        let positions = projections.query_positions(operands, cache.get());
        let (inputs, outputs) = projections.attention_operands(operands, cache.get())?;
        Ok(keys
            .then(projections.queries(input, &positions)?)
            .then(attention.commands(&inputs, &outputs)?)
            .then(projections.project_out(input, &operands.output)?))
    }

    /// Each operation checks its own tensors. This finds outputs that overlap what another uses.
    fn check_buffers(&self, operands: &Operands<View>, cache: Option<&KvCache>) -> Result<()> {
        let mut outputs = vec![("output", &operands.output)];
        outputs.extend(operands.weights.iter().map(|weights| ("weights", weights)));
        check_in_place(&[("input", &operands.input), operands.source()], &outputs)?;
        let mut kept: Vec<_> =
            operands.extras.iter().map(|(input, tensor)| (input.name(), tensor)).collect();
        kept.extend(self.projections.linears.iter().flat_map(|linear| linear.weights.named()));
        kept.extend(
            cache
                .iter()
                .flat_map(|cache| [("the cache", &cache.keys), ("the cache", &cache.values)]),
        );
        check_buffers(&kept, &outputs)
    }
}

pub(super) fn check_shapes(
    layer: &Layer,
    operands: &Operands<View>,
    cache: Option<&KvCache>,
) -> Result<()> {
    check_queries(layer, operands, cache)?;
    let (name, source) = operands.source();
    if operands.memory.is_none() && layer.memory_width != layer.width {
        return Err(Error::presence(
            "memory",
            format!("one of width {}", layer.memory_width),
            "none",
        ));
    }
    check_tokens(name, source.layout(), operands.input.layout().dims()[1], layer.memory_width)
}

/// Checks all but the source of keys and values.
fn check_queries(layer: &Layer, operands: &Operands<View>, cache: Option<&KvCache>) -> Result<()> {
    let input = operands.input.layout();
    let batch = input.dims()[1];
    check_tokens("input", input, batch, layer.width)?;
    check_floats("output", operands.output.layout(), input.shape())?;
    use Input::{K, KGlobal, Q, QGlobal, V, VGlobal};
    let mut roles = operands.extras.iter().map(|&(input, _)| input);
    if let Some(own) = roles.find(|input| [Q, K, V, QGlobal, KGlobal, VGlobal].contains(input)) {
        return Err(Error::presence(own, "none, since the layer projects its own", "one"));
    }
    if operands.padded_lengths.is_some() && (cache.is_some() || operands.memory.is_some()) {
        let found = if cache.is_some() { "a cache" } else { "a memory" };
        return Err(Error::presence(PADDED_LENGTHS, "self-attention with no cache", found));
    }
    cache.map_or(Ok(()), |cache| check_cache(layer, cache, batch))
}

/// In self-attention, each token's query must stand where its key is appended.
fn check_query_offset(
    layer: &Layer,
    rows: usize,
    cache: &KvCache,
    counts: Option<&[usize]>,
) -> Result<()> {
    let Some(offset) = layer.attention.query_offset else { return Ok(()) };
    let lengths = cache.lengths_after(rows, counts.unwrap_or(&[rows]))?;
    for (item, own) in Projections::last_positions(&lengths, rows as u64).into_iter().enumerate() {
        // The output of an item that takes no rows has no meaning.
        if own != offset && lengths[item] > cache.lengths[item] {
            let expected = format!("none, or {own}, where item {item} appends these tokens' keys");
            return Err(Error::value("query_offset", expected, offset));
        }
    }
    Ok(())
}

fn check_tokens(name: &str, tokens: &Layout, batch: usize, width: usize) -> Result<()> {
    check_floats(name, tokens, &[batch, tokens.dims()[2], width])
}

fn check_cache(layer: &Layer, cache: &KvCache, batch: usize) -> Result<()> {
    if layer.global_form == GlobalForm::Separate {
        let expected = "none, since separate global projections need keys and values of their own";
        return Err(Error::presence("the cache", expected, "one"));
    }
    let [keys, values] = layer.cache_shape(batch.max(1), cache.shape.capacity).layouts()?;
    check_floats("the cache's keys", cache.keys.layout(), keys.shape())?;
    check_floats("the cache's values", cache.values.layout(), values.shape())
}
