//! Choosing keys on the device.

use super::{Engine, Recording, Runner, Tensor, Tensors};
use crate::error::Result;
use crate::spec::{Attention, Scores};

impl<R: Runner> Engine<R> {
    /// Fills `selected` with the best keys or blocks for the [selected part](crate::Pattern::selected)
    /// of `attention`. Its shape, `[B, G, ceil(Lq / rows), n]`, says how many, and for which heads.
    ///
    /// Only what `causal` and the lengths of `inputs` let some of a list's rows see can be chosen. Of
    /// equal scores the earlier key wins, and NaN ranks above all numbers. Each list comes in ascending
    /// order, and is filled up with -1.
    ///
    /// Of `inputs` it reads only `q` and `k`, which may be in any cache. The first call of its kind
    /// compiles shaders.
    pub fn select(
        &self,
        attention: &Attention,
        inputs: &Tensors<R>,
        scores: &Scores<Tensor<R>>,
        selected: &Tensor<R>,
    ) -> Result<Recording<R>> {
        let commands =
            self.0.select(attention, &inputs.views(), &scores.map(Tensor::view), &selected.0)?;
        Ok(Recording::new(&self.0.runtime, commands))
    }
}
