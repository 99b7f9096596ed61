//! A layer's operations around attention, on tensors in scratch memory.

use super::Projection::{Key, KeyGlobal, Output, Query, QueryGlobal, Value, ValueGlobal};
use super::call::Operands;
use super::{GlobalForm, Layer, LayerWeights, Projection};
use crate::error::Result;
use crate::kernels::{LaterRows, Tiling};
use crate::ops::{Context, KvCache, Linear, Part, Placement, Rotation, Store};
use crate::runtime::{Commands, Runtime, Scratch, View};
use crate::spec::{Input, Inputs, Outputs};
use crate::tensor::{Element, Layout, Window};

#[derive(Debug)]
pub(crate) struct Projections {
    pub(crate) runtime: Runtime,
    pub(super) layer: Layer,
    /// That of the heads.
    pub(super) element: Element,
    /// In the order of [`Projection`].
    pub(crate) linears: Vec<Linear>,
    pub(crate) rotation: Option<Rotation>,
    /// Of the queries and of the keys, or none.
    pub(super) norms: Vec<Norm>,
}

#[derive(Debug)]
pub(super) struct Norm {
    pub(super) weight: View,
    /// It rotates too.
    store: Store,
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
        let (linears, rotation, norms) = Default::default();
        let mut all = Self { runtime, layer, element, linears, rotation, norms };
        let (input, (_, source)) = (&operands.input, operands.source());
        if let Some(rotary) = &all.layer.rotary {
            let queries = *all.heads(Query, input)?.layout();
            all.rotation = Some(Rotation::new(context, rotary, &queries, &queries)?);
        }
        for weight in weights.norms.iter().flatten().cloned() {
            let (queries, layer) = (all.heads(Query, input)?, &all.layer);
            let part = Part { norm: Some(&weight), ..Part::new(Input::Q, &queries) };
            let (rotary, epsilon) = (layer.rotary.as_ref(), layer.norm_epsilon.unwrap_or(0.0));
            let store = Store::new(&context.hardware()?, element, &[part], rotary, epsilon)?;
            all.norms.push(Norm { weight, store });
        }
        for (projection, weights) in Projection::ALL.into_iter().zip(&weights.projections) {
            let (read, written) = match projection.role() {
                Output => (&all.joined(Output, input)?, &operands.output),
                Query => (input, &all.joined(projection, input)?),
                _ => (source, &all.joined(projection, source)?),
            };
            all.linears.push(Linear::new(
                context,
                weights,
                read.layout(),
                written.layout(),
                later,
            )?);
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
            None => Inputs::new(q, self.heads(Key, source)?, self.heads(Value, source)?),
        };
        if self.layer.global_form == GlobalForm::Separate {
            inputs = inputs
                .with(Input::QGlobal, self.heads(QueryGlobal, input)?)
                .with(Input::KGlobal, self.heads(KeyGlobal, source)?)
                .with(Input::VGlobal, self.heads(ValueGlobal, source)?);
        }
        if let Some(lengths) = &operands.padded_lengths {
            inputs = inputs.padded_lengths(lengths.iter().copied());
        }
        inputs.dropout_seed = operands.dropout_seed;
        let inputs =
            operands.extras.iter().fold(inputs, |all, (role, extra)| all.with(*role, extra));
        let weights = operands.weights.clone();
        Ok((inputs, Outputs { weights, ..Outputs::new(self.heads(Output, input)?) }))
    }

    /// Where the first query of each item stands, or that of all items.
    pub(super) fn query_positions(
        &self,
        operands: &Operands<View>,
        cache: Option<&KvCache>,
    ) -> Vec<i64> {
        let [uncached, queries] =
            [operands.source().1, &operands.input].map(|tokens| tokens.layout().dims()[2] as u64);
        match (self.layer.attention.query_offset, cache) {
            (Some(offset), _) => vec![offset],
            (None, Some(cache)) => Self::last_positions(&cache.lengths, queries),
            (None, None) => Self::last_positions(&[uncached], queries),
        }
    }

    /// `positions` are those of the first row of each item, or of all items.
    pub(super) fn queries(&self, input: &View, positions: &[i64]) -> Result<Commands> {
        self.project_each(&[Query], input, positions)
    }

    pub(super) fn keys_and_values(&self, source: &View, positions: &[i64]) -> Result<Commands> {
        self.project_each(&[Key, Value], source, positions)
    }

    pub(super) fn append(
        &self,
        source: &View,
        cache: &mut KvCache,
        counts: Option<&[usize]>,
    ) -> Result<Commands> {
        let rows = [source.layout().dims()[2]];
        let counts = counts.unwrap_or(&rows);
        let positions =
            Self::last_positions(&cache.lengths_after(rows[0], counts)?, rows[0] as u64);
        let projected = self.keys_and_values(source, &positions)?;
        let (k, v) = (self.heads(Key, source)?, self.heads(Value, source)?);
        Ok(projected.then(cache.append_last(&k, &v, counts)?))
    }

    pub(super) fn project_out(&self, input: &View, output: &View) -> Result<Commands> {
        self.linears[Output as usize].commands(&self.joined(Output, input)?, output)
    }

    /// Where `rows` rows start if they are the last of sequences of these lengths.
    pub(super) fn last_positions(lengths: &[u64], rows: u64) -> Vec<i64> {
        lengths.iter().map(|&length| length.wrapping_sub(rows) as i64).collect()
    }

    fn project_each(
        &self,
        roles: &[Projection],
        tokens: &View,
        positions: &[i64],
    ) -> Result<Commands> {
        let is_separate = self.layer.global_form == GlobalForm::Separate;
        let separate = roles.iter().filter_map(|role| role.global()).filter(|_| is_separate);
        let mut projections = roles.iter().copied().chain(separate);
        projections.try_fold(Commands::new(&self.runtime), |all, projection| {
            Ok(all.then(self.project(projection, tokens, positions)?))
        })
    }

    /// Fills the heads of a projection, normed and rotated if the layer asks for that.
    fn project(
        &self,
        projection: Projection,
        tokens: &View,
        positions: &[i64],
    ) -> Result<Commands> {
        let rotation = self.rotation.as_ref().filter(|_| projection.role() != Value);
        let norm = self.norms.get(projection.role() as usize);
        let mut projected = self.joined(projection, tokens)?;
        if rotation.is_some() || norm.is_some() {
            // The attended values have no use for their memory yet.
            projected = View::scratch(scratch(Output), *projected.layout());
        }
        let mut commands = match projection {
            // No other row's global query is ever read.
            QueryGlobal => self.project_global_rows(projection, tokens, &projected, positions)?,
            _ => self.linears[projection as usize].commands(tokens, &projected)?,
        };
        if let (GlobalForm::Replacing, Some(global)) = (self.layer.global_form, projection.global())
        {
            commands =
                commands.then(self.project_global_rows(global, tokens, &projected, positions)?);
        }
        let heads = self.heads(projection, tokens)?;
        let unfinished = projected.with_layout(*heads.layout());
        if let Some(Norm { weight, store }) = norm {
            let part = Part { norm: Some(weight), ..Part::new(Input::Q, &heads) };
            let place = |item: usize, row| Placement {
                position: positions[item % positions.len()].wrapping_add(row as i64),
                slot: None,
            };
            commands.append(store.commands(("input", &unfinished), &[part], place)?);
        } else if let Some(rotation) = rotation {
            commands.append(rotation.commands(&unfinished, &heads, positions)?);
        }
        Ok(commands)
    }

    fn project_global_rows(
        &self,
        projection: Projection,
        tokens: &View,
        projected: &View,
        positions: &[i64],
    ) -> Result<Commands> {
        let mut commands = Commands::new(&self.runtime);
        for rows in self.global_windows(tokens, positions) {
            let [read, written] = [tokens, projected].map(|tensor| tensor.window(rows.clone()));
            commands.append(self.linears[projection as usize].commands(&read, &written)?);
        }
        Ok(commands)
    }

    /// The parts of `tokens` that are global. Neighbouring items with the same ones share a part.
    pub(super) fn global_windows(&self, tokens: &View, positions: &[i64]) -> Vec<Window> {
        let [_, batch, rows, _] = tokens.layout().dims();
        let ranges_of =
            |item| self.layer.global_rows(item, positions[item % positions.len()], rows);
        let ranges: Vec<_> = (0..batch).map(ranges_of).collect();
        let (mut windows, mut first_item) = (Vec::new(), 0);
        for alike in ranges.chunk_by(Vec::eq) {
            let items = first_item..first_item + alike.len();
            first_item = items.end;
            for range in &alike[0] {
                windows.push([None, Some(items.clone()), Some(range.clone()), None]);
            }
        }
        windows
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
fn scratch(projection: Projection) -> Scratch {
    let names =
        ["queries", "keys", "values", "attended", "global queries", "global keys", "global values"];
    Scratch(names[projection as usize])
}
