//! Wrong lists and wrong selections get typed errors that name them.

use ndarray::{Array2, Array4};
use wgpu_attention::{
    Arrays, Attention, Coverage, Element, Error, HostTensor, Input, Layout, Lengths, MAX_SELECTED,
    Pattern, Scores, Tensors, reference,
};

use super::{empty_lists, floats};
use crate::support::{assert_refused, full_engine, noise};

fn arrays() -> Arrays<'static> {
    Arrays::new(noise(&[2, 6, 10, 4], 1), noise(&[2, 2, 12, 4], 2), noise(&[2, 2, 12, 4], 3))
}

fn with_lists(shape: [usize; 4]) -> Arrays<'static> {
    arrays().with(Input::Selected, Array4::<i32>::zeros(shape))
}

/// The reference and the device refuse alike.
#[track_caller]
fn refusal(pattern: Pattern, arrays: &Arrays<'_>) -> Error {
    let attention = Attention::new().pattern(pattern);
    let error = full_engine().attend_blocking(&attention, arrays).unwrap_err();
    assert_eq!(reference::attend(&attention, arrays).unwrap_err(), error);
    error
}

#[test]
fn lists_of_the_wrong_shape_type_or_length() {
    let named = |wrong: &wgpu_attention::Mismatch| wrong.argument == "selected";
    let refused = |arrays| refusal(Pattern::selected(4, 2), &arrays);
    for shape in [[3, 2, 3, 5], [2, 3, 3, 5], [2, 0, 3, 5], [2, 2, 10, 5], [2, 2, 1, 5]] {
        assert!(
            matches!(refused(with_lists(shape)), Error::Shape(wrong) if named(&wrong)),
            "{shape:?}"
        );
    }
    for element in [Element::F32, Element::F16, Element::U8, Element::I8] {
        let lists = HostTensor::from(Array4::<f32>::zeros((2, 2, 3, 5))).cast(element);
        assert!(
            matches!(refused(arrays().with(Input::Selected, lists)), Error::Element(wrong) if named(&wrong))
        );
    }
    assert!(
        matches!(refused(with_lists([1, 1, 3, MAX_SELECTED + 1])), Error::Limit(wrong) if named(&wrong))
    );
    assert!(matches!(refused(arrays()), Error::Presence(wrong) if named(&wrong)));
    let unused = refusal(Pattern::full(), &with_lists([2, 2, 3, 5]));
    assert!(matches!(unused, Error::Presence(wrong) if named(&wrong)));
}

#[test]
fn parts_that_have_no_meaning() {
    let lists = with_lists([1, 1, 10, 5]);
    let packed = Arrays::new(noise(&[1, 10, 4], 1), noise(&[1, 10, 4], 2), noise(&[1, 10, 4], 3))
        .with(Input::Selected, Array2::<i32>::zeros((5, 3)))
        .lengths(Lengths::sequences([0, 4, 10], [0, 4, 10]));
    let cases = [
        (Pattern::selected(0, 1), &lists, "the rows of a selected part"),
        (Pattern::selected(1, 0), &lists, "the block size of a selected part"),
        (Pattern::selected(1, 1) | Pattern::selected(1, 2), &lists, "one selected part"),
        (Pattern::selected(2, 1), &packed, "1 where rows are packed"),
        (
            Pattern::selected(1, 1),
            &lists.clone().lengths(Lengths::ring([12, 13])),
            "overwritten or freed",
        ),
    ];
    for (pattern, arrays, cause) in cases {
        assert_refused(Err::<(), _>(refusal(pattern, arrays)), cause);
    }
    let attention = Attention::new().pattern(Pattern::selected(1, 1));
    assert_refused(Coverage::new(&attention, 10, 12), "selected: expected its lists on the host");
}

#[test]
fn selections_that_cannot_be_made() {
    let engine = &full_engine();
    let inputs = engine.upload_all(&arrays()).unwrap();
    let select = |pattern, inputs: &Tensors, scores, shape| {
        engine.select(
            &Attention::new().pattern(pattern),
            inputs,
            &scores,
            &empty_lists(engine, shape),
        )
    };
    let (single, lists) = (|| Pattern::selected(1, 1), [2, 2, 10, 3]);
    let weights = || Scores::Indexer(floats(engine, &[2, 6, 10]));
    assert_refused(select(Pattern::full(), &inputs, Scores::MeanKeys, lists), "a selected part");
    assert_refused(
        select(single(), &inputs, Scores::MeanKeys, [1, 2, 10, 3]),
        "lists for each batch item",
    );
    assert_refused(
        select(single(), &inputs, Scores::MeanKeys, [2, 1, 10, 3]),
        "lists for each key head",
    );
    assert_refused(
        select(Pattern::selected(1, 2), &inputs, weights(), lists),
        "single rows and single keys",
    );
    assert_refused(
        select(single(), &inputs, Scores::Indexer(floats(engine, &[2, 10, 6])), lists),
        "weights",
    );
    assert_refused(
        select(single(), &inputs, Scores::Given(floats(engine, &[2, 2, 10, 11])), lists),
        "scores",
    );
    let masked = inputs.clone().with(Input::KeyMask, floats(engine, &[2, 12]));
    assert_refused(select(single(), &masked, weights(), lists), "key_mask");
    assert_refused(
        select(single(), &inputs.clone().segment_ids(Array2::zeros((1, 12))), weights(), lists),
        "segment_ids",
    );

    let keys = engine.allocate(Layout::new(Element::F16, [(1 << 21) + 1, 1])).unwrap();
    let long = Tensors::new(floats(engine, &[1, 1]), &keys, &keys);
    assert_refused(
        select(single(), &long, Scores::MeanKeys, [1; 4]),
        "the keys or blocks to choose from",
    );
    assert_refused(
        select(Pattern::selected(1, 1 << 20), &long, Scores::MeanKeys, [1; 4]),
        "a pooled block",
    );
}
