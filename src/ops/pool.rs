//! The buffers in which a cache keeps one layer's keys and values.

use super::store::{Part, Placement, Store};
use crate::error::{Error, Result};
use crate::kernels::Hardware;
use crate::runtime::{Commands, Named, Runtime, View, check_buffers};
use crate::spec::{CacheShape, Input, Inputs, SCALED_COLUMNS};
use crate::tensor::{Element, Layout, check_floats};

/// Each tensor is `[entries, Hkv, slots, …]`. An entry is a batch item or a page.
#[derive(Debug)]
pub(crate) struct Pool {
    pub(crate) keys: View,
    pub(crate) values: View,
    /// Those of 8-bit keys, and then those of 8-bit values. One buffer saves shaders a binding.
    pub(super) scales: Option<View>,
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
}

impl Pool {
    pub(super) fn new(runtime: &Runtime, layouts: PoolLayouts) -> Result<Self> {
        let allocate = |index: usize| runtime.allocate(PoolLayouts::NAMES[index], layouts.0[index]);
        let scales = (!layouts.0[2].is_empty()).then(|| allocate(2));
        Ok(Self { keys: allocate(0)?, values: allocate(1)?, scales: scales.transpose()? })
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = Named<'_>> {
        [&self.keys, &self.values].into_iter().chain(&self.scales).map(|view| ("the cache", view))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.named().map(|(_, view)| view.buffer().size()).sum()
    }

    /// The keys and the values, as a [`Store`] fills them.
    pub(crate) fn parts(&self) -> [Part<'_>; 2] {
        let key_scales = scale_count(self.keys.layout());
        [(Input::K, &self.keys, 0), (Input::V, &self.values, key_scales)].map(
            |(role, output, first)| {
                let scales = self.scales.as_ref().filter(|_| scale_count(output.layout()) > 0);
                Part { scales: scales.map(|scales| (scales, first)), ..Part::new(role, output) }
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
        for (part, (_, role)) in self.parts().into_iter().zip(Input::SCALED) {
            let Some((scales, first)) = part.scales else { continue };
            let own = first..first + scale_count(part.output.layout());
            inputs = inputs.with(role, scales.window([None, None, None, Some(own)]));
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
    const ELEMENTS: [Element; 3] = [Element::F32, Element::F16, Element::BF16];

    pub(super) fn new(hardware: &Hardware, pool: &Pool) -> Result<Self> {
        let [keys, values] = Self::parts(pool).map(|part| {
            let compile = |element| Store::new(hardware, element, &[part], None, 0.0);
            Self::ELEMENTS.into_iter().map(compile).collect::<Result<_>>()
        });
        Ok(Self([keys?, values?]))
    }

    /// For rows that the pool has checked.
    pub(super) fn commands(
        &self,
        pool: &Pool,
        [k, v]: [&View; 2],
        place: impl Fn(usize, usize) -> Placement,
    ) -> Result<Commands> {
        let [keys, values] = [0, 1].map(|side| {
            let (name, input) = [("k", k), ("v", v)][side];
            let element = Self::ELEMENTS.iter().position(|&own| own == input.layout().element());
            let store = &self.0[side][element.unwrap_or(0)];
            store.commands((name, input), &[Self::parts(pool)[side]], &place)
        });
        Ok(keys?.then(values?))
    }

    /// Nothing is done to these keys that is not done to values, so the two can share shaders.
    fn parts(pool: &Pool) -> [Part<'_>; 2] {
        pool.parts().map(|part| Part { role: Input::V, ..part })
    }
}
