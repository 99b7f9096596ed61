//! The tree shows the design that `docs/architecture.md` describes.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Each may use only those before it.
const MODULES: [&str; 16] = [
    "error",
    "tensor",
    "spec",
    "runtime",
    "schedule",
    "call",
    "terms",
    "reference",
    "case",
    "kernels",
    "ops",
    "layer",
    "survey",
    "handles",
    "web",
    "runner",
];

/// The files under a folder of the repository, without tests, with their text.
fn sources(folder: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = root.join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match fs::read_to_string(&path) {
        Ok(text) => vec![(path.strip_prefix(root).unwrap().into(), text)],
        Err(_) => sources(path),
    };
    paths
        .filter(|path| !path.ends_with("tests.rs") && !path.ends_with("bin"))
        .flat_map(read)
        .collect()
}

fn code(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.trim_start().starts_with("//"))
}

/// The modules that a file's code names after `crate::`.
fn used_modules(text: &str) -> Vec<&str> {
    let paths = code(text).flat_map(|line| line.split("crate::").skip(1));
    let firsts = paths.flat_map(|path| match path.strip_prefix('{') {
        Some(list) => list.split([',', '}', ';', ' ']).filter(|name| !name.is_empty()).collect(),
        None => Vec::from_iter(path.split([':', ';', ')']).next()),
    });
    firsts.collect()
}

#[test]
fn imports_run_one_way() {
    for (rank, module) in MODULES.iter().enumerate().skip(1) {
        for (path, text) in sources(format!("src/{module}")) {
            for used in used_modules(&text) {
                assert!(MODULES[..=rank].contains(&used), "{} uses crate::{used}", path.display());
            }
        }
    }
}

#[test]
fn the_reference_uses_only_descriptions() {
    for (path, text) in sources("src/reference") {
        assert!(
            used_modules(&text).iter().all(|used| MODULES[..3].contains(used)),
            "{}",
            path.display()
        );
    }
}

#[test]
fn only_the_runner_names_wgpu() {
    for module in &MODULES[1..MODULES.len() - 1] {
        for (path, text) in sources(format!("src/{module}")) {
            assert!(code(&text).all(|line| !line.contains("wgpu")), "{}", path.display());
        }
    }
}

#[test]
fn each_scheme_has_few_homes_and_none_among_the_kernels() {
    let homes =
        ["src/spec", "src/terms", "src/reference", "src/case", "src/survey", "shaders/terms"];
    let all = [sources("src"), sources("shaders")].concat();
    // A grid is also a pattern's, and a dispatch's.
    let grid_tables = ["gridtable", "grid_table", "scheme::grid", "position::grid"];
    for scheme in [&["t5"][..], &["alibi"], &["shaw"], &["xl"], &["deberta"], &grid_tables] {
        let names_it = |text: &str| {
            let text = text.to_lowercase();
            let mut places = scheme.iter().flat_map(|name| text.match_indices(name));
            places.any(|(at, _)| !text[..at].ends_with(char::is_alphanumeric))
        };
        let files: Vec<_> =
            all.iter().filter(|(_, text)| names_it(text)).map(|(path, _)| path).collect();
        let are_at_home = files.iter().all(|path| homes.iter().any(|home| path.starts_with(home)));
        assert!((1..=9).contains(&files.len()) && are_at_home, "{scheme:?} is named in {files:?}");
    }
}

/// The files that name one of some words in their code.
fn naming(folder: &str, words: &[&str]) -> Vec<PathBuf> {
    let names_one =
        |text: &str| code(text).any(|line| words.iter().any(|word| line.contains(word)));
    sources(folder).into_iter().filter(|(_, text)| names_one(text)).map(|(path, _)| path).collect()
}

#[test]
fn terms_and_kernels_do_not_know_how_keys_are_stored() {
    let words = ["PageTable", "page_size", "Scales", "_scales", "is_scaled", "ledger"];
    for folder in
        ["src/terms", "src/kernels", "shaders/terms", "shaders/kernels", "shaders/backward"]
    {
        let mut files = naming(folder, &words);
        // It reads a call's sizes from its tensors.
        files.retain(|path| !path.ends_with("terms/check.rs"));
        assert!(files.is_empty(), "{files:?}");
    }
}

#[test]
fn the_runner_defines_no_handle() {
    let files = naming("src/runner", &["pub struct", "pub trait"]);
    assert!(files.is_empty(), "{files:?}");
}

/// A handle has the name of what it holds, and the reference shares nothing with the rest.
#[test]
fn no_two_types_have_one_name() {
    let mut homes = HashMap::new();
    let modules =
        MODULES[1..].iter().filter(|own| !["reference", "handles", "runner"].contains(own));
    for (path, text) in modules.flat_map(|module| sources(format!("src/{module}"))) {
        for line in code(&text).filter(|line| !line.starts_with(' ')) {
            let words = line.split(|letter: char| !letter.is_alphanumeric());
            let mut rest =
                words.skip_while(|word| !["struct", "enum", "trait", "type"].contains(word));
            // Each family of kernels has a table of its own.
            let Some(name) = rest.nth(1).filter(|&name| name != "Configuration") else { continue };
            let other = homes.insert(name.to_owned(), path.clone());
            assert_eq!(other, None, "{name} is in {} too", path.display());
        }
    }
    assert!(homes.len() > 100);
}
