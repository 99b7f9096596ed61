//! Gradients and dropout, through the `wgpu-attention` command.

use safetensors::Dtype;
use serde_json::{Value, json};

use super::{Folder, assert_fails, command, finish};
use crate::files::File;

const KERNELS: [&str; 4] = ["auto", "fused --weights", "staged", "reference"];

#[track_caller]
fn report(folder: &Folder, arguments: &str, status: i32) -> Value {
    serde_json::from_str(&finish(folder.command(arguments).arg("--json"), status).0).unwrap()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], what: &str) {
    let allowed = 1e-4 * expected.iter().fold(1.0_f64, |most, value| most.max(value.abs()));
    let is_close = |(found, expected): (&f64, &f64)| (found - expected).abs() <= allowed;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{what}");
}

/// Each value's gradient is all ones.
fn plain(tokens: usize) -> File {
    File::plain(tokens, 2).with("grad_output", Dtype::F32, &[tokens, 2], &[1.0])
}

#[test]
fn every_kernel_reports_and_saves_every_gradient() {
    let case = File::vector("gradients/t5_textbook");
    let folder = Folder::with_case(&case);
    for kernel in KERNELS {
        let report =
            report(&folder, &format!("run case --kernel {kernel} --out out --repeat 1"), 0);
        let (out, gradients) = (folder.open("out"), report["gradients"].as_object().unwrap());
        assert!(gradients.keys().eq(["grad_k", "grad_q", "grad_t5_table", "grad_v"]), "{report}");
        for (name, verdict) in gradients {
            assert!(verdict["matches"] == true && verdict["error"].is_f64(), "{report}");
            let expected = format!("expected_{name}");
            assert_eq!(out.shape(name), case.shape(&expected));
            assert_close(&out.values(name), &case.values(&expected), &format!("{kernel}: {name}"));
        }
    }
}

#[test]
fn a_gradient_has_the_type_and_the_axes_of_its_input() {
    let case = (plain(4).retyped("k", Dtype::F64).retyped("v", Dtype::BF16))
        .with("bias", Dtype::F16, &[4], &[0.0])
        .with("key_mask", Dtype::BOOL, &[4], &[1.0]);
    let folder = Folder::with_case(&case);
    for kernel in ["fused", "reference"] {
        let report = report(&folder, &format!("run case --kernel {kernel} --out out"), 0);
        assert_eq!(report["gradients"]["grad_v"], json!({"error": null, "matches": null}));
        assert_eq!(report["matches"], Value::Null);
        let out = folder.open("out");
        let saved = |name: &str| (out.tensors[name].0, out.shape(name));
        assert_eq!(saved("grad_k"), (Dtype::F32, &[4, 2][..]));
        assert_eq!(saved("grad_v"), (Dtype::BF16, &[4, 2][..]));
        assert_eq!(saved("grad_bias"), (Dtype::F16, &[4][..]));
        assert_eq!((out.values("grad_v"), out.tensors.len()), (vec![1.0; 8], 6));
    }
}

#[test]
fn a_gradient_that_differs_gives_status_1_and_is_still_saved() {
    let case = (plain(4).with("expected", Dtype::F32, &[4, 2], &[1.0]))
        .with("expected_grad_q", Dtype::F32, &[4, 2], &[0.0])
        .with("expected_grad_v", Dtype::F32, &[4, 2], &[1.0, 1.5]);
    let folder = Folder::with_case(&case);
    let report = report(&folder, "run case --kernel reference --out out", 1);
    assert_eq!([&report["error"], &report["matches"]], [&json!(0.0), &json!(false)]);
    assert_eq!(report["gradients"]["grad_v"], json!({"error": 0.5, "matches": false}));
    assert_eq!(folder.open("out").values("grad_v"), [1.0; 8]);

    let (text, error) = finish(&mut folder.command("run case --kernel reference"), 1);
    for (name, verdict) in [("grad_q", "matches"), ("grad_k", "computed"), ("grad_v", "differs")] {
        assert!(
            text.lines().any(|line| line.starts_with(name) && line.contains(verdict)),
            "{text}"
        );
    }
    assert!(error.contains("expected_grad_v") && !error.contains("grad_q"), "{error}");
}

#[test]
fn every_kernel_drops_the_same_weights() {
    let folder = Folder::with_case(&File::vector("gradients/through_lse"));
    let spec = r#"{"causal":true,"dropout":{"rate":0.3,"seed":4294967303}}"#;
    let results = KERNELS.map(|kernel| {
        // The file's expected values are those without dropout.
        finish(
            &mut folder.command(&format!("run case --kernel {kernel} --spec {spec} --out out")),
            1,
        );
        folder.open("out")
    });
    let [on_device @ .., reference] = &results;
    for (kernel, found) in KERNELS.iter().zip(on_device) {
        for name in reference.tensors.keys() {
            assert_close(
                &found.values(name),
                &reference.values(name),
                &format!("{kernel}: {name}"),
            );
        }
    }
}

#[test]
fn no_keys_and_no_queries_give_gradients_of_zero() {
    let emptied = |file: File, name| file.with(name, Dtype::F32, &[0, 2], &[]);
    for (empty, other) in [(["k", "v"], "grad_q"), (["q", "grad_output"], "grad_v")] {
        let folder = Folder::with_case(&empty.into_iter().fold(plain(3), emptied));
        for kernel in KERNELS {
            finish(&mut folder.command(&format!("run case --kernel {kernel} --out out")), 0);
            assert_eq!(folder.open("out").values(other), [0.0; 6]);
        }
    }
}

#[test]
fn scratch_and_shaders_cover_both_passes() {
    let folder = Folder::with_case(&plain(40));
    folder.write("forward", File::plain(40, 2).bytes());
    let [forward, both] = ["forward", "case"].map(|name| {
        let report = report(&folder, &format!("run {name} --tiling cpu --shaders {name}-wgsl"), 0);
        assert_eq!(report["tiles"], json!(["software"]));
        let shaders = folder.0.path().join(format!("{name}-wgsl")).read_dir().unwrap().count();
        (report["scratch_bytes"].as_u64().unwrap(), shaders)
    });
    assert!(forward.0 < both.0 && forward.1 < both.1, "{forward:?}, {both:?}");
}

#[test]
fn a_bad_gradient_is_refused_and_nan_gets_a_warning() {
    let folder = Folder::with_case(&plain(4).reshaped("grad_output", &[2, 4]));
    assert_fails(&mut folder.command("run case"), 2, "grad_output");
    folder.write("case", plain(4).with("grad_output", Dtype::F32, &[4, 2], &[f64::NAN]).bytes());
    let (_, warnings) = finish(&mut folder.command("run case --kernel reference"), 0);
    assert!(warnings.contains("grad_v holds NaN"), "{warnings}");
}

#[test]
fn compare_times_and_checks_both_passes() {
    for (flags, rows, is_sampled) in
        [("--lengths 96 --key-heads 1", 3, false), ("--lengths 5000 --methods sparse", 1, true)]
    {
        let arguments = format!("compare --backward --heads 2 --repeat 1 --json {flags}");
        let report: Value = serde_json::from_str(&finish(&mut command(&arguments), 0).0).unwrap();
        assert!(report["backward"] == true && report["rows"].as_array().unwrap().len() == rows);
        for row in report["rows"].as_array().unwrap() {
            let number = |name: &str| row[name].as_f64().unwrap();
            assert!(row["matches"] == true && number("error") > 0.0, "{row}");
            assert_eq!(number("checked_rows") < number("tokens"), is_sampled);
            let operations = number("gflops") * number("time_ms") * 1e6;
            assert!((operations / number("pairs") - 14.0 * 16.0).abs() < 1e-6, "{row}");
        }
    }
}
