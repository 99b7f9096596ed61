//! Seeded inputs, for commands that need no file.

use wgpu_attention::ndarray::Array4;

use crate::failure::{Failure, Result};

/// Uniform values of mean 0 and variance 1, which give scaled scores a variance of 1 too.
pub(crate) fn noise(shape: [usize; 4], seed: u64) -> Result<Array4<f32>> {
    let too_large =
        || Failure::Input(format!("an input of shape {shape:?} does not fit in memory"));
    let length = shape.iter().try_fold(1_usize, |length, &axis| length.checked_mul(axis));
    let length = length.ok_or_else(too_large)?;
    let mut values = Vec::new();
    values.try_reserve_exact(length).map_err(|_| too_large())?;
    // Without the fork, neighbouring seeds give correlated values.
    let mut generator = fastrand::Rng::with_seed(seed).fork();
    values.resize_with(length, || (generator.f32() - 0.5) * 12_f32.sqrt());
    Array4::from_shape_vec(shape, values).map_err(|_| too_large())
}
