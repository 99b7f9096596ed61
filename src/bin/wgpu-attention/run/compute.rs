//! Computes a case on a device or with the reference, and times it.

use std::time::{Duration, Instant};

use pollster::block_on;
use wgpu_attention::case::Case;
use wgpu_attention::ndarray::{Array4, ArrayD};
use wgpu_attention::{
    Element, Engine, Error, HostTensor, Kernel, Layout, Outputs, Tensor, reference,
};

use crate::device::settle;
use crate::failure::Result;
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
    pub(super) scratch_bytes: u64,
    /// It includes planning and compiling.
    pub(super) first: Duration,
    pub(super) repeats: Vec<Duration>,
    /// Each shader's name and source.
    pub(super) shaders: Vec<(String, String)>,
}

pub(super) fn on_host(case: &Case, with_weights: bool, repeat: u32) -> Result<Computed> {
    let attend = if with_weights { reference::attend_with_weights } else { reference::attend };
    let run = || timed(|| attend(case.attention(), case.arrays()));
    let (attended, first) = run()?;
    let repeats = (0..repeat).map(|_| Ok(run()?.1)).collect::<Result<_>>()?;
    let output = HostTensor::from(attended.output.mapv(|value| value as f32)).cast(case.element());
    Ok(Computed {
        adapter: "none (CPU)".into(),
        kernel: "reference",
        tiles: Vec::new(),
        output: four_axes(output.values().to_owned()),
        lse: attended.lse.mapv(|value| value as f32).into_dyn(),
        weights: attended.weights.map(|weights| weights.mapv(|value| value as f32).into_dyn()),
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
    if with_weights && kernel == Kernel::Fused {
        // The fused kernel stores no weights. They come first, as they are likelier to be refused.
        let staged = on_device(engine, Kernel::Staged, case, true, 0)?;
        let fused = on_device(engine, Kernel::Fused, case, false, repeat)?;
        return Ok(Computed { weights: staged.weights, ..fused });
    }
    let progress = Progress::new("attending");
    let engine = progress.follow(&engine.with_kernel(kernel));

    // Planning from layouts refuses what is past a limit before anything is allocated.
    let layouts = output_layouts(case, with_weights)?;
    let (plan, planning) =
        timed(|| engine.plan(case.attention(), &case.arrays().layouts()?, &layouts))?;
    let outputs = allocate(&engine, &layouts)?;
    let inputs = engine.upload_all(case.arrays())?;
    settle(&engine)?;

    let run = || timed(|| block_on(engine.submit(&plan.recording(&inputs, &outputs)?)));
    let first = planning + run()?.1;
    let repeats = (0..repeat).map(|_| Ok(run()?.1)).collect::<Result<_>>()?;
    let download = |tensor: &Tensor| block_on(engine.download(tensor));
    Ok(Computed {
        adapter: engine.device().adapter_info().name,
        kernel: if plan.kernel() == Kernel::Staged { "staged" } else { "fused" },
        tiles: plan.tiles(),
        output: four_axes(download(outputs.output())?),
        lse: outputs.lse().map(download).transpose()?.unwrap_or_default(),
        weights: outputs.weights().map(download).transpose()?,
        scratch_bytes: plan.scratch_bytes(),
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

fn allocate(engine: &Engine, layouts: &Outputs<Layout>) -> Result<Outputs<Tensor>> {
    let mut outputs = Outputs::new(engine.allocate(*layouts.output())?);
    if let Some(&lse) = layouts.lse() {
        outputs = outputs.with_lse(engine.allocate(lse)?);
    }
    if let Some(&weights) = layouts.weights() {
        outputs = outputs.with_weights(engine.allocate(weights)?);
    }
    Ok(outputs)
}

fn four_axes(output: ArrayD<f32>) -> Array4<f32> {
    output.into_dimensionality().expect("the output's layout has four axes")
}

fn timed<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<(T, Duration)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}
