//! Merges partial results by their log-sum-exp.

use super::Context;
use super::pointwise::Pointwise;
use crate::error::{Error, Result};
use crate::runtime::{Commands, Params, Shader, Storage, View, check_buffers, check_in_place};
use crate::spec::Outputs;
use crate::tensor::{Element, Layout, check_floats};

#[derive(Clone, Debug)]
pub(crate) struct Merge {
    output: Pointwise,
    lse: Pointwise,
}

impl Merge {
    pub(crate) fn new<T: AsRef<Layout>>(
        context: &Context,
        first: &Outputs<T>,
        second: &Outputs<T>,
        merged: &Outputs<T>,
    ) -> Result<Self> {
        let [lse, _] = check(first, second, merged)?;
        let lse = lse.as_ref().as_column();
        let scalars = Storage::scalars(Element::F32);
        let of_lse =
            Shader::new("ops/merge").reads("first_lse", scalars).reads("second_lse", scalars);
        let of_output = of_lse
            .clone()
            .reads("first", Storage::quads(first.output.as_ref()))
            .reads("second", Storage::quads(second.output.as_ref()));
        Ok(Self {
            output: Pointwise::new(context, of_output, merged.output.as_ref(), None)?,
            lse: Pointwise::new(context, of_lse, &lse, None)?,
        })
    }

    pub(crate) fn commands(
        &self,
        first: &Outputs<View>,
        second: &Outputs<View>,
        merged: &Outputs<View>,
    ) -> Result<Commands> {
        let column = |lse: &View| lse.with_layout(lse.layout().as_column());
        let [first_lse, second_lse] = check(first, second, merged)?.map(column);
        let merged_lse = merged.lse().map(column);
        let lses = [("first_lse", &first_lse), ("second_lse", &second_lse)];
        let inputs = [lses[0], lses[1], ("first", first.output()), ("second", second.output())];
        let output = ("output", merged.output());
        let lse = merged_lse.as_ref().map(|lse| ("lse", lse));
        check_in_place(&inputs, &[output].into_iter().chain(lse).collect::<Vec<_>>())?;
        check_buffers(&lses, &[output])?;
        // The output comes first, since it needs the parts' `lse`, which may be overwritten.
        let commands = self.output.commands(&inputs, output, |_| Params::default())?;
        match lse {
            Some(lse) => Ok(commands.then(self.lse.commands(&lses, lse, |_| Params::default())?)),
            None => Ok(commands),
        }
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
