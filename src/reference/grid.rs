//! Whether a neighbourhood or a chunk holds a key.

use crate::spec::{GridPart, GridRule};

/// For the query at `i` and the key at `j`, among `keys` keys.
pub(super) fn names(part: &GridPart, keys: i64, i: i64, j: i64) -> bool {
    if !(0..keys).contains(&i) {
        return false;
    }
    let (mut i, mut j) = (i, j);
    (0..part.size.len()).rev().all(|axis| {
        let length = match &part.shape {
            Some(shape) if shape.len() > 1 => shape[axis] as i64,
            _ => keys,
        };
        let (query, key) = (i % length, j % length);
        (i, j) = (i / length, j / length);
        agrees(part, axis, length.into(), query.into(), key.into())
    })
}

/// Whether the coordinates of a query and a key agree on one axis.
fn agrees(part: &GridPart, axis: usize, length: i128, query: i128, key: i128) -> bool {
    let size = part.size[axis] as i128;
    match &part.rule {
        GridRule::Neighbourhood { dilation } => {
            let dilation = dilation[axis] as i128;
            // In steps of the dilation from the query: the room each way, and the key's place.
            let (behind, ahead) = (query / dilation, (length - 1 - query) / dilation);
            let steps = (key - query) / dilation;
            let (mut first, mut last) = (-(size / 2), size - 1 - size / 2);
            if first < -behind {
                last += -behind - first;
            } else if last > ahead {
                first -= last - ahead;
            }
            (key - query) % dilation == 0 && (first..=last).contains(&steps)
        }
        GridRule::Chunks { shift, before, after } => {
            let chunk = |x: i128| (x - i128::from(shift[axis])).div_euclid(size);
            (-(before[axis] as i128)..=after[axis] as i128).contains(&(chunk(key) - chunk(query)))
        }
    }
}
