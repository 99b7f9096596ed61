//! Every vector in `models/`, `edges/`, `faults/`, `schemes/`, `serving/`, `custom/`, `gradients/`,
//! `packed/` and `selected/`, on every kernel.
//!
//! `WGPU_ATTENTION_CASES=t5,half` keeps the files whose names start with one of those prefixes.

use pollster::block_on;
use wgpu_attention::case::{Case, Difference};
use wgpu_attention::ndarray::{Array3, ArrayD, Zip};
use wgpu_attention::{Engine, Gradients, Kernel, Result, Tiling, reference};

use crate::files;
use crate::support::{full_engine, portable_engine};

const FORWARD: &[&str] = &["models", "edges", "faults", "schemes", "serving", "packed", "selected"];
/// The reference cannot run their WGSL.
const CUSTOM: &[&str] = &["custom"];
const BACKWARD: &[&str] = &["gradients", "packed", "selected"];

fn chosen_cases(folders: &[&str]) -> Vec<(String, Case)> {
    let mut paths: Vec<_> = [FORWARD, CUSTOM, BACKWARD]
        .concat()
        .iter()
        .flat_map(|folder| files::vectors().join(folder).read_dir().unwrap())
        .map(|entry| entry.unwrap().path())
        .map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), path))
        .collect();
    paths.sort();
    paths.dedup();
    let prefixes = std::env::var("WGPU_ATTENTION_CASES").unwrap_or_default();
    let prefixes: Vec<_> = prefixes.split(',').map(str::trim).collect();
    for prefix in &prefixes {
        let is_used = paths.iter().any(|(name, _)| name.starts_with(prefix));
        assert!(is_used, "no vector's name starts with {prefix:?}");
    }
    paths.retain(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)));
    paths.retain(|(_, path)| folders.iter().any(|folder| path.parent().unwrap().ends_with(folder)));
    let read = |path| Case::from_bytes(&std::fs::read(path).unwrap()).unwrap();
    paths.into_iter().map(|(name, path)| (name, read(path))).collect()
}

/// For the reference. It must refuse the others.
fn without_wgsl(folders: &[&str]) -> Vec<(String, Case)> {
    let (custom, others): (Vec<_>, _) =
        chosen_cases(folders).into_iter().partition(|(name, _)| name.starts_with("custom_"));
    for (_, case) in custom {
        let error = reference::attend(case.attention(), case.arrays()).unwrap_err();
        assert!(error.to_string().contains("the reference cannot run WGSL"), "{error}");
    }
    others
}

/// Runs all the cases before it fails, so that one run shows every fault.
fn check_all(
    cases: Vec<(String, Case)>,
    differences: impl Fn(&Case) -> Result<Vec<(&'static str, Difference)>>,
) {
    let mut failures = Vec::new();
    for (name, case) in cases {
        match differences(&case) {
            Ok(differences) => failures.extend(
                differences
                    .iter()
                    .filter(|(_, difference)| !difference.matches())
                    .map(|(what, difference)| format!("{name}, {what}: {difference}")),
            ),
            Err(error) => failures.push(format!("{name}: {error}")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The files hold only the output, so the reference speaks for `lse` and the weights.
fn check_engine(engine: &Engine, with_weights: bool) {
    check_all(chosen_cases(FORWARD), |case| {
        let (attention, arrays) = (case.attention(), case.arrays());
        let found = if with_weights {
            block_on(engine.attend_with_weights(attention, arrays))?
        } else {
            engine.attend_blocking(attention, arrays)?
        };
        let expected = reference::attend_with_weights(attention, arrays)?;
        let mut differences = vec![
            ("output", case.difference(found.output.view()).unwrap()),
            ("lse", lse_difference(&found.lse, &expected.lse, case.tolerance())),
        ];
        if with_weights {
            let (found, expected) = (found.weights.unwrap(), expected.weights.unwrap());
            let difference = Difference::between(found.view(), expected.view(), case.tolerance());
            differences.push(("weights", difference));
        }
        Ok(differences)
    });
    check_all(chosen_cases(CUSTOM), |case| {
        let output = engine.attend_blocking(case.attention(), case.arrays())?.output;
        Ok(vec![("output", case.difference(output.view()).unwrap())])
    });
}

/// Any value at or below -1e30 stands for an empty row, and must not widen the tolerance.
fn lse_difference(found: &Array3<f32>, expected: &Array3<f64>, tolerance: f64) -> Difference {
    let (mut found, mut expected) = (found.clone(), expected.clone());
    Zip::from(&mut found).and(&mut expected).for_each(|found, expected| {
        if *expected <= -1e30 {
            (*found, *expected) = (if *found <= -1e30 { 0.0 } else { f32::NAN }, 0.0);
        }
    });
    Difference::between(found.view(), expected.view(), tolerance)
}

/// The files expect every gradient that their inputs have.
fn check_gradients<F: Copy + Into<f64>>(
    cases: Vec<(String, Case)>,
    compute: impl Fn(&Case) -> Result<Gradients<ArrayD<F>>>,
) {
    // One of those on selected keys is a decoding step.
    let cases = cases.into_iter().filter(|(name, _)| name != "paged_decode").collect();
    check_all(cases, |case| {
        let found = compute(case)?;
        let differences = case.arrays().differentiable().into_iter().map(|input| {
            let difference = case.gradient_difference(input, found.get(input).unwrap().view());
            (input.name(), difference.unwrap())
        });
        Ok(differences.collect())
    });
}

fn check_engine_gradients(engine: &Engine) {
    check_gradients(chosen_cases(BACKWARD), |case| {
        let (arrays, given) = (case.arrays(), case.output_gradients().unwrap());
        engine.gradients_blocking(case.attention(), arrays, given, &arrays.differentiable())
    });
}

#[test]
fn fused_kernel_matches_in_the_cpu_tiling() {
    let engine = full_engine();
    check_engine(&engine.with_kernel(Kernel::Fused).with_tiling(Tiling::Cpu), false);
}

#[test]
fn fused_kernel_matches_in_the_gpu_tiling_on_a_portable_device() {
    let engine = portable_engine();
    check_engine(&engine.with_kernel(Kernel::Fused).with_tiling(Tiling::Gpu), false);
}

#[test]
fn gradients_match_in_the_cpu_tiling() {
    check_engine_gradients(&full_engine().with_tiling(Tiling::Cpu));
}

#[test]
fn gradients_match_in_the_gpu_tiling_on_a_portable_device() {
    check_engine_gradients(&portable_engine().with_tiling(Tiling::Gpu));
}

#[test]
fn staged_kernel_matches() {
    check_engine(&full_engine().with_kernel(Kernel::Staged), true);
}

#[test]
fn reference_matches() {
    check_all(without_wgsl(&[FORWARD, BACKWARD].concat()), |case| {
        let attended = reference::attend(case.attention(), case.arrays())?;
        Ok(vec![("output", case.difference(attended.output.view()).unwrap())])
    });
}

#[test]
fn reference_gradients_match() {
    check_gradients(without_wgsl(BACKWARD), |case| {
        let (arrays, given) = (case.arrays(), case.output_gradients().unwrap());
        reference::gradients(case.attention(), arrays, given, &arrays.differentiable())
    });
}
