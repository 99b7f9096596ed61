//! Padding masks: a key or a row whose flag is 0 is not there.
//!
//! Their contents may change between recordings, so a pass packs them into bits, by which kernels
//! skip the blocks that they hide. A flag that is negative or NaN spoils its item, since it marks an
//! additive mask, whose 0 means the opposite.

use super::{Hook, Kind, Tables, Term, TermInput, pass, with_tables};
use crate::call::{Binder, Call, Job, Recorder};
use crate::error::Result;
use crate::runtime::{Block, LaunchGrid, Shader, fitting_lengths};
use crate::schedule::{Axis, Band, Words};
use crate::spec::{Input, Layouts, Shape};
use crate::tensor::{Element, Extent, Layout};

const SPOILED_ITEMS: &str = "spoiled_items";

pub(super) const KIND: Kind = Kind {
    name: "padding",
    is_position_scheme: false,
    inputs: &[
        // The pass cuts it by itself, so it need not make regions smaller.
        TermInput::optional(Input::KeyMask, [Axis::Whole; 4]),
        TermInput::optional(Input::QueryMask, [Axis::Whole, Axis::Whole, Axis::Item, Axis::Row]),
    ],
    build: |_, layouts| {
        let masks = [Input::KeyMask, Input::QueryMask].map(|mask| layouts.get(mask));
        let has_signs = |mask: &&Layout| !matches!(mask.element(), Element::U8 | Element::U32);
        let hooks: &[_] = match masks {
            [Some(_), Some(_)] => &[Hook::Spoil, Hook::Keys, Hook::Rows],
            [Some(_), None] => &[Hook::Spoil, Hook::Keys],
            [None, Some(_)] => &[Hook::Spoil, Hook::Rows],
            [None, None] => return None,
        };
        let hooks = if masks.iter().flatten().any(has_signs) { hooks } else { &hooks[1..] };
        Some(Box::new(Padding { hooks }))
    },
};

#[derive(Debug)]
struct Padding {
    hooks: &'static [Hook],
}

/// The bits of one mask in one band: a line of words for each item.
struct Bits {
    mask: &'static str,
    /// The parameter for the words of a line.
    stride: &'static str,
    flags: usize,
}

impl Bits {
    fn all(call: &Call) -> impl Iterator<Item = Self> {
        let masks = [
            Self { mask: Input::KeyMask.name(), stride: "key_words", flags: call.shape.keys },
            Self { mask: Input::QueryMask.name(), stride: "row_words", flags: call.rows.len() },
        ];
        masks.into_iter().filter(|bits| call.operand(bits.mask).is_some())
    }

    fn words(&self) -> usize {
        self.flags.div_ceil(32)
    }
}

impl Term for Padding {
    fn hooks(&self) -> &'static [Hook] {
        self.hooks
    }

    fn check(&self, layouts: &Layouts, shape: &Shape) -> Result<()> {
        use Extent::{Exactly, OrOne};
        layouts.check_shape(Input::KeyMask, &[OrOne(shape.batch), Exactly(shape.keys)])?;
        layouts.check_shape(Input::QueryMask, &[OrOne(shape.batch), Exactly(shape.queries)])
    }

    fn bind(&self, shader: Shader, _: &Binder<'_>) -> Shader {
        with_tables(shader)
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables, _: &mut Words) -> Result<()> {
        let items = if self.hooks.contains(&Hook::Spoil) { band.region.items.len() } else { 0 };
        tables.reserve(SPOILED_ITEMS, items as u64);
        for bits in Bits::all(call) {
            tables.params.set(bits.stride, bits.words());
            tables.reserve(bits.mask, band.region.items.len() as u64 * bits.words() as u64);
        }
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let shader =
            |storage| pass("padding", "pack").define("writes_words", true).reads("flags", storage);
        let masks = [Input::KeyMask, Input::QueryMask].map(Input::name).into_iter();
        masks.filter_map(|mask| Some((mask, shader(binder.scalars(mask)?)))).collect()
    }

    fn before(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        let items = recorder.band.region.items.clone();
        recorder.clear_tables(tables.area(SPOILED_ITEMS))?;
        for bits in Bits::all(recorder.call) {
            let Some(&layout) = recorder.call.layout(bits.mask) else { continue };
            let tensor = (layout, [None, None, Some(0), Some(1)]);
            let whole = [items.len(), bits.flags];
            let lengths =
                fitting_lengths(whole, &[tensor], recorder.runtime.limits().tensor_bytes());
            for Block([lines, flags]) in Block::all(whole, lengths) {
                let own_items = items.start + lines.start..items.start + lines.end;
                let window = [None, None, Some(own_items), Some(flags.clone())];
                let job = Job::new(bits.mask)
                    .binding("flags", bits.mask, window)
                    .with("area", tables.area(bits.mask).start)
                    .with("line_words", bits.words())
                    .with("block", [lines.start, lines.end, flags.start, flags.end]);
                let words = flags.end.div_ceil(32) - flags.start / 32;
                recorder.run(job, LaunchGrid::plain(lines.len() * words, 32))?;
            }
        }
        Ok(())
    }
}
