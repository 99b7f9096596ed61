//! Questions about a pattern, answered on the host.

use ndarray::Array2;

use crate::error::{Error, Result};
use crate::schedule::{RowReader, Visibility};
use crate::spec::{Arrays, Attention, Batch, Input, Inputs, Part, Shape};
use crate::tensor::Layout;
use crate::tensor::check_stored;

/// The pairs that a pattern, `causal` and segments allow at given lengths. It needs no device.
///
/// Padding masks, lengths, `bias` and [`Custom`](crate::Custom) functions may hide some of
/// these pairs in a call.
///
/// ```
/// use wgpu_attention::{Attention, Coverage, Pattern};
///
/// let attention = Attention::new().pattern(Pattern::window(2, 2) | Pattern::global([0, 1]));
/// let coverage = Coverage::new(&attention, 32, 32)?;
/// assert_eq!(coverage.pairs(), 268);
/// assert_eq!(coverage.keys_of_row(0, 0, 10)?, [0, 1, 8, 9, 10, 11, 12]);
/// # Ok::<(), wgpu_attention::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Coverage {
    visibility: Visibility,
}

impl Coverage {
    /// For `queries × keys`, with as many batch items and heads as the pattern's masks have.
    pub fn new(attention: &Attention, queries: usize, keys: usize) -> Result<Self> {
        let sizes = attention.pattern.parts.iter().map(|part| match part {
            Part::Blocks { counts, .. } => (1, counts.dim().0),
            Part::Mask(mask) => (mask.dim().0, mask.dim().1),
            _ => (1, 1),
        });
        let (batch, heads) =
            sizes.fold((1, 1), |most, size| (size.0.max(most.0), size.1.max(most.1)));
        let shape = Shape {
            batch,
            heads,
            key_heads: 1,
            queries,
            keys,
            head_size: 1,
            value_size: 1,
            is_packed: false,
            page_size: None,
        };
        attention.check_settings(&shape, &Batch::default())?;
        Self::checked(Visibility::new(attention, shape, &Batch::default())?)
    }

    /// For a call with these inputs, which bring any segments, global mask and range of keys.
    pub fn of<T: AsRef<Layout>>(attention: &Attention, inputs: &Inputs<T>) -> Result<Self> {
        let shape = attention.shape(inputs)?;
        Self::checked(Visibility::new(attention, shape, &inputs.batch)?)
    }

    /// As [`of`](Self::of), for host arrays. Only this one can read the lists of a
    /// [selected](crate::Pattern::selected) part, and the other two refuse it.
    pub fn of_arrays(attention: &Attention, arrays: &Arrays<'_>) -> Result<Self> {
        let shape = attention.shape(&arrays.layouts()?)?;
        let visibility = Visibility::new(attention, shape, &arrays.batch)?;
        Self::checked(visibility.knowing(arrays.selected_lists()))
    }

    /// Counting pairs cannot fail, so a draw that it would never finish is refused here.
    fn checked(visibility: Visibility) -> Result<Self> {
        if visibility.has_unknown_lists() {
            let expected = "its lists on the host, to count or draw a selected part";
            return Err(Error::presence(Input::Selected, expected, "none"));
        }
        visibility.check_counted_draws()?;
        Ok(Self { visibility })
    }

    /// The number of pairs, each counted once, over all batch items and heads.
    pub fn pairs(&self) -> u64 {
        let Shape { batch, heads, .. } = self.visibility.shape;
        let split = |varies, all: usize| if varies { (all, 1) } else { (all.min(1), all as u64) };
        let (items, alike_items) = split(self.visibility.varies_by_item, batch);
        let (heads, alike_heads) = split(self.visibility.varies_by_head(), heads);
        let mut reader = RowReader::new(&self.visibility);
        let planes = ndarray::indices([items, heads]).into_iter();
        let rows = planes
            .flat_map(|(item, head)| self.visibility.rows(item).map(move |row| (item, head, row)));
        let lengths = rows.map(|(item, head, row)| reader.covered(item, head, row).len() as u64);
        lengths.fold(0, u64::saturating_add).saturating_mul(alike_items * alike_heads)
    }

    /// The share of all pairs that is left out, from 0 to 1.
    pub fn sparsity(&self) -> f64 {
        let Visibility { shape, key_map, .. } = &self.visibility;
        let all = if key_map.has_sequences() {
            let pairs =
                |item| self.visibility.rows(item).len() as f64 * key_map.held(item).end as f64;
            shape.heads as f64 * (0..shape.batch).map(pairs).sum::<f64>()
        } else {
            shape.lse().map(|length| length as f64).iter().product::<f64>() * key_map.end as f64
        };
        if all == 0.0 { 0.0 } else { 1.0 - self.pairs() as f64 / all }
    }

    /// The keys of one query row, ascending.
    pub fn keys_of_row(&self, item: usize, head: usize, row: usize) -> Result<Vec<usize>> {
        self.check_plane(item, head)?;
        self.check_row(item, row)?;
        let mut reader = RowReader::new(&self.visibility);
        let named = reader.covered(item, head, row);
        check_stored("the keys of a row", &[usize::try_from(named.len()).unwrap_or(usize::MAX)])?;
        let mut keys: Vec<_> = named.spans().flat_map(|s| s.keys()).map(|k| k as usize).collect();
        keys.sort_unstable();
        Ok(keys)
    }

    /// The position at which a query row stands among the keys.
    pub fn position(&self, item: usize, row: usize) -> Result<i64> {
        check_index("batch item", item, self.visibility.shape.batch)?;
        self.check_row(item, row)?;
        Ok(self.visibility.position(item, row))
    }

    /// The shape of the pattern's first grid of two or three axes, for drawing keys as an image.
    pub fn grid(&self) -> Option<&[usize]> {
        self.visibility.grid_shape()
    }

    /// The `[Lq, Lk]` mask of one batch item and head, up to [`MAX_STORED_PAIRS`](crate::MAX_STORED_PAIRS).
    pub fn mask(&self, item: usize, head: usize) -> Result<Array2<bool>> {
        self.by_blocks(item, head, 1, |cell, _| *cell = true)
    }

    /// The share of pairs that is allowed in each block of `size × size`, for drawing long patterns.
    pub fn block_density(&self, item: usize, head: usize, size: usize) -> Result<Array2<f64>> {
        let mut density = self.by_blocks(item, head, size, |cell, pairs| *cell += pairs as f64)?;
        let side = |block: usize, length: usize| (length - block * size).min(size) as f64;
        for ((rows, keys), cell) in density.indexed_iter_mut() {
            *cell /= side(rows, self.visibility.shape.queries) * side(keys, self.keys());
        }
        Ok(density)
    }

    /// Calls `add` with a block's cell and a number of pairs in it, until all pairs are told.
    fn by_blocks<T: Clone + Default>(
        &self,
        item: usize,
        head: usize,
        size: usize,
        add: impl Fn(&mut T, i64),
    ) -> Result<Array2<T>> {
        self.check_plane(item, head)?;
        if size == 0 {
            return Err(Error::value("block size", "at least 1", 0));
        }
        let queries = self.visibility.shape.queries;
        let shape = [queries, self.keys()].map(|length| length.div_ceil(size));
        check_stored("the mask", &shape)?;
        let mut cells = Array2::default(shape);
        let mut reader = RowReader::new(&self.visibility);
        let width = size.min(self.keys()) as i64;
        for row in self.visibility.rows(item) {
            for span in reader.covered(item, head, row).spans() {
                for block in span.start / width..=span.last() / width {
                    let pairs = span.len_below((block + 1) * width) - span.len_below(block * width);
                    if pairs > 0 {
                        add(&mut cells[[row / size, block as usize]], pairs);
                    }
                }
            }
        }
        Ok(cells)
    }

    fn keys(&self) -> usize {
        usize::try_from(self.visibility.key_map.end).unwrap_or(usize::MAX)
    }

    fn check_row(&self, item: usize, row: usize) -> Result<()> {
        match self.visibility.rows(item) {
            rows if rows.contains(&row) => Ok(()),
            rows => Err(Error::value("row", format!("one of {rows:?}"), row)),
        }
    }

    fn check_plane(&self, item: usize, head: usize) -> Result<()> {
        check_index("batch item", item, self.visibility.shape.batch)?;
        check_index("head", head, self.visibility.shape.heads)
    }
}

fn check_index(name: &str, index: usize, length: usize) -> Result<()> {
    if index >= length {
        return Err(Error::value(name, format!("one of 0..{length}"), index));
    }
    Ok(())
}
