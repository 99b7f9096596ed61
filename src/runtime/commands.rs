//! Checked work, as plain data that names buffers and pipelines by handle.

use std::ops::Range;
use std::sync::Arc;

use super::pipeline::Field;
use super::scratch::Sizes;
use super::view::Memory;
use super::{
    Buffer, Limits, LoopWatch, Opaque, PLAIN_THREADS, Params, Pipeline, Runtime, Scratch, Turn,
    View,
};
use crate::error::{Error, Result};

/// Dispatches in order. All of them run in one compute pass.
#[derive(Clone, Debug)]
#[must_use]
pub(crate) struct Commands {
    pub(super) dispatches: Vec<Dispatch>,
    pub(super) scratch: Sizes,
    /// Whether much the same commands follow for each token. Their passes then create no buffer and
    /// no bind group.
    pub(crate) is_step: bool,
    pub(super) loop_watches: Vec<LoopWatch>,
    pub(super) turns: Vec<Arc<dyn Turn>>,
    limits: Limits,
}

#[derive(Clone, Debug)]
pub(super) struct Dispatch {
    pub(super) program: Program,
    pub(super) grid: LaunchGrid,
    pub(super) slicing: Slicing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slicing {
    Free,
    /// No slice may end within it, or between it and a tied neighbour.
    Tied,
    /// It is left out where all the commands are one pass.
    OnlyInSlices,
}

#[derive(Clone, Debug)]
pub(super) enum Program {
    Own(BoundShader),
    /// The application's, which counts as one workgroup, since it cannot be cut.
    Foreign(Opaque),
}

#[derive(Clone, Debug)]
pub(super) struct BoundShader {
    pub(super) pipeline: Pipeline,
    /// The shader's `Params`.
    pub(super) words: Vec<u32>,
    /// The word that each launch sets to its first workgroup.
    pub(super) first_workgroup: usize,
    pub(super) bindings: Vec<(Memory, Range<u64>)>,
}

/// What a shader's binding gets.
#[derive(Clone)]
pub(crate) enum Resource<'a> {
    Tensor {
        /// For errors.
        name: &'a str,
        view: View,
        /// The index by which the shader knows the view's first element.
        origin: [usize; 4],
    },
    Buffer(&'a Buffer, Range<u64>),
    Scratch(Scratch, Range<u64>),
    /// A table from the host, in whole quads. Shaders only read it.
    Inline(&'a Arc<[u8]>),
}

impl<'a> Resource<'a> {
    pub(crate) fn tensor(name: &'a str, view: View) -> Self {
        Self::Tensor { name, view, origin: [0; 4] }
    }

    pub(crate) fn whole(buffer: &'a Buffer) -> Self {
        Self::Buffer(buffer, 0..buffer.size())
    }
}

/// A flat grid of workgroups.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LaunchGrid {
    pub(crate) workgroups: usize,
    /// The most multiply-adds of one workgroup, or as many as would take the same time.
    pub(crate) work: u64,
}

impl LaunchGrid {
    /// For a shader whose threads do not cooperate, and each move about `elements` numbers.
    pub(crate) fn plain(threads: usize, elements: usize) -> Self {
        /// The multiply-adds that a GPU does while one number comes from memory.
        const ELEMENT_WORK: u64 = 32;
        let work = (PLAIN_THREADS * elements.max(1)) as u64 * ELEMENT_WORK;
        Self { workgroups: threads.div_ceil(PLAIN_THREADS), work }
    }

    /// For a shader that includes `runtime/pointwise.wgsl`.
    pub(crate) fn of_quads(dims: [usize; 4]) -> Self {
        Self::plain(dims[0] * dims[1] * dims[2] * dims[3].div_ceil(4), 12)
    }
}

impl Commands {
    pub(crate) fn new(runtime: &Runtime) -> Self {
        Self {
            dispatches: Vec::new(),
            scratch: Sizes::new(),
            is_step: false,
            loop_watches: Vec::new(),
            turns: Vec::new(),
            limits: runtime.limits(),
        }
    }

    /// One dispatch of the application's, of about so many multiply-adds.
    pub(crate) fn foreign(runtime: &Runtime, dispatch: Opaque, work: u64) -> Self {
        let (program, grid) = (Program::Foreign(dispatch), LaunchGrid { workgroups: 1, work });
        Self {
            dispatches: vec![Dispatch { program, grid, slicing: Slicing::Free }],
            ..Self::new(runtime)
        }
    }

    /// These commands, and then others.
    pub(crate) fn then(mut self, next: Self) -> Self {
        self.append(next);
        self
    }

    pub(crate) fn append(&mut self, mut next: Self) {
        self.dispatches.append(&mut next.dispatches);
        self.is_step |= next.is_step;
        self.loop_watches.append(&mut next.loop_watches);
        self.turns.append(&mut next.turns);
        next.scratch.into_iter().for_each(|(scratch, bytes)| self.need(scratch, bytes));
    }

    /// Keeps them in one slice, so that they run wholly or not at all. It is for quick work.
    pub(crate) fn tied(mut self) -> Self {
        self.dispatches.iter_mut().for_each(|dispatch| dispatch.slicing = Slicing::Tied);
        self
    }

    /// For checks that only slices need, since some of those may run without the others.
    pub(crate) fn only_in_slices(mut self) -> Self {
        self.dispatches.iter_mut().for_each(|dispatch| dispatch.slicing = Slicing::OnlyInSlices);
        self
    }

    /// What they need of all scratch buffers together.
    pub(crate) fn scratch_bytes(&self) -> u64 {
        let real = self.scratch.iter().filter(|(scratch, _)| **scratch != Scratch::UNBOUND);
        real.map(|(_, bytes)| bytes).sum()
    }

    /// In multiply-adds.
    pub(super) fn work(&self) -> u64 {
        let grids = self.dispatches.iter().map(|dispatch| dispatch.grid);
        grids
            .map(|grid| grid.work.saturating_mul(grid.workgroups as u64))
            .fold(0, u64::saturating_add)
    }

    /// Zeroes whole quads of a scratch buffer. This is a dispatch, since wgpu's own clear would end
    /// the pass, and Metal allows only so many passes.
    pub(crate) fn clear(
        &mut self,
        runtime: &Runtime,
        scratch: Scratch,
        bytes: Range<u64>,
    ) -> Result<()> {
        let quads = bytes.start / 16..bytes.end / 16;
        self.fill(runtime, quads, 0, |_| Resource::Scratch(scratch, 0..bytes.end))
    }

    pub(super) fn fill<'a>(
        &mut self,
        runtime: &Runtime,
        quads: Range<u64>,
        word: u32,
        resource: impl Fn(&'static str) -> Resource<'a>,
    ) -> Result<()> {
        let params = Params::default().with("first_quad", quads.start).with("end_quad", quads.end);
        let grid = LaunchGrid::plain((quads.end - quads.start) as usize, 4);
        self.dispatch(&runtime.filler()?, &params.with("word", word), grid, resource)
    }

    /// Adds a dispatch, with the resource that `resource` gives for each binding's name.
    pub(crate) fn dispatch<'a>(
        &mut self,
        pipeline: &Pipeline,
        params: &Params,
        grid: LaunchGrid,
        resource: impl Fn(&'static str) -> Resource<'a>,
    ) -> Result<()> {
        if grid.workgroups == 0 {
            return Ok(());
        }
        if u32::try_from(grid.workgroups).is_err() {
            return Err(Error::limit("workgroups", "fewer than 2^32", grid.workgroups));
        }
        let bound = pipeline.shader.bindings.iter().map(|binding| match resource(binding.name) {
            Resource::Tensor { name, view, origin } => {
                binding.tensor.map_or(Ok(()), |planned| planned.check(name, view.layout()))?;
                self.bind(name, view, origin)
            }
            Resource::Buffer(buffer, bytes) => {
                Ok(BoundBytes::raw(Memory::Buffer(buffer.clone()), bytes))
            }
            Resource::Scratch(scratch, bytes) => {
                Ok(BoundBytes::raw(Memory::Scratch(scratch), bytes))
            }
            Resource::Inline(table) => {
                Ok(BoundBytes::raw(Memory::Inline(table.clone()), 0..table.len() as u64))
            }
        });
        let bound: Vec<BoundBytes> = bound.collect::<Result<_>>()?;

        let (mut words, mut first_workgroup) = (Vec::new(), 0);
        for field in &pipeline.fields {
            match field {
                Field::FirstWorkgroup => {
                    first_workgroup = words.len();
                    words.push(0);
                }
                Field::Strides(binding) => words.extend(bound[*binding].strides),
                Field::Offset(binding) => words.push(bound[*binding].offset),
                Field::Given(name) => words.extend(params.words(name).ok_or_else(|| {
                    Error::Device(format!("the shader {pipeline:?} got no parameter {name}"))
                })?),
            }
        }
        let bindings: Vec<_> = bound.into_iter().map(|bound| (bound.memory, bound.bytes)).collect();
        for (memory, bytes) in &bindings {
            if let Memory::Scratch(scratch) = memory {
                // Even an empty tensor needs a buffer to bind.
                self.need(*scratch, bytes.end.max(16));
            }
        }
        let pipeline = pipeline.clone();
        let program = Program::Own(BoundShader { pipeline, words, first_workgroup, bindings });
        self.dispatches.push(Dispatch { program, grid, slicing: Slicing::Free });
        Ok(())
    }

    pub(crate) fn need(&mut self, scratch: Scratch, bytes: u64) {
        let size = self.scratch.entry(scratch).or_default();
        *size = bytes.max(*size);
    }

    /// Binds from an aligned byte before the view's first.
    fn bind(&self, name: &str, view: View, origin: [usize; 4]) -> Result<BoundBytes> {
        let (Limits { alignment, binding_bytes, .. }, layout) = (self.limits, *view.layout());
        let element = layout.element().size() as u64;
        // An empty view may start past its buffer.
        let first_byte = if layout.is_empty() { 0 } else { layout.offset() as u64 * element };
        let end = match &view.memory {
            _ if !layout.is_empty() => layout.buffer_size(),
            // No binding may be empty.
            Memory::Buffer(buffer) => buffer.size().min(16) / 4 * 4,
            _ => 16,
        };
        let bytes = first_byte / alignment * alignment..end;
        if bytes.end.saturating_sub(bytes.start) > binding_bytes {
            let expected =
                format!("rows and tables that each fit one binding of {binding_bytes} bytes");
            return Err(Error::limit(name, expected, format!("{layout:?}")));
        }
        // A shader's arithmetic wraps too, which brings every index of the view into the binding.
        let strides = layout.broadcast_strides().map(|stride| stride as u32);
        let before =
            origin.iter().zip(strides).map(|(&first, stride)| stride.wrapping_mul(first as u32));
        let offset = before.fold(((first_byte - bytes.start) / element) as u32, u32::wrapping_sub);
        Ok(BoundBytes { memory: view.memory, bytes, strides, offset })
    }
}

/// The bytes of a binding, and how a shader finds a tensor's elements in them.
struct BoundBytes {
    memory: Memory,
    bytes: Range<u64>,
    strides: [u32; 4],
    offset: u32,
}

impl BoundBytes {
    fn raw(memory: Memory, bytes: Range<u64>) -> Self {
        Self { memory, bytes, strides: [0; 4], offset: 0 }
    }
}
