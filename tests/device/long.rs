//! Inputs past the real limits of a device, checked on sampled rows.

use ndarray::{Axis, Ix4, s};
use pollster::block_on;
use wgpu_attention::{
    Arrays, Attention, Element, Layout, Lengths, Outputs, Pattern, Position, Tensors, Tiling,
    reference,
};

use crate::support::{
    assert_close, assert_right, both_tilings, full_engine, noise, portable_engine, self_attention,
};

/// The ends, both sides of each eighth, where splits fall, and some others.
fn sampled_rows(rows: usize) -> Vec<usize> {
    let edges = (1..8).flat_map(|eighth| [eighth * rows / 8 - 1, eighth * rows / 8]);
    edges.chain([0, 1, 2, rows / 3, rows * 5 / 7, rows - 1]).collect()
}

/// In both tilings. Also checks the promised bound on scratch memory, for three listed keys a row.
fn assert_rows_right(attention: &Attention, arrays: &Arrays<'_>, inputs: &Tensors) {
    let shape = attention.shape(inputs).unwrap();
    let layout = Layout::new(Element::F32, shape.output());
    let rows = sampled_rows(shape.queries);
    let expected = reference::attend_rows(attention, arrays, &rows).unwrap().output;
    for tiling in [Tiling::Cpu, Tiling::Gpu] {
        let engine = full_engine().with_tiling(tiling);
        let outputs = Outputs::new(engine.allocate(layout).unwrap());
        let plan = engine.plan(attention, inputs, &outputs).unwrap();
        assert!(
            plan.scratch_bytes()
                <= (2 * layout.buffer_size()).max(64 << 20) + 12 * shape.queries as u64
        );
        block_on(engine.submit(&plan.recording(inputs, &outputs).unwrap())).unwrap();

        let output = block_on(engine.download(outputs.output())).unwrap();
        let output = output.into_dimensionality::<Ix4>().unwrap().select(Axis(2), &rows);
        assert_close(&format!("output in {tiling:?}"), &output, &expected, 5e-5);
    }
}

fn check(attention: &Attention, arrays: &Arrays<'_>) {
    assert_rows_right(attention, arrays, &full_engine().upload_all(arrays).unwrap());
}

fn sparse_alibi(each_side: usize, tokens: usize) -> Attention {
    let pattern = Pattern::window(each_side, each_side)
        | Pattern::global([0, tokens / 3])
        | Pattern::random(3, 42);
    Attention::new().position(Position::alibi()).pattern(pattern)
}

#[test]
#[ignore = "takes minutes. `.ci/run long` runs it"]
fn a_million_tokens_from_three_buffers_and_from_one() {
    let tokens = 1 << 20;
    let attention = sparse_alibi(32, tokens);
    let fused = noise(&[tokens, 192], 1);
    let [q, k, v] = [0, 64, 128].map(|first| fused.slice(s![.., first..first + 64]));
    let arrays = Arrays::new(q, k, v);
    check(&attention, &arrays);

    let fused = full_engine().upload(&fused).unwrap();
    let [q, k, v] = [0, 64, 128]
        .map(|first| fused.with_layout(fused.layout().narrow(1, first..first + 64).unwrap()));
    assert_rows_right(&attention, &arrays, &Tensors::new(q, k, v));
}

#[test]
#[ignore = "takes minutes. `.ci/run long` runs it"]
fn seventy_rows_over_600_001_keys() {
    let arrays =
        Arrays::new(noise(&[70, 64], 1), noise(&[600_001, 64], 2), noise(&[600_001, 64], 3));
    check(&Attention::new(), &arrays);
}

#[test]
#[ignore = "takes minutes. `.ci/run long` runs it"]
fn batch_items_past_the_grid_limit_under_default_limits() {
    let arrays = self_attention(&[70_001, 1, 3, 4]);
    for engine in [portable_engine(), portable_engine().with_tiling(Tiling::Gpu)] {
        assert_right(&engine, &Attention::new().causal(true), &arrays);
    }
    assert_right(
        &portable_engine(),
        &Attention::new(),
        &arrays.lengths(Lengths::cached((0..70_001).map(|item| item % 4))),
    );
}

#[test]
#[ignore = "takes minutes. `.ci/run long` runs it"]
fn default_alibi_slopes_at_300_000_tokens() {
    let arrays = self_attention(&[8, 300_000, 4]);
    check(&sparse_alibi(8, 300_000), &arrays);
    // Most rows then see only far keys.
    check(
        &Attention::new().position(Position::alibi()).pattern(Pattern::global([0, 1, 2])),
        &arrays,
    );
}

#[test]
#[ignore = "takes minutes. `.ci/run long` runs it"]
fn the_largest_head_sizes() {
    for [head, value] in [[260, 132], [1024, 4], [4, 1024]] {
        let arrays =
            Arrays::new(noise(&[70, head], 1), noise(&[75, head], 2), noise(&[75, value], 3));
        for engine in both_tilings() {
            assert_right(&engine, &Attention::new().causal(true), &arrays);
        }
    }
}
