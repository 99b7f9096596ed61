//! `check`, `tune` and profiles, through the command and the library.

use serde_json::{Value, json};
use wgpu_attention::{Error, Profile};

use super::{Folder, assert_fails, command, finish, without_adapter};
use crate::files::File;
use crate::support::full_engine;

/// Users keep files like this one, so every release must read it.
const VERSION_1: &str = r#"{
  "version": 1,
  "adapter": "Some Card (vulkan)",
  "choices": [
    {
      "family": "portable",
      "most_head_size": 64,
      "configuration": "some tile"
    }
  ]
}
"#;

#[test]
fn version_1_is_read_and_written_as_it_always_was() {
    let profile = Profile::from_json(VERSION_1.as_bytes()).unwrap();
    assert_eq!(profile.to_json(), VERSION_1);
    let changed = profile.with("portable", 64, "another");
    assert_eq!(changed.to_json(), VERSION_1.replace("some tile", "another"));
}

#[test]
fn a_profile_loads_as_editors_save_it() {
    let marked = format!("\u{FEFF}{}", VERSION_1.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    for file in [marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(Profile::from_json(&file).unwrap().to_json(), VERSION_1);
    }
}

#[test]
fn a_profile_that_is_cut_off_anywhere_is_a_format_error() {
    for length in 0..VERSION_1.trim_end().len() {
        let outcome = Profile::from_json(&VERSION_1.as_bytes()[..length]);
        assert!(matches!(outcome, Err(Error::Format(_))), "{length}: {outcome:?}");
    }
}

#[test]
fn a_profile_that_does_not_fit_gives_status_2_and_its_cause() {
    let engine = full_engine();
    let name = engine.configurations("portable", 64).unwrap()[0];
    let good = engine.profile().with("portable", 64, name).to_json();
    let mut twice: Value = serde_json::from_str(&good).unwrap();
    twice["choices"] = json!([twice["choices"][0], twice["choices"][0]]);
    let folder = Folder::with_case(&File::plain(4, 2));
    for (text, cause) in [
        (VERSION_1.into(), "Some Card"),
        (r#"{"version": 2, "new": []}"#.into(), "version: expected 1"),
        (good.replace(name, "no such tile"), "no such tile"),
        (good.replace("portable", "staged"), "family: expected one of"),
        (good.replace(": 64", ": 0"), "most_head_size"),
        (good.replace("choices", "choice"), "damaged: unknown field `choice`"),
        (twice.to_string(), "two choices"),
        ("\0\0".into(), "damaged"),
    ] {
        folder.write("profile", text);
        assert_fails(&mut folder.command("run case --profile profile"), 2, cause);
    }
    for arguments in ["run case", "compare", "check"] {
        let mut command = folder.command(&format!("{arguments} --profile profile"));
        assert_fails(without_adapter(&mut command), 2, "damaged");
    }
    assert_fails(&mut folder.command("run case --profile absent"), 2, "cannot read absent");
    folder.write("profile", &good);
    assert_fails(&mut folder.command("run case --profile profile --out profile"), 2, "overwrite");
}

#[test]
fn a_profile_changes_the_shader_and_not_the_answer() {
    let engine = full_engine();
    let names = engine.configurations("portable", 64).unwrap();
    let folder = Folder::with_case(&File::vector("edges/dilated"));
    let sources = [names[0], names[names.len() - 1]].map(|name| {
        folder.write("profile", engine.profile().with("portable", 64, name).to_json());
        finish(&mut folder.command("run case --tiling gpu --profile profile --shaders shaders"), 0);
        let files = folder.0.path().join("shaders").read_dir().unwrap();
        let mut paths = files.map(|file| file.unwrap().path());
        std::fs::read(paths.find(|path| path.to_str().unwrap().ends_with("portable.wgsl")).unwrap())
    });
    assert_ne!(sources[0].as_ref().unwrap(), sources[1].as_ref().unwrap());
}

#[test]
fn tune_saves_a_profile_that_the_library_takes() {
    let folder = Folder::with_case(&File::plain(4, 2));
    let (standings, _) = finish(&mut folder.command("tune --quick --out profile"), 0);
    let saved: Value = serde_json::from_slice(&folder.read("profile")).unwrap();
    for (index, family) in ["portable", "decoding"].into_iter().enumerate() {
        let choice = &saved["choices"][index];
        assert_eq!([&choice["family"], &choice["most_head_size"]], [&json!(family), &json!(64)]);
        let name = choice["configuration"].as_str().unwrap();
        assert!(standings.lines().any(|line| line.contains(name) && line.ends_with("chosen")));
    }
    let profile = Profile::from_json(&folder.read("profile")).unwrap();
    assert_eq!(full_engine().with_profile(&profile).unwrap().profile(), profile);
}

#[test]
#[ignore = "needs cooperative matrices"]
fn the_matrix_kernel_is_tuned_unless_the_switch_leaves_it_out() {
    let folder = Folder::with_case(&File::plain(4, 2));
    for (switch, heading, has_matrices) in
        [("", "yes", true), ("--no-matrices", "left out by --no-matrices", false)]
    {
        let mut tune = folder.command(&format!("tune --quick --out profile {switch}"));
        let (report, _) = finish(&mut tune, 0);
        let line = report.lines().find(|line| line.starts_with("matrices")).unwrap();
        assert!(line.ends_with(heading), "{report}");
        let saved: Value = serde_json::from_slice(&folder.read("profile")).unwrap();
        let choices = saved["choices"].as_array().unwrap();
        assert_eq!(choices.iter().any(|choice| choice["family"] == "matrix"), has_matrices);
    }
}

#[test]
#[ignore = "compiles every kernel at full size. `.ci/run gpu-kit` runs it"]
fn check_finds_every_kernel_right() {
    let report: Value = serde_json::from_str(&finish(&mut command("check --json"), 0).0).unwrap();
    let verdicts = report["verdicts"].as_array().unwrap();
    for kernel in ["software", "portable", "decoding", "staged", "backward", "linear"] {
        assert!(verdicts.iter().any(|verdict| verdict["kernel"] == kernel), "{kernel}");
    }
    let is_right = |row: &Value| row["matches"] == true && row["error"].as_f64().unwrap() > 0.0;
    assert!(report["matches"] == true && verdicts.iter().all(is_right), "{report}");
}

#[test]
fn a_tune_that_cannot_start_changes_no_file() {
    let folder = Folder::with_case(&File::plain(4, 2));
    folder.write("profile", "precious");
    for arguments in ["tune --out profile", "check", "bench --out profile"] {
        for switch in ["", "--no-matrices"] {
            let mut command = folder.command(&format!("{arguments} {switch}"));
            assert_fails(without_adapter(&mut command), 3, "lavapipe");
        }
    }
    assert_eq!(folder.read("profile"), b"precious");
    assert_fails(&mut folder.command("tune --out absent/profile"), 2, "cannot write");
}
