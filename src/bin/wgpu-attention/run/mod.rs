//! `run`: computes a case file, saves the results, and compares them with the expected ones.

mod comparison;
mod compute;
mod report;
mod save;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use wgpu_attention::case::Case;
use wgpu_attention::{Coverage, Element, Input, Kernel};

use crate::console;
use crate::destination::Destination;
use crate::device::DeviceFlags;
use crate::failure::{Failure, Result};
use comparison::Comparison;
use compute::Computed;
use report::Report;

#[derive(Args)]
pub(crate) struct Run {
    /// A safetensors file with q, k and v, and a JSON description in its metadata
    case: PathBuf,
    /// Write `output`, `lse` and any gradients to a safetensors file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also write `weights`, one for each query and key
    #[arg(long)]
    weights: bool,
    /// What computes the result. `auto` is `fused`, or `staged` with --weights
    #[arg(long, value_enum, default_value = "auto")]
    kernel: KernelFlag,
    #[command(flatten)]
    device: DeviceFlags,
    /// Replace the file's description
    #[arg(long, value_name = "JSON|FILE")]
    spec: Option<PathBuf>,
    /// Time N runs after the first
    #[arg(long, value_name = "N", default_value = "0")]
    repeat: u32,
    /// Save each generated shader in a folder
    #[arg(long, value_name = "DIR")]
    shaders: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum KernelFlag {
    Auto,
    Fused,
    Staged,
    Reference,
}

impl Run {
    pub(crate) fn execute(self) -> Result<()> {
        let destination = self.destination()?;
        let case = read_case(&self.case, self.spec.as_deref())?;
        if self.weights {
            case.shape().weights()?;
        }
        // This refuses a pattern that is past a limit, before anything is computed.
        let coverage = Coverage::of_arrays(case.attention(), case.arrays())?;
        let on_device = |kernel| {
            compute::on_device(&self.device.open()?, kernel, &case, self.weights, self.repeat)
        };
        let computed = match self.kernel {
            KernelFlag::Auto => on_device(Kernel::Auto)?,
            KernelFlag::Fused => on_device(Kernel::Fused)?,
            KernelFlag::Staged => on_device(Kernel::Staged)?,
            KernelFlag::Reference => compute::on_host(&case, self.weights, self.repeat)?,
        };
        let comparison = Comparison::new(&case, &computed);

        if let Some(folder) = &self.shaders {
            save::shaders(folder, &computed.shaders)?;
        }
        let report = Report::new(&computed, coverage.pairs(), &comparison);
        if self.json { console::print_json(&report) } else { console::print(&report) }?;
        // Last of all, so that no failure can follow a change to the file.
        if let Some(destination) = destination {
            destination.write(&save::results(&case, &computed)?)?;
        }
        self.warn(&case, &computed);
        comparison.verdict()
    }

    /// Points out results that are valid but seldom meant.
    fn warn(&self, case: &Case, computed: &Computed) {
        if computed.output.iter().any(|value| !value.is_finite()) {
            console::note("warning: the output holds NaN or infinity");
        }
        for (input, gradient) in computed.gradients.iter() {
            if gradient.iter().any(|value| !value.is_finite()) {
                console::note(format_args!(
                    "warning: {} holds NaN or infinity",
                    gradient_name(input)
                ));
            }
        }
        // An additive mask with no padding is all zeros, and the reader cannot tell it from flags.
        let has_pairs = case.shape().keys > 0 && !computed.lse.is_empty();
        if has_pairs && computed.lse.iter().all(|&lse| lse <= -1e30) {
            console::note(
                "warning: no query sees a key. In a mask, 0 hides: an additive one belongs in bias",
            );
        }
        if self.weights && self.out.is_none() {
            console::note("warning: without --out, the weights are not saved");
        }
    }

    fn destination(&self) -> Result<Option<Destination>> {
        let Some(out) = &self.out else { return Ok(None) };
        let destination = Destination::check(out)?;
        let inputs = [Some(self.case.as_path()), self.spec.as_deref(), self.device.profile.path()];
        if inputs.into_iter().flatten().any(|input| destination.is(input)) {
            return Err(Failure::Input(format!(
                "--out would overwrite the input {}",
                out.display()
            )));
        }
        Ok(Some(destination))
    }
}

fn gradient_name(input: Input) -> String {
    format!("grad_{input}")
}

/// The type of an input, and so of its gradient.
fn element_of(case: &Case, input: Input) -> Element {
    case.arrays().get(input).expect("only a case's own inputs have gradients").element()
}

/// Reads a case file. `spec` is a description to use in place of its own, or the path of one.
pub(crate) fn read_case(path: &Path, spec: Option<&Path>) -> Result<Case> {
    let read = |path| std::fs::read(path).map_err(Failure::file("read", path));
    let is_json = |text: &str| text.trim_start_matches('\u{FEFF}').trim().starts_with(['{', '[']);
    let description = spec.map(|spec| match spec.to_str() {
        Some(text) if is_json(text) && !spec.exists() => Ok(text.into()),
        _ => read(spec),
    });
    match description.transpose()? {
        Some(description) => Case::with_description(&read(path)?, &description)
            .map_err(Failure::file("apply --spec to", path)),
        None => Case::from_bytes(&read(path)?).map_err(Failure::file("use", path)),
    }
}
