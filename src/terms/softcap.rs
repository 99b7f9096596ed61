//! A soft cap: `score = cap * tanh(score / cap)`.

use super::{Gradient, Hook, Kind, Tables, Term};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::schedule::{Band, Words};
use crate::spec::{Layouts, Shape};

pub(super) const KIND: Kind = Kind {
    name: "softcap",
    is_position_scheme: false,
    inputs: &[],
    build: |attention, _| Some(Box::new(Softcap(attention.softcap?.0))),
};

#[derive(Debug)]
struct Softcap(f32);

impl Term for Softcap {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Score]
    }

    fn check(&self, _: &Layouts, _: &Shape) -> Result<()> {
        if !self.0.is_normal() || self.0 < 0.0 {
            return Err(Error::value("softcap", "a positive finite number", self.0));
        }
        Ok(())
    }

    fn lay_out(&self, _: &Call, _: &Band, tables: &mut Tables, _: &mut Words) -> Result<()> {
        tables.params.set("cap", self.0);
        Ok(())
    }

    fn gradient(&self) -> Option<&dyn Gradient> {
        Some(self)
    }
}

impl Gradient for Softcap {
    fn hooks(&self, _: &Call) -> Vec<Hook> {
        vec![Hook::Derivative]
    }
}
