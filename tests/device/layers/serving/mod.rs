//! Pages, packed batches, 8-bit caches, and what else serving a model needs.

mod bad_input;
mod drafts;
mod eight_bits;
mod layers;
mod operations;
mod pages;
mod saved;
mod scaling;
mod steps;

use ndarray::{Array3, ArrayD, Axis, Ix3, concatenate};
use wgpu_attention::Element::F32;
use wgpu_attention::{Attention, Engine, Layout, Outputs, PagedCache, Plan, Recording, Sequence};

use super::{download, poisoned, run};
use crate::support::noise;

const HEADS: usize = 4;
const KEY_HEADS: usize = 2;

/// `[heads, tokens, size]`.
type Heads = Array3<f32>;

/// Multiples of 1/64 that every type of cache holds exactly: each 32 columns start with ±127/64.
fn exact_heads(shape: [usize; 3], seed: u64) -> Heads {
    let mut heads = noise(&shape, seed).into_dimensionality::<Ix3>().unwrap();
    for ((.., column), value) in heads.indexed_iter_mut() {
        let whole =
            if column % 32 == 0 { 127_f32.copysign(*value) } else { (*value * 63.0).round() };
        *value = whole / 64.0;
    }
    heads
}

fn end_to_end<'a>(all: impl IntoIterator<Item = &'a Heads>) -> Heads {
    concatenate(Axis(1), &Vec::from_iter(all.into_iter().map(|heads| heads.view()))).unwrap()
}

fn plan_for(engine: &Engine, attention: &Attention, cache: &PagedCache, sizes: [usize; 2]) -> Plan {
    let [q, output] = sizes.map(|size| Layout::new(F32, [HEADS, 9, size]));
    engine.plan(attention, &cache.layouts(q).unwrap(), &Outputs::new(output)).unwrap()
}

/// Appends the batch that has begun to one layer, and attends to that layer.
fn attend(
    engine: &Engine,
    plan: &Plan,
    cache: &mut PagedCache,
    layer: usize,
    heads: [&Heads; 3],
) -> ArrayD<f32> {
    let output = poisoned(engine, F32, &[HEADS, heads[0].dim().1, heads[2].dim().2]);
    let [q, k, v] = heads.map(|heads| engine.upload(heads).unwrap());
    let append = cache.append(layer, &k, &v).unwrap();
    let attention =
        plan.recording(&cache.inputs(layer, &q).unwrap(), &Outputs::new(output.clone()));
    run(engine, attention.map(|attention| append.then(attention)));
    download(engine, &output)
}

/// Gives a sequence more tokens in every layer, with keys and values of these sizes.
fn fill(
    engine: &Engine,
    cache: &mut PagedCache,
    (sequence, count): (Sequence, usize),
    layers: usize,
    sizes: [usize; 2],
) {
    cache.begin(&[(sequence, count)]).unwrap();
    let append = |layer: usize| {
        let heads =
            |side: usize| exact_heads([KEY_HEADS, count, sizes[side]], (2 * layer + side) as u64);
        let [k, v] = [0, 1].map(|side| engine.upload(heads(side)).unwrap());
        cache.append(layer, &k, &v).unwrap()
    };
    run(engine, Ok((0..layers).map(append).reduce(Recording::then).unwrap()));
}
