//! The weights of a layer's projections.

use super::{Layer, Projection, WeightNames};
use crate::error::{Error, Result};
use crate::ops::{Context, LinearWeights};
use crate::tensor::Checkpoint;

#[derive(Clone, Debug)]
pub(crate) struct LayerWeights {
    /// In the order of [`Projection`].
    pub(crate) projections: Vec<LinearWeights>,
}

impl LayerWeights {
    pub(crate) fn load(
        context: &Context,
        layer: &Layer,
        checkpoint: &Checkpoint<'_>,
        names: &WeightNames,
    ) -> Result<Self> {
        layer.check()?;
        let load = |projection, shape| {
            let unnamed =
                || Error::presence(projection, "its name, from WeightNames::global", "none");
            LinearWeights::load(
                context,
                checkpoint,
                &names.module(projection).ok_or_else(unnamed)?,
                shape,
            )
        };
        let mut projections = Vec::new();
        if names.is_packed {
            let [query, key, value] =
                [0, 1, 2].map(|index| layer.weight_shape(Projection::ALL[index])[0]);
            let packed = load(Projection::Query, [query + key + value, layer.width])?;
            for outputs in [0..query, query..query + key, query + key..query + key + value] {
                projections.push(packed.outputs(outputs)?);
            }
        }
        for &projection in &layer.projections()[projections.len()..] {
            projections.push(load(projection, layer.weight_shape(projection))?);
        }
        Ok(Self { projections })
    }

    pub(crate) fn get(&self, projection: Projection) -> Option<&LinearWeights> {
        self.projections.get(projection as usize)
    }

    /// The weights of each of the layer's projections, and of no other.
    pub(super) fn checked(&self, layer: &Layer) -> Result<&[LinearWeights]> {
        for projection in Projection::ALL {
            let shape = layer.weight_shape(projection);
            match (layer.projections().contains(&projection), self.get(projection)) {
                (true, Some(weights)) => weights.check(&format!("{projection}'s "), shape)?,
                (true, None) => {
                    return Err(Error::presence(
                        projection,
                        format!("a weight of shape {shape:?}"),
                        "none",
                    ));
                }
                (false, Some(_)) => {
                    return Err(Error::presence(
                        projection,
                        "a global form that uses it",
                        "GlobalForm::Shared",
                    ));
                }
                (false, None) => {}
            }
        }
        Ok(&self.projections)
    }
}
