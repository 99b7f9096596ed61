//! The sinusoid encodings that Transformer-XL projects into its position keys.

use ndarray::Array2;

use crate::error::{Error, Result};
use crate::tensor::check_stored;

/// How sines and cosines are arranged in an encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SinusoidOrder {
    /// All the sines, then all the cosines: Transformer-XL and XLNet.
    SinesFirst,
    /// Sine and cosine in turn: Conformer.
    Interleaved,
}

/// The encodings `[left + right + 1, width]` of the distances `d = -left..=right`, in that order.
///
/// As in the published models, the angles are `(i - j) / 10000^(2n / width)`. Multiply the table by
/// the checkpoint's position projection and split the heads to get [`Input::XlKeys`](crate::Input).
pub fn sinusoid_table(
    left: usize,
    right: usize,
    width: usize,
    order: SinusoidOrder,
) -> Result<Array2<f32>> {
    if width == 0 || !width.is_multiple_of(2) {
        return Err(Error::value("width", "a positive even number", width));
    }
    let rows = left.saturating_add(right).saturating_add(1);
    check_stored("the sinusoid table", &[rows, width])?;
    let half = width / 2;
    Ok(Array2::from_shape_fn((rows, width), |(row, column)| {
        let (pair, is_sine) = match order {
            SinusoidOrder::SinesFirst => (column % half, column < half),
            SinusoidOrder::Interleaved => (column / 2, column % 2 == 0),
        };
        let angle = (left as f64 - row as f64) / 10_000_f64.powf(pair as f64 / half as f64);
        (if is_sine { angle.sin() } else { angle.cos() }) as f32
    }))
}
