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
    fs::write(out.join("templates.rs"), format!("&[{}]", entries.join(",")))
}

fn list(folder: &Path, prefix: &str, entries: &mut Vec<String>) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.path().is_dir() {
            list(&entry.path(), &format!("{name}/"), entries)?;
        } else if name.ends_with(".wgsl") {
            let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/shaders/\", {name:?})");
            entries.push(format!("({name:?}, include_str!({path}))"));
        }
    }
    Ok(())
}
