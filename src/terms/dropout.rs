//! Dropout: each weight, after the softmax, is multiplied by 0 or by `1 / (1 - rate)`.
//!
//! The draw is a hash of the seed and the pair, so the backward pass repeats it with no stored mask.

use super::{Hook, Kind, Term};
use crate::runtime::Params;
use crate::spec::Layouts;

pub(super) const KIND: Kind = Kind {
    name: "dropout",
    is_position_scheme: false,
    inputs: &[],
    build: |attention, _| {
        (attention.dropout.0 != 0.0).then(|| Box::new(Dropout(attention.dropout.0.into())) as _)
    },
};

#[derive(Debug)]
struct Dropout(f64);

impl Term for Dropout {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Drop, Hook::Gain]
    }

    fn record_params(&self, layouts: &Layouts, params: &mut Params) {
        let seed = layouts.dropout_seed.unwrap_or(0);
        params.set("seed", &[[seed as u32, (seed >> 32) as u32, 0, 0]][..]);
        params.set("least_kept", (self.0 * 2_f64.powi(32)) as u32);
        params.set("dropout_gain", (1.0 - self.0).recip() as f32);
    }
}
