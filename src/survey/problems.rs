//! The problems of a check. They are small, but take several tiles and steps, and end inside one.

use ndarray::{Array2, ArrayD};

use crate::spec::{Arrays, Attention, Input, Lengths, Pattern, Position};
use crate::tensor::{Element, HostTensor};

const TOKENS: usize = 150;
const CAPACITY: usize = 700;

pub(super) struct Sample {
    pub(super) name: String,
    pub(super) attention: Attention,
    pub(super) arrays: Arrays<'static>,
}

impl Sample {
    /// Many rows at head size 64.
    pub(super) fn causal(element: Element) -> Self {
        Self {
            name: format!("{element}, head size 64, causal, ALiBi, grouped heads"),
            attention: Attention::new().causal(true).position(Position::alibi()),
            arrays: arrays(element, [1, 4, TOKENS, 64], [1, 2, TOKENS, 64]),
        }
    }

    /// Many rows at head size 128.
    pub(super) fn sparse() -> Self {
        let shape = [2, 1, TOKENS, 128];
        Self {
            name: "f16, head size 128, window, random blocks, padding".into(),
            attention: Attention::new()
                .pattern(Pattern::window(20, 9) | Pattern::random_blocks(1, 32, 1)),
            arrays: arrays(Element::F16, shape, shape).with(Input::KeyMask, padding(TOKENS)),
        }
    }

    /// Many rows at head size 64, with terms that have gradients of their own.
    pub(super) fn training() -> Self {
        let Self { name, attention, arrays } = Self::causal(Element::F32);
        Self {
            name: name + ", bias, sinks, dropout",
            attention: attention.dropout(0.1),
            arrays: arrays
                .with(Input::Bias, noise(Element::F32, &[TOKENS, TOKENS], 4))
                .with(Input::Sinks, noise(Element::F32, &[4], 5))
                .dropout_seed(7),
        }
    }

    /// A problem of many rows, with lists that have repeats and strays.
    pub(super) fn selected(self) -> Self {
        let Self { name, attention, arrays } = self;
        let lists = noise(Element::F32, &[1, 2, TOKENS.div_ceil(32), 4], 8)
            .values()
            .mapv(|x| (1.5 * x + 2.0).floor() as i32);
        Self {
            name: name + ", selected blocks",
            attention: attention.pattern(Pattern::window(3, 0) | Pattern::selected(32, 40)),
            arrays: arrays.with(Input::Selected, lists),
        }
    }

    /// Few rows at head size 64, on a long list in no order.
    pub(super) fn cached_selection() -> Self {
        let Self { name, attention, arrays } = Self::cached();
        let lists =
            noise(Element::F32, &[2, 2, 1, 300], 8).values().mapv(|x| (200.0 * x) as i32 + 350);
        Self {
            name: name + ", selected keys",
            attention: attention.pattern(Pattern::selected(1, 1)),
            arrays: arrays.with(Input::Selected, lists),
        }
    }

    /// Few rows at head size 64.
    pub(super) fn cached() -> Self {
        Self {
            name: "f32, head size 64, cache, ALiBi, grouped heads".into(),
            attention: Attention::new().causal(true).position(Position::alibi()),
            arrays: arrays(Element::F32, [2, 8, 1, 64], [2, 2, CAPACITY, 64])
                .lengths(Lengths::cached([CAPACITY - 9, 77])),
        }
    }

    /// Few rows at head size 128.
    pub(super) fn cached_window() -> Self {
        Self {
            name: "f16, head size 128, cache, window, padding".into(),
            attention: Attention::new().pattern(Pattern::window(300, 0)),
            arrays: arrays(Element::F16, [2, 2, 2, 128], [2, 2, CAPACITY, 128])
                .with(Input::KeyMask, padding(CAPACITY))
                .lengths(Lengths::cached([CAPACITY - 9, 177])),
        }
    }
}

fn arrays(element: Element, queries: [usize; 4], keys: [usize; 4]) -> Arrays<'static> {
    Arrays::new(noise(element, &queries, 1), noise(element, &keys, 2), noise(element, &keys, 3))
}

/// Hides the second item's first keys.
fn padding(keys: usize) -> Array2<bool> {
    Array2::from_shape_fn((2, keys), |(item, key)| item == 0 || key >= 37)
}

/// From -2 to 2. That spreads the scores enough for a missed key to show in the output.
pub(super) fn noise(element: Element, shape: &[usize], seed: u64) -> HostTensor<'static> {
    let mut state = seed;
    let values = ArrayD::from_shape_simple_fn(shape, || {
        // Knuth's linear congruential generator.
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 40) as f32 / (1 << 22) as f32 - 2.0
    });
    HostTensor::from(values).cast(element)
}
