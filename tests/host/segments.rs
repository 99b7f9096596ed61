//! `Coverage` keeps packed documents apart, as a call does.

use wgpu_attention::ndarray::{Array4, Axis, array, s, stack};
use wgpu_attention::{Arrays, Attention, Coverage, Error, Pattern, reference};

fn sparse() -> Attention {
    Attention::new().pattern(Pattern::window(2, 2) | Pattern::global([1]))
}

fn tokens(count: usize) -> Arrays<'static> {
    let x =
        Array4::from_shape_fn((2, 1, count, 4), |(b, _, t, d)| ((b + 3 * t + t * d) as f32).sin());
    Arrays::new(x.clone(), x.clone(), x)
}

fn packed(arrays: Arrays<'_>) -> Arrays<'_> {
    arrays.segment_ids(array![[0, 0, 0, 1, 1, 1, 1, 2], [5, 5, 9, 9, 9, 5, 5, 5]])
}

#[test]
fn masks_can_stand_in_for_segments() {
    let arrays = packed(tokens(8));
    let expected = reference::attend_with_weights(&sparse(), &arrays).unwrap();
    let has_weight = expected.weights.unwrap().mapv(|weight| weight > 0.0);
    let coverage = Coverage::of(&sparse(), &arrays.layouts().unwrap()).unwrap();
    let [first, second] = [0, 1].map(|item| coverage.mask(item, 0).unwrap());
    let masks = stack![Axis(0), first, second].insert_axis(Axis(1));
    assert_eq!(masks, has_weight);
    let masked = Attention::new().pattern(Pattern::mask(masks));
    assert_eq!(reference::attend(&masked, &tokens(8)).unwrap().output, expected.output);

    assert_eq!(coverage.pairs(), has_weight.iter().filter(|&&has| has).count() as u64);
    assert_eq!(coverage.keys_of_row(1, 0, 5).unwrap(), [1, 5, 6, 7]);
    let density = has_weight.slice(s![0, 0, .., ..]).mapv(f64::from);
    assert_eq!(coverage.block_density(0, 0, 1).unwrap(), density);
}

#[test]
fn segments_of_another_length_are_refused() {
    let layouts = packed(tokens(9)).layouts().unwrap();
    assert!(matches!(Coverage::of(&sparse(), &layouts), Err(Error::Shape(_))));
}
