//! Adjusts a line editor's redraw after a resize.
//!
//! bash, zsh and fish move up to their prompt by the number of rows that it had at the previous
//! width. After re-wrapping, that would erase output above the prompt or duplicate part of it. So
//! until the editor prints, its cursor movements are interpreted in the old rows.

use super::{Point, Screen};

pub struct PendingRedraw {
    /// The current start position of each old row, up to the editor's current row.
    pub(super) row_starts: Vec<Point>,
    has_moved: bool,
}

impl Screen {
    /// Call this before a resize. If a redraw is already pending, its rows are retained.
    pub fn begin_redraw(&mut self) {
        let row_starts = (0..=self.cursor.row).map(|row| Point { row, col: 0 }).collect();
        self.redraw.get_or_insert(PendingRedraw { row_starts, has_moved: false });
    }

    #[inline]
    pub fn is_redraw_pending(&self) -> bool {
        self.redraw.is_some()
    }

    pub fn move_up_old_rows(&mut self, count: u16) {
        let Some(PendingRedraw { row_starts, has_moved }) = &mut self.redraw else { return };
        row_starts.truncate(row_starts.len().saturating_sub(count.into()).max(1));
        *has_moved = true;
        let row = row_starts.last().map_or(0, |start| start.row);
        self.move_to_row(row);
    }

    /// fish overwrites its rows without erasing them, so their wrap flags must be cleared.
    pub fn end_redraw(&mut self) {
        if self.redraw.take().is_some_and(|redraw| redraw.has_moved) {
            let rows = self.cursor.row..self.size.rows;
            let grid = self.edit_rows(rows.clone()).0;
            rows.for_each(|row| grid.set_wrap_col(row, None));
        }
    }
}
