//! Opens a device for callers that have none.

use super::{Engine, wgpu};
use crate::error::{Error, Result};

impl Engine {
    /// Opens the fastest adapter, with all that its limits allow.
    ///
    /// wgpu's usual variables choose another: `WGPU_BACKEND`, `WGPU_ADAPTER_NAME`, `WGPU_POWER_PREF`.
    pub async fn open() -> Result<Self> {
        open_in_full(None).await
    }

    /// As [`open`](Self::open), with [tensor cores](Self::matrix_features) if the adapter has them.
    /// wgpu wants the caller's own consent to its experimental features.
    pub async fn open_with_matrices(consent: wgpu::ExperimentalFeatures) -> Result<Self> {
        open_in_full(Some(consent)).await
    }

    /// As [`open`](Self::open), with WebGPU's default limits and no optional feature.
    pub async fn open_portable() -> Result<Self> {
        let adapter = find_adapter().await?;
        // Limits on what attention never uses, such as textures, must not keep an adapter out.
        let limits = wgpu::Limits::default().or_worse_values_from(&adapter.limits());
        open(&adapter, wgpu::DeviceDescriptor { required_limits: limits, ..Default::default() })
            .await
    }

    /// As [`open`](Self::open), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn open_blocking() -> Result<Self> {
        pollster::block_on(Self::open())
    }
}

async fn find_adapter() -> Result<wgpu::Adapter> {
    if wgpu::Instance::enabled_backend_features().is_empty() {
        let reason = "wgpu was built with no back end: enable this crate's feature `backends`";
        return Err(Error::NoAdapter(reason.into()));
    }
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    // wgpu's debug builds turn the drivers' validation layers on. Here `WGPU_VALIDATION=1` does.
    descriptor.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(descriptor.with_env());
    if let Ok(wanted) = std::env::var("WGPU_ADAPTER_NAME") {
        let mut adapters = instance.enumerate_adapters(wgpu::Backends::all()).await.into_iter();
        let name = wanted.to_lowercase();
        return adapters
            .find(|adapter| adapter.get_info().name.to_lowercase().contains(&name))
            .ok_or_else(|| Error::NoAdapter(format!("none matches WGPU_ADAPTER_NAME={wanted}")));
    }
    let power_preference =
        wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
    let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    instance.request_adapter(&options).await.map_err(|error| Error::NoAdapter(error.to_string()))
}

async fn open_in_full(consent: Option<wgpu::ExperimentalFeatures>) -> Result<Engine> {
    let adapter = find_adapter().await?;
    let timestamps = adapter.features() & wgpu::Features::TIMESTAMP_QUERY;
    let matrices = consent.map(|_| Engine::matrix_features(&adapter)).unwrap_or_default();
    let descriptor = wgpu::DeviceDescriptor {
        required_features: Engine::helpful_features(&adapter) | timestamps | matrices,
        required_limits: adapter.limits(),
        experimental_features: consent.unwrap_or_default(),
        ..Default::default()
    };
    open(&adapter, descriptor).await
}

async fn open(adapter: &wgpu::Adapter, descriptor: wgpu::DeviceDescriptor<'_>) -> Result<Engine> {
    let descriptor = wgpu::DeviceDescriptor { label: Some("wgpu-attention"), ..descriptor };
    match adapter.request_device(&descriptor).await {
        Ok((device, queue)) => Ok(Engine::new(&device, &queue)),
        Err(error) => Err(Error::Device(error.to_string())),
    }
}
