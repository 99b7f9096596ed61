//! The selector lists the best keys under each kind of scores.
//!
//! Inputs are small whole numbers. So scores are exact, ties are common, and there is one right answer.

use fastrand::Rng;
use ndarray::{Array2, Array4, ArrayView2, Axis, Ix4, s};
use proptest::prelude::*;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, HostTensor, Input, Layout, Lengths, Pattern, Scores, Tensor,
};

use super::empty_lists;
use crate::placed::Arena;
use crate::support::{both_tilings, cramped_engine, full_engine, seeded};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Given,
    Indexer,
    MeanKeys,
    KeyBounds,
}

/// One item's rows in `q`, its keys in `k`, and the position of its first row.
struct Item {
    rows: (usize, std::ops::Range<usize>),
    keys: (usize, std::ops::Range<usize>),
    first_position: i64,
}

struct Problem {
    kind: Kind,
    q: Array4<f32>,
    k: Array4<f32>,
    /// The scores that are given, or the indexer's weights with a last axis of 1.
    own: Array4<f32>,
    items: Vec<Item>,
    lengths: Lengths,
    causal: bool,
    rows: usize,
    block: usize,
    lists: [usize; 4],
}

impl Problem {
    fn drawn(kind: Kind, seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let (batch, key_heads, group) =
            (random.usize(1..4), random.usize(1..3), [1, 3, 20][random.usize(..3)]);
        let (form, keys, size) = (random.u8(..4), random.usize(0..150), random.usize(1..12));
        let queries = if form == 1 { keys } else { random.usize(0..40) };
        let mut cuts = |total| {
            let mut starts =
                Vec::from_iter((1..batch).map(|_| random.usize(..=total)).chain([0, total]));
            starts.sort_unstable();
            starts
        };
        let (query_starts, key_starts) = (cuts(queries), cuts(keys));
        let held = Vec::from_iter((0..batch).map(|_| random.usize(..=keys)));
        let item = |item: usize| {
            let own = |starts: &[usize]| (0, starts[item]..starts[item + 1]);
            let (rows, keys) = match form {
                0 => ((item, 0..queries), (item, 0..keys)),
                1 => ((item, 0..held[item]), (item, 0..held[item])),
                2 => ((item, 0..queries), (item, 0..held[item])),
                _ => (own(&query_starts), own(&key_starts)),
            };
            Item { first_position: keys.1.len() as i64 - rows.1.len() as i64, rows, keys }
        };
        let items = Vec::from_iter((0..batch).map(item));
        let lengths = match form {
            0 => Lengths::default(),
            1 => Lengths::padded(held),
            2 => Lengths::cached(held),
            _ => Lengths::sequences(query_starts, key_starts),
        };
        let is_single = kind == Kind::Indexer;
        let rows = if is_single || form == 3 { 1 } else { [1, 5, 64][random.usize(..3)] };
        // Means of other blocks would be rounded.
        let block = if is_single { 1 } else { [1, 4, 16][random.usize(..3)] };
        let groups =
            [key_heads, key_heads * group, 1][random.usize(..2 + usize::from(kind == Kind::Given))];
        let batch = if form == 3 { 1 } else { batch };
        let lists = [batch, groups, queries.div_ceil(rows), [0, 1, 3, 9, 200][random.usize(..5)]];
        let mut whole =
            |shape| Array4::from_shape_simple_fn(shape, || f32::from(random.i8(-2..=2)));
        let (q, mut k) = (
            whole([batch, key_heads * group, queries, size]),
            whole([batch, key_heads, keys, size]),
        );
        let mut own = match kind {
            Kind::Given => whole([batch, groups, lists[2], keys.div_ceil(block)]),
            _ => whole([batch, key_heads * group, queries, 1]),
        };
        for score in own.iter_mut().filter(|_| kind == Kind::Given) {
            let others = [
                f32::NAN,
                -0.0,
                f32::NEG_INFINITY,
                -1e30,
                f32::INFINITY,
                1e-30 * random.f32(),
                random.f32() - 0.5,
            ];
            *score = others.get(random.usize(..30)).copied().unwrap_or(*score);
        }
        for Item { keys: (item, own), .. } in items.iter().filter(|_| form != 3) {
            k.slice_mut(s![*item, .., own.end.., ..]).fill(f32::NAN);
        }
        // The mean of a last block of any length is then a whole number.
        let k = if kind == Kind::MeanKeys { Self::with_whole_means(k, &items, block) } else { k };
        Self { kind, q, k, own, items, lengths, causal: random.bool(), rows, block, lists }
    }

    fn with_whole_means(mut k: Array4<f32>, items: &[Item], block: usize) -> Array4<f32> {
        for Item { keys: (item, own), .. } in items {
            k.slice_mut(s![*item, .., own.end - own.len() % block..own.end, ..]).fill(0.0);
        }
        k
    }

    /// `queries` are those of the list's heads and rows, with their weights.
    fn score(
        &self,
        queries: &[(ndarray::ArrayView1<'_, f32>, f32)],
        keys: ArrayView2<'_, f32>,
    ) -> f32 {
        let ends = |pick: fn(f32, f32) -> f32| {
            keys.map_axis(Axis(0), |own| own.iter().copied().reduce(pick).unwrap())
        };
        let each = queries.iter().map(|(q, weight)| match self.kind {
            Kind::Indexer => weight * q.dot(&keys.row(0)).max(0.0),
            Kind::MeanKeys => q.dot(&keys.mean_axis(Axis(0)).unwrap()),
            _ => (q * &ends(f32::max)).iter().zip(q * &ends(f32::min)).map(|(a, b)| a.max(b)).sum(),
        });
        each.sum()
    }

    fn expected(&self) -> Array4<i64> {
        let (mut all, heads) = (Array4::from_elem(self.lists, -1), self.q.dim().1 / self.lists[1]);
        for (item, group) in
            self.items.iter().flat_map(|item| (0..self.lists[1]).map(move |group| (item, group)))
        {
            let Item { rows: (at, rows), keys: (key_item, keys), first_position } = item;
            let keys = self.k.slice(s![
                *key_item,
                group * heads * self.k.dim().1 / self.q.dim().1,
                keys.clone(),
                ..
            ]);
            for first in rows.clone().step_by(self.rows) {
                let (own, list) = (first..rows.end.min(first + self.rows), first / self.rows);
                let position = first_position + (first - rows.start) as i64;
                let end = if self.causal {
                    (position + own.len() as i64).max(0) as usize
                } else {
                    keys.nrows()
                };
                let members = ndarray::indices((heads, own.len()))
                    .into_iter()
                    .map(|(head, row)| (group * heads + head, first + row));
                let queries = members.filter(|_| self.kind != Kind::Given).map(|(head, row)| {
                    (self.q.slice(s![*at, head, row, ..]), self.own[[*at, head, row, 0]])
                });
                let queries = Vec::from_iter(queries);
                let score = |block: usize| match self.kind {
                    Kind::Given => self.own[[*at, group, list, block]],
                    Kind::MeanKeys | Kind::KeyBounds
                        if self.causal && block as i64 >= position / self.block as i64 =>
                    {
                        f32::INFINITY
                    }
                    _ => self.score(
                        &queries,
                        keys.slice(s![
                            block * self.block..keys.nrows().min((block + 1) * self.block),
                            ..
                        ]),
                    ),
                };
                let chosen = best((0..end.div_ceil(self.block)).map(score), self.lists[3]);
                all.slice_mut(s![*at, group, list, ..chosen.len()])
                    .assign(&ndarray::aview1(&chosen));
            }
        }
        all
    }

    /// All tensors lie in one buffer, at any strides.
    fn check(&self, engine: &Engine, seed: u64) {
        let mut arena = Arena::new(seed, false);
        let own = if self.kind == Kind::Given {
            self.own.view().into_dyn()
        } else {
            self.own.index_axis(Axis(3), 0).into_dyn()
        };
        let [q, k, own] = [self.q.view().into_dyn(), self.k.view().into_dyn(), own]
            .map(|array| arena.place(&array.into()));
        let lists = arena.reserve(Element::I32, &self.lists);
        let buffer = arena.upload(engine);
        let [q, k, own, selected] = [q, k, own, lists].map(|layout| Tensor::new(&buffer, layout));
        let scores = match self.kind {
            Kind::Given => Scores::Given(own),
            Kind::Indexer => Scores::Indexer(own),
            Kind::MeanKeys => Scores::MeanKeys,
            Kind::KeyBounds => Scores::KeyBounds,
        };
        let attention =
            Attention::new().causal(self.causal).pattern(Pattern::selected(self.rows, self.block));
        let inputs = wgpu_attention::Tensors::new(q, &k, &k).lengths(self.lengths.clone());
        assert_eq!(select(engine, &attention, &inputs, &scores, &selected), self.expected());
        arena.assert_untouched_outside(engine, &buffer, &[lists]);
    }
}

/// The indices of the best scores, ascending.
fn best(scores: impl Iterator<Item = f32>, count: usize) -> Vec<i64> {
    let mut ranked =
        Vec::from_iter((0..).zip(scores).filter(|(_, score)| *score > -1e30 || score.is_nan()));
    ranked.sort_by(|(_, a), (_, b)| b.partial_cmp(a).unwrap_or(b.is_nan().cmp(&a.is_nan())));
    let mut chosen = Vec::from_iter(ranked.into_iter().take(count).map(|(index, _)| index));
    chosen.sort_unstable();
    chosen
}

pub(super) fn select(
    engine: &Engine,
    attention: &Attention,
    inputs: &wgpu_attention::Tensors,
    scores: &Scores<Tensor>,
    selected: &Tensor,
) -> Array4<i64> {
    engine.submit_blocking(&engine.select(attention, inputs, scores, selected).unwrap()).unwrap();
    engine.download_integers_blocking(selected).unwrap().into_dimensionality::<Ix4>().unwrap()
}

const KINDS: &[Kind] = &[Kind::Given, Kind::Indexer, Kind::MeanKeys, Kind::KeyBounds];

proptest! {
    #![proptest_config(seeded(240))]

    #[test]
    fn drawn_selections(kind in prop::sample::select(KINDS), seed: u64, tiling in 0..2_usize) {
        Problem::drawn(kind, seed).check(&both_tilings()[tiling], seed);
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn split_by_lowered_limits(kind in prop::sample::select(KINDS), seed: u64) {
        let problem = Problem::drawn(kind, seed);
        // One head's keys and one list's queries must fit a binding, among the arena's gaps.
        prop_assume!(problem.k.dim().2 * problem.k.dim().3 < 100 && problem.rows == 1 && problem.lists[3] < 10);
        problem.check(&cramped_engine(), seed);
    }
}

#[test]
fn the_best_2048_of_many_scores_in_each_type() {
    let (engine, mut random, keys) = (full_engine(), Rng::with_seed(1), 300_000);
    let scores = Array2::from_shape_simple_fn((2, keys), || 200.0 * random.f32() - 100.0);
    let heads = |rows| engine.allocate(Layout::new(Element::F32, [rows, 1])).unwrap();
    let inputs = wgpu_attention::Tensors::new(heads(2), heads(keys), heads(keys));
    let (attention, lists) =
        (Attention::new().pattern(Pattern::selected(1, 1)), empty_lists(&engine, [1, 1, 2, 2048]));
    for element in [Element::F32, Element::BF16] {
        let scores = HostTensor::from(&scores).cast(element);
        let found = select(
            &engine,
            &attention,
            &inputs,
            &Scores::Given(engine.upload(&scores).unwrap()),
            &lists,
        );
        for (row, scores) in scores.values().outer_iter().enumerate() {
            assert_eq!(found.slice(s![0, 0, row, ..]).to_vec(), best(scores.iter().copied(), 2048));
        }
    }
}

#[test]
fn pages_on_the_host_or_the_device_and_8_bits_give_the_lists_of_flat_keys() {
    let (engine, mut random) = (full_engine(), Rng::with_seed(2));
    let q = Array4::from_shape_simple_fn((2, 4, 3, 8), || f32::from(random.i8(-3..=3)));
    let pool = Array4::from_shape_simple_fn((6, 2, 16, 8), || random.i8(-3..=3));
    let table = ndarray::array![[4, 0, 2], [1, 5, 3]];
    let flat = Array4::from_shape_fn((2, 2, 48, 8), |(item, head, key, column)| {
        2.0 * f32::from(pool[[table[[item, key / 16]] as usize, head, key % 16, column]])
    });
    let (lengths, scales) = (Lengths::cached([48, 28]), Array4::from_elem((6, 2, 16, 1), 2_f32));
    let flat = engine.upload_all(&Arrays::new(&q, &flat, &flat).lengths(lengths.clone())).unwrap();
    let paged = Arrays::new(&q, &pool, &pool)
        .with(Input::KScales, &scales)
        .with(Input::VScales, &scales)
        .lengths(lengths);
    let on_host = engine.upload_all(&paged.clone().page_table(&table)).unwrap();
    let on_device = engine
        .upload_all(&paged)
        .unwrap()
        .with(Input::PageTable, engine.upload(table.mapv(i32::cast_unsigned)).unwrap());
    let weights = Scores::Indexer(engine.upload(q.slice(s![.., .., .., 0])).unwrap());
    for (scores, block) in [(weights, 1), (Scores::KeyBounds, 4)] {
        let attention = Attention::new().causal(true).pattern(Pattern::selected(1, block));
        let [expected, on_host, on_device] = [&flat, &on_host, &on_device].map(|inputs| {
            select(&engine, &attention, inputs, &scores, &empty_lists(&engine, [2, 2, 3, 4]))
        });
        assert_eq!([&on_host, &on_device], [&expected; 2]);
    }
}

#[test]
fn a_negative_scale_turns_pooled_scores_round() {
    let engine = full_engine();
    let keys = ndarray::array![[1_f32], [3.0], [-2.0], [0.0]];
    let inputs = engine.upload_all(&Arrays::new(ndarray::array![[1_f32]], &keys, &keys)).unwrap();
    for (scale, expected) in [(0.5, 1), (-0.5, 2)] {
        let attention = Attention::new().scale(scale).pattern(Pattern::selected(1, 1));
        let found =
            select(&engine, &attention, &inputs, &Scores::KeyBounds, &empty_lists(&engine, [1; 4]));
        assert_eq!(found[[0; 4]], expected);
    }
}
