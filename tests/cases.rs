//! Every vector in `models/` and `edges/`, on every kernel.
//!
//! `WGPU_ATTENTION_CASES=t5,half` keeps the files whose names start with one of those prefixes.

mod files;

use wgpu_attention::case::{Case, Difference};
use wgpu_attention::{Result, reference};

fn chosen_cases() -> Vec<(String, Case)> {
    let mut paths: Vec<_> = ["models", "edges"]
        .iter()
        .flat_map(|folder| files::vectors().join(folder).read_dir().unwrap())
        .map(|entry| entry.unwrap().path())
        .map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), path))
        .collect();
    paths.sort();
    let prefixes = std::env::var("WGPU_ATTENTION_CASES").unwrap_or_default();
    let prefixes: Vec<_> = prefixes.split(',').map(str::trim).collect();
    for prefix in &prefixes {
        let is_used = paths.iter().any(|(name, _)| name.starts_with(prefix));
        assert!(is_used, "no vector's name starts with {prefix:?}");
    }
    paths.retain(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)));
    let read = |path| Case::from_bytes(&std::fs::read(path).unwrap()).unwrap();
    paths.into_iter().map(|(name, path)| (name, read(path))).collect()
}

/// Runs all the cases before it fails, so that one run shows every fault.
fn check_all(differences: impl Fn(&Case) -> Result<Vec<(&'static str, Difference)>>) {
    let mut failures = Vec::new();
    for (name, case) in chosen_cases() {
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

#[test]
fn reference_matches() {
    check_all(|case| {
        let attended = reference::attend(case.attention(), case.arrays())?;
        Ok(vec![("output", case.difference(attended.output.view()).unwrap())])
    });
}
