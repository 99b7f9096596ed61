//! Colours for lines, and scales that turn values into colours.

use colorous::Gradient;
use plotters::style::RGBColor;

use super::axis::{Axis, extent};

/// The colours of a scale: more than the eye tells apart, and odd so that one is central.
pub(super) const LEVELS: usize = 65;

/// Fixed colours. The hues are Okabe and Ito's, which colour-blind readers tell apart.
pub(crate) struct Ink;

impl Ink {
    pub(crate) const BLUE: RGBColor = RGBColor(0, 114, 178);
    pub(crate) const ORANGE: RGBColor = RGBColor(213, 94, 0);
    pub(crate) const GREEN: RGBColor = RGBColor(0, 158, 115);
    pub(crate) const GREY: RGBColor = RGBColor(150, 150, 150);
    pub(super) const TEXT: RGBColor = RGBColor(30, 30, 30);
    pub(super) const FAINT_TEXT: RGBColor = RGBColor(90, 90, 90);
    pub(super) const GRID: RGBColor = RGBColor(232, 232, 232);
}

/// Greens from dark to light, for lines that have an order.
pub(crate) fn shades(count: usize) -> impl Iterator<Item = RGBColor> {
    let last = count.max(2) as f64 - 1.0;
    (0..count).map(move |index| rgb(colorous::GREENS, 1.0 - 0.6 * index as f64 / last))
}

#[derive(Clone)]
pub(crate) struct ColourScale {
    pub(super) axis: Axis,
    gradient: Gradient,
    /// The part of the gradient that is used.
    ends: (f64, f64),
    is_zero_blank: bool,
}

impl ColourScale {
    /// Blue below 0 and red above, equally far each way.
    pub(crate) fn signed(label: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let most = largest(values);
        let axis = Axis::linear(label, -most..most);
        Self { axis, gradient: colorous::RED_BLUE, ends: (1.0, 0.0), is_zero_blank: false }
    }

    /// By the square root, since a few weights dwarf the rest.
    pub(crate) fn weights(values: impl IntoIterator<Item = f64>) -> Self {
        let axis = Axis::square_root("weight (white if exactly 0)", largest(values));
        Self { axis, gradient: colorous::VIRIDIS, ends: (0.0, 1.0), is_zero_blank: true }
    }

    /// Shares up to 1 on a log scale, so that a block with one pair still shows.
    pub(crate) fn shares(label: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let least = values.into_iter().filter(|&share| share > 0.0).fold(0.1, f64::min);
        let axis = Axis::exactly_log(label, least..1.0);
        Self { axis, gradient: colorous::BLUES, ends: (0.15, 0.9), is_zero_blank: true }
    }

    /// The colour of a value, or none for a cell that stays blank.
    pub(crate) fn colour(&self, value: f64) -> Option<RGBColor> {
        match value {
            0.0 if self.is_zero_blank => None,
            _ if !value.is_finite() => Some(Ink::GREY),
            _ => Some(self.level((self.axis.share(value) * LEVELS as f64) as usize)),
        }
    }

    pub(super) fn level(&self, level: usize) -> RGBColor {
        let share = level.min(LEVELS - 1) as f64 / (LEVELS - 1) as f64;
        rgb(self.gradient, self.ends.0 + share * (self.ends.1 - self.ends.0))
    }
}

/// The largest finite size, or 1 where a scale would otherwise be too narrow to label.
fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    Some(extent(values.into_iter().map(f64::abs)).end).filter(|&most| most > 1e-30).unwrap_or(1.0)
}

fn rgb(gradient: Gradient, at: f64) -> RGBColor {
    let (red, green, blue) = gradient.eval_continuous(at).into_tuple();
    RGBColor(red, green, blue)
}
