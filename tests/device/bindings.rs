//! What a binding for another language needs, whose tensors live in host memory.

use pollster::block_on;
use wgpu_attention::half::f16;
use wgpu_attention::{Element, Error, Layout};

use crate::devices::full_engine;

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
