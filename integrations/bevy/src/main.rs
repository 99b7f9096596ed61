//! Runs attention on Bevy's render device, a slice each frame, with no window. It reads the result
//! back through Bevy, and fails unless that agrees with the CPU reference.

mod plugin;

use std::time::Duration;

use bevy::app::ScheduleRunnerPlugin;
use bevy::asset::RenderAssetUsages;
use bevy::prelude::*;
use bevy::render::RenderApp;
use bevy::render::gpu_readback::{ReadbackComplete, ReadbackOnce};
use bevy::render::renderer::{FlushCommands, RenderGraph, RenderGraphSystems};
use bevy::render::storage::ShaderBuffer;
use bevy::window::ExitCondition;
use wgpu_attention::ndarray::Array4;
use wgpu_attention::{Arrays, Attention, Element, Layout, Pattern, Position, Tiling, reference};

use plugin::{AttentionPlugin, Call, Finished, View};

/// Batch items, heads, tokens and head size.
const SHAPE: [usize; 4] = [1, 4, 1024, 32];
const TILING: Tiling = if cfg!(feature = "gpu-tiling") { Tiling::Gpu } else { Tiling::Auto };
const TOLERANCE: f64 = 5e-5;
const FRAME_TIME: Duration = Duration::from_millis(16);
const PATIENCE: Duration = Duration::from_secs(600);

/// Where the result will be, and what it should be.
#[derive(Resource)]
struct Expected {
    buffer: Handle<ShaderBuffer>,
    values: Array4<f64>,
}

fn main() -> AppExit {
    let no_window =
        WindowPlugin { primary_window: None, exit_condition: ExitCondition::DontExit, ..default() };
    let mut app = App::new();
    app.add_plugins((DefaultPlugins.set(no_window), ScheduleRunnerPlugin::run_loop(FRAME_TIME)))
        .add_plugins(AttentionPlugin { tiling: TILING, ..default() })
        .add_systems(Startup, start)
        .add_systems(Update, (read_back, give_up));
    // In a game, Bevy's core pipeline submits each frame. This build has no cameras, and leaves it out.
    let submit = |mut commands: FlushCommands| commands.flush();
    app.sub_app_mut(RenderApp).add_systems(RenderGraph, submit.in_set(RenderGraphSystems::Submit));
    app.run()
}

fn start(mut commands: Commands, mut buffers: ResMut<Assets<ShaderBuffer>>) -> Result {
    let attention = Attention::new()
        .position(Position::alibi())
        .pattern(Pattern::window(64, 64) | Pattern::global([0]));
    let mut random = fastrand::Rng::with_seed(1);
    let [q, k, v] =
        [(); 3].map(|()| Array4::from_shape_simple_fn(SHAPE, || 2.0 * random.f32() - 1.0));
    let arrays = Arrays::new(&q, &k, &v);

    let layout = Layout::new(Element::F32, SHAPE);
    let inputs = arrays.map(|_, array| {
        let floats: Vec<f32> = array.values().iter().copied().collect();
        View { buffer: buffers.add(ShaderBuffer::from(floats)), layout }
    });
    let buffer =
        buffers.add(ShaderBuffer::with_size(layout.buffer_size(), RenderAssetUsages::all()));

    let values = reference::attend(&attention, &arrays)?.output;
    commands.insert_resource(Expected { buffer: buffer.clone(), values });
    commands.insert_resource(Call { attention, inputs, output: View { buffer, layout } });
    Ok(())
}

fn read_back(
    mut commands: Commands,
    mut finished: MessageReader<Finished>,
    expected: Res<Expected>,
) -> Result {
    for Finished(outcome) in finished.read() {
        let frames = outcome.clone()?;
        if frames < 2 {
            return Err("the call was not spread over several frames".into());
        }
        println!("Attention ran over {frames} frames.");
        commands.spawn(ReadbackOnce::buffer(expected.buffer.clone())).observe(check);
    }
    Ok(())
}

fn check(result: On<ReadbackComplete>, expected: Res<Expected>, mut exit: MessageWriter<AppExit>) {
    let found: Vec<f32> = result.to_shader_type();
    let errors = found.iter().zip(&expected.values).map(|(&a, b)| (f64::from(a) - b).abs());
    // This order puts NaN last.
    let error = errors.max_by(f64::total_cmp).unwrap_or(f64::NAN);
    println!("It differs from the reference by at most {error:.1e}, and may by {TOLERANCE:.0e}.");
    let is_right = found.len() == expected.values.len() && error <= TOLERANCE;
    exit.write(if is_right { AppExit::Success } else { AppExit::error() });
}

fn give_up(time: Res<Time<Real>>) -> Result {
    if time.elapsed() > PATIENCE { Err("no result came".into()) } else { Ok(()) }
}
