//! Calls from a description, the caller's own tensors, and a file of the rest.

use safetensors::Dtype::{F32, I64};
use wgpu_attention::case::{Case, assemble, input_of_numbers};
use wgpu_attention::ndarray::Array2;
use wgpu_attention::{Arrays, Attention, Input, Result, reference};

use crate::files::File;

fn assembled(description: &str, file: &File) -> Result<(Attention, Arrays<'static>)> {
    let ones = || Array2::<f32>::ones((4, 8));
    let own = Arrays::new(ones(), ones(), ones());
    assemble(description, &own, &file.bytes(), |array| Ok(array.cast(array.element())))
}

#[test]
fn it_is_the_call_of_the_whole_file() {
    let description = r#"{"causal": true, "dropout": {"rate": 0.5, "seed": 7}}"#;
    let rest = |file: File| {
        file.with("key_mask", I64, &[4], &[1.0, 0.0]).with("padded_lengths", I64, &[1], &[3.0])
    };
    let case = Case::from_bytes(&rest(File::plain(4, 8)).described(description).bytes()).unwrap();
    let (attention, arrays) = assembled(description, &rest(File::default())).unwrap();
    assert_eq!(
        reference::attend(&attention, &arrays).unwrap(),
        reference::attend(case.attention(), case.arrays()).unwrap()
    );
}

#[test]
fn a_tensor_that_would_be_ignored_is_refused() {
    for (name, start) in [("query", "q: "), ("expected", "expected: "), ("grad_lse", "grad_lse: ")]
    {
        let refusal = assembled("{}", &File::default().with(name, F32, &[4], &[1.0])).unwrap_err();
        assert!(refusal.to_string().starts_with(start), "{refusal}");
    }
}

#[test]
fn masks_are_no_numbers() {
    let found = ["t5_table", "key_mask", "alibi_slopes"].map(input_of_numbers);
    assert_eq!(found, [Some(Input::T5Table), None, None]);
}
