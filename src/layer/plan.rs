//! A layer with its weights and its compiled shaders.

use std::sync::Arc;

use super::Projection::Query;
use super::call::Operands;
use super::projections::Projections;
use super::step::Step;
use super::weights::NORMS;
use super::{CacheUse, GlobalForm, Layer, LayerCall, LayerWeights, paged};
use crate::error::{Error, Result};
use crate::kernels::LaterRows;
use crate::ops::{Context, KvCache, Plan, Pool, Reuse};
use crate::runtime::{Commands, Scratch, View, check_buffers, check_in_place};
use crate::spec::{Input, Inputs, PADDED_LENGTHS};
use crate::tensor::{Extent, Layout, check_floats, check_shape};

#[derive(Debug)]
pub(crate) struct LayerPlan {
    pub(crate) projections: Projections,
    pub(crate) attention: Arc<Plan>,
    /// For self-attention that appends to a cache, with no global projection.
    pub(super) step: Option<Step>,
}

impl LayerPlan {
    pub(crate) fn new<T: AsRef<Layout>>(
        context: &Context,
        layer: &Layer,
        weights: &LayerWeights,
        call: &LayerCall<'_, T>,
    ) -> Result<Self> {
        layer.check()?;
        weights.checked(layer)?;
        // Planning looks only at layouts, so these need no memory.
        let unbound = |layout: Layout| View::scratch(Scratch::UNBOUND, layout);
        let mut operands = call.operands.map(|tensor| unbound(*tensor.as_ref()));
        if let (CacheUse::Read(cache), None) = (&call.cache, &operands.memory) {
            let input = operands.input.layout();
            let shape = [input.dims()[1], cache.shape.capacity, layer.memory_width];
            operands.memory = Some(unbound(Layout::new(input.element(), shape)));
        }
        check_positions(layer, &operands, &call.cache)?;
        let cache = match &call.cache {
            CacheUse::Paged(cache, index) => {
                paged::check_call(layer, &operands, cache, *index)?;
                Some((cache.shape, cache.pool(*index)?))
            }
            other => {
                check_shapes(layer, &operands, other.flat())?;
                other.flat().map(|cache| (cache.shape, &cache.pool))
            }
        };
        // A layer with a cache serves prompts and single tokens, whichever it was planned for.
        let later =
            cache.map(|(shape, _)| LaterRows { items: shape.batch, length: shape.capacity });
        let projections =
            Projections::compile(context, layer, weights, &operands, later.unwrap_or_default())?;
        let q = projections.heads(Query, &operands.input)?;
        let cached = match &call.cache {
            CacheUse::Paged(cache, index) => Some(cache.planned_inputs(*index, &q)?),
            // What a ring holds now need not suit the planned number of queries.
            other => {
                other.flat().map(|cache| cache.inputs(&q).key_lengths(vec![0; cache.shape.batch]))
            }
        };
        let (inputs, outputs) = projections.attention_operands(&operands, cached)?;
        let attention = Plan::new(context, &layer.attention, &inputs, &outputs, Reuse::OnCaches)?;
        let step = cache
            .filter(|_| operands.memory.is_none() && layer.global_form == GlobalForm::Shared)
            .map(|(shape, pool)| {
                Step::new(context, &projections, &operands.input, pool, shape.batch)
            });
        Ok(Self { attention: Arc::new(attention), step: step.transpose()?, projections })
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
        LayerCall { operands, mut cache }: LayerCall<'_, View>,
        finish: impl FnOnce(Commands) -> Result<R>,
    ) -> Result<R> {
        check_positions(&self.projections.layer, &operands, &cache)?;
        if let CacheUse::Paged(cache, index) = cache {
            let outcome = self.record_paged(&operands, cache, index).and_then(finish);
            return outcome.inspect(|_| cache.mark_appended(index));
        }
        let before = cache.flat().map(|cache| cache.lengths.clone());
        let outcome = self.record(&operands, &mut cache).and_then(finish);
        if let (Err(_), CacheUse::Append(cache, _), Some(before)) = (&outcome, cache, before) {
            cache.lengths = before;
        }
        outcome
    }

    fn record(&self, operands: &Operands<View>, cache: &mut CacheUse<'_>) -> Result<Commands> {
        let projections = &self.projections;
        let (input, (_, source)) = (&operands.input, operands.source());
        match (&*cache, &operands.memory) {
            (CacheUse::Read(_), Some(_)) => {
                let expected = "none, in a call that only reads a cache";
                return Err(Error::presence("memory", expected, "one"));
            }
            (CacheUse::Read(cache), None) => {
                check_queries(&projections.layer, operands, Some(cache))?
            }
            _ => check_shapes(&projections.layer, operands, cache.flat())?,
        }
        let rows = input.layout().dims()[2];
        if let (CacheUse::Append(cache, counts), None) = (&*cache, &operands.memory) {
            check_query_offset(&projections.layer, rows, cache, *counts)?;
        }
        self.check_buffers(operands, cache.flat().map(|cache| &cache.pool))?;
        let step = self.step.as_ref().filter(|_| rows == 1 && operands.memory.is_none());
        let heads = match (&mut *cache, step) {
            (CacheUse::Append(cache, counts), Some(step)) if step.serves(&cache.pool) => cache
                .grow(rows, counts.unwrap_or(&[rows]), |cache, place| {
                    step.commands(projections, input, &cache.pool, true, place)
                })?,
            (cache, _) => {
                let keys = match cache {
                    CacheUse::Append(cache, counts) => {
                        projections.append(source, cache, *counts)?
                    }
                    CacheUse::Read(_) => Commands::new(&projections.runtime),
                    _ => projections.keys_and_values(source, &[0])?,
                };
                let positions = projections.query_positions(operands, cache.flat());
                keys.then(projections.queries(input, &positions)?)
            }
        };
        let q = projections.heads(Query, input)?;
        Ok(heads.then(self.attend(operands, cache.flat().map(|cache| cache.inputs(&q)))?))
    }

    /// From the heads to the layer's output.
    pub(super) fn attend(
        &self,
        operands: &Operands<View>,
        cached: Option<Inputs<View>>,
    ) -> Result<Commands> {
        let (inputs, outputs) = self.projections.attention_operands(operands, cached)?;
        let attention = self.attention.commands(&inputs, &outputs)?;
        Ok(attention.then(self.projections.project_out(&operands.input, &operands.output)?))
    }

    /// Each operation checks its own tensors. This finds outputs that overlap what another uses.
    pub(super) fn check_buffers(
        &self,
        operands: &Operands<View>,
        pool: Option<&Pool>,
    ) -> Result<()> {
        let Projections { linears, norms, .. } = &self.projections;
        let mut outputs = vec![("output", &operands.output)];
        outputs.extend(operands.weights.iter().map(|weights| ("weights", weights)));
        check_in_place(&[("input", &operands.input), operands.source()], &outputs)?;
        let mut kept: Vec<_> =
            operands.extras.iter().map(|(input, tensor)| (input.name(), tensor)).collect();
        kept.extend(linears.iter().flat_map(|linear| linear.weights.named()));
        kept.extend(NORMS.into_iter().zip(norms.iter().map(|norm| &norm.weight)));
        kept.extend(pool.into_iter().flat_map(Pool::named));
        check_buffers(&kept, &outputs)
    }
}

pub(super) fn check_positions(
    layer: &Layer,
    operands: &Operands<View>,
    cache: &CacheUse<'_>,
) -> Result<()> {
    if operands.positions.is_some()
        && !(matches!(cache, CacheUse::Paged(..)) && layer.rotary.is_some())
    {
        return Err(Error::presence(
            "positions",
            "a paged cache and a rotation to use them (no position scheme can serve a tree of drafts)",
            "none",
        ));
    }
    Ok(())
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
    let is_own = |input: &Input| {
        [Q, K, V, QGlobal, KGlobal, VGlobal].contains(input) || Input::STORAGE.contains(input)
    };
    if let Some(own) = roles.find(is_own) {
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
    check_pool(layer, &cache.pool, batch.max(1))
}

pub(super) fn check_pool(layer: &Layer, pool: &Pool, entries: usize) -> Result<()> {
    let expected = layer.cache_shape(entries, pool.keys.layout().dims()[2]).layouts()?;
    let stored = [("the cache's keys", &pool.keys), ("the cache's values", &pool.values)];
    stored.into_iter().zip(expected).try_for_each(|((name, stored), expected)| {
        check_shape(name, stored.layout().shape(), &expected.dims().map(Extent::Exactly))
    })
}
