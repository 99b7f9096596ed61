//! Steps share one buffer of parameters, and can be joined by the application's own dispatches.

use ndarray::{Axis, array, s};
use wgpu_attention::Element::{F32, U32};
use wgpu_attention::{Engine, KvCache, LayerCall, Layout, Recording, Tensor, wgpu};

use super::layers::{expected, llama, planned, tokens};
use crate::layers::download;
use crate::support::{assert_close, assert_refused, both_tilings, full_engine, tolerance};

#[test]
fn steps_that_are_encoded_before_one_submit_are_all_right() {
    let host = llama();
    let (text, token) = (tokens(&host, 6, 1), Layout::new(F32, [1, 24]));
    for (engine, is_paged) in
        both_tilings().iter().flat_map(|engine| [(engine, true), (engine, false)])
    {
        let (mut pages, paged_plan) = planned(engine, &host, 1);
        let sequence = pages.add().unwrap();
        let mut flat = KvCache::new(engine, host.layer().cache_shape(1, 6)).unwrap();
        let call = LayerCall::new(&token, &token).appending(&mut flat);
        let flat_plan = engine.plan_layer(&host.layer(), &host.weights(engine), &call).unwrap();

        let (input, output) =
            (engine.upload(&text).unwrap(), engine.allocate(Layout::new(F32, [6, 24])).unwrap());
        let new_encoder = || engine.device().create_command_encoder(&Default::default());
        let mut encoders = [new_encoder(), new_encoder()];
        for row in 0..6 {
            let [x, y] = [&input, &output]
                .map(|all| all.with_layout(all.layout().narrow(0, row..row + 1).unwrap()));
            let encoder = &mut encoders[row / 3];
            if is_paged {
                pages.begin(&[(sequence, 1)]).unwrap();
                for layer in 0..2 {
                    paged_plan
                        .encode(encoder, LayerCall::new(&x, &y).paged(&mut pages, layer))
                        .unwrap();
                }
            } else {
                flat_plan.encode(encoder, LayerCall::new(&x, &y).appending(&mut flat)).unwrap();
            }
        }
        engine.queue().submit(encoders.map(wgpu::CommandEncoder::finish));
        assert_close(
            "output",
            &download(engine, &output),
            &expected(&host, &text).into_dyn(),
            tolerance(F32),
        );
    }
}

/// Doubles each number of a tensor.
fn doubling(
    engine: &Engine,
    tensor: &Tensor,
    workgroups: u32,
) -> wgpu_attention::Result<Recording> {
    let source = "@group(0) @binding(0) var<storage, read_write> x: array<f32>;
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) at: vec3u) { x[at.x] *= 2.0; }";
    let device = engine.device();
    let source = wgpu::ShaderSource::Wgsl(source.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry {
            binding: 0,
            resource: tensor.buffer().as_entire_binding(),
        }],
    });
    engine.dispatch(&pipeline, &[&group], [workgroups, 1, 1], workgroups.into())
}

#[test]
fn the_applications_dispatches_keep_their_place_whole_and_in_slices() {
    let host = llama();
    let text = tokens(&host, 3, 1);
    let expected = expected(&host, &(expected(&host, &(&text * 2.0)) * 2.0)).insert_axis(Axis(0));
    for engine in [both_tilings()[0].clone(), both_tilings()[0].with_slice_budget(1)] {
        let ((mut cache, plan), x) = (planned(&engine, &host, 1), engine.upload(&text).unwrap());
        let sequence = cache.add().unwrap();
        cache.begin(&[(sequence, 3)]).unwrap();
        let [first, second] = [0, 1].map(|layer| {
            let attention = plan.recording(LayerCall::new(&x, &x).paged(&mut cache, layer));
            doubling(&engine, &x, 3 * 24).unwrap().then(attention.unwrap())
        });
        assert!(!pollster::block_on(engine.time(&first.then(second))).unwrap().is_zero());
        assert_close(
            "output",
            &download(&engine, &x),
            &expected.slice(s![0, .., ..]).into_dyn(),
            tolerance(F32),
        );
        assert_refused(doubling(&engine, &x, u32::MAX), "past a limit: workgroups");
    }
}

#[test]
fn token_ids_come_back_exact() {
    let engine = &full_engine();
    let ids = array![0, (1 << 24) + 1, u32::MAX];
    let tensor = engine.upload(&ids).unwrap();
    assert_eq!(tensor.layout(), &Layout::new(U32, [3]));
    assert_eq!(engine.download_integers_blocking(&tensor).unwrap(), ids.mapv(i64::from).into_dyn());
    let floats = engine.allocate(Layout::new(F32, [3])).unwrap();
    assert_refused(engine.download_integers_blocking(&floats), "found f32");
    assert_eq!(engine.download_blocking(&floats).unwrap().as_slice(), Some(&[0.0; 3][..]));
}
