//! The built-in font, and text that is safe to draw and fits its place.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, GlyphId};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::colours::Ink;
use super::{Area, Drawn};

/// A PNG has the first. An SVG viewer may lack it, and the others are narrower.
const FAMILY: &str = "DejaVu Sans, Helvetica, Arial, sans-serif";
/// plotters takes a font's size to be the height of its line.
pub(super) const LINE_PER_EM: f64 = 1.24;

static FONTS: LazyLock<[FontRef<'static>; 2]> = LazyLock::new(|| {
    [dejavu::sans::regular(), dejavu::sans::bold()]
        .map(|bytes| FontRef::try_from_slice(bytes).expect("the built-in fonts are valid"))
});

/// A line of text, in the units of its font.
pub(super) struct Line {
    pub(super) font: &'static FontRef<'static>,
    /// Each glyph, and where it starts.
    pub(super) glyphs: Vec<(GlyphId, f32)>,
    pub(super) width: f32,
    pub(super) em: f32,
}

impl Line {
    pub(super) fn new(text: &str, is_bold: bool) -> Self {
        let font = &FONTS[usize::from(is_bold)];
        let (mut glyphs, mut width) = (Vec::new(), 0.0);
        for glyph in text.chars().map(|character| font.glyph_id(character)) {
            width += glyphs.last().map_or(0.0, |&(last, _)| font.kern_unscaled(last, glyph));
            glyphs.push((glyph, width));
            width += font.h_advance_unscaled(glyph);
        }
        Self { font, glyphs, width, em: font.units_per_em().unwrap_or(font.height_unscaled()) }
    }
}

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

    pub(super) fn width(self, text: &str) -> i32 {
        let line = Line::new(text, self.is_bold);
        (line.width / line.em * self.em as f32).ceil() as i32
    }

    pub(super) fn font(self) -> TextStyle<'static> {
        let weight = if self.is_bold { FontStyle::Bold } else { FontStyle::Normal };
        (FAMILY, f64::from(self.em) * LINE_PER_EM, weight).into_font().color(&self.colour)
    }

    /// Draws a line from its top left corner.
    pub(super) fn draw<B: DrawingBackend>(
        self,
        area: &Area<B>,
        text: &str,
        corner: (i32, i32),
    ) -> Drawn<B> {
        area.draw_text(text, &self.font(), corner)
    }

    /// Draws any text about `centre`, cut to `width`, and returns the top of the next line.
    pub(super) fn draw_centred<B: DrawingBackend>(
        self,
        area: &Area<B>,
        text: &str,
        (centre, top): (i32, i32),
        width: i32,
    ) -> Drawn<B, i32> {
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
        let cuts = text.char_indices().map(|(end, _)| format!("{}…", &text[..end]));
        cuts.take_while(|cut| self.width(cut) <= width).last().unwrap_or_default()
    }
}
