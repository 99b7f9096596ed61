//! `Engine::time` and `Engine::peak_flops`. No test here depends on how fast the device is.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use pollster::block_on;
use wgpu_attention::ndarray::Array2;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, Inputs, Layout, Outputs, reference, wgpu,
};

use crate::support::{full_engine, portable_engine};

/// A portable device has no timestamp queries, so the two take different clocks.
fn engines() -> [Engine; 2] {
    [full_engine(), portable_engine()]
}

#[test]
fn a_timed_recording_runs_whole_or_in_slices() {
    let mut random = fastrand::Rng::with_seed(1);
    let [q, k, v] =
        [(); 3].map(|()| Array2::from_shape_simple_fn([200, 8], || 4.0 * random.f32() - 2.0));
    let arrays = Arrays::new(q, k, v);
    let expected = reference::attend(&Attention::new(), &arrays).unwrap().output;
    for (engine, budget) in engines().iter().flat_map(|e| [(e, u64::MAX), (e, 100_000)]) {
        let slices = Arc::new(AtomicUsize::new(0));
        let counter = slices.clone();
        let engine = engine.with_slice_budget(budget).with_progress(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
        });
        let inputs = engine.upload_all(&arrays).unwrap();
        let outputs = Outputs::new(engine.allocate(Layout::new(Element::F32, [200, 8])).unwrap());
        let plan = engine.plan(&Attention::new(), &inputs, &outputs).unwrap();

        let start = Instant::now();
        let time = block_on(engine.time(&plan.recording(&inputs, &outputs).unwrap())).unwrap();
        assert!(!time.is_zero() && time <= start.elapsed(), "{time:?}");
        assert_eq!(slices.load(Ordering::Relaxed) == 1, budget == u64::MAX);
        let output = block_on(engine.download(outputs.output())).unwrap();
        assert_eq!(output.len(), expected.len());
        for (&found, expected) in output.iter().zip(&expected) {
            assert!((f64::from(found) - expected).abs() < 1e-5, "{found}, not {expected}");
        }
    }
}

#[test]
fn only_the_wall_clock_counts_a_pause_on_the_host() {
    const PAUSE: Duration = Duration::from_millis(200);
    for engine in engines() {
        let [x, y] =
            [(); 2].map(|()| engine.allocate(Layout::new(Element::F32, [200, 8])).unwrap());
        let (inputs, outputs) = (Inputs::new(x.clone(), x.clone(), x), Outputs::new(y));
        let engine = engine.with_progress(|_| std::thread::sleep(PAUSE));
        let plan = engine.plan(&Attention::new(), &inputs, &outputs).unwrap();
        let recording = plan.recording(&inputs, &outputs).unwrap();
        let leaves_out_the_pause = |_| {
            let start = Instant::now();
            let time = block_on(engine.time(&recording)).unwrap();
            time + PAUSE <= start.elapsed()
        };
        let has_clock = engine.device().features().contains(wgpu::Features::TIMESTAMP_QUERY);
        // A device may lose some timestamps, but not all.
        assert_eq!((0..3).any(leaves_out_the_pause), has_clock);
    }
}

#[test]
fn the_peak_is_measured_by_either_clock() {
    for engine in engines() {
        let peak = block_on(engine.peak_flops()).unwrap();
        assert!(0.0 < peak && peak.is_finite(), "{peak}");
    }
}
