//! A layer's steps around attention, on tensors in scratch memory.

use super::call::Operands;
use super::gpu::{Engine, Recording, ScratchKind, Tensor, Tensors};
use super::{KvCache, Linear, LinearWeights, Rotation};
use crate::Projection::{self, Key, KeyGlobal, Output, Query, QueryGlobal, Value, ValueGlobal};
use crate::{Element, GlobalForm, Input, Layer, Layout, Outputs, Result};

#[derive(Debug)]
pub(super) struct Steps {
    pub(super) engine: Engine,
    pub(super) layer: Layer,
    /// In the order of [`Projection`].
    pub(super) linears: Vec<Linear>,
    pub(super) rotation: Option<Rotation>,
}

impl Steps {
    pub(super) fn compile(
        engine: &Engine,
        layer: &Layer,
        weights: &[LinearWeights],
        operands: &Operands<Tensor>,
    ) -> Result<Self> {
        let (engine, layer) = (engine.clone(), layer.clone());
        let mut steps = Self { engine, layer, linears: Vec::new(), rotation: None };
        let (input, (_, source)) = (&operands.input, operands.source());
        if let Some(rotary) = &steps.layer.rotary {
            let queries = steps.heads(Query, input)?;
            steps.rotation = Some(Rotation::new(&steps.engine, rotary, &queries, &queries)?);
        }
        for (projection, weights) in Projection::ALL.into_iter().zip(weights) {
            let (read, written) = match projection.role() {
                Output => (&steps.joined(Output, input)?, &operands.output),
                Query => (input, &steps.joined(projection, input)?),
                _ => (source, &steps.joined(projection, source)?),
            };
            steps.linears.push(Linear::new(&steps.engine, weights, read, written)?);
        }
        Ok(steps)
    }

    /// What attention reads and writes.
    pub(super) fn attention_operands(
        &self,
        operands: &Operands<Tensor>,
        cache: Option<&KvCache>,
    ) -> Result<(Tensors, Outputs<Tensor>)> {
        let (input, (_, source)) = (&operands.input, operands.source());
        let q = self.heads(Query, input)?;
        let mut inputs = match cache {
            Some(cache) => cache.inputs(&q),
            None => Tensors::new(q, self.heads(Key, source)?, self.heads(Value, source)?),
        };
        if self.layer.global_form == GlobalForm::Separate {
            inputs = inputs
                .with(Input::QGlobal, self.heads(QueryGlobal, input)?)
                .with(Input::KGlobal, self.heads(KeyGlobal, source)?)
                .with(Input::VGlobal, self.heads(ValueGlobal, source)?);
        }
        let inputs =
            operands.extras.iter().fold(inputs, |all, (role, extra)| all.with(*role, extra));
        let weights = operands.weights.clone();
        Ok((inputs, Outputs { weights, ..Outputs::new(self.heads(Output, input)?) }))
    }

    /// `positions` are those of the first row of each item, or of all items.
    pub(super) fn queries(&self, input: &Tensor, positions: &[i64]) -> Result<Recording> {
        self.project_each(&[Query], input, positions)
    }

    pub(super) fn keys_and_values(&self, source: &Tensor, positions: &[i64]) -> Result<Recording> {
        self.project_each(&[Key, Value], source, positions)
    }

    pub(super) fn append(
        &self,
        source: &Tensor,
        cache: &mut KvCache,
        counts: Option<&[usize]>,
    ) -> Result<Recording> {
        let rows = [source.layout().dims()[2]];
        let counts = counts.unwrap_or(&rows);
        let positions =
            Self::last_positions(&cache.lengths_after(rows[0], counts)?, rows[0] as u64);
        let projected = self.keys_and_values(source, &positions)?;
        let (k, v) = (self.heads(Key, source)?, self.heads(Value, source)?);
        Ok(projected.then(cache.append_last(&k, &v, counts)?))
    }

    pub(super) fn project_out(&self, input: &Tensor, output: &Tensor) -> Result<Recording> {
        self.linears[Output as usize].recording(&self.joined(Output, input)?, output)
    }

    /// Where `rows` rows start if they are the last of sequences of these lengths.
    pub(super) fn last_positions(lengths: &[u64], rows: u64) -> Vec<i64> {
        lengths.iter().map(|&length| length.wrapping_sub(rows) as i64).collect()
    }

    fn project_each(
        &self,
        roles: &[Projection],
        tokens: &Tensor,
        positions: &[i64],
    ) -> Result<Recording> {
        let is_separate = self.layer.global_form == GlobalForm::Separate;
        let separate = roles.iter().filter_map(|role| role.global()).filter(|_| is_separate);
        let mut projections = roles.iter().copied().chain(separate);
        projections.try_fold(Recording::new(&self.engine), |all, projection| {
            Ok(all.then(self.project(projection, tokens, positions)?))
        })
    }

    /// Fills the heads of a projection, rotated if the layer asks for that.
    fn project(
        &self,
        projection: Projection,
        tokens: &Tensor,
        positions: &[i64],
    ) -> Result<Recording> {
        let rotation = self.rotation.as_ref().filter(|_| projection.role() != Value);
        let mut projected = self.joined(projection, tokens)?;
        if rotation.is_some() {
            // The attended values have no use for their memory yet.
            projected = Tensor::scratch(ScratchKind::Layer(Output as usize), *projected.layout());
        }
        let mut recording = match projection {
            // No other row's global query is ever read.
            QueryGlobal => self.project_global_rows(projection, tokens, &projected, positions)?,
            _ => self.linears[projection as usize].recording(tokens, &projected)?,
        };
        if let (GlobalForm::Replacing, Some(global)) = (self.layer.global_form, projection.global())
        {
            recording =
                recording.then(self.project_global_rows(global, tokens, &projected, positions)?);
        }
        if let Some(rotation) = rotation {
            let heads = self.heads(projection, tokens)?;
            let unrotated = projected.with_layout(*heads.layout());
            recording = recording.then(rotation.recording(&unrotated, &heads, positions)?);
        }
        Ok(recording)
    }

    fn project_global_rows(
        &self,
        projection: Projection,
        tokens: &Tensor,
        projected: &Tensor,
        positions: &[i64],
    ) -> Result<Recording> {
        let [_, batch, rows, _] = tokens.layout().dims();
        let runs_of = |item| self.layer.global_rows(item, positions[item % positions.len()], rows);
        let runs: Vec<_> = (0..batch).map(runs_of).collect();
        let (mut recording, mut first_item) = (Recording::new(&self.engine), 0);
        for alike in runs.chunk_by(Vec::eq) {
            let items = first_item..first_item + alike.len();
            first_item = items.end;
            for run in &alike[0] {
                let [read, written] = [tokens, projected].map(|tensor| {
                    let window = [None, Some(items.clone()), Some(run.clone()), None];
                    tensor.with_layout(tensor.layout().window(window))
                });
                recording =
                    recording.then(self.linears[projection as usize].recording(&read, &written)?);
            }
        }
        Ok(recording)
    }

    /// `[B, L, heads × size]` for these tokens: what a projection writes, or what the output's reads.
    fn joined(&self, projection: Projection, tokens: &Tensor) -> Result<Tensor> {
        let ([_, batch, rows, _], (heads, size)) =
            (tokens.layout().dims(), self.layer.heads_of(projection));
        let layout = Layout::new(Element::F32, [batch, rows, heads * size]);
        self.engine.check_buffer_size(projection, layout.buffer_size())?;
        Ok(Tensor::scratch(ScratchKind::Layer(projection as usize), layout))
    }

    /// The same as `[B, heads, L, size]`.
    fn heads(&self, projection: Projection, tokens: &Tensor) -> Result<Tensor> {
        let joined = self.joined(projection, tokens)?;
        Ok(joined.with_layout(joined.layout().split_heads(self.layer.heads_of(projection).0)?))
    }
}
