//! The engine and its transfers.

use js_common::{Outcome, chosen, presence, promise};
use js_sys::{Float32Array, Float64Array, Function, Promise};
use wasm_bindgen::prelude::{JsValue, wasm_bindgen};
use web_sys::GpuDevice;
use wgpu_attention::web::Web;
use wgpu_attention::{Element, Kernel, Layout, Result, Tiling, handles};

use crate::Tensor;
use crate::tensor::View;

/// An engine on the page's device.
#[wasm_bindgen]
#[derive(Clone)]
pub struct Engine {
    pub(crate) own: handles::Engine<Web>,
    /// One number. It lends its buffer to tensors of which only the layout is read.
    token: Tensor,
}

#[wasm_bindgen]
impl Engine {
    /// The budget is in multiply-adds.
    #[wasm_bindgen(constructor)]
    pub fn new(
        #[wasm_bindgen(unchecked_param_type = "GPUDevice")] device: &GpuDevice,
        tiling: &str,
        slice_budget: Option<f64>,
    ) -> Outcome<Self> {
        let tilings = [("auto", Tiling::Auto), ("gpu", Tiling::Gpu), ("cpu", Tiling::Cpu)];
        let mut own =
            handles::Engine::on_device(device).with_tiling(chosen("tiling", tiling, &tilings)?);
        if let Some(budget) = slice_budget {
            own = own.with_slice_budget(budget as u64);
        }
        Ok(Self { token: own.allocate(Layout::new(Element::F32, [1]))?, own })
    }

    /// A copy that plans with this kernel.
    #[wasm_bindgen(js_name = withKernel)]
    pub fn with_kernel(&self, kernel: &str) -> Outcome<Self> {
        let kernels =
            [("auto", Kernel::Auto), ("fused", Kernel::Fused), ("staged", Kernel::Staged)];
        Ok(Self { own: self.own.with_kernel(chosen("kernel", kernel, &kernels)?), ..self.clone() })
    }

    /// A buffer of zeros for this layout. It then belongs to the caller.
    #[wasm_bindgen(unchecked_return_type = "GPUBuffer")]
    pub fn allocate(&self, view: &View) -> Outcome<JsValue> {
        Ok(self.own.allocate(view.layout()?)?.gpu_buffer().into())
    }

    /// A tensor's elements in order, after all that has been submitted.
    #[wasm_bindgen(unchecked_return_type = "Promise<Float32Array | Float64Array>")]
    pub fn download(&self, view: &View, has_integers: bool) -> Outcome<Promise> {
        let absent = || presence(view.name() + ".buffer", "a GPUBuffer", "none");
        let (engine, tensor) = (self.own.clone(), view.tensor(&[])?.ok_or_else(absent)?);
        Ok(promise(async move {
            if has_integers {
                let integers = engine.download_integers(&tensor).await?;
                let numbers = Vec::from_iter(integers.into_iter().map(|integer| integer as f64));
                return Ok(JsValue::from(Float64Array::new_from_slice(&numbers)));
            }
            let (numbers, _) = engine.download(&tensor).await?.into_raw_vec_and_offset();
            Ok(Float32Array::new_from_slice(&numbers).into())
        }))
    }

    /// Waits for all that has been submitted, and fails on a device that is lost.
    pub fn settle(&self) -> Promise {
        let Self { own, token } = self.clone();
        promise(async move { own.download(&token).await.map(|_| JsValue::UNDEFINED) })
    }

    /// Destroys all its buffers, with those of its plans and caches.
    pub fn destroy(&self) {
        self.own.destroy();
    }

    /// Calls `free`, and destroys the buffers that it lets go of.
    pub fn destroying(&self, free: &Function) {
        self.own.destroying(|| drop(free.call0(&JsValue::NULL)));
    }
}

impl Engine {
    pub(crate) fn stand_in(&self, layout: Layout) -> Tensor {
        self.token.with_layout(layout)
    }

    /// The result of `work`, once its shaders have been compiled.
    pub(crate) fn prepared<T: Into<JsValue> + 'static>(
        &self,
        work: impl Fn(&Self) -> Result<T> + 'static,
    ) -> Promise {
        let engine = self.clone();
        promise(async move { engine.own.prepare(|| work(&engine)).await })
    }
}
