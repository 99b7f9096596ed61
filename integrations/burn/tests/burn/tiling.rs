//! The feature `gpu-tiling`, which the other tests cannot see in their results.

use wgpu_attention::{Attention, Element, Inputs, Layout, Outputs};
use wgpu_attention_burn::engine;

use crate::support::device;

#[test]
fn the_engine_plans_the_kernel_for_gpus() {
    let engine = engine(&device().inner()).unwrap();
    let x = Layout::new(Element::F32, [1, 2, 256, 32]);
    let plan = engine.plan(&Attention::new(), &Inputs::new(x, x, x), &Outputs::new(x)).unwrap();
    assert_eq!(plan.tiles(), ["portable"]);
}
