//! Tries on the device what kernels would otherwise have to take a driver's word for.

use ndarray::{Array2, Array3, Ix1, Ix2};

use super::{Context, Linear, LinearWeights};
use crate::error::Result;
use crate::reference;
use crate::runtime::{Commands, LaunchGrid, Params, Resource, Runtime, Shader};
use crate::spec::{Arrays, Attention};
use crate::tensor::{Element, HostTensor, Layout};

/// Whether a workgroup of eight threads shuffles as one subgroup. Lavapipe reports subgroups of
/// eight even where its registers have another width.
pub(super) async fn shuffles_in_eights(runtime: Runtime) -> Result<bool> {
    let pipeline = runtime.pipeline(shuffle_probe())?;
    let verdicts = runtime.allocate("verdicts", Layout::new(Element::U32, [8]))?;
    let (mut commands, grid) = (Commands::new(&runtime), LaunchGrid { workgroups: 1, work: 1 });
    commands
        .dispatch(&pipeline, &Params::default(), grid, |_| Resource::whole(verdicts.buffer()))?;
    runtime.submit(&commands).await?;
    Ok(runtime.download::<Ix1>(&verdicts).await?.iter().all(|&verdict| verdict == 1.0))
}

pub(super) fn shuffle_probe() -> Shader {
    Shader::new("kernels/shuffle_probe").buffer("verdicts", true)
}

/// Whether attention and a linear map are right on a context that is set to use matrices.
pub(super) async fn multiplies_matrices(context: Context) -> Result<bool> {
    // Several tiles and steps, with scores that grow, so that the outputs are scaled on the way.
    let wave =
        |(_, row, column)| (1.0 + row as f32 / 40.0) * ((row * 7 + column * column) as f32).sin();
    let x = HostTensor::from(Array3::from_shape_fn((1, 150, 32), wave)).cast(Element::F16);
    let (attention, arrays) = (Attention::new().causal(true), Arrays::new(&x, &x, &x));
    let found = context.attend(&attention, &arrays, false).await?.output;
    let expected = reference::attend(&attention, &arrays)?.output;
    let attends = found
        .iter()
        .zip(&expected)
        .all(|(&found, expected)| (f64::from(found) - expected).abs() < 1e-2);

    let runtime = &context.runtime;
    let input = runtime.upload("input", &x)?;
    let output = runtime.allocate("output", Layout::new(Element::F32, [150, 150]))?;
    let weights = LinearWeights::new(input.clone());
    let linear =
        Linear::new(&context, &weights, input.layout(), output.layout(), Default::default())?;
    runtime.submit(&linear.commands(&input, &output)?).await?;
    let x = Array2::from_shape_fn((150, 32), |(row, column)| x.values()[[0, row, column]]);
    let errors = runtime.download::<Ix2>(&output).await? - x.dot(&x.t());
    Ok(attends && errors.iter().all(|error| error.abs() < 1e-2))
}
