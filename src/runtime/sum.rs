//! Sums tensors over some of their axes, with the same bits each time.

use super::{
    ALL_AXES, Block, Commands, LaunchGrid, Named, Params, Pipeline, Resource, Runtime, Scratch,
    Shader, Storage, View, fitting_lengths,
};
use crate::error::Result;
use crate::tensor::{Element, Layout};

/// The most numbers that a thread sums. Longer sums take several rounds.
const GROUP: usize = 64;
/// Rounds take turns with these.
const ROUNDS: [Scratch; 2] = [Scratch("odd sums"), Scratch("even sums")];
/// Of the tensor that is summed at once. It bounds the scratch memory of the rounds.
const MOST_BYTES: u64 = 64 << 20;

/// Reads tensors of one storage, and writes tensors of another.
#[derive(Clone, Debug)]
pub(crate) struct Summation {
    runtime: Runtime,
    pipeline: Pipeline,
    /// From f32 to f32, at any strides.
    of_floats: Pipeline,
}

/// A thread sums `group` neighbours along `axis`.
#[derive(Clone, Copy)]
struct Round {
    axis: usize,
    group: usize,
    adds: bool,
}

impl Summation {
    /// Only an output of single f32 can be added to.
    pub(crate) fn new(runtime: &Runtime, input: Storage, output: Storage) -> Result<Self> {
        let compile = |input, output| {
            let shader = Shader::new("runtime/sum").define("can_add", output == Storage::FLOATS);
            runtime.pipeline(shader.reads("input", input).writes("output", output))
        };
        let (pipeline, of_floats) =
            (compile(input, output)?, compile(Storage::FLOATS, Storage::FLOATS)?);
        Ok(Self { runtime: runtime.clone(), pipeline, of_floats })
    }

    /// From f32 to f32. Once it has been compiled, this only looks it up.
    pub(crate) fn of_floats(runtime: &Runtime) -> Result<Self> {
        Self::new(runtime, Storage::FLOATS, Storage::FLOATS)
    }

    /// Zeroes a tensor, where the input's storage is single f32.
    pub(crate) fn clear(&self, commands: &mut Commands, (name, target): Named<'_>) -> Result<()> {
        let nothing = View::scratch(ROUNDS[0], Layout::new(Element::F32, [1]));
        let round = Round { axis: 0, group: 0, adds: false };
        self.parts(target, target, None).try_for_each(|[_, part]| {
            round.record(commands, &self.pipeline, &nothing, (name, &part))
        })
    }

    /// Copies between tensors of one shape, in different buffers.
    pub(crate) fn copy(
        &self,
        commands: &mut Commands,
        source: &View,
        (name, target): Named<'_>,
    ) -> Result<()> {
        let round = Round { axis: 0, group: 1, adds: false };
        self.parts(source, target, None).try_for_each(|[source, part]| {
            round.record(commands, &self.pipeline, &source, (name, &part))
        })
    }

    /// Adds `source` to `target`, summed over the axes on which the target has length 1.
    pub(crate) fn add(
        &self,
        commands: &mut Commands,
        source: &View,
        (name, target): Named<'_>,
    ) -> Result<()> {
        for [mut source, mut target] in self.parts(source, target, Some(MOST_BYTES)) {
            let pipelines = [&self.pipeline].into_iter().chain(std::iter::repeat(&self.of_floats));
            for (pipeline, scratch) in pipelines.zip(ROUNDS.into_iter().cycle()) {
                let (from, to) = (source.layout().dims(), target.layout().dims());
                // The longest comes first, which leaves the least for later rounds.
                let mut axis = (0..4).rev().max_by_key(|&axis| from[axis] / to[axis]).unwrap_or(0);
                if axis == 3 {
                    (source, target, axis) = (source.swapped(2, 3), target.swapped(2, 3), 2);
                }
                let (mut dims, to) = (source.layout().dims(), target.layout().dims());
                let group = (dims[axis] / to[axis]).min(GROUP);
                dims[axis] = dims[axis].div_ceil(group);
                let adds = dims == to;
                let sums = if adds {
                    target.clone()
                } else {
                    View::scratch(scratch, Layout::new(Element::F32, dims))
                };
                Round { axis, group, adds }.record(commands, pipeline, &source, (name, &sums))?;
                if adds {
                    break;
                }
                source = sums;
            }
        }
        Ok(())
    }

    /// Matching parts of both that fit a binding, and that would take at most `bytes` as f32.
    fn parts<'a>(
        &self,
        source: &'a View,
        target: &'a View,
        bytes: Option<u64>,
    ) -> impl Iterator<Item = [View; 2]> {
        parts_of([source, target], self.runtime.limits().tensor_bytes(), bytes)
    }
}

/// Cuts a source and its target into parts that fit a `binding`, and as f32 any `bytes` too.
pub(super) fn parts_of(
    views: [&View; 2],
    binding: u64,
    bytes: Option<u64>,
) -> impl Iterator<Item = [View; 2]> {
    let dims = views[0].layout().dims();
    let mut lengths = fitting_lengths(dims, &views.map(|view| (*view.layout(), ALL_AXES)), binding);
    if let Some(bytes) = bytes {
        let floats = Layout::new(Element::F32, lengths);
        lengths = fitting_lengths(lengths, &[(floats, ALL_AXES)], bytes.min(binding));
    }
    Block::all(dims, lengths).map(move |block| views.map(|view| view.part(&block, ALL_AXES)))
}

impl Round {
    fn record(
        self,
        commands: &mut Commands,
        pipeline: &Pipeline,
        source: &View,
        (name, target): Named<'_>,
    ) -> Result<()> {
        let dims = target.layout().dims();
        let params = Params::default()
            .with("shape", dims)
            .with("axis", [0, 1, 2, 3].map(|axis| usize::from(axis == self.axis)))
            .with("length", source.layout().dims()[self.axis])
            .with("group", self.group)
            .with("adds", self.adds);
        let grid = LaunchGrid::of_quads(dims);
        let grid = LaunchGrid { work: grid.work * self.group.div_ceil(3).max(1) as u64, ..grid };
        commands.dispatch(pipeline, &params, grid, |binding| {
            Resource::tensor(name, if binding == "input" { source } else { target }.clone())
        })
    }
}
