//! Checks and profiles, on a device that computes nothing.

use pollster::block_on;

use super::Verdict;
use super::check::tolerance;
use super::problems::Sample;
use crate::kernels::Tiling;
use crate::ops::{Context, Plan, Reuse};
use crate::runtime::counting::Counter;
use crate::runtime::{Processor, Runtime, Vendor};
use crate::spec::{Input, Outputs};
use crate::tensor::Element;

/// A large card with matrices of this side.
fn card(side: usize) -> Context {
    let (runtime, _) = Counter::runtime(Processor::DiscreteGpu);
    let mut capabilities = runtime.capabilities().clone();
    capabilities.vendor = Vendor::Nvidia;
    capabilities.limits.workgroup_bytes = 64 << 10;
    (capabilities.subgroup_sizes, capabilities.matrix_sides) = (Some(32..=32), vec![side]);
    Context::new(Runtime::new(runtime.device, capabilities))
}

fn plan(context: &Context, family: &str, problem: &Sample) -> Plan {
    let inputs = problem.arrays.layouts().unwrap();
    let outputs = Outputs::new(*inputs.required(Input::Q));
    Plan::new(&context.for_family(family), &problem.attention, &inputs, &outputs, Reuse::Never)
        .unwrap()
}

#[test]
fn every_candidate_is_compiled_when_chosen_and_only_up_to_its_head_size() {
    let many_rows = || [Sample::causal(Element::F16), Sample::sparse()];
    for (side, family, [at_64, at_128]) in [
        (16, "portable", many_rows()),
        (16, "software", many_rows()),
        (16, "decoding", [Sample::cached(), Sample::cached_window()]),
        (16, "matrix", many_rows()),
        (8, "matrix", many_rows()),
    ] {
        let context = card(side);
        let [candidates, larger] =
            [64, 128].map(|size| context.configurations(family, size).unwrap());
        assert_eq!(plan(&context, family, &at_64).configuration(), Some(candidates[0]));
        for name in candidates {
            let chosen = context.with_profile(&context.profile().with(family, 64, name)).unwrap();
            let planned = plan(&chosen, family, &at_64);
            assert_eq!((planned.families(), planned.configuration()), (vec![family], Some(name)));
            assert_eq!(plan(&chosen, family, &at_128).configuration(), Some(larger[0]));
        }
    }
}

#[test]
fn a_choice_that_the_device_cannot_run_is_accepted_and_left_unused() {
    let plain = Context::new(Counter::runtime(Processor::DiscreteGpu).0);
    assert!(plain.configurations("matrix", 64).unwrap().is_empty());
    for side in [8, 16] {
        for name in card(side).configurations("matrix", 64).unwrap() {
            let chosen = plain.with_profile(&plain.profile().with("matrix", 64, name)).unwrap();
            let problem = Sample::causal(Element::F16);
            assert_eq!(plan(&chosen, "portable", &problem).families(), ["portable"]);
        }
    }
}

#[test]
fn matrices_that_are_turned_off_serve_only_their_own_tiling() {
    let problem = Sample::causal(Element::F16);
    let inputs = problem.arrays.layouts().unwrap();
    let outputs = Outputs::new(*inputs.required(Input::Q));
    for (allows_matrices, tiling, family) in [
        (true, Tiling::Auto, "matrix"),
        (false, Tiling::Auto, "portable"),
        (false, Tiling::Matrix, "matrix"),
    ] {
        let mut context = card(16);
        (context.allows_matrices, context.tiling) = (allows_matrices, tiling);
        let plan = Plan::new(&context, &problem.attention, &inputs, &outputs, Reuse::Never);
        assert_eq!(plan.unwrap().families(), [family]);
    }
}

#[test]
fn matrices_that_are_turned_off_are_neither_checked_nor_tuned() {
    let mut context = card(16);
    context.allows_matrices = false;
    assert!(context.configurations("matrix", 64).unwrap().is_empty());
    let verdicts = block_on(context.check(|_| ()));
    assert!(!verdicts.is_empty() && verdicts.iter().all(|verdict| verdict.kernel != "matrix"));
    let shaders = context.runtime.shaders();
    assert!(!shaders.is_empty() && shaders.iter().all(|(_, source)| !source.contains("coop_mat")));
}

#[test]
fn a_device_that_computes_nothing_fails_every_check_even_if_trusted() {
    let mut reported = Vec::new();
    let verdicts = block_on(card(16).check(|verdict| reported.push(verdict.clone())));
    assert_eq!(reported, verdicts);
    assert!(verdicts.iter().all(|verdict| verdict.fault.is_some()), "{verdicts:?}");
    let matrix = verdicts.iter().find(|verdict| verdict.kernel == "matrix").unwrap();
    assert!(matrix.fault.as_ref().unwrap().contains("cooperative matrices gave wrong results"));
}

#[test]
fn nan_and_errors_past_the_tolerance_are_faults() {
    for (found, element, is_right) in [
        (4.0001, Element::F32, true),
        (4.001, Element::F32, false),
        (4.001, Element::F16, true),
        (4.01, Element::F16, false),
        (f32::NAN, Element::F16, false),
    ] {
        let problem = String::new();
        let mut verdict =
            Verdict { kernel: "", configuration: None, problem, error: None, fault: None };
        verdict.judge("first", [(&found, &4.0), (&0.0, &0.0)].into_iter(), tolerance(element));
        // A right result does not hide an earlier wrong one.
        verdict.judge("second", [(&1.0, &1.0)].into_iter(), tolerance(element));
        assert!(verdict.error > Some(0.0));
        assert_eq!(verdict.fault.is_none(), is_right, "{found} in {element}");
    }
}
