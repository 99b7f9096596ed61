//! A small seeded input, and made-up tables that favour near keys as learned ones tend to.

use clap::ValueEnum;
use wgpu_attention::ndarray::{Array2, Array3, Array4, Axis};
use wgpu_attention::position::{SinusoidOrder, sinusoid_table};
use wgpu_attention::{Arrays, Attention, Input, Position, Shape};

use super::source::Problem;
use crate::failure::Result;
use crate::sample::noise;

const SHAPE: [usize; 4] = [8, 4, 48, 16];
/// Queries share this mean, so that a position vector has a like effect on all of them.
const QUERY_MEAN: f32 = 0.5;
const SHAW_CLIP: usize = 8;
const T5_BUCKETS: usize = 32;
const T5_MAX_DISTANCE: usize = 128;

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Scheme {
    None,
    T5,
    Alibi,
    Shaw,
    Xl,
}

/// The example, with no position scheme.
pub(super) fn problem(seed: u64) -> Result<Problem> {
    let [q, k, v] = [0, 1, 2].map(|index| noise(SHAPE, seed.wrapping_add(index)));
    let (attention, arrays) = (Attention::new(), Arrays::new(q? + QUERY_MEAN, k?, v?));
    let shape = attention.shape(&arrays.layouts()?)?;
    Ok(Problem { name: format!("example with seed {seed}"), attention, arrays, shape })
}

impl Scheme {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::None => "No position",
            Self::T5 => "T5",
            Self::Alibi => "ALiBi",
            Self::Shaw => "Shaw",
            Self::Xl => "Transformer-XL",
        }
    }

    /// The problem with this scheme and made-up tables in place of its own.
    pub(super) fn apply(self, problem: &Problem, seed: u64) -> Result<Problem> {
        let Shape { heads, queries, keys, head_size, .. } = problem.shape;
        let jitter = |[rows, columns]: [usize; 2]| -> Result<Array2<f32>> {
            let noise: Array4<f32> = noise([1, 1, rows, columns], seed.wrapping_add(3))?;
            Ok(0.15 * noise.remove_axis(Axis(0)).remove_axis(Axis(0)))
        };
        let arrays = problem.arrays.clone().without_position_tables();
        let (position, arrays) = match self {
            Self::None => (Position::none(), arrays),
            Self::Alibi => (Position::alibi(), arrays),
            Self::T5 => {
                let each_way = T5_BUCKETS / 2;
                let bias = |(bucket, _)| 2.0 - 4.0 * (bucket % each_way) as f32 / each_way as f32;
                let shape = [T5_BUCKETS, heads];
                let table = Array2::from_shape_fn(shape, bias) + jitter(shape)?;
                (Position::t5_two_way(T5_MAX_DISTANCE), arrays.with(Input::T5Table, table))
            }
            Self::Shaw => {
                let unit = 1.0 / (QUERY_MEAN * (head_size as f32).sqrt());
                let nearness = |row: usize| 1.0 - row.abs_diff(SHAW_CLIP) as f32 / SHAW_CLIP as f32;
                let vector = |(row, _)| unit * (2.0 * nearness(row) - 0.5);
                let shape = [2 * SHAW_CLIP + 1, head_size];
                let table = Array2::from_shape_fn(shape, vector) + jitter(shape)?;
                (Position::shaw(SHAW_CLIP, SHAW_CLIP), arrays.with(Input::ShawKeys, table))
            }
            Self::Xl => {
                let (left, right) = (keys - 1, queries - 1);
                let waves = sinusoid_table(left, right, head_size, SinusoidOrder::Interleaved)?;
                let waves = &waves - waves.sum_axis(Axis(0)) / waves.nrows() as f32;
                let shape = (heads, waves.nrows(), head_size);
                let table = Array3::from_shape_fn(shape, |(_, row, at)| waves[[row, at]]);
                // The cosines all peak at distance 0.
                let cosines = Array2::from_shape_fn((heads, head_size), |(_, at)| (at % 2) as f32);
                let arrays = arrays
                    .with(Input::XlKeys, table)
                    .with(Input::XlContentBias, jitter([heads, head_size])?)
                    .with(Input::XlPositionBias, 2.0 * cosines);
                (Position::transformer_xl(left, right), arrays)
            }
        };
        let attention = problem.attention.clone().position(position);
        Ok(Problem { name: problem.name.clone(), attention, arrays, shape: problem.shape })
    }
}
