//! Runs each kernel against the reference.

use ndarray::{Array2, Ix2, Ix4};

use super::problems::{Sample, noise};
use crate::error::{Error, Result};
use crate::ops::{Context, Linear, LinearWeights, Plan, Reuse};
use crate::reference;
use crate::spec::{Input, OutputGradients, Outputs};
use crate::tensor::{Element, HostTensor, Layout};

/// The columns and the inner length of the linear map. Neither fills its last block.
const LINEAR_SHAPE: [usize; 2] = [132, 200];

/// How one kernel did on one problem of `Engine::check`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Verdict {
    /// `software`, `portable`, `decoding`, `matrix`, `staged`, `backward` or `linear`.
    pub kernel: &'static str,
    /// The configuration that ran, for the kernels that have any.
    pub configuration: Option<&'static str>,
    /// What was computed, in words that may change between releases.
    pub problem: String,
    /// The largest absolute difference from the reference, if there was a result. NaN counts as
    /// infinity.
    pub error: Option<f64>,
    /// What went wrong, or `None` if the kernel is right.
    pub fault: Option<String>,
}

enum Trial {
    Attention(Sample),
    Backward(Sample),
    Linear { element: Element, rows: usize },
}

/// Each with the family whose tiles it takes. Matrices come last, as likeliest to upset a driver.
fn trials() -> Vec<(&'static str, Trial)> {
    use Element::{F16, F32};
    let linear = |element, rows| Trial::Linear { element, rows };
    vec![
        ("portable", Trial::Attention(Sample::causal(F32))),
        ("portable", Trial::Attention(Sample::sparse())),
        ("portable", Trial::Attention(Sample::causal(F32).selected())),
        ("decoding", Trial::Attention(Sample::cached())),
        ("decoding", Trial::Attention(Sample::cached_selection())),
        ("decoding", Trial::Attention(Sample::cached_window())),
        ("staged", Trial::Attention(Sample::causal(F32))),
        ("staged", Trial::Attention(Sample::sparse())),
        ("software", Trial::Attention(Sample::causal(F32))),
        ("software", Trial::Attention(Sample::sparse())),
        ("software", Trial::Attention(Sample::cached())),
        ("software", Trial::Attention(Sample::causal(F32).selected())),
        ("portable", Trial::Backward(Sample::training())),
        ("portable", Trial::Backward(Sample::training().selected())),
        ("portable", Trial::Backward(Sample::sparse())),
        ("software", Trial::Backward(Sample::training())),
        ("software", Trial::Backward(Sample::sparse())),
        ("portable", linear(F32, 150)),
        ("portable", linear(F16, 2)),
        ("software", linear(F32, 150)),
        ("software", linear(F16, 2)),
        ("matrix", linear(F16, 150)),
        ("matrix", Trial::Attention(Sample::causal(F16))),
        ("matrix", Trial::Attention(Sample::sparse())),
        ("matrix", Trial::Attention(Sample::causal(F16).selected())),
        ("matrix", Trial::Backward(Sample::sparse())),
    ]
}

impl Context {
    pub(crate) async fn check(&self, mut report: impl FnMut(&Verdict)) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        for (family, trial) in trials().into_iter().filter(|(family, _)| self.supports(family)) {
            let mut context = self.for_family(family);
            (context.runtime.is_trusted, context.runtime.progress) = (false, None);
            let verdict = context.try_out(family, &trial).await;
            report(&verdict);
            verdicts.push(verdict);
        }
        verdicts
    }

    async fn try_out(&self, family: &'static str, trial: &Trial) -> Verdict {
        let (kernel, problem) = match trial {
            Trial::Attention(problem) => (family, problem.name.clone()),
            Trial::Backward(problem) => ("backward", format!("{}, {family} tiles", problem.name)),
            Trial::Linear { element, rows } => {
                ("linear", format!("{element}, {rows} rows, {family} tiles"))
            }
        };
        let mut verdict =
            Verdict { kernel, configuration: None, problem, error: None, fault: None };
        let outcome = match (self.check_matrices(), trial) {
            (Err(error), _) => Err(error),
            (_, Trial::Attention(problem)) => self.try_attention(problem, &mut verdict).await,
            (_, Trial::Backward(problem)) => self.try_backward(problem, &mut verdict).await,
            (_, &Trial::Linear { element, rows }) => {
                self.try_linear(element, rows, &mut verdict).await
            }
        };
        Verdict { fault: outcome.err().map(|error| error.to_string()).or(verdict.fault), ..verdict }
    }

    /// Planning would quietly go on to another side.
    fn check_matrices(&self) -> Result<()> {
        match (self.matrix_sides().next(), self.hardware_for(true)?.matrix_side) {
            (Some(wanted), Some(used)) if wanted != used => Err(Error::Device(format!(
                "its cooperative matrices of side {wanted} gave wrong results in a check"
            ))),
            _ => Ok(()),
        }
    }

    async fn try_attention(&self, problem: &Sample, verdict: &mut Verdict) -> Result<()> {
        let (runtime, Sample { attention, arrays, .. }) = (&self.runtime, problem);
        let expected = reference::attend(attention, arrays)?.output;
        let element = arrays.required(Input::Q).element();
        let prepared = runtime.watch(|| {
            let output = Layout::from_shape(element, expected.shape())?;
            let outputs = Outputs::new(runtime.allocate("output", output)?);
            let inputs = self.upload_all(arrays)?;
            let plan = Plan::new(self, attention, &inputs, &outputs, Reuse::Never)?;
            Ok((plan.commands(&inputs, &outputs)?, plan, outputs))
        });
        let (commands, plan, outputs) = prepared.await?;
        let families = plan.families();
        if families != [verdict.kernel] {
            verdict.fault = Some(format!("{} ran in its place", families.join(" and ")));
            return Ok(());
        }
        verdict.configuration = plan.configuration();
        runtime.submit(&commands).await?;
        let found = runtime.download::<Ix4>(outputs.output()).await?;
        verdict.judge("output", found.iter().zip(&expected), tolerance(element));
        Ok(())
    }

    async fn try_backward(&self, problem: &Sample, verdict: &mut Verdict) -> Result<()> {
        let Sample { attention, arrays, .. } = problem;
        let shape = attention.shape(&arrays.layouts()?)?;
        let (element, wanted) = (arrays.required(Input::Q).element(), arrays.differentiable());
        let given = OutputGradients::new(noise(element, &shape.output(), 6)).with_lse(noise(
            Element::F32,
            &shape.lse(),
            7,
        ));
        let found = self.gradients(attention, arrays, &given, &wanted).await?;
        let expected = reference::gradients(attention, arrays, &given, &wanted)?;
        for ((input, found), (_, expected)) in found.iter().zip(expected.iter()) {
            let pairs = found.iter().zip(expected);
            verdict.judge(input.gradient_name(), pairs, 2.0 * tolerance(element));
        }
        Ok(())
    }

    async fn try_linear(&self, element: Element, rows: usize, verdict: &mut Verdict) -> Result<()> {
        let (runtime, [columns, inner]) = (&self.runtime, LINEAR_SHAPE);
        let (input, weight) =
            (noise(element, &[rows, inner], 1), noise(element, &[columns, inner], 2));
        let bias = noise(element, &[columns], 3);
        let prepared = runtime.watch(|| {
            let weights = LinearWeights {
                bias: Some(runtime.upload("bias", &bias)?),
                ..LinearWeights::new(runtime.upload("weight", &weight)?)
            };
            let input = runtime.upload("input", &input)?;
            let output = runtime.allocate("output", Layout::new(element, [rows, columns]))?;
            let linear =
                Linear::new(self, &weights, input.layout(), output.layout(), Default::default())?;
            Ok((linear.commands(&input, &output)?, output))
        });
        let (commands, output) = prepared.await?;
        runtime.submit(&commands).await?;
        let found = runtime.download::<Ix2>(&output).await?;
        let widened = |tensor: &HostTensor<'_>, shape: [usize; 2]| {
            Array2::from_shape_fn(shape, |(row, at)| f64::from(tensor.values()[[row, at]]))
        };
        let products = widened(&input, [rows, inner]).dot(&widened(&weight, LINEAR_SHAPE).t());
        let expected = products + bias.values().mapv(f64::from);
        verdict.judge("output", found.iter().zip(&expected), tolerance(element));
        Ok(())
    }
}

pub(super) fn tolerance(element: Element) -> f64 {
    if element == Element::F16 { 2e-3 } else { 5e-5 }
}

impl Verdict {
    /// Adds one result, by the rule of case files, whose module a default build lacks.
    pub(super) fn judge<'a>(
        &mut self,
        name: &str,
        pairs: impl Iterator<Item = (&'a f32, &'a f64)>,
        tolerance: f64,
    ) {
        let (mut error, mut magnitude) = (0.0_f64, 1.0_f64);
        for (&found, expected) in pairs {
            let difference = (f64::from(found) - expected).abs();
            error = error.max(if difference.is_nan() { f64::INFINITY } else { difference });
            magnitude = magnitude.max(expected.abs());
        }
        let allowed = magnitude * tolerance;
        self.error = Some(self.error.map_or(error, |earlier| earlier.max(error)));
        if error > allowed {
            self.fault
                .get_or_insert(format!("the error of {name} is over the {allowed:.1e} allowed"));
        }
    }
}
