//! Lists the templates in `shaders/`, so that a new one needs no entry anywhere.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=shaders");
    let [package, out] = ["CARGO_MANIFEST_DIR", "OUT_DIR"]
        .map(|variable| PathBuf::from(env::var_os(variable).expect("cargo sets it")));
    let mut entries = Vec::new();
    list(&package.join("shaders"), "", &mut entries)?;
    entries.sort();
    fs::write(out.join("templates.rs"), format!("&{entries:?}"))
}

fn list(folder: &Path, prefix: &str, entries: &mut Vec<(String, String)>) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.path().is_dir() {
            list(&entry.path(), &format!("{name}/"), entries)?;
        } else if name.ends_with(".wgsl") {
            entries.push((name, for_target(fs::read_to_string(entry.path())?)));
        }
    }
    Ok(())
}

/// Comments are a third of the templates, which a page would download.
fn for_target(template: String) -> String {
    if env::var("CARGO_CFG_TARGET_FAMILY").is_ok_and(|family| family != "wasm") {
        return template;
    }
    let is_comment = |line: &str| {
        line.starts_with("//")
            || (line.starts_with("{# ") && line.find("#}") == Some(line.len() - 2))
    };
    let code = template.lines().filter(|line| !is_comment(line.trim()));
    code.flat_map(|line| [line, "\n"]).collect()
}
