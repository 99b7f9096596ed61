//! T5's buckets, in the library and in the reference, against those of transformers.

use wgpu_attention::ndarray::{Array1, Array2, Array3};
use wgpu_attention::position::T5Buckets;
use wgpu_attention::{Arrays, Attention, Input, Position, reference};

struct Setting {
    buckets: usize,
    max_distance: usize,
    two_way: bool,
    first_distances: Vec<u64>,
}

impl Setting {
    fn all() -> Vec<Self> {
        let parse = |line| {
            let json: serde_json::Value = serde_json::from_str(line).unwrap();
            let edges = json["first_distance_of_bucket"].clone();
            Self {
                buckets: json["num_buckets"].as_u64().unwrap() as usize,
                max_distance: json["max_distance"].as_u64().unwrap() as usize,
                two_way: json["bidirectional"].as_bool().unwrap(),
                first_distances: serde_json::from_value(edges).unwrap(),
            }
        };
        let all: Vec<_> = include_str!("../vectors/t5_buckets.jsonl").lines().map(parse).collect();
        assert_eq!(all.len(), 234);
        all
    }

    /// Every distance out to beyond the last bucket, with the bucket that transformers gives it.
    fn expected(&self) -> impl Iterator<Item = (i64, usize)> {
        let reach = self.max_distance as i64 + 2;
        (-reach..=reach).map(|distance| {
            let x = distance.unsigned_abs();
            let bucket = self.first_distances.iter().rposition(|&first| first <= x).unwrap();
            match (distance > 0, self.two_way) {
                (false, _) => (distance, bucket),
                (true, true) => (distance, bucket + self.buckets / 2),
                (true, false) => (distance, 0),
            }
        })
    }
}

#[test]
fn public_buckets_equal_those_of_transformers() {
    for setting @ Setting { buckets, max_distance, two_way, .. } in &Setting::all() {
        let make = if *two_way { T5Buckets::two_way } else { T5Buckets::one_way };
        let ours = make(*buckets, *max_distance).unwrap();
        assert_eq!(ours.first_distances(), setting.first_distances);
        for (distance, bucket) in setting.expected() {
            assert_eq!(ours.bucket(distance), bucket, "{distance} in {buckets}, {max_distance}");
        }
    }
}

/// With one key, no content and `table[n] = n`, a row's `lse` is the bucket of its distance.
#[test]
fn reference_buckets_equal_those_of_transformers() {
    for setting @ Setting { buckets, max_distance, two_way, .. } in &Setting::all() {
        let expected: Vec<_> = setting.expected().collect();
        let scheme = if *two_way { Position::t5_two_way } else { Position::t5_one_way };
        let attention =
            Attention::new().position(scheme(*max_distance)).query_offset(expected[0].0);
        let (q, key) = (Array3::<f32>::zeros([1, expected.len(), 1]), Array2::<f32>::zeros([1, 1]));
        let table = Array1::from_shape_fn(*buckets, |bucket| bucket as f32);
        let arrays = Arrays::new(&q, &key, &key).with(Input::T5Table, &table);
        let lse = reference::attend(&attention, &arrays).unwrap().lse;
        // Distances fall as the rows go on.
        for (&found, &(distance, bucket)) in lse.iter().zip(expected.iter().rev()) {
            assert_eq!(found, bucket as f64, "{distance} in {buckets}, {max_distance}");
        }
    }
}
