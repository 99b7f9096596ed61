//! What a term adds to the backward pass.

use super::{Hook, Tables};
use crate::call::{Binder, Call, Recorder};
use crate::error::Result;
use crate::runtime::{Shader, View};
use crate::schedule::Band;
use crate::spec::Input;

/// A term's part in a backward call. It does only what the [wanted](Call::wants) gradients need.
pub(super) trait Gradient {
    /// Those that it has beside its forward ones.
    fn hooks(&self, _: &Call) -> Vec<Hook> {
        Vec::new()
    }

    /// Whether it reads [`RowSums::queries`].
    fn reads_queries(&self, _: &Call) -> bool {
        false
    }

    /// Whether it adds to the gradient of the queries or of the keys.
    fn adds_to(&self, _: Input) -> bool {
        false
    }

    /// Reserves tables, after the forward ones. All of these start as zeros.
    fn lay_out(&self, _: &Call, _: &Band, _: &mut Tables) -> Result<()> {
        Ok(())
    }

    fn passes(&self, _: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        Vec::new()
    }

    /// Records the passes that fill its tables.
    fn before(&self, _: &mut Recorder<'_>, _: &Tables) -> Result<()> {
        Ok(())
    }

    /// Records the passes that add a band's share to the gradients.
    fn after(&self, _: &mut Recorder<'_>, _: &Tables, _: &RowSums) -> Result<()> {
        Ok(())
    }
}

/// What the pass by rows has summed for the terms, each `[items, heads, rows, columns]`.
pub(crate) struct RowSums {
    /// The gradients of the queries, as the terms' hooks made them.
    pub(crate) queries: Option<View>,
    /// The first tallied number beyond the lowest and the highest distance, and then the second.
    pub(crate) tallies: Option<View>,
}
