//! The terms of one call, as kernels see them.

use super::{Dependence, FINGERPRINT, Gradient, Hook, KINDS, Kind, RowSums, Tables, Term};
use crate::call::{Access, Binder, Call, Recorder, TABLES};
use crate::error::Result;
use crate::runtime::{LoopWatch, Params, Runtime, Shader, Storage, Summation, WordCopy};
use crate::schedule::{Band, Words};
use crate::spec::{Attention, Input, Layouts};
use crate::tensor::{Element, Layout};

#[derive(Debug)]
pub(crate) struct Terms(Vec<Member>);

#[derive(Debug)]
struct Member {
    name: &'static str,
    is_position_scheme: bool,
    term: Box<dyn Term>,
}

impl Member {
    fn has(&self, hook: Hook, call: &Call) -> bool {
        let gradient = self.term.gradient().filter(|_| call.is_backward());
        self.term.hooks().contains(&hook)
            || gradient.is_some_and(|own| own.hooks(call).contains(&hook))
    }
}

impl Terms {
    /// For a call that has been checked.
    pub(crate) fn new(attention: &Attention, layouts: &Layouts) -> Self {
        let member = |&Kind { name, is_position_scheme, build, .. }| {
            Some(Member { name, is_position_scheme, term: build(attention, layouts)? })
        };
        Self(KINDS.iter().filter_map(member).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, hook: Hook, call: &Call) -> bool {
        self.0.iter().any(|member| member.has(hook, call))
    }

    /// Gives a shader these hooks of every term, and what they read.
    pub(crate) fn hook(&self, shader: Shader, binder: &Binder<'_>, hooks: &[Hook]) -> Shader {
        hook(self.0.iter(), shader, binder, hooks)
    }

    /// As [`hook`](Self::hook), for the position scheme alone.
    pub(crate) fn hook_position(
        &self,
        shader: Shader,
        binder: &Binder<'_>,
        hooks: &[Hook],
    ) -> Shader {
        hook(self.0.iter().filter(|member| member.is_position_scheme), shader, binder, hooks)
    }

    /// Checks what takes a device, and compiles the shaders that are not the kernels' or the passes'.
    pub(crate) fn prepare(&self, runtime: &Runtime, call: &Call) -> Result<()> {
        self.all().try_for_each(|term| term.check_on(runtime, call))?;
        if self.has_watched_loops(runtime) {
            for result in call.operands.iter().filter(|own| own.access == Access::Written) {
                LoopWatch::spoiler(runtime, result.layout.element())?;
            }
        }
        self.copied(call).try_for_each(|(input, layout)| {
            if is_copied_exactly(input, layout) {
                WordCopy::new(runtime).map(drop)
            } else {
                copier(runtime, layout).map(drop)
            }
        })
    }

    pub(crate) fn visibility(&self) -> Option<Dependence> {
        self.all().find_map(Term::visibility)
    }

    /// Whether the hooks have loops that the driver may cut.
    pub(crate) fn has_watched_loops(&self, runtime: &Runtime) -> bool {
        runtime.may_cut_loops() && self.all().any(Term::has_loops)
    }

    pub(crate) fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let backward = self.gradients(binder.call).flat_map(|gradient| gradient.passes(binder));
        self.all().flat_map(|term| term.passes(binder)).chain(backward).collect()
    }

    pub(crate) fn lay_out(&self, call: &Call, band: &Band, words: &mut Words) -> Result<Tables> {
        let mut tables = Tables::default();
        // They come first, so that all bands find them in one place.
        for (input, layout) in self.copied(call) {
            tables.reserve(input.name(), copy_of(layout).buffer_size() / 4);
        }
        tables.reserve(FINGERPRINT, if self.visibility().is_some() { 4 } else { 0 });
        tables.copies = tables.bytes();
        self.all().try_for_each(|term| term.lay_out(call, band, &mut tables, words))?;
        tables.start_zeros();
        self.gradients(call).try_for_each(|gradient| gradient.lay_out(call, band, &mut tables))?;
        Ok(tables)
    }

    pub(crate) fn before(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        for (input, layout) in self.copied(recorder.call).filter(|_| recorder.is_first) {
            let Some(source) = recorder.view(input.name()) else { continue };
            let copy = Recorder::in_tables(
                copy_of(layout).with_offset(tables.area(input.name()).start as usize),
            );
            let (runtime, copy) = (recorder.runtime, (input.name(), &copy));
            if is_copied_exactly(input, layout) {
                WordCopy::new(runtime)?.copy(recorder.commands, &source, copy)?;
            } else {
                copier(runtime, layout)?.copy(recorder.commands, &source, copy)?;
            }
        }
        self.all().try_for_each(|term| term.before(recorder, tables))?;
        recorder.clear_tables(tables.zeros())?;
        self.gradients(recorder.call).try_for_each(|gradient| gradient.before(recorder, tables))
    }

    pub(crate) fn record_params(&self, layouts: &Layouts) -> Params {
        let mut params = Params::default();
        self.all().for_each(|term| term.record_params(layouts, &mut params));
        params
    }

    pub(crate) fn adds_values(&self) -> bool {
        self.all().any(Term::adds_values)
    }

    pub(crate) fn after(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        self.all().try_for_each(|term| term.after(recorder, tables))
    }

    /// Whether some gradient needs [`RowSums::queries`].
    pub(crate) fn reads_queries(&self, call: &Call) -> bool {
        self.gradients(call).any(|gradient| gradient.reads_queries(call))
    }

    /// Whether some term adds to the gradient of the queries or of the keys.
    pub(crate) fn add_to(&self, input: Input, call: &Call) -> bool {
        self.gradients(call).any(|gradient| gradient.adds_to(input))
    }

    pub(crate) fn add_gradients(
        &self,
        recorder: &mut Recorder<'_>,
        tables: &Tables,
        sums: &RowSums,
    ) -> Result<()> {
        self.gradients(recorder.call)
            .try_for_each(|gradient| gradient.after(recorder, tables, sums))
    }

    fn copied<'a>(&self, call: &'a Call) -> impl Iterator<Item = (Input, &'a Layout)> + use<'a> {
        let inputs: Vec<_> =
            self.all().flat_map(Term::copied).chain(call.storage().copied()).collect();
        inputs.into_iter().filter_map(|input| Some((input, call.layout(input.name())?)))
    }

    /// None, in a forward call.
    fn gradients(&self, call: &Call) -> impl Iterator<Item = &dyn Gradient> + use<'_> {
        let is_backward = call.is_backward();
        self.all().filter_map(Term::gradient).filter(move |_| is_backward)
    }

    fn all(&self) -> impl Iterator<Item = &dyn Term> {
        self.0.iter().map(|member| &*member.term)
    }
}

/// Whether the copy of an input holds its own words, and not f32.
fn is_copied_exactly(input: Input, layout: &Layout) -> bool {
    Input::USERS.contains(&input) && layout.element().is_wide_integer()
}

fn copier(runtime: &Runtime, input: &Layout) -> Result<Summation> {
    Summation::new(runtime, Storage::scalars(input.element()), Storage::FLOATS)
}

fn copy_of(input: &Layout) -> Layout {
    Layout::new(Element::F32, input.dims())
}

/// A term with none of the hooks leaves no trace, so that calls with and without it share the shader.
fn hook<'a>(
    members: impl Iterator<Item = &'a Member>,
    mut shader: Shader,
    binder: &Binder<'_>,
    hooks: &[Hook],
) -> Shader {
    let has = |member: &Member, &hook: &Hook| member.has(hook, binder.call);
    let members: Vec<_> =
        members.filter(|member| hooks.iter().any(|hook| has(member, hook))).collect();
    for hook in hooks {
        let names = members.iter().filter(|member| has(member, hook)).map(|member| member.name);
        shader = shader.define(hook.variable(), names.collect::<Vec<_>>());
    }
    shader = shader.define("terms", members.iter().map(|member| member.name).collect::<Vec<_>>());
    shader = members.iter().fold(shader, |shader, member| member.term.bind(shader, binder));
    let is_kept = |hook| hooks.contains(hook) && members.iter().any(|member| has(member, hook));
    if [Hook::Keep, Hook::KeepGradients].iter().any(is_kept) {
        shader = shader.define("writes_words", true).buffer(TABLES, true);
    }
    shader
}
