//! Three kinds of attention that are not built in, each as a few lines of WGSL with a twin in Rust.
//!
//! The device runs the WGSL, the reference runs the twin, and the two must agree.

mod decomposed_bias;
mod draft_tree;
mod forgetting_gate;

use std::process::ExitCode;

use fastrand::Rng;
use wgpu_attention::ndarray::{Array, Dimension, ShapeBuilder};
use wgpu_attention::{Arrays, Attention, Engine, Result, reference};

const TOLERANCE: f64 = 5e-5;

/// Numbers from -1 to 1, which stand in for a model's.
fn noise<D: Dimension>(shape: impl ShapeBuilder<Dim = D>, random: &mut Rng) -> Array<f32, D> {
    Array::from_shape_simple_fn(shape, || 2.0 * random.f32() - 1.0)
}

/// The largest difference between the device's output and the reference's, or NaN if either holds one.
fn error(engine: &Engine, (attention, arrays): (Attention, Arrays<'static>)) -> Result<f64> {
    let output = engine.attend_blocking(&attention, &arrays)?.output;
    let differences = output.mapv(f64::from) - reference::attend(&attention, &arrays)?.output;
    Ok(differences.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(f64::NAN))
}

fn errors() -> Result<[(&'static str, f64); 3]> {
    let (engine, mut random) = (Engine::open_blocking()?, Rng::with_seed(42));
    Ok([
        ("A forgetting gate", error(&engine, forgetting_gate::problem(&mut random))?),
        ("A tree of draft tokens", error(&engine, draft_tree::problem(&mut random))?),
        ("SAM's decomposed bias", error(&engine, decomposed_bias::problem(&mut random))?),
    ])
}

fn main() -> Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for (name, error) in errors()? {
        if error < TOLERANCE {
            println!("{name:22}  matches the reference, with an error of {error:.1e}");
        } else {
            println!("{name:22}  DIFFERS from the reference, by {error:.1e}");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

#[test]
fn each_function_matches_its_twin() {
    for (name, error) in errors().unwrap() {
        assert!(error < TOLERANCE, "{name}: {error}");
    }
}
