//! Records two attention calls and a pass of the application's own into one encoder, on the
//! application's device and buffers.

use std::error::Error;

use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu_attention::{
    Attention, Element, Engine, Layout, Outputs, Pattern, Position, Tensor, Tensors, wgpu,
};

const TOKENS: usize = 128;
const HEADS: usize = 4;
const WIDTH: usize = HEADS * 16;

fn main() -> Result<(), Box<dyn Error>> {
    pollster::block_on(run())
}

async fn run() -> Result<(), Box<dyn Error>> {
    // What the application has already: a device, and a fused projection [tokens, 3 × width].
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = instance.request_adapter(&Default::default()).await?;
    let required_features = Engine::helpful_features(&adapter);
    let descriptor = wgpu::DeviceDescriptor { required_features, ..Default::default() };
    let (device, queue) = adapter.request_device(&descriptor).await?;
    let values: Vec<f32> =
        (0..TOKENS * 3 * WIDTH).map(|index| (index as f32 * 0.7).sin()).collect();
    let projection = device.create_buffer_init(&BufferInitDescriptor {
        label: Some("projection"),
        contents: bytemuck::cast_slice(&values),
        usage: wgpu::BufferUsages::STORAGE,
    });
    let results = device.create_buffer(&wgpu::BufferDescriptor {
        label: Some("results"),
        size: (2 * TOKENS * WIDTH * size_of::<f32>()) as u64,
        usage: wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC,
        mapped_at_creation: false,
    });

    // Views need no copy: each is a block of columns, split into heads.
    let heads_of = |buffer, blocks: usize, block: usize| -> wgpu_attention::Result<Tensor> {
        let matrix = Layout::new(Element::F32, [TOKENS, blocks * WIDTH]);
        let columns = matrix.narrow(1, block * WIDTH..(block + 1) * WIDTH)?;
        Ok(Tensor::new(buffer, columns.split_heads(HEADS)?))
    };
    let [q, k, v] = [0, 1, 2].map(|block| heads_of(&projection, 3, block));
    let inputs = Tensors::new(q?, k?, v?);
    let causal_outputs = Outputs::new(heads_of(&results, 2, 0)?);
    let sparse_outputs = Outputs::new(heads_of(&results, 2, 1)?);

    // Once: planning checks, compiles and schedules.
    let engine = Engine::new(&device, &queue);
    let causal = Attention::new().causal(true).position(Position::alibi());
    let sparse = Attention::new().pattern(Pattern::window(8, 8) | Pattern::global([0]));
    let causal_plan = engine.plan(&causal, &inputs, &causal_outputs)?;
    let sparse_plan = engine.plan(&sparse, &inputs, &sparse_outputs)?;
    let (relu, relu_bindings) = relu_on(&device, &results);

    // Each frame: recording never submits, waits or compiles.
    let mut encoder = device.create_command_encoder(&Default::default());
    causal_plan.encode(&mut encoder, &inputs, &causal_outputs)?;
    sparse_plan.encode(&mut encoder, &inputs, &sparse_outputs)?;
    {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&relu);
        pass.set_bind_group(0, &relu_bindings, &[]);
        pass.dispatch_workgroups((2 * TOKENS * WIDTH / 64) as u32, 1, 1);
    }
    queue.submit([encoder.finish()]);

    for (name, outputs) in [("causal", &causal_outputs), ("sparse", &sparse_outputs)] {
        let output = engine.download(outputs.output()).await?;
        println!("{name}: shape {:?}, mean {:.4}", output.shape(), output.mean().unwrap_or(0.0));
    }
    Ok(())
}

/// The application's own pass.
fn relu_on(
    device: &wgpu::Device,
    buffer: &wgpu::Buffer,
) -> (wgpu::ComputePipeline, wgpu::BindGroup) {
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some("relu"),
        layout: None,
        module: &device.create_shader_module(wgpu::include_wgsl!("relu.wgsl")),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: Some("relu"),
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }],
    });
    (pipeline, bindings)
}

#[test]
fn it_runs() {
    main().unwrap();
}
