//! Axes: where a value lies, and which values get a label.
//!
//! plotters draws them. Its own scales have no square root, and leave a log axis that lies between
//! two powers of ten with no label.

use std::ops::Range;

use indicatif::HumanCount;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

use super::text::Style;

/// The least space between two labels along a horizontal axis.
const LABEL_GAP: i32 = 30;

#[derive(Clone)]
pub(crate) struct Axis {
    pub(super) label: String,
    range: Range<f64>,
    scale: Scale,
}

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Linear,
    Whole,
    SquareRoot,
    PowersOfTen,
    PowersOfTwo,
}

impl Axis {
    /// From 0, or the least value, to the greatest, with some room beyond them.
    pub(crate) fn around(label: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let Range { start, end } = extent(values.into_iter().chain([0.0]));
        let room = if end > start { (end - start) * 0.04 } else { 1.0 };
        Self::new(label, start - room..end + room, Scale::Linear)
    }

    /// Whole numbers from `first` to `last`, each in the middle of a cell. `last` may be the lesser.
    pub(crate) fn cells(label: &str, first: f64, last: f64) -> Self {
        let half = if last < first { -0.5 } else { 0.5 };
        Self::new(label, first - half..last + half, Scale::Whole)
    }

    /// A log axis around positive values.
    pub(crate) fn log(label: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let Range { start, end } = extent(values);
        let room = if end > 2.0 * start { 1.3 } else { 2.5 };
        let range = if start <= end { start / room..end * room } else { 1.0..10.0 };
        Self::exactly_log(label, range)
    }

    /// Labels a log axis at powers of two.
    pub(crate) fn in_powers_of_two(self) -> Self {
        Self { scale: Scale::PowersOfTwo, ..self }
    }

    /// Labels a linear axis at whole numbers only.
    pub(crate) fn whole(self) -> Self {
        Self { scale: Scale::Whole, ..self }
    }

    pub(super) fn linear(label: &str, range: Range<f64>) -> Self {
        Self::new(label, range, Scale::Linear)
    }

    pub(super) fn square_root(label: &str, end: f64) -> Self {
        Self::new(label, 0.0..end, Scale::SquareRoot)
    }

    pub(super) fn exactly_log(label: &str, range: Range<f64>) -> Self {
        Self::new(label, range, Scale::PowersOfTen)
    }

    fn new(label: &str, range: Range<f64>, scale: Scale) -> Self {
        Self { label: label.into(), range, scale }
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub(super) fn share(&self, value: f64) -> f64 {
        let [start, value, end] = [self.range.start, value, self.range.end].map(match self.scale {
            Scale::Linear | Scale::Whole => std::convert::identity,
            Scale::SquareRoot => f64::sqrt,
            Scale::PowersOfTen | Scale::PowersOfTwo => f64::ln,
        });
        ((value - start) / (end - start)).clamp(0.0, 1.0)
    }

    pub(super) fn length(&self) -> f64 {
        (self.range.end - self.range.start).abs()
    }

    /// The width of the widest of at most `count` labels.
    pub(super) fn label_width(&self, count: usize) -> i32 {
        self.ticks(count).iter().map(|&tick| Style::TICK.width(&number(tick))).max().unwrap_or(0)
    }

    /// The most labels that fit side by side along `length`.
    pub(super) fn labels_within(&self, length: i32) -> usize {
        let fits = |&count: &usize| {
            let needed = f64::from(self.label_width(count) + LABEL_GAP) / f64::from(length);
            let is_apart =
                |pair: &[f64]| (self.share(pair[1]) - self.share(pair[0])).abs() >= needed;
            self.ticks(count).windows(2).all(is_apart)
        };
        (2..=9).rev().find(fits).unwrap_or(1)
    }

    /// At most `count` round values.
    fn ticks(&self, count: usize) -> Vec<f64> {
        let range = extent([self.range.start, self.range.end]);
        let multiples = |base: f64, factors: &[f64]| -> Vec<f64> {
            let powers = range.start.log(base).floor() as i32..=range.end.log(base).ceil() as i32;
            let values = powers.flat_map(|n| factors.iter().map(move |k| k * base.powi(n)));
            values.filter(|value| (range.start..=range.end).contains(value)).collect()
        };
        let mut ticks = match self.scale {
            Scale::PowersOfTwo => multiples(2.0, &[1.0]),
            Scale::PowersOfTen => Some(multiples(10.0, &[1.0, 2.0, 5.0]))
                .filter(|ticks| ticks.len() <= count)
                .unwrap_or_else(|| multiples(10.0, &[1.0])),
            _ => {
                // plotters adds up intervals, and may just miss 0.
                let noise = (range.end - range.start) * 1e-9;
                let ticks = RangedCoordf64::from(range).key_points(count.max(3)).into_iter();
                ticks.map(|tick| if tick.abs() < noise { 0.0 } else { tick }).collect()
            }
        };
        if matches!(self.scale, Scale::Whole | Scale::PowersOfTwo) {
            ticks.retain(|tick| (tick - tick.round()).abs() < 1e-3);
        }
        let stride = ticks.len().div_ceil(count.max(1)).max(1);
        // Thinned from the far end, so that a colour bar keeps its top value.
        ticks.into_iter().rev().step_by(stride).collect()
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        first + (self.share(*value) * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks(hint.bold_points()) }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format(value: &f64) -> String {
        number(*value)
    }
}

/// The least and the greatest finite value.
pub(super) fn extent(values: impl IntoIterator<Item = f64>) -> Range<f64> {
    let finite = values.into_iter().filter(|value| value.is_finite());
    finite.fold(f64::MAX..f64::MIN, |seen, value| seen.start.min(value)..seen.end.max(value))
}

fn number(value: f64) -> String {
    // Narrowing drops the noise in values such as 0.1 + 0.2.
    let size = value.abs();
    let digits = match size {
        0.0 => return "0".into(),
        1e-3..1e4 => (size as f32).to_string(),
        1e4..1e10 => HumanCount(size.round() as u64).to_string(),
        _ => format!("{:e}", size as f32).replace('-', "−"),
    };
    if value < 0.0 { format!("−{digits}") } else { digits }
}
