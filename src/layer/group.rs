//! The one way from tokens to heads: linear maps into one tensor, and then one dispatch that norms,
//! rotates and stores them.

use super::Projection::{Key, Output, Query, QueryGlobal, Value};
use super::projections::{Projections, scratch};
use super::rows::Rows;
use super::{GlobalForm, Projection};
use crate::error::Result;
use crate::ops::{Context, Destination, JointLinear, Pool, Store};
use crate::runtime::{Commands, Scratch, View};
use crate::spec::Input;
use crate::tensor::Layout;

/// Projections that read the same tokens: one by itself, or the three that fill a cache together.
#[derive(Debug)]
pub(super) struct Group {
    /// With the column at which each starts.
    members: Vec<(Projection, usize)>,
    columns: usize,
    /// All its maps as one, for decoding. Absent where a weight must be cut to fit a binding.
    joint: Option<JointLinear>,
    /// Absent where the heads stay in scratch memory and have no norm.
    store: Option<Store>,
}

impl Group {
    /// One projection, into its heads in scratch memory.
    pub(super) fn single(
        context: &Context,
        all: &Projections,
        projection: Projection,
        tokens: &View,
    ) -> Result<Self> {
        let [columns, _] = all.layer.weight_shape(projection);
        let group = Self { members: vec![(projection, 0)], columns, joint: None, store: None };
        let store = all.norm(projection).map(|_| group.compile_store(context, all, tokens, None));
        Ok(Self { store: store.transpose()?, ..group })
    }

    /// The queries into scratch memory, and the keys and values into a pool like this one.
    pub(super) fn cached(
        context: &Context,
        all: &Projections,
        tokens: &View,
        pool: &Pool,
        sequences: usize,
    ) -> Result<Self> {
        let projections = [Query, Key, Value];
        let starts = JointLinear::starts(projections.map(|own| all.layer.weight_shape(own)[0]));
        let joint = all.linears.first_chunk().map(|linears: &[_; 3]| {
            let weights = linears.each_ref().map(|linear| &linear.weights);
            JointLinear::new(context, weights, tokens.layout(), all.element, sequences)
        });
        let group = Self {
            members: projections.into_iter().zip(starts).collect(),
            columns: starts[3],
            joint: joint.transpose()?.flatten(),
            store: None,
        };
        Ok(Self { store: Some(group.compile_store(context, all, tokens, Some(pool))?), ..group })
    }

    /// Whether one buffer holds all that it projects from these tokens.
    pub(super) fn fits(&self, all: &Projections, tokens: &View) -> bool {
        self.projected(all, tokens).is_ok()
    }

    /// The linear maps, and what then makes heads of their results.
    pub(super) fn commands(&self, all: &Projections, rows: &Rows<'_>) -> Result<[Commands; 2]> {
        let first = self.members[0].0;
        let tokens = rows.operands.tokens_of(first);
        let projected = self.projected(all, tokens)?;
        let mut commands = Commands::new(&all.runtime);
        let heads = all.heads(first, tokens)?;
        if let Some(store) = &self.store {
            let destinations = self.destinations(all, &heads, rows.cache.map(|(pool, _)| pool));
            let pool = rows.cache.map(|(pool, append)| (pool, append.after.write));
            let (input, place) = (projected.swapped(0, 1), |item, row| rows.place(item, row));
            commands.append(store.commands(
                ("input", &input),
                &destinations,
                pool,
                rows.positions.as_deref(),
                place,
            )?);
        } else if let Some(rotation) = all.rotation_of(first) {
            let unturned = projected.with_layout(*heads.layout());
            commands.append(rotation.commands(&unturned, &heads, rows.angles())?);
        }
        Ok([self.project(all, tokens, &projected, rows)?, commands])
    }

    /// What its maps write. That is the heads themselves where nothing is done to them.
    pub(super) fn projected(&self, all: &Projections, tokens: &View) -> Result<View> {
        let ([_, batch, rows, _], first) = (tokens.layout().dims(), self.members[0].0);
        let memory = match self.members[..] {
            [_] if self.store.is_none() && all.rotation_of(first).is_none() => scratch(first),
            [_] if self.store.is_some() && all.keeps_unnormed => unnormed(first),
            // The attended values have no use for their memory yet.
            [_] => scratch(Output),
            _ => Scratch("projected"),
        };
        let layout = Layout::new(all.element, [batch, rows, self.columns]);
        all.runtime.check_buffer_size(first, layout.buffer_size())?;
        Ok(View::scratch(memory, layout))
    }

    fn project(
        &self,
        all: &Projections,
        tokens: &View,
        projected: &View,
        rows: &Rows<'_>,
    ) -> Result<Commands> {
        // For many rows each map has a kernel of its own, which need not choose among weights.
        let joint = self.joint.as_ref().filter(|_| rows.is_decoding());
        let joint = joint.map_or(Ok(None), |linear| linear.commands(tokens, projected))?;
        let is_projected = joint.is_some();
        let mut commands = joint.unwrap_or_else(|| Commands::new(&all.runtime));
        for &(projection, start) in &self.members {
            let columns = start..start + all.layer.weight_shape(projection)[0];
            let own = projected.window([None, None, None, Some(columns)]);
            let on_global_rows = match (all.layer.global_form, projection) {
                (GlobalForm::Replacing, _) => projection.global(),
                // No other row's global query is ever read.
                (_, QueryGlobal) => Some(projection),
                _ => None,
            };
            if !is_projected && projection != QueryGlobal {
                commands.append(all.map(projection, rows.operands.tokens_of(projection), &own)?);
            }
            let Some(global) = on_global_rows else { continue };
            for window in rows.global_windows(&all.layer, tokens.layout()) {
                let [read, written] = [tokens, &own].map(|tensor| tensor.window(window.clone()));
                commands.append(all.linears[global as usize].commands(&read, &written)?);
            }
        }
        Ok(commands)
    }

    fn compile_store(
        &self,
        context: &Context,
        all: &Projections,
        tokens: &View,
        pool: Option<&Pool>,
    ) -> Result<Store> {
        let (heads, layer) = (all.heads(self.members[0].0, tokens)?, &all.layer);
        let (rotary, epsilon) = (layer.rotary.as_ref(), layer.norm_epsilon.unwrap_or(0.0));
        let destinations = self.destinations(all, &heads, pool);
        Store::new(&context.hardware()?, all.element, &destinations, rotary, epsilon)
    }

    /// `heads` are those of its first projection.
    fn destinations<'a>(
        &self,
        all: &'a Projections,
        heads: &'a View,
        pool: Option<&'a Pool>,
    ) -> Vec<Destination<'a>> {
        let pooled = pool.into_iter().flat_map(Pool::destinations);
        let places = [Destination::new(Input::Q, heads)].into_iter().chain(pooled);
        let of_member = |(place, &(projection, first_column)): (Destination<'a>, _)| Destination {
            first_column,
            norm: all.norm(projection),
            ..place
        };
        places.zip(&self.members).map(of_member).collect()
    }
}

/// Where a projection's heads stay as they were before their norm.
fn unnormed(projection: Projection) -> Scratch {
    Scratch(match projection {
        Query => "unnormed queries",
        Key => "unnormed keys",
        QueryGlobal => "unnormed global queries",
        _ => "unnormed global keys",
    })
}
