//! Prints text to a screen: wrapping, insert mode, and characters that combine with the previous
//! cell.

use super::{Point, Screen};
use crate::terminal::history::Color;
use crate::terminal::history::glyph::{self, Glyph, ZERO_WIDTH_JOINER};

/// Combining characters are dropped once a cell has this many bytes. The longest emoji has 35.
const MAX_CELL_BYTES: usize = 48;

impl Screen {
    /// Prints `text`, which must contain no ASCII control characters.
    pub fn print_text(&mut self, mut text: &str) {
        while let Some(first) = text.chars().next() {
            self.enter_append_mode_if_scrolling();
            let (len, width) = self.measure_fitting_prefix(text);
            let (prefix, rest) = text.split_at(len.max(first.len_utf8()));
            if len > 0 {
                self.write_cells(prefix, width);
            } else if !first.is_control() && !self.try_combine_char(first) {
                let width = glyph::get_char_width(first).min(self.size.cols);
                if width > 0 && self.wrap_if_needed(width) {
                    self.write_cells(prefix, width);
                }
            }
            self.last_char = prefix.chars().next_back();
            text = rest;
        }
    }

    /// Prints the last character `count` more times, up to the end of the row.
    pub fn repeat_last_char(&mut self, count: u16) {
        if let Some(last_char) = self.last_char {
            self.print_text(&last_char.to_string().repeat(self.get_cols_from_cursor(count).len()));
        }
    }

    /// Returns the byte length and width of the longest prefix of `text` that fits in this row and
    /// has one character per cell.
    fn measure_fitting_prefix(&self, text: &str) -> (usize, u16) {
        let available_cols = self.size.cols - self.cursor.col;
        let len = text.len().min(available_cols.into());
        if text.as_bytes()[..len].is_ascii() {
            return (len, len as u16);
        }
        if self.last_char == Some(ZERO_WIDTH_JOINER)
            && text.starts_with(|c| glyph::is_spacing_combiner(c, true))
        {
            return (0, 0);
        }
        let mut used = 0;
        for (offset, c) in text.char_indices() {
            let width = glyph::get_char_width(c);
            if width == 0 || used + width > available_cols || glyph::is_spacing_combiner(c, false) {
                return (offset, used);
            }
            used += width;
        }
        (text.len(), used)
    }

    /// Wraps if a cell of `width` columns does not fit. Returns `true` if it fits afterwards.
    fn wrap_if_needed(&mut self, width: u16) -> bool {
        let Point { row, col } = self.cursor;
        if col + width <= self.size.cols {
            return true;
        }
        if self.autowrap {
            if !self.try_append_row(true) {
                let has_next = row + 1 < self.size.rows || row + 1 == self.scroll_region.end;
                self.edit_cursor_row().set_wrap_col(row, has_next.then_some(col));
                self.advance_row(Color::Default);
            }
            self.cursor.col = 0;
        }
        self.autowrap
    }

    #[inline]
    fn write_cells(&mut self, text: &str, width: u16) {
        if !self.try_append_text(text, width) {
            if self.insert_mode {
                self.shift_cells(width, true);
            }
            let (Point { row, col }, attributes) = (self.cursor, self.attributes.clone());
            self.edit_cursor_row().write_text(row, col..col + width, text, &attributes);
        }
        self.advance_cursor(width);
    }

    /// Without autowrap, the cursor stays on the last column.
    pub(super) fn advance_cursor(&mut self, width: u16) {
        self.cursor.col = (self.cursor.col + width).min(self.size.cols - u16::from(!self.autowrap));
    }

    /// Appends `c` to the cell before the cursor. Returns `false` if it does not combine with that
    /// cell.
    fn try_combine_char(&mut self, c: char) -> bool {
        let Point { row, col } = self.cursor;
        if col == 0 || !glyph::is_combining_candidate(c, self.last_char == Some(ZERO_WIDTH_JOINER))
        {
            return false;
        }
        match self.get_last_appended_cell().map(|text| (glyph::can_combine(text, c), text.len())) {
            Some((false, _)) => return false,
            Some((true, len)) if len >= MAX_CELL_BYTES || self.try_append_combining(c) => {
                return true;
            }
            _ => {}
        }
        let (start, mut text, attributes) = self.edit_cursor_row().get_glyph(row, col - 1);
        if !glyph::can_combine(&text, c) {
            return false;
        }
        if text.len() >= MAX_CELL_BYTES {
            return true;
        }
        text.push(c);
        let width = glyph::measure_width(&text).min(self.size.cols);
        if start + width > self.size.cols {
            if !self.autowrap {
                return true;
            }
            self.edit_cursor_row().erase(row, start..col, Color::Default);
        }
        self.cursor.col = start;
        self.wrap_if_needed(width);
        let Point { row, col } = self.cursor;
        self.edit_cursor_row().write_glyph(
            row,
            col,
            Glyph { text: &text, width, attributes: &attributes },
        );
        self.advance_cursor(width);
        true
    }
}
