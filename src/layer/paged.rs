//! A layer on a ragged batch of a paged cache.

use super::Projection::Query;
use super::call::Operands;
use super::plan::{check_pool, check_shapes};
use super::{GlobalForm, Layer, LayerPlan, drafts};
use crate::error::{Error, Result};
use crate::ops::{LayerShare, PagedCache, Placement};
use crate::runtime::{Commands, View};

impl LayerPlan {
    pub(super) fn record_paged(
        &self,
        operands: &Operands<View>,
        cache: &PagedCache,
        index: usize,
    ) -> Result<Commands> {
        let (projections, input) = (&self.projections, &operands.input);
        check_call(&projections.layer, operands, cache, index)?;
        let LayerShare { pool, rows, copies } = cache.share(index)?;
        let Some(step) = &self.step else {
            return Err(Error::presence("the cache", "no paged one, as planned", "one"));
        };
        let tokens = input.layout().dims()[2];
        let positions = operands.positions.as_ref().map(|own| ("positions", own.len()));
        for (name, count) in [("input", tokens)].into_iter().chain(positions) {
            if count != rows.len() {
                let expected = format!("the {} tokens of the cache's batch", rows.len());
                return Err(Error::shape(name, expected, count));
            }
        }
        self.check_buffers(operands, Some(pool))?;
        let cached = cache.planned_inputs(index, &projections.heads(Query, input)?)?;
        if let Some(positions) = &operands.positions {
            let (inputs, _) = projections.attention_operands(operands, Some(cached.clone()))?;
            drafts::check(&projections.layer.attention, &inputs, rows, positions)?;
        }
        let is_decoding = cached.items.most_rows() <= Some(1);
        let place = |_, row: usize| match &operands.positions {
            Some(positions) => Placement { position: positions[row], ..rows[row] },
            None => rows[row],
        };
        Ok(copies
            .then(step.commands(projections, input, pool, is_decoding, place)?)
            .then(self.attend(operands, Some(cached))?))
    }
}

pub(super) fn check_call(
    layer: &Layer,
    operands: &Operands<View>,
    cache: &PagedCache,
    index: usize,
) -> Result<()> {
    let refusals = [
        ("memory", operands.memory.is_some()),
        ("padded_lengths", operands.padded_lengths.is_some()),
        ("query_offset", layer.attention.query_offset.is_some()),
        ("a global projection", layer.global_form != GlobalForm::Shared),
    ];
    if let Some((name, _)) = refusals.into_iter().find(|&(_, is_present)| is_present) {
        return Err(Error::presence(name, "none beside a paged cache", "one"));
    }
    let input = operands.input.layout();
    if input.dims()[1] != 1 {
        let expected = format!("[tokens, {}], with all sequences end to end", layer.width);
        return Err(Error::shape("input", expected, format!("{:?}", input.shape())));
    }
    check_shapes(layer, operands, None)?;
    let pool = cache.pool(index)?;
    check_pool(layer, pool, pool.keys.layout().dims()[0])
}
