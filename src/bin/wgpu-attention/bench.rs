//! `bench`: the GPU kit's benchmarks. Each row is printed and saved as soon as it is known.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use pollster::block_on;
use serde_json::{Value, json};
use wgpu_attention::ndarray::s;
use wgpu_attention::{Element, Engine, Error, Input};

use crate::destination::Destination;
use crate::device::{MatrixFlag, ProfileFlag, settle};
use crate::failure::{Failure, Result};
use crate::timing::{Inputs, Kind, Problem, Sizes, Trial};
use crate::{console, table};

const PREFILL: [Kind; 5] = [Kind::Dense, Kind::Causal, Kind::T5, Kind::BigBird, Kind::Selected];
const DECODING: [Kind; 3] = [Kind::Decoding, Kind::Paged, Kind::EightBit];
const MOST_RUNS: usize = 20;
const ENOUGH_TIME: Duration = Duration::from_millis(300);
const LEGEND: &str = "\
Prefill has 16 heads. Decoding has 32 heads on 8 key heads, and a batch of 512 / head size.
The workloads paged and 8-bit are that decoding step, from shuffled pages of 16 or from 8-bit keys.
The workload selected lists 8 blocks of 64 keys for each 64 queries, in a tensor.
Times are the fastest run's, of the forward pass or of both passes with every gradient. TFLOP/s
count 4 x head size operations for each visible pair, or 14 x for both passes. GB/s count the keys
and values, read once. Decoding's share is of the measured bandwidth. All other shares are of the
measured f32 peak, those of f16 too: tensor cores can pass 100% of it.";

#[derive(Args)]
pub(crate) struct Bench {
    /// Write the rows to a JSON file, for the kit's PyTorch script
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    matrices: MatrixFlag,
    /// Use tiny problems, only to see that the benchmarks work
    #[arg(long)]
    quick: bool,
}

struct Peaks {
    flops: f64,
    bandwidth: f64,
}

/// Workloads that share inputs.
struct Group {
    kinds: &'static [Kind],
    sizes: Sizes,
    element: Element,
    has_backward: bool,
}

impl Bench {
    pub(crate) fn execute(self) -> Result<()> {
        let destination = self.out.as_deref().map(Destination::check).transpose()?;
        let engine = self.profile.apply_to(|| self.matrices.open())?;
        let peaks = Peaks {
            flops: block_on(engine.peak_flops())?,
            bandwidth: block_on(engine.peak_bandwidth())?,
        };
        let mut heading = self.matrices.describe(&engine);
        heading.push(("f32 peak", format!("{:.3} TFLOP/s, measured", peaks.flops / 1e12)));
        heading.push(("bandwidth", format!("{:.2} GB/s, measured", peaks.bandwidth / 1e9)));
        console::print(format_args!("{}\n\n{LEGEND}\n", table::fields(0, &heading)))?;
        let titles = label("workload", "keys", "head", "type", "passes");
        console::print(titles + &figures(["kernel", "ms", "rate", "of peak", "error"]))?;

        let (mut rows, mut all_are_right) = (Vec::new(), true);
        for Group { kinds, sizes, element, has_backward } in self.groups() {
            let inputs = Inputs::new(&engine, sizes, element);
            let inputs = inputs.map(|inputs| inputs.with_backward(has_backward));
            let passes = if has_backward { "both" } else { "forward" };
            for &kind in kinds {
                let label = label(kind.into(), sizes.keys, sizes.head_size, element, passes);
                let measured = match &inputs {
                    Ok(inputs) => measure(&engine, &peaks, kind, inputs),
                    Err(error) => Err(error.clone().into()),
                };
                match measured {
                    Ok((text, row)) => {
                        console::print(label + &text)?;
                        all_are_right &= row["matches"] == true;
                        rows.push(row);
                    }
                    Err(Failure::Library(error @ Error::Limit(_))) => {
                        console::print(format_args!("{label}skipped: {error}"))?;
                    }
                    Err(failure) => {
                        console::print(format_args!("{label}FAILED: {failure}"))?;
                        all_are_right = false;
                        // A lost device would fail all later rows, and its status tells the kit so.
                        settle(&engine)?;
                    }
                }
                if let Some(destination) = &destination {
                    destination.write(format!("{}\n", json!(rows)).as_bytes())?;
                }
            }
        }
        if all_are_right {
            return Ok(());
        }
        Err(Failure::Differs("a benchmark failed, or differs from the reference".into()))
    }

    /// The longest come last, in case the time runs out.
    fn groups(&self) -> Vec<Group> {
        let mut groups = Vec::new();
        let mut add =
            |kinds: &'static [Kind], sizes: fn(usize, usize) -> Sizes, keys, has_backward| {
                let head_sizes = if self.quick { &[64][..] } else { &[64, 128] };
                for element in [Element::F32, Element::F16] {
                    let group =
                        |&size| Group { kinds, sizes: sizes(keys, size), element, has_backward };
                    groups.extend(head_sizes.iter().map(group));
                }
            };
        if self.quick {
            add(&DECODING, Sizes::decoding, 512, false);
            // Long enough for BigBird to leave out blocks.
            add(&PREFILL, Sizes::prefill, 640, false);
            add(&PREFILL, Sizes::prefill, 640, true);
        } else {
            add(&DECODING, Sizes::decoding, 16_384, false);
            add(&PREFILL, Sizes::prefill, 4096, false);
            add(&PREFILL, Sizes::prefill, 4096, true);
            add(&PREFILL, Sizes::prefill, 16_384, false);
        }
        groups
    }
}

/// A row's figures as text, and the row as JSON.
fn measure(engine: &Engine, peaks: &Peaks, kind: Kind, inputs: &Inputs) -> Result<(String, Value)> {
    let problem = Problem::new(engine, kind, inputs)?;
    let mut trial = Trial::new(engine, &problem)?;
    let start = Instant::now();
    for _ in 0..MOST_RUNS {
        trial.time()?;
        if start.elapsed() >= ENOUGH_TIME {
            break;
        }
    }
    let (difference, time_ms) = (trial.difference()?, trial.fastest.as_secs_f64() * 1e3);
    let share = trial.rate() / if kind.is_decoding() { peaks.bandwidth } else { peaks.flops };
    let text = figures([
        &trial.tiles.join("+"),
        &format!("{time_ms:.3}"),
        &trial.rate_in_words(),
        &format!("{:.1}%", share * 100.0),
        &format!("{:.1e}{}", difference.error(), if difference.matches() { "" } else { " WRONG" }),
    ]);
    let last = s![-1, -1, -1, ..];
    let grad_q = problem.check.gradients.get(Input::Q);
    let row = json!({
        "kind": kind,
        "sizes": problem.sizes,
        "element": problem.element.to_string(),
        "backward": grad_q.is_some(),
        "blocks": problem.blocks()?,
        "operations": problem.operations,
        "bytes": problem.bytes(),
        "tiles": trial.tiles,
        "time_ms": time_ms,
        "share_of_peak": share,
        "matches": difference.matches(),
        "last_row": problem.check.output.slice(last).to_vec(),
        "last_row_of_grad_q": grad_q.map(|all| all.slice(last).to_vec()),
    });
    Ok((text, row))
}

/// Rows come one by one, so their columns have fixed widths.
fn label<T: ToString>(
    kind: &str,
    keys: T,
    head_size: T,
    element: impl ToString,
    passes: &str,
) -> String {
    let [keys, head_size] = [keys, head_size].map(|size| size.to_string());
    format!("{kind:<9}{keys:>6}{head_size:>6}  {:<6}{passes:<9}", element.to_string())
}

fn figures([kernel, time, rate, share, error]: [&str; 5]) -> String {
    format!("{kernel:<18}{time:>10}{rate:>18}{share:>9}  {error}")
}
