//! The cells of a screen. vt100 stores, erases, shifts and scrolls them; this module adds what its
//! cells cannot store, and converts rows to and from history pages.

mod cells;
mod extended_cells;

use std::cell::RefCell;
use std::ops::Range;

use cells::Cells;
use extended_cells::ExtendedCells;

use crate::terminal::Size;
use crate::terminal::history::glyph::{self, Glyph};
use crate::terminal::history::{CellAttributes, Color, Effect, Page};

/// The number of extended cells that may be added before unreferenced ones are garbage-collected.
const EXTENDED_CELL_GC_MARGIN: usize = 4096;

#[derive(Default)]
struct RowMetadata {
    /// The column after which the line continues in the next row. vt100's own flag is lost when a
    /// wide character wraps early.
    wrap_col: Option<u16>,
    /// Every cell from this column on is blank.
    used_cols: u16,
}

pub struct Grid {
    size: Size,
    /// Reading a row applies the changes that are queued for it.
    cells: RefCell<Cells>,
    rows: Vec<RowMetadata>,
    extended_cells: ExtendedCells,
    extended_cell_limit: usize,
}

impl Grid {
    /// Creates a grid with the contents of `page`, clipped to `size`.
    pub fn new(size: Size, page: &Page) -> Self {
        let mut grid = Self {
            size,
            cells: RefCell::new(Cells::new(size)),
            rows: (0..size.rows).map(|_| RowMetadata::default()).collect(),
            extended_cells: ExtendedCells::default(),
            extended_cell_limit: usize::MAX,
        };
        for (row, source) in (0..size.rows).zip(0..page.count_rows()) {
            let mut end = 0;
            for (col, glyph) in page.iter_row_glyphs(source) {
                let width = glyph.width.min(size.cols);
                if col + width > size.cols {
                    break;
                }
                grid.write_glyph(row, col, Glyph { width, ..glyph });
                end = col + width;
            }
            grid.rows[usize::from(row)].wrap_col = page.is_wrapped(source).then_some(end);
        }
        grid.extended_cell_limit = 2 * grid.extended_cells.len() + EXTENDED_CELL_GC_MARGIN;
        grid
    }

    fn can_store_natively(&self, text: &str) -> bool {
        // vt100 drops the replacement character, and a wide one where there is a single column.
        text.is_ascii() || (self.size.cols > 1 && !text.contains('\u{fffd}'))
    }

    /// Writes `text`, which has one character per cell and fills `cols`.
    pub fn write_text(
        &mut self,
        row: u16,
        cols: Range<u16>,
        text: &str,
        attributes: &CellAttributes,
    ) {
        if extended_cells::is_native(attributes) && self.can_store_natively(text) {
            return self.write_cells(row, cols, text, attributes);
        }
        let mut col = cols.start;
        for c in text.chars() {
            let width = glyph::get_char_width(c).min(self.size.cols);
            self.write_glyph(
                row,
                col,
                Glyph { text: c.encode_utf8(&mut [0; 4]), width, attributes },
            );
            col += width;
        }
    }

    /// Writes one cell.
    pub fn write_glyph(&mut self, row: u16, col: u16, glyph: Glyph<'_>) {
        let cols = col..col + glyph.width;
        let is_native_text =
            glyph.text.chars().nth(1).is_none() && self.can_store_natively(glyph.text);
        if is_native_text && extended_cells::is_native(glyph.attributes) {
            return self.write_cells(row, cols, glyph.text, glyph.attributes);
        }
        let placeholder = self.extended_cells.encode_placeholder(glyph, is_native_text);
        self.write_cells(row, cols, &placeholder, glyph.attributes);
        if self.extended_cells.len() > self.extended_cell_limit {
            *self = Self::new(self.size, &self.to_page());
        }
    }

    fn write_cells(&mut self, row: u16, cols: Range<u16>, text: &str, attributes: &CellAttributes) {
        let state = &mut self.rows[usize::from(row)];
        state.used_cols = state.used_cols.max(cols.end);
        state.wrap_col = state.wrap_col.map(|wrap| wrap.max(cols.end));
        self.cells.get_mut().write(row, cols, attributes.style, text);
    }

    pub fn erase(&mut self, row: u16, cols: Range<u16>, background: Color) {
        if cols.is_empty() {
            return;
        }
        let state = &mut self.rows[usize::from(row)];
        if cols.end == self.size.cols {
            state.wrap_col = None;
        }
        if background != Color::Default {
            state.used_cols = state.used_cols.max(cols.end);
        } else if cols.start >= state.used_cols {
            return;
        } else if cols.end >= state.used_cols {
            state.used_cols = cols.start;
        }
        self.cells.get_mut().erase(row, cols, background);
    }

    pub fn insert_cells(&mut self, row: u16, cols: Range<u16>, background: Color) {
        let count = cols.end - cols.start;
        let state = &mut self.rows[usize::from(row)];
        state.used_cols = self.size.cols.min(state.used_cols + count);
        state.wrap_col = state.wrap_col.and(Some(self.size.cols));
        // vt100 would shift half of a wide character.
        if self.get_glyph(row, cols.start).0 < cols.start {
            self.erase(row, cols.start - 1..cols.start + 1, Color::Default);
        }
        self.cells.get_mut().shift_cells(row, cols.start, count, '@');
        self.erase(row, cols, background);
    }

    pub fn delete_cells(&mut self, row: u16, cols: Range<u16>, background: Color) {
        let count = cols.end - cols.start;
        self.cells.get_mut().shift_cells(row, cols.start, count, 'P');
        self.erase(row, self.size.cols - count..self.size.cols, background);
    }

    pub fn scroll(&mut self, rows: Range<u16>, count: u16, up: bool, background: Color) {
        let mut new_rows = rows.clone();
        if count < rows.end - rows.start {
            self.cells.get_mut().scroll(rows.clone(), count, up);
            cells::scroll_slice(&mut self.rows, rows.clone(), count, up);
            new_rows = if up { rows.end - count..rows.end } else { rows.start..rows.start + count };
        }
        new_rows.for_each(|row| self.erase(row, 0..self.size.cols, background));
    }

    pub fn get_wrap_col(&self, row: u16) -> Option<u16> {
        self.rows[usize::from(row)].wrap_col
    }

    pub fn set_wrap_col(&mut self, row: u16, wrap: Option<u16>) {
        self.rows[usize::from(row)].wrap_col = wrap;
    }

    /// Calls `visit` for each cell that starts within `cols`, with its column.
    fn visit_cols(&self, row: u16, cols: Range<u16>, mut visit: impl FnMut(u16, Glyph<'_>)) {
        let mut cells = self.cells.borrow_mut();
        let screen = cells.flush_and_get_screen(row);
        let mut col = cols.start;
        while let Some(cell) = screen.cell(row, col).filter(|_| col < cols.end) {
            let (contents, native) = (cell.contents(), read_attributes(cell));
            let (text, attributes) = match self.extended_cells.resolve_placeholder(contents) {
                Some(extra) => extra,
                None => (if contents.is_empty() { " " } else { contents }, &native),
            };
            let width = 1 + u16::from(cell.is_wide());
            visit(col, Glyph { text, width, attributes });
            col += width;
        }
    }

    /// Calls `visit` for each cell of `row`, except trailing blanks.
    pub fn visit_row(&self, row: u16, visit: impl FnMut(u16, Glyph<'_>)) {
        self.visit_cols(row, 0..self.get_row_width(row), visit);
    }

    /// Returns the start column, text and attributes of the cell that covers `col`.
    pub fn get_glyph(&self, row: u16, col: u16) -> (u16, String, CellAttributes) {
        let is_continuation_cell = |cell: &vt100::Cell| cell.is_wide_continuation();
        let is_continuation = self
            .cells
            .borrow_mut()
            .flush_and_get_screen(row)
            .cell(row, col)
            .is_some_and(is_continuation_cell);
        let start = col.saturating_sub(is_continuation.into());
        let mut found = (start, String::new(), CellAttributes::DEFAULT);
        self.visit_cols(row, start..start + 1, |_, glyph| {
            found = (start, glyph.text.into(), glyph.attributes.clone())
        });
        found
    }

    /// Returns the column after the last non-blank cell of `row`.
    pub fn get_row_width(&self, row: u16) -> u16 {
        let mut cells = self.cells.borrow_mut();
        let screen = cells.flush_and_get_screen(row);
        let is_visible = |cell: &vt100::Cell| {
            cell.is_wide_continuation()
                || !matches!(cell.contents(), "" | " ")
                || read_attributes(cell) != CellAttributes::DEFAULT
        };
        // Splitting a wide character can color the cell after those that were written.
        let used = self.rows[usize::from(row)].used_cols;
        (0..=used)
            .rfind(|&col| screen.cell(row, col).is_some_and(is_visible))
            .map_or(0, |col| col + 1)
    }

    /// Appends `row` to the open row of `page`, padded with blanks to `min_width` columns.
    pub fn copy_cells(&self, row: u16, min_width: u16, page: &mut Page) {
        let end = self.get_row_width(row).max(self.get_wrap_col(row).unwrap_or(0)).max(min_width);
        self.visit_cols(row, 0..end, |_, glyph| page.push(glyph.text, glyph.attributes));
    }

    pub fn copy_rows(&self, rows: Range<u16>, page: &mut Page) {
        for row in rows {
            self.copy_cells(row, 0, page);
            page.end_row(self.get_wrap_col(row).is_some());
        }
    }

    pub fn to_page(&self) -> Page {
        let mut page = Page::default();
        self.copy_rows(0..self.size.rows, &mut page);
        page
    }
}

fn read_attributes(cell: &vt100::Cell) -> CellAttributes {
    let color = |color| match color {
        vt100::Color::Default => Color::Default,
        vt100::Color::Idx(index) => Color::Indexed(index),
        vt100::Color::Rgb(r, g, b) => Color::Rgb(r, g, b),
    };
    let mut attributes = CellAttributes::with_background(color(cell.bgcolor()));
    if cell.has_contents() {
        attributes.style.foreground = color(cell.fgcolor());
        let effects = &mut attributes.style.effects;
        effects.set(Effect::Bold, cell.bold());
        effects.set(Effect::Dim, cell.dim());
        effects.set(Effect::Italic, cell.italic());
        effects.set(Effect::Underline, cell.underline());
        effects.set(Effect::Inverse, cell.inverse());
    }
    attributes
}
