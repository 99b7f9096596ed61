//! Where a call's keys and values live, and how they are encoded: flat or in pages, as floats or in 8 bits.
//!
//! `shaders/band/key_map.wgsl` reads them so. `schedule/key_map.rs` knows each item's slots and pages.

use std::ops::Range;

use super::{Access, Bindings, Call, Operand, TABLES};
use crate::error::{Error, Result};
use crate::runtime::{Params, Runtime, Shader, Storage};
use crate::schedule::Axis::{Item, Key, KeyHead, Whole};
use crate::spec::{Input, Layouts, SCALED_COLUMNS, Shape};
use crate::tensor::{Element, Extent, Layout, check_floats, with_columns};

/// A table on the device is copied as f32, which holds such page numbers exactly.
const MOST_PAGES: usize = 1 << 24;
/// The tensors that have a row for each key.
const BY_KEY: [Input; 6] =
    [Input::K, Input::V, Input::KGlobal, Input::VGlobal, Input::KScales, Input::VScales];

#[derive(Clone, Copy)]
pub(crate) struct KeyStorage<'a>(&'a Call);

impl Call {
    pub(crate) fn storage(&self) -> KeyStorage<'_> {
        KeyStorage(self)
    }
}

impl KeyStorage<'_> {
    pub(crate) fn check(layouts: &Layouts, shape: &Shape) -> Result<()> {
        for (input, scales) in Input::SCALED {
            let stored = layouts.required(input);
            match (stored.element(), layouts.get(scales)) {
                (Element::I8, Some(given)) => {
                    let columns = stored.dims()[3].div_ceil(SCALED_COLUMNS);
                    check_floats(scales, given, &with_columns(stored, columns))?;
                }
                (Element::I8, None) => {
                    return Err(Error::element(
                        input,
                        format!("f32, f16 or bf16, or i8 with {scales}"),
                        Element::I8,
                    ));
                }
                (other, Some(_)) => {
                    return Err(Error::element(input, format!("i8, beside {scales}"), other));
                }
                (_, None) => {}
            }
        }
        let is_stored = Input::STORAGE.into_iter().any(|input| layouts.has(input));
        if layouts.has(Input::QGlobal) && (is_stored || shape.page_size.is_some()) {
            return Err(Error::presence(Input::QGlobal, "none beside pages or 8-bit keys", "one"));
        }
        let [pages, _, slots, _] = layouts.required(Input::K).dims();
        if shape.page_size.is_some() && (pages == 0 || slots == 0) {
            let found = format!("{pages} pages of {slots} keys");
            return Err(Error::shape(Input::K, "a pool with room for a key", found));
        }
        let Some(table) = layouts.get(Input::PageTable) else { return Ok(()) };
        if layouts.batch.page_table.is_some() {
            return Err(Error::presence(
                Input::PageTable,
                "one on the host or one on the device",
                "both",
            ));
        }
        if table.element() != Element::U32 {
            return Err(Error::element(Input::PageTable, Element::U32, table.element()));
        }
        if pages > MOST_PAGES {
            let expected = format!("at most {MOST_PAGES} pages, for a table on the device");
            return Err(Error::limit(Input::K, expected, pages));
        }
        layouts.check_shape(Input::PageTable, &[shape.batch, table.dims()[3]].map(Extent::Exactly))
    }

    /// An input as shaders see it, if it is one of those that store keys and values.
    pub(crate) fn operand(input: Input, layout: Layout, shape: &Shape) -> Option<Operand> {
        let axes = match (BY_KEY.contains(&input), shape.page_size) {
            (true, None) => [Item, KeyHead, Key, Whole],
            // A key can lie anywhere in a pool, so only its heads can be bound apart.
            (true, Some(_)) => [Whole, KeyHead, Whole, Whole],
            (false, _) if input == Input::PageTable => [Whole; 4],
            (false, _) => return None,
        };
        Some(Operand { name: input.name(), layout, axes, access: Access::Read })
    }

    pub(crate) fn check_on(self, runtime: &Runtime) -> Result<()> {
        let pools = BY_KEY.into_iter().filter(|_| self.0.shape.page_size.is_some());
        let mut pools = pools.filter_map(|input| self.0.operand(input.name()));
        pools.try_for_each(|pool| runtime.check_binding(pool.name, &pool.layout))
    }

    /// Whether keys are flat floats, which take a kernel the fewest registers.
    pub(crate) fn is_plain(self) -> bool {
        self.0.shape.page_size.is_none() && !Input::STORAGE.into_iter().any(|own| self.0.has(own))
    }

    /// The inputs that shaders read from a copy in the tables.
    pub(crate) fn copied(self) -> impl Iterator<Item = Input> {
        let binds_scales = Bindings::of(self.0).binds_scales;
        let inputs = Input::STORAGE.into_iter().filter(move |&input| self.0.has(input));
        inputs.filter(move |&input| input == Input::PageTable || !binds_scales)
    }

    /// Gives a shader `k` or `v`, and all that the key map needs to read it.
    pub(crate) fn bind(self, shader: Shader, stored: Input, storage: Option<Storage>) -> Shader {
        let (call, mut shader) = (self.0, shader.reads(stored.name(), storage));
        let (scales, flag) = match stored {
            Input::K => (Input::KScales, "k_is_scaled"),
            _ => (Input::VScales, "v_is_scaled"),
        };
        let is_copied = |input| self.copied().any(|copied| copied == input);
        if let Some(layout) = call.layout(scales.name()) {
            let bound = (!is_copied(scales)).then(|| Storage::scalars(layout.element()));
            shader = shader.define(flag, true).reads(scales.name(), bound);
        }
        if let Some(page_size) = call.shape.page_size {
            shader = shader
                .define("page_size", page_size)
                .define("pages_are_copied", is_copied(Input::PageTable));
        }
        if (is_copied(scales) || is_copied(Input::PageTable)) && !shader.binds(TABLES) {
            shader = shader.buffer(TABLES, false);
        }
        shader
    }

    pub(crate) fn params(self) -> Params {
        let copy_strides = |scales: Input| {
            let dims = self.0.layout(scales.name()).map_or([1; 4], Layout::dims);
            Layout::new(Element::F32, dims).broadcast_strides()
        };
        Params::default()
            .with("first_stored_key", self.first_key())
            .with("pool_pages", self.dims()[0])
            .with("k_copy_strides", copy_strides(Input::KScales))
            .with("v_copy_strides", copy_strides(Input::VScales))
    }

    /// The key that the tensors start with. Flat ones may hold only a range of the keys.
    pub(super) fn first_key(self) -> usize {
        self.0.shape.page_size.map_or_else(|| self.0.batch.first_key_of(self.dims()[2]), |_| 0)
    }

    /// Where some slots lie in flat tensors.
    pub(crate) fn rows_of(self, slots: &Range<usize>) -> Range<usize> {
        let row = |slot: usize| slot.saturating_sub(self.first_key()).min(self.dims()[2]);
        row(slots.start)..row(slots.end)
    }

    fn dims(self) -> [usize; 4] {
        self.0.layout(Input::K.name()).map_or([0; 4], Layout::dims)
    }
}
