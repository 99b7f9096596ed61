//! What a plan remembers of a visibility function stays within a budget, however long the call.

use wgpu_attention::{
    Attention, Custom, Element, Gradients, Input, Layout, Layouts, OutputGradients, Outputs, Tiling,
};

use crate::gradients::{assert_gradients, output_gradients};
use crate::support::{assert_right, both_tilings, cramped_engine, self_attention};

fn window_by_head() -> Attention {
    let custom = Custom::new()
        .visible("return abs(i - j) < 20 + 30 * head;")
        .visible_twin(|_, head, i, j| (i - j).abs() < 20 + 30 * head);
    Attention::new().custom(custom)
}

/// All its answers would take several GiB in each pass.
#[test]
fn eight_heads_of_819_200_tokens_are_planned_in_bounded_memory() {
    let floats = |size| Layout::new(Element::F32, [1, 8, 819_200, size]);
    let (heads, attention) = (floats(8), window_by_head());
    let inputs = Layouts::new(heads, heads, heads);
    let outputs = Outputs::new(heads).with_statistics(floats(2));
    let wanted = Gradients::new().with(Input::Q, heads).with(Input::K, heads);
    for engine in both_tilings() {
        let forward = engine.plan(&attention, &inputs, &outputs).unwrap().scratch_bytes();
        let given = OutputGradients::new(heads);
        let backward = engine.plan_backward(&attention, &inputs, &outputs, &given, &wanted);
        let bytes = [forward, backward.unwrap().scratch_bytes()];
        assert!(bytes.iter().all(|&bytes| bytes < 1 << 30), "{bytes:?}");
    }
}

/// A binding holds 384 answers here, and each head has at least 10 tiles on 4 chunks of keys.
#[test]
fn bands_that_remember_nothing_are_right() {
    let (attention, arrays) = (window_by_head(), self_attention(&[16, 600, 8]));
    for engine in [Tiling::Cpu, Tiling::Gpu].map(|tiling| cramped_engine().with_tiling(tiling)) {
        assert_right(&engine, &attention, &arrays);
        assert_gradients(&engine, &attention, &arrays, &output_gradients(&attention, &arrays));
    }
}
