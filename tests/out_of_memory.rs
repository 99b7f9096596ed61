//! Exhausts the device's memory, and so has a process to itself.
//!
//! On a GPU that would disturb every other program, so there it runs only when asked.

use ndarray::Array2;
use wgpu_attention::{Arrays, Attention, Element, Engine, Error, Layout, wgpu};

const PIECE_BYTES: usize = 256 << 20;

/// A software driver takes its memory from the host, which must not run out.
#[cfg(target_os = "linux")]
fn limit_host_memory() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmSize")).unwrap();
    let kibibytes: u64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
    let limit = (kibibytes << 10) + 9 * PIECE_BYTES as u64 / 2;
    rlimit::Resource::AS.set(limit, limit).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn on_a_software_driver() {
    let adapters = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapters = pollster::block_on(adapters.enumerate_adapters(wgpu::Backends::VULKAN));
    let software = adapters.iter().find(|own| own.get_info().device_type == wgpu::DeviceType::Cpu);
    let opened = software.expect("this test needs lavapipe").request_device(&Default::default());
    let (device, queue) = pollster::block_on(opened).unwrap();
    fill_and_recover(&Engine::new(&device, &queue), limit_host_memory);
}

#[test]
#[ignore = "fills a GPU's whole memory. Ask with `scripts/test --test out_of_memory -- --ignored`"]
fn on_a_gpu() {
    let engine = Engine::open_blocking().unwrap();
    let info = engine.device().adapter_info();
    assert_ne!(info.device_type, wgpu::DeviceType::Cpu, "{} is no GPU", info.name);
    fill_and_recover(&engine, || ());
}

/// A failed allocation is an error, and leaves the engine usable.
fn fill_and_recover(engine: &Engine, limit_memory: fn()) {
    let ones = Array2::<f32>::ones((3, 4));
    let attend = || engine.attend_blocking(&Attention::new(), &Arrays::new(&ones, &ones, &ones));
    let before = attend().unwrap();
    limit_memory();

    let mut held = Vec::new();
    let failure = (0..4096).find_map(|_| {
        engine.allocate(Layout::new(Element::U8, [PIECE_BYTES])).map(|piece| held.push(piece)).err()
    });
    assert!(matches!(failure, Some(Error::Device(_))), "{failure:?} after {} pieces", held.len());
    drop(held);
    assert_eq!(attend().unwrap(), before);
}
