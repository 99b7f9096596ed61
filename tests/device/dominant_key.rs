//! One key leads all others by so much that each of their weights would vanish from its sum.

use ndarray::{Array2, Axis, s};
use pollster::block_on;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, Kernel, Layout, Outputs, Pattern, Tiling, reference,
};

use crate::support::{assert_close, full_engine, portable_engine, tolerance};

/// Checks `rows` equal queries on the kernel of a family, with the dominant key in several places.
fn check(engine: &Engine, family: &str, rows: usize, pattern: impl Fn(usize) -> Pattern) {
    // At the greater lead, even the sum of a few hundred faint weights is below the last bit.
    for (keys, lead) in [(8192, 17.0), (300_000, 17.0), (300_000, 22.0)] {
        let attention = Attention::new().scale(1.0).pattern(pattern(keys));
        for dominant in [0, keys / 2 + 1, keys - 1] {
            let (mut k, mut v) = (Array2::zeros((keys, 4)), Array2::zeros((keys, 4)));
            k[[dominant, 0]] = lead;
            v.assign(&ndarray::array![-1.0_f32, 0.0, 1.0, 0.3]);
            v.row_mut(dominant).fill(1.0);
            let arrays = Arrays::new(Array2::<f32>::ones((rows, 4)), k, v);
            let expected = reference::attend_rows(&attention, &arrays, &[0]).unwrap().output;
            assert!(expected[[0, 0, 0, 0]] > 0.9, "the row should see the dominant key");

            let inputs = engine.upload_all(&arrays).unwrap();
            let output = engine.allocate(Layout::new(Element::F32, [rows, 4])).unwrap();
            let outputs = Outputs::new(output);
            let plan = engine.plan(&attention, &inputs, &outputs).unwrap();
            assert_eq!(plan.tiles(), [family]);
            block_on(engine.submit(&plan.recording(&inputs, &outputs).unwrap())).unwrap();
            let found = block_on(engine.download(outputs.output())).unwrap();
            let what = format!("{keys} keys, of which {dominant} leads by {lead}");
            for row in 0..rows {
                let found = found.index_axis(Axis(0), row);
                let expected = expected.slice(s![0, 0, 0, ..]).into_dyn();
                assert_close(&what, &found, &expected, tolerance(Element::F32));
            }
        }
    }
}

#[test]
fn on_the_software_kernel() {
    for rows in [1, 32] {
        check(&full_engine().with_tiling(Tiling::Cpu), "software", rows, |_| Pattern::full());
    }
}

#[test]
fn on_the_portable_kernel() {
    check(&portable_engine().with_tiling(Tiling::Gpu), "portable", 32, |_| Pattern::full());
}

#[test]
fn on_the_decoding_kernel() {
    check(&portable_engine().with_tiling(Tiling::Gpu), "decoding", 1, |_| Pattern::full());
}

#[test]
fn on_the_staged_kernel() {
    check(&full_engine().with_kernel(Kernel::Staged), "staged", 2, |_| Pattern::full());
}

#[test]
fn among_random_keys() {
    // A draw of every key would need no list.
    let all_but_one = |keys| Pattern::random(keys - 1, 1);
    check(&full_engine().with_tiling(Tiling::Cpu), "software", 1, all_but_one);
    check(&portable_engine().with_tiling(Tiling::Gpu), "decoding", 1, all_but_one);
}
