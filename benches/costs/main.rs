//! Prints the manual's cost ratios. Words on the command line choose the tables whose titles have them.
//! Each table is timed in both tilings, unless one of the words is `cpu` or `gpu`.
//!
//! A table's workloads take turns, so that a busy machine slows them alike. A time is the fastest
//! run, and a ratio is the median of the ratios within each round.

mod plans;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::time::{Duration, Instant};

use wgpu_attention::{Custom, Engine, Input, Pattern, Tiling};
use workloads::{Prepared, Storage, Workload, is_timed_run};

/// What a table's ratios compare with its first row.
#[derive(Clone, Copy)]
enum Ratio {
    Time,
    TimePerOperation,
}

struct Bench {
    engines: Vec<(Tiling, Engine)>,
    peak_flops: f64,
    filters: Vec<String>,
}

fn main() {
    let engine = Engine::open_blocking().unwrap();
    let peak_flops = pollster::block_on(engine.peak_flops()).unwrap();
    let info = engine.device().adapter_info();
    println!("{}, {}: peak {:.0} GFLOP/s", info.name, info.driver_info, peak_flops / 1e9);
    let words = std::env::args().skip(1).filter(|word| !word.starts_with('-'));
    let (tilings, filters): (Vec<_>, _) = words.partition(|word| ["cpu", "gpu"].contains(&&**word));
    let engines = [("gpu", Tiling::Gpu), ("cpu", Tiling::Cpu)]
        .into_iter()
        .filter(|(name, _)| tilings.is_empty() || tilings.iter().any(|word| word == name))
        .map(|(_, tiling)| (tiling, engine.with_tiling(tiling)));
    let bench = Bench { engines: engines.collect(), peak_flops, filters };

    let dense = ("dense, 8 × 1,024 × 64", Workload::dense(8, 1024, 64));
    let neighbours = [
        dense.clone(),
        ("causal", dense.1.clone().causal()),
        ("head size 32", Workload::dense(8, 1024, 32)),
        ("head size 80", Workload::dense(8, 1024, 80)),
        ("head size 128", Workload::dense(8, 1024, 128)),
        ("1,000 tokens", Workload::dense(8, 1000, 64)),
        ("f16", dense.1.clone().in_f16()),
    ];
    bench.table("neighbours", Ratio::TimePerOperation, &neighbours);

    let long = Workload::dense(4, 4096, 64);
    let window = Pattern::window(256, 256);
    let blocks =
        Pattern::window(96, 96) | Pattern::global(0..128) | Pattern::random_blocks(3, 64, 42);
    let patterns = [
        dense,
        ("window of 256 each side", long.clone().pattern(window.clone())),
        ("the same with dilation 4", long.clone().pattern(Pattern::dilated_window(256, 256, 4))),
        (
            "undilated, 4 scattered global tokens",
            long.clone().pattern(window.clone() | long.scattered_tokens(4)),
        ),
        ("window 96, 128 global, 3 random blocks", long.pattern(blocks)),
    ];
    bench.table("patterns at 4 × 4,096 × 64", Ratio::TimePerOperation, &patterns);

    let narrow = Workload::dense(4, 2048, 16);
    let tokens = [("window 16, 2 global, 3 random", narrow.clone().bigbird(16)), ("dense", narrow)];
    bench.table("token-level BigBird at 4 × 2,048 × 16", Ratio::Time, &tokens);

    let plain = Workload::dense(4, 2048, 64);
    let schemes: Vec<_> = [("none", plain.clone())].into_iter().chain(plain.schemes()).collect();
    bench.table("positions at 4 × 2,048 × 64", Ratio::Time, &schemes);

    let spread = Workload::dense(2, 8192, 64);
    let with_globals = |tokens| spread.clone().pattern(Pattern::window(64, 64) | tokens);
    let globals = [
        ("at the start", with_globals(Pattern::global(0..128))),
        ("scattered", with_globals(spread.scattered_tokens(128))),
    ];
    bench.table("128 global tokens and a window of 64, at 2 × 8,192 × 64", Ratio::Time, &globals);

    let unpadded = Workload::dense(8, 1024, 64);
    let masks = [
        ("none", unpadded.clone()),
        ("key_mask leaves 128", unpadded.clone().padded(&[Input::KeyMask])),
        ("query_mask too", unpadded.padded(&[Input::KeyMask, Input::QueryMask])),
    ];
    bench.table("masks at 8 × 1,024 × 64", Ratio::Time, &masks);

    let dilated = |by| Workload::dense(128, 4096, 16).pattern(Pattern::dilated_window(16, 16, by));
    let dilations = [("undilated", dilated(1)), ("dilation 128", dilated(128))];
    bench.table("dilation of a window of 16, at 128 × 4,096 × 16", Ratio::Time, &dilations);
    bench.each_tiling("planning a causal call, one head of 64", plans::long_causal_call);
    bench.each_tiling("scheduling 16,384 new tokens, 32 heads on 8", plans::scheduling);
    bench.each_tiling("a prompt of 1,024 through a cached layer, 8 heads of 64", plans::prompt);

    bench.table("16 documents of 4 × 256 × 64", Ratio::Time, &Workload::documents());
    let trained = Workload::documents().map(|(name, own)| (name, own.with_backward()));
    bench.table("both passes on 16 documents of 4 × 256 × 64", Ratio::Time, &trained);

    let step = |keys| Workload::decoding(keys).pattern(Pattern::window(1023, 0));
    let steps = [
        ("window of 1,024, 4,096 keys", step(4096)),
        ("window of 1,024, 32,768 keys", step(32_768)),
        ("no window, 4,096 keys", Workload::decoding(4096)),
    ];
    bench.table("decoding, 32 heads on 8 key heads of 128", Ratio::Time, &steps);
    let flat = Workload::decoding(4096);
    let caches = [
        ("flat f32", flat.clone()),
        ("shuffled pages of 16", flat.clone().stored_as(Storage::Pages)),
        ("flat f16", flat.clone().in_f16()),
        ("flat 8-bit", flat.stored_as(Storage::EightBits)),
    ];
    bench.table("caches of 4,096 keys, 32 heads on 8 key heads of 128", Ratio::Time, &caches);
    bench.each_tiling("recording a decoding step", plans::recording);

    let sparse = |tokens| Workload::dense(1, tokens, 64).bigbird(128);
    let lengths = [("100,000 tokens", sparse(100_000)), ("1,000,000 tokens", sparse(1_000_000))];
    bench.table(
        "long inputs: window 128, 2 global, 3 random, one head of 64",
        Ratio::Time,
        &lengths,
    );
    backward_tables(&bench);
    grid_table(&bench);
    custom_tables(&bench);
    selected_tables(&bench);
}

fn selected_tables(bench: &Bench) {
    let tiles = Workload::dense(4, 4096, 64).selected([64, 64, 8]);
    let forward = [("as a fixed pattern", tiles.fixed(64)), ("selected", tiles)];
    let both = forward.clone().map(|(name, own)| (name, own.with_backward()));
    bench.table(
        "selected: 8 of 64 blocks of 64 for each tile, at 4 × 4,096 × 64",
        Ratio::Time,
        &forward,
    );
    bench.table("selected: both passes on those", Ratio::Time, &both);

    let steps = [
        ("a cache of 2,048 keys", Workload::decoding(2048)),
        (
            "2,048 of 32,768 keys, in blocks of 16",
            Workload::decoding(32_768).selected([1, 16, 128]),
        ),
        (
            "the same in shuffled pages",
            Workload::decoding(32_768).selected([1, 16, 128]).stored_as(Storage::Pages),
        ),
        ("2,048 single keys", Workload::decoding(32_768).selected([1, 1, 2048])),
    ];
    bench.table("selected: decoding, 32 heads on 8 key heads of 128", Ratio::Time, &steps);

    let rows = |tokens| {
        Workload::dense(16, tokens, 64).on_one_key_head().selected([1, 1, 64]).with_backward()
    };
    let lengths = [("1,024 tokens", rows(1024)), ("4,096 tokens", rows(4096))];
    bench.table(
        "selected: both passes on 64 single keys a row, 16 heads on one of 64",
        Ratio::Time,
        &lengths,
    );
}

fn grid_table(bench: &Bench) {
    let image = Workload::dense(1, 128 * 128, 64);
    let around =
        |side| image.clone().pattern(Pattern::neighbourhood(Some(&image.image()), &[side, side]));
    let patterns = [
        ("dense, 8 × 1,024 × 64", Workload::dense(8, 1024, 64)),
        ("neighbourhood of 7 × 7", around(7)),
        ("neighbourhood of 13 × 13", around(13)),
        ("chunks of 16 × 16 with a table", image.swin(16)),
    ];
    bench.table("grid of 128 × 128, one head of 64", Ratio::TimePerOperation, &patterns);
}

fn custom_tables(bench: &Bench) {
    let plain = Workload::dense(4, 2048, 64);
    let alibi = Custom::new().score("return score - exp2(-2.0 * f32(head + 1)) * f32(abs(j - i));");
    let scores = [
        ("none", plain.clone()),
        ("DeBERTa, 512 vectors", plain.deberta()),
        ("ALiBi as a score function", plain.custom(alibi)),
    ];
    bench.table("DeBERTa and a custom score at 4 × 2,048 × 64", Ratio::Time, &scores);

    let long = Workload::dense(4, 4096, 64);
    let windows = [
        ("built in", long.clone().pattern(Pattern::window(256, 256))),
        (
            "as a visibility function",
            long.custom(Custom::new().visible("return abs(j - i) <= 256;")),
        ),
    ];
    bench.table("a custom window of 256 each side at 4 × 4,096 × 64", Ratio::Time, &windows);
}

fn backward_tables(bench: &Bench) {
    let dense = Workload::dense(8, 1024, 64);
    let window = Workload::dense(4, 4096, 64).pattern(Pattern::window(256, 256));
    for (title, forward) in [
        ("backward pass, dense at 8 × 1,024 × 64", dense),
        ("backward pass, window of 256 each side at 4 × 4,096 × 64", window),
    ] {
        let passes =
            [("forward", forward.clone()), ("forward and backward", forward.with_backward())];
        bench.table(title, Ratio::Time, &passes);
    }

    let plain = Workload::dense(4, 2048, 64).with_backward();
    let schemes: Vec<_> = [("none", plain.clone())].into_iter().chain(plain.schemes()).collect();
    bench.table(
        "forward and backward with each table's gradient, at 4 × 2,048 × 64",
        Ratio::Time,
        &schemes,
    );

    let sparse = |tokens| Workload::dense(1, tokens, 64).bigbird(128).with_backward();
    let lengths = [("65,536 tokens", sparse(65_536)), ("262,144 tokens", sparse(262_144))];
    bench.table(
        "forward and backward: window 128, 2 global, 3 random, one head of 64",
        Ratio::Time,
        &lengths,
    );
}

impl Bench {
    fn each_tiling(&self, title: &str, measure: impl Fn(&Engine)) {
        if self.filters.is_empty() || self.filters.iter().any(|word| title.contains(word)) {
            for (tiling, engine) in &self.engines {
                println!("\n{title}, {tiling:?} tiling");
                measure(engine);
            }
        }
    }

    fn table(&self, title: &str, ratio: Ratio, rows: &[(&str, Workload)]) {
        self.each_tiling(title, |engine| self.time_rows(engine, ratio, rows));
    }

    fn time_rows(&self, engine: &Engine, ratio: Ratio, rows: &[(&str, Workload)]) {
        let prepared: Vec<_> = rows.iter().map(|(_, workload)| workload.prepare(engine)).collect();
        let rounds = time_in_rounds(&prepared, Prepared::time);
        let (heading, cost): (_, fn(&Prepared, f64) -> f64) = match ratio {
            Ratio::Time => ("time", |_, seconds| seconds),
            Ratio::TimePerOperation => ("a pair", |run, seconds| seconds / run.flops as f64),
        };
        println!(
            "{:42} {:>9} {:>8} {:>8} {:>12} {:>11} {heading:>8}",
            "", "ms", "GFLOP/s", "of peak", "scratch MiB", "in outputs"
        );
        for (index, ((name, _), run)) in rows.iter().zip(&prepared).enumerate() {
            let time = rounds.iter().map(|round| round[index]).fold(f64::INFINITY, f64::min);
            let ratio = |round: &Vec<f64>| cost(run, round[index]) / cost(&prepared[0], round[0]);
            let (rate, scratch) = (run.flops as f64 / time, run.scratch_bytes() as f64);
            println!(
                "{name:42} {:9.2} {:8.1} {:7.0}% {:12.1} {:11.2} {:7.2}×",
                time * 1e3,
                rate / 1e9,
                100.0 * rate / self.peak_flops,
                scratch / f64::from(1 << 20),
                scratch / run.outputs.output().layout().buffer_size() as f64,
                median(rounds.iter().map(ratio).collect()),
            );
        }
    }
}

/// Each round's times in seconds, over five seconds and at least 21 rounds, or twenty seconds and at least 3.
fn time_in_rounds<T>(runs: &[T], time: impl Fn(&T) -> Duration) -> Vec<Vec<f64>> {
    let (least_rounds, least_time) =
        if is_timed_run() { (21, Duration::from_secs(5)) } else { (1, Duration::ZERO) };
    let (start, mut rounds) = (Instant::now(), Vec::new());
    while (rounds.len() < least_rounds || start.elapsed() < least_time)
        && (start.elapsed() < Duration::from_secs(20) || rounds.len() < 3)
    {
        rounds.push(runs.iter().map(|run| time(run).as_secs_f64()).collect());
    }
    rounds
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
