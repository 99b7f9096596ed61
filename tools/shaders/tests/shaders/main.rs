//! Every kind of shader must suit the compilers of platforms that the other tests do not run on.

mod calls;
mod catalogue;
mod names;

use std::collections::HashSet;
use std::error::Error;
use std::fs;
use std::path::Path;

use catalogue::{SHADERS, files};
use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};

/// A line that the template engine copies as it is shows that its file and its branch were taken.
#[test]
fn the_catalogue_has_every_plain_line_of_every_template() {
    let generated: HashSet<_> =
        SHADERS.iter().flat_map(|shader| shader.source.lines()).map(str::trim).collect();
    let mut missing = Vec::new();
    for path in files("shaders", "wgsl") {
        let template = fs::read_to_string(&path).unwrap();
        let lines = plain_lines(&template);
        assert!(!lines.is_empty(), "{} has no plain line to know it by", path.display());
        let absent = lines.into_iter().filter(|line| !generated.contains(line));
        missing.extend(absent.map(|line| format!("{}: {line}", path.display())));
    }
    assert!(missing.is_empty(), "add calls to calls.rs that reach:\n{}", missing.join("\n"));
}

/// The lines that hold no tag, and lie in none.
fn plain_lines(template: &str) -> Vec<&str> {
    let mut open_tags = 0;
    let is_plain = |line: &&str| {
        let count = |marks: [&str; 3]| marks.map(|mark| line.matches(mark).count()).iter().sum();
        let (opened, closed): (usize, usize) =
            (count(["{{", "{%", "{#"]), count(["}}", "%}", "#}"]));
        let is_in_tag = open_tags + opened > 0;
        open_tags = (open_tags + opened).saturating_sub(closed);
        !is_in_tag && !line.is_empty()
    };
    template.lines().map(str::trim).filter(is_plain).collect()
}

#[test]
fn every_shader_translates_to_msl_and_hlsl() {
    for shader in &*SHADERS {
        translate(&shader.source).unwrap_or_else(|error| panic!("{}: {error:?}", shader.name));
    }
}

fn translate(wgsl: &str) -> Result<(), Box<dyn Error>> {
    let module = naga::front::wgsl::parse_str(wgsl)?;
    let capabilities = Capabilities::SUBGROUP
        | Capabilities::SHADER_INT64
        | Capabilities::SHADER_FLOAT16
        | Capabilities::COOPERATIVE_MATRIX;
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module)?;

    // Metal has no matrices of side 16, and DirectX none at all.
    let has_matrices = wgsl.contains("coop_mat");
    if wgsl.contains("coop_mat16x16") {
        return Ok(());
    }

    let options =
        msl::Options { lang_version: (2, if has_matrices { 3 } else { 1 }), ..Default::default() };
    let (_, translation) = msl::write_string(&module, &info, &options, &Default::default())?;
    translation.entry_point_names.into_iter().next().ok_or("no entry point in MSL")??;
    if has_matrices {
        return Ok(());
    }

    let (options, pipeline) = Default::default();
    let translation =
        hlsl::Writer::new(String::new(), &options, &pipeline).write(&module, &info, None)?;
    translation.entry_point_names.into_iter().next().ok_or("no entry point in HLSL")??;
    Ok(())
}

/// Also saves those shaders for the browser test to compile.
#[test]
fn devices_without_features_get_shaders_that_need_none() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("shaders");
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir_all(&folder).unwrap();
    for shader in SHADERS.iter().filter(|shader| !shader.name.starts_with("features")) {
        let module = naga::front::wgsl::parse_str(&shader.source).unwrap();
        Validator::new(ValidationFlags::all(), Capabilities::empty())
            .validate(&module)
            .unwrap_or_else(|error| panic!("{}: {error:?}", shader.name));
        fs::write(folder.join(format!("{}.wgsl", shader.name)), &shader.source).unwrap();
    }
}
