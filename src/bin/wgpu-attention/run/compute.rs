//! Computes a case on a device or with the reference, and times it.

use std::time::{Duration, Instant};

use pollster::block_on;
use wgpu_attention::case::Case;
use wgpu_attention::ndarray::{Array4, ArrayD};
use wgpu_attention::{
    Element, Engine, Error, Gradients, HostTensor, Kernel, Layout, Outputs, Tensor, reference,
};

use super::element_of;
use crate::device::settle;
use crate::failure::Result;
use crate::passes::{Given, Plans, map_gradients};
use crate::progress::Progress;

pub(super) struct Computed {
    pub(super) adapter: String,
    pub(super) kernel: &'static str,
    /// The families of the kernels that ran.
    pub(super) tiles: Vec<&'static str>,
    /// Rounded to the element type of `q`.
    pub(super) output: Array4<f32>,
    pub(super) lse: ArrayD<f32>,
    pub(super) weights: Option<ArrayD<f32>>,
    /// Each is rounded to the element type of its input.
    pub(super) gradients: Gradients<ArrayD<f32>>,
    pub(super) scratch_bytes: u64,
    /// It includes planning and compiling.
    pub(super) first: Duration,
    pub(super) repeats: Vec<Duration>,
    /// Each shader's name and source.
    pub(super) shaders: Vec<(String, String)>,
}

pub(super) fn on_host(case: &Case, with_weights: bool, repeat: u32) -> Result<Computed> {
    let attend = if with_weights { reference::attend_with_weights } else { reference::attend };
    let (attention, arrays) = (case.attention(), case.arrays());
    let backward = |given| reference::gradients(attention, arrays, given, &arrays.differentiable());
    let both =
        || Ok((attend(attention, arrays)?, case.output_gradients().map(backward).transpose()?));
    let run = || timed(both);
    let ((attended, gradients), first) = run()?;
    let repeats = (0..repeat).map(|_| Ok(run()?.1)).collect::<Result<_>>()?;
    let gradients = map_gradients(&gradients.unwrap_or_default(), |input, gradient| {
        Ok(rounded(gradient, element_of(case, input)))
    })?;
    Ok(Computed {
        adapter: "none (CPU)".into(),
        kernel: "reference",
        tiles: Vec::new(),
        output: four_axes(rounded(&attended.output.into_dyn(), case.element())),
        lse: attended.lse.mapv(|value| value as f32).into_dyn(),
        weights: attended.weights.map(|weights| weights.mapv(|value| value as f32).into_dyn()),
        gradients,
        scratch_bytes: 0,
        first,
        repeats,
        shaders: Vec::new(),
    })
}

pub(super) fn on_device(
    engine: &Engine,
    kernel: Kernel,
    case: &Case,
    with_weights: bool,
    repeat: u32,
) -> Result<Computed> {
    let given = case.output_gradients();
    if with_weights && kernel == Kernel::Fused {
        // The fused kernel stores no weights. They come first, as they are likelier to be refused.
        let staged = on_kernel(&engine.with_kernel(Kernel::Staged), case, None, true, 0)?;
        let fused = on_kernel(&engine.with_kernel(kernel), case, given, false, repeat)?;
        return Ok(Computed { weights: staged.weights, ..fused });
    }
    on_kernel(&engine.with_kernel(kernel), case, given, with_weights, repeat)
}

fn on_kernel(
    engine: &Engine,
    case: &Case,
    given: Option<&Given>,
    with_weights: bool,
    repeat: u32,
) -> Result<Computed> {
    let progress = Progress::new("attending");
    let engine = progress.follow(engine);

    let outputs = output_layouts(case, with_weights)?;
    let (plans, planning) =
        timed(|| Plans::new(&engine, case.attention(), &case.arrays().layouts()?, outputs, given))?;
    let mut passes = plans.with_tensors(&engine, engine.upload_all(case.arrays())?, given)?;
    settle(&engine)?;

    let mut run = || timed(|| block_on(engine.submit(&passes.recording()?)));
    let first = planning + run()?.1;
    let repeats = (0..repeat).map(|_| Ok(run()?.1)).collect::<Result<_>>()?;
    let (plans, outputs) = (&passes.plans, &passes.outputs);
    let download = |tensor: &Tensor| passes.download(tensor);
    Ok(Computed {
        adapter: engine.device().adapter_info().name,
        kernel: if plans.forward.kernel() == Kernel::Staged { "staged" } else { "fused" },
        tiles: plans.tiles(),
        output: four_axes(download(outputs.output())?),
        lse: outputs.lse().map(download).transpose()?.unwrap_or_default(),
        weights: outputs.weights().map(download).transpose()?,
        gradients: passes.download_gradients()?,
        scratch_bytes: plans.scratch_bytes(),
        first,
        repeats,
        shaders: engine.shaders(),
    })
}

fn output_layouts(case: &Case, with_weights: bool) -> Result<Outputs<Layout>> {
    let shape = case.shape();
    let layouts = Outputs::new(Layout::new(case.element(), shape.output()))
        .with_lse(Layout::new(Element::F32, shape.lse()));
    if with_weights {
        return Ok(layouts.with_weights(Layout::new(Element::F32, shape.weights()?)));
    }
    Ok(layouts)
}

fn rounded(values: &ArrayD<f64>, element: Element) -> ArrayD<f32> {
    HostTensor::from(values.mapv(|value| value as f32)).cast(element).values().to_owned()
}

fn four_axes(output: ArrayD<f32>) -> Array4<f32> {
    output.into_dimensionality().expect("the output's layout has four axes")
}

fn timed<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<(T, Duration)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}
