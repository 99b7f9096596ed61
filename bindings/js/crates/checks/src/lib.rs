//! The reference, the pairs that a pattern shows, and the checks of a device. Few pages need them, so they
//! are a module of their own. On other targets than WebAssembly this crate is empty.
#![cfg(target_family = "wasm")]

use js_common::{Outcome, promise, until};
use js_sys::{Array, Function, Promise};
use wasm_bindgen::prelude::{JsValue, wasm_bindgen};
use web_sys::GpuDevice;
use wgpu_attention::handles::Engine;
use wgpu_attention::{Arrays, Attention, Coverage, HostTensor, Result, Verdict, case, reference};

fn read(description: &str, file: &[u8]) -> Result<(Attention, Arrays<'static>)> {
    let none: [(&str, HostTensor); 0] = [];
    case::assemble(description, &none, None, file, |array| Ok(array.cast(array.element())))
}

/// The output for all rows, or for some.
#[wasm_bindgen]
pub fn reference(description: &str, file: &[u8], rows: Option<Vec<usize>>) -> Outcome<Vec<f64>> {
    let (attention, arrays) = read(description, file)?;
    let attended = match rows {
        Some(rows) => reference::attend_rows(&attention, &arrays, &rows)?,
        None => reference::attend(&attention, &arrays)?,
    };
    Ok(attended.output.into_iter().collect())
}

/// Row by row, 1 for each pair that the pattern shows.
#[wasm_bindgen(js_name = visiblePairs)]
pub fn visible_pairs(description: &str, file: &[u8], item: usize, head: usize) -> Outcome<Vec<u8>> {
    let (attention, arrays) = read(description, file)?;
    let mask = Coverage::of_arrays(&attention, &arrays)?.mask(item, head)?;
    Ok(mask.into_iter().map(u8::from).collect())
}

/// `report` gets the kernel, the problem, the error and the fault of each verdict.
#[wasm_bindgen]
pub fn check(
    #[wasm_bindgen(unchecked_param_type = "GPUDevice")] device: &GpuDevice,
    stop: Promise,
    report: Function,
) -> Promise {
    let engine = Engine::on_device(device);
    let report = move |verdict: &Verdict| {
        let Verdict { kernel, problem, error, fault, .. } = verdict.clone();
        let fields = Array::of4(&kernel.into(), &problem.into(), &error.into(), &fault.into());
        drop(report.apply(&JsValue::NULL, &fields));
    };
    until(stop, async move { Ok(engine.check(report).await.len()) })
}

/// In operations a second.
#[wasm_bindgen(js_name = peakFlops, unchecked_return_type = "Promise<number>")]
pub fn peak_flops(
    #[wasm_bindgen(unchecked_param_type = "GPUDevice")] device: &GpuDevice,
) -> Promise {
    let engine = Engine::on_device(device);
    promise(async move { engine.peak_flops().await })
}
