//! The terms of one call, as kernels see them.

use super::{Hook, KINDS, Kind, Tables, Term};
use crate::call::{Binder, Call, Recorder};
use crate::error::Result;
use crate::runtime::Shader;
use crate::schedule::{Band, Words};
use crate::spec::{Attention, Layouts};

#[derive(Debug)]
pub(crate) struct Terms(Vec<Member>);

#[derive(Debug)]
struct Member {
    name: &'static str,
    is_position_scheme: bool,
    term: Box<dyn Term>,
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

    pub(crate) fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        self.all().flat_map(|term| term.passes(binder)).collect()
    }

    pub(crate) fn lay_out(&self, call: &Call, band: &Band, words: &mut Words) -> Result<Tables> {
        let mut tables = Tables::default();
        self.all().try_for_each(|term| term.lay_out(call, band, &mut tables, words))?;
        Ok(tables)
    }

    pub(crate) fn before(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        self.all().try_for_each(|term| term.before(recorder, tables))
    }

    pub(crate) fn adds_values(&self) -> bool {
        self.all().any(Term::adds_values)
    }

    pub(crate) fn after(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        self.all().try_for_each(|term| term.after(recorder, tables))
    }

    fn all(&self) -> impl Iterator<Item = &dyn Term> {
        self.0.iter().map(|member| &*member.term)
    }
}

/// A term with none of the hooks leaves no trace, so that calls with and without it share the shader.
fn hook<'a>(
    members: impl Iterator<Item = &'a Member>,
    mut shader: Shader,
    binder: &Binder<'_>,
    hooks: &[Hook],
) -> Shader {
    let has = |member: &Member, hook| member.term.hooks().contains(hook);
    let members: Vec<_> =
        members.filter(|member| hooks.iter().any(|hook| has(member, hook))).collect();
    for hook in hooks {
        let names = members.iter().filter(|member| has(member, hook)).map(|member| member.name);
        shader = shader.define(hook.variable(), names.collect::<Vec<_>>());
    }
    shader = shader.define("terms", members.iter().map(|member| member.name).collect::<Vec<_>>());
    members.iter().fold(shader, |shader, member| member.term.bind(shader, binder))
}
