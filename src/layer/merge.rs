//! Merges partial results by their log-sum-exp.

use super::blocks::check_floats;
use super::gpu::{Engine, Recording, Tensor, check_buffers};
use super::pointwise::{Pointwise, check_in_place};
use crate::shader::{Shader, Storage};
use crate::{Element, Error, Layout, Outputs, Result};

/// Merges the results of two calls with the same queries and different keys into the result over
/// all those keys. Repeat it for more parts.
///
/// Each part needs its [`lse`](Outputs::with_lse). A row in which a part saw no key takes the other
/// part's result, whatever the empty part's output holds.
#[derive(Clone, Debug)]
pub struct Merge {
    engine: Engine,
    output: Pointwise,
    lse: Pointwise,
}

impl Merge {
    /// Compiles for results like these. `T` is [`Layout`] or [`Tensor`]. The outputs' element types
    /// and alignment stay as planned, and all else may change.
    pub fn new<T: AsRef<Layout>>(
        engine: &Engine,
        first: &Outputs<T>,
        second: &Outputs<T>,
        merged: &Outputs<T>,
    ) -> Result<Self> {
        let [lse, _] = check(first, second, merged)?;
        let lse = as_column(lse.as_ref());
        let scalars = Storage::quads(&lse);
        let of_lse =
            Shader::new("layer/merge").reads("first_lse", scalars).reads("second_lse", scalars);
        let of_output = of_lse
            .clone()
            .reads("first", Storage::quads(first.output.as_ref()))
            .reads("second", Storage::quads(second.output.as_ref()));
        Ok(Self {
            engine: engine.clone(),
            output: Pointwise::new(engine, of_output, merged.output.as_ref(), None)?,
            lse: Pointwise::new(engine, of_lse, &lse, None)?,
        })
    }

    /// Writes `merged`'s output, and its `lse` if it has one. `merged` may be one of the parts.
    pub fn recording(
        &self,
        first: &Outputs<Tensor>,
        second: &Outputs<Tensor>,
        merged: &Outputs<Tensor>,
    ) -> Result<Recording> {
        let column = |lse: &Tensor| lse.with_layout(as_column(lse.layout()));
        let [first_lse, second_lse] = check(first, second, merged)?.map(column);
        let merged_lse = merged.lse().map(column);
        let lses = [("first_lse", &first_lse), ("second_lse", &second_lse)];
        let inputs = [lses[0], lses[1], ("first", first.output()), ("second", second.output())];
        let mut steps = vec![(&self.output, &inputs[..], ("output", merged.output()))];
        // The output comes first, since it needs the parts' `lse`, which may be overwritten.
        steps.extend(merged_lse.as_ref().map(|lse| (&self.lse, &lses[..], ("lse", lse))));
        check_in_place(&inputs, &steps.iter().map(|step| step.2).collect::<Vec<_>>())?;
        check_buffers(&lses, &[steps[0].2])?;
        steps.into_iter().try_fold(Recording::new(&self.engine), |all, (kernel, inputs, output)| {
            let columns = output.1.layout().dims()[3];
            Ok(all.then(kernel.recording(inputs, output, |block| block.shape(columns))?))
        })
    }
}

/// Checks shapes and types, and returns the `lse` of each part.
fn check<'a, T: AsRef<Layout>>(
    first: &'a Outputs<T>,
    second: &'a Outputs<T>,
    merged: &Outputs<T>,
) -> Result<[&'a T; 2]> {
    let dims = first.output.as_ref().dims();
    let names = [("first", "first_lse"), ("second", "second_lse"), ("output", "lse")];
    for ((name, lse_name), result) in names.into_iter().zip([first, second, merged]) {
        check_floats(name, result.output.as_ref(), &dims)?;
        if let Some(lse) = result.lse().map(T::as_ref) {
            if lse.element() != Element::F32 {
                return Err(Error::element(lse_name, "f32", lse.element()));
            }
            check_floats(lse_name, lse, &dims[..3])?;
        }
    }
    if merged.weights.is_some() {
        return Err(Error::presence("weights", "none, since weights are not merged", "a tensor"));
    }
    let lse = |name, part: &'a Outputs<T>| {
        part.lse().ok_or_else(|| Error::presence(name, "the part's log-sum-exp", "none"))
    };
    Ok([lse("first_lse", first)?, lse("second_lse", second)?])
}

/// Views `[B, H, L]` as `[B, H, L, 1]`, so that its rows are those of the output.
fn as_column(lse: &Layout) -> Layout {
    let ([_, items, heads, rows], [_, a, b, c]) = (lse.dims(), lse.steps());
    Layout::strided(lse.element(), [items, heads, rows, 1], [a, b, c, 1]).with_offset(lse.offset())
}
