//! Converts tables that were written for the distance `i - j`.

use ndarray::{Array, ArrayRef, Axis, Dimension, Slice};

use super::{Position, Scheme};
use crate::{Error, Result};

impl Position {
    /// Converts one of this scheme's tables from the distance `i - j`, which many textbooks use,
    /// to this crate's `j - i`.
    ///
    /// - Shaw and Transformer-XL: the rows are reversed. A table over `i - j` in `-a..=b` belongs
    ///   to a position with `left = b` and `right = a`.
    /// - Two-way T5: the two directions' buckets change places. Distance 0 keeps its bucket.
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
            Scheme::T5 { two_way: false, .. } => Ok(table.to_owned()),
            Scheme::None | Scheme::Alibi { .. } => {
                Err(Error::value("position", "a scheme with a table", self.0.name()))
            }
        }
    }
}
