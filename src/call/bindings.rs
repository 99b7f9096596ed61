//! Hands out the storage buffers of a fused kernel, of which WebGPU's default limits allow eight.

use super::{Access, Call};
use crate::runtime::Shader;
use crate::spec::Input;

const ALL: usize = 8;
/// Those of the schedule, the partial results, the tables, `q`, `k` and `v`.
const FIXED: usize = 6;

/// Terms come first, then 8-bit scales, and then the output. What gets no binding takes a detour:
/// scales are copied to the tables, and the output is written by a later pass.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bindings {
    pub(super) binds_scales: bool,
    most: usize,
}

impl Bindings {
    pub(crate) fn of(call: &Call) -> Self {
        let of_terms = call.operands.iter().filter(|own| own.access == Access::ReadByPair).count();
        let binds_scales = FIXED + of_terms + Input::SCALED.len() <= ALL;
        let has_both_scales = Input::SCALED.into_iter().all(|(_, scales)| call.has(scales));
        // The last is spare, for the loop watch or a new term, unless both scales need it.
        Self { binds_scales, most: ALL - usize::from(!(binds_scales && has_both_scales)) }
    }

    /// Whether a kernel that has all its inputs can bind the output too.
    pub(crate) fn have_room(self, kernel: &Shader) -> bool {
        kernel.bindings.len() < self.most
    }
}
