//! A form: one kernel of a plan, compiled with all the shaders around it.

use super::product::Product;
use super::{Hardware, Tile, fused, results, staged};
use crate::call::{Binder, Call, OUTPUT, Pipelines, Recorder};
use crate::error::Result;
use crate::runtime::Params;
use crate::schedule::{Band, Geometry, Walk};
use crate::spec::{Attention, Input, Shape};
use crate::terms::{Tables, Terms};

/// How a band's pairs are to be computed.
#[derive(Clone, Debug)]
pub(crate) struct Method {
    /// With its family's name. With no tile, the call is staged.
    pub(super) tile: Option<(&'static str, Tile)>,
    pub(super) has_few_rows: bool,
}

#[derive(Debug)]
pub(crate) struct Form {
    pub(crate) family: &'static str,
    /// The staged kernel has none.
    pub(crate) configuration: Option<&'static str>,
    pub(crate) geometry: Geometry,
    pub(crate) pipelines: Pipelines,
    pub(super) is_software: bool,
    /// Whether the kernel and its merging can write the output themselves.
    pub(super) binds_output: bool,
}

impl Form {
    pub(crate) fn compile(
        hardware: &Hardware,
        Method { tile, has_few_rows }: Method,
        attention: &Attention,
        call: &Call,
        terms: &Terms,
    ) -> Result<Self> {
        let (product, is_software) = (Product::new(hardware, has_few_rows), hardware.is_software());
        let shaders = |is_global| {
            let binder = &Binder {
                call,
                is_global,
                product: &|shader, columns| product.define(shader, columns),
            };
            let kernel = match &tile {
                Some((_, tile)) => {
                    fused::shaders(tile, is_software, &attention.pattern, terms, binder)
                }
                None => staged::shaders(terms, binder),
            };
            [terms.passes(binder), kernel, results::shaders(terms, binder)].concat()
        };
        let (usual, global) = (shaders(false), shaders(call.has(Input::QGlobal)));
        let has_products = usual.iter().any(|(_, shader)| shader.number("block_rows") > 0);
        let binds_output =
            usual.iter().any(|(job, shader)| *job == fused::TILES && shader.binds(OUTPUT));
        let pipelines = usual.into_iter().zip(global).map(|((job, usual), (_, global))| {
            Ok((job, [hardware.pipeline(usual)?, hardware.pipeline(global)?]))
        });
        Ok(Self {
            pipelines: Pipelines(pipelines.collect::<Result<_>>()?),
            family: tile.as_ref().map_or("staged", |(family, _)| family),
            configuration: tile.as_ref().map(|(_, tile)| tile.name),
            geometry: Geometry {
                tile: tile.map(|(_, tile)| tile.shape),
                product_rows: has_products.then(|| product.rows()),
            },
            is_software,
            binds_output,
        })
    }

    /// The parameters that all of a band's dispatches share, beside those of its terms.
    pub(crate) fn params(attention: &Attention, shape: &Shape, band: &Band) -> Params {
        let scale = attention.scale.unwrap_or((shape.head_size as f64).powf(-0.5) as f32);
        Params::default()
            .with("scale", scale)
            .with("group", shape.group())
            .with("keys", shape.keys)
            .with("head_size", shape.head_size)
            .with("value_size", shape.value_size)
            .with("first_item", band.region.items.start)
            .with("first_head", band.region.heads().start)
            .with("heads", band.region.heads().len())
            .with("entries", band.entries)
            .with("records", band.records())
            .with("head_repeats", band.head_repeats)
            .with("key_maps", band.key_maps)
            .with("key_map_stride", band.item_repeats == 1)
            .with("merged_part", band.merged_part())
    }

    pub(crate) fn record(
        &self,
        recorder: &mut Recorder<'_>,
        terms: &Terms,
        tables: &Tables,
    ) -> Result<()> {
        terms.before(recorder, tables)?;
        let has_output = match &recorder.band.walk {
            Walk::Fused(walk) => fused::record(self, recorder, walk)?,
            &Walk::Staged(patterns) => staged::record(recorder, patterns).map(|()| false)?,
        };
        terms.after(recorder, tables)?;
        results::record(self, recorder, has_output)
    }
}
