//! The `wgpu-attention` command.

mod bench;
mod check;
mod compare;
mod console;
mod destination;
mod device;
mod devices;
mod failure;
mod passes;
mod plot;
mod progress;
mod run;
mod sample;
mod spot_check;
mod stream;
mod table;
mod timing;
mod tune;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Failure;
use stream::Stream;

/// Dense and sparse transformer attention on any wgpu device. With no command, it runs `compare`.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten, next_help_heading = "Options of compare")]
    compare: compare::Compare,
}

const AFTER_HELP: &str = "\
WGPU_BACKEND, WGPU_ADAPTER_NAME and WGPU_POWER_PREF choose the adapter.

Exit status: 0 done, 1 differs from the expected result, 2 bad input or past a limit,
3 no adapter or a device failure.";

#[derive(Subcommand)]
enum Command {
    /// Time staged, fused and sparse attention at several lengths, and check each result
    Compare(compare::Compare),
    /// Compute the attention in a case file
    Run(run::Run),
    /// Draw patterns, position schemes, scores and weights as SVG or PNG
    Plot(plot::Plot),
    /// List the adapters and their limits
    Devices(devices::Devices),
    /// Run every kernel that the adapter supports against the reference
    Check(check::Check),
    /// Time the kernels' configurations, and save the best as a profile
    Tune(tune::Tune),
    /// The GPU kit's benchmarks. Their flags and output may change in any release
    #[command(hide = true)]
    Bench(bench::Bench),
}

fn main() -> ExitCode {
    let Arguments { command, compare } = Arguments::parse();
    let outcome = match command.unwrap_or(Command::Compare(compare)) {
        Command::Compare(compare) => compare.execute(),
        Command::Run(run) => run.execute(),
        Command::Plot(plot) => plot.execute(),
        Command::Devices(devices) => devices.execute(),
        Command::Check(check) => check.execute(),
        Command::Tune(tune) => tune.execute(),
        Command::Bench(bench) => bench.execute(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            // After any other failure there is no finished file to keep the message out of.
            if !matches!(failure, Failure::Differs(_)) {
                console::take_back(Stream::Error);
            }
            console::note(format_args!("error: {failure}"));
            failure.status()
        }
    }
}
