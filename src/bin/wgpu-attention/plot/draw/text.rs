//! Text that is safe to draw and fits its place.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::colours::Ink;
use super::{Area, Drawn, font};

/// plotters takes a font's size to be the height of its line.
const LINE_PER_EM: f64 = 1.24;

#[derive(Clone, Copy)]
pub(super) struct Style {
    em: i32,
    is_bold: bool,
    colour: RGBColor,
}

impl Style {
    pub(super) const TITLE: Self = Self { em: 36, is_bold: true, colour: Ink::TEXT };
    pub(super) const HEADING: Self = Self { em: 28, is_bold: true, colour: Ink::TEXT };
    pub(super) const LABEL: Self = Self { em: 25, is_bold: false, colour: Ink::TEXT };
    pub(super) const NOTE: Self = Self { em: 23, is_bold: false, colour: Ink::FAINT_TEXT };
    pub(super) const TICK: Self = Self { em: 22, is_bold: false, colour: Ink::TEXT };

    pub(super) fn line_height(self) -> i32 {
        self.em * 3 / 2
    }

    /// As resvg sets the text. plotters could only guess, since it has no font.
    pub(super) fn width(self, text: &str) -> i32 {
        let mut svg = String::new();
        let drawn =
            self.draw(&SVGBackend::with_string(&mut svg, (1, 1)).into_drawing_area(), text, (0, 0));
        // Text that cannot be set is reported when the figure itself is drawn.
        let line = drawn.ok().and_then(|()| font::typeset(&svg).ok());
        let bounds = line.and_then(|line| line.root().bounding_box());
        bounds.map_or(0, |bounds| bounds.width().ceil() as i32)
    }

    pub(super) fn font(self) -> TextStyle<'static> {
        let weight = if self.is_bold { FontStyle::Bold } else { FontStyle::Normal };
        (font::FAMILY, f64::from(self.em) * LINE_PER_EM, weight).into_font().color(&self.colour)
    }

    /// Draws a line from its top left corner.
    pub(super) fn draw(self, area: &Area, text: &str, corner: (i32, i32)) -> Drawn {
        area.draw_text(text, &self.font(), corner)
    }

    /// Draws any text about `centre`, cut to `width`, and returns the top of the next line.
    pub(super) fn draw_centred(
        self,
        area: &Area,
        text: &str,
        (centre, top): (i32, i32),
        width: i32,
    ) -> Drawn<i32> {
        let font = self.font().pos(Pos::new(HPos::Center, VPos::Top));
        area.draw_text(&self.fitted(text, width), &font, (centre, top))?;
        Ok(top + self.line_height())
    }

    fn fitted(self, text: &str, width: i32) -> String {
        // plotters escapes markup, but XML has no way to hold these at all.
        let is_illegal = |c: char| c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}');
        let text = text.replace(is_illegal, "\u{FFFD}");
        if self.width(&text) <= width {
            return text;
        }
        let cut = |end: usize| format!("{}…", &text[..end]);
        let ends: Vec<_> = text.char_indices().map(|(end, _)| end).collect();
        let fitting = ends.partition_point(|&end| self.width(&cut(end)) <= width);
        ends[..fitting].last().map(|&end| cut(end)).unwrap_or_default()
    }
}
