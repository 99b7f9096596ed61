//! Criterion groups. Throughput counts floating-point operations, so `Gelem/s` reads as GFLOP/s.

#[expect(dead_code, reason = "the cost benchmark uses the other workloads")]
mod workloads;

use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, BenchmarkId, Criterion, SamplingMode, Throughput};
use wgpu_attention::{Engine, Kernel, Pattern};
use workloads::Workload;

fn main() {
    let engine = Engine::open_blocking().unwrap();
    if workloads::is_timed_run() {
        let peak = pollster::block_on(engine.peak_flops()).unwrap() / 1e9;
        println!("{}: peak {peak:.0} GFLOP/s", engine.device().adapter_info().name);
    }
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    dense_against_sparse(&mut criterion, &engine);
    staged_against_fused(&mut criterion, &engine);
    position_schemes(&mut criterion, &engine);
    both_passes(&mut criterion, &engine);
    criterion.final_summary();
}

fn dense_against_sparse(criterion: &mut Criterion, engine: &Engine) {
    let mut group = criterion.benchmark_group("dense against sparse");
    for tokens in [1024, 2048, 4096] {
        let dense = Workload::dense(4, tokens, 64);
        let workloads = [
            ("dense", dense.clone()),
            ("window", dense.clone().pattern(Pattern::window(256, 256))),
            ("Longformer", dense.clone().pattern(Pattern::longformer(512, 1, [0]))),
            ("BigBird", dense.pattern(Pattern::bigbird_blocks(64, 3, 2, 3, 42))),
        ];
        for (name, workload) in workloads {
            bench(&mut group, BenchmarkId::new(name, tokens), engine, &workload);
        }
    }
}

fn staged_against_fused(criterion: &mut Criterion, engine: &Engine) {
    let mut group = criterion.benchmark_group("staged against fused");
    for tokens in [256, 1024] {
        for (name, kernel) in [("staged", Kernel::Staged), ("fused", Kernel::Fused)] {
            let workload = Workload::dense(8, tokens, 64);
            bench(
                &mut group,
                BenchmarkId::new(name, tokens),
                &engine.with_kernel(kernel),
                &workload,
            );
        }
    }
}

fn position_schemes(criterion: &mut Criterion, engine: &Engine) {
    let mut group = criterion.benchmark_group("position schemes");
    let plain = Workload::dense(4, 2048, 64);
    for (name, workload) in [("none", plain.clone())].into_iter().chain(plain.schemes()) {
        bench(&mut group, BenchmarkId::from_parameter(name), engine, &workload);
    }
}

fn both_passes(criterion: &mut Criterion, engine: &Engine) {
    let mut group = criterion.benchmark_group("forward and backward");
    let dense = Workload::dense(8, 1024, 64).with_backward();
    let long = Workload::dense(4, 4096, 64).with_backward();
    let patterns = [
        ("dense", dense.clone()),
        ("window", long.clone().pattern(Pattern::window(256, 256))),
        ("BigBird", long.pattern(Pattern::bigbird_blocks(64, 3, 2, 3, 42))),
    ];
    for (name, workload) in patterns.into_iter().chain(dense.schemes()) {
        bench(&mut group, BenchmarkId::from_parameter(name), engine, &workload);
    }
}

fn bench(
    group: &mut BenchmarkGroup<'_, WallTime>,
    id: BenchmarkId,
    engine: &Engine,
    workload: &Workload,
) {
    let prepared = workload.prepare(engine);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(prepared.flops));
    group.bench_function(id, |bencher| {
        bencher.iter_custom(|runs| (0..runs).map(|_| prepared.time()).sum())
    });
}
