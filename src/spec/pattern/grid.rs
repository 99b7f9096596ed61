//! The parts that go by coordinates on a grid: neighbourhoods and chunks.

use super::{Part, Pattern};
use crate::error::{Error, Result};

pub(crate) const MOST_AXES: usize = 3;

/// Once it is checked, each list has one entry for each axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GridPart {
    /// With none, one axis spans the keys.
    pub(crate) shape: Option<Vec<usize>>,
    pub(crate) size: Vec<usize>,
    pub(crate) rule: GridRule,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum GridRule {
    Neighbourhood { dilation: Vec<usize> },
    Chunks { shift: Vec<i64>, before: Vec<usize>, after: Vec<usize> },
}

impl Pattern {
    /// Neighbourhood attention, as in NATTEN: along each axis, `size` keys in a row from `size / 2`
    /// before the query, moved inward at a border so that none is lost.
    ///
    /// `shape` has one to three axes, numbers the keys in row-major order, and must hold exactly
    /// `Lk` of them. `None` is one axis that spans the keys. Other lists have an entry for each
    /// axis. A query that stands outside the grid gets nothing.
    ///
    /// ```
    /// use wgpu_attention::{Attention, Coverage, Pattern};
    ///
    /// let attention = Attention::new().pattern(Pattern::neighbourhood(Some(&[4, 10]), &[2, 3]));
    /// let corner = Coverage::new(&attention, 40, 40)?.keys_of_row(0, 0, 0)?;
    /// assert_eq!(corner, [0, 1, 2, 10, 11, 12]);
    /// # Ok::<(), wgpu_attention::Error>(())
    /// ```
    pub fn neighbourhood(shape: Option<&[usize]>, size: &[usize]) -> Self {
        Self::dilated_neighbourhood(shape, size, &vec![1; size.len()])
    }

    /// A [`neighbourhood`](Self::neighbourhood) among the coordinates that are a multiple of
    /// `dilation` away from the query's. Where those are fewer than `size`, it has them all.
    pub fn dilated_neighbourhood(
        shape: Option<&[usize]>,
        size: &[usize],
        dilation: &[usize],
    ) -> Self {
        Self::on_grid(shape, size, GridRule::Neighbourhood { dilation: dilation.into() })
    }

    /// Cuts each axis into chunks of `size`, and names the query's own chunk. `shape` is as for
    /// [`neighbourhood`](Self::neighbourhood). On a ring, chunks of one axis go on with the stream.
    pub fn chunks(shape: Option<&[usize]>, size: &[usize]) -> Self {
        Self::shifted_chunks(shape, size, &vec![0; size.len()])
    }

    /// [`chunks`](Self::chunks) in which the coordinate `x` lies in chunk
    /// `floor((x - shift) / size)`. These are Swin's shifted windows, with no rolling and no mask.
    pub fn shifted_chunks(shape: Option<&[usize]>, size: &[usize], shift: &[i64]) -> Self {
        let none = vec![0; size.len()];
        Self::chunk_window(shape, size, shift, &none, &none)
    }

    /// [`shifted_chunks`](Self::shifted_chunks) with neighbours: along each axis, the query's own
    /// chunk, `before` earlier ones and `after` later ones.
    pub fn chunk_window(
        shape: Option<&[usize]>,
        size: &[usize],
        shift: &[i64],
        before: &[usize],
        after: &[usize],
    ) -> Self {
        let (shift, before, after) = (shift.into(), before.into(), after.into());
        Self::on_grid(shape, size, GridRule::Chunks { shift, before, after })
    }

    pub(crate) fn grid_parts(&self) -> impl Iterator<Item = &GridPart> {
        self.parts.iter().filter_map(|part| match part {
            Part::Grid(grid) => Some(&**grid),
            _ => None,
        })
    }

    fn on_grid(shape: Option<&[usize]>, size: &[usize], rule: GridRule) -> Self {
        let grid = GridPart { shape: shape.map(Vec::from), size: size.into(), rule };
        Self::of(Part::Grid(grid.into()))
    }
}

impl GridPart {
    pub(super) fn check(&self, keys: usize) -> Result<()> {
        let name = |list: &str| match self.rule {
            GridRule::Neighbourhood { .. } => format!("neighbourhood {list}"),
            GridRule::Chunks { .. } => format!("chunks {list}"),
        };
        let axes = self.shape.as_ref().map_or(1, Vec::len);
        if !(1..=MOST_AXES).contains(&axes) {
            return Err(Error::shape(name("shape"), format!("1 to {MOST_AXES} axes"), axes));
        }
        let (mut lengths, mut positive) =
            (vec![("size", self.size.len())], vec![("size", &self.size)]);
        match &self.rule {
            GridRule::Neighbourhood { dilation } => {
                lengths.push(("dilation", dilation.len()));
                positive.push(("dilation", dilation));
            }
            GridRule::Chunks { shift, before, after } => lengths.extend([
                ("shift", shift.len()),
                ("before", before.len()),
                ("after", after.len()),
            ]),
        }
        if let Some((list, length)) = lengths.into_iter().find(|&(_, length)| length != axes) {
            let expected = match &self.shape {
                Some(shape) => format!("one entry for each axis of the shape {shape:?}"),
                None => "one entry, since there is no shape".into(),
            };
            return Err(Error::shape(name(list), expected, length));
        }
        if let Some((list, entries)) = positive.iter().find(|(_, entries)| entries.contains(&0)) {
            return Err(Error::value(
                name(list),
                "at least 1 on each axis",
                format!("{entries:?}"),
            ));
        }
        let Some(shape) = &self.shape else { return Ok(()) };
        // A product that saturates is past every number of keys.
        if shape.iter().copied().fold(1, usize::saturating_mul) != keys {
            let expected = format!("axes whose product is the number of keys, {keys}");
            return Err(Error::shape(name("shape"), expected, format!("{shape:?}")));
        }
        Ok(())
    }

    /// Refuses a part that needs the grid's far border, for a stream that has gone past it.
    pub(crate) fn check_on_wrapped_ring(&self) -> Result<()> {
        let found = match self.rule {
            GridRule::Chunks { .. } if self.size.len() == 1 => return Ok(()),
            GridRule::Chunks { .. } => "chunks of several axes",
            GridRule::Neighbourhood { .. } => "a neighbourhood",
        };
        let expected = "no neighbourhood, and chunks of only one axis, once a ring is full";
        Err(Error::value("pattern", expected, found))
    }
}
