//! Draws whole calls. Lengths, layouts and patterns are free, while all that a shader's text depends
//! on comes from a short list of variants.

mod build;
mod selected;
mod variants;

use fastrand::Rng;
use ndarray::ArrayD;
use proptest::prelude::*;
pub(crate) use selected::{Selected, on_any_lists, on_wide_lists};
use variants::{CACHED_IN_F16, VARIANTS, Variant};
pub(crate) use variants::{PLAIN, Scheme};
use wgpu_attention::{Engine, HostTensor, Tiling};

use crate::support::{assert_alike, assert_close, both_tilings};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Part {
    Window(usize, usize, usize),
    Global(usize),
    GlobalMask,
    Random(usize, usize),
    Blocks(usize),
    Mask,
    Predicate(i64),
    BigBirdBlocks(usize),
    /// With the number of axes, and the largest dilation.
    Neighbourhood(usize, usize),
    /// With the number of axes.
    Chunks(usize),
    Keys(usize, usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Drawn {
    pub(crate) variant: Variant,
    /// Batch items, key heads, and heads for each key head.
    pub(crate) planes: (usize, usize, usize),
    pub(crate) lengths: (usize, usize),
    pub(crate) head_sizes: (usize, usize),
    pub(crate) parts: Vec<Part>,
    pub(crate) selected: Option<Selected>,
    pub(crate) causal: bool,
    pub(crate) query_offset: Option<i64>,
    /// Key lengths, a ring, segments, and separate inputs for global rows.
    pub(crate) options: [bool; 4],
    /// The number of sequences into which its one batch item is cut.
    pub(crate) sequences: Option<usize>,
    /// NaN or infinity, with the name of the tensor that has it.
    pub(crate) stray: Option<(&'static str, f32)>,
    /// Decides the rest.
    pub(crate) seed: u64,
}

pub(crate) fn calls() -> impl Strategy<Value = Drawn> {
    calls_on(variants::chosen())
}

/// Calls on sequences end to end, without what is refused beside those or has the shape of one of them.
pub(crate) fn packed(calls: impl Strategy<Value = Drawn>) -> impl Strategy<Value = Drawn> {
    (calls, 1..7_usize).prop_map(|(mut drawn, sequences)| {
        drawn.parts.retain(|part| !matches!(part, Part::Blocks(_) | Part::Mask));
        for part in &mut drawn.parts {
            if let Part::Neighbourhood(axes, _) | Part::Chunks(axes) = part {
                *axes = 1;
            }
        }
        drawn.selected.iter_mut().for_each(|selected| selected.rows = 1);
        drawn.options[..2].fill(false);
        (drawn.planes.0, drawn.sequences) = (1, Some(sequences));
        drawn
    })
}

/// Calls with NaN or infinity at one place of one of these tensors.
pub(crate) fn with_stray(
    calls: impl Strategy<Value = Drawn>,
    names: &'static [&'static str],
) -> impl Strategy<Value = Drawn> {
    let strays = &[f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY][..];
    (calls, prop::sample::select(names), prop::sample::select(strays))
        .prop_map(|(drawn, name, stray)| Drawn { stray: Some((name, stray)), ..drawn })
}

fn calls_on(variants: &'static [Variant]) -> impl Strategy<Value = Drawn> {
    let part = prop_oneof![
        3 => (0..40_usize, 0..40_usize).prop_map(|(left, right)| Part::Window(left, right, 1)),
        3 => (0..20_usize, 0..20_usize, 2..7_usize).prop_map(|(l, r, step)| Part::Window(l, r, step)),
        2 => (0..14_usize).prop_map(Part::Global),
        1 => Just(Part::GlobalMask),
        1 => (0..4_usize, 2..20_usize).prop_map(|(count, block)| Part::Random(count, block)),
        1 => (1..40_usize).prop_map(Part::Blocks),
        1 => Just(Part::Mask),
        1 => (2..9_i64).prop_map(Part::Predicate),
        1 => (1..12_usize).prop_map(Part::BigBirdBlocks),
        3 => (1..4_usize, 1..4_usize).prop_map(|(axes, most)| Part::Neighbourhood(axes, most)),
        2 => (1..4_usize).prop_map(Part::Chunks),
        1 => (0..60_usize, 0..30_usize).prop_map(|(first, count)| Part::Keys(first, count)),
    ];
    let length = || prop_oneof![1 => 0..3_usize, 3 => 1..40_usize, 3 => 40..150_usize];
    let rarely = || prop::bool::weighted(0.2);
    let sizes =
        ((1..3_usize, 1..3_usize, Just(1)), (length(), length()), (1..17_usize, 1..17_usize));
    let visibility = (
        prop::collection::vec(part, 0..5),
        any::<bool>(),
        prop::option::weighted(0.3, -20..60_i64),
    );
    let options = [rarely(), prop::bool::weighted(0.1), rarely(), rarely()];
    (prop::sample::select(variants), sizes, visibility, options, any::<u64>()).prop_map(
        |(
            variant,
            (planes, lengths, (head, value)),
            (parts, causal, query_offset),
            options,
            seed,
        )| {
            let unit = if variant.in_quads { 4 } else { 1 };
            let head_sizes = (head.next_multiple_of(unit), value.next_multiple_of(unit));
            Drawn {
                variant,
                planes,
                lengths,
                head_sizes,
                parts,
                selected: None,
                causal,
                query_offset,
                options,
                sequences: None,
                stray: None,
                seed,
            }
            .suiting_its_kernels()
            .suiting_its_scheme()
        },
    )
}

/// Llama's head size, for many rows. Its shaders are slow to compile, so there is one variant.
pub(crate) fn prefill_at_head_size_128() -> impl Strategy<Value = Drawn> {
    calls_on(&[PLAIN]).prop_map(|drawn| Drawn { head_sizes: (128, 128), ..drawn })
}

/// Llama's head size, for one row, with four heads for each key head and keys in f16.
pub(crate) fn decoding_at_head_size_128() -> impl Strategy<Value = Drawn> {
    (calls_on(&[CACHED_IN_F16]), 1..600_usize).prop_map(|(drawn, keys)| Drawn {
        planes: (drawn.planes.0, drawn.planes.1, 4),
        lengths: (1, keys),
        head_sizes: (128, 128),
        ..drawn
    })
}

impl Drawn {
    /// Gives it the rows and the random keys that take its variant's kernels and no others.
    fn suiting_its_kernels(mut self) -> Self {
        let Variant { has_lists, has_many_rows, few_rows, .. } = self.variant;
        let mut random = Rng::with_seed(!self.seed);
        let rows = random.usize(few_rows / 2 + 1..=few_rows);
        if has_many_rows {
            (self.planes.2, self.lengths.0) = (rows, self.lengths.0.max(8 / rows + 1));
        } else {
            self.planes.2 = random
                .choice((1..=rows).filter(|&n| rows.is_multiple_of(n)).collect::<Vec<_>>())
                .unwrap();
            self.lengths.0 =
                if few_rows == 1 { self.lengths.0.min(1) } else { rows / self.planes.2 };
        }
        if has_lists && !self.parts.is_empty() && random.u8(..3) > 0 {
            self.parts.push(Part::Random(random.usize(4..12), 1));
        }
        self
    }

    fn suiting_its_scheme(mut self) -> Self {
        let (queries, keys) = self.lengths;
        match self.variant.scheme {
            // Every query must stand on the grid.
            Scheme::Grid => {
                self.lengths = (queries, keys.max(queries).max(1));
                let room = (self.lengths.1 - self.lengths.0) as i64 + 1;
                self.query_offset = self.query_offset.map(|offset| offset.rem_euclid(room));
                self.options[..2].fill(false);
            }
            // One head's tables for its keys must fit the cramped device's bindings.
            Scheme::Deberta => self.lengths.1 = keys.min(60),
            _ => {}
        }
        self
    }

    /// Where its sequences' queries and keys start. Empty ones and single tokens are common.
    pub(crate) fn starts(&self) -> Option<[Vec<usize>; 2]> {
        let (count, mut random) = (self.sequences?, Rng::with_seed(self.seed ^ 1));
        if self.variant.scheme == Scheme::Grid {
            // Only one sequence has room for the grid.
            let whole = random.usize(..count);
            let of = |total| (0..=count).map(|item| if item > whole { total } else { 0 }).collect();
            return Some([self.lengths.0, self.lengths.1].map(of));
        }
        Some([self.lengths.0, self.lengths.1].map(|total| {
            let mut starts = vec![0];
            for _ in 1..count {
                let length = [0, 1, random.usize(..=total / 2), total / 3][random.usize(..4)];
                starts.push(total.min(starts[starts.len() - 1] + length));
            }
            [starts, vec![total]].concat()
        }))
    }

    /// That of its variant. Under another seed, as in `.ci/full`, it is either.
    pub(crate) fn tiling(&self) -> Tiling {
        match std::env::var_os("PROPTEST_RNG_SEED") {
            Some(_) => [Tiling::Cpu, Tiling::Gpu][usize::from(self.seed % 4 < 2)],
            None => self.variant.tiling,
        }
    }

    /// That of `both_tilings` which has its tiling.
    pub(crate) fn engine(&self) -> Engine {
        let [cpu, gpu] = both_tilings();
        if self.tiling() == Tiling::Cpu { cpu } else { gpu }
    }

    /// Puts the stray number somewhere in an array, if it is meant for this one.
    pub(crate) fn plant(&self, name: &str, array: &HostTensor<'_>) -> HostTensor<'static> {
        let mut values = array.values().to_owned();
        if let Some((_, stray)) = self.stray.filter(|(own, _)| *own == name && !values.is_empty()) {
            let mut random = Rng::with_seed(self.seed);
            let index: Vec<_> =
                values.shape().iter().map(|&length| random.usize(..length)).collect();
            values[&index[..]] = stray;
        }
        HostTensor::from(values).cast(array.element())
    }

    /// Only a call with a stray number may have results that are not finite.
    #[track_caller]
    pub(crate) fn assert_close(
        &self,
        what: &str,
        found: &ArrayD<f32>,
        expected: &ArrayD<f64>,
        tolerance: f64,
    ) {
        match self.stray {
            Some(_) => assert_alike(what, found, expected, tolerance),
            None => assert_close(what, found, expected, tolerance),
        }
    }
}
