//! The engine compiles through an application's pipeline cache.

use pollster::block_on;
use wgpu_attention::{Attention, Engine, Error, wgpu};

use crate::support::{adapter, assert_right, self_attention};

fn open(adapter: &wgpu::Adapter) -> Engine {
    let required_features = wgpu::Features::PIPELINE_CACHE;
    let descriptor = wgpu::DeviceDescriptor { required_features, ..Default::default() };
    let opened = block_on(adapter.request_device(&descriptor));
    let (device, queue) = opened.expect("pipeline caches need the Vulkan back end");
    Engine::new(&device, &queue)
}

#[expect(unsafe_code, reason = "wgpu has no safe way to make a pipeline cache")]
fn cache_on(engine: &Engine, data: Option<&[u8]>) -> wgpu::PipelineCache {
    let descriptor = wgpu::PipelineCacheDescriptor { label: None, data, fallback: false };
    // SAFETY: any data comes from `PipelineCache::get_data` on the same adapter.
    unsafe { engine.device().create_pipeline_cache(&descriptor) }
}

#[test]
#[cfg_attr(target_vendor = "apple", ignore = "only Vulkan has pipeline caches")]
fn results_are_right_with_an_empty_cache_and_with_a_saved_one() {
    let (adapter, arrays) = (adapter(), self_attention(&[1, 2, 20, 8]));
    let mut saved = None;
    for _ in 0..2 {
        let engine = open(&adapter);
        let cache = cache_on(&engine, saved.as_deref());
        assert_right(&engine.with_pipeline_cache(&cache), &Attention::new(), &arrays);
        saved = Some(cache.get_data().expect("a cache has data to save"));
    }
}

/// Lavapipe stores nothing in a cache, so only wgpu's refusal shows that the cache reaches it.
#[test]
#[cfg_attr(target_vendor = "apple", ignore = "only Vulkan has pipeline caches")]
fn the_cache_of_another_device_is_an_error() {
    let (adapter, arrays) = (adapter(), self_attention(&[1, 2, 20, 8]));
    let (engine, other) = (open(&adapter), open(&adapter));
    let mistaken = engine.with_pipeline_cache(&cache_on(&other, None));
    let error = mistaken.attend_blocking(&Attention::new(), &arrays).unwrap_err();
    assert!(matches!(&error, Error::Device(text) if text.contains("PipelineCache")), "{error}");
    assert_right(&engine, &Attention::new(), &arrays);
}
