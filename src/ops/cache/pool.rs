//! The buffers in which a cache keeps one layer's keys and values.

use super::{Append, Ledger};
use crate::error::{Error, Result};
use crate::kernels::Hardware;
use crate::ops::{Destination, Store};
use crate::runtime::{Commands, Named, Runtime, View, check_buffers};
use crate::spec::{CacheShape, Input, Inputs, SCALED_COLUMNS};
use crate::tensor::{Element, Layout, check_floats};

/// Each tensor is `[entries, Hkv, slots, …]`. An entry is a batch item or a page.
#[derive(Debug)]
pub(crate) struct Pool {
    pub(crate) keys: View,
    pub(crate) values: View,
    /// Those of 8-bit keys, and then those of 8-bit values. The ledger follows them in their buffer.
    pub(crate) scales: View,
    pub(crate) ledger: Ledger,
}

/// The layouts of a pool's keys, values and scales.
#[derive(Clone, Copy, Debug)]
pub(super) struct PoolLayouts(pub(super) [Layout; 3]);

impl PoolLayouts {
    pub(super) const NAMES: [&str; 3] =
        ["the cache's keys", "the cache's values", "the cache's scales"];

    pub(super) fn new(shape: &CacheShape) -> Result<Self> {
        let [keys, values] = shape.layouts()?;
        let [entries, heads, slots, _] = keys.dims();
        let scales = scale_count(&keys) + scale_count(&values);
        Ok(Self([keys, values, Layout::new(Element::BF16, [entries, heads, slots, scales])]))
    }

    /// With each slot's part of each tensor in words of its own.
    pub(super) fn in_whole_words(self) -> Self {
        Self(self.0.map(|layout| {
            let (element, [entries, heads, slots, size]) = (layout.element(), layout.dims());
            let room = size.next_multiple_of(4 / element.size());
            Layout::new(element, [entries, heads, slots, room]).with_columns(size)
        }))
    }

    /// Refuses what no buffer can hold, before anything is allocated.
    pub(super) fn check(&self, runtime: &Runtime) -> Result<()> {
        for (name, layout) in Self::NAMES.into_iter().zip(&self.0) {
            runtime.check_buffer_size(name, layout.buffer_size())?;
        }
        runtime.check_binding("the cache's scales and ledger", &self.notes().0)
    }

    /// The words of the scales and the ledger, and the ledger's first.
    fn notes(&self) -> (Layout, usize) {
        let first = self.0[2].buffer_size().div_ceil(4) as usize;
        (Layout::new(Element::U32, [first + Ledger::words(self.0[0].dims()[0])]), first)
    }
}

impl Pool {
    pub(super) fn new(runtime: &Runtime, layouts: PoolLayouts) -> Result<Self> {
        let allocate = |index: usize| runtime.allocate(PoolLayouts::NAMES[index], layouts.0[index]);
        let (notes, first_word) = layouts.notes();
        let notes = runtime.allocate(PoolLayouts::NAMES[2], notes)?;
        let (scales, notes) = (notes.with_layout(layouts.0[2]), notes.buffer().clone());
        let ledger = Ledger { notes, first_word };
        Ok(Self { keys: allocate(0)?, values: allocate(1)?, scales, ledger })
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = Named<'_>> {
        [&self.keys, &self.values, &self.scales].into_iter().map(|view| ("the cache", view))
    }

    /// Of the keys, the values and their scales.
    pub(super) fn bytes(&self) -> u64 {
        self.keys.buffer().size() + self.values.buffer().size() + 4 * self.ledger.first_word as u64
    }

    /// The keys and the values, as a [`Store`] fills them.
    pub(crate) fn destinations(&self) -> [Destination<'_>; 2] {
        let key_scales = scale_count(self.keys.layout());
        [(Input::K, &self.keys, 0), (Input::V, &self.values, key_scales)].map(
            |(role, output, first)| Destination {
                first_scale: (scale_count(output.layout()) > 0).then_some(first),
                ..Destination::new(role, output)
            },
        )
    }

    /// Checks the application's keys and values, which must have so many items and rows.
    pub(super) fn check_rows(&self, [k, v]: [&View; 2], [items, rows]: [usize; 2]) -> Result<()> {
        let inputs = [("k", k), ("v", v)];
        for ((name, input), stored) in inputs.into_iter().zip([&self.keys, &self.values]) {
            let [_, heads, _, size] = stored.layout().dims();
            check_floats(name, input.layout(), &[items, heads, rows, size])?;
        }
        check_buffers(&inputs, &[])?;
        let is_own = |input: &View| self.named().any(|(_, own)| input.shares_buffer(own));
        inputs.into_iter().find(|(_, input)| is_own(input)).map_or(Ok(()), |(name, _)| {
            Err(Error::buffer(name, "a buffer other than the cache's", "the cache's"))
        })
    }

    /// Attention from `q` to all slots.
    pub(super) fn inputs(&self, q: &View) -> Inputs<View> {
        let mut inputs = Inputs::new(q, &self.keys, &self.values);
        for (stored, (_, role)) in self.destinations().into_iter().zip(Input::SCALED) {
            let Some(first) = stored.first_scale else { continue };
            let own = first..first + scale_count(stored.output.layout());
            inputs = inputs.with(role, self.scales.window([None, None, None, Some(own)]));
        }
        inputs
    }
}

/// Of one key or value.
fn scale_count(stored: &Layout) -> usize {
    if stored.element() == Element::I8 { stored.dims()[3].div_ceil(SCALED_COLUMNS) } else { 0 }
}

/// Copies the application's keys and values into pools of one shape, whatever type they come in.
#[derive(Debug)]
pub(super) struct Appender([Vec<Store>; 2]);

impl Appender {
    pub(super) fn new(hardware: &Hardware, pool: &Pool) -> Result<Self> {
        let [keys, values] = Self::destinations(pool).map(|stored| {
            let compile = |element| Store::new(hardware, element, &[stored], None, 0.0);
            Element::FLOATS.into_iter().map(compile).collect::<Result<_>>()
        });
        Ok(Self([keys?, values?]))
    }

    /// For rows that the pool has checked.
    pub(super) fn commands(
        &self,
        pool: &Pool,
        rows: [&View; 2],
        append: &Append,
    ) -> Result<Commands> {
        let [keys, values] = [0, 1].map(|side| {
            let store = &self.0[side][rows[side].layout().element().float_index()];
            let (input, stored) = ((["k", "v"][side], rows[side]), Self::destinations(pool)[side]);
            let place = |item, row| append.place(item, row);
            store.commands(input, &[stored], Some((pool, append.after.write)), None, place)
        });
        Ok(keys?.then(values?))
    }

    /// Nothing is done to these keys that is not done to values, so the two can share shaders.
    fn destinations(pool: &Pool) -> [Destination<'_>; 2] {
        pool.destinations().map(|stored| Destination { role: Input::V, ..stored })
    }
}
