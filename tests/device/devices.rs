//! The devices that tests share.
//!
//! Compiling is most of a test's cost, so an engine outlives its test. But lavapipe compiles one shader
//! at a time for a device. So each running test borrows a set of engines, and leaves it to the next.

use std::cell::OnceCell;
use std::sync::Mutex;

use pollster::block_on;
use wgpu_attention::{Engine, Tiling, wgpu};

#[derive(Default)]
struct Engines {
    full: OnceCell<Engine>,
    portable: OnceCell<Engine>,
    cramped: OnceCell<Engine>,
}

static IDLE: Mutex<Vec<Engines>> = Mutex::new(Vec::new());

struct Loan(Engines);

impl Drop for Loan {
    fn drop(&mut self) {
        IDLE.lock().unwrap().push(std::mem::take(&mut self.0));
    }
}

// Each test has a thread of its own.
thread_local! {
    static LOAN: Loan = Loan(IDLE.lock().unwrap().pop().unwrap_or_default());
}

/// A device with everything that its adapter offers.
pub(crate) fn full_engine() -> Engine {
    LOAN.with(|loan| loan.0.full.get_or_init(|| Engine::open_blocking().unwrap()).clone())
}

/// A device with WebGPU's default limits and no optional feature.
pub(crate) fn portable_engine() -> Engine {
    let open = || block_on(Engine::open_portable()).unwrap();
    LOAN.with(|loan| loan.0.portable.get_or_init(open).clone())
}

/// A device on which small inputs pass the limits on bindings and grids.
pub(crate) fn cramped_engine() -> Engine {
    let limits = wgpu::Limits {
        max_storage_buffer_binding_size: 6 << 10,
        max_compute_workgroups_per_dimension: 5,
        ..wgpu::Limits::default()
    };
    LOAN.with(|loan| loan.0.cramped.get_or_init(|| open_with(limits)).clone())
}

/// The CPU tiling, and the GPU tiling under WebGPU's default limits.
pub(crate) fn both_tilings() -> [Engine; 2] {
    [full_engine().with_tiling(Tiling::Cpu), portable_engine().with_tiling(Tiling::Gpu)]
}

/// The adapter that wgpu's variables choose, on an instance of its own.
pub(crate) fn adapter() -> wgpu::Adapter {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(descriptor.with_env());
    let adapter = block_on(wgpu::util::initialize_adapter_from_env_or_default(&instance, None));
    adapter.expect("the tests need a GPU or lavapipe")
}

/// A new device, opened as an application would.
pub(crate) fn open_with(required_limits: wgpu::Limits) -> Engine {
    let adapter = adapter();
    let required_features = Engine::helpful_features(&adapter);
    let descriptor =
        wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
    let (device, queue) = block_on(adapter.request_device(&descriptor)).unwrap();
    Engine::new(&device, &queue)
}
