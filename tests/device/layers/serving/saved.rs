//! A saved sequence comes back whole, or is refused.

use safetensors::SafeTensors;
use wgpu_attention::Element::{F16, F32, I8};
use wgpu_attention::{CacheShape, Checkpoint, Error, PagedCache, Paging};

use super::{KEY_HEADS, fill};
use crate::layers::run;
use crate::support::{assert_refused, cramped_engine, full_engine};

/// What version 1 wrote for [`saved`]. Every later release must load it.
const VERSION_1: &[u8] = include_bytes!("../../../vectors/saved_cache_1.safetensors");

fn shape() -> CacheShape {
    CacheShape::new(2, KEY_HEADS, 100, 6).value_size(3).elements(I8, F16)
}

/// Of 14 tokens, a window has freed those from 4 to 8.
fn saved() -> Vec<u8> {
    let mut cache =
        PagedCache::new(&full_engine(), shape(), Paging::new(5, 4).layers(2).window(3, 1)).unwrap();
    let sequence = cache.add().unwrap();
    for count in [12, 2] {
        fill(&full_engine(), &mut cache, (sequence, count), 2, [6, 3]);
    }
    cache.save_blocking(sequence).unwrap()
}

#[test]
fn version_2_adds_only_the_provenance() {
    let saved = saved();
    let [old, new] = [VERSION_1, &saved].map(|bytes| SafeTensors::deserialize(bytes).unwrap());
    for name in ["positions", "records", "sizes"] {
        assert_eq!(old.tensor(name).unwrap(), new.tensor(name).unwrap());
    }
    let shapes = Checkpoint::new(&saved)
        .unwrap()
        .shapes()
        .into_iter()
        .map(|(name, shape)| format!("{name} {shape:?}"))
        .collect::<Vec<_>>();
    assert_eq!(
        shapes,
        [
            "checksum [1]",
            "positions [3]",
            "provenance [2, 3]",
            "records [2, 10, 2, 20]",
            "sizes [6]"
        ]
    );
}

#[test]
fn version_1_and_version_2_load_into_pages_of_any_size() {
    let saved = saved();
    let sizes = [1, 3, 4, 16].into_iter();
    for (page_size, bytes) in sizes.flat_map(|size| [(size, VERSION_1), (size, &saved)]) {
        let mut cache =
            PagedCache::new(&full_engine(), shape(), Paging::new(10, page_size).layers(2)).unwrap();
        let (sequence, recording) = cache.load(bytes).unwrap();
        run(&full_engine(), Ok(recording));
        assert_eq!(cache.length(sequence), Ok(14));
        assert_eq!(cache.save_blocking(sequence).unwrap(), saved);
    }
}

#[test]
fn empty_sequences_and_those_past_a_binding_come_back() {
    for length in [0, 90] {
        let shape = CacheShape::new(1, KEY_HEADS, 100, 7);
        let [bytes, cramped] = [&full_engine(), &cramped_engine()].map(|engine| {
            let mut cache = PagedCache::new(engine, shape, Paging::new(24, 4)).unwrap();
            let sequence = cache.add().unwrap();
            fill(engine, &mut cache, (sequence, length), 1, [7, 7]);
            let bytes = cache.save_blocking(sequence).unwrap();
            cache.remove(sequence).unwrap();
            let (sequence, recording) = cache.load(&bytes).unwrap();
            run(engine, Ok(recording));
            assert_eq!(cache.save_blocking(sequence).unwrap(), bytes);
            bytes
        });
        assert_eq!(bytes, cramped);
    }
}

#[test]
fn a_damaged_file_changes_nothing() {
    let mut cache = PagedCache::new(&full_engine(), shape(), Paging::new(9, 4).layers(2)).unwrap();
    for bytes in [VERSION_1, &saved()] {
        for end in 0..bytes.len() {
            assert!(matches!(cache.load(&bytes[..end]), Err(Error::Format(_))), "cut at {end}");
            let mut flipped = bytes.to_vec();
            flipped[end] ^= 1;
            assert!(matches!(cache.load(&flipped), Err(Error::Format(_))), "flipped at {end}");
        }
    }
    let at = VERSION_1.windows(3).position(|text| text == b"\"1\"").unwrap();
    let later = [&VERSION_1[..at], b"\"3\"", &VERSION_1[at + 3..]].concat();
    assert_refused(cache.load(&later), r#"it has version "3", and this release reads ["1", "2"]"#);
    assert_eq!(cache.free_pages(), 9);
}

#[test]
fn a_file_for_another_cache_is_refused_by_what_differs() {
    let paging = Paging::new(9, 4).layers(2);
    for (shape, paging, message) in [
        (shape(), paging.layers(3), "layers of the saved cache: expected 3, found 2"),
        (shape().value_size(4), paging, "value_size of the saved cache: expected 4, found 3"),
        (
            shape().elements(I8, F32),
            paging,
            "the values' type of the saved cache: expected f32, found f16",
        ),
        (shape(), Paging::new(2, 4).layers(2), "the cache's pool: expected at most 2 pages"),
        (
            CacheShape::new(2, KEY_HEADS, 13, 6).value_size(3).elements(I8, F16),
            paging,
            "the cache's capacity",
        ),
    ] {
        assert_refused(
            PagedCache::new(&full_engine(), shape, paging).unwrap().load(VERSION_1),
            message,
        );
    }
}
