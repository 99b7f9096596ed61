//! Cuts a selection into pieces whose tensors fit their bindings, and whose scores fit their budget.

use std::ops::Range;

use super::check::CheckedChoice;
use crate::runtime::{Limits, ROW_AXES, fitting_lengths};
use crate::schedule::{Axis, Choosable};
use crate::spec::{Input, Scores};
use crate::tensor::{Element, Layout};

/// The scores of a piece take an eighth of all, but enough to fill a GPU and no more than that needs.
const SCORE_BYTES: Range<u64> = 1 << 18..64 << 20;
/// That one thread sums.
const MOST_HEADS: usize = 1024;

/// The most of each that one dispatch takes.
pub(super) struct PieceSizes {
    pub(super) items: usize,
    /// Of heads that share a list.
    pub(super) groups: usize,
    pub(super) lists: usize,
    pub(super) heads: usize,
}

impl PieceSizes {
    /// `blocks` are the most that any list is chosen from, and `pooled` the columns of a pooled vector.
    pub(super) fn new(
        CheckedChoice { call, lists, .. }: &CheckedChoice,
        scores: &Scores<Layout>,
        [blocks, pooled]: [usize; 2],
        limits: Limits,
    ) -> Self {
        let (shape, bytes) = (&call.shape, limits.tensor_bytes());
        let layout = |input: Input| call.layout(input.name()).copied();
        let floats = |dims: [usize; 4]| (Layout::new(Element::F32, dims), ROW_AXES);
        let (groups, numbers) = (shape.heads / lists.heads, shape.queries.div_ceil(lists.rows));
        let by_list = |columns| floats([shape.row_items(), groups, numbers, columns]);

        let words =
            Layout::new(Element::U8, [shape.row_items(), 1, numbers, 2 * Choosable::LIST_BYTES]);
        let own = layout(Input::Selected).into_iter().chain([words]);
        let mut tensors = Vec::from_iter(own.map(|own| (own, ROW_AXES)).chain([by_list(pooled)]));
        let mut lengths = [shape.batch, groups, numbers];
        if let Scores::Given(given) = scores {
            tensors.push((*given, ROW_AXES));
            let [items, groups, lists] = fitting_lengths(lengths, &tensors, bytes);
            return Self { items, groups, lists, heads: 0 };
        }
        let all = by_list(blocks);
        let budget = (all.0.buffer_size() / 8).clamp(SCORE_BYTES.start, SCORE_BYTES.end).min(bytes);
        lengths = fitting_lengths(fitting_lengths(lengths, &tensors, bytes), &[all], budget);

        let of_keys =
            [Input::K, Input::KScales].into_iter().filter_map(|input| call.operand(input.name()));
        let of_keys = of_keys.map(|own| (own.layout, own.axes.map(by_plane)));
        let pooled = (
            floats([shape.batch, shape.key_heads, blocks, pooled]).0,
            [Some(0), Some(1), None, None],
        );
        let of_keys = Vec::from_iter(of_keys.chain([pooled]));
        let [items, key_heads] = fitting_lengths([lengths[0], shape.key_heads], &of_keys, bytes);
        // Whole key heads, or else one group, so that no piece reaches into one more.
        let groups_a_key_head = groups / shape.key_heads;
        let groups = (key_heads.min(lengths[1] / groups_a_key_head) * groups_a_key_head).max(1);

        let weights = scores.tensor().map(|(_, weights)| weights.as_column());
        let by_row =
            Vec::from_iter(layout(Input::Q).into_iter().chain(weights).map(|own| (own, ROW_AXES)));
        let most = [
            items,
            (groups * lists.heads).min(MOST_HEADS),
            shape.queries.min(lengths[2] * lists.rows),
        ];
        let [items, heads, rows] = fitting_lengths(most, &by_row, bytes);
        let lists = if rows == most[2] { lengths[2] } else { (rows / lists.rows).max(1) };
        Self { items, groups, lists, heads }
    }
}

/// Items and key heads are the axes of keys that can be cut.
fn by_plane(axis: Axis) -> Option<usize> {
    [Axis::Item, Axis::KeyHead].iter().position(|&own| own == axis)
}
