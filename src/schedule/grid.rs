//! The keys that a neighbourhood or a chunk holds, a line of the grid at a time.

use super::keys::{FAR, Span, reach};
use crate::spec::{GridPart, GridRule, MOST_AXES};

/// A checked part on a grid that has some keys, in numbers that cannot overflow.
#[derive(Clone, Debug)]
pub(super) struct Grid {
    pub(super) axes: Vec<GridAxis>,
    /// Of all its spans.
    pub(super) stride: i64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct GridAxis {
    pub(super) length: i64,
    /// The positions from one coordinate to the next.
    pub(super) pitch: i64,
    pub(super) size: i64,
    /// 1 for chunks.
    pub(super) dilation: i64,
    pub(super) chunks: Option<Chunks>,
}

/// In coordinates.
#[derive(Clone, Copy, Debug)]
pub(super) struct Chunks {
    /// Where some chunk starts.
    pub(super) shift: i64,
    pub(super) before: i64,
    pub(super) after: i64,
}

impl Grid {
    /// `end` is one past the last position, which in a ring is past the part's own shape.
    pub(super) fn new(part: &GridPart, end: i64) -> Self {
        let lengths = match &part.shape {
            Some(shape) if shape.len() > 1 => shape.iter().map(|&length| length as i64).collect(),
            _ => vec![end],
        };
        let axis =
            |axis| GridAxis::new(part, axis, lengths[axis], lengths[axis + 1..].iter().product());
        let mut axes: Vec<_> = (0..lengths.len()).map(axis).collect();
        if end > 1 {
            axes.retain(|axis| axis.length > 1);
        }
        // A row's dilated spans must all lie on one lattice. Otherwise each key is a plain span.
        let dilation = axes[axes.len() - 1].dilation;
        let keeps_lattice =
            |axis: &GridAxis| axis.size == 1 || axis.dilation * axis.pitch % dilation == 0;
        Self { stride: if axes.iter().all(keeps_lattice) { dilation } else { 1 }, axes }
    }

    /// One past the last position on the grid.
    pub(super) fn end(&self) -> i64 {
        self.axes[0].length * self.axes[0].pitch
    }

    /// Appends the keys below `end` that a position sees, in ascending spans.
    pub(super) fn add_spans(&self, position: i64, end: i64, spans: &mut Vec<Span>) {
        if !(0..self.end()).contains(&position) {
            return;
        }
        // The coordinates that it sees on each axis, with the axis's pitch.
        let mut seen = [(Span::plain(0..1), 1); MOST_AXES];
        let (mut line, mut outer_axes) = (Span::plain(0..1), self.axes.len());
        for (index, axis) in self.axes.iter().enumerate().rev() {
            let own = axis.seen_from(axis.coordinate(position));
            seen[index] = (own, axis.pitch);
            // Whole lines that follow each other make one span.
            let is_whole = line == Span::plain(0..axis.pitch);
            if outer_axes == index + 1 && is_whole && own.stride == self.stride {
                line = Span { start: own.start * axis.pitch, end: own.end * axis.pitch, ..own };
                outer_axes = index;
            }
        }
        repeat(line, &seen[..outer_axes], end, spans);
    }
}

/// Appends `line` once for each combination of the coordinates in `outer`, up to `end`.
fn repeat(line: Span, outer: &[(Span, i64)], end: i64, spans: &mut Vec<Span>) {
    let [(coordinates, pitch), inner @ ..] = outer else {
        return spans.extend((line.start < end).then_some(Span { end: line.end.min(end), ..line }));
    };
    for offset in coordinates.keys().map(|x| x * pitch).take_while(|&offset| offset < end) {
        let moved = Span { start: line.start + offset, end: line.end + offset, ..line };
        repeat(moved, inner, end, spans);
    }
}

impl GridAxis {
    fn new(part: &GridPart, axis: usize, length: i64, pitch: i64) -> Self {
        let size = reach(part.size[axis], 1);
        match &part.rule {
            GridRule::Neighbourhood { dilation } => {
                let dilation = reach(dilation[axis], 1);
                let is_alone = size == 1 || dilation >= length;
                let (size, dilation) = if is_alone { (1, 1) } else { (size, dilation) };
                Self { length, pitch, size, dilation, chunks: None }
            }
            GridRule::Chunks { shift, before, after } => {
                let shift = i128::from(shift[axis]).rem_euclid(part.size[axis] as i128);
                let [before, after] =
                    [before, after].map(|side| reach(side[axis], part.size[axis]));
                let chunks = Chunks { shift: shift.min(FAR.into()) as i64, before, after };
                Self { length, pitch, size, dilation: 1, chunks: Some(chunks) }
            }
        }
    }

    pub(super) fn coordinate(&self, position: i64) -> i64 {
        position / self.pitch % self.length
    }

    /// The coordinates that agree with `x`.
    fn seen_from(&self, x: i64) -> Span {
        let Self { length, size, dilation, .. } = *self;
        if let Some(Chunks { shift, before, after }) = self.chunks {
            let own = x - (x - shift).rem_euclid(size);
            return Span::plain((own - before).max(0)..(own + size + after).min(length));
        }
        let residue = x % dilation;
        let congruent = (length - residue + dilation - 1) / dilation;
        let size = size.min(congruent);
        let start = residue + (x / dilation - size / 2).clamp(0, congruent - size) * dilation;
        Span { start, end: start + (size - 1) * dilation + 1, stride: dilation, count: 1 }
    }
}
