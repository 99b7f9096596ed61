//! Gives a selector's shaders their parameters, and a piece's part of each tensor.

use std::ops::Range;

use super::check::CheckedChoice;
use super::{ListPiece, POOLED_KEYS, POOLED_QUERIES, SCORES, Selector};
use crate::call::TABLES;
use crate::error::Result;
use crate::runtime::{Commands, LaunchGrid, Resource, Scratch, Shader, View};
use crate::schedule::Axis;
use crate::spec::{Input, Scores};
use crate::tensor::{Element, Layout};

impl Selector<'_> {
    pub(super) fn run(
        &mut self,
        shader: Shader,
        piece: &ListPiece,
        grid: LaunchGrid,
    ) -> Result<()> {
        let CheckedChoice { attention, call, lists, .. } = self.checked;
        let (pipeline, key_heads) = (self.hardware.pipeline(shader)?, self.key_heads(piece));
        let params = call
            .storage()
            .params()
            .and(&piece.params)
            .with("scale", attention.scale.map_or(1.0, |scale| scale.0.signum()))
            .with("keys", call.shape.keys)
            .with("group", call.shape.group())
            .with("head_size", call.shape.head_size)
            .with(Input::PageTable.name(), 0_u32)
            .with("block_keys", lists.block)
            .with("list_heads", lists.heads)
            .with("list_length", lists.length)
            .with("list_count", self.list_count(piece))
            .with("blocks", piece.most_blocks)
            .with(
                "piece",
                [piece.groups.start, piece.groups.len(), piece.lists.start, piece.lists.len()],
            )
            .with(
                "bound_heads",
                [piece.heads.start, piece.heads.end, key_heads.start, key_heads.len()],
            )
            .with("pooled", [piece.items.len(), self.blocks, self.pooled_columns, 0]);
        let mut added = Commands::new(&self.hardware.runtime);
        added.dispatch(&pipeline, &params, grid, |name| self.resource(name, piece))?;
        self.commands.append(added);
        Ok(())
    }

    /// The piece's part of what a shader binds under a name.
    fn resource<'p>(&self, name: &'static str, piece: &'p ListPiece) -> Resource<'p> {
        let (CheckedChoice { call, lists, inputs, .. }, key_heads) =
            (self.checked, self.key_heads(piece));
        let rows =
            piece.lists.start * lists.rows..call.shape.queries.min(piece.lists.end * lists.rows);
        let part = |view: &View, ranges: [Option<&Range<usize>>; 3]| {
            let [a, b, c] = ranges.map(Option::<&Range<usize>>::cloned);
            let origin =
                [&a, &b, &c, &None].map(|range| range.as_ref().map_or(0, |range| range.start));
            Resource::Tensor { name, view: view.window([a, b, c, None]), origin }
        };
        let scratch = |dims, [a, b, c]: [usize; 3]| Resource::Tensor {
            name,
            view: View::scratch(Scratch(name), Layout::new(Element::F32, dims)),
            origin: [a, b, c, 0],
        };
        let by_list = [&piece.items, &piece.groups, &piece.lists];
        let of_lists = |columns| {
            let dims = [self.row_items(piece), piece.groups.len(), piece.lists.len(), columns];
            scratch(dims, by_list.map(|range| range.start))
        };
        let by_row = [&piece.items, &piece.heads, &rows].map(Some);
        match (name, self.scores) {
            ("schedule", _) => Resource::Inline(&piece.words),
            (TABLES, _) => {
                let table = inputs.required(Input::PageTable).layout().dims();
                let bytes = Layout::new(Element::F32, table).buffer_size().next_multiple_of(16);
                Resource::Scratch(Scratch(TABLES), 0..bytes.max(16))
            }
            (SCORES, Scores::Given(given)) => part(given, by_list.map(Some)),
            (SCORES, _) => of_lists(self.blocks),
            (POOLED_QUERIES, _) => of_lists(self.pooled_columns),
            (POOLED_KEYS, _) => {
                let dims = [piece.items.len(), key_heads.len(), self.blocks, self.pooled_columns];
                scratch(dims, [piece.items.start, key_heads.start, 0])
            }
            ("weights", Scores::Indexer(weights)) => {
                part(&weights.with_layout(weights.layout().as_column()), by_row)
            }
            ("q", _) => part(inputs.required(Input::Q), by_row),
            ("selected", _) => part(inputs.required(Input::Selected), by_list.map(Some)),
            _ => {
                let stored = if name == Input::K.name() { Input::K } else { Input::KScales };
                let has_items = call.operand(name).is_some_and(|own| own.axes[0] == Axis::Item);
                part(
                    inputs.required(stored),
                    [has_items.then_some(&piece.items), Some(&key_heads), None],
                )
            }
        }
    }
}
