//! Grid tables and DeBERTa, beyond the sizes of the drawn calls.

use wgpu_attention::{Arrays, Attention, Input, Lengths, Pattern, Position};

use crate::gradients::{assert_gradients, output_gradients};
use crate::support::{
    assert_refused, assert_right, both_tilings, full_engine, noise, self_attention,
};

fn assert_both_passes(attention: &Attention, arrays: &Arrays<'_>) {
    for engine in both_tilings() {
        assert_right(&engine, attention, arrays);
        assert_gradients(&engine, attention, arrays, &output_gradients(attention, arrays));
    }
}

#[test]
fn a_table_on_three_axes_and_on_one() {
    let arrays = self_attention(&[2, 2, 210, 16]);
    let video = Attention::new().position(Position::grid(&[5, 6, 7]));
    let video = video.pattern(Pattern::neighbourhood(Some(&[5, 6, 7]), &[3, 5, 5]));
    assert_both_passes(&video, &arrays.clone().with(Input::GridTable, noise(&[2, 3, 5, 13], 4)));
    let line = Attention::new().position(Position::grid(&[210]));
    assert_right(&full_engine(), &line, &arrays.with(Input::GridTable, noise(&[9], 4)));
}

#[test]
fn a_grid_table_on_a_cache() {
    let attention = Attention::new().position(Position::grid(&[6, 7])).causal(true);
    let arrays =
        Arrays::new(noise(&[3, 2, 2, 16], 1), noise(&[3, 1, 42, 16], 2), noise(&[3, 1, 42, 16], 3));
    let arrays = arrays.with(Input::GridTable, noise(&[2, 5, 5], 4));
    assert_both_passes(&attention, &arrays.clone().lengths(Lengths::cached([42, 0, 9])));
    assert_refused(
        full_engine()
            .attend_blocking(&attention, &arrays.clone().lengths(Lengths::cached([42, 1, 9]))),
        "queries at -1..1",
    );
    assert_refused(
        full_engine().attend_blocking(&attention, &arrays.lengths(Lengths::ring([42, 43, 9]))),
        "all within 0..42",
    );
}

#[test]
fn deberta_with_the_checkpoints_buckets() {
    let attention =
        Attention::new().position(Position::deberta(Some(512))).scale(0.25).query_offset(650);
    let arrays = Arrays::new(
        noise(&[1, 2, 40, 16], 1),
        noise(&[1, 1, 1400, 16], 2),
        noise(&[1, 1, 1400, 16], 3),
    )
    .with(Input::DebertaKeys, noise(&[2, 512, 16], 4))
    .with(Input::DebertaQueries, noise(&[2, 512, 16], 5));
    assert_both_passes(&attention, &arrays);
}

#[test]
fn tables_and_grids_that_do_not_fit() {
    let refused = |position, inputs: &[(Input, &[usize])], message| {
        let arrays = inputs.iter().fold(self_attention(&[2, 12, 4]), |all, &(input, shape)| {
            all.with(input, noise(shape, 4))
        });
        assert_refused(
            full_engine().attend_blocking(&Attention::new().position(position).scale(0.5), &arrays),
            message,
        );
    };
    let table = |shape| [(Input::GridTable, shape)];
    for shape in [&[3, 5][..], &[12, 0], &[], &[1, 2, 2, 3], &[usize::MAX, 12]] {
        refused(Position::grid(shape), &table(&[3, 3][..]), "the grid's shape");
    }
    for shape in [&[2, 3, 4][..], &[3, 3, 3], &[2, 1, 3, 3], &[0, 3]] {
        refused(Position::grid(&[3, 4]), &table(shape), "shape for grid_table");
    }
    let vectors = |shape| [(Input::DebertaKeys, shape), (Input::DebertaQueries, shape)];
    refused(Position::deberta(None), &vectors(&[2, 7, 4][..]), "an even number of vectors");
    refused(Position::deberta(None), &vectors(&[2, 0, 4]), "an even number of vectors");
    refused(
        Position::deberta(None),
        &vectors(&[2, 8, 4])[..1],
        "deberta_queries: expected this tensor",
    );
    refused(Position::deberta(Some(3)), &vectors(&[2, 8, 4]), "max_distance: expected more than 3");
}
