//! Walks schedules as the kernels would, and compares the visits with the reference's weights.

use std::ops::Range;

use bytemuck::Pod;
use fastrand::Rng;
use ndarray::{Array, Array4};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::words::{Entry, Run, Series};
use super::*;
use crate::reference;
use crate::runtime::counting::Counter;
use crate::runtime::{Limits, Processor};
use crate::spec::{Arrays, Attention, Batch, Input, Lengths, Pattern, Shape};

/// For each pair: how often it was visited, and the count that it was visited with.
type Visits = Array4<(u32, f32)>;

struct Walker<'a> {
    band: &'a Band,
    words: &'a [u8],
    visits: &'a mut Visits,
}

impl Walker<'_> {
    fn read<T: Pod>(&self, first_word: u32, index: usize) -> T {
        let at = 4 * first_word as usize + index * size_of::<T>();
        bytemuck::pod_read_unaligned(&self.words[at..at + size_of::<T>()])
    }

    /// Visits the key at the low bits of a position, if it lies in `slots`, and says whether it does.
    fn visit(&mut self, entry: usize, position: u32, log_count: f32, slots: &Range<usize>) -> bool {
        let (Entry { item, head, row, .. }, band) =
            (self.read(0, entry / self.band.entries_a_row), self.band);
        let head = head + (band.region.heads().start + entry % band.entries_a_row) as u32;
        let [item, head, row] = [item, head, row].map(|index| index as usize);
        let [origin, ..]: [u32; 4] = self.read(4 * band.key_maps, item - band.region.items.start);
        let slot = position.wrapping_sub(origin) as usize % self.visits.dim().3;
        if !slots.contains(&slot) {
            return false;
        }
        for (items, key_heads) in ndarray::indices([band.item_repeats, band.head_repeats]) {
            let pair = &mut self.visits
                [[item + items, head + key_heads * band.region.members.len(), row, slot]];
            *pair = (pair.0 + 1, log_count.exp());
        }
        true
    }

    fn walk(&mut self, walk: &FusedWalk) {
        let mut parts = std::collections::HashSet::new();
        for list in &walk.task_lists {
            let (quad, count) = list.series;
            let all: Vec<Series> = (0..count).map(|index| self.read(4 * quad, index)).collect();
            let slots = self.band.region.chunk(list.chunk);
            for task in 0..list.tasks as u32 {
                let series = all.iter().rfind(|series| series.first_task <= task).unwrap();
                let number = task - series.first_task;
                for row in 0..series.rows as usize {
                    let entry = self.read::<u32>(series.entries, row) as usize;
                    let continues = series.takes_lists != 0 && list.chunk > 0;
                    let is_first = parts.insert((entry, series.first_part + number));
                    assert_eq!(
                        is_first, !continues,
                        "a task overwrites or misses a partial result"
                    );
                    self.walk_row(series, number as usize, &walk.tile, &slots, row, entry);
                    if series.takes_lists != 0 {
                        self.walk_list(walk, entry, &slots);
                    }
                }
            }
        }
        let merged = (0..self.band.entries).flat_map(|entry| {
            let count = match walk.part_counts {
                0 => walk.parts as u32,
                word => self.read(word, entry),
            };
            (0..count).map(move |part| (entry, part))
        });
        let merged: std::collections::HashSet<_> = merged.collect();
        assert!(parts.is_subset(&merged), "a partial result is never merged");
        assert_eq!(walk.has_gaps, parts != merged);
        assert!(!walk.is_direct || (walk.parts, parts.len()) == (1, self.band.entries));
        if walk.longest_list > 0 && !walk.tasks_take_lists {
            (0..self.band.entries).for_each(|entry| self.walk_list(walk, entry, &(0..usize::MAX)));
        }
    }

    fn walk_list(&mut self, walk: &FusedWalk, entry: usize, slots: &Range<usize>) {
        let [first, length] = self.read::<[u32; 2]>(walk.key_lists, entry);
        for index in 0..length as usize {
            self.visit(entry, self.read(first, index), 0.0, slots);
        }
    }

    fn walk_row(
        &mut self,
        series: &Series,
        number: usize,
        tile: &TileShape,
        slots: &Range<usize>,
        row: usize,
        entry: usize,
    ) {
        let (mut index, mut done) = (0, number * series.steps as usize * tile.step_keys);
        assert!(series.steps as usize <= tile.most_steps);
        for _ in 0..series.steps {
            let run: Run = self.read(4 * series.runs, index);
            let keys = (run.keys & !Run::GATHERED) as usize;
            for key in (0..tile.step_keys).filter(|_| keys > 0) {
                let bit = Run::mask_bit(tile, row, key);
                if run.mask == Run::WHOLE
                    || self.read::<u32>(run.mask, bit / 32) >> (bit % 32) & 1 == 1
                {
                    let position = match run.keys & Run::GATHERED {
                        0 => run.first + (done + key) as u32 * series.dilation,
                        _ => self.read(run.first, key),
                    };
                    assert!(done + key < keys && self.visit(entry, position, run.log_count, slots));
                }
            }
            done += tile.step_keys;
            if done >= keys {
                (index, done) = (index + 1, 0);
            }
        }
    }
}

fn form(rows: usize, step_keys: usize, most_steps: usize, longest_list: usize) -> Geometry {
    let tile = TileShape {
        rows,
        step_keys,
        mask_keys: step_keys.min(4),
        most_rows: if rows > 8 { usize::MAX } else { 2 * rows },
        workgroup_tasks: 1,
        wanted_tasks: 8 * step_keys,
        least_steps: 2,
        most_steps,
        longest_list,
        list_piece: 4,
    };
    Geometry {
        order: super::Order::Tiled(tile),
        selected: None,
        product_rows: None,
        writes_output: step_keys > 1,
    }
}

fn any_grid_part(number: &mut impl FnMut(usize) -> usize, keys: usize) -> Pattern {
    let mut shape = vec![keys];
    for _ in 0..number(3) {
        let divisors: Vec<_> = (1..=shape[0]).filter(|&n| shape[0].is_multiple_of(n)).collect();
        let length = divisors[number(divisors.len())];
        shape[0] /= length;
        shape.push(length);
    }
    let (axes, kind, shared_dilation) = (shape.len(), number(3), 1 + number(3));
    let mut list = |least, count| (0..axes).map(|_| least + number(count)).collect::<Vec<_>>();
    let (shape, size) = (Some(&shape[..]), list(1, [70, 9, 5][axes - 1]));
    match kind {
        0 => Pattern::dilated_neighbourhood(shape, &size, &list(1, 4)),
        1 => Pattern::dilated_neighbourhood(shape, &size, &vec![shared_dilation; axes]),
        _ => {
            let shift: Vec<_> = list(0, 20).into_iter().map(|n| n as i64 - 8).collect();
            Pattern::chunk_window(shape, &size, &shift, &list(0, 3), &list(0, 2))
        }
    }
}

fn any_part(random: &mut Rng, shape: &Shape) -> Pattern {
    let &Shape { batch, heads, queries, keys, .. } = shape;
    let mut number = |below: usize| random.usize(..below);
    match number(14) {
        9..=12 => any_grid_part(&mut number, keys),
        13 => {
            let first = number(keys);
            Pattern::keys(first..first + number(40))
        }
        0 | 1 => Pattern::window(number(50), number(50)),
        2 | 3 => Pattern::dilated_window(number(30), number(30), 2 + number(8)),
        4 => Pattern::global((0..number(12)).map(|_| number(keys)).collect::<Vec<_>>()),
        5 => Pattern::global_mask(),
        6 => Pattern::random_blocks(number(6), 1 + number(2) * number(20), number(100) as u64),
        7 => {
            let size = 1 + number(70);
            let blocks = (heads, queries.div_ceil(size), keys.div_ceil(size));
            Pattern::blocks(
                size,
                Array::from_shape_simple_fn(blocks, || number(7).saturating_sub(3) as u32),
            )
        }
        _ => {
            Pattern::mask(Array::from_shape_simple_fn((batch, 1, queries, keys), || number(9) == 0))
        }
    }
}

/// Queries and keys are zero, so that a pair's weight is in proportion to its count.
fn any_call(random: &mut Rng) -> (Attention, Arrays<'static>) {
    let [batch, key_heads, group] = [(); 3].map(|()| random.usize(1..3));
    let (queries, keys) = (random.usize(1..200), random.usize(1..200));
    let zeros = |heads, length| Array4::<f32>::zeros((batch, heads, length, 8));
    let mut arrays = Arrays::new(
        zeros(key_heads * group, queries),
        zeros(key_heads, keys),
        zeros(key_heads, keys),
    );
    let mut attention = Attention::new().causal(random.bool());
    let shape = attention.shape(&arrays.layouts().unwrap()).unwrap();
    let mut parts: Vec<_> = (0..random.usize(..5)).map(|_| any_part(random, &shape)).collect();
    // Stripes have a way of their own.
    if random.usize(..5) == 0 {
        parts = vec![Pattern::window(random.usize(..150), random.usize(..150))];
    }
    attention = attention.pattern(parts.into_iter().reduce(|a, b| a | b).unwrap_or_default());
    match random.usize(..8) {
        0 => arrays = arrays.lengths(Lengths::cached((0..batch).map(|_| random.usize(..=keys)))),
        1 => attention = attention.query_offset(random.i64(-50..150)),
        2 | 3 => {
            let length = random.i64(1..90);
            arrays =
                arrays.segment_ids(Array::from_shape_fn((1, keys), |(_, j)| j as i64 / length % 3));
        }
        4 if keys > queries => {
            attention = attention.pattern(Pattern::dilated_window((keys - queries) / 2, 9, 2));
            arrays = arrays.lengths(Lengths::ring((0..batch).map(|_| random.u64(..900))));
        }
        5 if keys > queries + 1 => {
            let (size, shift) = (random.usize(1..=(keys - queries) / 2), random.i64(-9..9));
            attention =
                attention.pattern(Pattern::chunk_window(None, &[size], &[shift], &[1], &[1]));
            arrays = arrays.lengths(Lengths::ring((0..batch).map(|_| random.u64(..900))));
        }
        _ => {}
    }
    if attention.pattern.takes_global_mask() {
        arrays = arrays
            .global_mask(Array::from_shape_simple_fn((batch, keys), || random.usize(..20) == 0));
    }
    (attention, arrays)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn tasks_and_lists_cover_each_visible_pair_once(
        seed: u64,
        // The keys of a step of the wide and the narrow tile, and the longest list of the first.
        sizes in prop::sample::select(&[(64, 32, 0), (4, 1, 64)][..]),
        binding_bytes in prop::sample::select(&[4 << 10, 24 << 10, 128 << 20][..]),
        task_steps in prop::sample::select(&[3, usize::MAX][..]),
    ) {
        let (attention, arrays) = any_call(&mut Rng::with_seed(seed));
        let layouts = arrays.layouts().unwrap();
        let shape = attention.shape(&layouts).unwrap();
        let problem = Problem {
            visibility: Visibility::new(&attention, shape, &layouts.batch).unwrap(),
            first_row: 0,
            rows: shape.queries,
            lists: None,
            tensors: vec![
                (*layouts.required(Input::Q), [Axis::Item, Axis::Head, Axis::Row, Axis::Whole]),
                (*layouts.required(Input::K), [Axis::Item, Axis::KeyHead, Axis::Key, Axis::Whole]),
            ],
            forms: vec![form(64, sizes.0, task_steps, sizes.2), form(3, sizes.1, task_steps, 0)],
            // Many short tasks need more room than the smallest binding has.
            limits: Limits {
                binding_bytes: binding_bytes * if task_steps == 3 { 8 } else { 1 },
                ..Counter::runtime(Processor::Cpu).0.limits()
            },
        };
        let mut visits = Visits::default(shape.weights().unwrap());
        schedule(&problem, |band, _| Ok((band.needs, ())), |band, (), words| {
            let Walk::Fused(walk) = &band.walk else { unreachable!("the problem has tiles") };
            Walker { band: &band, words, visits: &mut visits }.walk(walk);
            Ok(())
        }).unwrap();

        let weights = reference::attend_with_weights(&attention, &arrays).unwrap().weights.unwrap();
        for (visits, weights) in visits.rows().into_iter().zip(weights.rows()) {
            let total: f32 = visits.iter().map(|&(_, count)| count).sum();
            for (&(visits, count), &weight) in visits.iter().zip(weights) {
                prop_assert_eq!(visits, u32::from(weight > 0.0));
                prop_assert!((f64::from(count) - weight * f64::from(total)).abs() < 1e-3);
            }
        }
    }
}

/// The pairs that the tiles of a self-attention call walk, over those that are visible.
fn walked_over_visible(
    pattern: &Pattern,
    tokens: usize,
    heads: [usize; 2],
    tile: [usize; 2],
) -> f64 {
    let (attention, [heads, key_heads]) = (Attention::new().pattern(pattern.clone()), heads);
    let (queries, keys) = (tokens, tokens);
    let shape = Shape {
        batch: 1,
        heads,
        key_heads,
        queries,
        keys,
        head_size: 64,
        value_size: 64,
        is_packed: false,
        page_size: None,
    };
    let visibility = Visibility::new(&attention, shape, &Batch::default()).unwrap();
    let mut reader = RowReader::new(&visibility);
    let visible: i64 = (0..tokens).map(|row| reader.named(0, 0, row).len()).sum();
    let problem = Problem {
        visibility,
        first_row: 0,
        rows: tokens,
        tensors: Vec::new(),
        lists: None,
        forms: vec![form(tile[0], tile[1], usize::MAX, 0)],
        limits: Counter::runtime(Processor::Cpu).0.limits(),
    };
    let mut steps = 0;
    let count = |band: Band, (), words: &[u8]| {
        let Walk::Fused(walk) = &band.walk else { unreachable!("the problem has tiles") };
        let walker = Walker { band: &band, words, visits: &mut Visits::default([0; 4]) };
        for list in &walk.task_lists {
            let mut end = list.tasks;
            for index in (0..list.series.1).rev() {
                let series: Series = walker.read(4 * list.series.0, index);
                steps +=
                    (end - series.first_task as usize) * series.steps as usize * band.repeats();
                end = series.first_task as usize;
            }
        }
        Ok(())
    };
    schedule(&problem, |band, _| Ok((band.needs, ())), count).unwrap();
    (steps * tile[0] * tile[1]) as f64 / (visible as f64 * heads as f64)
}

#[test]
fn tiles_on_a_grid_walk_few_hidden_pairs() {
    let (image, swin, video) =
        (Some(&[128, 128][..]), Some(&[56, 56][..]), Some(&[16, 32, 32][..]));
    let dilated = |shape, size, dilation| Pattern::dilated_neighbourhood(shape, size, dilation);
    let streaming = |before| Pattern::chunk_window(None, &[40], &[7], &[before], &[0]);
    // With 16 heads, the rows pass the budget for partial results, and are cut into regions.
    for (pattern, tokens, heads, most) in [
        (Pattern::neighbourhood(image, &[7, 7]), 16_384, [1, 1], [3.9, 4.4, 3.5]),
        (Pattern::neighbourhood(image, &[7, 7]), 16_384, [16, 16], [3.9, 4.4, 3.5]),
        (Pattern::neighbourhood(image, &[7, 7]), 16_384, [4, 1], [2.0, 2.7, 2.7]),
        (Pattern::neighbourhood(image, &[13, 13]), 16_384, [1, 1], [2.2, 2.6, 1.9]),
        (dilated(image, &[7, 7], &[4, 4]), 16_384, [1, 1], [3.3, 4.5, 3.7]),
        (dilated(image, &[7, 7], &[2, 3]), 16_384, [1, 1], [3.8, 4.7, 3.6]),
        (Pattern::neighbourhood(video, &[5, 7, 7]), 16_384, [16, 16], [2.5, 2.6, 2.2]),
        (Pattern::chunks(image, &[16, 16]), 16_384, [1, 1], [1.0; 3]),
        (Pattern::shifted_chunks(image, &[16, 16], &[8, 8]), 16_384, [16, 16], [1.0; 3]),
        (Pattern::shifted_chunks(swin, &[7, 7], &[3, 3]), 3136, [96, 96], [1.6, 2.5, 2.2]),
        (Pattern::shifted_chunks(None, &[128], &[30]), 4096, [1, 1], [1.1; 3]),
        (streaming(0), 4096, [1, 1], [1.7, 2.7, 2.7]),
        (streaming(20), 4096, [1, 1], [1.2; 3]),
    ] {
        // The rows and the keys of a step: of the software kernel, and of two GPU tiles.
        let tiles = [[64, 4], [64, 64], [32, 64]];
        let found = tiles.map(|tile| walked_over_visible(&pattern, tokens, heads, tile));
        let is_within = found.iter().zip(most).all(|(&found, most)| (1.0..=most).contains(&found));
        assert!(is_within, "{pattern:?} with {heads:?} heads: {found:.2?}");
    }
}
