//! A form: one kernel of a plan, compiled with all the shaders around it.

use super::product::Product;
use super::skipping::Skipper;
use super::{Hardware, Tile, backward, fused, results, staged};
use crate::call::{Binder, Call, OUTPUT, Pipelines, Recorder};
use crate::error::Result;
use crate::runtime::{Params, Shader};
use crate::schedule::{Backward, Band, Geometry, Walk};
use crate::spec::{Attention, Input};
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
    /// Its kernels, if it is for the backward pass.
    pub(crate) backward: Option<Backward>,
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
        let (pipelines, product_rows) = compile_all(hardware, product, call, |binder| {
            let kernel = match &tile {
                Some((_, tile)) => {
                    fused::shaders(tile, is_software, &attention.pattern, terms, binder)
                }
                None => staged::shaders(terms, binder),
            };
            [terms.passes(binder), kernel, results::shaders(terms, binder)].concat()
        })?;
        let mut usual = pipelines.0[0].iter();
        Ok(Self {
            binds_output: usual
                .any(|(job, pipeline)| *job == fused::TILES && pipeline.shader.binds(OUTPUT)),
            pipelines,
            family: tile.as_ref().map_or("staged", |(family, _)| family),
            configuration: tile.as_ref().map(|(_, tile)| tile.name),
            geometry: Geometry { tile: tile.map(|(_, tile)| tile.shape), product_rows },
            backward: None,
            is_software,
        })
    }

    /// The parameters that all of a band's dispatches share, beside those of its terms.
    pub(crate) fn params(attention: &Attention, call: &Call, band: &Band) -> Params {
        let shape = &call.shape;
        let scale = attention.scale.map_or(shape.default_scale(), |scale| scale.0);
        Params::default()
            .with("scale", scale)
            .with("group", shape.group())
            .with("keys", shape.keys)
            .with("head_size", shape.head_size)
            .with("value_size", shape.value_size)
            .with("first_item", band.region.items.start)
            .with("first_head", band.region.heads().start)
            .with("heads", band.region.heads().len())
            .with("first_row", band.region.rows.start)
            .with("rows", band.region.rows.len())
            .with("first_seen_slot", band.slots.start)
            .with("seen_slots", band.slots.len())
            .with("entries", band.entries)
            .with("records", band.records())
            .with("head_repeats", band.head_repeats)
            .with("key_maps", band.key_maps)
            .with("page_lists", band.page_lists)
            .with("pool_pages", call.layout(Input::K.name()).map_or(0, |pool| pool.dims()[0]))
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
        let skipper = &Skipper::start(recorder, terms, tables)?;
        let has_output = match &recorder.band.walk {
            Walk::Fused(walk) => fused::record(self, recorder, walk, skipper)?,
            &Walk::Staged(patterns) => staged::record(recorder, patterns).map(|()| false)?,
            Walk::Backward(waves) => {
                return backward::record(self, recorder, waves, skipper, terms, tables);
            }
        };
        terms.after(recorder, tables)?;
        results::record(self, recorder, has_output)
    }
}

/// Compiles the shaders for most rows and for global rows. If any is a matrix product, this also
/// returns the rows of its blocks.
pub(super) fn compile_all(
    hardware: &Hardware,
    product: Product,
    call: &Call,
    shaders: impl Fn(&Binder<'_>) -> Vec<(&'static str, Shader)>,
) -> Result<(Pipelines, Option<usize>)> {
    let [usual, global] = [false, call.has(Input::QGlobal)].map(|is_global| {
        let binder =
            Binder { call, is_global, product: &|shader, columns| product.define(shader, columns) };
        let compiled =
            shaders(&binder).into_iter().map(|(job, shader)| Ok((job, hardware.pipeline(shader)?)));
        compiled.collect::<Result<Vec<_>>>()
    });
    let pipelines = Pipelines([usual?, global?]);
    let has_products =
        pipelines.0[0].iter().any(|(_, pipeline)| pipeline.shader.number("block_rows") > 0);
    Ok((pipelines, has_products.then(|| product.rows())))
}
