//! Copies between float types and strides.

use super::Context;
use super::pointwise::{BlockValues, Pointwise};
use super::relay::Writing;
use crate::error::Result;
use crate::runtime::{Commands, Named, Params, Shader, Storage, check_in_place, pieces};
use crate::tensor::{Layout, check_floats};

#[derive(Clone, Debug)]
pub(crate) struct Cast {
    kernel: Pointwise,
    input: Storage,
}

impl Cast {
    pub(crate) fn new(context: &Context, input: &Layout, output: &Layout) -> Result<Self> {
        check_shapes(("input", input), ("output", output))?;
        let input = Storage::quads(input);
        let shader = Shader::new("ops/copy").reads("input", input);
        Ok(Self { kernel: Pointwise::new(context, shader, output, None)?, input })
    }

    pub(crate) fn commands(&self, input: Named<'_>, output: Named<'_>) -> Result<Commands> {
        self.scaling(input, output, 1.0)
    }

    pub(super) fn scaling(
        &self,
        input: Named<'_>,
        output: Named<'_>,
        scale: f32,
    ) -> Result<Commands> {
        let [from, to] = [input, output].map(|(name, view)| (name, view.layout()));
        check_shapes(from, to)?;
        self.input.check(from.0, from.1)?;
        check_in_place(&[input], &[output])?;
        // A flat tensor is one row, which may pass a binding.
        let bytes = self.kernel.runtime.limits().tensor_bytes();
        let fitting = |layout: &Layout| {
            let row = layout.window([Some(0..1), Some(0..1), Some(0..1), None]);
            row.fitting_length(3, bytes / 2)
        };
        let (columns, most) = (from.1.dims()[3], fitting(from.1).min(fitting(to.1)));
        let mut commands = Commands::new(&self.kernel.runtime);
        for columns in
            pieces(0..columns, if most < columns { (most / 4 * 4).max(1) } else { most.max(1) })
        {
            let [read, written] = [input.1, output.1]
                .map(|view| view.window([None, None, None, Some(columns.clone())]));
            let params = Params::default().with("scale", scale);
            let values = |_: &_| BlockValues { params: params.clone(), by_row: None };
            let output = (output.0, &written);
            commands.append(self.kernel.writing(
                &[("input", &read)],
                output,
                Writing::Replacing,
                values,
            )?);
        }
        Ok(commands)
    }
}

fn check_shapes(input: (&str, &Layout), output: (&str, &Layout)) -> Result<()> {
    input.1.element().check_float(input.0)?;
    check_floats(output.0, output.1, input.1.shape())
}
