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
    /// They have no column in a latent cache.
    pub(crate) values: View,
    /// In a latent cache, the first columns of the keys that are the values too.
    pub(crate) latent: Option<usize>,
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
    pub(super) fn new(runtime: &Runtime, layouts: PoolLayouts, shape: &CacheShape) -> Result<Self> {
        let allocate = |index: usize| runtime.allocate(PoolLayouts::NAMES[index], layouts.0[index]);
        let (notes, first_word) = layouts.notes();
        let notes = runtime.allocate(PoolLayouts::NAMES[2], notes)?;
        let (scales, notes) = (notes.with_layout(layouts.0[2]), notes.buffer().clone());
        let ledger = Ledger { notes, first_word };
        let latent = shape.is_latent.then_some(shape.value_size);
        Ok(Self { keys: allocate(0)?, values: allocate(1)?, latent, scales, ledger })
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = Named<'_>> {
        [&self.keys, &self.values, &self.scales].into_iter().map(|view| ("the cache", view))
    }

    /// Of the keys, the values and their scales.
    pub(super) fn bytes(&self) -> u64 {
        let values = if self.latent.is_some() { 0 } else { self.values.buffer().size() };
        self.keys.buffer().size() + values + 4 * self.ledger.first_word as u64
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
        let stored = [&self.keys, &self.values].into_iter().take(self.sides());
        for ((name, input), stored) in inputs.into_iter().zip(stored) {
            let [_, heads, _, size] = stored.layout().dims();
            check_floats(name, input.layout(), &[items, heads, rows, size])?;
        }
        // Any other values would be lost.
        if self.latent.is_some_and(|size| v != k && *v != first_columns(k, size)) {
            let expected = "k itself or its first columns, in a latent cache";
            return Err(Error::buffer("v", expected, "another tensor"));
        }
        check_buffers(&inputs, &[])?;
        let is_own = |input: &View| self.named().any(|(_, own)| input.shares_buffer(own));
        inputs.into_iter().find(|(_, input)| is_own(input)).map_or(Ok(()), |(name, _)| {
            Err(Error::buffer(name, "a buffer other than the cache's", "the cache's"))
        })
    }

    /// Attention from `q` to all slots.
    pub(super) fn inputs(&self, q: &View) -> Inputs<View> {
        let [keys, values] = self.destinations();
        let values = match self.latent {
            Some(size) => (first_columns(&self.keys, size), keys.first_scale),
            None => (self.values.clone(), values.first_scale),
        };
        let mut inputs = Inputs::new(q, &self.keys, &values.0);
        let sides = [(self.keys.clone(), keys.first_scale), values];
        for ((stored, first_scale), (_, role)) in sides.into_iter().zip(Input::SCALED) {
            let Some(first) = first_scale else { continue };
            let own = first..first + scale_count(stored.layout());
            inputs = inputs.with(role, self.scales.window([None, None, None, Some(own)]));
        }
        inputs
    }

    /// Of the keys and the values, how many are stored.
    fn sides(&self) -> usize {
        if self.latent.is_some() { 1 } else { 2 }
    }
}

fn first_columns(keys: &View, columns: usize) -> View {
    keys.with_layout(keys.layout().with_columns(columns))
}

/// Of one key or value.
fn scale_count(stored: &Layout) -> usize {
    if stored.element() == Element::I8 { stored.dims()[3].div_ceil(SCALED_COLUMNS) } else { 0 }
}

/// Copies the application's keys and values into pools of one shape, whatever type they come in.
#[derive(Debug)]
pub(super) struct Appender(Vec<Vec<Store>>);

impl Appender {
    pub(super) fn new(hardware: &Hardware, pool: &Pool) -> Result<Self> {
        let sides = Self::destinations(pool).map(|stored| {
            let compile = |element| Store::new(hardware, element, &[stored], None, 0.0);
            Element::FLOATS.into_iter().map(compile).collect()
        });
        sides.collect::<Result<_>>().map(Self)
    }

    /// For rows that the pool has checked.
    pub(super) fn commands(
        &self,
        runtime: &Runtime,
        pool: &Pool,
        rows: [&View; 2],
        append: &Append,
    ) -> Result<Commands> {
        let inputs = ["k", "v"].into_iter().zip(rows);
        let sides = self.0.iter().zip(inputs).zip(Self::destinations(pool));
        let mut all = Commands::new(runtime);
        for ((stores, input), stored) in sides {
            let store = &stores[input.1.layout().element().float_index()];
            let place = |item, row| append.place(item, row);
            all.append(store.commands(
                input,
                &[stored],
                Some((pool, append.after.write)),
                None,
                place,
            )?);
        }
        Ok(all)
    }

    /// Nothing is done to these keys that is not done to values, so the two can share shaders.
    fn destinations(pool: &Pool) -> impl Iterator<Item = Destination<'_>> {
        let stored = pool.destinations().into_iter().take(pool.sides());
        stored.map(|stored| Destination { role: Input::V, ..stored })
    }
}
