//! ALiBi (Press et al.): `score -= slope[h] * |d|`.

use std::sync::Arc;

use super::{Hook, Kind, Tables, Term};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::schedule::{Band, Words};
use crate::spec::position::alibi_slopes;
use crate::spec::{Float, Layouts, Scheme, Shape};
use crate::tensor::{Extent, check_shape};

pub(super) const KIND: Kind = Kind {
    name: "alibi",
    is_position_scheme: true,
    inputs: &[],
    build: |attention, _| {
        let Scheme::Alibi { slopes } = &attention.position.0 else { return None };
        Some(Box::new(Alibi { slopes: slopes.clone() }))
    },
};

#[derive(Debug)]
struct Alibi {
    slopes: Option<Arc<[Float]>>,
}

impl Term for Alibi {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Slope]
    }

    fn check(&self, _: &Layouts, shape: &Shape) -> Result<()> {
        let Some(slopes) = &self.slopes else { return Ok(()) };
        check_shape("alibi_slopes", &[slopes.len()], &[Extent::Exactly(shape.heads)])?;
        match slopes.iter().find(|slope| !slope.0.is_finite()) {
            Some(Float(slope)) => Err(Error::value("alibi_slopes", "finite numbers", slope)),
            None => Ok(()),
        }
    }

    fn lay_out(
        &self,
        call: &Call,
        band: &Band,
        tables: &mut Tables,
        words: &mut Words,
    ) -> Result<()> {
        let heads = band.region.heads();
        let slopes: Vec<_> = match &self.slopes {
            Some(slopes) => slopes[heads].iter().map(|slope| slope.0).collect(),
            None => alibi_slopes(call.shape.heads).skip(heads.start).take(heads.len()).collect(),
        };
        tables.params.set("slopes", words.push_words(bytemuck::cast_slice(&slopes)));
        Ok(())
    }
}
