//! The process's one engine, which opens at its first use.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use pollster::block_on;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use wgpu_attention::{Engine, Error, Mismatch, Result, Tiling, wgpu};

use crate::errors::exception;
use crate::fork::check_process;

/// As a static it is never dropped, which at exit could wait for a driver's threads in a forked child.
static STATE: Mutex<State> =
    Mutex::new(State { choice: Choice { index: None, tiling: Tiling::Auto }, engine: None });

struct State {
    choice: Choice,
    engine: Option<Engine>,
}

#[derive(Clone, Copy)]
struct Choice {
    /// Among the adapters. With none, the library chooses.
    index: Option<usize>,
    tiling: Tiling,
}

/// The fields of Python's `Device`.
#[derive(IntoPyObject)]
pub(crate) struct Listing {
    index: usize,
    name: String,
    backend: String,
    kind: &'static str,
    driver: String,
}

/// Every adapter.
#[pyfunction]
pub(crate) fn adapters(py: Python<'_>) -> PyResult<Vec<Listing>> {
    let infos = on_driver(py, || Ok(all_infos()))?;
    Ok(infos.into_iter().enumerate().map(Listing::of).collect())
}

/// The engine's adapter.
#[pyfunction]
pub(crate) fn current_adapter(py: Python<'_>) -> PyResult<Listing> {
    on_driver(py, || {
        let info = engine()?.device().adapter_info();
        let chosen = state().choice.index;
        let index = chosen.or_else(|| all_infos().iter().position(|other| *other == info));
        let index = index.ok_or_else(|| Error::Device(format!("{} is gone", info.name)))?;
        Ok(Listing::of((index, info)))
    })
}

/// The name of the engine's adapter, if that is a software driver.
#[pyfunction]
pub(crate) fn software_driver(py: Python<'_>) -> PyResult<Option<String>> {
    let info = on_driver(py, || Ok(engine()?.device().adapter_info()))?;
    Ok((info.device_type == wgpu::DeviceType::Cpu).then_some(info.name))
}

/// Replaces the engine, unless the new one fails to open.
#[pyfunction]
pub(crate) fn choose(py: Python<'_>, index: Option<usize>, tiling: &str) -> PyResult<()> {
    let tiling = match tiling {
        "auto" => Tiling::Auto,
        "gpu" => Tiling::Gpu,
        "cpu" => Tiling::Cpu,
        "matrix" => Tiling::Matrix,
        _ => {
            let message = format!("tiling: expected auto, gpu, cpu or matrix, found {tiling:?}");
            return Err(PyValueError::new_err(message));
        }
    };
    let choice = Choice { index, tiling };
    on_driver(py, || {
        let engine = Some(choice.open()?);
        *state() = State { choice, engine };
        Ok(())
    })
}

/// Loses the device as a driver's reset would, for tests.
#[pyfunction]
pub(crate) fn destroy_device(py: Python<'_>) -> PyResult<()> {
    on_driver(py, || engine().map(|engine| engine.device().destroy()))
}

/// Runs `work` without the GIL. Python's signal handlers run between its slices, and may end it.
pub(crate) fn with_engine(
    py: Python<'_>,
    work: impl FnOnce(&Engine) -> Result<()> + Send,
) -> PyResult<()> {
    let raised = Arc::new(OnceLock::new());
    let noted = raised.clone();
    let is_interrupted = move || {
        let error = Python::try_attach(|py| py.check_signals().err()).flatten();
        error.map(|error| noted.set(error)).is_some()
    };
    let outcome = on_driver(py, || {
        let outcome = work(&engine()?.with_cancellation(is_interrupted));
        if let Err(Error::Device(_)) = outcome {
            // All tensors are on the host, so the next call can start afresh.
            state().engine = None;
        }
        outcome
    });
    raised.get().map_or(outcome, |error| Err(error.clone_ref(py)))
}

fn on_driver<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    check_process()?;
    py.detach(work).map_err(exception)
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn engine() -> Result<Engine> {
    let mut state = state();
    let engine = state.engine.clone().map_or_else(|| state.choice.open(), Ok)?;
    Ok(state.engine.insert(engine).clone())
}

fn all_adapters() -> Vec<wgpu::Adapter> {
    let mut settings = wgpu::InstanceDescriptor::new_without_display_handle();
    // Debug builds would load the drivers' validation layers.
    settings.flags = wgpu::InstanceFlags::empty();
    block_on(wgpu::Instance::new(settings.with_env()).enumerate_adapters(wgpu::Backends::all()))
}

fn all_infos() -> Vec<wgpu::AdapterInfo> {
    all_adapters().iter().map(wgpu::Adapter::get_info).collect()
}

impl Choice {
    fn open(self) -> Result<Engine> {
        #[expect(unsafe_code, reason = "wgpu has no other way to enable cooperative matrices")]
        // SAFETY: only the library's own shaders use them, in shapes that the adapter lists.
        let consent = unsafe { wgpu::ExperimentalFeatures::enabled() };
        let consent = (self.tiling == Tiling::Matrix).then_some(consent);
        let engine = match (self.index, consent) {
            (Some(index), _) => open_adapter(index, consent),
            (None, Some(consent)) => block_on(Engine::open_with_matrices(consent)),
            (None, None) => Engine::open_blocking(),
        }?;
        let matrices = wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        if consent.is_some() && !engine.device().features().contains(matrices) {
            let (expected, name) =
                ("a device with tensor cores", engine.device().adapter_info().name);
            return Err(Error::Value(Mismatch::new("tiling", expected, name)));
        }
        Ok(engine.with_tiling(self.tiling))
    }
}

fn open_adapter(index: usize, consent: Option<wgpu::ExperimentalFeatures>) -> Result<Engine> {
    let adapter = all_adapters().into_iter().nth(index);
    let adapter = adapter.ok_or_else(|| Error::NoAdapter(format!("device {index} is gone")))?;
    let matrices = consent.map(|_| Engine::matrix_features(&adapter)).unwrap_or_default();
    let request = adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: Engine::helpful_features(&adapter) | matrices,
        required_limits: adapter.limits(),
        experimental_features: consent.unwrap_or_default(),
        ..Default::default()
    });
    let (device, queue) = block_on(request).map_err(|error| Error::Device(error.to_string()))?;
    Ok(Engine::new(&device, &queue))
}

impl Listing {
    fn of((index, info): (usize, wgpu::AdapterInfo)) -> Self {
        let kind = match info.device_type {
            wgpu::DeviceType::DiscreteGpu => "discrete",
            wgpu::DeviceType::IntegratedGpu => "integrated",
            wgpu::DeviceType::VirtualGpu => "virtual",
            wgpu::DeviceType::Cpu => "software",
            wgpu::DeviceType::Other => "other",
        };
        let driver = format!("{} {}", info.driver, info.driver_info).trim().into();
        Self { index, name: info.name, backend: info.backend.to_string(), kind, driver }
    }
}
