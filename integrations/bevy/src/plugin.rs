//! Carries a call from the main world to the render world, and runs a slice of it in each frame.

use bevy::prelude::*;
use bevy::render::render_asset::RenderAssets;
use bevy::render::renderer::{
    RenderContext, RenderDevice, RenderGraph, RenderGraphSystems, RenderQueue,
};
use bevy::render::storage::{GpuShaderBuffer, ShaderBuffer};
use bevy::render::{MainWorld, Render, RenderApp, RenderStartup, RenderSystems};
use bevy::tasks::futures::check_ready;
use bevy::tasks::{AsyncComputeTaskPool, Task};
use wgpu_attention::wgpu30::{Engine, Slices, Tensor};
use wgpu_attention::{Attention, Inputs, Layout, Outputs, Result, Tiling};

/// The most multiply-adds in one frame. It is small, so that a short call shows many slices.
const FRAME_BUDGET: u64 = 1 << 22;

/// A tensor in one of Bevy's buffer assets.
pub struct View {
    pub buffer: Handle<ShaderBuffer>,
    pub layout: Layout,
}

/// Insert this into the main world to start a call. It waits for the call before it.
#[derive(Resource)]
pub struct Call {
    pub attention: Attention,
    pub inputs: Inputs<View>,
    pub output: View,
}

/// Tells the main world over how many frames a call ran, or why it did not.
#[derive(Message)]
pub struct Finished(pub Result<u32>);

#[derive(Resource, Clone, Default)]
pub struct AttentionPlugin {
    pub tiling: Tiling,
    /// Lets f16 calls use tensor cores. Bevy requests them unasked, but they are experimental in wgpu.
    pub allows_matrices: bool,
}

impl Plugin for AttentionPlugin {
    fn build(&self, app: &mut App) {
        app.add_message::<Finished>()
            .sub_app_mut(RenderApp)
            .insert_resource(self.clone())
            .init_resource::<Stage>()
            .add_systems(RenderStartup, make_engine)
            .add_systems(ExtractSchedule, meet_main_world)
            .add_systems(Render, plan.in_set(RenderSystems::PrepareResources))
            .add_systems(RenderGraph, encode_slice.in_set(RenderGraphSystems::Render));
    }
}

#[derive(Resource, Deref)]
struct RenderEngine(Engine);

/// How far the render world is with a call.
#[derive(Resource, Default)]
enum Stage {
    #[default]
    Idle,
    AwaitingBuffers(Box<Call>),
    Planning(Task<Result<Slices>>),
    Running {
        slices: Box<Slices>,
        frames: u32,
    },
    Ended(Result<u32>),
}

fn make_engine(
    mut commands: Commands,
    device: Res<RenderDevice>,
    queue: Res<RenderQueue>,
    plugin: Res<AttentionPlugin>,
) {
    let engine = Engine::new(device.wgpu_device(), &queue)
        .with_tiling(plugin.tiling)
        .with_matrices(plugin.allows_matrices)
        .with_slice_budget(FRAME_BUDGET);
    commands.insert_resource(RenderEngine(engine));
}

fn meet_main_world(mut main_world: ResMut<MainWorld>, mut stage: ResMut<Stage>) {
    *stage = match std::mem::take(&mut *stage) {
        Stage::Idle => {
            main_world.remove_resource().map(Box::new).map_or(Stage::Idle, Stage::AwaitingBuffers)
        }
        Stage::Ended(outcome) => {
            main_world.write_message(Finished(outcome));
            Stage::Idle
        }
        busy => busy,
    };
}

/// Planning compiles shaders, which would hold up a frame, so it runs as a task.
fn plan(
    mut stage: ResMut<Stage>,
    engine: Res<RenderEngine>,
    buffers: Res<RenderAssets<GpuShaderBuffer>>,
) {
    let tensor = |view: &View| {
        buffers.get(&view.buffer).map(|gpu| Tensor::new(&gpu.buffer, view.layout)).ok_or(())
    };
    match &mut *stage {
        Stage::AwaitingBuffers(call) => {
            let inputs = call.inputs.try_map(|_, view| tensor(view));
            let (Ok(inputs), Ok(output)) = (inputs, tensor(&call.output)) else { return };
            let (engine, attention) = (engine.clone(), call.attention.clone());
            *stage = Stage::Planning(AsyncComputeTaskPool::get().spawn(async move {
                let outputs = Outputs::new(output);
                engine.plan(&attention, &inputs, &outputs)?.recording(&inputs, &outputs)?.slices()
            }));
        }
        Stage::Planning(task) => match check_ready(task) {
            Some(Ok(slices)) => *stage = Stage::Running { slices: Box::new(slices), frames: 0 },
            Some(Err(error)) => *stage = Stage::Ended(Err(error)),
            None => {}
        },
        _ => {}
    }
}

/// The slice goes into Bevy's own encoder, and is submitted with the rest of the frame.
fn encode_slice(mut stage: ResMut<Stage>, mut context: RenderContext) {
    let Stage::Running { slices, frames } = &mut *stage else { return };
    *frames += 1;
    let outcome = slices.encode_next(context.command_encoder()).map(|()| *frames);
    if outcome.is_err() || slices.is_done() {
        *stage = Stage::Ended(outcome);
    }
}
