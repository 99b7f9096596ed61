//! Checks a selection, and finds the part of a call that it depends on.

use crate::call::{Call, Direction};
use crate::error::{Error, Result};
use crate::runtime::View;
use crate::schedule::Lists;
use crate::spec::{
    Attention, Batch, Input, Inputs, KEY_RANGE, Pattern, SEGMENT_IDS, Scores, SelectedPart,
};
use crate::tensor::{Layout, check_floats};
use crate::terms::operand;

/// The most keys of a block, and the most queries of a list, that one thread pools.
const MOST_POOLED: usize = 1 << 14;

/// A selection that has been checked.
pub(super) struct CheckedChoice {
    /// With nothing but the positions and the selected part.
    pub(super) attention: Attention,
    /// With nothing but the queries, the keys and the lists.
    pub(super) inputs: Inputs<View>,
    pub(super) call: Call,
    pub(super) lists: Lists,
}

impl CheckedChoice {
    pub(super) fn new(
        whole: &Attention,
        given: &Inputs<View>,
        scores: &Scores<View>,
        selected: &View,
    ) -> Result<Self> {
        let Some(part) = whole.pattern.selected_part() else {
            return Err(Error::presence("pattern", "a selected part to choose keys for", "none"));
        };
        check_unknown(given, scores)?;
        let pattern = Pattern::selected(part.rows, part.block);
        let Attention { scale, causal, query_offset, .. } = *whole;
        let attention = Attention { scale, causal, query_offset, pattern, ..Attention::new() };
        let keys = given.required(Input::K);
        let mut inputs = Inputs::<View>::new(given.required(Input::Q), keys, keys)
            .with(Input::Selected, selected)
            .with_batch(Batch { segment_ids: None, global_mask: None, ..given.batch.clone() });
        let stored = [
            (Input::KScales, Input::KScales),
            (Input::VScales, Input::KScales),
            (Input::PageTable, Input::PageTable),
        ];
        for (role, source) in stored {
            inputs = given.get(source).into_iter().fold(inputs, |all, own| all.with(role, own));
        }
        let shape = attention.shape(&inputs)?;
        let call = Call {
            direction: Direction::Forward,
            shape,
            batch: inputs.batch.clone(),
            rows: 0..shape.queries,
            operands: inputs
                .iter()
                .map(|(input, view)| operand(input, *view.layout(), &shape))
                .collect(),
            gradients: Vec::new(),
            needs_whole_weights: false,
        };
        let lists = Lists::new(part, selected.layout(), &shape);
        let checked = Self { attention, inputs, call, lists };
        checked.check_scores(part, scores, selected.layout()).map(|()| checked)
    }

    fn check_scores(
        &self,
        part: SelectedPart,
        scores: &Scores<View>,
        selected: &Layout,
    ) -> Result<()> {
        let (shape, [items, groups, lists, _]) = (&self.call.shape, selected.dims());
        let wrong_lists =
            |expected| Error::shape(Input::Selected, expected, format!("{:?}", selected.shape()));
        if items != shape.row_items() {
            return Err(wrong_lists("lists for each batch item"));
        }
        match scores {
            Scores::Given(given) => {
                let blocks = shape.keys.div_ceil(part.block);
                check_floats("scores", given.layout(), &[items, groups, lists, blocks])
            }
            _ if groups < shape.key_heads => {
                Err(wrong_lists("lists for each key head or each head"))
            }
            Scores::Indexer(_) if (part.rows, part.block) != (1, 1) => {
                let found = format!("{} rows and blocks of {}", part.rows, part.block);
                Err(Error::value("pattern", "single rows and single keys for an indexer", found))
            }
            Scores::Indexer(weights) => check_floats("weights", weights.layout(), &shape.lse()),
            Scores::MeanKeys | Scores::KeyBounds => {
                let Lists { rows, heads, block, .. } = self.lists;
                let pooled = [
                    ("the keys of a pooled block", block),
                    ("the queries of a list", rows * heads),
                ];
                let past = pooled.into_iter().find(|&(_, count)| count > MOST_POOLED);
                past.map_or(Ok(()), |(name, count)| {
                    Err(Error::limit(name, format!("at most {MOST_POOLED}"), count))
                })
            }
        }
    }
}

/// Refuses what hides keys in a way that computed scores would not know of.
fn check_unknown(inputs: &Inputs<View>, scores: &Scores<View>) -> Result<()> {
    let is_computed = !matches!(scores, Scores::Given(_));
    let hiding = [
        (KEY_RANGE, inputs.batch.key_range.is_some()),
        (SEGMENT_IDS, is_computed && inputs.batch.segment_ids.is_some()),
        (Input::KeyMask.name(), is_computed && inputs.has(Input::KeyMask)),
    ];
    hiding.into_iter().find(|&(_, is_there)| is_there).map_or(Ok(()), |(name, _)| {
        Err(Error::presence(
            name,
            "none in a selection, which knows only causal and lengths",
            "one",
        ))
    })
}
