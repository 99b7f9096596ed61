//! Makes the description and the arrays of a drawn call.

use std::ops::RangeInclusive;

use fastrand::Rng;
use ndarray::{Array, Array2, ArrayD, s};
use wgpu_attention::{Arrays, Attention, Custom, HostTensor, Input, Lengths, Pattern, Position};

use super::{Drawn, Part, Scheme};
use crate::layers::schemes::deberta_scale;
use crate::support::noise;

struct Builder<'a> {
    drawn: &'a Drawn,
    random: Rng,
    batch: usize,
    heads: usize,
    queries: usize,
    keys: usize,
    /// The tokens of all such parts so far.
    global_mask: Option<Array2<bool>>,
}

impl Drawn {
    pub(crate) fn build(&self) -> (Attention, Arrays<'static>) {
        let ((batch, key_heads, group), (queries, keys)) = (self.planes, self.lengths);
        let random = Rng::with_seed(self.seed);
        let (attention, arrays) = Builder {
            drawn: self,
            random,
            batch,
            heads: key_heads * group,
            queries,
            keys,
            global_mask: None,
        }
        .build();
        let arrays = match self.starts() {
            Some([queries, keys]) => arrays.lengths(Lengths::sequences(queries, keys)),
            None => arrays,
        };
        (attention, arrays.map(|input, array| self.plant(input.name(), array)))
    }
}

impl Builder<'_> {
    fn build(&mut self) -> (Attention, Arrays<'static>) {
        let Self { drawn, batch, heads, queries, keys, .. } = *self;
        let [has_lengths, is_ring, has_segments, has_global_inputs] = drawn.options;
        let is_ring = is_ring && keys > queries + 4;
        let lengths: Vec<_> = (0..batch)
            .map(|_| if has_lengths && !is_ring { self.random.usize(..=keys) } else { keys })
            .collect();
        let key_mask = self.flags(&[batch, keys], if drawn.variant.has_extras { 0.8 } else { 1.0 });
        let [q, k, v] = self.queries_keys_values(&lengths, &key_mask);
        let (position, mut arrays) = self.position(Arrays::new(q, k, v));
        let mut attention = Attention::new().position(position).causal(drawn.causal);
        if drawn.variant.scheme == Scheme::Deberta {
            attention = attention.scale(deberta_scale(drawn.head_sizes.0));
        }
        if drawn.variant.scheme == Scheme::Custom {
            (attention, arrays) = self.with_custom(attention, arrays);
        }
        if drawn.variant.has_extras {
            let bias_shape = [batch, heads, queries, keys].map(|length| self.or_one(length));
            let hiding = |value| if value < -1.8 { f32::NEG_INFINITY } else { value };
            let bias = noise(&bias_shape, self.random.u64(..)).mapv(hiding);
            let query_mask = self.flags(&[batch, queries], 0.9);
            if drawn.sequences.is_none() {
                arrays = arrays.with(Input::Bias, bias).with(Input::QueryMask, query_mask);
            }
            arrays = arrays
                .with(Input::KeyMask, key_mask.clone())
                .with(Input::Sinks, noise(&[heads], self.random.u64(..)))
                .dropout_seed(self.random.u64(..));
            attention = attention
                .dropout([0.001, 0.05, 0.5][self.random.usize(..3)])
                .softcap([1.5, 30.0][self.random.usize(..2)])
                .scale(self.random.f32() - 0.3);
        }
        if is_ring {
            // The widest windows that the ring still holds.
            let reach = keys - queries;
            let pattern = Pattern::window(self.random.usize(..reach), 3)
                | Pattern::dilated_window(reach / 3, 1, 3)
                | Pattern::chunks(None, &[self.random.usize(1..=reach)]);
            let lengths = (0..batch).map(|_| self.random.u64(..5 * keys as u64));
            return (attention.pattern(pattern), arrays.lengths(Lengths::ring(lengths)));
        }
        if has_global_inputs
            && drawn.parts.iter().any(|part| matches!(part, Part::Global(_) | Part::GlobalMask))
        {
            let [q, k, v] = self.queries_keys_values(&lengths, &key_mask);
            arrays = arrays.with(Input::QGlobal, q).with(Input::KGlobal, k).with(Input::VGlobal, v);
        }
        if has_segments {
            let (length, ids) = (self.random.usize(1..70), self.random.usize(2..5));
            let shape = (self.or_one(batch), keys);
            arrays = arrays.segment_ids(Array2::from_shape_fn(shape, |(b, j)| {
                ((j + 5 * b) / length % ids) as i64
            }));
        }
        if let Some(offset) = drawn.query_offset {
            attention = attention.query_offset(offset);
        }
        let mut parts: Vec<_> = drawn.parts.iter().map(|&part| self.part(part)).collect();
        if let Some(selected) = drawn.selected {
            parts.push(Pattern::selected(selected.rows, selected.block));
            arrays = arrays.with(Input::Selected, selected.lists(drawn));
        }
        let pattern = parts.into_iter().reduce(|a, b| a | b);
        let arrays = self.global_mask.take().into_iter().fold(arrays, Arrays::global_mask);
        (
            attention.pattern(pattern.unwrap_or_default()),
            if has_lengths { arrays.lengths(Lengths::cached(lengths)) } else { arrays },
        )
    }

    /// Keys that are padding hold NaN.
    fn queries_keys_values(
        &mut self,
        lengths: &[usize],
        key_mask: &ArrayD<bool>,
    ) -> [HostTensor<'static>; 3] {
        let Drawn { planes: (batch, key_heads, _), head_sizes: (head, value), variant, .. } =
            *self.drawn;
        let [k, v] = [head, value].map(|size| {
            let mut array = noise(&[batch, key_heads, self.keys, size], self.random.u64(..));
            for (at, &is_present) in key_mask.indexed_iter() {
                if !is_present || at[1] >= lengths[at[0]] {
                    array.slice_mut(s![at[0], .., at[1], ..]).fill(f32::NAN);
                }
            }
            HostTensor::from(array).cast(variant.elements.1)
        });
        let q = noise(&[batch, self.heads, self.queries, head], self.random.u64(..));
        [HostTensor::from(q).cast(variant.elements.0), k, v]
    }

    /// Its reach leaves some steps whole, and hides others.
    fn with_custom(
        &mut self,
        attention: Attention,
        arrays: Arrays<'static>,
    ) -> (Attention, Arrays<'static>) {
        let items = self.drawn.sequences.unwrap_or(self.batch);
        let gains = noise(&[items, self.heads, 7], self.random.u64(..));
        let reaches = Array::from_shape_simple_fn(self.heads, || self.random.u8(..90) as f32);
        let arrays = arrays.with(Input::User0, gains.clone()).with(Input::User5, reaches.clone());
        let gain = move |item: i64, head: i64, j: i64| {
            f64::from(gains[[item as usize, head as usize, (j - 3).clamp(0, 6) as usize]])
        };
        let slope = gain.clone();
        let custom = Custom::new()
            .tensor("gain", Input::User0)
            .tensor("reach", Input::User5)
            .score("return score + 0.3 * user_gain(item, head, j - 3) * score / (1.0 + abs(score));")
            .score_twin(move |score, item, head, _, j| score + 0.3 * gain(item, head, j) * score / (1.0 + score.abs()))
            .derivative("let size = 1.0 + abs(score);\nreturn 1.0 + 0.3 * user_gain(item, head, j - 3) / (size * size);")
            .derivative_twin(move |score, item, head, _, j| 1.0 + 0.3 * slope(item, head, j) / (1.0 + score.abs()).powi(2))
            .visible("return f32(abs(i - j)) <= user_reach(head);")
            .visible_twin(move |_, head, i, j| (i - j).abs() as f32 <= reaches[head as usize]);
        (attention.custom(custom), arrays)
    }

    fn position(&mut self, arrays: Arrays<'static>) -> (Position, Arrays<'static>) {
        let (heads, (head, value)) = (self.heads, self.drawn.head_sizes);
        let widest = [3, 12, 30][self.random.usize(..3)];
        let (left, right) = (self.random.usize(..widest), self.random.usize(..widest));
        let (table_heads, rows) = (self.or_one(heads), left + right + 1);
        let (buckets, is_other_form) = (self.random.usize(2..40), self.random.bool());
        let lines =
            (1..=self.keys.min(2 + buckets % 12)).rfind(|&lines| self.keys.is_multiple_of(lines));
        let mut table = |shape: &[usize]| {
            HostTensor::from(noise(shape, self.random.u64(..))).cast(self.drawn.variant.elements.1)
        };
        match self.drawn.variant.scheme {
            Scheme::None => (Position::none(), arrays),
            Scheme::T5 => {
                let scheme =
                    if is_other_form { Position::t5_one_way } else { Position::t5_two_way };
                let shape = if table_heads == 1 { vec![buckets] } else { vec![buckets, heads] };
                (scheme(buckets / 2 + 1 + 4 * left), arrays.with(Input::T5Table, table(&shape)))
            }
            Scheme::Alibi if is_other_form => (
                Position::alibi_with_slopes(table(&[heads]).values().iter().map(|s| s * 0.2 + 0.3)),
                arrays,
            ),
            Scheme::Grid => {
                let shape = lines.map(|lines| [lines, self.keys / lines]).unwrap();
                (
                    Position::grid(&shape),
                    arrays.with(
                        Input::GridTable,
                        table(&[table_heads, (left % 8) | 1, (right % 16) | 1]),
                    ),
                )
            }
            Scheme::Deberta => {
                let span = 2 + left % 3;
                let arrays = arrays
                    .with(Input::DebertaKeys, table(&[heads, 2 * span, head]))
                    .with(Input::DebertaQueries, table(&[heads, 2 * span, head]));
                (Position::deberta(is_other_form.then_some(span + 1 + right)), arrays)
            }
            Scheme::Alibi | Scheme::Custom => (Position::alibi(), arrays),
            Scheme::Shaw => (
                Position::shaw(left, right),
                arrays.with(Input::ShawKeys, table(&[table_heads, rows, head])),
            ),
            Scheme::ShawWithValues => {
                let arrays = arrays.with(Input::ShawKeys, table(&[table_heads, rows, head]));
                (
                    Position::shaw(left, right),
                    arrays.with(Input::ShawValues, table(&[table_heads, rows, value])),
                )
            }
            Scheme::Xl => {
                let arrays = arrays
                    .with(Input::XlKeys, table(&[heads, rows, head]))
                    .with(Input::XlContentBias, table(&[heads, head]))
                    .with(Input::XlPositionBias, table(&[heads, head]));
                (Position::transformer_xl(left, right), arrays)
            }
        }
    }

    fn part(&mut self, part: Part) -> Pattern {
        let Self { batch, heads, queries, keys, .. } = *self;
        match part {
            Part::Window(left, right, dilation) => Pattern::dilated_window(left, right, dilation),
            Part::Global(count) => {
                Pattern::global((0..count.min(keys)).map(|_| self.random.usize(..keys)))
            }
            Part::GlobalMask => {
                let flags = self.flags(&[batch, keys], 0.1);
                *self.global_mask.get_or_insert_with(|| Array2::default((batch, keys))) |= &flags;
                Pattern::global_mask()
            }
            Part::Random(count, block) => Pattern::random_blocks(count, block, self.random.u64(..)),
            Part::Blocks(size) => {
                let shape = (self.or_one(heads), queries.div_ceil(size), keys.div_ceil(size));
                Pattern::blocks(
                    size,
                    Array::from_shape_simple_fn(shape, || self.random.u32(..8).saturating_sub(4)),
                )
            }
            Part::Mask => {
                let shape = [batch, heads, queries, keys].map(|length| self.or_one(length));
                Pattern::mask(self.flags(&shape, 0.3).into_dimensionality().unwrap())
            }
            Part::Predicate(period) => Pattern::from_fn(move |i, j| (i + 2 * j) % period == 0),
            Part::BigBirdBlocks(block) => {
                Pattern::bigbird_blocks(block, 3, usize::from(block < keys), 4, self.random.u64(..))
            }
            Part::Neighbourhood(axes, most) => {
                let (shape, size) = self.grid(axes);
                Pattern::dilated_neighbourhood(shape.as_deref(), &size, &self.list(axes, 1..=most))
            }
            Part::Chunks(axes) => {
                let (shape, size) = self.grid(axes);
                let shift: Vec<_> = (0..axes).map(|_| self.random.i64(-9..9)).collect();
                let [before, after] = [2, 1].map(|most| self.list(axes, 0..=most));
                Pattern::chunk_window(shape.as_deref(), &size, &shift, &before, &after)
            }
            Part::Keys(first, count) => Pattern::keys(first..first + count),
        }
    }

    /// A shape that holds the keys, and a size on it.
    fn grid(&mut self, axes: usize) -> (Option<Vec<usize>>, Vec<usize>) {
        let mut shape = vec![self.keys];
        while shape.len() < axes {
            let divisors: Vec<_> = (2..shape[0]).filter(|&n| shape[0].is_multiple_of(n)).collect();
            let length = self.random.choice(divisors).unwrap_or(1);
            shape[0] /= length;
            shape.push(length);
        }
        ((axes > 1).then_some(shape), self.list(axes, 1..=[40, 7, 4][axes - 1]))
    }

    fn list(&mut self, axes: usize, range: RangeInclusive<usize>) -> Vec<usize> {
        (0..axes).map(|_| self.random.usize(range.clone())).collect()
    }

    fn flags(&mut self, shape: &[usize], share: f32) -> ArrayD<bool> {
        ArrayD::from_shape_simple_fn(shape, || self.random.f32() < share)
    }

    /// The length of an axis that may be broadcast.
    fn or_one(&mut self, length: usize) -> usize {
        if self.random.u8(..3) == 0 { 1 } else { length }
    }
}
