//! Checks a layer's call against the layer and its cache.

use super::call::Operands;
use super::projections::Projections;
use super::{CacheUse, GlobalForm, Layer};
use crate::error::{Error, Result};
use crate::ops::{KvCache, Pool};
use crate::runtime::View;
use crate::spec::{Input, PADDED_LENGTHS};
use crate::tensor::{Extent, Layout, check_floats, check_shape};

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
pub(super) fn check_queries(
    layer: &Layer,
    operands: &Operands<View>,
    cache: Option<&KvCache>,
) -> Result<()> {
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
    if operands.batch.filled().is_padded() && (cache.is_some() || operands.memory.is_some()) {
        let found = if cache.is_some() { "a cache" } else { "a memory" };
        return Err(Error::presence(PADDED_LENGTHS, "self-attention with no cache", found));
    }
    cache.map_or(Ok(()), |cache| check_cache(layer, cache, batch))
}

/// In self-attention, each token's query must stand where its key is appended.
pub(super) fn check_query_offset(
    layer: &Layer,
    rows: usize,
    cache: &KvCache,
    counts: &[usize],
) -> Result<()> {
    let Some(offset) = layer.attention.query_offset else { return Ok(()) };
    let (before, lengths) = (cache.lengths(), cache.lengths_after(rows, counts)?);
    for (item, own) in Projections::last_positions(&lengths, rows as u64).into_iter().enumerate() {
        // The output of an item that takes no rows has no meaning.
        if own != offset && lengths[item] > before[item] {
            let expected = format!("none, or {own}, where item {item} appends these tokens' keys");
            return Err(Error::value("query_offset", expected, offset));
        }
    }
    Ok(())
}

pub(super) fn check_tokens(name: &str, tokens: &Layout, batch: usize, width: usize) -> Result<()> {
    check_floats(name, tokens, &[batch, tokens.dims()[2], width])
}

pub(super) fn check_cache(layer: &Layer, cache: &KvCache, batch: usize) -> Result<()> {
    if layer.global_form == GlobalForm::Separate {
        let expected = "none, since separate global projections need keys and values of their own";
        return Err(Error::presence("the cache", expected, "one"));
    }
    check_pool(layer, cache.pool(), batch.max(1))
}

pub(super) fn check_pool(layer: &Layer, pool: &Pool, entries: usize) -> Result<()> {
    let expected = layer.cache_shape(entries, pool.keys.layout().dims()[2]).layouts()?;
    let stored = [("the cache's keys", &pool.keys), ("the cache's values", &pool.values)];
    stored.into_iter().zip(expected).try_for_each(|((name, stored), expected)| {
        check_shape(name, stored.layout().shape(), &expected.dims().map(Extent::Exactly))
    })
}
