//! The weights of a layer's projections.

use std::ops::Range;

use super::names::Packing;
use super::{Biases, GlobalForm, Layer, Projection, WeightNames};
use crate::error::{Error, Result};
use crate::ops::{Context, LinearWeights, Provenance, parameter};
use crate::runtime::{Usage, View};
use crate::tensor::{Checkpoint, Storing, check_floats};

#[derive(Clone, Debug)]
pub(crate) struct LayerWeights {
    /// In the order of [`Projection`].
    pub(crate) projections: Vec<LinearWeights>,
    /// Of the queries and of the keys.
    pub(crate) norms: Option<[View; 2]>,
}

/// The names of those in errors.
pub(super) const NORMS: [&str; 2] = ["the queries' norm", "the keys' norm"];

impl LayerWeights {
    pub(crate) fn load(
        context: &Context,
        layer: &Layer,
        checkpoint: &Checkpoint<'_>,
        names: &WeightNames,
        biases: Biases<'_>,
    ) -> Result<Self> {
        layer.check()?;
        let modules = names.norm_modules();
        check_norm_presence(layer, modules.is_some(), "names, from WeightNames::norms")?;
        names.check_all_read(checkpoint, layer.projections())?;
        let (_, head_size) = layer.heads_of(Projection::Key);
        let load_norm =
            |module: String| context.load(checkpoint, &parameter(&module, "weight"), &[head_size]);
        let norms = match modules {
            Some([query, key]) => Some([load_norm(query)?, load_norm(key)?]),
            None => None,
        };
        let load = |projection, shape, rows| {
            let unnamed =
                || Error::presence(projection, "its name, from WeightNames::global", "none");
            let module = names.module(projection).ok_or_else(unnamed)?;
            let storing = Storing { is_transposed: names.is_transposed, rows };
            LinearWeights::load(
                context,
                checkpoint,
                (&module, shape),
                biases.include(projection),
                storing,
            )
        };
        let mut projections = Vec::new();
        if let Some(packing) = names.packing {
            let [query, key, value] =
                [0, 1, 2].map(|index| layer.weight_shape(Projection::ALL[index])[0]);
            if Projection::ALL[1..3]
                .iter()
                .any(|&own| biases.include(own) != biases.include(Projection::Query))
            {
                let expected = "all or none of the three projections of a packed module";
                return Err(Error::value("biases", expected, format!("{biases:?}")));
            }
            let rows = match packing {
                Packing::ByProjection => None,
                Packing::ByHead => Some(rows_by_head(layer, [query, key, value])),
            };
            let packed = load(Projection::Query, [query + key + value, layer.width], rows)?;
            for outputs in [0..query, query..query + key, query + key..query + key + value] {
                projections.push(packed.outputs(outputs)?);
            }
        }
        for &projection in &layer.projections()[projections.len()..] {
            projections.push(load(projection, layer.weight_shape(projection), None)?);
        }
        Ok(Self { projections, norms })
    }

    /// What the keys and values of a layer with these weights depend on.
    pub(super) fn provenance(&self, layer: &Layer) -> Result<Provenance> {
        let [key, value] = [Projection::Key, Projection::Value].map(|own| self.get(own)?.checksum);
        let (head_size, weights) =
            (layer.heads_of(Projection::Key).1, key.zip(value).map(Into::into));
        Provenance::new(layer.rotary.as_ref(), head_size, layer.norm_epsilon, weights)
    }

    pub(crate) fn get(&self, projection: Projection) -> Option<&LinearWeights> {
        self.projections.get(projection as usize)
    }

    /// The weights of each of the layer's projections, and of no other.
    pub(super) fn checked(&self, layer: &Layer) -> Result<&[LinearWeights]> {
        if self.projections.is_empty() && layer.global_form != GlobalForm::Shared {
            let expected = "GlobalForm::Shared, where the projections are the caller's own";
            return Err(Error::value("global_form", expected, format!("{:?}", layer.global_form)));
        }
        for projection in Projection::ALL.into_iter().filter(|_| !self.projections.is_empty()) {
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
        check_norm_presence(layer, self.norms.is_some(), "weights, from LayerWeights::with_norms")?;
        for (name, weight) in NORMS.into_iter().zip(self.norms.iter().flatten()) {
            check_floats(name, weight.layout(), &[layer.heads_of(Projection::Key).1])?;
            weight.check(name, Usage::Storage)?;
        }
        Ok(&self.projections)
    }
}

/// A norm that only the layer or only its weights have would give a wrong answer.
fn check_norm_presence(layer: &Layer, is_given: bool, needed: &str) -> Result<()> {
    match (layer.norm_epsilon, is_given) {
        (Some(_), false) => Err(Error::presence("query_key_norm", format!("its {needed}"), "none")),
        (None, true) => Err(Error::presence("norms", "Layer::query_key_norm to use them", "none")),
        _ => Ok(()),
    }
}

/// Where the query's rows, the key's and the value's lie in a module that goes by key head.
fn rows_by_head(layer: &Layer, outputs: [usize; 3]) -> Vec<Range<usize>> {
    let (key_heads, _) = layer.heads_of(Projection::Key);
    let [query, key, value] = outputs.map(|rows| rows / key_heads);
    let each = query + key + value;
    let of_all_heads = |rows: Range<usize>| {
        (0..key_heads).map(move |head| head * each + rows.start..head * each + rows.end)
    };
    [0..query, query..query + key, query + key..each].into_iter().flat_map(of_all_heads).collect()
}
