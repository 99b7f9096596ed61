//! ```text
//! score += rows[h, i, y] + columns[h, i, x]      where key j lies at (y, x) = (j / WIDTH, j % WIDTH)
//!
//! rows[h, i, y]    = q[h, i]·by_dy[i / WIDTH - y + HEIGHT - 1]
//! columns[h, i, x] = q[h, i]·by_dx[i % WIDTH - x + WIDTH - 1]
//! ```
//!
//! The image encoder of SAM, the Segment Anything Model, learns a vector for each distance along each
//! axis. A query thus needs `HEIGHT + WIDTH` numbers, where a stored bias takes `HEIGHT * WIDTH`.

use fastrand::Rng;
use wgpu_attention::ndarray::{Array3, s};
use wgpu_attention::{Arrays, Attention, Custom, Input};

use crate::noise;

const HEADS: usize = 2;
const HEIGHT: usize = 9;
const WIDTH: usize = 12;
const TOKENS: usize = HEIGHT * WIDTH;
const HEAD_SIZE: usize = 16;

pub(crate) fn problem(random: &mut Rng) -> (Attention, Arrays<'static>) {
    let [q, k, v] = [(); 3].map(|()| noise([HEADS, TOKENS, HEAD_SIZE], random));
    let mut along = |length: usize, coordinate: fn(usize) -> usize| {
        let vectors = noise([2 * length - 1, HEAD_SIZE], random);
        Array3::from_shape_fn((HEADS, TOKENS, length), |(head, i, other)| {
            vectors.row(coordinate(i) + length - 1 - other).dot(&q.slice(s![head, i, ..]))
        })
    };
    let (rows, columns) = (along(HEIGHT, |i| i / WIDTH), along(WIDTH, |i| i % WIDTH));
    let arrays =
        Arrays::new(q, k, v).with(Input::User0, rows.clone()).with(Input::User1, columns.clone());

    let custom = Custom::new()
        .tensor("rows", Input::User0)
        .tensor("columns", Input::User1)
        .score(&format!(
            "return score + user_rows(head, i, j / {WIDTH}) + user_columns(head, i, j % {WIDTH});"
        ))
        .score_twin(move |score, _item, head, i, j| {
            let (head, i, j) = (head as usize, i as usize, j as usize);
            score + f64::from(rows[[head, i, j / WIDTH]]) + f64::from(columns[[head, i, j % WIDTH]])
        });
    (Attention::new().custom(custom), arrays)
}
