//! Resizes a screen. The primary screen is appended to the history, re-wrapped with it and
//! extracted again. The alternate screen is cropped, since its program redraws it.

use super::{Grid, Point, SavedScreen, Screen, clamp_size};
use crate::terminal::Size;
use crate::terminal::history::CellAttributes;

impl Screen {
    pub fn resize(&mut self, size: Size) {
        let size = clamp_size(size);
        if size == self.size {
            return;
        }
        let active = self.take_contents();
        let active = match self.saved_primary.take() {
            None => self.rewrap(&active, size),
            Some(primary) => {
                self.saved_primary = Some(self.rewrap(&primary, size));
                crop_screen(active, size)
            }
        };
        self.size = size;
        self.scroll_region = 0..size.rows;
        self.cursor = active.cursor;
        self.grid = Some(Grid::new(size, &active.page));
    }

    fn rewrap(&mut self, SavedScreen { page, cursor }: &SavedScreen, size: Size) -> SavedScreen {
        let (cursor_row, rows) = (usize::from(cursor.row), usize::from(size.rows));
        let has_text = |row: &usize| !page.get_row_text(*row).is_empty();
        let used = (cursor_row..page.count_rows()).rfind(has_text).unwrap_or(cursor_row) + 1;

        self.history.unseal_rows(1);
        let tail = self.history.tail_mut();
        let (top, top_row) = (tail.text().len(), tail.count_rows());
        tail.append(page, 0..cursor_row);
        let mut width = 0;
        for (col, glyph) in page.iter_row_glyphs(cursor_row) {
            tail.push(glyph.text, glyph.attributes);
            width = col + glyph.width;
        }
        if !page.is_wrapped(cursor_row) {
            tail.push_blanks(cursor.col.saturating_sub(width), &CellAttributes::DEFAULT);
        }
        let offset = tail.find_offset(tail.count_rows(), cursor.col);
        tail.end_row(page.is_wrapped(cursor_row));
        tail.append(page, cursor_row + 1..used);
        tail.end_line();
        let marks = self.redraw.as_mut().map_or(&mut [][..], |redraw| &mut redraw.row_starts);
        let offset_of = |mark: &Point| tail.find_offset(top_row + usize::from(mark.row), mark.col);
        let mark_offsets = Vec::from_iter(marks.iter().map(offset_of));
        self.history.rewrap(size.cols, offset);

        // Widening may leave too few rows in the tail to fill the screen.
        let previous_len = self.history.tail().text().len();
        self.history.unseal_rows(rows);
        let tail = self.history.tail();
        let locate = |offset| tail.locate_offset(offset + tail.text().len() - previous_len);
        // A screen that was not full does not get cleared rows back from the history.
        let was_full = used == usize::from(self.size.rows);
        let screen_rows = tail.count_rows().saturating_sub(locate(top).0);
        let row_count = if was_full { rows } else { screen_rows.min(rows) };
        let point_at = |offset| {
            let (row, cols) = locate(offset);
            let row = row.saturating_sub(tail.count_rows().saturating_sub(row_count));
            Point { row: row.min(rows - 1) as u16, col: cols.start.min(size.cols) }
        };
        marks.iter_mut().zip(mark_offsets).for_each(|(mark, offset)| *mark = point_at(offset));
        let cursor = point_at(offset);
        SavedScreen { page: self.history.take_rows(row_count), cursor }
    }
}

/// Removes rows from the bottom, and from the top only to retain the cursor's row.
fn crop_screen(SavedScreen { mut page, cursor }: SavedScreen, size: Size) -> SavedScreen {
    let removed_rows = (cursor.row + 1).saturating_sub(size.rows);
    let page = page.split_off(removed_rows.into());
    SavedScreen {
        page,
        cursor: Point { row: cursor.row - removed_rows, col: cursor.col.min(size.cols - 1) },
    }
}
