//! Three linear maps of one input in one dispatch, with their outputs side by side.

use super::{Context, LinearWeights};
use crate::error::Result;
use crate::kernels::{LaterRows, LinearKernels, MOST_INNER};
use crate::runtime::{Commands, Params, Resource, Runtime, Shader, Storage, View};
use crate::tensor::{Element, Layout};

const WEIGHTS: [&str; 3] = ["weight", "weight_1", "weight_2"];
const BIASES: [&str; 3] = ["bias", "bias_1", "bias_2"];
/// The most that a workgroup of the kernel for few rows takes. It then reads only one weight.
const ALIGNED_COLUMNS: usize = 16;

#[derive(Debug)]
pub(crate) struct JointLinear {
    runtime: Runtime,
    weights: [LinearWeights; 3],
    kernels: LinearKernels,
}

impl JointLinear {
    /// The column at which each map's outputs start, and then the number of columns.
    pub(crate) fn starts(outputs: [usize; 3]) -> [usize; 4] {
        let [a, b, c] = outputs.map(|own| own.next_multiple_of(ALIGNED_COLUMNS));
        [0, a, a + b, a + b + c]
    }

    /// For weights that have been checked, and about so many rows. `None` if one must be cut.
    pub(crate) fn new(
        context: &Context,
        weights: [&LinearWeights; 3],
        input: &Layout,
        output: Element,
        rows: usize,
    ) -> Result<Option<Self>> {
        let runtime = context.runtime.clone();
        let (inner, columns) =
            (input.dims()[3], Self::starts(weights.map(|own| own.shape()[0]))[3]);
        let mut tensors = weights.iter().flat_map(|own| own.named());
        if inner > MOST_INNER || !tensors.all(|(_, tensor)| fits(&runtime, tensor)) {
            return Ok(None);
        }
        let mut factors = weights.iter().map(|own| own.weight.layout()).chain([input]);
        let hardware = context.hardware_for(factors.all(|own| own.element() == Element::F16))?;
        let bound = |template| {
            let mut shader = Shader::new(template)
                .define("is_joint", true)
                .reads("input", Storage::quads(input))
                .writes("output", Storage { element: output, in_quads: true });
            for (map, LinearWeights { weight, bias, .. }) in weights.into_iter().enumerate() {
                shader = shader
                    .reads(WEIGHTS[map], Storage::quads(weight.layout()))
                    .reads(BIASES[map], bias.as_ref().map(|bias| Storage::quads(bias.layout())));
            }
            shader
        };
        let (one_row, later) =
            (Layout::new(input.element(), [inner]), LaterRows { items: rows, length: 1 });
        let kernels = LinearKernels::compile(&hardware, &one_row, later, columns, bound)?;
        Ok(Some(Self { runtime, weights: weights.map(Clone::clone), kernels }))
    }

    /// For tensors that have been checked. `None` if one must be cut.
    pub(crate) fn commands(&self, input: &View, output: &View) -> Result<Option<Commands>> {
        if !fits(&self.runtime, input) || !fits(&self.runtime, output) {
            return Ok(None);
        }
        let (shape, inner) = (output.layout().dims(), input.layout().dims()[3]);
        let rows = shape[..3].iter().product();
        let [a, b, c] = self.weights.each_ref().map(|own| own.shape()[0]);
        let params = Params::default()
            .with("shape", shape)
            .with("rows", rows)
            .with("scale", 1_f32)
            .with("inner", inner)
            .with("starts", Self::starts([a, b, c]))
            .with("sizes", [a, b, c, 0]);
        let (pipeline, grid) = self.kernels.for_block(rows, shape[3], inner);
        let mut commands = Commands::new(&self.runtime);
        commands.dispatch(pipeline, &params, grid, |name| {
            let of_map = |(map, own): (usize, &LinearWeights)| match name {
                _ if name == WEIGHTS[map] => Some(own.weight.clone()),
                _ => own.bias.clone().filter(|_| name == BIASES[map]),
            };
            let other = || if name == "input" { input } else { output }.clone();
            let view = self.weights.iter().enumerate().find_map(of_map).unwrap_or_else(other);
            Resource::tensor(name, view)
        })?;
        Ok(Some(commands))
    }
}

fn fits(runtime: &Runtime, tensor: &View) -> bool {
    runtime.check_binding("", tensor.layout()).is_ok()
}
