//! Checks a layer's call against the layer and its cache.

use super::call::Operands;
use super::projections::Projections;
use super::{CacheUse, GlobalForm, Layer, Projection};
use crate::error::{Error, Result};
use crate::ops::{Angles, KvCache, Pool};
use crate::runtime::View;
use crate::spec::{GLOBAL_MASK, Input, KEY_STARTS, PADDED_LENGTHS, QUERY_STARTS};
use crate::tensor::{Extent, Layout, check_floats, check_shape, with_columns};

/// Checks which parts a call has, against a layer that has projections or none.
pub(super) fn check_parts(
    layer: &Layer,
    has_projections: bool,
    operands: &Operands<View>,
    cache: &CacheUse<'_>,
) -> Result<()> {
    let is_cross = operands.memory.is_some() || matches!(cache, CacheUse::Read(..));
    if has_projections == operands.projected.is_some() {
        let [expected, found] = ["LayerWeights::without_projections", "weights with projections"];
        return Err(match has_projections {
            true => Error::presence("LayerCall::projected", expected, found),
            false => {
                Error::presence("the call", "LayerCall::projected, for these weights", "another")
            }
        });
    }
    if operands.projected.is_some() && is_cross {
        return Err(Error::presence(
            "keys",
            "none beside a memory or a cache that is read",
            "some",
        ));
    }
    if operands.batch.filled().key_starts().is_some() && !matches!(cache, CacheUse::None) {
        return Err(Error::presence(KEY_STARTS, "none beside a cache", "some"));
    }
    let Some(positions) = &operands.positions else { return Ok(()) };
    match &layer.rotary {
        Some(_) if operands.has_drafts && matches!(cache, CacheUse::Paged(..)) => Ok(()),
        _ if operands.has_drafts => Err(Error::presence(
            "positions",
            "a paged cache and a rotation to use them (no position scheme can serve a tree of drafts)",
            "none",
        )),
        None => Err(Error::presence("positions", "a rotation to use them", "none")),
        Some(_) if operands.memory.is_some() => {
            Err(Error::presence("positions", "none beside a memory", "some"))
        }
        Some(rotary) => [&operands.input, operands.source().1].into_iter().try_for_each(|tokens| {
            let [_, items, rows, _] = tokens.layout().dims();
            Angles::check(positions, [rotary.axis_count(), items, rows])
        }),
    }
}

pub(super) fn check_shapes(
    layer: &Layer,
    operands: &Operands<View>,
    cache: Option<&KvCache>,
) -> Result<()> {
    check_queries(layer, operands, cache)?;
    let ((name, source), [_, batch, rows, _]) = (operands.source(), operands.input.layout().dims());
    check_sequences(operands)?;
    if let Some([keys, values]) = &operands.projected {
        // A cache takes one key for each query.
        let length = if cache.is_some() { rows } else { keys.layout().dims()[2] };
        let shape = |projection| [batch, length, layer.weight_shape(projection)[0]];
        check_floats("keys", keys.layout(), &shape(Projection::Key))?;
        return check_floats("values", values.layout(), &shape(Projection::Value));
    }
    if operands.memory.is_none() && layer.memory_width != layer.width {
        return Err(Error::presence(
            "memory",
            format!("one of width {}", layer.memory_width),
            "none",
        ));
    }
    check_tokens(name, source.layout(), batch, layer.memory_width)
}

/// The rows' positions are found from the starts, before attention checks its own call.
fn check_sequences(operands: &Operands<View>) -> Result<()> {
    let (batch, [_, items, rows, _]) = (&operands.batch, operands.input.layout().dims());
    let keys = operands.source().1.layout().dims()[2];
    if batch.lengths.packed_items(rows, keys)?.is_none() {
        return Ok(());
    }
    if items != 1 {
        return Err(Error::shape(
            "input",
            "a batch axis of 1, with the sequences end to end",
            items,
        ));
    }
    let is_self = operands.memory.is_none() && operands.projected.is_none();
    if is_self && batch.lengths.query_starts.as_deref() != batch.filled().key_starts() {
        let expected = format!("the same as {QUERY_STARTS}, in self-attention");
        return Err(Error::value(KEY_STARTS, expected, "others"));
    }
    let mask = batch.global_mask.iter();
    mask.map(|mask| mask.shape())
        .try_for_each(|shape| check_shape(GLOBAL_MASK, shape, &[1, keys].map(Extent::Exactly)))
}

/// Checks all but the source of keys and values.
pub(super) fn check_queries(
    layer: &Layer,
    operands: &Operands<View>,
    cache: Option<&KvCache>,
) -> Result<()> {
    check_own_tensors(layer, operands, cache.is_some())?;
    cache.map_or(Ok(()), |cache| check_cache(layer, cache, operands.input.layout().dims()[1]))
}

/// Checks the input, the output, the extra inputs and the kind of lengths.
fn check_own_tensors(layer: &Layer, operands: &Operands<View>, has_cache: bool) -> Result<()> {
    let input = operands.input.layout();
    let batch = input.dims()[1];
    if operands.projected.is_some() {
        check_tokens("queries", input, batch, layer.weight_shape(Projection::Query)[0])?;
        let attended = with_columns(input, layer.weight_shape(Projection::Output)[1]);
        check_floats("output", operands.output.layout(), &attended)?;
    } else {
        check_tokens("input", input, batch, layer.width)?;
        check_floats("output", operands.output.layout(), input.shape())?;
    }
    use Input::{K, KGlobal, Q, QGlobal, V, VGlobal};
    let mut roles = operands.extras.iter().map(|&(input, _)| input);
    let is_own = |input: &Input| {
        [Q, K, V, QGlobal, KGlobal, VGlobal].contains(input) || Input::STORAGE.contains(input)
    };
    if let Some(own) = roles.find(is_own) {
        return Err(Error::presence(own, "none, since the layer projects its own", "one"));
    }
    if operands.batch.filled().is_padded() && (has_cache || operands.memory.is_some()) {
        let found = if has_cache { "a cache" } else { "a memory" };
        return Err(Error::presence(PADDED_LENGTHS, "self-attention with no cache", found));
    }
    Ok(())
}

/// For a call whose items each name the one of the cache that they read.
pub(super) fn check_reading_items(
    layer: &Layer,
    operands: &Operands<View>,
    cache: &KvCache,
) -> Result<()> {
    check_own_tensors(layer, operands, true)?;
    check_cache(layer, cache, cache.shape().batch)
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
    if pool.latent.is_some() {
        let expected = "one with values of its own, since a layer projects those";
        return Err(Error::presence("the cache", expected, "a latent one"));
    }
    let expected = layer.cache_shape(entries, pool.keys.layout().dims()[2]).layouts()?;
    let stored = [("the cache's keys", &pool.keys), ("the cache's values", &pool.values)];
    stored.into_iter().zip(expected).try_for_each(|((name, stored), expected)| {
        check_shape(name, stored.layout().shape(), &expected.dims().map(Extent::Exactly))
    })
}
