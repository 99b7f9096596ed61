//! A case's results against those that its file expects.

use wgpu_attention::case::{Case, Difference};

use super::compute::Computed;
use super::gradient_name;
use crate::failure::{Failure, Result};

pub(super) struct Comparison {
    pub(super) output: Option<Difference>,
    /// Every gradient that was computed, by name.
    pub(super) gradients: Vec<(String, Option<Difference>)>,
}

impl Comparison {
    pub(super) fn new(case: &Case, computed: &Computed) -> Self {
        let gradients = computed.gradients.iter().map(|(input, gradient)| {
            (gradient_name(input), case.gradient_difference(input, gradient.view()))
        });
        Self { output: case.difference(computed.output.view()), gradients: gradients.collect() }
    }

    /// `None` if the file expects nothing.
    pub(super) fn matches(&self) -> Option<bool> {
        let all = self.gradients.iter().map(|&(_, difference)| difference).chain([self.output]);
        all.flatten().map(|difference| difference.matches()).reduce(|all, next| all && next)
    }

    /// Fails with every result that differs.
    pub(super) fn verdict(&self) -> Result<()> {
        let differing = |difference: Option<Difference>| difference.filter(|it| !it.matches());
        let output = differing(self.output)
            .map(|difference| format!("the output differs from expected: {difference}"));
        let gradients = self.gradients.iter().filter_map(|(name, difference)| {
            Some(format!("{name} differs from expected_{name}: {}", differing(*difference)?))
        });
        let faults: Vec<_> = output.into_iter().chain(gradients).collect();
        if faults.is_empty() { Ok(()) } else { Err(Failure::Differs(faults.join("; "))) }
    }
}
