//! Checked work that has not been put in an encoder yet.

use std::ops::Range;

use super::measure::Timestamps;
use super::pipeline::Pipeline;
use super::scratch::{ScratchKind, ScratchSizes};
use super::slices::{self, Cursor};
use super::tensor::Memory;
use super::{Engine, Slices, Tensor, wgpu};
use crate::shader::{PLAIN_THREADS, Storage};
use crate::{Error, Layout, Result};

/// The dispatches of one or more operations on given tensors, checked and ready.
///
/// [`encode`](Self::encode) it whole, as often as needed, or take it in [`slices`](Self::slices).
#[derive(Clone, Debug)]
#[must_use = "nothing runs until the recording is encoded or submitted"]
pub struct Recording {
    pub(super) engine: Engine,
    pub(super) steps: Vec<Step>,
    pub(super) scratch: ScratchSizes,
    /// Set only while the recording is being timed.
    pub(super) timestamps: Option<Timestamps>,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Clear(ScratchKind, Range<u64>),
    Dispatch(Dispatch),
}

#[derive(Clone, Debug)]
pub(super) struct Dispatch {
    pub(super) pipeline: Pipeline,
    /// `View` in `shaders/common/tensors.wgsl`, for each tensor.
    pub(super) views: Vec<[u32; 8]>,
    pub(super) params: Vec<u8>,
    pub(super) buffers: Vec<Bound>,
    pub(super) grid: Grid,
}

#[derive(Clone, Debug)]
pub(super) enum Bound {
    Buffer(wgpu::Buffer, Range<u64>),
    Scratch(ScratchKind, Range<u64>),
}

/// What a shader's binding gets.
pub(crate) enum Resource<'a> {
    /// A part of a tensor, with the tensor's name in errors.
    Tensor(&'a str, &'a Tensor, Layout),
    Buffer(&'a wgpu::Buffer),
    Scratch(ScratchKind, u64),
}

/// A flat grid of workgroups.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub(crate) workgroups: usize,
    /// The most multiply-adds of one workgroup, or as many as would take the same time.
    pub(crate) work: u64,
}

impl Grid {
    /// For a shader whose threads do not cooperate, and each move about `elements` numbers.
    pub(crate) fn plain(threads: usize, elements: usize) -> Self {
        /// The multiply-adds that a GPU does while one number comes from memory.
        const ELEMENT_WORK: u64 = 32;
        let work = (PLAIN_THREADS * elements.max(1)) as u64 * ELEMENT_WORK;
        Self { workgroups: threads.div_ceil(PLAIN_THREADS), work }
    }
}

impl Recording {
    pub(crate) fn new(engine: &Engine) -> Self {
        Self {
            engine: engine.clone(),
            steps: Vec::new(),
            scratch: ScratchSizes::default(),
            timestamps: None,
        }
    }

    /// This recording, and then another of the same device.
    pub fn then(mut self, mut next: Recording) -> Self {
        self.steps.append(&mut next.steps);
        self.scratch = self.scratch.max(next.scratch);
        self
    }

    /// Adds all the work to the application's encoder, as labelled compute passes. It does not
    /// submit, wait or compile, and on an error it has recorded nothing.
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        // One queue orders all command buffers, so whole recordings can share scratch memory.
        let scratch = {
            let mut shared = self.engine.scratch();
            shared.grow(&self.engine, self.scratch)?;
            shared.clone()
        };
        slices::encode(self, Cursor::default(), u64::MAX, &scratch, encoder).map(drop)
    }

    /// The work in pieces of the engine's [slice budget](Engine::with_slice_budget), to be submitted
    /// one by one. The slices have scratch memory of their own, so other calls can run between them.
    pub fn slices(&self) -> Result<Slices> {
        Slices::new(self.clone())
    }

    /// In multiply-adds.
    pub(super) fn work(&self) -> u64 {
        let grids = self.steps.iter().map(|step| match step {
            Step::Dispatch(Dispatch { grid, .. }) => {
                grid.work.saturating_mul(grid.workgroups as u64)
            }
            Step::Clear(..) => 0,
        });
        grids.fold(0, u64::saturating_add)
    }

    pub(crate) fn clear(&mut self, kind: ScratchKind, bytes: Range<u64>) {
        self.scratch.need(kind, bytes.end);
        self.steps.push(Step::Clear(kind, bytes));
    }

    /// Adds a dispatch, with the resource that `resource` gives for each binding's name.
    pub(crate) fn dispatch<'a>(
        &mut self,
        pipeline: &Pipeline,
        params: &impl bytemuck::NoUninit,
        grid: Grid,
        resource: impl Fn(&'static str) -> Resource<'a>,
    ) -> Result<()> {
        if grid.workgroups == 0 {
            return Ok(());
        }
        if u32::try_from(grid.workgroups).is_err() {
            return Err(Error::limit("workgroups", "fewer than 2^32", grid.workgroups));
        }
        let (mut views, mut buffers) = (Vec::new(), Vec::new());
        for binding in &pipeline.shader.bindings {
            buffers.push(match resource(binding.name) {
                Resource::Tensor(name, tensor, part) => {
                    binding
                        .tensor
                        .iter()
                        .try_for_each(|planned| check_storage(name, *planned, &part))?;
                    let (bytes, view) = self.bind(name, &part)?;
                    views.push(view);
                    match tensor.memory {
                        Memory::Buffer(ref buffer) => Bound::Buffer(buffer.clone(), bytes),
                        Memory::Scratch(kind) => {
                            // Even an empty tensor needs a buffer to bind.
                            self.scratch.need(kind, bytes.end.max(16));
                            Bound::Scratch(kind, bytes)
                        }
                    }
                }
                Resource::Buffer(buffer) => Bound::Buffer(buffer.clone(), 0..buffer.size()),
                Resource::Scratch(kind, bytes) => {
                    self.scratch.need(kind, bytes);
                    Bound::Scratch(kind, 0..bytes)
                }
            });
        }
        let (pipeline, params) = (pipeline.clone(), bytemuck::bytes_of(params).to_vec());
        self.steps.push(Step::Dispatch(Dispatch { pipeline, views, params, buffers, grid }));
        Ok(())
    }

    /// The bytes to bind, from an aligned offset, and the view that finds the tensor in them.
    fn bind(&self, name: &str, layout: &Layout) -> Result<(Range<u64>, [u32; 8])> {
        let limits = self.engine.limits();
        let element = layout.element().size() as u64;
        let first_byte = layout.offset() as u64 * element;
        let bytes = first_byte / limits.alignment * limits.alignment..layout.buffer_size();
        if bytes.end - bytes.start > limits.binding_bytes {
            let expected = format!(
                "rows and tables that each fit one binding of {} bytes",
                limits.binding_bytes
            );
            return Err(Error::limit(name, expected, format!("{layout:?}")));
        }
        let [items, heads, rows, columns] = layout.steps().map(|step| step as u32);
        let offset = ((first_byte - bytes.start) / element) as u32;
        Ok((bytes, [items, heads, rows, columns, offset, 0, 0, 0]))
    }
}

fn check_storage(name: &str, planned: Storage, layout: &Layout) -> Result<()> {
    if planned.element != layout.element() {
        return Err(Error::element(
            name,
            format!("{}, as planned", planned.element),
            layout.element(),
        ));
    }
    if planned.in_quads && !Storage::quads(layout).in_quads {
        let expected = "a last stride of 1, and other strides and an offset that are multiples of 4, \
                        as planned (plan with this layout to lift that)";
        return Err(Error::shape(name, expected, format!("{layout:?}")));
    }
    Ok(())
}
