//! A form: one kernel of a plan, compiled with all the shaders around it.

use super::choice::Kernels;
use super::product::Product;
use super::skipping::Skipper;
use super::{Hardware, backward, fused, matrix, results, staged};
use crate::call::{Binder, Call, OUTPUT, Pipelines, Recorder};
use crate::error::Result;
use crate::runtime::{Params, Shader};
use crate::schedule::{Backward, Band, Geometry, Order, Walk};
use crate::spec::{Attention, Input};
use crate::terms::{Tables, Terms};

/// How a band's pairs are to be computed.
#[derive(Clone, Debug)]
pub(crate) struct Method {
    pub(super) algorithm: Algorithm,
    pub(super) has_few_rows: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Algorithm {
    Staged,
    Fused(Box<Kernels>),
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
}

impl Form {
    pub(crate) fn compile(
        hardware: &Hardware,
        Method { algorithm, has_few_rows }: Method,
        attention: &Attention,
        call: &Call,
        terms: &Terms,
    ) -> Result<Self> {
        let (product, is_software) = (Product::new(hardware, has_few_rows), hardware.is_software());
        let (pipelines, product_rows) = compile_all(hardware, product, call, |binder| {
            let kernel = match &algorithm {
                Algorithm::Fused(kernels) => {
                    fused::shaders(hardware, kernels, &attention.pattern, terms, binder)
                }
                Algorithm::Staged => staged::shaders(terms, binder),
            };
            [terms.passes(binder), kernel, results::shaders(terms, binder)].concat()
        })?;
        let (family, configuration, order, selected) = match algorithm {
            Algorithm::Staged => ("staged", None, Order::Staged, None),
            Algorithm::Fused(kernels) => {
                let Kernels { family, usual, selected } = *kernels;
                (family, Some(usual.name), Order::Tiled(usual.shape), selected.map(|own| own.shape))
            }
        };
        let mut usual = pipelines.0[0].iter();
        let writes_output =
            usual.any(|(job, pipeline)| *job == fused::TILES && pipeline.shader.binds(OUTPUT));
        Ok(Self {
            pipelines,
            family,
            configuration,
            geometry: Geometry { order, selected, product_rows, writes_output },
            backward: None,
            is_software,
        })
    }

    pub(crate) fn is_on_matrices(&self) -> bool {
        self.family == matrix::FAMILY.name
    }

    /// The parameters that all of a band's dispatches share, beside those of its terms.
    pub(crate) fn params(&self, attention: &Attention, call: &Call, band: &Band) -> Params {
        let shape = &call.shape;
        let scale = attention.scale.map_or(shape.default_scale(), |scale| scale.0);
        call.storage()
            .params()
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
            .with("entries_a_row", band.entries_a_row)
            .with("item_planes", if shape.is_packed { 0 } else { band.region.heads().len() })
            .with("records", band.records())
            .with("head_repeats", band.head_repeats)
            .with("key_maps", band.key_maps)
            .with("page_lists", band.page_lists)
            .with("key_map_stride", band.item_repeats == 1)
            .with("repeats", band.repeats())
            .with("merged_part", band.merged_part())
            .with("partial_quads", if band.is_direct() { 0 } else { shape.value_size.div_ceil(4) })
            .with("record_quads", self.backward.map_or(0, |backward| backward.record_quads))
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
            Walk::Staged(patterns, lists) => {
                staged::record(recorder, *patterns, lists.as_ref()).map(|()| false)?
            }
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
