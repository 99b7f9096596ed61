//! The shaders of the backward pass: they prepare each row, find the pairs' gradients by rows and
//! by keys, and collect the tasks' sums.

mod record;

pub(super) use record::record;

use super::choice::{Kernels, choose_backward, is_small};
use super::form::compile_all;
use super::product::Product;
use super::{Form, Hardware, Sums, TiledKernel, Workload, matrix, selection, skipping};
use crate::call::{Binder, Call, OUTPUT, PREPARED, STATISTICS};
use crate::error::Result;
use crate::runtime::{Shader, Storage, Summation};
use crate::schedule::{Backward, Geometry, Order, Side};
use crate::spec::{Attention, GRAD_LSE, GRAD_OUTPUT, Input, Shape};
use crate::tensor::Element;
use crate::terms::{Hook, Terms};

const QUERIES: &str = "queries";
const OUTPUTS: &str = "outputs";
/// Each by rows, and by keys.
const TILES: [&str; 2] = ["tiles by rows", "tiles by keys"];
const SELECTED: [&str; 2] = ["selected by rows", "selected by keys"];
const LISTED: [&str; 2] = ["listed by rows", "listed by keys"];
const COLLECT: [&str; 2] = ["collect by rows", "collect by keys"];
/// The bindings to which a kernel delivers the two parts of a line.
const TOTALS: [&str; 2] = ["head_totals", "later_totals"];

/// How `backward/prepared.wgsl` holds a record's vectors.
#[derive(Clone, Copy)]
struct Preparation {
    in_halves: bool,
    query_parts: usize,
}

impl Preparation {
    fn new(hardware: &Hardware, call: &Call, terms: &Terms, is_on_matrices: bool) -> Self {
        let changes_queries = terms.has(Hook::Query, call);
        let are_halves = call.are_f16(&["q", "q_global", GRAD_OUTPUT]) && !changes_queries;
        // A software driver takes longer to unpack halves than to load floats.
        let in_halves = is_on_matrices || (are_halves && !hardware.is_software());
        Self { in_halves, query_parts: if in_halves && changes_queries { 2 } else { 1 } }
    }

    fn record_quads(self, call: &Call) -> usize {
        let room = |size: usize| size.div_ceil(if self.in_halves { 8 } else { 4 });
        1 + self.query_parts * room(call.shape.head_size) + room(call.shape.value_size)
    }

    fn bind(self, shader: Shader, is_written: bool) -> Shader {
        let shader = shader.buffer(PREPARED, is_written);
        shader.define("prepares_halves", self.in_halves).define("query_parts", self.query_parts)
    }
}

impl Sums {
    /// What one way must sum for a call, unless the call has no use for that way.
    fn of(call: &Call, terms: &Terms, by_keys: bool) -> Option<Self> {
        let (heads, values, keeps) = if by_keys {
            (call.wants(Input::K), call.wants(Input::V), false)
        } else {
            (
                call.wants(Input::Q) || terms.reads_queries(call),
                false,
                terms.has(Hook::KeepGradients, call),
            )
        };
        (heads || values || keeps).then_some(Self { by_keys, heads, values })
    }

    /// The inputs whose gradients the two parts of a line are. A row's second part is for the terms.
    fn inputs(self) -> [Option<Input>; 2] {
        if self.by_keys { [Some(Input::K), Some(Input::V)] } else { [Some(Input::Q), None] }
    }

    /// The quads of the two parts of a line, as `backward/sums.wgsl` has them.
    fn line(self, call: &Call, terms: &Terms) -> [usize; 2] {
        let tallies = !self.by_keys && terms.has(Hook::TallyGradients, call);
        let [head, value] =
            [call.shape.head_size, call.shape.value_size].map(|size| size.div_ceil(4));
        [usize::from(self.heads) * head, usize::from(self.values) * value + usize::from(tallies)]
    }
}

impl Form {
    pub(crate) fn backward(
        hardware: &Hardware,
        attention: &Attention,
        call: &Call,
        terms: &Terms,
        workload: &Workload,
    ) -> Result<Self> {
        Summation::of_floats(&hardware.runtime)?;
        let shape = &Shape { batch: call.shape.row_items(), ..call.shape };
        let choose =
            |sums| choose_backward(hardware, &Workload { shape: *shape, ..*workload }, sums);
        let all_sums =
            [false, true].into_iter().filter_map(|by_keys| Sums::of(call, terms, by_keys));
        let ways: Vec<_> = all_sums.map(|sums| Ok((sums, choose(sums)?))).collect::<Result<_>>()?;
        let product = Product::new(hardware, is_small(hardware, shape));
        let is_on_matrices = ways.iter().any(|(_, kernels)| kernels.family == matrix::FAMILY.name);
        let preparation = Preparation::new(hardware, call, terms, is_on_matrices);
        let (pipelines, product_rows) = compile_all(hardware, product, call, |binder| {
            let shaders = Shaders { hardware, terms, binder, preparation };
            let has_lists = attention.pattern.listed_keys() > 0;
            let kernels =
                ways.iter().flat_map(|(sums, kernels)| shaders.of_way(*sums, kernels, has_lists));
            let all = terms.passes(binder).into_iter().chain(shaders.preparing()).chain(kernels);
            all.map(|(job, shader)| (job, shader.define("is_backward", true))).collect()
        })?;
        let [by_rows, by_keys] = [false, true].map(|by_keys| {
            let (sums, Kernels { usual, selected, .. }) =
                ways.iter().find(|(sums, _)| sums.by_keys == by_keys)?;
            let way = usize::from(by_keys);
            let mut kernels =
                pipelines.0[0].iter().filter(|(job, _)| [TILES[way], SELECTED[way]].contains(job));
            let is_direct =
                kernels.all(|(_, kernel)| TOTALS.iter().any(|totals| kernel.shader.binds(totals)));
            let line_quads = sums.line(call, terms).iter().sum();
            let selected = selected.as_ref().map(|own| own.shape);
            Some(Side { tile: usual.shape, selected, line_quads, is_direct })
        });
        let record_quads = preparation.record_quads(call);
        // A call that wants only what needs no pair still has a family.
        let Kernels { family, usual: tile, .. } = match ways.into_iter().next() {
            Some((_, chosen)) => chosen,
            None => choose(Sums { by_keys: false, heads: true, values: false })?,
        };
        Ok(Self {
            family,
            configuration: Some(tile.name),
            geometry: Geometry {
                order: Order::Tiled(tile.shape),
                selected: None,
                product_rows,
                writes_output: false,
            },
            pipelines,
            backward: Some(Backward { by_rows, by_keys, shares_keys: false, record_quads }),
            is_software: hardware.is_software(),
        })
    }
}

#[derive(Clone, Copy)]
struct Shaders<'a> {
    hardware: &'a Hardware,
    terms: &'a Terms,
    binder: &'a Binder<'a>,
    preparation: Preparation,
}

impl Shaders<'_> {
    fn preparing(&self) -> [(&'static str, Shader); 2] {
        let Self { terms, binder, preparation, .. } = *self;
        let preparing = |pass, hooks| {
            let shader = Binder::on_band("backward/prepare").define("pass", pass);
            terms.hook(preparation.bind(shader, true), binder, hooks)
        };
        let outputs = preparing(OUTPUTS, &[Hook::Slope, Hook::Rows])
            .reads("attended", binder.quads(OUTPUT))
            .reads(GRAD_OUTPUT, binder.quads(GRAD_OUTPUT))
            .reads(GRAD_LSE, binder.scalars(GRAD_LSE))
            .reads(STATISTICS, binder.scalars(STATISTICS));
        [
            (QUERIES, preparing(QUERIES, &[Hook::Query]).reads("q", binder.quads("q"))),
            (OUTPUTS, outputs),
        ]
    }

    fn of_way(
        &self,
        sums: Sums,
        Kernels { usual, selected, .. }: &Kernels,
        has_lists: bool,
    ) -> Vec<(&'static str, Shader)> {
        let (Self { terms, binder, preparation, .. }, way) = (*self, usize::from(sums.by_keys));
        let of_way = |shader: Shader| {
            let shader =
                shader.define("by_keys", sums.by_keys).define("pass", ["by_rows", "by_keys"][way]);
            shader.buffer("schedule", false).buffer("state", true)
        };
        let of_rows = [Hook::Spoil, Hook::Rows, Hook::KeepGradients, Hook::TallyGradients];
        let of_rows = if sums.by_keys { &[] } else { &of_rows[..] };
        let differentiating = |shader, tile_rows: usize, step_keys: usize| {
            let shader = preparation
                .bind(of_way(shader), false)
                .define("sums_heads", sums.heads)
                .define("sums_values", sums.values)
                .define("tile_rows", tile_rows)
                .define("step_keys", step_keys)
                .reads("k", binder.quads("k"))
                .reads("v", binder.quads("v"));
            terms.hook(shader, binder, &[Hook::DIFFERENTIATING, of_rows].concat())
        };
        let walking = |tile: &TiledKernel, skips_hidden: bool| {
            let kernel = tile.shader.clone().define("skips_hidden", skips_hidden);
            let kernel = differentiating(kernel, tile.shape.rows, tile.shape.step_keys);
            if tile.writes_gradients { self.with_totals(kernel, sums) } else { kernel }
        };
        let kernel = walking(usual, terms.visibility().is_some());
        let collect = of_way(Shader::new("backward/collect")).writes("totals", Storage::FLOATS);
        let collect = terms.hook(collect, binder, if sums.by_keys { &[] } else { &[Hook::Spoil] });
        let mut shaders = vec![(TILES[way], kernel), (COLLECT[way], collect)];
        shaders.extend(skipping::shaders(&usual.shape, sums.by_keys, terms, binder));
        if let Some(tile) = selected {
            shaders.push((SELECTED[way], walking(tile, false)));
            shaders.extend(selection::shaders(self.hardware, &tile.shape, sums.by_keys, binder));
        }
        shaders.extend(
            has_lists.then(|| (LISTED[way], differentiating(Shader::new("backward/listed"), 1, 1))),
        );
        shaders
    }

    /// Gives a kernel what `backward/lines.wgsl` needs, with the totals if it has room for them.
    fn with_totals(&self, kernel: Shader, sums: Sums) -> Shader {
        let (terms, call) = (self.terms, self.binder.call);
        let parts = TOTALS.into_iter().zip(sums.line(call, terms)).filter(|&(_, quads)| quads > 0);
        // One binding stays spare, as in the forward pass.
        let room = self.hardware.runtime.limits().storage_buffers - 1;
        // Where a term reads the queries' gradients too, they have two totals.
        let is_direct = kernel.bindings.len() + parts.clone().count() <= room
            && (sums.by_keys || !terms.reads_queries(call));
        let [head, later] = sums.inputs().map(|input| {
            let stored = call.gradients.iter().find(|&&(own, _)| Some(own) == input);
            stored.map_or(Element::F32, |&(_, element)| element).name()
        });
        let kernel = kernel.define("head_element", head).define("later_element", later);
        parts.filter(|_| is_direct).fold(kernel, |kernel, (totals, _)| kernel.buffer(totals, true))
    }
}
