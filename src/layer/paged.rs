//! A layer on the packed tokens of a paged cache.

use super::Projection::Query;
use super::call::Operands;
use super::check::{check_pool, check_shapes};
use super::{GlobalForm, Layer, LayerPlan, drafts};
use crate::error::{Error, Result};
use crate::ops::PagedCache;
use crate::runtime::{Commands, View};

impl LayerPlan {
    pub(super) fn append_paged(
        &self,
        operands: &Operands<View>,
        cache: &mut PagedCache,
        index: usize,
    ) -> Result<Commands> {
        let (projections, input) = (&self.projections, &operands.input);
        check_call(&projections.layer, operands, cache, index)?;
        let Some(group) = &self.cached else {
            return Err(Error::presence("the cache", "no paged one, as planned", "one"));
        };
        cache.record(index, Some(self.provenance), |_, share| {
            let (append, tokens) = (share.append, input.layout().dims()[2]);
            let positions = operands.positions.as_ref().map(|own| ("positions", own.dim().2));
            let keys = ("keys", operands.source().1.layout().dims()[2]);
            for (name, count) in [("input", tokens), keys].into_iter().chain(positions) {
                if count != append.rows {
                    let expected = format!("the {} tokens of the cache's batch", append.rows);
                    return Err(Error::shape(name, expected, count));
                }
            }
            self.check_buffers(operands, Some(share.pool))?;
            if let Some(positions) = operands.positions.as_ref().filter(|_| operands.has_drafts) {
                let cached = share.inputs(&projections.heads(Query, input)?);
                let (inputs, _) = projections.attention_operands(operands, Some(cached))?;
                drafts::check(
                    &projections.layer.attention,
                    &inputs,
                    &append.placements,
                    &Vec::from_iter(positions.iter().copied()),
                )?;
            }
            self.step(group, operands, Vec::new(), share)
        })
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
        ("padded_lengths", operands.batch.filled().is_padded()),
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
