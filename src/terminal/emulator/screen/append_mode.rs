//! Append mode, the fast path for bulk line output.
//!
//! Once a screen only scrolls, or has just been cleared, its rows move to the history and the grid
//! is dropped. Text is then appended directly to the history, whose last rows are the screen. The
//! first change that is not an append moves those rows back into a grid.
//!
//! The `try_*` methods return `false` if the caller must perform the operation on the grid.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Damage, Grid, Point, Screen};
use crate::terminal::Size;
use crate::terminal::history::glyph::{self, Glyph};
use crate::terminal::history::{CellAttributes, Color, Page};

/// The state of the history's open row. The screen is blank below it.
#[derive(Default, Serialize, Deserialize)]
pub struct AppendState {
    /// The screen row of the open row.
    pub row: u16,
    width: u16,
    /// The byte length of the last cell, or 0 if it is unknown.
    last_cell_len: usize,
    /// The color of the cells that are not yet written.
    background: Color,
}

impl AppendState {
    fn new(row: u16, background: Color) -> Self {
        Self { row, background, width: 0, last_cell_len: 0 }
    }

    fn pad_row(&self, page: &mut Page, col: u16) {
        page.push_blanks(
            col.saturating_sub(self.width),
            &CellAttributes::with_background(self.background),
        );
    }

    #[inline]
    fn end_row(&self, page: &mut Page, cols: u16, wrapped: bool) {
        if self.background != Color::Default {
            self.pad_row(page, cols);
        }
        page.end_row(wrapped);
    }

    /// Appends the rest of the screen to `page`, the history's last page.
    pub fn append_remaining_rows(&self, page: &mut Page, size: Size) {
        self.end_row(page, size.cols, false);
        (self.row + 1..size.rows).for_each(|_| page.end_row(false));
    }
}

fn is_blank(glyph: Glyph<'_>, background: Color) -> bool {
    glyph.text == " " && *glyph.attributes == CellAttributes::with_background(background)
}

impl Screen {
    fn can_use_append_mode(&self) -> bool {
        !self.is_alternate() && self.size.cols > 1
    }

    fn is_full_screen_scroll(&self) -> bool {
        self.cursor.row + 1 == self.size.rows && self.scroll_region == (0..self.size.rows)
    }

    /// Entering and exiting append mode each copy a full screen, so a full screen must scroll
    /// first.
    #[inline]
    pub(super) fn enter_append_mode_if_scrolling(&mut self) {
        if self.consecutive_scrolls >= self.size.rows {
            self.consecutive_scrolls = 0;
            if self.is_full_screen_scroll() {
                self.enter_append_mode();
            }
        }
    }

    pub fn compact(&mut self) {
        self.enter_append_mode();
        self.history.compact();
    }

    /// Moves the rows to the history and drops the grid, if this screen supports append mode.
    fn enter_append_mode(&mut self) {
        let Some(grid) = self.grid.as_ref().filter(|_| self.can_use_append_mode()) else { return };
        let is_used =
            |&row: &u16| grid.get_wrap_col(row - 1).is_some() || grid.get_row_width(row) > 0;
        let row = (1..self.size.rows).rfind(is_used).unwrap_or(0);
        if grid.get_wrap_col(row).is_some() {
            return;
        }
        let (background, mut filled) = (grid.get_glyph(row, 0).2.style.background, 0);
        grid.visit_row(row, |_, glyph| filled += u16::from(is_blank(glyph, background)));
        let state = if filled == self.size.cols {
            AppendState::new(row, background)
        } else {
            AppendState { width: grid.get_row_width(row), ..AppendState::new(row, Color::Default) }
        };
        grid.copy_rows(0..row, self.history.tail_mut());
        if state.width > 0 {
            grid.copy_cells(row, 0, self.history.tail_mut());
        }
        (self.append_state, self.grid) = (Some(state), None);
    }

    pub(super) fn exit_append_mode(&mut self) {
        if let Some(state) = self.append_state.take() {
            state.end_row(self.history.tail_mut(), self.size.cols, false);
            let page = self.history.take_rows(usize::from(state.row) + 1);
            self.grid = Some(Grid::new(self.size, &page));
        }
    }

    /// Advances the open row to the cursor's row. Returns `None` if the cursor is above it.
    #[inline]
    fn advance_open_row(&mut self) -> Option<(&mut AppendState, &mut Page)> {
        let state = self.append_state.as_mut().filter(|state| state.row <= self.cursor.row)?;
        while state.row < self.cursor.row {
            state.end_row(self.history.tail_mut(), self.size.cols, false);
            self.history.seal_tail_if_full(self.size.rows);
            *state = AppendState::new(state.row + 1, Color::Default);
        }
        Some((state, self.history.tail_mut()))
    }

    fn damage_cursor_row(&mut self) {
        self.damage.merge(Damage::Rows(self.cursor.row..self.cursor.row + 1));
    }

    #[inline]
    pub(super) fn try_append_text(&mut self, text: &str, width: u16) -> bool {
        let col = self.cursor.col;
        let is_append = !self.insert_mode
            && self.advance_open_row().is_some_and(|(state, _)| col >= state.width);
        let Some(state) = self.append_state.as_mut().filter(|_| is_append) else { return false };
        let page = self.history.tail_mut();
        if col > state.width {
            state.pad_row(page, col);
        }
        page.push(text, &self.attributes);
        state.width = col + width;
        state.last_cell_len = text.len() - text.floor_char_boundary(text.len() - 1);
        self.damage_cursor_row();
        true
    }

    /// Returns the text of the cell before the cursor, if it is the last one appended.
    pub(super) fn get_last_appended_cell(&self) -> Option<&str> {
        let state = self.append_state.as_ref()?;
        let text = self.history.tail().text();
        let is_before = self.cursor == Point { row: state.row, col: state.width };
        text.get(text.len().checked_sub(state.last_cell_len)?..)
            .filter(|cell_text| is_before && !cell_text.is_empty())
    }

    pub(super) fn try_append_combining(&mut self, c: char) -> bool {
        let Some(previous_width) = self.get_last_appended_cell().map(glyph::measure_width) else {
            return false;
        };
        let can_fit = previous_width == 2 || self.cursor.col < self.size.cols - 1;
        let Some((state, page)) = self.advance_open_row().filter(|_| can_fit) else { return false };
        page.push_combining_char(c);
        state.last_cell_len += c.len_utf8();
        if previous_width == 1 {
            state.width +=
                glyph::measure_width(&page.text()[page.text().len() - state.last_cell_len..]) - 1;
        }
        self.cursor.col = state.width;
        self.advance_cursor(0);
        self.damage_cursor_row();
        true
    }

    #[inline]
    pub(super) fn try_append_row(&mut self, wrapped: bool) -> bool {
        let (Point { row, col }, size) = (self.cursor, self.size);
        let scrolls = self.is_full_screen_scroll();
        let background = if wrapped { Color::Default } else { self.get_background() };
        // Any other line feed only moves the cursor.
        let applies = scrolls || (wrapped && row + 1 < self.scroll_region.end);
        let Some((state, page)) = self.advance_open_row().filter(|_| applies) else { return false };
        if wrapped && col < state.width {
            return false;
        }
        if wrapped && state.background == Color::Default {
            state.pad_row(page, col);
        }
        state.end_row(page, size.cols, wrapped);
        *state = AppendState::new(row + u16::from(!scrolls), background);
        self.cursor.row = state.row;
        self.history.seal_tail_if_full(size.rows);
        if scrolls {
            self.damage = Damage::All;
        }
        true
    }

    /// Erases `cols` of the cursor's row, if they are the entire row (as for a progress bar) or
    /// blank.
    pub(super) fn try_erase_open_row(&mut self, cols: &Range<u16>) -> bool {
        let (is_full_row, background) = (*cols == (0..self.size.cols), self.get_background());
        let Some((state, page)) = self.advance_open_row() else { return false };
        if !is_full_row {
            return cols.start >= state.width && state.background == background;
        }
        *state = AppendState::new(state.row, background);
        page.truncate(page.count_rows());
        self.history.end_line();
        self.damage_cursor_row();
        true
    }

    /// Leaves the screen's text in the history, and enters append mode at the top row.
    pub(super) fn try_clear_to_history(&mut self) -> bool {
        if !self.can_use_append_mode() || self.get_background() != Color::Default {
            return false;
        }
        if let Some(state) = self.append_state.take() {
            state.end_row(self.history.tail_mut(), self.size.cols, false);
            for _ in 0..=state.row {
                self.history.unseal_rows(1);
                let page = self.history.tail_mut();
                let last = page.count_rows().saturating_sub(1);
                if !page.iter_row_glyphs(last).all(|(_, glyph)| is_blank(glyph, Color::Default)) {
                    break;
                }
                page.truncate(last);
            }
        } else {
            self.copy_used_rows_to_history();
        }
        self.history.end_line();
        self.history.seal_tail_if_full(self.size.rows);
        (self.append_state, self.grid, self.damage) =
            (Some(AppendState::default()), None, Damage::All);
        true
    }
}

#[cfg(test)]
impl Screen {
    /// Prevents append mode if it is called after every byte.
    pub fn force_grid_mode(&mut self) {
        self.consecutive_scrolls = 0;
        self.exit_append_mode();
    }

    pub fn is_in_append_mode(&self) -> bool {
        self.append_state.is_some()
    }
}
