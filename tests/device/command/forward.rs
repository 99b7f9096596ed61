//! Drives the `wgpu-attention` command as a user would.

use std::process::Command;

use safetensors::Dtype;
use serde_json::{Value, json};
use wgpu_attention::wgpu::naga;

use super::{Folder, assert_fails, command, finish, without_adapter};
use crate::files::File;

#[track_caller]
fn report(command: &mut Command, status: i32) -> Value {
    serde_json::from_str(&finish(command.arg("--json"), status).0).unwrap()
}

#[test]
fn every_kernel_reports_and_saves_all_three_results() {
    let case = File::vector("edges/dilated");
    let folder = Folder::with_case(&case);
    for (flag, kernel) in
        [("auto", "staged"), ("fused", "fused"), ("staged", "staged"), ("reference", "reference")]
    {
        let arguments = format!("run case --kernel {flag} --weights --out out --repeat 2");
        let report = report(&mut folder.command(&arguments), 0);
        assert_eq!([&report["kernel"], &report["pairs"]], [&json!(kernel), &json!(62)]);
        assert!(report["adapter"].is_string() && report["scratch_bytes"].is_u64());
        let number = |name: &str| report[name].as_f64().unwrap();
        assert!(number("error") < 5e-5 && number("first_ms") > 0.0);
        assert!(0.0 < number("min_ms") && number("min_ms") <= number("median_ms"));

        let out = folder.open("out");
        assert_eq!([out.shape("lse"), out.shape("weights")], [&[1, 1, 16][..], &[1, 1, 16, 16]]);
        assert_eq!(out.values("weights").iter().filter(|&&weight| weight > 0.0).count(), 62);
        assert_eq!(out.shape("output"), case.shape("expected"));
        let mut pairs = out.values("output").into_iter().zip(case.values("expected"));
        assert!(pairs.all(|(found, wanted)| (found - wanted).abs() < 5e-5), "{kernel}");
    }
}

#[test]
fn the_output_has_the_type_of_q_and_all_its_axes() {
    for (q, output) in
        [(Dtype::BF16, Dtype::BF16), (Dtype::F16, Dtype::F16), (Dtype::F64, Dtype::F32)]
    {
        let folder = Folder::with_case(&File::plain(3, 5).retyped("q", q));
        let report = report(&mut folder.command("run case --out out"), 0);
        assert_eq!([&report["kernel"], &report["error"]], [&json!("fused"), &Value::Null]);
        assert_eq!(report["min_ms"], report["first_ms"]);
        let out = folder.open("out");
        assert_eq!([out.tensors["output"].0, out.tensors["lse"].0], [output, Dtype::F32]);
        assert_eq!((out.shape("output"), out.tensors.len()), (&[1, 1, 3, 5][..], 2));
        assert!(out.values("output").iter().all(|value| (value - 1.0).abs() < 1e-6));
    }
}

#[test]
fn no_keys_give_zeros_and_no_queries_an_empty_result() {
    let emptied = |file: File, name| file.with(name, Dtype::F32, &[0, 2], &[]);
    let folder = Folder::with_case(&emptied(emptied(File::plain(3, 2), "k"), "v"));
    folder.write("no-rows", emptied(File::plain(3, 2), "q").bytes());
    for kernel in ["fused", "staged", "reference"] {
        finish(&mut folder.command(&format!("run case --kernel {kernel} --out out")), 0);
        assert_eq!(folder.open("out").values("output"), [0.0; 6]);
        assert!(folder.open("out").values("lse").iter().all(|&lse| lse <= -1e30));
        finish(&mut folder.command(&format!("run no-rows --kernel {kernel} --out out")), 0);
        assert_eq!(folder.open("out").shape("output"), [1, 1, 0, 2]);
    }
}

#[test]
fn saved_shaders_compile_alone_and_follow_the_tiling() {
    let folder = Folder::with_case(&File::vector("edges/dense_odd_sizes"));
    let sources = ["gpu", "cpu"].map(|tiling| {
        let arguments = format!("run case --portable --tiling {tiling} --shaders new/{tiling}");
        finish(&mut folder.command(&arguments), 0);
        let entries = folder.0.path().join("new").join(tiling).read_dir().unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        assert!(paths.iter().all(|path| path.extension().unwrap() == "wgsl"));
        paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect::<Vec<_>>()
    });
    assert_ne!(sources[0], sources[1]);
    for source in sources.concat() {
        let module = naga::front::wgsl::parse_str(&source).unwrap();
        assert!(!module.entry_points.is_empty());
    }
}

#[test]
fn tiles_names_the_kernels_that_ran() {
    let folder = Folder::with_case(&File::plain(40, 2));
    folder.write("few-rows", File::plain(4, 2).bytes());
    for (arguments, tiles) in [
        ("case --tiling cpu", json!(["software"])),
        ("case --tiling gpu", json!(["portable"])),
        ("few-rows --tiling gpu", json!(["decoding"])),
        ("case --kernel staged", json!(["staged"])),
        ("case --kernel reference", json!([])),
    ] {
        assert_eq!(report(&mut folder.command(&format!("run {arguments}")), 0)["tiles"], tiles);
    }
}

#[test]
fn the_matrix_tiling_needs_a_device_with_matrices() {
    let folder = Folder::with_case(&File::plain(40, 2));
    // No adapter has them with --portable.
    for arguments in ["run case", "compare --lengths 32"] {
        let mut command = folder.command(&format!("{arguments} --tiling matrix --portable"));
        assert_fails(&mut command, 2, "cooperative matrices");
    }
}

#[test]
fn a_trusted_device_is_still_compared_with_expected() {
    for (expected, status) in [(1.0, 0), (1.5, 1)] {
        let case = File::plain(4, 2).with("expected", Dtype::F32, &[4, 2], &[expected]);
        let report =
            report(&mut Folder::with_case(&case).command("run case --trust-device"), status);
        assert_eq!(report["matches"], status == 0);
    }
}

#[test]
fn a_spec_comes_inline_or_from_a_file_with_any_name() {
    let folder = Folder::with_case(&File::plain(4, 2));
    let utf16 = "\u{FEFF}{\"causal\": true}\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    folder.write("réglage 1.json", utf16.collect::<Vec<_>>());
    folder.write("mon cas é.safetensors", folder.read("case"));
    for spec in ["réglage 1.json", r#" {"causal": true}"#] {
        let mut command = folder.command("run --kernel reference");
        command.args(["mon cas é.safetensors", "--spec", spec, "--out", "résultat final"]);
        assert_eq!(report(&mut command, 0)["pairs"], 10);
        assert_eq!(folder.open("résultat final").values("output"), [1.0; 8]);
    }
}

#[test]
fn a_difference_gives_status_1_and_still_saves_the_result() {
    for (expected, error) in [(1.5, 0.5), (f64::NAN, f64::MAX)] {
        let case = File::plain(4, 2).with("expected", Dtype::F32, &[4, 2], &[1.0, expected]);
        let folder = Folder::with_case(&case);
        let report = report(&mut folder.command("run case --kernel reference --out out"), 1);
        assert_eq!([&report["error"], &report["matches"]], [&json!(error), &json!(false)]);
        assert_eq!(folder.open("out").values("output"), [1.0; 8]);
    }
}

#[test]
fn results_that_are_seldom_meant_get_a_warning() {
    let plain = || File::plain(4, 2);
    for (case, flags, warning) in [
        (plain().with("key_mask", Dtype::F32, &[4], &[0.0]), "", "no query sees a key"),
        (plain().with("v", Dtype::F32, &[4, 2], &[f64::NAN]), "", "NaN"),
        (plain(), "--weights", "without --out"),
        (plain().with("key_mask", Dtype::F32, &[4], &[0.0, 1.0]), "", ""),
    ] {
        let arguments = format!("run case --kernel reference {flags}");
        let (_, stderr) = finish(&mut Folder::with_case(&case).command(&arguments), 0);
        assert!(stderr.contains(warning) && stderr.is_empty() == warning.is_empty(), "{stderr}");
    }
}

#[test]
fn bad_input_gives_status_2_and_changes_no_file() {
    let folder = Folder::with_case(&File::plain(4, 2));
    folder.write("out", "precious");
    folder.write("empty", "");
    folder.write("misnamed", File::plain(4, 2).renamed("v", "values").bytes());
    folder.write("long", File::plain(200_000, 1).bytes());
    for (arguments, cause) in [
        ("absent --out out", "cannot read absent"),
        ("empty --out out", "not valid safetensors"),
        ("misnamed --out out", "\"value\""),
        ("long --weights --out out", "past a limit"),
        ("long --kernel staged --out out", "past a limit"),
        ("case --spec {\"casual\":true} --out out", "\"causal\""),
        ("case --spec absent --out out", "cannot read absent"),
        ("case --kernel reference --shaders empty --out out", "cannot create empty"),
        ("case --kernel quick --out out", "quick"),
        ("case --out case", "overwrite"),
        ("case --out absent/out", "cannot write absent/out"),
        ("case --out .", "directory"),
    ] {
        assert_fails(&mut folder.command(&format!("run {arguments}")), 2, cause);
    }
    assert_eq!(
        (folder.read("out"), folder.read("case")),
        (b"precious".into(), File::plain(4, 2).bytes())
    );
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 5);
}

#[cfg(unix)]
#[test]
fn a_link_stays_a_link_and_its_target_keeps_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::with_case(&File::plain(4, 2));
    folder.write("target", "old");
    let [target, link] = ["target", "link"].map(|name| folder.0.path().join(name));
    std::fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
    symlink("target", &link).unwrap();
    finish(&mut folder.command("run case --kernel reference --out link"), 0);
    assert!(link.is_symlink());
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(folder.open("target").values("output"), [1.0; 8]);
}

#[test]
fn without_an_adapter_only_the_reference_runs() {
    let folder = Folder::with_case(&File::plain(4, 2));
    folder.write("out", "precious");
    for arguments in ["run case --out out", "devices", "compare", ""] {
        assert_fails(without_adapter(&mut folder.command(arguments)), 3, "lavapipe");
    }
    assert_eq!(folder.read("out"), b"precious");
    finish(without_adapter(&mut folder.command("run case --kernel reference")), 0);
}

#[test]
fn closed_streams_do_not_change_the_outcome() {
    let folder = Folder::with_case(&File::plain(4, 2));
    for (arguments, status) in [("run case --kernel reference", 0), ("run absent", 2)] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = folder.command(arguments);
        command.stdout(closed.try_clone().unwrap()).stderr(closed);
        assert_eq!(command.status().unwrap().code(), Some(status));
    }
}

#[test]
fn devices_marks_the_adapter_that_run_uses() {
    let folder = Folder::with_case(&File::plain(4, 2));
    let used = report(&mut folder.command("run case"), 0)["adapter"].clone();
    let listed = report(&mut command("devices"), 0);
    let chosen = listed.as_array().unwrap().iter().find(|adapter| adapter["chosen"] == true);
    assert_eq!(chosen.unwrap()["name"], used);
    assert!(finish(&mut command("devices"), 0).0.contains(used.as_str().unwrap()));
    let mut misnamed = folder.command("run case");
    assert_fails(misnamed.env("WGPU_ADAPTER_NAME", "no such adapter"), 3, "no such adapter");
}

#[test]
fn compare_checks_and_measures_every_method() {
    let arguments = "compare --lengths 32,256 --heads 2 --window 2 --repeat 1";
    let report = report(&mut command(arguments), 0);
    let rows = report["rows"].as_array().unwrap();
    let column = |name: &str| rows.iter().map(|row| row[name].clone()).collect::<Value>();
    assert_eq!(column("method"), json!(["staged", "fused", "sparse", "staged", "fused", "sparse"]));
    assert_eq!(column("pairs"), json!([2048, 2048, 2 * 358, 131_072, 131_072, 2 * 3046]));
    assert_eq!(column("checked_rows"), column("tokens"));
    assert!(report["peak_gflops"].as_f64().unwrap() > 0.0);
    for row in rows {
        let number = |name: &str| row[name].as_f64().unwrap();
        assert!(0.0 < number("error") && number("error") < 5e-5, "{row}");
        let operations = number("gflops") * number("time_ms") * 1e6;
        assert!((operations / number("pairs") - 64.0).abs() < 1e-6, "{row}");
        assert!(number("memory_bytes") >= number("tokens") * 4.0 * 2.0 * 16.0 * 4.0, "{row}");
    }
    let has_scores = |row: &Value| row["scratch_bytes"].as_u64().unwrap() >= 131_072 * 4;
    assert!(has_scores(&rows[3]) && !has_scores(&rows[4]));
}

#[test]
fn compare_skips_staged_past_its_limit_and_samples_long_inputs() {
    let arguments = "--lengths 20000 --methods staged,sparse --heads 1 --repeat 1";
    let (table, progress) = finish(&mut command(arguments), 0);
    assert!(table.contains("staged at 20000 tokens was skipped") && table.contains("sample"));
    assert!(progress.contains("20000 tokens, sparse"), "{progress}");
}

#[test]
fn compare_prints_csv_for_a_described_pattern() {
    let mut command =
        command("compare --csv --lengths 32 --methods sparse --element f16 --pattern");
    let (csv, _) = finish(command.arg(r#"[{"type": "global", "tokens": [0]}]"#), 0);
    let [titles, row] = csv.lines().collect::<Vec<_>>()[..] else { panic!("{csv}") };
    assert!(titles.starts_with("tokens,method,pairs,") && row.starts_with("32,sparse,252,"));
}

#[test]
fn compare_refuses_bad_flags_before_it_measures() {
    for (arguments, cause) in [
        ("--lengths 0", "--lengths"),
        ("--lengths 64,1", "--global"),
        ("--dilation 0", "dilation"),
        ("--key-heads 3", "divides"),
        ("--head-size 5000", "head size"),
        ("--pattern [{}]", "type"),
        ("--lengths 500000000 --heads 1000", "past a limit"),
    ] {
        assert_fails(&mut command(&format!("compare {arguments}")), 2, cause);
    }
}

#[test]
fn a_skipped_row_of_csv_has_every_column() {
    let arguments = "compare --csv --lengths 20000 --methods staged --heads 1";
    let (text, _) = finish(&mut command(arguments), 0);
    let mut csv = csv::Reader::from_reader(text.as_bytes());
    let rows: Vec<_> = csv.records().map(Result::unwrap).collect();
    let cells: Vec<_> = rows.iter().flatten().collect();
    assert_eq!(cells[..13], ["20000", "staged", "", "", "", "", "", "", "", "", "", "", ""]);
    assert!(cells.len() == 14 && !cells[13].is_empty(), "{text}");
}

/// Files that the caller has opened, as a shell's redirections do.
#[cfg(target_os = "linux")]
mod open_files {
    use std::os::unix::fs::symlink;

    use super::*;

    const RUN: &str = "run case --kernel reference --out";
    const EARLIER: &[u8] = b"earlier\n";

    /// A folder whose case gives both a report and a warning, and what `--out` saves for it.
    fn folder_and_result() -> (Folder, Vec<u8>) {
        let hidden = File::plain(4, 2).with("key_mask", Dtype::F32, &[4], &[0.0]);
        let folder = Folder::with_case(&hidden);
        finish(&mut folder.command(&format!("{RUN} plain")), 0);
        for (target, link) in [("/dev/stdout", "link"), ("link", "link.svg"), ("/dev/fd", "fds")] {
            symlink(target, folder.0.path().join(link)).unwrap();
        }
        let result = folder.read("plain");
        (folder, result)
    }

    /// Runs the command through a shell, with `EARLIER` in the file `log`.
    fn in_shell(folder: &Folder, arguments: &str) -> Command {
        folder.write("log", EARLIER);
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("\"$0\" {arguments}"), env!("CARGO_BIN_EXE_wgpu-attention")]);
        shell.current_dir(folder.0.path());
        shell
    }

    #[test]
    fn they_keep_what_they_held_and_get_the_result_alone() {
        let (folder, result) = folder_and_result();
        for (path, descriptor) in [
            ("/dev/stdout", 1),
            ("/dev/stderr", 2),
            ("/dev/fd/1", 1),
            ("/dev/fd/3", 3),
            ("/proc/self/fd/2", 2),
            ("/proc/self/fd/3", 3),
            ("/proc/thread-self/fd/3", 3),
            ("link.svg", 1),
            ("fds/3", 3),
            ("log", 1),
        ] {
            for (redirection, kept) in [(">>", EARLIER), ("<>", EARLIER), (">", &[])] {
                let arguments = format!("{RUN} {path} {descriptor}{redirection} log");
                let (stdout, stderr) = finish(&mut in_shell(&folder, &arguments), 0);
                assert_eq!(folder.read("log"), [kept, &result].concat(), "{arguments}");
                let text = stdout + &stderr;
                assert!(text.contains("first run") && text.contains("warning"), "{arguments}");
            }
        }
    }

    #[test]
    fn a_pipe_gets_the_result_alone() {
        let (folder, result) = folder_and_result();
        let output = folder.command(&format!("{RUN} /dev/stdout --json")).output().unwrap();
        assert!(output.status.success() && output.stdout == result);
        assert!(output.stderr.starts_with(b"{\"adapter\""));
        let output = folder.command(&format!("{RUN} /dev/stderr")).output().unwrap();
        assert!(output.status.success() && output.stderr == result);
    }

    #[test]
    fn one_file_for_both_streams_gets_report_result_and_warning_in_turn() {
        let (folder, result) = folder_and_result();
        for redirections in [">> log 2>&1", "> log 2>&1", "> log 2> log", "2>&1 | cat > log"] {
            let arguments = format!("{RUN} /dev/stderr {redirections}; echo later >> log");
            finish(&mut in_shell(&folder, &arguments), 0);
            let log = folder.read("log");
            let start = log.windows(result.len()).position(|part| part == result).unwrap();
            let [before, after] =
                [&log[..start], &log[start + result.len()..]].map(String::from_utf8_lossy);
            let first = if redirections.starts_with(">>") { "earlier\nadapter" } else { "adapter" };
            assert!(before.starts_with(first) && before.ends_with("not in the file\n"), "{before}");
            assert!(after.starts_with("warning") && after.ends_with("bias\nlater\n"), "{after}");
        }
    }

    #[test]
    fn pictures_and_shaders_are_added_to_them_too() {
        let (folder, _) = folder_and_result();
        finish(&mut folder.command("run case --shaders shaders"), 0);
        let shader = folder.0.path().join("shaders").read_dir().unwrap().next().unwrap().unwrap();
        let source = std::fs::read(shader.path()).unwrap();
        std::fs::remove_file(shader.path()).unwrap();
        symlink("/dev/stdout", shader.path()).unwrap();
        finish(&mut in_shell(&folder, "run case --shaders shaders >> log"), 0);
        assert_eq!(folder.read("log"), [EARLIER, &source].concat());

        for arguments in ["plot buckets --out", "compare --lengths 32 --methods sparse --plot"] {
            finish(&mut in_shell(&folder, &format!("{arguments} link.svg >> log")), 0);
            let log = folder.read("log");
            let svg = str::from_utf8(log.strip_prefix(EARLIER).unwrap()).unwrap();
            roxmltree::Document::parse(svg).unwrap();
        }
    }

    #[test]
    fn what_cannot_be_written_is_refused_and_left_alone() {
        let (folder, _) = folder_and_result();
        let case = folder.read("case");
        symlink("loop", folder.0.path().join("loop")).unwrap();
        for (arguments, cause) in [
            ("/dev/stdin < log", "permission denied"),
            ("/dev/fd/9 9>&-", "cannot write /dev/fd/9"),
            ("/dev/stdout >> case", "overwrite"),
            ("/dev/stderr --spec absent", "cannot read absent"),
            ("loop", "symbolic links"),
        ] {
            assert_fails(&mut in_shell(&folder, &format!("{RUN} {arguments}")), 2, cause);
            assert!(folder.read("log") == EARLIER && folder.read("case") == case, "{arguments}");
        }
    }

    #[test]
    fn a_discarded_report_stays_discarded() {
        let folder = Folder::with_case(&File::plain(4, 2));
        let (_, stderr) =
            finish(&mut in_shell(&folder, &format!("{RUN} /dev/null > /dev/null")), 0);
        assert_eq!(stderr, "");
    }
}

#[test]
fn too_many_random_keys_are_refused() {
    let pattern = r#"{"pattern": [{"type": "random", "count": 60000, "seed": 1}]}"#;
    let folder = Folder::with_case(&File::plain(65_536, 1).described(pattern));
    let output = folder.command("run case").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("random keys or blocks in a call"));
}
