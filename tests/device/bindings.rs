//! What a binding for another language needs, whose tensors live in host memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pollster::block_on;
use wgpu_attention::half::f16;
use wgpu_attention::ndarray::Array4;
use wgpu_attention::{Arrays, Attention, Element, Error, Layout};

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
