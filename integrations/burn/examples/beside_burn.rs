//! Times a forward and backward step with a T5 table and a window, beside the same step in burn's
//! own operations, and measures the device memory of each. It fails if their results differ.
//!
//! An argument replaces the 4,096 tokens.

use std::error::Error;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use burn::tensor::ops::AttentionModuleOptions;
use burn::tensor::{Bool, Device, Distribution, Int, Tensor, TensorData, module};
use wgpu_attention::position::T5Buckets;
use wgpu_attention::{Attention, Input, Inputs, Pattern, Position};
use wgpu_attention_burn::{attend, engine};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const HEADS: usize = 4;
const HEAD_SIZE: usize = 64;
/// Keys on each side of a query.
const WINDOW: usize = 256;
const BUCKETS: usize = 32;
const MAX_DISTANCE: usize = 128;
const TIMED_STEPS: usize = 3;
const TOLERANCE: f32 = 5e-5;

struct Problem {
    qkv: [Tensor<4>; 3],
    table: Tensor<2>,
    grad_output: Tensor<4>,
}

impl Problem {
    fn draw(tokens: usize, device: &Device) -> Self {
        let (shape, spread) = ([1, HEADS, tokens, HEAD_SIZE], Distribution::Uniform(-1.0, 1.0));
        Self {
            qkv: [(); 3].map(|()| Tensor::random(shape, spread, device).require_grad()),
            table: Tensor::random([BUCKETS, HEADS], spread, device).require_grad(),
            grad_output: Tensor::random(shape, spread, device),
        }
    }

    fn ours(&self) -> Result<Tensor<4>> {
        let [q, k, v] = &self.qkv;
        let attention = Attention::new()
            .position(Position::t5_two_way(MAX_DISTANCE))
            .pattern(Pattern::window(WINDOW, WINDOW));
        Ok(attend(&attention, &Inputs::new(q, k, v).with(Input::T5Table, &self.table))?)
    }

    /// It takes a head at a time, since burn cannot allocate the scores of all heads on lavapipe.
    fn burns(&self, pairs: &Pairs) -> Tensor<4> {
        let of_head = |head| {
            let [q, k, v] = self.qkv.clone().map(|tensor| tensor.narrow(1, head, 1));
            let table = self.table.clone().narrow(1, head, 1).reshape([1, 1, 1, BUCKETS]);
            // With a table for each row, burn's backward pass sums the rows in parallel.
            let bias = table.repeat_dim(2, q.dims()[2]).gather(3, pairs.buckets.clone());
            let options = AttentionModuleOptions::default();
            module::attention(q, k, v, Some(pairs.hidden.clone()), Some(bias), options)
        };
        Tensor::cat((0..HEADS).map(of_head).collect(), 1)
    }

    /// The output, and the gradients of `q`, `k`, `v` and the table.
    fn finish_step(&self, output: Tensor<4>) -> Result<Vec<Tensor<4>>> {
        let gradients = (output.clone() * self.grad_output.clone()).sum().backward();
        let qkv = self.qkv.iter().map(|tensor| tensor.grad(&gradients));
        let table = self.table.grad(&gradients).map(Tensor::unsqueeze);
        let results = [Some(output.inner())].into_iter().chain(qkv).chain([table]);
        Ok(results.collect::<Option<_>>().ok_or("a gradient is missing")?)
    }
}

/// What burn needs to know of each pair. It is made once, outside the timed steps.
struct Pairs {
    buckets: Tensor<4, Int>,
    hidden: Tensor<4, Bool>,
}

impl Pairs {
    fn new(tokens: usize, device: &Device) -> Result<Self> {
        let (t5, last) = (T5Buckets::two_way(BUCKETS, MAX_DISTANCE)?, tokens as i64 - 1);
        let by_distance: Vec<_> =
            (-last..=last).map(|distance| t5.bucket(distance) as i32).collect();
        let buckets: Vec<_> = by_distance.windows(tokens).rev().collect();
        let hidden = (0..tokens).flat_map(|i| (0..tokens).map(move |j| i.abs_diff(j) > WINDOW));
        let shape = [1, 1, tokens, tokens];
        Ok(Self {
            buckets: Tensor::from_data(TensorData::new(buckets.concat(), shape), device),
            hidden: Tensor::from_data(TensorData::new(hidden.collect(), shape), device),
        })
    }
}

struct Measured {
    fastest: Duration,
    peak_bytes: u64,
    results: Vec<TensorData>,
}

/// The first step compiles, and is not timed.
fn measure(device: &Device, step: impl Fn() -> Result<Vec<Tensor<4>>>) -> Result<Measured> {
    let results = step()?.into_iter().map(Tensor::into_data).collect();
    let timed_step = || {
        let start = Instant::now();
        let _results = step()?;
        device.sync()?;
        Ok(start.elapsed())
    };
    let times: Result<Vec<_>> = (0..TIMED_STEPS).map(|_| timed_step()).collect();
    let fastest = times?.into_iter().min().ok_or("no step was timed")?;
    device.memory_cleanup();
    device.sync()?;
    Ok(Measured { fastest, peak_bytes: peak_bytes(device, timed_step)?, results })
}

/// The most bytes in all of wgpu's buffers, so burn's pool and the engine's scratch memory both count.
fn peak_bytes<T>(device: &Device, work: impl FnOnce() -> Result<T>) -> Result<u64> {
    let (engine, is_done) = (engine(device)?, AtomicBool::new(false));
    let allocated = || Some(engine.device().generate_allocator_report()?.total_allocated_bytes);
    thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = allocated();
            while !is_done.load(Relaxed) {
                thread::sleep(Duration::from_millis(1));
                peak = peak.max(allocated());
            }
            peak
        });
        let outcome = work();
        is_done.store(true, Relaxed);
        let peak = sampler.join().map_err(|_| "sampling the memory failed")?;
        outcome?;
        Ok(peak.ok_or("this back end does not report its memory")?)
    })
}

/// As a share of the largest expected value.
fn difference(found: &TensorData, expected: &TensorData) -> f32 {
    let largest =
        |values: &mut dyn Iterator<Item = f32>| values.map(f32::abs).max_by(f32::total_cmp);
    let errors = &mut found.iter::<f32>().zip(expected.iter::<f32>()).map(|(a, b)| a - b);
    largest(errors)
        .zip(largest(&mut expected.iter()))
        .map_or(f32::NAN, |(error, size)| error / size)
}

fn main() -> Result<()> {
    let tokens = env::args()
        .nth(1)
        .map_or(Ok(4096), |text| text.parse::<NonZeroUsize>().map(usize::from))?;
    let device = wgpu_attention_burn::open(Device::wgpu_options())?.autodiff();
    let adapter = engine(&device)?.device().adapter_info();
    println!("{} ({:?}, {})", adapter.name, adapter.device_type, adapter.driver_info);
    println!("{HEADS} heads of {HEAD_SIZE}, {tokens} tokens, T5, a window of {WINDOW} each side");

    device.seed(1);
    let problem = Problem::draw(tokens, &device);
    let ours = measure(&device, || problem.finish_step(problem.ours()?))?;
    let pairs = Pairs::new(tokens, &device)?;
    let burns = measure(&device, || problem.finish_step(problem.burns(&pairs)))?;

    for (name, Measured { fastest, peak_bytes, .. }) in
        [("wgpu-attention", &ours), ("burn", &burns)]
    {
        let (seconds, mebibytes) = (fastest.as_secs_f64(), peak_bytes >> 20);
        println!("{name:14} {seconds:8.3} s a step {mebibytes:6} MiB at the peak");
    }
    let speed = burns.fastest.div_duration_f64(ours.fastest);
    let memory = ours.peak_bytes as f64 / burns.peak_bytes as f64;
    println!("{speed:.1} times as fast, in {memory:.3} of the memory");

    let names = ["output", "grad_q", "grad_k", "grad_v", "grad_t5_table"];
    for (name, (found, expected)) in names.iter().zip(ours.results.iter().zip(&burns.results)) {
        let difference = difference(found, expected);
        println!("{name:14} differs by {difference:.1e} of its largest value");
        if difference.is_nan() || difference > TOLERANCE {
            return Err(format!("the two disagree on {name}").into());
        }
    }
    Ok(())
}
