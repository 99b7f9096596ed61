//! Drawn operations on a paged cache, against a plain model of them.

use std::collections::BTreeMap;

use fastrand::Rng;
use ndarray::{Axis, s};
use proptest::prelude::*;
use wgpu_attention::Element::{self, BF16, F16, F32, I8};
use wgpu_attention::{
    Arrays, Attention, CacheShape, Engine, Error, PagedCache, Paging, Pattern, Plan, Result,
    Sequence, reference,
};

use super::{HEADS, Heads, KEY_HEADS, attend, end_to_end, exact_heads, plan_for};
use crate::layers::run;
use crate::support::{assert_close, both_tilings, seeded, tolerance};

const LAYERS: usize = 2;
const MOST_SEQUENCES: usize = 5;

/// A token is the seed of its keys and values. A multiple of 50 stands for NaN.
type Tokens = Vec<u64>;

struct Trial {
    engine: Engine,
    attention: Attention,
    plan: Plan,
    sizes: [usize; 2],
    cache: PagedCache,
    model: BTreeMap<Sequence, Tokens>,
    random: Rng,
}

impl Trial {
    /// Of keys if `side` is 0, and else of values.
    fn heads(&self, tokens: &[u64], layer: usize, side: usize) -> Heads {
        let mut all = Heads::zeros((KEY_HEADS, tokens.len(), self.sizes[side]));
        for (mut own, token) in all.axis_chunks_iter_mut(Axis(1), 1).zip(tokens) {
            own.assign(&exact_heads(
                [KEY_HEADS, 1, self.sizes[side]],
                token ^ (2 * layer + side) as u64,
            ));
            own.iter_mut().filter(|_| token % 50 == 0).for_each(|value| *value = f32::NAN);
        }
        all
    }

    fn step(&mut self, sequences: &[Sequence]) -> Result<()> {
        let counts: Vec<_> = sequences.iter().map(|&own| (own, self.random.usize(..7))).collect();
        self.cache.begin(&counts)?;
        let mut model = self.model.clone();
        let mut new = Tokens::new();
        for &(sequence, count) in &counts {
            new.extend((0..count).map(|_| self.random.u64(..)));
            model.get_mut(&sequence).unwrap().extend(&new[new.len() - count..]);
        }
        // The device has run the layers of a batch that is then truncated, and that must do no harm.
        let layers = if self.random.u8(..8) == 0 { 1 } else { LAYERS };
        for layer in 0..layers {
            let queries = counts
                .iter()
                .map(|&(_, count)| exact_heads([HEADS, count, self.sizes[0]], self.random.u64(..)));
            let queries: Vec<_> = queries.collect();
            let heads =
                [&end_to_end(&queries), &self.heads(&new, layer, 0), &self.heads(&new, layer, 1)];
            let (output, mut start) =
                (attend(&self.engine, &self.plan, &mut self.cache, layer, heads), 0);
            for (q, &(sequence, count)) in queries.iter().zip(&counts) {
                let tokens = &model[&sequence];
                if count > 0 && tokens.iter().all(|token| token % 50 != 0) {
                    let arrays =
                        Arrays::new(q, self.heads(tokens, layer, 0), self.heads(tokens, layer, 1));
                    let expected = reference::attend(&self.attention, &arrays).unwrap().output;
                    let found = output.slice(s![.., start..start + count, ..]);
                    assert_close(
                        "output",
                        &found,
                        &expected.index_axis(Axis(0), 0),
                        tolerance(F32),
                    );
                }
                start += count;
            }
        }
        if layers == LAYERS {
            self.model = model;
        } else {
            for sequence in sequences {
                self.cache.truncate(*sequence, self.model[sequence].len()).unwrap();
            }
        }
        Ok(())
    }

    fn operate(&mut self) -> Result<()> {
        let mut some: Vec<_> = self.model.keys().copied().collect();
        self.random.shuffle(&mut some);
        some.truncate(self.random.usize(1..=MOST_SEQUENCES));
        let Some(&one) = some.first() else { return self.add() };
        let tokens = self.model[&one].clone();
        match self.random.u8(..14) {
            0 => self.add()?,
            1 | 2 => _ = self.model.insert(self.cache.fork(one)?, tokens),
            3 => {
                self.cache.remove(one)?;
                self.model.remove(&one);
            }
            4 => {
                let parents: Vec<_> =
                    some.iter().map(|_| self.random.usize(..some.len())).collect();
                self.cache.reorder(&some, &parents)?;
                let before = self.model.clone();
                self.model.extend(
                    some.iter()
                        .zip(parents)
                        .map(|(&own, parent)| (own, before[&some[parent]].clone())),
                );
            }
            5 => {
                let length = self.random.usize(..tokens.len() + 2);
                self.cache.truncate(one, length)?;
                self.model.get_mut(&one).unwrap().truncate(length);
            }
            6 => {
                let first = tokens.len().saturating_sub(self.random.usize(..9));
                let path: Vec<_> =
                    (0..tokens.len() - first).filter(|_| self.random.bool()).collect();
                run(&self.engine, Ok(self.cache.keep_path(one, first, &path)?));
                let kept = (0..first).chain(path.iter().map(|draft| first + draft));
                self.model.insert(one, kept.map(|index| tokens[index]).collect());
            }
            7 => {
                let (loaded, recording) = self.cache.load(&self.cache.save_blocking(one)?)?;
                run(&self.engine, Ok(recording));
                self.model.insert(loaded, tokens);
            }
            _ => self.step(&some)?,
        }
        Ok(())
    }

    fn add(&mut self) -> Result<()> {
        self.model.insert(self.cache.add()?, Tokens::new());
        Ok(())
    }
}

fn storages() -> impl Strategy<Value = ([Element; 2], [usize; 2], usize)> {
    prop::sample::select(vec![
        ([F32, F32], [8, 8], 4),
        ([I8, F16], [37, 5], 3),
        ([BF16, I8], [8, 8], 1),
    ])
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn the_output_is_the_same_and_no_page_is_lost(
        (elements, sizes, page_size) in storages(),
        window in prop::option::weighted(0.4, (0..7_usize, 0..4_usize)),
        (tiling, slots) in (0..2_usize, 20..120_usize),
        seed: u64,
    ) {
        let (engine, pages) = (both_tilings()[tiling].clone(), slots / page_size);
        let shape = CacheShape::new(MOST_SEQUENCES, KEY_HEADS, 60, sizes[0]).value_size(sizes[1]);
        let (mut paging, mut attention) = (Paging::new(pages, page_size).layers(LAYERS), Attention::new().causal(true));
        if let Some((left, first)) = window {
            paging = paging.window(left, first);
            attention = attention.pattern(Pattern::window(left, 0) | Pattern::keys(0..first));
        }
        let cache = PagedCache::new(&engine, shape.elements(elements[0], elements[1]), paging).unwrap();
        let plan = plan_for(&engine, &attention, &cache, sizes);
        let mut trial = Trial { engine, attention, plan, sizes, cache, model: BTreeMap::new(), random: Rng::with_seed(seed) };
        for _ in 0..50 {
            let free = trial.cache.free_pages();
            match trial.operate() {
                Ok(()) => {}
                Err(Error::Limit(_)) => prop_assert_eq!(trial.cache.free_pages(), free),
                Err(error) => prop_assert!(window.is_some() && error.to_string().contains("freed"), "{error}"),
            }
            for (&sequence, tokens) in &trial.model {
                prop_assert_eq!(trial.cache.length(sequence), Ok(tokens.len()));
            }
            let unshared: usize = trial.model.values().map(|tokens| tokens.len().div_ceil(page_size)).sum();
            prop_assert!(pages - trial.cache.free_pages() <= unshared);
        }
        trial.model.keys().for_each(|&sequence| trial.cache.remove(sequence).unwrap());
        prop_assert_eq!(trial.cache.free_pages(), pages);
    }
}

fn cache(paging: Paging) -> PagedCache {
    PagedCache::new(&both_tilings()[0], CacheShape::new(4, KEY_HEADS, 1000, 8), paging).unwrap()
}

#[test]
fn a_fork_shares_pages_until_it_writes() {
    let mut cache = cache(Paging::new(10, 4));
    let prompt = cache.add().unwrap();
    super::fill(&both_tilings()[0], &mut cache, (prompt, 10), 1, [8, 8]);
    let fork = cache.fork(prompt).unwrap();
    assert_eq!(cache.free_pages(), 7);
    for (writer, free) in [(fork, 6), (prompt, 6), (fork, 6), (fork, 5)] {
        super::fill(&both_tilings()[0], &mut cache, (writer, 1), 1, [8, 8]);
        assert_eq!(cache.free_pages(), free);
    }
}

#[test]
fn a_window_runs_for_long_in_a_few_pages() {
    let mut cache = cache(Paging::new(4, 4).window(6, 2));
    let stream = cache.add().unwrap();
    (0..100).for_each(|_| super::fill(&both_tilings()[0], &mut cache, (stream, 1), 1, [8, 8]));
    assert_eq!(cache.length(stream), Ok(100));
}
