//! Scaled rotary embeddings, against the formulas as their authors give them.

use std::f64::consts::TAU;

use ndarray::{Array1, s};
use wgpu_attention::{Result, Rotary, Rotation};

use crate::layers::{download, run};
use crate::support::{assert_close, assert_refused, full_engine};

const PAIRS: usize = 64;
const POSITION: i64 = 100_000;

/// Each pair starts as (1, 0), and so ends as the cosine and the sine of its angle.
fn turned(rotary: &Rotary) -> Result<Array1<f32>> {
    let engine = &full_engine();
    let heads =
        engine.upload(Array1::from_shape_fn(2 * PAIRS, |column| f32::from(column < PAIRS)))?;
    run(
        engine,
        Rotation::new(engine, rotary, &heads, &heads)?.recording(&heads, &heads, &[POSITION]),
    );
    Ok(download(engine, &heads).into_dimensionality().unwrap())
}

fn check(rotary: &Rotary, base: f64, gain: f64, scaled: impl Fn(usize, f64) -> f64) {
    let angle = |pair| POSITION as f64 * scaled(pair, base.powf(-(pair as f64) / PAIRS as f64));
    let (angles, found) = (Array1::from_shape_fn(PAIRS, angle), turned(rotary).unwrap());
    assert_close("cosines", &found.slice(s![..PAIRS]), &(angles.cos() * gain), 1e-6);
    assert_close("sines", &found.slice(s![PAIRS..]), &(angles.sin() * gain), 1e-6);
}

#[test]
fn llama_3_slows_long_waves() {
    let rotary = Rotary::split_half().base(5e5).llama3(8.0, 1.0, 4.0, 8192);
    check(&rotary, 5e5, 1.0, |_, frequency| match TAU / frequency {
        ..2048.0 => frequency,
        8192.0.. => frequency / 8.0,
        wavelength => {
            let smooth = (8192.0 / wavelength - 1.0) / 3.0;
            (1.0 - smooth) * frequency / 8.0 + smooth * frequency
        }
    });
}

#[test]
fn yarn_ramps_over_pairs_and_has_an_attention_factor() {
    // With Qwen2.5's settings, pair 23.6 makes 32 turns over the original length, and pair 39.7 one.
    let ramp = |pair: usize, frequency: f64| {
        let slowed = (pair.clamp(23, 40) - 23) as f64 / 17.0;
        slowed * frequency / 4.0 + (1.0 - slowed) * frequency
    };
    let rotary = Rotary::split_half().base(1e6).yarn(4.0, 32.0, 1.0, 32_768);
    check(&rotary, 1e6, 1.138_629_436, ramp);
    check(&rotary.attention_factor(0.5), 1e6, 0.5, ramp);
}

#[test]
fn senseless_settings_are_refused() {
    let plain = Rotary::split_half;
    assert_refused(turned(&plain().llama3(0.5, 1.0, 4.0, 8192)), "the rotary factor");
    assert_refused(turned(&plain().llama3(8.0, 4.0, 1.0, 8192)), "low_freq_factor");
    assert_refused(turned(&plain().yarn(4.0, 32.0, 1.0, 0)), "original_length");
    assert_refused(turned(&plain().frequencies([1.0]).yarn(4.0, 32.0, 1.0, 9)), "rotary base");
    assert_refused(turned(&plain().attention_factor(f64::NAN)), "attention_factor");
}
