//! Keeps one packed document's NaN out of the others' outputs.
//!
//! Documents can share a tile, where a hidden key's weight of 0 would not hide a NaN in its value. So
//! such a value reads as 0, and its key as NaN: only the rows that see the key then get NaN.

use super::{Hook, Kind, Tables, Term, pass, with_tables};
use crate::call::{Binder, Call, Job, Recorder};
use crate::error::Result;
use crate::runtime::{Grid, Shader};
use crate::schedule::{Band, Words};

const TAINTS: &str = "taints";

pub(super) const KIND: Kind = Kind {
    name: "documents",
    is_position_scheme: false,
    inputs: &[],
    build: |attention, _| attention.segment_ids.as_ref().map(|_| Box::new(Documents) as _),
};

#[derive(Debug)]
struct Documents;

fn key_planes(band: &Band) -> usize {
    band.region.items.len() * band.region.key_heads.len()
}

impl Term for Documents {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Taint]
    }

    fn bind(&self, shader: Shader, _: &Binder<'_>) -> Shader {
        with_tables(shader)
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables, _: &mut Words) -> Result<()> {
        if !call.is_backward() {
            tables.params.set("key_heads", band.region.key_heads.len());
            tables.reserve(TAINTS, key_planes(band) as u64 * band.slots.len() as u64);
        }
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let shader = binder.stored(
            pass("documents", TAINTS).define("writes_words", true),
            "v",
            binder.quads("v"),
        );
        Vec::from_iter((!binder.call.is_backward()).then_some((TAINTS, shader)))
    }

    fn before(&self, recorder: &mut Recorder<'_>, _: &Tables) -> Result<()> {
        let (band, value_size) = (recorder.band, recorder.call.shape.value_size);
        for slots in band.seen_chunks() {
            let threads = key_planes(band) * slots.len();
            recorder.run(
                Job::new(TAINTS).on_slots(slots).with("threads", threads),
                Grid::plain(threads, value_size),
            )?;
        }
        Ok(())
    }
}
