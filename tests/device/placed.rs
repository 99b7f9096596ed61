//! Places tensors in one buffer, with gaps and poison around them, as an application's arena would.

use fastrand::Rng;
use ndarray::Dimension;
use pollster::block_on;
use wgpu_attention::half::{bf16, f16};
use wgpu_attention::{Element, Engine, HostTensor, Layout, Tensor, wgpu};

/// NaN in every float type.
const POISON: u8 = 0xff;

pub(crate) struct Arena {
    bytes: Vec<u8>,
    random: Rng,
    /// Whether kernels can read the tensors four elements at a time.
    in_quads: bool,
}

impl Arena {
    pub(crate) fn new(seed: u64, in_quads: bool) -> Self {
        Self { bytes: Vec::new(), random: Rng::with_seed(seed), in_quads }
    }

    /// Poisoned room for a tensor, with its outer axes in any order.
    pub(crate) fn reserve(&mut self, element: Element, shape: &[usize]) -> Layout {
        let unit = if self.in_quads { 4 } else { 1 };
        let first_axis = 4 - shape.len();
        let mut lengths = [1; 4];
        lengths[first_axis..].copy_from_slice(shape);
        let mut order = [0, 1, 2];
        self.random.shuffle(&mut order);
        let mut strides = [if self.in_quads { 1 } else { self.random.usize(1..=2) }; 4];
        let mut span = lengths[3] * strides[3];
        for axis in order {
            strides[axis] = span.next_multiple_of(unit) + unit * self.random.usize(0..3);
            span = strides[axis] * lengths[axis];
        }
        let layout = match (&lengths[first_axis..], &strides[first_axis..]) {
            (&[a], &[s]) => Layout::strided(element, [a], [s]),
            (&[a, b], &[s, t]) => Layout::strided(element, [a, b], [s, t]),
            (&[a, b, c], &[s, t, u]) => Layout::strided(element, [a, b, c], [s, t, u]),
            _ => Layout::strided(element, lengths, strides),
        };
        // An odd offset keeps a tensor from being aligned by chance, which would need other shaders.
        let start =
            self.bytes.len().next_multiple_of(16) / element.size() + 4 * self.random.usize(0..9);
        let layout = layout.with_offset(start + usize::from(!self.in_quads));
        self.bytes.resize(self.bytes.len().max(layout.buffer_size() as usize) + 8, POISON);
        layout
    }

    pub(crate) fn place(&mut self, array: &HostTensor<'_>) -> Layout {
        let layout = self.reserve(array.element(), array.values().shape());
        for (at, &value) in addresses(&layout).zip(array.values().iter()) {
            let bytes: &[u8] = match array.element() {
                Element::F32 => &value.to_le_bytes(),
                Element::F16 => &f16::from_f32(value).to_le_bytes(),
                Element::BF16 => &bf16::from_f32(value).to_le_bytes(),
                Element::U32 => &(value as u32).to_le_bytes(),
                Element::I32 => &(value as i32).to_le_bytes(),
                _ => &[value as u8],
            };
            self.bytes[at..at + bytes.len()].copy_from_slice(bytes);
        }
        layout
    }

    pub(crate) fn upload(&self, engine: &Engine) -> wgpu::Buffer {
        let whole = engine.allocate(Layout::new(Element::U8, [self.bytes.len()])).unwrap();
        engine.queue().write_buffer(whole.buffer(), 0, &self.bytes);
        whole.buffer().clone()
    }

    pub(crate) fn assert_untouched_outside(
        &self,
        engine: &Engine,
        buffer: &wgpu::Buffer,
        outputs: &[Layout],
    ) {
        let whole = Tensor::new(buffer, Layout::new(Element::U8, [self.bytes.len()]));
        let mut after: Vec<_> =
            block_on(engine.download(&whole)).unwrap().iter().map(|&b| b as u8).collect();
        for output in outputs {
            for at in addresses(output) {
                let element = at..at + output.element().size();
                after[element.clone()].copy_from_slice(&self.bytes[element]);
            }
        }
        let changed = after.iter().zip(&self.bytes).position(|(after, before)| after != before);
        assert_eq!(changed, None, "a byte outside the outputs has changed");
    }
}

/// The byte address of each element, in row-major order.
fn addresses(layout: &Layout) -> impl Iterator<Item = usize> {
    ndarray::indices(layout.shape()).into_iter().map(|index| {
        let steps =
            index.slice().iter().zip(layout.strides()).map(|(index, stride)| index * stride);
        (layout.offset() + steps.sum::<usize>()) * layout.element().size()
    })
}
