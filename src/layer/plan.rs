//! A layer with its weights and its compiled shaders.

use std::sync::Arc;

use super::Projection::Query;
use super::call::Operands;
use super::check::{
    check_cache, check_parts, check_queries, check_query_offset, check_reading_items, check_shapes,
    check_tokens,
};
use super::group::Group;
use super::projections::Projections;
use super::rows::Rows;
use super::weights::NORMS;
use super::{CacheUse, GlobalForm, Layer, LayerCall, LayerWeights, paged};
use crate::error::{Error, Result};
use crate::kernels::LaterRows;
use crate::ops::{Context, KvCache, LayerShare, Plan, Pool, Provenance};
use crate::runtime::{Commands, Scratch, View, check_buffers, check_in_place};
use crate::spec::{GLOBAL_MASK, Inputs};
use crate::tensor::Layout;

#[derive(Debug)]
pub(crate) struct LayerPlan {
    pub(crate) projections: Projections,
    pub(crate) attention: Arc<Plan>,
    /// For self-attention that appends to a cache.
    pub(super) cached: Option<Group>,
    pub(super) provenance: Provenance,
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
        let has_projections = !weights.projections.is_empty();
        check_parts(layer, has_projections, &operands, &call.cache)?;
        if let (CacheUse::Read(cache, _), None) = (&call.cache, &operands.memory) {
            let shape = [cache.shape().batch, cache.shape().capacity, layer.memory_width];
            operands.memory = Some(unbound(Layout::new(operands.input.layout().element(), shape)));
        }
        let cache = match &call.cache {
            CacheUse::Paged(cache, index) => {
                paged::check_call(layer, &operands, cache, *index)?;
                Some((cache.shape(), cache.pool(*index)?))
            }
            CacheUse::Read(cache, Some(_)) => {
                check_reading_items(layer, &operands, cache)?;
                let (name, memory) = operands.source();
                check_tokens(name, memory.layout(), cache.shape().batch, layer.memory_width)?;
                Some((cache.shape(), cache.pool()))
            }
            other => {
                check_shapes(layer, &operands, other.flat())?;
                other.flat().map(|cache| (cache.shape(), cache.pool()))
            }
        };
        // A layer with a cache serves prompts and single tokens, whichever it was planned for.
        let items = operands.input.layout().dims()[1];
        let later = cache
            .map(|(shape, _)| LaterRows { items: shape.batch.max(items), length: shape.capacity });
        let projections =
            Projections::compile(context, layer, weights, &operands, later.unwrap_or_default())?;
        let q = projections.heads(Query, &operands.input)?;
        let cached = match &call.cache {
            CacheUse::Paged(cache, index) => Some(cache.planned_inputs(*index, &q)?),
            CacheUse::Read(cache, Some(items)) => Some(cache.inputs_for(&q, items)?),
            other => other.flat().map(|cache| cache.planned_inputs(&q)),
        };
        let (inputs, outputs) = projections.attention_operands(&operands, cached)?;
        let attention = context.layer_plan(&layer.attention, &inputs, &outputs)?;
        let cached = cache.filter(|_| operands.memory.is_none()).map(|(shape, pool)| {
            Group::cached(context, &projections, &operands.input, pool, shape.batch)
        });
        let (cached, provenance) = (cached.transpose()?, weights.provenance(layer)?);
        Ok(Self { projections, attention, cached, provenance })
    }

    pub(crate) fn append(&self, memory: &View, cache: &mut KvCache) -> Result<Commands> {
        let (layer, items) = (&self.projections.layer, cache.shape().batch);
        let operands = LayerCall::new(memory.clone(), memory.clone()).operands;
        check_parts(layer, self.has_projections(), &operands, &CacheUse::None)?;
        check_tokens("memory", memory.layout(), items, layer.memory_width)?;
        check_cache(layer, cache, items)?;
        if layer.global_form == GlobalForm::Replacing && layer.attention.pattern.takes_global_mask()
        {
            let expected = "a call that brings one, and appends its memory";
            return Err(Error::presence(GLOBAL_MASK, expected, "LayerPlan::append"));
        }
        self.projections.append(&operands, cache, &[memory.layout().dims()[2]])
    }

    fn has_projections(&self) -> bool {
        !self.projections.linears.is_empty()
    }

    /// A call on the application's tensors, whose output may be what another call saved.
    pub(crate) fn forward(&self, call: LayerCall<'_, View>) -> Result<Commands> {
        let written = call.operands.written().map(|(_, view)| view.clone()).collect();
        Ok(self.projections.runtime.noting_writes(self.commands(call)?, written, None))
    }

    /// On an error, a cache is as it was.
    pub(super) fn commands(
        &self,
        LayerCall { operands, cache }: LayerCall<'_, View>,
    ) -> Result<Commands> {
        let (projections, operands) = (&self.projections, &operands);
        let layer = &projections.layer;
        check_parts(layer, self.has_projections(), operands, &cache)?;
        match cache {
            CacheUse::Paged(cache, index) => self.append_paged(operands, cache, index),
            CacheUse::Append(cache, counts) => self.append_flat(operands, cache, counts),
            CacheUse::Read(..) if operands.memory.is_some() => {
                Err(Error::presence("memory", "none, in a call that only reads a cache", "one"))
            }
            CacheUse::Read(cache, Some(items)) => {
                check_reading_items(layer, operands, cache)?;
                self.check_buffers(operands, Some(cache.pool()))?;
                let inputs =
                    cache.inputs_for(&projections.heads(Query, &operands.input)?, items)?;
                let lengths = cache.lengths();
                let lengths = Vec::from_iter(items.iter().map(|&item| lengths[item]));
                let queries = projections.queries(operands, Some(&lengths))?;
                Ok(queries.then(self.attend(operands, Some(inputs))?))
            }
            CacheUse::Read(cache, None) => {
                check_queries(layer, operands, Some(cache))?;
                self.check_buffers(operands, Some(cache.pool()))?;
                self.query(operands, Some(cache))
            }
            CacheUse::None => {
                check_shapes(layer, operands, None)?;
                self.check_buffers(operands, None)?;
                Ok(projections.keys_and_values(operands)?.then(self.query(operands, None)?))
            }
        }
    }

    fn append_flat(
        &self,
        operands: &Operands<View>,
        cache: &mut KvCache,
        counts: Option<&[usize]>,
    ) -> Result<Commands> {
        let (projections, (_, source)) = (&self.projections, operands.source());
        let rows = source.layout().dims()[2];
        let (all_rows, is_self) = ([rows], operands.memory.is_none());
        let counts = counts.unwrap_or(&all_rows);
        check_shapes(&projections.layer, operands, Some(cache))?;
        if is_self {
            check_query_offset(&projections.layer, rows, cache, counts)?;
        }
        self.check_buffers(operands, Some(cache.pool()))?;
        match self.cached.as_ref().filter(|group| is_self && group.fits(projections, source)) {
            Some(group) => cache.record(rows, counts, |cache, share| {
                let firsts = Projections::last_positions(&cache.lengths(), rows as u64);
                self.step(group, operands, firsts, share)
            }),
            None => {
                let keys = projections.append(operands, cache, counts)?;
                Ok(keys.then(self.query(operands, Some(cache))?))
            }
        }
    }

    /// The whole layer on new tokens.
    pub(super) fn step(
        &self,
        group: &Group,
        operands: &Operands<View>,
        firsts: Vec<i64>,
        share: LayerShare<'_>,
    ) -> Result<Commands> {
        let (projections, input, mut rows) =
            (&self.projections, &operands.input, Rows::at(operands, firsts));
        rows.cache = Some((share.pool, share.append));
        let [maps, store] = group.commands(projections, &rows)?;
        let rest = self.attend(operands, Some(share.inputs(&projections.heads(Query, input)?)))?;
        Ok(maps.then(share.copies).then(store).then(rest))
    }

    /// The rest of the layer, once its keys and values are there.
    fn query(&self, operands: &Operands<View>, cache: Option<&KvCache>) -> Result<Commands> {
        let q = self.projections.heads(Query, &operands.input)?;
        let queries = self.projections.queries(operands, cache.map(KvCache::lengths).as_deref())?;
        Ok(queries.then(self.attend(operands, cache.map(|cache| cache.inputs(&q)))?))
    }

    /// From the heads to the layer's output.
    fn attend(&self, operands: &Operands<View>, cached: Option<Inputs<View>>) -> Result<Commands> {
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
        let (mut kept, outputs) =
            (Vec::from_iter(operands.read()), Vec::from_iter(operands.written()));
        // The input and the memory come first, and have been read before the output is written.
        check_in_place(&Vec::from_iter(kept.drain(..2)), &outputs)?;
        kept.extend(linears.iter().flat_map(|linear| linear.weights.named()));
        kept.extend(NORMS.into_iter().zip(norms.iter().flatten()));
        kept.extend(pool.into_iter().flat_map(Pool::named));
        check_buffers(&kept, &outputs)
    }
}
