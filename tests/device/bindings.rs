//! What a binding for another language needs, whose tensors live in host memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pollster::block_on;
use wgpu_attention::half::f16;
use wgpu_attention::ndarray::Array4;
use wgpu_attention::{
    Arrays, Attention, Element, Error, Gradients, Input, Layout, OutputGradients, Outputs, Tensor,
};

use crate::devices::full_engine;

fn tokens() -> Array4<f32> {
    Array4::from_shape_fn((1, 2, 150, 8), |(_, h, t, d)| ((h + t * d) as f32).sin())
}

#[test]
fn bytes_keep_their_strides_and_need_not_be_whole_words() {
    let engine = full_engine();
    let bytes = Vec::from_iter((0..7_u8).flat_map(|n| f16::from(n).to_le_bytes()));
    let layout = Layout::strided(Element::F16, [3, 2], [1, 3]).with_offset(1);
    let tensor = engine.upload_bytes(layout, &bytes).unwrap();
    let values = engine.download_blocking(&tensor).unwrap();
    assert_eq!(values.as_slice().unwrap(), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);

    let mut read = [0; 14];
    block_on(engine.download_bytes(&tensor, &mut read)).unwrap();
    assert_eq!(read[..], bytes);

    assert!(matches!(engine.upload_bytes(layout, &bytes[2..]), Err(Error::Buffer(_))));
    let too_many = block_on(engine.download_bytes(&tensor, &mut [0; 16]));
    assert!(matches!(too_many, Err(Error::Buffer(_))));
}

#[test]
fn a_cancelled_call_runs_no_further_slice_and_leaves_the_engine_usable() {
    let (engine, x) = (full_engine().with_slice_budget(1), tokens());
    let (attention, arrays) = (Attention::new(), Arrays::new(&x, &x, &x));
    let whole = engine.attend_blocking(&attention, &arrays).unwrap();

    let slices = Arc::new(AtomicUsize::new(0));
    let (counted, seen) = (slices.clone(), slices.clone());
    let cancelling = engine
        .with_progress(move |_| _ = counted.fetch_add(1, Relaxed))
        .with_cancellation(move || seen.load(Relaxed) == 2);
    assert_eq!(cancelling.attend_blocking(&attention, &arrays), Err(Error::Cancelled));
    assert_eq!(slices.load(Relaxed), 2);
    assert_eq!(cancelling.attend_blocking(&attention, &arrays), Ok(whole));
}

#[test]
fn a_forward_pass_that_was_kept_on_the_host_gives_the_same_gradients() {
    let (engine, x) = (full_engine(), tokens());
    let (attention, arrays) = (Attention::new().causal(true), Arrays::new(&x, &x, &x));
    let zeros = |columns| engine.allocate(Layout::new(Element::F32, [1, 2, 150, columns])).unwrap();
    let copy = |tensor: &Tensor| engine.upload(engine.download_blocking(tensor).unwrap()).unwrap();
    let inputs = || engine.upload_all(&arrays).unwrap();

    let (output, statistics, grad_q) = (zeros(8), zeros(2), zeros(8));
    let outputs = Outputs::new(output.clone()).with_statistics(statistics.clone());
    engine.submit_blocking(&engine.record(&attention, &inputs(), &outputs).unwrap()).unwrap();

    let copies = Outputs::new(copy(&output));
    let refusal = engine.restore_saved(&attention, &inputs(), &copies).unwrap_err();
    assert!(refusal.to_string().starts_with("statistics: "), "{refusal}");
    let copies = copies.with_statistics(copy(&statistics));
    let saved = engine.restore_saved(&attention, &inputs(), &copies).unwrap();
    let given = OutputGradients::new(engine.upload(&x).unwrap());
    let wanted = Gradients::new().with(Input::Q, &grad_q);
    engine.submit_blocking(&engine.record_backward(&saved, &given, &wanted).unwrap()).unwrap();

    let expected =
        engine.gradients_blocking(&attention, &arrays, &OutputGradients::new(&x), &[Input::Q]);
    assert_eq!(expected.unwrap().get(Input::Q), Some(&engine.download_blocking(&grad_q).unwrap()));
}
