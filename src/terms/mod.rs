//! Score terms: all that changes a score, or hides a pair on the device.
//!
//! A term is one file here and one in `shaders/terms/`. It declares its inputs and their checks, its
//! tables, its passes before and after the kernel, its hooks, and its gradients. Kernels call the
//! hooks, and name no term.

mod alibi;
mod bias;
mod check;
mod custom;
mod deberta;
mod distances;
mod dropout;
mod gradient;
mod grid;
mod hook;
mod padding;
mod pairs;
mod set;
mod shaw;
mod sinks;
mod softcap;
mod t5;
mod tables;
mod vectors;
mod xl;

use std::fmt::Debug;

pub(crate) use check::operand;
use gradient::Gradient;
pub(crate) use gradient::RowSums;
pub(crate) use hook::Hook;
pub(crate) use set::Terms;
pub(crate) use tables::{FINGERPRINT, Tables};

use crate::call::{Access, Binder, Call, Recorder, TABLES};
use crate::error::Result;
use crate::runtime::{Params, Runtime, Shader};
use crate::schedule::{Axes, Band, Words};
use crate::spec::{Attention, Input, Layouts, Shape};
use crate::tensor::Layout;

/// Every term, in the order in which their hooks apply.
const KINDS: &[Kind] = &[
    softcap::KIND,
    t5::KIND,
    alibi::KIND,
    shaw::KIND,
    xl::KIND,
    grid::KIND,
    deberta::KIND,
    bias::KIND,
    custom::KIND,
    padding::KIND,
    sinks::KIND,
    dropout::KIND,
];

/// What is known of a term before any call.
struct Kind {
    /// That of its WGSL file, and of its position scheme if it is one.
    name: &'static str,
    is_position_scheme: bool,
    inputs: &'static [TermInput],
    /// The term of a call, if the call has it. Its inputs have not been checked yet.
    build: fn(&Attention, &Layouts) -> Option<Box<dyn Term>>,
}

/// A tensor that only one term reads.
struct TermInput {
    input: Input,
    axes: Axes,
    access: Access,
    is_needed: bool,
    /// Turns the caller's layout into one that has those axes.
    arrange: fn(Layout) -> Layout,
}

impl TermInput {
    const fn needed(input: Input, axes: Axes) -> Self {
        Self { input, axes, access: Access::Read, is_needed: true, arrange: std::convert::identity }
    }

    const fn optional(input: Input, axes: Axes) -> Self {
        Self { is_needed: false, ..Self::needed(input, axes) }
    }
}

/// What a term's `Visible` hook depends on.
#[derive(Clone, Debug)]
pub(crate) struct Dependence {
    /// On the item or the head.
    pub(crate) on_plane: bool,
    pub(crate) on_copies: Vec<Input>,
}

/// One term of one call. Only `hooks` must be written.
trait Term: Debug + Send + Sync {
    fn hooks(&self) -> &'static [Hook];

    /// Checks its settings, and the shapes of its inputs. Those that it needs are there.
    fn check(&self, _: &Layouts, _: &Shape) -> Result<()> {
        Ok(())
    }

    /// Checks what takes a device, before any of its shaders is compiled.
    fn check_on(&self, _: &Runtime, _: &Call) -> Result<()> {
        Ok(())
    }

    /// The inputs that are copied whole into the tables, once for each recording. They become f32,
    /// but for the caller's own 32-bit integers. The parameter of an input's name is its first word.
    fn copied(&self) -> Vec<Input> {
        Vec::new()
    }

    /// What its `Visible` hook depends on, beside the positions.
    fn visibility(&self) -> Option<Dependence> {
        None
    }

    /// Whether its hooks have loops, which count towards a thread's budget.
    fn has_loops(&self) -> bool {
        false
    }

    /// Adds what its hooks read to a shader that calls them.
    fn bind(&self, shader: Shader, _: &Binder<'_>) -> Shader {
        shader
    }

    /// Reserves a band's tables, adds constants to its schedule, and sets the term's parameters.
    fn lay_out(&self, _: &Call, _: &Band, _: &mut Tables, _: &mut Words) -> Result<()> {
        Ok(())
    }

    /// The shaders of its passes, by their jobs' names.
    fn passes(&self, _: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        Vec::new()
    }

    /// Records the passes that fill its tables.
    fn before(&self, _: &mut Recorder<'_>, _: &Tables) -> Result<()> {
        Ok(())
    }

    /// Sets the parameters that may change from one recording to the next.
    fn record_params(&self, _: &Layouts, _: &mut Params) {}

    /// Whether [`after`](Self::after) adds to the rows' values.
    fn adds_values(&self) -> bool {
        false
    }

    /// Records the passes that follow the kernel.
    fn after(&self, _: &mut Recorder<'_>, _: &Tables) -> Result<()> {
        Ok(())
    }

    /// What it adds to a backward pass. There, all of the above but `after` applies too.
    fn gradient(&self) -> Option<&dyn Gradient> {
        None
    }
}

/// The part of a term's WGSL file that stands under `pass == name`. It can write the tables.
fn pass(term: &'static str, name: &'static str) -> Shader {
    Binder::on_band("terms/shared/pass")
        .define("terms", vec![term])
        .define("pass", name)
        .buffer(TABLES, true)
}

/// For [`Term::bind`], where hooks read the tables.
fn with_tables(shader: Shader) -> Shader {
    if shader.binds(TABLES) { shader } else { shader.buffer(TABLES, false) }
}
