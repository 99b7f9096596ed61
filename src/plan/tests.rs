//! Walks schedules as the kernels would, and compares the visits with the reference's weights.

use bytemuck::Pod;
use fastrand::Rng;
use ndarray::{Array, Array4};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::words::{Entry, Run, Task};
use super::*;
use crate::{Arrays, Attention, Input, Pattern, Shape, reference};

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

    fn visit(&mut self, entry: usize, slot: usize, log_count: f32) {
        let (Entry { item, head, row, .. }, region) = (self.read(0, entry), &self.band.region);
        for (items, key_heads) in ndarray::indices([self.band.item_repeats, self.band.head_repeats])
        {
            let item = region.items.start + item as usize + items;
            let head = region.heads().start + head as usize + key_heads * region.members.len();
            let pair = &mut self.visits[[item, head, region.rows.start + row as usize, slot]];
            *pair = (pair.0 + 1, log_count.exp());
        }
    }

    fn walk(&mut self, walk: &FusedWalk) {
        let mut parts = std::collections::HashSet::new();
        for list in &walk.task_lists {
            for index in 0..list.tasks {
                let task: Task = self.read(4 * list.first_quad, index);
                for row in 0..task.rows as usize {
                    let entry = self.read::<u32>(task.entries, row) as usize;
                    let continues = task.takes_lists != 0 && list.chunk > 0;
                    let is_first = parts.insert((entry, task.part));
                    assert_eq!(
                        is_first, !continues,
                        "a task overwrites or misses a partial result"
                    );
                    self.walk_row(&task, walk.tile.step_keys, list.chunk, row, entry);
                    if task.takes_lists != 0 {
                        self.walk_list(walk, entry, self.band.region.chunk(list.chunk));
                    }
                }
            }
        }
        assert_eq!(walk.has_gaps, parts.len() < walk.parts * self.band.entries);
        if walk.longest_list > 0 && !walk.tasks_take_lists {
            (0..self.band.entries).for_each(|entry| self.walk_list(walk, entry, 0..usize::MAX));
        }
    }

    fn walk_list(&mut self, walk: &FusedWalk, entry: usize, slots: std::ops::Range<usize>) {
        let [first, length] = self.read::<[u32; 2]>(walk.key_lists, entry);
        for index in 0..length as usize {
            let slot = self.read::<u32>(first, index) as usize;
            if slots.contains(&slot) {
                self.visit(entry, slot, 0.0);
            }
        }
    }

    fn walk_row(&mut self, task: &Task, step_keys: usize, chunk: usize, row: usize, entry: usize) {
        let chunk = self.band.region.chunk(chunk);
        let (mut runs, mut steps) = (0.., 0);
        while steps < task.steps as usize {
            let run: Run = self.read(4 * task.runs, runs.next().unwrap());
            steps += (run.keys as usize).div_ceil(step_keys).max(1);
            for key in 0..(run.keys as usize).next_multiple_of(step_keys) {
                let bit = row * step_keys + key % step_keys;
                if self.read::<u32>(run.mask, bit / 32) >> (bit % 32) & 1 == 1 {
                    let slot = chunk.start + run.first_slot as usize + key * task.dilation as usize;
                    assert!(key < run.keys as usize && chunk.contains(&slot));
                    self.visit(entry, slot, run.log_count);
                }
            }
        }
        assert_eq!(steps, task.steps as usize);
    }
}

fn any_part(random: &mut Rng, shape: &Shape) -> Pattern {
    let &Shape { batch, heads, queries, keys, .. } = shape;
    let mut number = |below: usize| random.usize(..below);
    match number(9) {
        0 | 1 => Pattern::window(number(50), number(50)),
        2 | 3 => Pattern::dilated_window(number(30), number(30), 2 + number(8)),
        4 => Pattern::global((0..number(12)).map(|_| number(keys)).collect::<Vec<_>>()),
        5 => Pattern::global_mask(Array::from_shape_simple_fn((batch, keys), || number(20) == 0)),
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
    let parts: Vec<_> = (0..random.usize(..5)).map(|_| any_part(random, &shape)).collect();
    attention = attention.pattern(parts.into_iter().reduce(|a, b| a | b).unwrap_or_default());
    match random.usize(..8) {
        0 => arrays = arrays.key_lengths((0..batch).map(|_| random.usize(..=keys))),
        1 => attention = attention.query_offset(random.i64(-50..150)),
        2 | 3 => {
            let length = random.i64(1..90);
            attention = attention
                .segment_ids(Array::from_shape_fn((1, keys), |(_, j)| j as i64 / length % 3));
        }
        4 if keys > queries => {
            attention = attention.pattern(Pattern::dilated_window((keys - queries) / 2, 9, 2));
            arrays = arrays.ring_lengths((0..batch).map(|_| random.u64(..900)));
        }
        _ => {}
    }
    (attention, arrays)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn tasks_and_lists_cover_each_visible_pair_once(
        seed: u64,
        target in prop::sample::select(&[Target::Gpu, Target::Cpu { shuffles: true }][..]),
        binding_bytes in prop::sample::select(&[4 << 10, 24 << 10, 128 << 20][..]),
        task_steps in prop::sample::select(&[3, usize::MAX][..]),
    ) {
        let (attention, arrays) = any_call(&mut Rng::with_seed(seed));
        let layouts = arrays.layouts().unwrap();
        let shape = attention.shape(&layouts).unwrap();
        let problem = Problem {
            visibility: Visibility::new(&attention, shape, &layouts.filled).unwrap(),
            first_row: 0,
            rows: shape.queries,
            tensors: [Input::Q, Input::K].map(|input| (*layouts.required(input), input.axes())).into(),
            buckets: None,
            has_shaw_values: false,
            kernels: KernelShapes {
                wide: Some(Tile::wide(target, 8, 8)),
                narrow: Some(Tile::narrow(target, 8, 8, 2)),
                product_rows: None,
            },
            // Many short tasks need more room than the smallest binding has.
            limits: Limits { binding_bytes: binding_bytes * if task_steps == 3 { 8 } else { 1 }, alignment: 256, task_steps },
        };
        let mut visits = Visits::default(shape.weights().unwrap());
        schedule(&problem, |band, words| {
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
