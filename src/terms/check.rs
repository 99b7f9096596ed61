//! Checks that a description and its inputs fit together.

use super::{KINDS, Kind, TermInput};
use crate::call::{Access, KeyStorage, Operand};
use crate::error::{Error, Result};
use crate::schedule::Axis;
use crate::spec::{
    Attention, Batch, Capacity, Float, GLOBAL_MASK, Input, Inputs, KEY_STARTS, Layouts,
    MAX_HEAD_SIZE, MAX_LENGTH, PADDED_LENGTHS, Part, QUERY_STARTS, Shape,
};
use crate::tensor::Extent::{Exactly, OrOne};
use crate::tensor::{Element, Layout};

const GLOBAL_INPUTS: [Input; 3] = [Input::QGlobal, Input::KGlobal, Input::VGlobal];

impl Attention {
    /// Checks the description against its inputs, and returns the sizes of the call.
    ///
    /// Every call does this itself. For host arrays, pass [`Arrays::layouts`](crate::Arrays).
    pub fn shape<T: AsRef<Layout>>(&self, inputs: &Inputs<T>) -> Result<Shape> {
        let layouts = inputs.map(|_, tensor| *tensor.as_ref());
        let shape = read_shape(&layouts)?;
        self.check_global_inputs(&layouts)?;
        for (input, layout) in layouts.iter().filter(|(input, _)| input.is_differentiable()) {
            // `KeyStorage` checks those that have scales.
            if !(matches!(input, Input::K | Input::V) && layout.element() == Element::I8) {
                layout.element().check_float(input)?;
            }
        }
        check_projections(&layouts, &shape)?;
        // A table of another scheme says more about the mistake than an absent one of this scheme.
        let terms: Vec<_> = KINDS.iter().map(|kind| (kind, (kind.build)(self, &layouts))).collect();
        for (kind, _) in terms.iter().filter(|(_, term)| term.is_none()) {
            kind.check_unused(&layouts, self)?;
        }
        for (kind, term) in terms {
            let Some(term) = term else { continue };
            kind.check_needed(&layouts)?;
            term.check(&layouts, &shape)?;
        }
        KeyStorage::check(&layouts, &shape)?;
        self.check_padding(&layouts, &shape)?;
        layouts.batch.check(&shape, layouts.required(Input::K).dims()[0])?;
        self.check_packed(&layouts)?;
        self.check_settings(&shape, &layouts.batch)?;
        self.check_selected(&layouts, &shape)?;
        Ok(shape)
    }

    /// The checks that need no tensor and no term.
    pub(crate) fn check_settings(&self, shape: &Shape, batch: &Batch) -> Result<()> {
        if let Some(Float(scale)) = self.scale.filter(|scale| !scale.0.is_finite()) {
            return Err(Error::value("scale", "a finite number", scale));
        }
        if !(0.0..1.0).contains(&self.dropout.0) {
            return Err(Error::value(
                "the dropout rate",
                "at least 0 and less than 1",
                self.dropout.0,
            ));
        }
        let offset = self.query_offset.unwrap_or(0).unsigned_abs();
        let lengths = [
            ("queries", shape.queries as u64),
            ("keys", shape.keys as u64),
            ("batch items", shape.batch as u64),
            ("heads", shape.heads as u64),
            ("the size of query_offset", offset),
        ];
        if let Some((name, length)) = lengths.iter().find(|(_, n)| *n > MAX_LENGTH as u64) {
            return Err(Error::limit(name, format!("at most {MAX_LENGTH}"), length));
        }
        match (self.pattern.takes_global_mask(), &batch.global_mask) {
            (true, None) => {
                Err(Error::presence(GLOBAL_MASK, "one with each call's inputs", "none"))
            }
            (false, Some(_)) => {
                Err(Error::presence(GLOBAL_MASK, "the part Pattern::global_mask to use it", "none"))
            }
            _ => self.pattern.check(shape, batch.filled()),
        }
    }

    fn check_selected(&self, layouts: &Layouts, shape: &Shape) -> Result<()> {
        let name = Input::Selected;
        match (self.pattern.selected_part(), layouts.get(name)) {
            (Some(part), Some(lists)) => part.check_lists(lists, shape, &layouts.batch),
            (Some(_), None) => {
                Err(Error::presence(name, "this tensor for the selected part", "none"))
            }
            (None, Some(_)) => {
                Err(Error::presence(name, "a selected part in the pattern to use it", "none"))
            }
            (None, None) => Ok(()),
        }
    }

    /// Padded lengths count queries and keys alike, so those must be the same tokens.
    fn check_padding(&self, layouts: &Layouts, shape: &Shape) -> Result<()> {
        if !layouts.batch.filled().is_padded() {
            return Ok(());
        }
        if shape.queries != shape.keys {
            let expected = "as many queries as keys (otherwise use key_mask and query_mask)";
            let found = format!("{} queries and {} keys", shape.queries, shape.keys);
            return Err(Error::shape(PADDED_LENGTHS, expected, found));
        }
        match self.query_offset {
            None | Some(0) => Ok(()),
            Some(offset) => {
                Err(Error::value("query_offset", "none or 0 with padded_lengths", offset))
            }
        }
    }

    /// Refuses what has an axis of rows for each item.
    fn check_packed(&self, layouts: &Layouts) -> Result<()> {
        let tensor = [Input::Bias, Input::QueryMask].into_iter().find(|&input| layouts.has(input));
        let part = self.pattern.parts.iter().find_map(|part| match part {
            Part::Mask(_) => Some("mask"),
            Part::Blocks { .. } => Some("block_mask"),
            _ => None,
        });
        match tensor.map(Input::name).or(part) {
            Some(name) if layouts.batch.lengths.query_starts.is_some() => {
                Err(Error::presence(name, "none beside query_starts", "one"))
            }
            _ => Ok(()),
        }
    }

    fn check_global_inputs(&self, layouts: &Layouts) -> Result<()> {
        let Some(given) = GLOBAL_INPUTS.into_iter().find(|&input| layouts.has(input)) else {
            return Ok(());
        };
        if let Some(absent) = GLOBAL_INPUTS.into_iter().find(|&input| !layouts.has(input)) {
            return Err(Error::presence(absent, format!("this tensor beside {given}"), "none"));
        }
        if !self.pattern.has_global_part() {
            return Err(Error::presence(given, "a global part in the pattern to use it", "none"));
        }
        Ok(())
    }
}

impl Kind {
    fn check_unused(&self, layouts: &Layouts, attention: &Attention) -> Result<()> {
        let Some(stray) = self.inputs.iter().find(|own| layouts.has(own.input)) else {
            return Ok(());
        };
        if !self.is_position_scheme {
            return Err(Error::presence(stray.input, "a name for it, from Custom::tensor", "none"));
        }
        let expected = format!("the position scheme {} to use it", self.name);
        Err(Error::presence(
            stray.input,
            expected,
            format!("the scheme {}", attention.position.0.name()),
        ))
    }

    fn check_needed(&self, layouts: &Layouts) -> Result<()> {
        let is_absent = |own: &&TermInput| own.is_needed && !layouts.has(own.input);
        let Some(absent) = self.inputs.iter().find(is_absent) else { return Ok(()) };
        let expected = format!("this tensor for the position scheme {}", self.name);
        Err(Error::presence(absent.input, expected, "none"))
    }
}

impl<T> Inputs<T> {
    /// Drops the tensors of every position scheme, so that the rest can run under another one.
    #[must_use]
    pub fn without_position_tables(mut self) -> Self {
        let schemes = KINDS.iter().filter(|kind| kind.is_position_scheme);
        schemes.flat_map(|kind| kind.inputs).for_each(|own| self.remove(own.input));
        self
    }
}

/// An input that has been checked, as shaders see it.
pub(crate) fn operand(input: Input, layout: Layout, shape: &Shape) -> Operand {
    use Axis::{Head, Item, KeyHead, Row, Whole};
    let name = input.name();
    let of_term = KINDS.iter().flat_map(|kind| kind.inputs).find(|own| own.input == input);
    let of_term = of_term.map(|&TermInput { arrange, axes, access, .. }| Operand {
        name,
        layout: arrange(layout),
        axes,
        access,
    });
    // Several rows may share a list, so the dispatch that reads those narrows their rows itself.
    let axes = match input {
        Input::Selected if layout.dims()[1] == shape.key_heads => [Item, KeyHead, Whole, Whole],
        Input::Selected => [Item, Head, Whole, Whole],
        _ => [Item, Head, Row, Whole],
    };
    let of_queries = Operand { name, layout, axes, access: Access::Read };
    of_term.or_else(|| KeyStorage::operand(input, layout, shape)).unwrap_or(of_queries)
}

fn check_projections(layouts: &Layouts, shape: &Shape) -> Result<()> {
    let &Shape { batch, heads, key_heads, queries, head_size, value_size, .. } = shape;
    let [pages, _, stored, _] = layouts.required(Input::K).dims();
    let (entries, slots) = match shape.page_size {
        Some(page_size) => (Exactly(pages), page_size),
        None if layouts.batch.filled().key_starts().is_some() => (Exactly(1), stored),
        // Otherwise keys that were packed like the rows would be taken for those of every item.
        None if shape.is_packed && pages == 1 && batch > 1 => {
            let expected = format!("these beside {QUERY_STARTS}, for k with a batch axis of 1");
            return Err(Error::presence(KEY_STARTS, expected, "none"));
        }
        None if shape.is_packed => (Exactly(batch), stored),
        None => (OrOne(batch), stored),
    };
    let expected = [
        [shape.row_items(), heads, queries, head_size].map(Exactly),
        [entries, Exactly(key_heads), Exactly(slots), Exactly(head_size)],
        [entries, Exactly(key_heads), Exactly(slots), Exactly(value_size)],
    ];
    let inputs = [Input::Q, Input::K, Input::V].into_iter().chain(GLOBAL_INPUTS);
    inputs
        .zip(expected.iter().cycle())
        .try_for_each(|(input, extents)| layouts.check_shape(input, extents))
}

fn read_shape(layouts: &Layouts) -> Result<Shape> {
    let [batch, heads, queries, head_size] = layouts.required(Input::Q).dims();
    let [_, key_heads, slots, _] = layouts.required(Input::K).dims();
    let [.., value_size] = layouts.required(Input::V).dims();
    if key_heads == 0 || heads % key_heads != 0 {
        let expected = format!("a number of heads that divides the {heads} of q");
        return Err(Error::shape(Input::K, expected, key_heads));
    }
    for (input, size) in [(Input::Q, head_size), (Input::V, value_size)] {
        let expected = || format!("a head size of 1 to {MAX_HEAD_SIZE}");
        match size {
            0 => return Err(Error::shape(input, expected(), size)),
            1..=MAX_HEAD_SIZE => {}
            _ => return Err(Error::limit(input, expected(), size)),
        }
    }
    let packed_items = layouts.batch.lengths.packed_items(queries, slots)?;
    let on_device = layouts.get(Input::PageTable).map(|table| Capacity::Pages(table.dims()[3]));
    let paged = layouts.batch.page_table.as_ref().map(|table| table.capacity).or(on_device);
    let stored = paged.map_or(slots, |capacity| capacity.keys(slots));
    let key_range = layouts.batch.key_range.as_ref();
    Ok(Shape {
        batch: packed_items.unwrap_or(batch),
        heads,
        key_heads,
        queries,
        keys: key_range.map_or(Ok(stored), |range| range.total_for(stored, paged.is_some()))?,
        head_size,
        value_size,
        is_packed: packed_items.is_some(),
        page_size: paged.map(|_| slots),
    })
}
