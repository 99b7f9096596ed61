//! Merges partial results by their softmax denominators.

use super::Context;
use super::pointwise::Pointwise;
use crate::call::{LSE, OUTPUT, STATISTICS, WEIGHTS};
use crate::error::{Error, Result};
use crate::runtime::{Commands, Params, Shader, Storage, View, check_buffers, check_in_place};
use crate::spec::Outputs;
use crate::tensor::{Element, Layout, check_floats};

/// The names of the tensors of each part, and of the merged result.
const OUTPUT_NAMES: [&str; 3] = ["first", "second", OUTPUT];
const LSE_NAMES: [&str; 3] = ["first_lse", "second_lse", LSE];
const STATISTICS_NAMES: [&str; 3] = ["first_statistics", "second_statistics", STATISTICS];

#[derive(Clone, Debug)]
pub(crate) struct Merge {
    output: Pointwise,
    /// Writes `lse` or statistics.
    denominator: Pointwise,
}

impl Merge {
    pub(crate) fn new<T: AsRef<Layout>>(
        context: &Context,
        first: &Outputs<T>,
        second: &Outputs<T>,
        merged: &Outputs<T>,
    ) -> Result<Self> {
        let results = [first, second, merged];
        check(results)?;
        let of_denominator = denominators([first, second])?
            .into_iter()
            .fold(Shader::new("ops/merge"), |shader, (name, _)| {
                shader.reads(name, Storage::scalars(Element::F32))
            });
        let of_output = of_denominator
            .clone()
            .reads("first", Storage::quads(first.output.as_ref()))
            .reads("second", Storage::quads(second.output.as_ref()));
        let scalar = Layout::new(Element::F32, [1]);
        Ok(Self {
            output: Pointwise::new(context, of_output, merged.output.as_ref(), None)?,
            denominator: Pointwise::new(context, of_denominator, &scalar, None)?,
        })
    }

    pub(crate) fn commands(
        &self,
        first: &Outputs<View>,
        second: &Outputs<View>,
        merged: &Outputs<View>,
    ) -> Result<Commands> {
        check([first, second, merged])?;
        let (denominators, merged) = (denominators([first, second])?, merged.by_row());
        let inputs =
            [denominators, [("first", first.output()), ("second", second.output())]].concat();
        // The parts' denominators may be overwritten. In this order, that happens last.
        let outputs: Vec<_> = merged.named().collect();
        check_in_place(&inputs, &outputs)?;
        check_buffers(&denominators, &outputs[..1])?;
        let no_params = |_: &_| Params::default();
        let commands = self.output.commands(&inputs, outputs[0], no_params)?;
        let commands = outputs[1..].iter().try_fold(commands, |commands, &output| {
            Ok(commands.then(self.denominator.commands(&denominators, output, no_params)?))
        });
        Ok(self.output.runtime.noting_writes(commands?, merged.all(), None))
    }
}

/// Checks the shapes and types of both parts and of the merged result.
fn check<T: AsRef<Layout>>(results: [&Outputs<T>; 3]) -> Result<()> {
    let dims @ [batch, heads, rows, _] = results[0].output.as_ref().dims();
    let check_f32 = |name, tensor: Option<&T>, shape: &[usize]| match tensor.map(T::as_ref) {
        Some(layout) if layout.element() == Element::F32 => check_floats(name, layout, shape),
        Some(layout) => Err(Error::element(name, "f32", layout.element())),
        None => Ok(()),
    };
    for (index, result) in results.into_iter().enumerate() {
        check_floats(OUTPUT_NAMES[index], result.output.as_ref(), &dims)?;
        check_f32(LSE_NAMES[index], result.lse(), &[batch, heads, rows])?;
        check_f32(STATISTICS_NAMES[index], result.statistics(), &[batch, heads, rows, 2])?;
    }
    if results[2].weights.is_some() {
        return Err(Error::presence(WEIGHTS, "none, since weights are not merged", "a tensor"));
    }
    Ok(())
}

/// The statistics that weigh each part, with their names.
fn denominators<T>(parts: [&Outputs<T>; 2]) -> Result<[(&'static str, &T); 2]> {
    let [first, second] = [0, 1].map(|index| {
        let name = STATISTICS_NAMES[index];
        Ok((name, parts[index].needed_statistics(name)?))
    });
    Ok([first?, second?])
}
