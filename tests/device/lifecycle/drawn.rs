//! Drawn operations, with drops and failures among them, against lists of tokens.
//!
//! A sequence whose work all ran must be right. Any other may also be NaN, or refused. None may be wrong.

use fastrand::Rng;
use proptest::prelude::any;
use proptest::test_runner::TestRunner;
use wgpu_attention::{Error, KvCache, PagedCache, Paging, Recording, Sequence, Tensor, wgpu};

use super::{Model, Way, is_near, means};
use crate::support::seeded;

const OPERATIONS: usize = 40;
const LAYERS: usize = 2;

#[derive(Clone, Debug, Default)]
struct Tokens {
    values: Vec<f32>,
    /// Whether some of its work may not have run.
    is_doubtful: bool,
}

/// What becomes of a step's recording.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Submitted,
    Dropped,
    /// Its encoder is dropped, and its sequences are truncated at once.
    Recovered,
    /// Its encoder is dropped, or submitted at any later time.
    Held,
}

/// Work in an encoder, with its output and each sequence's rows of that.
struct Encoded(wgpu::CommandBuffer, Tensor, Vec<(Tokens, usize)>);

struct Game {
    model: Model,
    window: Option<usize>,
    random: Rng,
    held: Vec<Encoded>,
}

impl Tokens {
    fn truncate(&mut self, length: usize) {
        self.values.truncate(length);
        self.is_doubtful &= length > 0;
    }
}

impl Game {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let window = random.bool().then(|| random.usize(0..6));
        let way = if random.bool() { Way::Layer } else { Way::Attention };
        Self { model: Model::new(way, window), window, random, held: Vec::new() }
    }

    fn tokens(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| f32::from(self.random.u16(1..1000))).collect()
    }

    fn fate(&mut self) -> Fate {
        let faults = [Fate::Dropped, Fate::Recovered, Fate::Held];
        faults.get(self.random.usize(0..8)).copied().unwrap_or(Fate::Submitted)
    }

    /// `grown` has each sequence with its new tokens, and their number.
    fn play(
        &mut self,
        fate: Fate,
        (recording, output): (Recording, Tensor),
        grown: &mut [(Tokens, usize)],
    ) {
        if fate == Fate::Dropped {
            return;
        }
        grown
            .iter_mut()
            .for_each(|(tokens, count)| tokens.is_doubtful |= fate == Fate::Held && *count > 0);
        let mut step = Encoded(self.model.encoded(&recording), output, grown.into());
        assert!(matches!(self.model.engine.submit_blocking(&recording), Err(Error::Order(_))));
        match fate {
            Fate::Submitted => self.submit(step),
            Fate::Held => {
                step.2.iter_mut().for_each(|(tokens, _)| tokens.is_doubtful = true);
                self.held.push(step);
            }
            _ => {}
        }
    }

    fn submit(&self, Encoded(buffer, output, sequences): Encoded) {
        self.model.engine.queue().submit([buffer]);
        let mut found = self.model.read(&output);
        for (tokens, count) in sequences {
            let (own, expected) =
                (Vec::from_iter(found.drain(..count)), means(&tokens.values, count, self.window));
            let is_spoiled = tokens.is_doubtful && own.iter().all(|number| number.is_nan());
            assert!(
                is_spoiled || is_near(&own, &expected),
                "{own:?}, not {expected:?}, for {tokens:?}"
            );
        }
    }

    fn maybe_submit_held(&mut self) {
        let index = self.random.usize(0..8);
        if index < self.held.len() {
            let step = self.held.swap_remove(index);
            self.submit(step);
        }
    }

    fn paged_step(&mut self, cache: &mut PagedCache, all: &mut [(Sequence, Tokens)]) {
        self.random.shuffle(all);
        let count = self.random.usize(1..=3).min(all.len());
        let members = &mut all[..count];
        let counts: Vec<_> =
            members.iter().map(|(own, _)| (*own, self.random.usize(1..6))).collect();
        match cache.begin(&counts) {
            Err(Error::Order(_)) => return assert!(members.iter().any(|(_, own)| own.is_doubtful)),
            Err(Error::Limit(_)) => return,
            outcome => outcome.unwrap(),
        }
        let (mut new, mut grown) = (Vec::new(), Vec::new());
        for ((_, tokens), &(_, count)) in members.iter().zip(&counts) {
            let own = self.tokens(count);
            grown.push((Tokens { values: [&tokens.values[..], &own].concat(), ..*tokens }, count));
            new.extend(own);
        }
        let [first, last] = [0, 1].map(|layer| self.model.paged_layer(cache, layer, &new).unwrap());
        let (fate, output) = (self.fate(), if self.random.bool() { first.1 } else { last.1 });
        if fate == Fate::Dropped && self.random.bool() {
            self.model.engine.submit_blocking(&first.0).unwrap();
        }
        self.play(fate, (first.0.then(last.0), output), &mut grown);
        for ((own, tokens), (grown, _)) in members.iter_mut().zip(grown) {
            match fate {
                Fate::Dropped => {}
                Fate::Recovered => cache.truncate(*own, tokens.values.len()).unwrap(),
                _ => *tokens = grown,
            }
        }
    }

    /// Runs, drops or loses the recording of a load or of a path. Returns whether it ran.
    fn maybe_run(&mut self, recording: &Recording) -> bool {
        let fate = self.fate();
        let buffer = (fate != Fate::Dropped).then(|| self.model.encoded(recording));
        self.model.engine.queue().submit(buffer.filter(|_| fate == Fate::Submitted));
        fate == Fate::Submitted
    }

    fn on_pages(&mut self) {
        let (pages, page_size) = (self.random.usize(6..20), 4 << (2 * self.random.usize(0..2)));
        let paging = Paging::new(pages, page_size).layers(LAYERS);
        let first = self.random.usize(0..3);
        let mut cache =
            self.model.paged(self.window.map_or(paging, |left| paging.window(left, first)));
        let mut all: Vec<(Sequence, Tokens)> = Vec::new();
        for _ in 0..OPERATIONS {
            if all.is_empty() {
                all.push((cache.add().unwrap(), Tokens::default()));
            }
            let index = self.random.usize(0..all.len());
            let (own, tokens) = all[index].clone();
            let cut = tokens.values.len().saturating_sub(self.random.usize(0..5));
            match self.random.usize(0..14) {
                0 => all.extend(cache.add().map(|new| (new, Tokens::default()))),
                1 | 2 => all.extend(cache.fork(own).map(|new| (new, tokens))),
                3 => cache.remove(all.swap_remove(index).0).unwrap(),
                4 if cache.truncate(own, cut).is_ok() => all[index].1.truncate(cut),
                5 => {
                    let parents =
                        Vec::from_iter(all.iter().map(|_| self.random.usize(0..all.len())));
                    let (sequences, before): (Vec<_>, Vec<_>) = all.into_iter().unzip();
                    cache.reorder(&sequences, &parents).unwrap();
                    all = sequences
                        .into_iter()
                        .zip(parents.iter().map(|&at| before[at].clone()))
                        .collect();
                }
                6 => {
                    let path = Vec::from_iter(
                        (0..tokens.values.len() - cut).filter(|_| self.random.bool()),
                    );
                    if let Ok(recording) = cache.keep_path(own, cut, &path) {
                        let kept = &mut all[index].1;
                        kept.values
                            .splice(cut.., path.iter().map(|draft| tokens.values[cut + draft]));
                        kept.is_doubtful |= !self.maybe_run(&recording);
                    }
                }
                7 => match cache.save_blocking(own).and_then(|bytes| cache.load(&bytes)) {
                    Ok((new, recording)) => all
                        .push((new, Tokens { is_doubtful: !self.maybe_run(&recording), ..tokens })),
                    Err(error) => {
                        assert!(tokens.is_doubtful || matches!(error, Error::Limit(_)), "{error}")
                    }
                },
                _ => self.paged_step(&mut cache, &mut all),
            }
            self.maybe_submit_held();
            all.iter()
                .for_each(|(own, tokens)| assert_eq!(cache.length(*own), Ok(tokens.values.len())));
        }
        all.into_iter().for_each(|(own, _)| cache.remove(own).unwrap());
        assert_eq!(cache.free_pages(), pages);
    }

    fn flat_step(&mut self, cache: &mut KvCache, all: &mut Vec<Tokens>) {
        let (rows, before) = (self.random.usize(1..5), cache.lengths());
        let new = self.tokens(all.len() * rows);
        let grown = all.iter().zip(new.chunks(rows));
        let grown = grown.map(|(tokens, own)| {
            (Tokens { values: [&tokens.values[..], own].concat(), ..*tokens }, rows)
        });
        let (mut grown, fate) = (Vec::from_iter(grown), self.fate());
        match self.model.flat_step(cache, &new) {
            Ok(step) => self.play(fate, step, &mut grown),
            // The cache is full, or a ring has lost a key of the window.
            Err(error) => {
                return assert!(matches!(error, Error::Limit(_) | Error::Value(_)), "{error}");
            }
        }
        match fate {
            Fate::Dropped => {}
            Fate::Recovered => cache.truncate(&before).unwrap(),
            _ => *all = grown.into_iter().map(|(tokens, _)| tokens).collect(),
        }
    }

    fn on_slots(&mut self) {
        let capacity = self.window.map_or(30, |left| left + self.random.usize(5..9));
        let (mut cache, mut all) =
            (self.model.flat(2, capacity, self.window.is_some()), vec![Tokens::default(); 2]);
        for _ in 0..OPERATIONS {
            let cuts = Vec::from_iter(all.iter().map(|own| match self.random.usize(0..6) {
                5 => 0,
                back => own.values.len().saturating_sub(back) as u64,
            }));
            match self.random.usize(0..4) {
                0 if cache.truncate(&cuts).is_ok() => {
                    all.iter_mut().zip(cuts).for_each(|(own, cut)| own.truncate(cut as usize));
                }
                _ => self.flat_step(&mut cache, &mut all),
            }
            self.maybe_submit_held();
            assert_eq!(
                cache.lengths(),
                Vec::from_iter(all.iter().map(|own| own.values.len() as u64))
            );
        }
    }
}

fn play(games: u32, play: fn(&mut Game)) {
    let outcome = TestRunner::new(seeded(games)).run(&any::<u64>(), |seed| {
        play(&mut Game::new(seed));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn operations_on_a_paged_cache() {
    play(60, Game::on_pages);
}

#[test]
fn operations_on_a_flat_cache_and_a_ring() {
    play(30, Game::on_slots);
}
