//! Rotary embeddings as an operation.

use bytemuck::{Pod, Zeroable};

use super::blocks::{DISPATCH_ITEMS, check_floats, each_item, with_columns};
use super::gpu::{Engine, Recording, Tensor};
use super::pointwise::{Pointwise, check_in_place};
use super::wgpu;
use crate::shader::{Shader, Storage};
use crate::{Error, Layout, MAX_HEAD_SIZE, Result, Rotary};

/// `Params` in `shaders/layer/rotary.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    shape: [u32; 4],
    rotated: [u32; 4],
    positions: [[u32; 4]; DISPATCH_ITEMS],
}

/// Applies [`Rotary`] embeddings to queries or keys, `[B, H, L, D]`.
///
/// Angles are computed in integers, so they stay accurate at positions such as 2³².
#[derive(Clone, Debug)]
pub struct Rotation {
    kernel: Pointwise,
    head_size: usize,
    rotated: usize,
}

impl Rotation {
    /// Compiles for tensors like these, which are layouts or tensors. As with a [`Plan`], their head
    /// size, element types and alignment stay as planned, and all else may change.
    ///
    /// [`Plan`]: super::gpu::Plan
    pub fn new(
        engine: &Engine,
        rotary: &Rotary,
        input: impl AsRef<Layout>,
        output: impl AsRef<Layout>,
    ) -> Result<Self> {
        let (input, output) = (input.as_ref(), output.as_ref());
        let head_size = input.dims()[3];
        if head_size > MAX_HEAD_SIZE {
            let expected = format!("a head size of at most {MAX_HEAD_SIZE}");
            return Err(Error::limit("input", expected, head_size));
        }
        check_shapes(input, output, head_size)?;
        let mut turns = rotary.column_turns(head_size)?;
        let rotated = turns.len();
        turns.resize(head_size.next_multiple_of(4), 0);
        let words =
            |quad: &[u64; 4]| [0, 32].map(|shift| quad.map(|turns| (turns >> shift) as u32));
        let table: Vec<_> = turns.as_chunks().0.iter().map(words).collect();
        let usage = wgpu::BufferUsages::STORAGE;
        let table =
            engine.filled_buffer("rotary frequencies", bytemuck::cast_slice(&table), usage)?;

        let mut storage = Storage::quads(input);
        // A quad's partners must form a quad too.
        storage.in_quads &= rotary.is_interleaved || rotated % 8 == 0;
        let shader = Shader::new("layer/rotary")
            .define("items", DISPATCH_ITEMS)
            .define("is_interleaved", rotary.is_interleaved)
            .define("in_quads", storage.in_quads)
            .buffer("turns", false)
            .reads("input", storage);
        Ok(Self {
            kernel: Pointwise::new(engine, shader, output, Some(table))?,
            head_size,
            rotated,
        })
    }

    /// Rotates row `r` of item `b` to the position `positions[b] + r`. One position can serve all
    /// items. The output may be the same view as the input.
    pub fn recording(
        &self,
        input: &Tensor,
        output: &Tensor,
        positions: &[i64],
    ) -> Result<Recording> {
        check_shapes(input.layout(), output.layout(), self.head_size)?;
        let position = each_item("positions", positions, input.layout().dims()[0])?;
        let (inputs, output) = ([("input", input)], ("output", output));
        check_in_place(&inputs, &[output])?;
        self.kernel.recording(&inputs, output, |block| {
            let [items, _, rows] = block.0.clone();
            let mut positions = [[0; 4]; DISPATCH_ITEMS];
            for (words, item) in positions.iter_mut().zip(items) {
                let first = position(item).wrapping_add(rows.start as i64);
                *words = [first as u32, (first >> 32) as u32, 0, 0];
            }
            let rotated = [self.rotated as u32, 0, 0, 0];
            Params { shape: block.shape(self.head_size), rotated, positions }
        })
    }
}

fn check_shapes(input: &Layout, output: &Layout, head_size: usize) -> Result<()> {
    check_floats("input", input, &with_columns(input, head_size))?;
    check_floats("output", output, input.shape())
}
