//! Relative position schemes, and the tables and constants that go with them.
//!
//! The distance from a query at `i` to a key at `j` is `d = j - i`, as in published checkpoints.

mod alibi;
mod sinusoid;
mod t5;

use std::sync::Arc;

use ndarray::{Array, ArrayRef, Axis, Dimension, Slice};

use super::Float;
use crate::error::{Error, Result};
pub use alibi::alibi_slopes;
pub use sinusoid::{SinusoidOrder, sinusoid_table};
pub use t5::T5Buckets;

/// How a pair's distance `d = j - i` changes its score. The default is not at all.
///
/// Learned tables are [inputs](crate::Input), so that they can stay on the device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Position(pub(crate) Scheme);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Scheme {
    #[default]
    None,
    T5 {
        two_way: bool,
        max_distance: usize,
    },
    Alibi {
        slopes: Option<Arc<[Float]>>,
    },
    Shaw {
        left: usize,
        right: usize,
    },
    Xl {
        left: usize,
        right: usize,
    },
    Grid {
        shape: Vec<usize>,
    },
    Deberta {
        max_distance: Option<usize>,
    },
}

impl Position {
    /// No position term.
    pub fn none() -> Self {
        Self(Scheme::None)
    }

    /// T5's encoder: adds `t5_table[bucket(d), h]`, with half the buckets for each direction.
    /// Needs [`Input::T5Table`](crate::Input::T5Table), which gives the bucket count.
    pub fn t5_two_way(max_distance: usize) -> Self {
        Self(Scheme::T5 { two_way: true, max_distance })
    }

    /// T5's decoder: as [`t5_two_way`](Self::t5_two_way), with all the buckets for earlier keys.
    pub fn t5_one_way(max_distance: usize) -> Self {
        Self(Scheme::T5 { two_way: false, max_distance })
    }

    /// ALiBi: adds `-slope[h] * |d|`, with the slopes of [`alibi_slopes`].
    pub fn alibi() -> Self {
        Self(Scheme::Alibi { slopes: None })
    }

    /// ALiBi with a given slope for each head.
    pub fn alibi_with_slopes(slopes: impl IntoIterator<Item = f32>) -> Self {
        Self(Scheme::Alibi { slopes: Some(slopes.into_iter().map(Float).collect()) })
    }

    /// Shaw et al.: with `t = clamp(d, -left, right) + left`, adds `shaw_keys[t]` to the key and
    /// `shaw_values[t]` to the value. Needs [`Input::ShawKeys`](crate::Input::ShawKeys).
    pub fn shaw(left: usize, right: usize) -> Self {
        Self(Scheme::Shaw { left, right })
    }

    /// Transformer-XL: with `t` as for [`shaw`](Self::shaw), the product is
    /// `(q + xl_content_bias)·k + (q + xl_position_bias)·xl_keys[t]`. Needs those three inputs.
    pub fn transformer_xl(left: usize, right: usize) -> Self {
        Self(Scheme::Xl { left, right })
    }

    /// Biases on a grid of one to three axes, whose tokens are numbered in row-major order, as in
    /// Swin. With `dy` and `dx` the key's coordinates less the query's, it adds
    /// `grid_table[h, a + clamp(dy, -a, a), b + clamp(dx, -b, b)]`.
    ///
    /// Needs [`Input::GridTable`](crate::Input::GridTable). The grid must hold exactly `Lk` tokens, and
    /// every query must stand on it.
    pub fn grid(shape: &[usize]) -> Self {
        Self(Scheme::Grid { shape: shape.into() })
    }

    /// DeBERTa: the product is `q·k + q·deberta_keys[u] + k·deberta_queries[u]`, with
    /// `u = clamp(span - d, 0, 2 span - 1)`. Needs those two inputs, which give the span.
    ///
    /// With a `max_distance`, as in DeBERTa v2 and v3, distances past `span / 2` share logarithmically
    /// wider buckets. The call needs a [scale](crate::Attention::scale): checkpoints have `1 / sqrt(3 D)`.
    pub fn deberta(max_distance: Option<usize>) -> Self {
        Self(Scheme::Deberta { max_distance })
    }

    /// Converts one of this scheme's tables from the distance `i - j`, which many textbooks use,
    /// to this crate's `j - i`.
    ///
    /// - Shaw and Transformer-XL: the rows are reversed. A table over `i - j` in `-a..=b` belongs
    ///   to a position with `left = b` and `right = a`.
    /// - Two-way T5: the two directions' buckets change places. Distance 0 keeps its bucket.
    /// - A grid: each of its axes is reversed. DeBERTa's tables already are in the checkpoints' order.
    /// - One-way T5 counts the distance to earlier keys in either convention, so nothing changes.
    ///
    /// ```
    /// use wgpu_attention::{Position, ndarray::array};
    ///
    /// let textbook = array![[1.0], [2.0], [3.0]];
    /// assert_eq!(Position::shaw(1, 1).mirror_table(&textbook)?, array![[3.0], [2.0], [1.0]]);
    /// # Ok::<(), wgpu_attention::Error>(())
    /// ```
    pub fn mirror_table<T: Clone, D: Dimension>(
        &self,
        table: &ArrayRef<T, D>,
    ) -> Result<Array<T, D>> {
        let wrong =
            |expected: &str| Error::shape("table", expected, format!("{:?}", table.shape()));
        match self.0 {
            Scheme::Shaw { left, right } | Scheme::Xl { left, right } => {
                let rows = left.saturating_add(right).saturating_add(1);
                let axis = table.ndim().checked_sub(2).filter(|&axis| table.shape()[axis] == rows);
                let axis = axis.ok_or_else(|| wrong(&format!("[…, {rows}, width]")))?;
                let reversed = table.slice_axis(Axis(axis), Slice::new(0, None, -1));
                Ok(reversed.as_standard_layout().into_owned())
            }
            Scheme::T5 { two_way: true, .. } => {
                // With one bucket each way, distance 0 shares its bucket and cannot keep it.
                if !matches!(table.shape(), [(4..)] | [(4..), _]) {
                    return Err(wrong("[buckets, heads] or [buckets], with at least 4 buckets"));
                }
                let half = table.shape()[0] / 2;
                let mut mirrored = table.to_owned();
                for (to, from) in [(1, half + 1), (half + 1, 1)] {
                    let buckets = |first: usize| Slice::from(first..first + half - 1);
                    let source = table.slice_axis(Axis(0), buckets(from));
                    mirrored.slice_axis_mut(Axis(0), buckets(to)).assign(&source);
                }
                Ok(mirrored)
            }
            Scheme::Grid { ref shape } => {
                let first = table.ndim().checked_sub(shape.len());
                let first = first.ok_or_else(|| wrong("an axis for each of the grid's"))?;
                let step = |axis: usize| if axis < first { 1 } else { -1 };
                let reversed = table.slice_each_axis(|axis| Slice::new(0, None, step(axis.axis.0)));
                Ok(reversed.as_standard_layout().into_owned())
            }
            Scheme::T5 { two_way: false, .. } | Scheme::Deberta { .. } => Ok(table.to_owned()),
            Scheme::None | Scheme::Alibi { .. } => {
                Err(Error::value("position", "a scheme with a table", self.0.name()))
            }
        }
    }
}

impl Scheme {
    /// The name in case files and error messages.
    pub(crate) const fn name(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::T5 { .. } => "t5",
            Self::Alibi { .. } => "alibi",
            Self::Shaw { .. } => "shaw",
            Self::Xl { .. } => "xl",
            Self::Grid { .. } => "grid",
            Self::Deberta { .. } => "deberta",
        }
    }
}
