//! The reader of case files: the ways in which users save them, and the ways in which they break.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use safetensors::Dtype::{self, *};
use wgpu_attention::case::{Case, Difference, parse_pattern, parse_position};
use wgpu_attention::ndarray::array;
use wgpu_attention::{Input, Position, reference};

use crate::files::File;

const INTEGERS: [Dtype; 8] = [U8, I8, U16, I16, U32, I32, U64, I64];
const FLOATS: [Dtype; 4] = [F16, BF16, F32, F64];

#[track_caller]
fn assert_matches(case: &Case) {
    let attended = reference::attend(case.attention(), case.arrays()).unwrap();
    let difference = case.difference(attended.output.view()).unwrap();
    assert!(difference.matches(), "{difference}");
}

#[track_caller]
fn assert_clean(file: &File) {
    assert_matches(&Case::from_bytes(&file.bytes()).unwrap());
}

#[track_caller]
fn assert_refused(bytes: &[u8], words: &[&str]) {
    let message = Case::from_bytes(bytes).unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

#[test]
fn masks_and_indices_may_have_any_of_their_types() {
    for dtype in INTEGERS.into_iter().chain(FLOATS) {
        let longformer = File::vector("models/longformer").retyped("global_mask", dtype);
        assert_clean(&longformer.retyped("key_mask", dtype).retyped("query_mask", dtype));
        assert_clean(&File::vector("models/bigbird_textbook").retyped("mask", dtype));
        assert_clean(&File::vector("models/bigbird_eval").retyped("block_mask", dtype));
    }
    for dtype in INTEGERS {
        assert_clean(&File::vector("edges/cache_lengths").retyped("key_lengths", dtype));
        assert_clean(&File::vector("edges/packed_segments").retyped("segment_ids", dtype));
    }
}

#[test]
fn f64_other_names_and_fewer_axes_give_the_clean_result() {
    let clean = File::vector("models/t5_textbook");
    let edit_all = |edit: fn(File, &str) -> File| {
        clean.tensors.keys().fold(clean.clone(), |file, name| edit(file, name))
    };
    assert_clean(&edit_all(|file, name| file.retyped(name, F64)));
    assert_clean(&edit_all(|file, name| file.renamed(name, &name.to_uppercase())));
    assert_clean(&edit_all(|file, name| {
        let shape = file.shape(name);
        let shorter = shape.strip_prefix(&[1]).unwrap_or(shape).to_vec();
        file.reshaped(name, &shorter)
    }));
    assert_clean(&clean.renamed("q", "query").renamed("k", "Key").renamed("v", "VALUE"));
    assert_clean(&File::vector("edges/packed_segments").reshaped("segment_ids", &[90]));
}

#[test]
fn metadata_may_be_absent_or_hold_other_things() {
    let mut file = File::vector("edges/dense_odd_sizes");
    file.metadata.clear();
    assert_clean(&file);
    assert_clean(&file.clone().with_metadata("format", "pt"));
    assert_clean(&file.described("null"));

    let mut file = File::vector("edges/dilated");
    file.metadata.clear();
    let description = r#"{"Softcap": null, "PATTERN":
        [{"Type": "Window", "left": 2.0, "right": 2, "dilation": 3e0}]}"#;
    assert_clean(&file.with_metadata("ATTENTION", description));
}

#[test]
fn a_misspelt_metadata_key_is_refused() {
    let file =
        |key, value| File::plain(4, 2).with_metadata("format", "pt").with_metadata(key, value);
    for key in ["atention", "Attnetion", "attention ", "attentions", "attn", "description"] {
        assert_refused(&file(key, r#"{"causal": true}"#).bytes(), &[key, r#"under "attention""#]);
    }
    assert_refused(&file("atention", r#"{"scale": 1}"#).bytes(), &["atention"]);
    for key in ["tolerence", "tollerance", "TOL"] {
        assert_refused(&file(key, "1e-7").bytes(), &[key, r#"under "tolerance""#]);
    }
    let unrelated = [
        file("retention", "30 days"),
        file("attention_config", r#"{"causal": false, "heads": 8}"#),
        file("config", r#"{"dropout": 0.1, "scale": 2}"#),
        file("extras", "{}"),
        file("total", "3"),
        file("attention2", r#"{"causal": true}"#).described("{}"),
    ];
    for file in unrelated {
        assert_eq!(Case::from_bytes(&file.bytes()).unwrap().tolerance(), 5e-5);
    }
    let replaced = Case::with_description(&file("atention", "{}").bytes(), b"{}");
    assert_eq!(replaced.unwrap().shape().keys, 4);
}

#[test]
fn a_description_may_come_as_windows_saves_it() {
    let file = File::vector("edges/dense_causal_short_query").described("replaced").bytes();
    for text in ["{\r\n\t\"causal\": true\r\n}\r\n", "\u{FEFF}{\"causal\": true}\r\n"] {
        let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
        for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            let case = Case::with_description(&file, &bytes);
            if bytes == text.as_bytes() || text.starts_with('\u{FEFF}') {
                assert_matches(&case.unwrap());
            } else {
                assert!(case.unwrap_err().to_string().contains("byte-order mark"));
            }
        }
    }
    assert!(Case::with_description(&file, b"\xFF\xFE{\0}").is_err());
}

#[test]
fn files_in_other_formats_are_named() {
    let whole = File::plain(4, 2).bytes();
    for (bytes, why) in [
        (&[][..], "empty"),
        (&whole[..5], "cut off"),
        (&whole[..30], "cut off"),
        (&whole[..whole.len() - 1], "cut off"),
        (b"PK\x03\x04\0\0\x08\x08\0\0\0\0", "zip"),
        (b"\x93NUMPY\x01\0v\0{'descr'", "NumPy"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"q,k,v\n1,2,3\n", "another format"),
    ] {
        assert_refused(bytes, &["not valid safetensors", why]);
    }
}

#[test]
fn bad_descriptions_name_their_cause() {
    let cases: &[(&str, &[&str])] = &[
        (r#"{"casual": true}"#, &["casual", "\"causal\""]),
        (r#"{"causal": true, "Causal": false}"#, &["causal", "twice"]),
        (r#"{"causal": "yes"}"#, &["causal", "true or false"]),
        (r#"{"causal": true"#, &["not valid JSON"]),
        ("{\r\n\"scale\": NaN,\r\n\"causal\": true}", &["line 2", "at \"NaN,\""]),
        ("{“causal”: true}", &["not valid JSON", "“causal”"]),
        (r#"{"scale": 1e39}"#, &["scale", "finite"]),
        (r#"{"softcap": 0}"#, &["softcap", "positive"]),
        (r#"{"dropout": 0.1}"#, &["dropout", "object"]),
        (r#"{"dropout": {"rate": 0.1}}"#, &["dropout.seed"]),
        (r#"{"dropout": {"rate": 0.1, "seed": -1}}"#, &["dropout.seed", "-1"]),
        (r#"{"dropout": {"rate": 1, "seed": 7}}"#, &["dropout rate", "less than 1"]),
        (r#"{"dropout": {"rate": -0.1, "seed": 7}}"#, &["dropout rate", "-0.1"]),
        (r#"{"query_offset": 0.5}"#, &["query_offset", "whole"]),
        (r#"{"position": "alibi"}"#, &["position", "object"]),
        (r#"{"position": {"type": "alibl"}}"#, &["alibl", "\"alibi\""]),
        (r#"{"position": {"tpye": "alibi"}}"#, &["tpye", "\"type\""]),
        (r#"{"position": {"type": "alibi", "left": 1}}"#, &["unknown", "left"]),
        (r#"{"position": {"type": "t5", "max_distance": 9}}"#, &["bidirectional"]),
        (r#"{"position": {"type": "shaw", "left": 1, "right": 1}}"#, &["shaw_keys"]),
        (r#"{"pattern": []}"#, &["pattern", "one or more"]),
        (r#"{"pattern": [{"type": "window", "left": -1, "right": 1}]}"#, &["pattern[0].left"]),
        (r#"{"pattern": [{"type": "window", "left": 1, "rigth": 1}]}"#, &["rigth", "\"right\""]),
        (r#"{"pattern": [{"type": "window", "left": 1, "right": 1, "dilation": 0}]}"#, &["dila"]),
        (r#"{"pattern": [{"type": "global", "tokens": [4]}]}"#, &["global token", "below 4"]),
        (r#"{"pattern": [{"type": "random", "count": 1}]}"#, &["seed"]),
        (r#"{"pattern": [{"type": "blocks", "size": 2}]}"#, &["block_mask"]),
        (r#"{"pattern": [{"type": "mask"}]}"#, &["mask", "this tensor"]),
        ("[]", &["description", "object"]),
        (" ", &["empty"]),
    ];
    for (description, words) in cases {
        assert_refused(&File::plain(4, 2).described(description).bytes(), words);
    }
}

#[test]
fn bad_tensors_name_their_cause() {
    let with =
        |name, dtype, shape: &[_], value| File::plain(4, 2).with(name, dtype, shape, &[value]);
    let blocks = r#"{"pattern": [{"type": "blocks", "size": 2}]}"#;
    let cases: &[(File, &[&str])] = &[
        (File::plain(4, 2).without("k"), &["k: expected this tensor"]),
        (with("keymask", BOOL, &[4], 1.0), &["keymask", "\"key_mask\""]),
        (with("output", F32, &[4, 2], 1.0), &["\"output\"", "expected"]),
        (with("Query", F32, &[4, 2], 1.0), &["\"Query\"", "\"q\""]),
        (with("q", I64, &[4, 2], 1.0), &["q", "I64"]),
        (with("q", F32, &[2, 1, 1, 4, 2], 1.0), &["q", "four axes"]),
        (with("t5_table", F32, &[8, 1], 1.0), &["t5_table", "position scheme"]),
        (with("alibi_slopes", F32, &[1], 1.0), &["alibi_slopes", "position scheme"]),
        (with("mask", BOOL, &[4, 4], 1.0), &["mask", "pattern"]),
        (with("global_mask", BOOL, &[4], 1.0), &["global_mask", "pattern"]),
        (with("block_mask", U8, &[2, 2], 1.0), &["block_mask", "pattern"]),
        (with("block_mask", I8, &[2, 2], -1.0).described(blocks), &["block_mask", "-1"]),
        (with("block_mask", F32, &[2, 2], 0.5).described(blocks), &["block_mask", "0.5"]),
        (with("block_mask", U8, &[4, 4], 1.0).described(blocks), &["block_mask", "[1, 2, 2]"]),
        (with("key_mask", F32, &[4], f64::NEG_INFINITY), &["key_mask", "additive", "-inf"]),
        (with("key_mask", I32, &[4], -10_000.0), &["key_mask", "additive"]),
        (with("bias", BOOL, &[4, 4], 1.0), &["bias", "boolean mask"]),
        (with("key_lengths", I64, &[1], 5.0), &["key_lengths", "capacity", "5"]),
        (with("key_lengths", I64, &[1], -1.0), &["key_lengths", "-1"]),
        (with("segment_ids", F32, &[4], 1.0), &["segment_ids", "integer"]),
        (with("expected", F32, &[2, 4], 1.0), &["expected", "[1, 1, 4, 2]"]),
        (File::plain(4, 2).with_metadata("tolerance", "NaN"), &["tolerance"]),
        (File::vector("models/t5_textbook").reshaped("t5_table", &[2, 32]), &["transposed"]),
        (File::vector("models/shaw_textbook").reshaped("shaw_keys", &[8, 9]), &["transposed"]),
        (File::vector("models/xl_xlnet").reshaped("xl_keys", &[34, 3, 8]), &["transposed"]),
    ];
    for (file, words) in cases {
        assert_refused(&file.bytes(), words);
    }
}

#[test]
fn bad_gradients_name_their_cause() {
    let forward = |name, shape: &[_]| File::plain(4, 2).with(name, F32, shape, &[1.0]);
    let backward = |name, shape| forward("grad_output", &[4, 2]).with(name, F32, shape, &[1.0]);
    let cases: &[(File, &[&str])] = &[
        (forward("grad_output", &[2, 4]), &["shape for grad_output", "transposed"]),
        (forward("grad_output", &[4, 2]).retyped("grad_output", I32), &["grad_output", "I32"]),
        (forward("grad_lse", &[4]), &["grad_output", "beside grad_lse"]),
        (forward("expected_grad_q", &[4, 2]), &["grad_output", "beside expected_grad_q"]),
        (backward("grad_lse", &[4, 1]), &["shape for grad_lse", "[1, 1, 4]"]),
        (backward("expected_grad_k", &[2, 4]), &["shape for expected_grad_k", "[4, 2]"]),
        (backward("expected_grad_bias", &[4, 4]), &["expected_grad_bias", "the tensor bias"]),
        (backward("expected_grad_key_mask", &[4]), &["unknown", "expected_grad_key_mask"]),
    ];
    for (file, words) in cases {
        assert_refused(&file.bytes(), words);
    }
}

#[test]
fn gradients_may_have_other_types_letter_cases_and_leading_axes() {
    let file = File::vector("gradients/t5_textbook");
    let shapes = ["grad_output", "expected_grad_q"].map(|name| file.shape(name)[1..].to_vec());
    let file = (file.reshaped("grad_output", &shapes[0]).retyped("grad_output", F64))
        .reshaped("expected_grad_q", &shapes[1])
        .reshaped("expected_grad_t5_table", &[1, 32, 2])
        .renamed("expected_grad_k", "Expected_Grad_K");
    let case = Case::from_bytes(&file.bytes()).unwrap();
    let (arrays, given) = (case.arrays(), case.output_gradients().unwrap());
    let wanted = [Input::Q, Input::K, Input::T5Table];
    let gradients = reference::gradients(case.attention(), arrays, given, &wanted).unwrap();
    for input in wanted {
        let gradient = gradients.get(input).unwrap().view();
        assert!(case.gradient_difference(input, gradient).unwrap().matches(), "{input}");
    }
}

#[test]
fn a_gradient_gets_twice_the_tolerance_of_its_own_type_or_of_the_queries() {
    let add = |file: File, name| file.with(name, F32, &[1, 1], &[0.0]);
    let file = ["grad_output", "expected_grad_k"].into_iter().fold(File::plain(1, 1), add);
    let allowed = |file: File, input| {
        let case = Case::from_bytes(&file.bytes()).unwrap();
        case.gradient_difference(input, array![[0.0]].into_dyn().view()).map(|d| d.allowed())
    };
    assert_eq!([Input::K, Input::V].map(|input| allowed(file.clone(), input)), [Some(1e-4), None]);
    for name in ["q", "k"] {
        let halved = file.clone().retyped(name, F16);
        assert_eq!(allowed(halved.clone(), Input::K), Some(4e-3));
        assert_eq!(allowed(halved.with_metadata("tolerance", "1e-6"), Input::K), Some(2e-6));
    }
}

#[test]
fn dropout_takes_its_rate_and_seed_from_the_description() {
    let file = File::plain(64, 1).described(r#"{"dropout": {"rate": 0.5, "seed": 0}}"#);
    let output = |file: &File| {
        let case = Case::from_bytes(&file.bytes()).unwrap();
        reference::attend(case.attention(), case.arrays()).unwrap().output
    };
    // The pinned draw keeps 31 of the first row's keys.
    assert_eq!(output(&file)[[0, 0, 0, 0]], 31.0 * 2.0 / 64.0);
    let reseeded = file.clone().described(r#"{"dropout": {"rate": 0.5, "seed": 1}}"#);
    assert_ne!(output(&reseeded), output(&file));
}

#[test]
fn the_tolerance_follows_the_queries_unless_the_file_has_one() {
    let tolerance = |file: File| Case::from_bytes(&file.bytes()).unwrap().tolerance();
    let defaults = FLOATS.map(|dtype| tolerance(File::plain(1, 1).retyped("q", dtype)));
    assert_eq!(defaults, [2e-3, 1.6e-2, 5e-5, 5e-5]);
    assert_eq!(tolerance(File::plain(1, 1).with_metadata("tolerance", "1e-1")), 0.1);
}

#[test]
fn a_match_is_finite_and_relative_to_the_largest_value() {
    let matches = |found: f64, wanted: f64| {
        Difference::between(array![0.0, found].view(), array![0.0, wanted].view(), 0.1).matches()
    };
    assert!(matches(0.09, 0.0) && matches(109.0, 100.0));
    assert!(!matches(0.11, 0.0) && !matches(111.0, 100.0));
    assert!(!matches(f64::NAN, 0.0) && !matches(0.0, f64::NAN) && !matches(0.0, f64::INFINITY));
    assert!(!Difference::between(array![0.0].view(), array![0.0, 0.0].view(), 0.1).matches());
}

#[test]
fn patterns_and_positions_parse_alone() {
    let shaw = parse_position(r#"{"type": "shaw", "left": 1, "right": 2}"#);
    assert_eq!(shaw, Ok(Position::shaw(1, 2)));
    let random = parse_pattern(r#"[{"type": "random", "count": 1, "seed": 18446744073709551615}]"#);
    assert!(format!("{:?}", random.unwrap()).contains(&u64::MAX.to_string()));
    assert!(parse_pattern(r#"[{"type": "mask"}]"#).is_err());
}

/// A file is either refused with a reason, or describes a call that can be computed.
fn read_and_compute(bytes: &[u8]) -> Result<(), TestCaseError> {
    match Case::from_bytes(bytes) {
        Err(error) => prop_assert!(!error.to_string().is_empty()),
        Ok(case) => {
            let attended = reference::attend(case.attention(), case.arrays()).unwrap();
            prop_assert_eq!(attended.output.shape(), case.shape().output());
            if let Some(given) = case.output_gradients() {
                let wanted = case.arrays().differentiable();
                reference::gradients(case.attention(), case.arrays(), given, &wanted).unwrap();
            }
        }
    }
    Ok(())
}

fn description() -> impl Strategy<Value = String> {
    let templates = vec![
        r#"{"scale": A, "query_offset": B, "softcap": C}"#,
        r#"{"position": {"type": "t5", "bidirectional": true, "max_distance": A}}"#,
        r#"{"position": {"type": "shaw", "left": A, "right": B}, "query_offset": C}"#,
        r#"{"position": {"type": "alibi"}, "pattern": [{"type": "global", "tokens": [A]}]}"#,
        r#"{"pattern": [{"type": "blocks", "size": A}], "query_offset": B}"#,
        r#"{"pattern": [{"type": "mask"}], "causal": true}"#,
        r#"{"dropout": {"rate": A, "seed": B}, "query_offset": C}"#,
        r#"{"pattern": [{"type": "window", "left": A, "right": B, "dilation": C},
                        {"type": "random", "count": A, "seed": B, "block": C}]}"#,
    ];
    let number = select(vec!["0", "1", "2", "3", "-2", "0.5", "4294967296", "1e30", "null", "[]"]);
    (select(templates), [number.clone(), number.clone(), number])
        .prop_map(|(text, [a, b, c])| text.replace('A', a).replace('B', b).replace('C', c))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4096,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_files_never_panic(edits: Vec<(Index, u8)>, count in 1..4_usize) {
        let mut bytes = File::vector("edges/longformer_overlap").bytes();
        for (place, byte) in edits.into_iter().take(count) {
            // Digits keep the header valid JSON more often than other bytes do.
            *place.get_mut(&mut bytes) = if byte < 128 { b'0' + byte % 10 } else { byte };
        }
        read_and_compute(&bytes)?;
    }

    #[test]
    fn every_cut_is_refused(cut: Index) {
        let bytes = File::plain(4, 2).bytes();
        assert_refused(&bytes[..cut.index(bytes.len())], &["not valid safetensors"]);
    }

    #[test]
    fn odd_descriptions_and_tensors_never_panic(
        description in description(),
        tensors in prop::collection::vec((
            select(vec![
                "q", "k", "v", "bias", "mask", "key_mask", "global_mask", "block_mask", "sinks",
                "t5_table", "shaw_keys", "alibi_slopes", "segment_ids", "key_lengths", "expected",
                "grad_output", "grad_lse", "expected_grad_q",
            ]),
            select(vec![BOOL, I8, U64, F16, F32, F64, F8_E4M3]),
            prop::collection::vec(0..4_usize, 0..6),
            select(vec![0.0, 1.0, 2.0, -1.0, 1e300, f64::NAN]),
        ), 0..3),
    ) {
        let file = tensors.iter().fold(File::plain(3, 2), |file, (name, dtype, shape, value)| {
            file.with(name, *dtype, shape, &[*value])
        });
        read_and_compute(&file.described(&description).bytes())?;
    }
}

#[test]
fn padded_lengths_leave_the_queries_in_place() {
    let file = File::plain(3, 1)
        .described(r#"{"causal": true}"#)
        .with("v", F32, &[3, 1], &[2.0, 4.0, f64::NAN])
        .with("padded_lengths", I64, &[1], &[2.0])
        .with("expected", F32, &[3, 1], &[2.0, 3.0, 0.0]);
    assert_clean(&file);
    assert_refused(
        &file.with("key_lengths", I64, &[1], &[2.0]).bytes(),
        &["padded_lengths", "key_lengths"],
    );
}

#[test]
fn a_mask_of_five_axes_is_told_how_to_fold() {
    let file = File::plain(3, 1).with("mask", BOOL, &[2, 3, 1, 3, 3], &[1.0]);
    assert_refused(&file.bytes(), &["mask", "four axes", "[6, 1, 3, 3]"]);
}
