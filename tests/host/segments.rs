//! `Coverage` keeps packed documents apart, as a call does.

use wgpu_attention::ndarray::{Array4, Axis, array, s, stack};
use wgpu_attention::{Arrays, Attention, Coverage, Error, Pattern, reference};

fn packed() -> Attention {
    let ids = array![[0, 0, 0, 1, 1, 1, 1, 2], [5, 5, 9, 9, 9, 5, 5, 5]];
    Attention::new().pattern(Pattern::window(2, 2) | Pattern::global([1])).segment_ids(ids)
}

/// As the manual divides a call's keys for merging.
#[test]
fn masks_can_stand_in_for_segments() {
    let x = Array4::from_shape_fn((2, 1, 8, 4), |(b, _, t, d)| ((b + 3 * t + t * d) as f32).sin());
    let arrays = Arrays::new(&x, &x, &x);
    let expected = reference::attend_with_weights(&packed(), &arrays).unwrap();
    let has_weight = expected.weights.unwrap().mapv(|weight| weight > 0.0);
    let layouts = arrays.layouts().unwrap();
    for coverage in [Coverage::of(&packed(), &layouts), Coverage::new(&packed(), 8, 8)] {
        let coverage = coverage.unwrap();
        let [first, second] = [0, 1].map(|item| coverage.mask(item, 0).unwrap());
        let masks = stack![Axis(0), first, second].insert_axis(Axis(1));
        assert_eq!(masks, has_weight);
        let masked = Attention::new().pattern(Pattern::mask(masks));
        assert_eq!(reference::attend(&masked, &arrays).unwrap().output, expected.output);

        assert_eq!(coverage.pairs(), has_weight.iter().filter(|&&has| has).count() as u64);
        assert_eq!(coverage.keys_of_row(1, 0, 5).unwrap(), [1, 5, 6, 7]);
        let density = has_weight.slice(s![0, 0, .., ..]).mapv(f64::from);
        assert_eq!(coverage.block_density(0, 0, 1).unwrap(), density);
    }
}

#[test]
fn segments_of_another_length_are_refused() {
    assert!(matches!(Coverage::new(&packed(), 8, 9), Err(Error::Shape(_))));
}
