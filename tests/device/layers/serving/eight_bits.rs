//! Caches that quantise what is appended.

use ndarray::{ArrayD, Zip, s};
use wgpu_attention::Element::{F16, F32, I8};
use wgpu_attention::{
    Arrays, Attention, CacheShape, Input, KvCache, Outputs, PagedCache, Paging, reference,
};

use crate::layers::{download, poisoned, run};
use crate::support::{assert_close, both_tilings, cramped_engine, full_engine, noise};

#[test]
fn they_take_at_most_57_hundredths_of_the_bytes_of_f16() {
    for size in [16, 40, 64, 80, 128] {
        let bytes = |element| {
            let shape = CacheShape::new(2, 2, 64, size).element(element);
            let paged =
                PagedCache::new(&full_engine(), shape, Paging::new(8, 16).layers(2)).unwrap();
            [KvCache::new(&full_engine(), shape).unwrap().bytes(), paged.bytes()]
        };
        for (small, half) in bytes(I8).into_iter().zip(bytes(F16)) {
            assert!(100 * small <= 57 * half, "{small} and {half} at {size}");
        }
    }
}

#[test]
fn each_number_is_within_half_a_step_of_its_own_32_columns() {
    let mut keys = noise(&[2, 2, 40, 70], 1);
    for (row, size) in [1e-30, 1e30, 0.0].into_iter().enumerate() {
        keys.slice_mut(s![.., .., row, 32..64]).mapv_inplace(|value| value * size);
    }
    keys[[1, 1, 5, 3]] = f32::INFINITY;
    for engine in [&full_engine(), &cramped_engine()] {
        let mut cache = KvCache::new(engine, CacheShape::new(2, 2, 40, 70).element(I8)).unwrap();
        let given = engine.upload(&keys).unwrap();
        run(engine, cache.append(&given, &given));
        let inputs = cache.inputs(&given);
        for roles in [[Input::K, Input::KScales], [Input::V, Input::VScales]] {
            let [integers, scales] = roles.map(|role| download(engine, inputs.get(role).unwrap()));
            for (item, head, row, group) in ndarray::indices((2, 2, 40, 3)) {
                let own = s![item, head, row, 32 * group..70.min(32 * group + 32)];
                let largest = keys.slice(own).fold(0_f32, |most, value| most.max(value.abs()));
                let scale = scales[[item, head, row, group]];
                assert_eq!(scale.is_nan(), largest.is_infinite());
                let is_near =
                    |&integer: &f32, &key: &f32| (integer * scale - key).abs() <= largest / 251.0;
                assert!(
                    scale.is_nan()
                        || Zip::from(integers.slice(own)).and(keys.slice(own)).all(is_near)
                );
            }
        }
    }
}

/// `docs/serving.md` states what this prints.
#[test]
fn the_output_is_within_a_hundredth_of_its_size() {
    let [q, k, v] = [(8, 16), (2, 1024), (2, 1024)].map(|(heads, rows)| {
        let sum = (0..12).map(|seed| {
            noise(
                &[1, heads, rows, 64],
                fastrand::Rng::with_seed(seed + (heads * rows) as u64).u64(..),
            )
        });
        sum.reduce(|a, b| a + b).unwrap() / 4.0
    });
    let v = v.slice(s![.., .., ..;-1, ..]).to_owned().into_dyn();
    let expected =
        reference::attend(&Attention::new(), &Arrays::new(&q, &k, &v)).unwrap().output.into_dyn();
    let size = |array: &ArrayD<f64>| array.pow2().sum().sqrt();
    for (engine, (keys, values)) in both_tilings().iter().zip([(I8, I8), (F16, I8)]) {
        let mut cache =
            KvCache::new(engine, CacheShape::new(1, 2, 1024, 64).elements(keys, values)).unwrap();
        let [q, k, v] = [&q, &k, &v].map(|array| engine.upload(array).unwrap());
        run(engine, cache.append(&k, &v));
        let (inputs, outputs) =
            (cache.inputs(&q), Outputs::new(poisoned(engine, F32, expected.shape())));
        run(
            engine,
            engine.plan(&Attention::new(), &inputs, &outputs).unwrap().recording(&inputs, &outputs),
        );
        let found = download(engine, outputs.output());
        let error = size(&(found.mapv(f64::from) - &expected)) / size(&expected);
        println!("{keys} keys and {values} values: a relative error of {error:.4}");
        assert!(error < 0.01, "{error}");
        assert_close("output", &found, &expected, 0.01);
    }
}
