//! What a cache holds after each of its operations.

use ndarray::{ArrayD, s};
use wgpu_attention::Element::{self, BF16, F16, F32};
use wgpu_attention::{CacheShape, Engine, Error, HostTensor, Input, KvCache, Recording, Result};

use super::{download, noise_in, run, stored};
use crate::support::{cramped_engine, full_engine};

/// Appends one key for each number to every item of a cache with one head of size 1.
fn append(cache: &mut KvCache, keys: &[f32], counts: &[usize]) -> Result<Recording> {
    let shape = vec![cache.lengths().len(), 1, keys.len(), 1];
    let k = ArrayD::from_shape_fn(shape, |at| keys[at[2]]);
    cache.append_last(
        &full_engine().upload(&k).unwrap(),
        &full_engine().upload(-k).unwrap(),
        counts,
    )
}

/// The filled slots of each item.
fn contents(cache: &KvCache) -> Vec<Vec<f32>> {
    let [keys, values] = [Input::K, Input::V]
        .map(|input| download(&full_engine(), &stored(&full_engine(), cache, input)));
    assert_eq!(values, -&keys);
    let items = keys.outer_iter().zip(cache.lengths());
    items.map(|(keys, length)| keys.iter().take(length as usize).copied().collect()).collect()
}

fn empty(batch: usize, capacity: usize, is_ring: bool) -> KvCache {
    KvCache::new(&full_engine(), CacheShape::new(batch, 1, capacity, 1).ring(is_ring)).unwrap()
}

#[test]
fn items_grow_and_shrink_apart() {
    let engine = &full_engine();
    let mut cache = empty(2, 5, false);
    run(engine, append(&mut cache, &[1.0, 2.0, 3.0], &[3, 1]));
    assert_eq!(contents(&cache), [vec![1.0, 2.0, 3.0], vec![3.0]]);
    cache.truncate(&[2]).unwrap();
    run(engine, append(&mut cache, &[4.0], &[1]));
    assert_eq!(contents(&cache), [vec![1.0, 2.0, 4.0], vec![3.0, 4.0]]);
    cache.truncate(&[0, 9]).unwrap();
    run(engine, append(&mut cache, &[5.0], &[1, 0]));
    assert_eq!(contents(&cache), [vec![5.0], vec![3.0, 4.0]]);
    cache.reset();
    assert_eq!(cache.lengths(), [0, 0]);
}

#[test]
fn appending_past_the_capacity_changes_nothing() {
    let mut cache = empty(2, 3, false);
    run(&full_engine(), append(&mut cache, &[1.0, 2.0], &[1, 2]));
    let error = append(&mut cache, &[3.0, 4.0], &[2]).unwrap_err();
    assert!(matches!(error, Error::Limit(_)));
    assert!(error.to_string().ends_with("expected at most 3 keys, found 4 for item 1"), "{error}");
    assert_eq!(contents(&cache), [vec![2.0], vec![1.0, 2.0]]);
}

#[test]
fn a_ring_keeps_the_last_keys() {
    let engine = &full_engine();
    let mut cache = empty(1, 3, true);
    run(engine, append(&mut cache, &[0.0, 1.0], &[2]));
    run(engine, append(&mut cache, &[2.0, 3.0], &[2]));
    assert_eq!(contents(&cache), [[3.0, 1.0, 2.0]]);
    run(engine, append(&mut cache, &[4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0], &[7]));
    assert_eq!(contents(&cache), [[9.0, 10.0, 8.0]]);

    assert!(matches!(cache.truncate(&[8]), Err(Error::Value(_))));
    assert_eq!(cache.lengths(), [11]);
    cache.truncate(&[10]).unwrap();
    run(engine, append(&mut cache, &[11.0], &[1]));
    assert_eq!(contents(&cache), [[9.0, 11.0, 8.0]]);
    cache.truncate(&[0]).unwrap();
    assert_eq!(cache.lengths(), [0]);
}

#[test]
fn appends_that_were_never_submitted_can_be_undone() {
    let engine = &full_engine();
    for (capacity, is_ring, expected) in
        [(9, false, &[1.0, 2.0, 3.0, 4.0][..]), (3, true, &[4.0, 2.0, 3.0])]
    {
        let mut cache = empty(1, capacity, is_ring);
        run(engine, append(&mut cache, &[1.0, 2.0, 3.0], &[3]));
        let submitted = cache.lengths();
        drop(append(&mut cache, &[6.0, 7.0], &[2]).unwrap());
        assert_eq!(cache.lengths(), submitted);
        let mut encoder = engine.device().create_command_encoder(&Default::default());
        append(&mut cache, &[8.0, 9.0], &[2]).unwrap().encode(&mut encoder).unwrap();
        drop(encoder);
        cache.truncate(&submitted).unwrap();
        run(engine, append(&mut cache, &[4.0], &[1]));
        assert_eq!(contents(&cache), [expected]);
    }
}

/// Appends `rows` rows twice, from and to any type.
fn check_copies(engine: &Engine, [batch, rows, size]: [usize; 3], from: Element, to: Element) {
    let shape = CacheShape::new(batch, 2, 2 * rows + 1, size).element(to);
    let mut cache = KvCache::new(engine, shape).unwrap();
    let elements = batch * 2 * (2 * rows + 1) * size;
    assert_eq!(
        stored(engine, &cache, Input::K).buffer().size(),
        (elements * to.size()).next_multiple_of(4) as u64
    );
    let array = noise_in(from, &[batch, 2 * rows, 2, size], 1);
    let tokens = engine.upload(&array).unwrap();
    let heads = tokens.layout().swap_axes(1, 2).unwrap();
    for first in [0, rows] {
        let part = tokens.with_layout(heads.narrow(2, first..first + rows).unwrap());
        run(engine, cache.append(&part, &part));
    }
    let expected = HostTensor::from(array.values().permuted_axes(vec![0, 2, 1, 3])).cast(to);
    for input in [Input::K, Input::V] {
        let found = download(engine, &stored(engine, &cache, input));
        assert_eq!(found.slice(s![.., .., ..2 * rows, ..]).into_dyn(), expected.values());
        assert!(found.slice(s![.., .., 2 * rows, ..]).iter().all(|&value| value == 0.0));
    }
}

#[test]
fn half_precision_stays_half_at_odd_sizes() {
    for (from, to) in [(F16, F16), (F32, BF16), (BF16, F32)] {
        check_copies(&full_engine(), [3, 3, 5], from, to);
    }
}

#[test]
fn appends_are_split_by_lowered_limits() {
    check_copies(&cramped_engine(), [1, 250, 8], F32, F32);
    check_copies(&cramped_engine(), [70, 1, 8], F32, F32);
}
