//! What f16 and bf16 outputs make of NaN, of infinity, and of numbers that they cannot hold.

use ndarray::{Array1, ArrayD, array};
use wgpu_attention::Element::{self, BF16, F16, F32};
use wgpu_attention::half::{bf16, f16};
use wgpu_attention::{
    Arrays, Attention, CacheShape, Engine, Input, Kernel, KvCache, Linear, LinearWeights, Merge,
    Outputs, Rotary, Rotation, Tensor,
};

use super::{download, run, stored, upload_as};
use crate::support::{both_tilings, full_engine, noise};

/// Rows of whole quads are stored otherwise than the rest.
const SIZES: [usize; 2] = [8, 5];

/// Noise with a NaN of each sign, one of which has only its lowest bit set.
fn with_nans(shape: &[usize]) -> ArrayD<f32> {
    let mut array = noise(shape, 3);
    let flat = array.as_slice_mut().unwrap();
    (flat[1], flat[flat.len() - 1]) = (f32::NAN, f32::from_bits(0xff80_0001));
    array
}

/// Has `write` fill an output of each type, and compares where those hold NaN.
#[track_caller]
fn assert_nans_agree(engine: &Engine, shape: &[usize], write: impl Fn(&Tensor) -> Tensor) {
    let [wide, halves @ ..] = [F32, F16, BF16].map(|element| {
        let written = write(&upload_as(engine, &ArrayD::zeros(shape), element));
        download(engine, &written).mapv(f32::is_nan)
    });
    assert!(wide.iter().any(|&is_nan| is_nan) && wide.iter().any(|&is_nan| !is_nan));
    halves.iter().for_each(|half| assert_eq!(half, wide));
}

#[test]
fn nan_passes_through_attention() {
    let [cpu, gpu] = both_tilings();
    let staged = full_engine().with_kernel(Kernel::Staged);
    // One task writes the output of 20 keys, and merging parts that of 3,000.
    let calls =
        [(&cpu, 20, 8), (&gpu, 20, 8), (&gpu, 1, 8), (&staged, 2, 8), (&full_engine(), 2, 5)];
    for (engine, rows, size) in calls {
        for keys in [20, 3000] {
            // The middle head has no NaN.
            let (q, k) = (noise(&[3, rows, size], 1), noise(&[3, keys, size], 2));
            let inputs =
                engine.upload_all(&Arrays::new(q, k, with_nans(&[3, keys, size]))).unwrap();
            assert_nans_agree(engine, &[3, rows, size], |output| {
                let outputs = Outputs::new(output.clone());
                let plan = engine.plan(&Attention::new(), &inputs, &outputs).unwrap();
                run(engine, plan.recording(&inputs, &outputs));
                output.clone()
            });
        }
    }
}

#[test]
fn nan_passes_through_a_linear_map() {
    let engine = &full_engine();
    for (rows, size) in [(3, 5), (40, 8)] {
        let weights = LinearWeights::new(engine.upload(noise(&[size, size], 1)).unwrap());
        let input = engine.upload(with_nans(&[rows, size])).unwrap();
        assert_nans_agree(engine, &[rows, size], |output| {
            let linear = Linear::new(engine, &weights, &input, output).unwrap();
            run(engine, linear.recording(&input, output));
            output.clone()
        });
    }
}

#[test]
fn nan_passes_through_a_merge() {
    let engine = &full_engine();
    for size in SIZES {
        let [first, second] = [with_nans(&[3, size]), noise(&[3, size], 1)].map(|output| {
            Outputs::new(engine.upload(output).unwrap()).with_statistics(
                engine.upload(array![[0.5_f32, 1.0], [1.0, 1.0], [2.0, 1.0]]).unwrap(),
            )
        });
        assert_nans_agree(engine, &[3, size], |output| {
            let merged = Outputs::new(output.clone());
            let merge = Merge::new(engine, &first, &second, &merged).unwrap();
            run(engine, merge.recording(&first, &second, &merged));
            output.clone()
        });
    }
}

#[test]
fn linear_maps_rotations_and_merges_overflow_to_infinity() {
    let engine = &full_engine();
    for size in SIZES {
        let wide = ArrayD::from_shape_fn(vec![3, size], |at| [7e4, -7e4, 1.0_f32][at[0]]);
        let (input, output) =
            (engine.upload(&wide).unwrap(), upload_as(engine, &(&wide * 0.0), F16));
        let assert_overflows = |recording| {
            run(engine, recording);
            let expected = wide.mapv(|value| f16::from_f32(value).to_f32());
            assert_eq!(download(engine, &output), expected);
        };
        let weights = LinearWeights::new(engine.upload(ndarray::Array2::<f32>::eye(size)).unwrap());
        assert_overflows(
            Linear::new(engine, &weights, &input, &output).unwrap().recording(&input, &output),
        );
        // Its angles are too small to change a number.
        let rotary = Rotary::split_half().size(4).frequencies([1e-12; 2]);
        let rotation = Rotation::new(engine, &rotary, &input, &output).unwrap();
        assert_overflows(rotation.recording(&input, &output, &[0]));
        let part = Outputs::new(input.clone())
            .with_statistics(engine.upload(ndarray::arr2(&[[0_f32, 1.0]; 3])).unwrap());
        let merged = Outputs::new(output.clone());
        assert_overflows(
            Merge::new(engine, &part, &part, &merged).unwrap().recording(&part, &part, &merged),
        );
    }
}

/// The keys of a cache of this type, once it has been given these rows.
fn appended(rows: &ArrayD<f32>, element: Element) -> Tensor {
    let engine = &full_engine();
    let shape = CacheShape::new(1, 1, rows.shape()[0], rows.shape()[1]).element(element);
    let (mut cache, rows) = (KvCache::new(engine, shape).unwrap(), engine.upload(rows).unwrap());
    run(engine, cache.append(&rows, &rows));
    stored(engine, &cache, Input::K)
}

#[test]
fn nan_passes_into_a_cache() {
    for size in SIZES {
        let rows = with_nans(&[3, size]);
        assert_nans_agree(&full_engine(), &[1], |like| appended(&rows, like.layout().element()));
    }
}

#[test]
fn rounding_is_that_of_the_half_crate() {
    // Every tie of either type has its low 12 bits clear, so this has each with both neighbours.
    let near = |high: u32| [(high << 12).wrapping_sub(1), high << 12, (high << 12) + 1];
    let numbers = (0..1 << 20).flat_map(near).map(f32::from_bits);
    type Rounding = fn(f32) -> f32;
    let types: [(Element, Rounding); 2] =
        [(F16, |wide| f16::from_f32(wide).into()), (BF16, |wide| bf16::from_f32(wide).into())];
    let numbers = Array1::from_iter(numbers);
    for (element, round) in types {
        for size in [8, 3] {
            let rows = numbers.to_shape(vec![numbers.len() / size, size]).unwrap().into_owned();
            for (&wide, found) in
                numbers.iter().zip(download(&full_engine(), &appended(&rows, element)))
            {
                let expected = round(wide);
                let is_same =
                    found.to_bits() == expected.to_bits() || (found.is_nan() && wide.is_nan());
                assert!(is_same, "{wide:e} as {element} is {found:e}, not {expected:e}");
            }
        }
    }
}
