//! Whole layers by length, and the projection by its rows.

use std::cell::LazyCell;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, BenchmarkId, Criterion, SamplingMode, Throughput};
use ndarray::ArrayD;
use pollster::block_on;
use wgpu_attention::{
    Element, Engine, HostTensor, Layer, LayerCall, LayerWeights, Linear, LinearWeights, Pattern,
    Recording, Tensor,
};

const HEADS: usize = 4;

struct Sizes {
    width: usize,
    lengths: &'static [usize],
    /// Of BigBird. Longformer's window is eight blocks.
    block: usize,
    /// Of the projection's square weight.
    projected: usize,
    rows: &'static [usize],
}

const TIMED: Sizes = Sizes {
    width: 256,
    lengths: &[512, 1024, 2048, 4096, 8192],
    block: 64,
    projected: 1024,
    rows: &[1, 8, 64, 1024],
};
/// `cargo test` runs each benchmark once, to see that it works.
const TESTED: Sizes = Sizes { width: 32, lengths: &[64], block: 4, projected: 32, rows: &[1, 64] };

fn main() {
    let engine = Engine::open_blocking().unwrap();
    let sizes = if std::env::args().any(|argument| argument == "--bench") { TIMED } else { TESTED };
    eprintln!("{}", engine.device().adapter_info().name);
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    whole_layers(&mut criterion, &engine, &sizes);
    projections(&mut criterion, &engine, &sizes);
    criterion.final_summary();
}

/// Throughput counts tokens.
fn whole_layers(criterion: &mut Criterion, engine: &Engine, sizes: &Sizes) {
    let Sizes { width, block, .. } = *sizes;
    let square = || {
        LinearWeights::new(noise(engine, Element::F32, &[width, width])).with_bias(noise(
            engine,
            Element::F32,
            &[width],
        ))
    };
    let plain = LayerWeights::new(square(), square(), square(), square());
    let with_global = plain.clone().with_global(square(), square(), square());
    let full = Layer::full(width, HEADS);
    let layers = [
        ("Full", full.clone(), &plain),
        ("Longformer", Layer::longformer(width, HEADS, 8 * block, [0]), &with_global),
        ("BigBird", Layer::bigbird(width, HEADS, 3 * block, 2, 3, 42), &plain),
        ("BigBird in blocks", full.pattern(Pattern::bigbird_blocks(block, 3, 2, 3, 42)), &plain),
    ];
    let mut group = criterion.benchmark_group("layers");
    for &tokens in sizes.lengths {
        let [input, output] = [(); 2].map(|()| noise(engine, Element::F32, &[1, tokens, width]));
        group.throughput(Throughput::Elements(tokens as u64));
        for (name, layer, weights) in &layers {
            bench(&mut group, BenchmarkId::new(*name, tokens), engine, || {
                let call = LayerCall::new(&input, &output);
                engine.plan_layer(layer, weights, &call).unwrap().recording(call).unwrap()
            });
        }
    }
}

/// Throughput counts floating-point operations, so `Gelem/s` reads as GFLOP/s.
fn projections(criterion: &mut Criterion, engine: &Engine, sizes: &Sizes) {
    let (mut group, width) = (criterion.benchmark_group("projection"), sizes.projected);
    for element in [Element::F32, Element::F16] {
        let weights = LinearWeights::new(noise(engine, element, &[width, width]));
        for &rows in sizes.rows {
            let [input, output] = [(); 2].map(|()| noise(engine, Element::F32, &[rows, width]));
            group.throughput(Throughput::Elements((2 * rows * width * width) as u64));
            bench(&mut group, BenchmarkId::new(format!("{element} weights"), rows), engine, || {
                let linear = Linear::new(engine, &weights, &input, &output).unwrap();
                linear.recording(&input, &output).unwrap()
            });
        }
    }
}

/// Times the device alone. A benchmark that is filtered out compiles nothing.
fn bench(
    group: &mut BenchmarkGroup<'_, WallTime>,
    id: BenchmarkId,
    engine: &Engine,
    record: impl Fn() -> Recording,
) {
    let time = |recording: &Recording| block_on(engine.time(recording)).unwrap();
    let recording = LazyCell::new(|| {
        let recording = record();
        // Drivers may compile during the first run.
        time(&recording);
        recording
    });
    group.sampling_mode(SamplingMode::Flat).bench_function(id, |bencher| {
        let recording = &*recording;
        bencher.iter_custom(|runs| (0..runs).map(|_| time(recording)).sum());
    });
}

fn noise(engine: &Engine, element: Element, shape: &[usize]) -> Tensor {
    let mut random = fastrand::Rng::with_seed(1);
    let array = ArrayD::from_shape_simple_fn(shape, || 0.2 * (random.f32() - 0.5));
    engine.upload(HostTensor::from(array).cast(element)).unwrap()
}
