//! Keys that a tensor lists, and the selector that fills it.

mod bad_input;
mod caches;
mod lists;
mod selector;

use ndarray::{Array4, ArrayD};
use wgpu_attention::{Engine, Layout, Tensor};

/// Random entries from -1 to just past the last block.
fn random_lists(shape: [usize; 4], blocks: usize, seed: u64) -> Array4<i32> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array4::from_shape_simple_fn(shape, || random.i32(-1..=blocks as i32))
}

fn floats(engine: &Engine, shape: &[usize]) -> Tensor {
    engine.upload(ArrayD::from_elem(shape, f32::NAN)).unwrap()
}

fn empty_lists(engine: &Engine, shape: [usize; 4]) -> Tensor {
    engine.allocate(Layout::new(wgpu_attention::Element::I32, shape)).unwrap()
}
