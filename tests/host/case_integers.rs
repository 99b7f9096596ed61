//! The integers of a case file's `user_` tensors stay exact, or the file is refused.

use safetensors::Dtype::{self, *};
use wgpu_attention::case::Case;
use wgpu_attention::{HostTensor, Input, Result};

use crate::files::File;

/// The least integer that f32 rounds.
const ODD: f64 = 16_777_217.0;

/// The tensor of a file whose function reads it through `reader`.
fn read(reader: &str, dtype: Dtype, values: &[f64]) -> Result<HostTensor<'static>> {
    let visible = format!("return {reader}_ids(i) == {reader}_ids(j);");
    let file = File::plain(2, 4)
        .with("user_ids", dtype, &[values.len()], values)
        .described(&format!(r#"{{"custom": {{"visible": "{visible}"}}}}"#));
    Ok(Case::from_bytes(&file.bytes())?.arrays().get(Input::User0).unwrap().clone())
}

#[test]
fn integers_of_any_type_are_kept() {
    let signed = [i32::MIN.into(), -ODD, ODD, i32::MAX.into()];
    let kinds = [(I32, &signed[..]), (I64, &signed), (U32, &signed[2..]), (U64, &signed[2..])];
    for (dtype, values) in kinds.into_iter().chain([(I16, &[-3.0][..]), (U8, &[200.0])]) {
        let tensor = read("int", dtype, values).unwrap();
        assert_eq!(Vec::from_iter(tensor.integers().unwrap().iter().map(|&n| n as f64)), values);
    }
    assert_eq!(read("int", BOOL, &[1.0, 0.0]).unwrap().values().as_slice().unwrap(), [1.0, 0.0]);
}

#[test]
fn what_f32_holds_can_be_read_as_floats() {
    let large = [-(2_f64.powi(40)), ODD + 1.0];
    for (dtype, values) in
        [(I64, large), (I32, [-5.0, ODD + 1.0]), (F64, [-1e12, 1e30]), (F64, [0.1, ODD])]
    {
        let tensor = read("user", dtype, &values).unwrap();
        assert_eq!(tensor.values().as_slice().unwrap(), values.map(|value| value as f32));
    }
}

#[test]
fn an_integer_that_would_be_misread_is_refused() {
    let files = [
        ("user", I32, ODD),
        ("user", I64, -ODD),
        ("user", I64, 1_700_000_000_001.0),
        ("user", F64, ODD),
        ("int", I64, 2_f64.powi(31)),
        ("int", I64, -(2_f64.powi(31)) - 1.0),
        ("int", U32, 2_f64.powi(31)),
    ];
    for (reader, dtype, value) in files {
        let message = read(reader, dtype, &[0.0, value]).unwrap_err().to_string();
        let words = ["user_ids: ", "int_ids", &format!("found {value}")];
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}
