//! What goes with a cache's inputs, so that attention never shows keys that are not its sequence's.

use std::sync::Arc;

use super::ledger::NOTES;
use super::{Holdings, Ledger, Pool};
use crate::error::{Error, Result};
use crate::kernels::Hardware;
use crate::runtime::{
    ALL_AXES, Block, Commands, LaunchGrid, Named, Pipeline, Resource, Runtime, Shader, Storage,
    Turn, View, fitting_lengths,
};
use crate::spec::{Inputs, KEY_LENGTHS};
use crate::tensor::Element;

#[derive(Debug)]
pub(crate) struct Lease {
    /// Absent within a layer's step, which has a turn of its own and checks the ledger as it stores.
    turn: Option<Arc<dyn Turn>>,
    ledger: Ledger,
    spoilers: Spoilers,
    holdings: Holdings,
}

/// The shader that spoils a result, for each of [`Element::FLOATS`].
#[derive(Clone, Debug)]
pub(super) struct Spoilers(Arc<[Pipeline]>);

impl Spoilers {
    pub(super) fn new(hardware: &Hardware) -> Result<Self> {
        let compile = |element| {
            let shader = Shader::new("ops/cache/spoil").writes("output", Storage::scalars(element));
            hardware.pipeline(shader.buffer(NOTES, false).buffer("marks", false))
        };
        Element::FLOATS.into_iter().map(compile).collect::<Result<_>>().map(Self)
    }
}

impl Lease {
    pub(super) fn inputs(
        pool: &Pool,
        q: &View,
        holdings: Holdings,
        spoilers: &Spoilers,
        turn: Option<Arc<dyn Turn>>,
    ) -> Inputs<View> {
        let mut inputs = pool.inputs(q).with_batch(holdings.batch.clone());
        let (ledger, spoilers) = (pool.ledger.clone(), spoilers.clone());
        inputs.lease = Some(Arc::new(Self { turn, ledger, spoilers, holdings }));
        inputs
    }

    /// That of inputs that came from a cache. Other lengths would reach slots that it cannot vouch for.
    pub(crate) fn of<T>(inputs: &Inputs<T>) -> Result<Option<&Self>> {
        let lease = inputs.lease.as_ref().and_then(|lease| lease.downcast_ref::<Self>());
        let is_changed = |Self { holdings: Holdings { batch, .. }, .. }: &Self| {
            batch.lengths != inputs.batch.lengths || batch.page_table != inputs.batch.page_table
        };
        if lease.is_some_and(is_changed) {
            let expected = "the cache's own lengths and pages, with its inputs";
            return Err(Error::presence(KEY_LENGTHS, expected, "others"));
        }
        Ok(lease)
    }

    /// Follows attention with a check on the device. Each result is `[B, H, Lq, columns]`.
    pub(crate) fn guard(
        &self,
        runtime: &Runtime,
        attention: Commands,
        results: &[Named<'_>],
    ) -> Result<Commands> {
        let (marks, [item_stride, row_stride]) = self.marks_by_row();
        let mut commands = Commands::new(runtime);
        for &(name, result) in results {
            let (layout, binding) = (*result.layout(), runtime.limits().tensor_bytes());
            let lengths = fitting_lengths(layout.dims(), &[(layout, ALL_AXES)], binding);
            for block in Block::all(layout.dims(), lengths) {
                let first = block.0[0].start * item_stride + block.0[2].start * row_stride;
                let params = self.ledger.params(self.holdings.write).with("shape", block.lengths());
                let params = params.with("marking", [first, item_stride, row_stride, 0]);
                let (pipeline, grid) =
                    (self.spoiler(result), LaunchGrid::of_quads(block.lengths()));
                commands.dispatch(pipeline, &params, grid, |binding| match binding {
                    NOTES => self.ledger.resource(),
                    "marks" => Resource::Inline(&marks),
                    _ => Resource::tensor(name, result.part(&block, ALL_AXES)),
                })?;
            }
        }
        Ok(match &self.turn {
            Some(turn) => attention.then(commands).in_turn(turn.clone()),
            None => attention.then(commands.only_in_slices()),
        })
    }

    fn spoiler(&self, result: &View) -> &Pipeline {
        &self.spoilers.0[result.layout().element().float_index()]
    }

    /// The marks in whole quads, and their strides by item and by row.
    fn marks_by_row(&self) -> (Arc<[u8]>, [usize; 2]) {
        let (mut words, strides): (Vec<_>, _) = match &self.holdings.batch.lengths.query_starts {
            None => (self.holdings.marks.iter().map(|mark| mark.words()).collect(), [1, 0]),
            Some(starts) => {
                let items = self.holdings.marks.iter().zip(starts.array_windows());
                let rows = items.flat_map(|(mark, &[start, end])| vec![mark.words(); end - start]);
                (rows.collect(), [0, 1])
            }
        };
        words.resize(words.len().next_multiple_of(2), [0; 2]);
        (bytemuck::cast_slice(&words).into(), strides)
    }
}
