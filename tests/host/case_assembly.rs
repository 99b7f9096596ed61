//! Calls from a description, the caller's own tensors, and a file of the rest.

use safetensors::Dtype::{F32, I64};
use wgpu_attention::case::{Case, assemble, input_of_numbers};
use wgpu_attention::{
    Attention, Element, HostTensor, Input, Inputs, Layout, Layouts, Lengths, Result, reference,
};

use crate::files::File;

fn plain() -> Layout {
    Layout::new(Element::F32, [4, 8])
}

fn assembled(
    description: &str,
    names: &[&str],
    cached: Option<Layouts>,
    file: &File,
) -> Result<(Attention, Layouts)> {
    let own: Vec<_> = names.iter().map(|name| (name, plain())).collect();
    assemble(description, &own, cached, &file.bytes(), |array| {
        Layout::from_shape(array.element(), array.values().shape())
    })
}

fn assert_refused(outcome: Result<(Attention, Layouts)>, start: &str) {
    let refusal = outcome.unwrap_err().to_string();
    assert!(refusal.starts_with(start), "{refusal}");
}

#[test]
fn it_is_the_call_of_the_whole_file() {
    let description = r#"{"causal": true, "dropout": {"rate": 0.5, "seed": 7}}"#;
    let rest = |file: File| {
        file.with("key_mask", I64, &[4], &[1.0, 0.0]).with("padded_lengths", I64, &[1], &[3.0])
    };
    let case = Case::from_bytes(&rest(File::plain(4, 8)).described(description).bytes()).unwrap();
    let (attention, layouts) =
        assembled(description, &["q", "k", "v"], None, &rest(File::default())).unwrap();
    let arrays = layouts.map(|input, _| HostTensor::from(case.arrays().get(input).unwrap()));
    assert_eq!(
        reference::attend(&attention, &arrays).unwrap(),
        reference::attend(case.attention(), case.arrays()).unwrap()
    );
}

#[test]
fn a_tensor_that_would_be_ignored_is_refused() {
    for (name, start) in [("query", "q: "), ("expected", "expected: "), ("grad_lse", "grad_lse: ")]
    {
        let file = File::default().with(name, F32, &[4], &[1.0]);
        assert_refused(assembled("{}", &["q", "k", "v"], None, &file), start);
    }
}

#[test]
fn own_tensors_go_by_the_names_of_case_files() {
    let named = |names| assembled("{}", names, None, &File::default());
    let (_, layouts) = named(&["query", "K", "v", "user_gate", "page_table"]).unwrap();
    let inputs: Vec<_> = layouts.iter().map(|(input, _)| input).collect();
    assert_eq!(inputs, [Input::Q, Input::K, Input::V, Input::User0, Input::PageTable]);
    assert_refused(named(&["q", "k"]), "v: expected this tensor");
    assert_refused(named(&["q", "k", "v", "bais"]), r#"unknown tensor "bais""#);
    assert_refused(named(&["q", "k", "v", "key_lengths"]), "key_lengths: expected an array");
}

#[test]
fn a_cache_gives_the_keys_and_the_lengths() {
    let cached = || Some(Inputs::new(plain(), plain(), plain()).lengths(Lengths::cached([5])));
    let (attention, layouts) = assembled("{}", &[], cached(), &File::default()).unwrap();
    assert!(attention.shape(&layouts).is_err(), "5 keys do not fit 4 slots");
    assert_refused(assembled("{}", &["k"], cached(), &File::default()), "k: expected one tensor");
    let lengths = File::default().with("key_lengths", I64, &[1], &[3.0]);
    assert_refused(assembled("{}", &[], cached(), &lengths), "the lengths");
}

#[test]
fn masks_are_no_numbers() {
    let found = ["t5_table", "key_mask", "alibi_slopes"].map(input_of_numbers);
    assert_eq!(found, [Some(Input::T5Table), None, None]);
}
