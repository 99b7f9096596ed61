//! Mesa's software drivers silently end a thread's loops after 65,535 turns in all. The crate's own
//! loops stay under that, but nobody knows beforehand how long the application's take. So a shader
//! that has those checks at its end that it can still loop.

use ndarray::Ix1;

use super::{
    ALL_AXES, Block, Commands, LaunchGrid, Named, Params, Pipeline, Processor, Resource, Runtime,
    Shader, Storage, View, fitting_lengths,
};
use crate::error::{Error, Result};
use crate::tensor::{Element, Layout};

/// The binding of shaders that include `runtime/loop_watch.wgsl`.
pub(crate) const LOOP_WATCH: &str = "loop_watch";

/// One quad, which starts with NaN once a loop of one recording has been cut.
#[derive(Clone, Debug)]
pub(crate) struct LoopWatch(View);

impl Runtime {
    pub(crate) fn may_cut_loops(&self) -> bool {
        self.capabilities().processor == Processor::Cpu
    }
}

impl LoopWatch {
    /// The shader behind [`spoil`](Self::spoil). Once it has been compiled, this only looks it up.
    pub(crate) fn spoiler(runtime: &Runtime, element: Element) -> Result<Pipeline> {
        let shader = Shader::new("runtime/spoil").writes("output", Storage::scalars(element));
        runtime.pipeline(shader.buffer(LOOP_WATCH, false))
    }

    /// Watches the commands that follow.
    pub(crate) fn start(runtime: &Runtime, commands: &mut Commands) -> Result<Self> {
        let watch = Self(runtime.allocate(LOOP_WATCH, Layout::new(Element::F32, [4]))?);
        // The commands may run again, on other inputs.
        commands.fill(runtime, 0..1, 0, |_| watch.resource())?;
        commands.loop_watches.push(watch.clone());
        Ok(watch)
    }

    pub(crate) fn resource(&self) -> Resource<'_> {
        Resource::whole(self.0.buffer())
    }

    /// Turns a result into NaN if a loop was cut. No error reaches an application that submits the
    /// commands itself.
    pub(crate) fn spoil(
        &self,
        runtime: &Runtime,
        commands: &mut Commands,
        (name, result): Named<'_>,
    ) -> Result<()> {
        let (layout, binding) = (*result.layout(), runtime.limits().tensor_bytes());
        let pipeline = Self::spoiler(runtime, layout.element())?;
        let lengths = fitting_lengths(layout.dims(), &[(layout, ALL_AXES)], binding);
        Block::all(layout.dims(), lengths).try_for_each(|block| {
            let (params, grid) = (
                Params::default().with("shape", block.lengths()),
                LaunchGrid::of_quads(block.lengths()),
            );
            commands.dispatch(&pipeline, &params, grid, |binding| match binding {
                LOOP_WATCH => self.resource(),
                _ => Resource::tensor(name, result.part(&block, ALL_AXES)),
            })
        })
    }

    /// For commands that have been submitted.
    pub(super) async fn check(&self, runtime: &Runtime) -> Result<()> {
        if runtime.download::<Ix1>(&self.0).await?[0].is_nan() {
            let expected = "about 400 turns for each pair, since this software driver ends longer \
                            loops early";
            return Err(Error::limit("the loops of the custom functions", expected, "more"));
        }
        Ok(())
    }
}
