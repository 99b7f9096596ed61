//! For a selector: the keys among which each list is chosen. `shaders/select/lists.wgsl` reads this.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Lists, Visibility, Words};
use crate::runtime::Params;

/// What one list of each group of heads is chosen from.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct ListScope {
    item: u32,
    /// The blocks, from the first, that some of its rows may see.
    blocks: u32,
    /// Under `causal`, the block of its first row's position. Otherwise `blocks`.
    first_own: u32,
    /// Its rows that are not padding.
    rows: [u32; 2],
    unused: [u32; 3],
}

/// The words of some items, and some lists of each.
pub(crate) struct Choosable {
    pub(crate) words: Words,
    pub(crate) params: Params,
    pub(crate) most_blocks: usize,
}

impl Choosable {
    pub(crate) const LIST_BYTES: usize = size_of::<ListScope>();

    /// Where rows are packed, `numbers` are among those of all items.
    pub(crate) fn new(
        visibility: &Visibility,
        lists: &Lists,
        items: Range<usize>,
        numbers: Range<usize>,
    ) -> Self {
        let mut choices = Vec::new();
        for item in items.clone() {
            let rows = visibility.rows(item);
            let own = numbers.start.max(rows.start)..numbers.end.min(rows.end);
            choices.extend(own.map(|number| {
                let own = number * lists.rows..rows.end.min((number + 1) * lists.rows);
                ListScope::new(visibility, item, own, lists.block)
            }));
        }
        let mut words = Words::default();
        words.push(&choices);
        let key_maps = items.clone().map(|item| visibility.of(item).key_map.words(item, 0));
        let key_maps = words.push(&Vec::from_iter(key_maps));
        let first_item = items.start;
        let page_lists = visibility
            .shape
            .page_size
            .map(|size| visibility.key_map.write_pages(items, size, &mut words));
        let params = Params::default()
            .with("first_item", first_item)
            .with("key_maps", key_maps)
            .with("key_map_stride", 1_u32)
            .with("page_lists", page_lists.unwrap_or(0));
        let most_blocks = choices.iter().map(|choice| choice.blocks as usize).max().unwrap_or(0);
        Self { words, params, most_blocks }
    }
}

impl ListScope {
    fn new(visibility: &Visibility, item: usize, rows: Range<usize>, block: usize) -> Self {
        let (own, position) = (visibility.of(item), |row| visibility.position(item, row));
        let mut real = rows.filter(|&row| !own.key_map.is_padding(item, position(row)));
        let Some(first) = real.next() else { return Self { item: item as u32, ..Self::zeroed() } };
        let last = real.next_back().unwrap_or(first);
        let end = own.allowed_end(position(last)).min(own.key_map.held(item).end);
        let blocks = (end as usize).div_ceil(block);
        let is_among_keys = own.attention.causal && position(first) < end;
        let first_own =
            if is_among_keys { position(first).max(0) as usize / block } else { blocks };
        Self {
            item: item as u32,
            blocks: blocks as u32,
            first_own: first_own as u32,
            rows: [first as u32, last as u32 + 1],
            unused: [0; 3],
        }
    }
}
