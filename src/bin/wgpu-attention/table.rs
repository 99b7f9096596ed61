//! Text in aligned columns.

use comfy_table::{CellAlignment, Row, Table, presets};

const COLUMN_GAP: u16 = 2;

/// Lines of cells, with no rules between them.
pub(crate) fn columns(
    indent: u16,
    alignment: CellAlignment,
    lines: impl IntoIterator<Item = impl Into<Row>>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(lines);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { indent } else { COLUMN_GAP }, 0));
        column.set_cell_alignment(alignment);
    }
    table.trim_fmt()
}

/// Names and values in two columns.
pub(crate) fn fields(indent: u16, fields: &[(&str, String)]) -> String {
    columns(indent, CellAlignment::Left, fields.iter().map(|(name, value)| [*name, value]))
}
