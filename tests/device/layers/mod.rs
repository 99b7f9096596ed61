//! Layers, caches, and the operations around attention.

mod bad_input;
mod beams;
mod cache;
mod cast;
mod checkpoints;
mod decoding;
mod gradients;
mod halves;
mod host;
mod linear;
mod merge;
mod options;
mod own_projections;
mod rotary;
pub(crate) mod schemes;
mod serving;
mod statistics;
mod strict;
mod vectors;
mod whole;

use ndarray::{ArrayD, ArrayRef, Dimension};
use pollster::block_on;
use wgpu_attention::{
    Element, Engine, HostTensor, Input, KvCache, Layout, Recording, Result, Tensor,
};

use crate::support::noise;

#[track_caller]
fn run(engine: &Engine, recording: Result<Recording>) {
    block_on(engine.submit(&recording.unwrap())).unwrap();
}

fn download(engine: &Engine, tensor: &Tensor) -> ArrayD<f32> {
    block_on(engine.download(tensor)).unwrap()
}

/// All slots of a cache's keys or values.
fn stored(engine: &Engine, cache: &KvCache, input: Input) -> Tensor {
    let q = engine.allocate(Layout::new(Element::F32, [1])).unwrap();
    cache.inputs(&q).get(input).unwrap().clone()
}

fn upload_as<D: Dimension>(engine: &Engine, array: &ArrayRef<f32, D>, element: Element) -> Tensor {
    engine.upload(HostTensor::from(array.view()).cast(element)).unwrap()
}

/// An output that holds NaN until it is written.
fn poisoned(engine: &Engine, element: Element, shape: &[usize]) -> Tensor {
    upload_as(engine, &ArrayD::from_elem(shape, f32::NAN), element)
}

/// Noise that an element type holds exactly.
fn noise_in(element: Element, shape: &[usize], seed: u64) -> HostTensor<'static> {
    HostTensor::from(noise(shape, seed)).cast(element)
}
