//! A screen with its cursor and its history, which the editing sequences operate on. Where
//! terminals differ, it mostly follows tmux.

mod append_mode;
mod print;
mod redraw;
mod resize;

use std::ops::Range;

use append_mode::AppendState;
use redraw::PendingRedraw;
use serde::{Deserialize, Serialize};

use super::Damage;
use super::grid::Grid;
use crate::terminal::Size;
use crate::terminal::history::{CellAttributes, Color, History, Page};

/// Larger sizes are clamped to this, since every cell uses memory.
const MAX_SIZE: Size = Size { cols: 2048, rows: 1024 };

/// A cell position. After a write to the last column, `col` is one past it until the next character
/// wraps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    pub row: u16,
    pub col: u16,
}

/// The contents of an inactive screen, such as the primary one while the alternate one is active.
#[derive(Serialize, Deserialize)]
struct SavedScreen {
    page: Page,
    cursor: Point,
}

#[derive(Serialize, Deserialize)]
pub struct Screen {
    pub attributes: CellAttributes,
    pub autowrap: bool,
    pub insert_mode: bool,
    size: Size,
    cursor: Point,
    scroll_region: Range<u16>,
    /// The last character that was printed.
    last_char: Option<char>,
    history: History,
    saved_primary: Option<SavedScreen>,
    /// Set in append mode, in which the screen is the end of `history` and has no grid.
    append_state: Option<AppendState>,
    #[serde(skip)]
    grid: Option<Grid>,
    /// The number of lines scrolled since the cursor was last moved to another row.
    #[serde(skip)]
    consecutive_scrolls: u16,
    #[serde(skip)]
    damage: Damage,
    /// The number of times that the history or the alternate screen has been discarded.
    #[serde(skip)]
    discard_count: u64,
    #[serde(skip)]
    redraw: Option<PendingRedraw>,
}

fn clamp_size(size: Size) -> Size {
    Size { cols: size.cols.clamp(1, MAX_SIZE.cols), rows: size.rows.clamp(1, MAX_SIZE.rows) }
}

impl Screen {
    pub fn new(size: Size, history_lines: usize) -> Self {
        let size = clamp_size(size);
        Self {
            attributes: CellAttributes::DEFAULT,
            autowrap: true,
            insert_mode: false,
            size,
            cursor: Point::default(),
            scroll_region: 0..size.rows,
            last_char: None,
            history: History::new(history_lines),
            saved_primary: None,
            append_state: None,
            grid: None,
            consecutive_scrolls: 0,
            damage: Damage::All,
            discard_count: 0,
            redraw: None,
        }
    }

    /// Copies the cells, which are skipped when a screen is serialized.
    pub fn copy_cells(&self) -> Page {
        self.grid.as_ref().map_or_default(Grid::to_page)
    }

    /// Restores the `cells` of a deserialized screen. Returns `false` if its state is invalid.
    pub fn restore_cells(&mut self, cells: &Page) -> bool {
        let Size { cols, rows } = self.size;
        let is_on_screen = |point: Point| point.row < rows && point.col <= cols;
        let is_valid = self.size == clamp_size(self.size)
            && is_on_screen(self.cursor)
            && self.saved_primary.as_ref().is_none_or(|primary| is_on_screen(primary.cursor))
            && self.append_state.as_ref().is_none_or(|state| state.row < rows)
            && !self.scroll_region.is_empty()
            && self.scroll_region.end <= rows;
        self.grid = (is_valid && self.append_state.is_none()).then(|| Grid::new(self.size, cells));
        self.damage = Damage::All;
        is_valid
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn cursor(&self) -> Point {
        self.cursor
    }

    pub fn scroll_region(&self) -> Range<u16> {
        self.scroll_region.clone()
    }

    pub fn is_alternate(&self) -> bool {
        self.saved_primary.is_some()
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn discard_count(&self) -> u64 {
        self.discard_count
    }

    pub fn history_mut(&mut self) -> &mut History {
        &mut self.history
    }

    /// `None` if the screen is blank or in append mode.
    pub fn grid(&self) -> Option<&Grid> {
        self.grid.as_ref()
    }

    /// Returns the history row number of the top row.
    pub fn get_top_row(&self) -> u64 {
        let in_history = self.append_state.as_ref().map_or(0, |state| state.row);
        self.history.get_end_row().saturating_sub(in_history.into())
    }

    /// Returns a copy of the history's last page, with the rest of the screen appended.
    pub fn build_last_page(&self) -> Page {
        let mut page = self.history.tail().clone();
        if self.is_alternate() {
            page.end_line();
        }
        match (&self.grid, &self.append_state) {
            (Some(grid), _) => grid.copy_rows(0..self.size.rows, &mut page),
            (None, Some(state)) => state.append_remaining_rows(&mut page, self.size),
            (None, None) => (0..self.size.rows).for_each(|_| page.end_row(false)),
        }
        page
    }

    pub fn damage_mut(&mut self) -> &mut Damage {
        &mut self.damage
    }

    pub fn is_damaged(&self) -> bool {
        self.damage != Damage::None
    }

    /// Exits append mode, damages `rows`, and returns the grid and the history.
    fn edit_rows(&mut self, rows: Range<u16>) -> (&mut Grid, &mut History) {
        self.exit_append_mode();
        let is_full_screen = rows == (0..self.size.rows);
        self.damage.merge(if is_full_screen { Damage::All } else { Damage::Rows(rows) });
        (self.grid.get_or_insert_with(|| Grid::new(self.size, &Page::default())), &mut self.history)
    }

    fn edit_cursor_row(&mut self) -> &mut Grid {
        self.edit_rows(self.cursor.row..self.cursor.row + 1).0
    }

    fn get_background(&self) -> Color {
        self.attributes.style.background
    }

    pub fn move_to(&mut self, row: u16, col: u16) {
        self.move_to_row(row);
        self.move_to_col(col);
    }

    pub fn move_to_row(&mut self, row: u16) {
        if row != self.cursor.row {
            self.consecutive_scrolls = 0;
        }
        self.cursor.row = row.min(self.size.rows - 1);
    }

    pub fn move_to_col(&mut self, col: u16) {
        self.cursor.col = col.min(self.size.cols - 1);
    }

    pub fn move_up(&mut self, count: u16) {
        let Point { row, col } = self.cursor;
        let min_row = if row >= self.scroll_region.start { self.scroll_region.start } else { 0 };
        self.move_to(row.saturating_sub(count).max(min_row), col);
    }

    pub fn move_down(&mut self, count: u16) {
        let Point { row, col } = self.cursor;
        let end =
            if row < self.scroll_region.end { self.scroll_region.end } else { self.size.rows };
        self.move_to(row.saturating_add(count).min(end - 1), col);
    }

    /// In column 0, moves to the end of the previous row if that is wrapped.
    pub fn apply_backspace(&mut self) {
        let Point { row, col } = self.cursor;
        if col > 0 {
            self.cursor.col -= 1;
        } else if row > 0 && self.edit_cursor_row().get_wrap_col(row - 1).is_some() {
            self.move_to(row - 1, self.size.cols);
        }
    }

    /// Returns `false`, and changes nothing, if `rows` is not a valid region.
    pub fn set_scroll_region(&mut self, rows: Range<u16>) -> bool {
        let rows = rows.start..rows.end.min(self.size.rows);
        let valid = rows.len() > 1 || rows == (0..self.size.rows);
        if valid {
            self.scroll_region = rows;
        }
        valid
    }

    #[inline]
    pub fn apply_line_feed(&mut self) {
        if !self.try_append_row(false) {
            self.advance_row(self.get_background());
        }
    }

    fn advance_row(&mut self, background: Color) {
        if self.cursor.row + 1 == self.scroll_region.end {
            self.scroll_region_up(1, background);
            self.consecutive_scrolls = self.consecutive_scrolls.saturating_add(1);
        } else if self.cursor.row + 1 < self.size.rows {
            self.cursor.row += 1;
        }
    }

    pub fn apply_reverse_line_feed(&mut self) {
        if self.cursor.row == self.scroll_region.start {
            self.scroll_down(1);
        } else {
            self.move_to_row(self.cursor.row.saturating_sub(1));
        }
    }

    pub fn scroll_up(&mut self, count: u16) {
        self.scroll_region_up(count, self.get_background());
    }

    fn scroll_region_up(&mut self, count: u16, background: Color) {
        let region = self.scroll_region();
        if region.start == 0 {
            self.copy_rows_to_history(count.min(region.end));
        }
        self.edit_rows(region.clone()).0.scroll(region, count, true, background);
    }

    /// Copies the top `count` rows of the primary screen to the history.
    fn copy_rows_to_history(&mut self, count: u16) {
        if self.is_alternate() {
            return;
        }
        let extra_rows = self.size.rows;
        let (grid, history) = self.edit_rows(0..count);
        for row in 0..count {
            grid.copy_rows(row..row + 1, history.tail_mut());
            history.seal_tail_if_full(extra_rows);
        }
    }

    pub fn scroll_down(&mut self, count: u16) {
        self.shift_lines(self.scroll_region.start, count, false);
    }

    /// Deletes `count` lines at `row` if `up`, and otherwise inserts them, within the scroll
    /// region.
    pub fn shift_lines(&mut self, row: u16, count: u16, up: bool) {
        if self.scroll_region.contains(&row) {
            let (rows, background) = (row..self.scroll_region.end, self.get_background());
            self.end_line_above(row);
            let grid = self.edit_rows(rows.clone()).0;
            grid.scroll(rows.clone(), count, up, background);
            grid.set_wrap_col(rows.end - 1, None);
        }
    }

    /// Clears the wrap flag of the row above `row`.
    fn end_line_above(&mut self, row: u16) {
        let is_alternate = self.is_alternate();
        let (grid, history) = self.edit_rows(row..row + 1);
        match row.checked_sub(1) {
            Some(above) => grid.set_wrap_col(above, None),
            None if is_alternate => {}
            None => history.end_line(),
        }
    }

    /// Returns `count` columns starting at the cursor, clipped to the screen.
    pub fn get_cols_from_cursor(&self, count: u16) -> Range<u16> {
        self.cursor.col..self.cursor.col.saturating_add(count).min(self.size.cols)
    }

    /// Inserts blank cells at the cursor, or deletes cells there.
    pub fn shift_cells(&mut self, count: u16, insert: bool) {
        let (row, cols, background) =
            (self.cursor.row, self.get_cols_from_cursor(count), self.get_background());
        if !cols.is_empty() {
            let shift = if insert { Grid::insert_cells } else { Grid::delete_cells };
            shift(self.edit_cursor_row(), row, cols, background);
        }
    }

    /// Erases `cols` of the cursor's row.
    pub fn erase_cells(&mut self, cols: Range<u16>) {
        let cols = cols.start..cols.end.min(self.size.cols);
        let (row, background) = (self.cursor.row, self.get_background());
        if cols.is_empty() || self.try_erase_open_row(&cols) {
            return;
        }
        if cols == (0..self.size.cols) {
            self.erase_rows(row..row + 1);
        } else {
            self.edit_cursor_row().erase(row, cols, background);
        }
    }

    pub fn erase_rows(&mut self, rows: Range<u16>) {
        let (cols, background) = (self.size.cols, self.get_background());
        let is_below_flow = self.append_state.as_ref().is_some_and(|state| state.row < rows.start);
        let is_erased = is_below_flow && background == Color::Default;
        if !rows.is_empty() && !is_erased {
            self.end_line_above(rows.start);
            let grid = self.edit_rows(rows.clone()).0;
            rows.for_each(|row| grid.erase(row, 0..cols, background));
        }
    }

    /// Erases the screen, after copying its text to the history.
    pub fn clear(&mut self) {
        if !self.try_clear_to_history() {
            self.copy_used_rows_to_history();
            self.erase_rows(0..self.size.rows);
        }
    }

    fn copy_used_rows_to_history(&mut self) {
        if !self.is_alternate() {
            let used = self.count_used_rows();
            self.copy_rows_to_history(used);
        }
    }

    /// Returns the number of rows up to and including the last non-blank one.
    pub fn count_used_rows(&mut self) -> u16 {
        let rows = self.size.rows;
        let grid = self.edit_rows(0..rows).0;
        (0..rows).rfind(|&row| grid.get_row_width(row) > 0).map_or(0, |row| row + 1)
    }

    pub fn clear_history(&mut self) {
        self.edit_rows(0..self.size.rows).1.clear();
        self.discard_count += 1;
    }

    pub fn switch_to_alternate(&mut self) {
        if !self.is_alternate() {
            self.saved_primary = Some(self.take_contents());
        }
    }

    /// Takes the cells and the cursor position, and leaves the screen blank.
    fn take_contents(&mut self) -> SavedScreen {
        let page = self.edit_rows(0..self.size.rows).0.to_page();
        self.grid = None;
        SavedScreen { page, cursor: self.cursor }
    }

    pub fn switch_to_primary(&mut self, restore_cursor: bool) {
        if let Some(primary) = self.saved_primary.take() {
            self.grid = Some(Grid::new(self.size, &primary.page));
            self.damage = Damage::All;
            self.discard_count += 1;
            if restore_cursor {
                self.cursor = primary.cursor;
            }
        }
    }
}
