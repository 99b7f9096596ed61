//! The CPU tiling shares loads through subgroup shuffles where it can, and is right without them.

use std::io::{Write, stderr};

use pollster::block_on;
use wgpu_attention::{Attention, Engine, Tiling, wgpu};

use crate::support::{assert_right, self_attention};

/// Checks one call on an engine that has compiled nothing else, and tells whether it shuffled.
fn shuffles_in_a_checked_call(engine: &Engine) -> bool {
    let arrays = self_attention(&[1, 2, 100, 16]);
    assert_right(&engine.with_tiling(Tiling::Cpu), &Attention::new(), &arrays);
    let shaders = engine.shaders();
    assert!(!shaders.is_empty());
    shaders.iter().any(|(_, source)| source.contains("subgroupShuffle"))
}

#[test]
fn a_software_driver_with_subgroups_of_eight_shuffles() {
    let engine = Engine::open_blocking().unwrap();
    let info = engine.device().adapter_info();
    let sizes = info.subgroup_min_size..=info.subgroup_max_size;
    // At another width, lavapipe's subgroups need not have the size that it reports.
    let width = std::env::var("LP_NATIVE_VECTOR_WIDTH").unwrap_or_else(|_| "256".into());

    let shuffles = shuffles_in_a_checked_call(&engine);
    if info.device_type == wgpu::DeviceType::Cpu && sizes == (8..=8) && width == "256" {
        assert!(shuffles, "no shader shuffles on {}", info.name);
    } else {
        // The harness would hide what `eprintln!` says in a test that passes.
        let device = format!("{}, subgroups of {sizes:?}, vector width {width}", info.name);
        writeln!(stderr(), "The result is right, but shuffles are not required on {device}")
            .unwrap();
    }
}

#[test]
fn a_portable_device_does_not_shuffle() {
    assert!(!shuffles_in_a_checked_call(&block_on(Engine::open_portable()).unwrap()));
}
