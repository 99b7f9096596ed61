//! Copies rows into a cache.

use super::pointwise::DISPATCH_ITEMS;
use crate::error::Result;
use crate::kernels::Hardware;
use crate::runtime::{
    Block, Commands, Grid, Limits, Named, Params, Pipeline, ROW_AXES, Resource, Shader, Storage,
    View, fitting_lengths,
};
use crate::tensor::Element;

/// Rows of one batch item that go to consecutive slots.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub(super) row: usize,
    pub(super) slot: usize,
    pub(super) count: usize,
}

/// A kernel for each type that rows may come in. They read single elements, so any layout works.
#[derive(Debug)]
pub(super) struct Appender {
    limits: Limits,
    f32: Pipeline,
    f16: Pipeline,
    bf16: Pipeline,
}

impl Appender {
    pub(super) fn new(hardware: &Hardware, cache: Storage) -> Result<Self> {
        let [f32, f16, bf16] = [Element::F32, Element::F16, Element::BF16].map(|element| {
            let shader = Shader::new("ops/append").define("items", DISPATCH_ITEMS);
            hardware
                .pipeline(shader.reads("input", Storage::scalars(element)).writes("output", cache))
        });
        Ok(Self { limits: hardware.runtime.limits(), f32: f32?, f16: f16?, bf16: bf16? })
    }

    /// Makes a transfer for each batch item, between tensors that have been checked.
    pub(super) fn record(
        &self,
        commands: &mut Commands,
        (name, input): Named<'_>,
        cache: &View,
        transfers: &[Transfer],
    ) -> Result<()> {
        let pipeline = match input.layout().element() {
            Element::F16 => &self.f16,
            Element::BF16 => &self.bf16,
            _ => &self.f32,
        };
        let [batch, heads, _, size] = cache.layout().dims();
        let longest = transfers.iter().map(|transfer| transfer.count).max().unwrap_or(0);
        let fit = |items, mapping| {
            let tensors = [input, cache].map(|view| (*view.layout(), mapping));
            fitting_lengths([items, heads, longest], &tensors, self.limits.tensor_bytes())
        };
        // Each item has rows and slots of its own, so a block of several items binds all of theirs.
        let lengths = match fit(batch.min(DISPATCH_ITEMS), [Some(0), None, None, None]) {
            [1, ..] => fit(1, ROW_AXES),
            lengths => lengths,
        };
        for Block([items, heads, rows]) in Block::all([batch, heads, longest], lengths) {
            let mut quads = [[0; 4]; DISPATCH_ITEMS];
            for (quad, transfer) in quads.iter_mut().zip(&transfers[items.clone()]) {
                let count = transfer.count.min(rows.end).saturating_sub(rows.start);
                *quad = [transfer.row + rows.start, transfer.slot + rows.start, count, 0]
                    .map(|n| n as u32);
            }
            let moving = || quads.iter().filter(|quad| quad[2] > 0);
            let resource = |name, view: &View, side: usize| {
                let first = moving().map(|quad| quad[side]).min().unwrap_or(0) as usize;
                let end = moving().map(|quad| quad[side] + quad[2]).max().unwrap_or(0) as usize;
                let view =
                    view.window([Some(items.clone()), Some(heads.clone()), Some(first..end), None]);
                Resource::Tensor { name, view, origin: [0, 0, first, 0] }
            };
            let dims = [
                items.len(),
                heads.len(),
                moving().map(|quad| quad[2]).max().unwrap_or(0) as usize,
                size,
            ];
            let params = Params::default().with("shape", dims).with("transfers", &quads[..]);
            commands.dispatch(
                pipeline,
                &params,
                Grid::of_quads(dims),
                |binding| match binding {
                    "input" => resource(name, input, 0),
                    _ => resource("the cache", cache, 1),
                },
            )?;
        }
        Ok(())
    }
}
