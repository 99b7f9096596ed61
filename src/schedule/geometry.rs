//! All that the scheduler knows of a kernel.

/// The most partial results that merge into one. Several rounds must stay within the same error.
pub(super) const MERGED_PARTS: usize = 64;

/// The sizes of one form of a call's shaders.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub(crate) order: Order,
    /// The tile of the fused kernel for a selected part.
    pub(crate) selected: Option<TileShape>,
    /// The rows of a matrix product's block, if the call has products.
    pub(crate) product_rows: Option<usize>,
    /// Whether a task that has its rows' whole results can write the output.
    pub(crate) writes_output: bool,
}

/// In which order a kernel takes its pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// All of them, in each of several passes.
    Staged,
    Tiled(TileShape),
}

impl Geometry {
    pub(crate) fn is_staged(&self) -> bool {
        self.order == Order::Staged
    }
}

/// How a fused kernel takes its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TileShape {
    /// At most 64.
    pub(crate) rows: usize,
    /// 1, or a multiple of 4.
    pub(crate) step_keys: usize,
    /// The keys whose bits lie together in a mask, for one row after another.
    pub(crate) mask_keys: usize,
    /// With more rows on a key head than this, a wider tile is faster.
    pub(crate) most_rows: usize,
    /// The tasks that one workgroup takes.
    pub(crate) workgroup_tasks: usize,
    /// Keys are split until there are about this many tasks.
    pub(crate) wanted_tasks: usize,
    /// Below this, a task would spend more on its rows than on its keys.
    pub(crate) least_steps: usize,
    pub(crate) most_steps: usize,
    /// The most listed keys of a row that the tile can add itself.
    pub(crate) longest_list: usize,
    /// The listed keys of a row that one dispatch adds otherwise.
    pub(crate) list_piece: usize,
}

/// One round of merging: the parts `first..first + parts` become the `groups` that follow them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MergeRound {
    pub(crate) first: usize,
    pub(crate) parts: usize,
    pub(crate) groups: usize,
}

/// The rounds that leave one partial result of `parts`.
pub(crate) fn merge_rounds(parts: usize) -> impl Iterator<Item = MergeRound> {
    let round = |first, parts: usize| {
        (parts > 1).then(|| MergeRound { first, parts, groups: parts.div_ceil(MERGED_PARTS) })
    };
    std::iter::successors(round(0, parts), move |last| round(last.first + last.parts, last.groups))
}
