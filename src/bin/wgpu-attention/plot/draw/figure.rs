//! A title over rows of panels.

use super::key::Key;
use super::mosaic::Mosaic;
use super::panel::{Frame, Panel};
use super::text::Style;
use super::{Area, Drawn};

const WIDTH: i32 = 1920;
const MARGIN: i32 = 28;
const INNER_WIDTH: i32 = WIDTH - 2 * MARGIN;
/// To the right of a plot, where its last label may reach.
const PANEL_GAP: i32 = 44;
const ROW_GAP: i32 = 34;

pub(crate) struct Figure {
    title: String,
    notes: Vec<String>,
    rows: Vec<Row>,
    key: Key,
}

struct Row {
    panels: Vec<Panel>,
    frame: Frame,
}

impl Figure {
    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), notes: Vec::new(), rows: Vec::new(), key: Key::NONE }
    }

    /// Adds lines below the title.
    pub(crate) fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    /// Adds rows of `columns` panels, whose plots are `aspect` times as high as they are wide.
    pub(crate) fn panels(
        mut self,
        columns: usize,
        aspect: f64,
        panels: impl IntoIterator<Item = Panel>,
    ) -> Self {
        let mut panels: Vec<_> = panels.into_iter().collect();
        let most = |room: fn(&Panel) -> i32| panels.iter().map(room).max().unwrap_or(0);
        let (above, beside) = (most(Panel::above), most(Panel::beside));
        let width = INNER_WIDTH / columns as i32 - beside - PANEL_GAP;
        let frame = Frame { above, beside, width, height: (f64::from(width) * aspect) as i32 };
        while !panels.is_empty() {
            let panels = panels.drain(..columns.min(panels.len())).collect();
            self.rows.push(Row { panels, frame });
        }
        self
    }

    /// Sets a key that all panels share.
    pub(crate) fn key(self, key: Key) -> Self {
        Self { key, ..self }
    }

    pub(super) fn size(&self) -> (u32, u32) {
        let head = Style::TITLE.line_height() + self.notes.len() as i32 * Style::NOTE.line_height();
        let rows: i32 = self.rows.iter().map(|row| ROW_GAP + row.height()).sum();
        let height = 2 * MARGIN + head + rows + self.key.height(INNER_WIDTH);
        (WIDTH as u32, (height as u32).next_multiple_of(2))
    }

    /// Draws all but the cells of heat maps and colour bars, which it returns.
    pub(super) fn draw(&self, page: &Area) -> Drawn<Vec<Mosaic>> {
        let centre = WIDTH / 2;
        let mut top =
            Style::TITLE.draw_centred(page, &self.title, (centre, MARGIN), INNER_WIDTH)?;
        for note in &self.notes {
            top = Style::NOTE.draw_centred(page, note, (centre, top), INNER_WIDTH)?;
        }
        let mut mosaics = Vec::new();
        for row in &self.rows {
            top += ROW_GAP;
            let pitch = row.frame.beside + row.frame.width + PANEL_GAP;
            let mut left = centre - row.panels.len() as i32 * pitch / 2;
            for panel in &row.panels {
                mosaics.extend(panel.draw(page, (left, top), row.frame)?);
                left += pitch;
            }
            top += row.height();
        }
        mosaics.extend(self.key.draw(page, (centre, top), INNER_WIDTH)?);
        page.present()?;
        Ok(mosaics)
    }
}

impl Row {
    fn height(&self) -> i32 {
        self.panels.iter().map(|panel| panel.height(self.frame)).max().unwrap_or(0)
    }
}
