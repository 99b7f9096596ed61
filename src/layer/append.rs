//! Copies rows into a cache.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::blocks::{Block, DISPATCH_ITEMS, quad_grid};
use super::gpu::{Engine, Pipeline, Recording, Resource, Tensor};
use super::pointwise::Named;
use crate::shader::{Shader, Storage};
use crate::{Element, Layout, Result};

/// `Params` in `shaders/layer/append.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    shape: [u32; 4],
    runs: [[u32; 4]; DISPATCH_ITEMS],
}

/// Rows of one batch item that go to consecutive slots.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub(super) row: usize,
    pub(super) slot: usize,
    pub(super) count: usize,
}

/// A kernel for each type that rows may come in. They read single elements, so any layout works.
#[derive(Debug)]
pub(super) struct Appender {
    engine: Engine,
    f32: Pipeline,
    f16: Pipeline,
    bf16: Pipeline,
}

impl Appender {
    pub(super) fn new(engine: &Engine, cache: Storage) -> Result<Self> {
        let [f32, f16, bf16] = [Element::F32, Element::F16, Element::BF16].map(|element| {
            let shader = Shader::new("layer/append").define("items", DISPATCH_ITEMS);
            engine.pipeline(
                shader.reads("input", Storage { element, in_quads: false }).writes("output", cache),
            )
        });
        Ok(Self { engine: engine.clone(), f32: f32?, f16: f16?, bf16: bf16? })
    }

    /// Copies a run for each batch item, between tensors that have been checked.
    pub(super) fn record(
        &self,
        recording: &mut Recording,
        (name, input): Named<'_>,
        cache: &Tensor,
        runs: &[Run],
    ) -> Result<()> {
        let pipeline = match input.layout().element() {
            Element::F16 => &self.f16,
            Element::BF16 => &self.bf16,
            _ => &self.f32,
        };
        let [batch, heads, _, size] = cache.layout().dims();
        let longest = runs.iter().map(|run| run.count).max().unwrap_or(0);
        let bound = |block: &Block| {
            let [rows, slots] = reach(block, runs);
            [within(block, input.layout(), rows), within(block, cache.layout(), slots)]
        };
        for block in Block::cut(&self.engine, [batch, heads, longest, size], DISPATCH_ITEMS, bound)
        {
            let ([rows, slots], [read, written]) = (reach(&block, runs), bound(&block));
            if rows.is_empty() {
                continue;
            }
            let mut params = Params { shape: block.shape(size), runs: [[0; 4]; DISPATCH_ITEMS] };
            for (words, run) in params.runs.iter_mut().zip(parts(&block, runs)) {
                if run.count > 0 {
                    *words = [run.row - rows.start, run.slot - slots.start, run.count, 0]
                        .map(|n| n as u32);
                }
            }
            let grid = quad_grid(params.shape.map(|length| length as usize));
            recording.dispatch(pipeline, &params, grid, |binding| match binding {
                "input" => Resource::Tensor(name, input, read),
                _ => Resource::Tensor("the cache", cache, written),
            })?;
        }
        Ok(())
    }
}

/// What a block takes of each of its items' runs. Its rows count from the start of a run.
fn parts(block: &Block, runs: &[Run]) -> impl Iterator<Item = Run> {
    let [items, _, Range { start, end }] = block.0.clone();
    runs[items].iter().map(move |run| Run {
        row: run.row + start,
        slot: run.slot + start,
        count: run.count.min(end).saturating_sub(start),
    })
}

/// The rows that a block reads, and the slots that it writes.
fn reach(block: &Block, runs: &[Run]) -> [Range<usize>; 2] {
    let ranges = parts(block, runs)
        .filter(|run| run.count > 0)
        .map(|run| [run.row, run.slot].map(|first| first..first + run.count));
    let hull = |a: &Range<usize>, b: &Range<usize>| a.start.min(b.start)..a.end.max(b.end);
    ranges.reduce(|a, b| [hull(&a[0], &b[0]), hull(&a[1], &b[1])]).unwrap_or_default()
}

fn within(block: &Block, layout: &Layout, rows: Range<usize>) -> Layout {
    Block([block.0[0].clone(), block.0[1].clone(), rows]).of(layout)
}
