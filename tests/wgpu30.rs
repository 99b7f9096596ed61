//! The device API on an application's wgpu 30 device.

use pollster::block_on;
use wgpu_attention::ndarray::{Array2, Array3};
use wgpu_attention::wgpu30::{Engine, Kernel};
use wgpu_attention::{
    Arrays, Attention, Element, Input, Layout, Outputs, Pattern, Position, reference,
};

#[test]
fn both_kernels_record_into_a_wgpu_30_encoder() {
    let descriptor = wgpu_30::InstanceDescriptor::new_without_display_handle_from_env();
    let adapter = block_on(wgpu_30::Instance::new(descriptor).request_adapter(&Default::default()));
    let adapter = adapter.expect("the tests need a GPU or lavapipe");
    let (device, queue) = block_on(adapter.request_device(&Default::default())).unwrap();
    let engine = Engine::new(&device, &queue);

    let mut random = fastrand::Rng::with_seed(30);
    let mut noise = || 4.0 * random.f32() - 2.0;
    let [q, k, v] = [(); 3].map(|()| Array3::from_shape_simple_fn((2, 70, 12), &mut noise));
    let table = Array2::from_shape_simple_fn((32, 2), noise);
    let arrays = Arrays::new(q, k, v).with(Input::T5Table, table);
    let attention =
        Attention::new().position(Position::t5_two_way(128)).pattern(Pattern::bigbird(8, 2, 3, 1));
    let expected = reference::attend(&attention, &arrays).unwrap().output;

    let inputs = engine.upload_all(&arrays).unwrap();
    for kernel in [Kernel::Fused, Kernel::Staged] {
        let output = engine.allocate(Layout::new(Element::F32, [1, 2, 70, 12])).unwrap();
        let outputs = Outputs::new(output);
        let plan = engine.with_kernel(kernel).plan(&attention, &inputs, &outputs).unwrap();
        let mut encoder = device.create_command_encoder(&Default::default());
        plan.encode(&mut encoder, &inputs, &outputs).unwrap();
        queue.submit([encoder.finish()]);

        let found = block_on(engine.download(outputs.output())).unwrap();
        assert_eq!(found.shape(), expected.shape());
        for (&found, expected) in found.iter().zip(&expected) {
            assert!((f64::from(found) - expected).abs() <= 5e-5, "{kernel:?}: {found}, {expected}");
        }
    }
}
