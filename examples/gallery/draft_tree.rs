//! ```text
//! i sees j  if  j < PREFIX  or  tree[i - PREFIX, j - PREFIX]
//! ```
//!
//! Speculative decoding checks a tree of guessed tokens in one call. Each guess sees the accepted text,
//! its own ancestors and itself. The tree is a tensor, so the next one needs no new plan.

use std::iter::successors;

use fastrand::Rng;
use wgpu_attention::ndarray::Array2;
use wgpu_attention::{Arrays, Attention, Custom, Input};

use crate::noise;

/// The tokens accepted so far.
const PREFIX: usize = 50;
/// For each draft token, the one that it follows.
const PARENTS: [Option<usize>; 7] = [None, Some(0), Some(0), Some(1), Some(1), Some(2), Some(4)];

pub(crate) fn problem(random: &mut Rng) -> (Attention, Arrays<'static>) {
    let drafts = PARENTS.len();
    let tree = Array2::from_shape_fn((drafts, drafts), |(draft, other)| {
        successors(Some(draft), |&token| PARENTS[token]).any(|token| token == other)
    });

    let arrays = Arrays::new(
        // The queries are the drafts alone. By default they stand at the last positions.
        noise([4, drafts, 16], random),
        noise([2, PREFIX + drafts, 16], random),
        noise([2, PREFIX + drafts, 16], random),
    )
    .with(Input::User0, tree.clone());

    let custom = Custom::new()
        .tensor("tree", Input::User0)
        .visible(&format!("return j < {PREFIX} || user_tree(i - {PREFIX}, j - {PREFIX}) > 0.0;"))
        .visible_twin(move |_item, _head, i, j| {
            let (i, j) = (i as usize, j as usize);
            j < PREFIX || tree[[i - PREFIX, j - PREFIX]]
        });
    (Attention::new().custom(custom), arrays)
}
