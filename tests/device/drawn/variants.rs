//! All that the text of a drawn call's shaders depends on.
//!
//! A variant takes a software driver seconds to compile, and a call on it milliseconds to run. So the
//! variants are few, and between them have each pair of features.

use std::collections::HashSet;

use wgpu_attention::Element::{self, BF16, F16, F32};
use wgpu_attention::Tiling;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scheme {
    None,
    T5,
    Alibi,
    Shaw,
    ShawWithValues,
    Xl,
    Grid,
    Deberta,
    /// ALiBi under a score function, with a visibility function.
    Custom,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Variant {
    pub(crate) scheme: Scheme,
    /// Bias, padding masks, softcap, sinks and dropout.
    pub(crate) has_extras: bool,
    /// Of queries and outputs, and of keys, values and tables.
    pub(crate) elements: (Element, Element),
    pub(crate) in_quads: bool,
    /// Single random keys.
    pub(crate) has_lists: bool,
    pub(crate) has_many_rows: bool,
    /// The one tiling in which it takes the staged kernel, lowered limits and the backward pass.
    pub(crate) tiling: Tiling,
    /// The size of its kernel for few rows, which also takes global rows and cached steps.
    pub(crate) few_rows: usize,
}

/// The flags are `has_extras`, `in_quads`, `has_lists`, `has_many_rows`, and the GPU tiling.
const fn variant(
    scheme: Scheme,
    elements: (Element, Element),
    flags: [u8; 5],
    few_rows: usize,
) -> Variant {
    Variant {
        scheme,
        elements,
        has_extras: flags[0] == 1,
        in_quads: flags[1] == 1,
        has_lists: flags[2] == 1,
        has_many_rows: flags[3] == 1,
        tiling: if flags[4] == 1 { Tiling::Gpu } else { Tiling::Cpu },
        few_rows,
    }
}

pub(crate) const PLAIN: Variant = variant(Scheme::None, (F32, F32), [0, 1, 1, 1, 1], 2);
pub(crate) const CACHED_IN_F16: Variant = variant(Scheme::T5, (F32, F16), [1, 1, 0, 0, 1], 4);

pub(crate) const VARIANTS: [Variant; 18] = [
    PLAIN,
    variant(Scheme::None, (F16, F16), [1, 0, 0, 0, 0], 1),
    variant(Scheme::T5, (F32, F32), [0, 0, 1, 1, 0], 4),
    CACHED_IN_F16,
    variant(Scheme::Alibi, (F32, F32), [1, 1, 1, 0, 1], 8),
    variant(Scheme::Alibi, (BF16, BF16), [0, 0, 0, 1, 0], 2),
    variant(Scheme::Shaw, (F32, F32), [1, 1, 0, 1, 0], 1),
    variant(Scheme::Shaw, (F32, BF16), [0, 0, 1, 0, 1], 2),
    variant(Scheme::ShawWithValues, (F32, F32), [1, 1, 1, 1, 1], 2),
    variant(Scheme::ShawWithValues, (F32, F16), [0, 0, 0, 0, 0], 4),
    variant(Scheme::Xl, (F32, F32), [0, 0, 1, 0, 0], 1),
    variant(Scheme::Xl, (F16, F16), [1, 1, 0, 1, 1], 4),
    variant(Scheme::Grid, (F32, F32), [1, 0, 0, 0, 1], 2),
    variant(Scheme::Grid, (F32, F16), [0, 1, 1, 1, 0], 1),
    variant(Scheme::Deberta, (F32, F32), [1, 1, 0, 1, 1], 2),
    variant(Scheme::Deberta, (F32, BF16), [0, 0, 1, 0, 0], 4),
    variant(Scheme::Custom, (F32, F32), [1, 1, 0, 1, 1], 2),
    variant(Scheme::Custom, (F32, F16), [0, 0, 1, 0, 0], 2),
];

/// All, or as many of the first as `WGPU_ATTENTION_VARIANTS` says. Six have every type, flag and size.
pub(crate) fn chosen() -> &'static [Variant] {
    match std::env::var("WGPU_ATTENTION_VARIANTS").as_deref() {
        Ok("all") | Err(_) => &VARIANTS,
        Ok(count) => &VARIANTS[..count.parse().unwrap()],
    }
}

#[test]
fn each_pair_of_features_is_in_some_variant() {
    let features = VARIANTS.map(|own| {
        let is_half = own.elements.1 != F32;
        let flags = [
            is_half,
            own.tiling == Tiling::Gpu,
            own.has_extras,
            own.in_quads,
            own.has_lists,
            own.has_many_rows,
        ];
        [&[own.scheme as usize][..], &flags.map(usize::from)].concat()
    });
    let choices = |feature| if feature == 0 { Scheme::Custom as usize + 1 } else { 2 };
    for second in 1..features[0].len() {
        for first in 0..second {
            let pairs: HashSet<_> = features.iter().map(|own| (own[first], own[second])).collect();
            assert_eq!(pairs.len(), choices(first) * choices(second), "{first} and {second}");
        }
    }
}
