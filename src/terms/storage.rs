//! The inputs that say how keys and values are stored: a page table on the device, and 8-bit scales.
//!
//! This term has no hook. `shaders/band/key_map.wgsl` reads them.

use super::{Hook, Kind, Tables, Term, TermInput};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::runtime::Runtime;
use crate::schedule::{Axes, Axis, Band, Words};
use crate::spec::{Input, Layouts, SCALED_COLUMNS, Shape};
use crate::tensor::{Element, Extent, Layout, check_floats, with_columns};

const SCALE_AXES: Axes = [Axis::Item, Axis::KeyHead, Axis::Key, Axis::Whole];
/// A table on the device is copied as f32, which holds such page numbers exactly.
const MOST_PAGES: usize = 1 << 24;

pub(super) const KIND: Kind = Kind {
    name: "storage",
    is_position_scheme: false,
    inputs: &[
        TermInput::optional(Input::PageTable, [Axis::Whole; 4]),
        TermInput::optional(Input::KScales, SCALE_AXES),
        TermInput::optional(Input::VScales, SCALE_AXES),
    ],
    build: |_, layouts| {
        let is_8_bit = |(stored, _)| layouts.required(stored).element() == Element::I8;
        let is_used = layouts.batch.page_table.is_some()
            || Input::SCALED.into_iter().any(is_8_bit)
            || Input::STORAGE.into_iter().any(|input| layouts.has(input));
        is_used.then(|| Box::new(Storage { copies_scales: layouts.has(Call::CROWDING) }) as _)
    },
};

#[derive(Debug)]
struct Storage {
    copies_scales: bool,
}

impl Term for Storage {
    fn hooks(&self) -> &'static [Hook] {
        &[]
    }

    fn check(&self, layouts: &Layouts, shape: &Shape) -> Result<()> {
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
        if layouts.has(Input::QGlobal) {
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

    /// A key can lie anywhere in a pool, so a pool cannot be bound in chunks.
    fn check_on(&self, runtime: &Runtime, call: &Call) -> Result<()> {
        let pools = [Input::K, Input::V, Input::KScales, Input::VScales].map(Input::name);
        let pools = pools.into_iter().filter(|_| call.shape.page_size.is_some());
        pools
            .filter_map(|name| call.operand(name))
            .try_for_each(|pool| runtime.check_binding(pool.name, &pool.layout))
    }

    fn copied(&self) -> Vec<Input> {
        Input::STORAGE[..if self.copies_scales { 3 } else { 1 }].into()
    }

    fn lay_out(&self, call: &Call, _: &Band, tables: &mut Tables, _: &mut Words) -> Result<()> {
        for (scales, strides) in
            [(Input::KScales, "k_copy_strides"), (Input::VScales, "v_copy_strides")]
        {
            if let Some(layout) = call.layout(scales.name()) {
                tables
                    .params
                    .set(strides, Layout::new(Element::F32, layout.dims()).broadcast_strides());
            }
        }
        Ok(())
    }
}
