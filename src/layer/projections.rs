//! A layer's operations around attention, on tensors in scratch memory.

use super::Projection::{Key, KeyGlobal, Output, Query, QueryGlobal, Value, ValueGlobal};
use super::call::Operands;
use super::group::Group;
use super::rows::Rows;
use super::{GlobalForm, Layer, LayerWeights, Projection};
use crate::error::Result;
use crate::kernels::{LaterRows, Tiling};
use crate::ops::{Cast, Context, KvCache, Linear, Rotation};
use crate::runtime::{Commands, Runtime, Scratch, View};
use crate::spec::{Input, Inputs, Outputs};
use crate::tensor::{Element, Layout};

#[derive(Debug)]
pub(crate) struct Projections {
    pub(crate) runtime: Runtime,
    pub(super) layer: Layer,
    /// That of the heads.
    pub(super) element: Element,
    /// In the order of [`Projection`]. Where those are the caller's own, copies take their place.
    pub(crate) linears: Vec<Linear>,
    copies: Vec<Cast>,
    pub(crate) rotation: Option<Rotation>,
    /// Of the queries and of the keys.
    pub(super) norms: Option<[View; 2]>,
    /// Whether heads also stay as they were before their norm, for a backward pass.
    pub(super) keeps_unnormed: bool,
    /// For each projection that has heads of its own.
    singles: Vec<(Projection, Group)>,
}

impl Projections {
    /// For weights that have been checked.
    pub(super) fn compile(
        context: &Context,
        layer: &Layer,
        weights: &LayerWeights,
        operands: &Operands<View>,
        later: LaterRows,
    ) -> Result<Self> {
        let (runtime, layer) = (context.runtime.clone(), layer.clone());
        let is_half =
            context.tiling == Tiling::Matrix && operands.input.layout().element() == Element::F16;
        let element = if is_half { Element::F16 } else { Element::F32 };
        let ((linears, copies, rotation, singles), norms) =
            (Default::default(), weights.norms.clone());
        let keeps_unnormed = false;
        let mut all = Self {
            runtime,
            layer,
            element,
            linears,
            copies,
            rotation,
            norms,
            keeps_unnormed,
            singles,
        };
        let input = &operands.input;
        if let Some(rotary) = &all.layer.rotary {
            let queries = *all.heads(Query, input)?.layout();
            all.rotation = Some(Rotation::new(context, rotary, &queries, &queries)?);
        }
        for &projection in all.layer.projections() {
            let tokens = operands.tokens_of(projection);
            let joined = *all.joined(projection, tokens)?.layout();
            let (read, written) = match projection {
                Output => (&joined, operands.output.layout()),
                _ => (tokens.layout(), &joined),
            };
            match weights.get(projection) {
                Some(weights) => {
                    all.linears.push(Linear::new(context, weights, read, written, later)?)
                }
                None => all.copies.push(Cast::new(context, read, written)?),
            }
        }
        let has_heads = |own: &&Projection| match all.layer.global_form {
            GlobalForm::Separate => **own != Output,
            _ => **own < Output,
        };
        for projection in Vec::from_iter(Projection::ALL.iter().filter(has_heads).copied()) {
            let tokens = operands.tokens_of(projection);
            all.singles.push((projection, Group::single(context, &all, projection, tokens)?));
        }
        Ok(all)
    }

    /// What attention reads and writes. `cached` are the inputs that a cache gives.
    pub(super) fn attention_operands(
        &self,
        operands: &Operands<View>,
        cached: Option<Inputs<View>>,
    ) -> Result<(Inputs<View>, Outputs<View>)> {
        let (input, (_, source)) = (&operands.input, operands.source());
        let q = self.heads(Query, input)?;
        let mut inputs = match cached {
            Some(inputs) => inputs,
            None => Inputs::new(q, self.heads(Key, source)?, self.heads(Value, source)?)
                .lengths(operands.batch.lengths.clone()),
        };
        inputs.batch.segment_ids.clone_from(&operands.batch.segment_ids);
        inputs.batch.global_mask.clone_from(&operands.batch.global_mask);
        if self.layer.global_form == GlobalForm::Separate {
            inputs = inputs
                .with(Input::QGlobal, self.heads(QueryGlobal, input)?)
                .with(Input::KGlobal, self.heads(KeyGlobal, source)?)
                .with(Input::VGlobal, self.heads(ValueGlobal, source)?);
        }
        inputs.dropout_seed = operands.dropout_seed;
        let inputs =
            operands.extras.iter().fold(inputs, |all, (role, extra)| all.with(*role, extra));
        let weights = operands.weights.clone();
        Ok((inputs, Outputs { weights, ..Outputs::new(self.heads(Output, input)?) }))
    }

    /// The queries of a call whose items have these `lengths` in a cache, or that has none.
    pub(super) fn queries(
        &self,
        operands: &Operands<View>,
        lengths: Option<&[u64]>,
    ) -> Result<Commands> {
        let rows = match (lengths, self.layer.attention.query_offset) {
            (Some(lengths), None) => {
                let queries = operands.input.layout().dims()[2] as u64;
                Rows::at(operands, Self::last_positions(lengths, queries))
            }
            _ => Rows::of(&self.layer, operands, Query),
        };
        self.project_each(&[Query], &rows)
    }

    pub(super) fn keys_and_values(&self, operands: &Operands<View>) -> Result<Commands> {
        self.project_each(&[Key, Value], &Rows::of(&self.layer, operands, Key))
    }

    /// By way of heads in scratch memory.
    pub(super) fn append(
        &self,
        operands: &Operands<View>,
        cache: &mut KvCache,
        counts: &[usize],
    ) -> Result<Commands> {
        let (_, source) = operands.source();
        let rows = source.layout().dims()[2];
        let firsts = Self::last_positions(&cache.lengths_after(rows, counts)?, rows as u64);
        let projected = self.project_each(&[Key, Value], &Rows::at(operands, firsts))?;
        let (k, v) = (self.heads(Key, source)?, self.heads(Value, source)?);
        Ok(projected.then(cache.append_last(&k, &v, counts)?))
    }

    /// A projection's linear map, or the copy of what the caller has projected.
    pub(super) fn map(
        &self,
        projection: Projection,
        read: &View,
        written: &View,
    ) -> Result<Commands> {
        match self.linears.get(projection as usize) {
            Some(linear) => linear.commands(read, written),
            None => {
                let name = ["queries", "keys", "values", "output"][projection as usize];
                self.copies[projection as usize].commands((name, read), (name, written))
            }
        }
    }

    pub(super) fn project_out(&self, input: &View, output: &View) -> Result<Commands> {
        self.map(Output, &self.joined(Output, input)?, output)
    }

    /// `[B, heads, L, size]`: a projection's heads before their norm, if the layer keeps those.
    pub(super) fn unnormed(&self, projection: Projection, tokens: &View) -> Result<Option<View>> {
        let own = self.singles.iter().find(|(own, _)| *own == projection);
        let Some((_, group)) = own.filter(|_| self.norm(projection).is_some()) else {
            return Ok(None);
        };
        Ok(Some(
            group.projected(self, tokens)?.with_layout(*self.heads(projection, tokens)?.layout()),
        ))
    }

    /// Where `rows` rows start if they are the last of sequences of these lengths.
    pub(super) fn last_positions(lengths: &[u64], rows: u64) -> Vec<i64> {
        lengths.iter().map(|&length| length.wrapping_sub(rows) as i64).collect()
    }

    fn project_each(&self, roles: &[Projection], rows: &Rows<'_>) -> Result<Commands> {
        let mut groups = self.singles.iter().filter(|(own, _)| roles.contains(&own.role()));
        groups.try_fold(Commands::new(&self.runtime), |all, (_, group)| {
            Ok(group.commands(self, rows)?.into_iter().fold(all, Commands::then))
        })
    }

    pub(super) fn norm(&self, projection: Projection) -> Option<&View> {
        self.norms.as_ref()?.get(projection.role() as usize)
    }

    pub(super) fn rotation_of(&self, projection: Projection) -> Option<&Rotation> {
        self.rotation.as_ref().filter(|_| projection.role() != Value)
    }

    /// `[B, L, heads × size]` for these tokens: what a projection writes, or what the output's reads.
    pub(super) fn joined(&self, projection: Projection, tokens: &View) -> Result<View> {
        let ([_, batch, rows, _], (heads, size)) =
            (tokens.layout().dims(), self.layer.heads_of(projection));
        let layout = Layout::new(self.element, [batch, rows, heads * size]);
        self.runtime.check_buffer_size(projection, layout.buffer_size())?;
        Ok(View::scratch(scratch(projection), layout))
    }

    /// The same as `[B, heads, L, size]`.
    pub(super) fn heads(&self, projection: Projection, tokens: &View) -> Result<View> {
        let joined = self.joined(projection, tokens)?;
        Ok(joined.with_layout(joined.layout().split_heads(self.layer.heads_of(projection).0)?))
    }
}

/// Where a projection's heads lie. All layers share these buffers.
pub(super) fn scratch(projection: Projection) -> Scratch {
    let names =
        ["queries", "keys", "values", "attended", "global queries", "global keys", "global values"];
    Scratch(names[projection as usize])
}
