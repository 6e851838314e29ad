//! Renders the scrollback in its pane, and its key hints in the status line.

use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::Span;

use super::{Scrollback, emacs};
use crate::config::CopyKeys;
use crate::terminal::{Emulator, Position};
use crate::ui::canvas::{Canvas, Hint, build_key_hints, to_cell_count};
use crate::ui::theme;

/// DECSCUSR's steady block.
const BLOCK_CURSOR: u8 = 2;

impl Scrollback {
    pub fn render(&mut self, canvas: &mut Canvas, area: Rect, emulator: &Emulator) {
        self.clamp_positions(emulator);
        emulator.paint_viewport(self.top_row, area, canvas.buf);
        let rows = self.top_row..self.top_row + u64::from(area.height);
        let mut highlight = |start: Position, end: Position, style: Style| {
            for (row, y) in
                rows.clone().zip(area.y..).filter(|(row, _)| (start.row..=end.row).contains(row))
            {
                let first = if row == start.row { start.col } else { 0 };
                let last = if row == end.row { end.col } else { u16::MAX };
                let width = last.saturating_add(1).min(area.width).saturating_sub(first);
                canvas.buf.set_style(Rect::new(area.x + first.min(area.width), y, width, 1), style);
            }
        };
        let query = self.search.as_ref().and_then(|search| search.query.as_ref());
        for found in query.into_iter().flat_map(|query| emulator.find_matches(query, rows.clone()))
        {
            highlight(found.start, found.end, theme::SEARCH_MATCH);
        }
        for (start, end) in self.get_selection_ranges(rows.clone(), emulator) {
            highlight(start, end, theme::SELECTED.fg(Color::Reset).bg(Color::Reset));
        }
        if self.is_copy_mode {
            let row = to_cell_count((self.cursor.row - self.top_row) as usize);
            canvas.show_cursor(area, self.cursor.col, row, BLOCK_CURSOR);
        }
    }

    /// Formats the label for the pane's border: rows scrolled back, out of the total.
    pub fn format_label(&self, emulator: &Emulator) -> Span<'static> {
        let above = |row| emulator.get_screen_top().saturating_sub(row);
        let mode = if self.is_copy_mode { "copy" } else { "history" };
        let label = format!(" {mode} {}/{} ", above(self.top_row), above(emulator.get_first_row()));
        Span::styled(label, theme::WARNING.reversed())
    }

    /// Renders the search prompt, or else the key hints, in the status line.
    pub fn render_status(&mut self, canvas: &mut Canvas, area: Rect) {
        if let Some(area) = self.search.as_mut().map_or(Some(area), |it| it.render(canvas, area)) {
            canvas.draw_hints(area, self.build_hints());
        }
    }

    fn build_hints(&self) -> Vec<Hint> {
        if !self.is_copy_mode {
            return build_key_hints(&[("Esc", "back to the live screen"), ("drag", "copy")]);
        }
        let is_emacs = self.copy_keys == CopyKeys::Emacs;
        let mut keys = Vec::new();
        if self.anchor.is_some() {
            keys.extend([("y", "copy"), ("o", "other end"), ("Ctrl+V", "rectangle")]);
            keys.push(("Esc", "unselect"));
        } else {
            keys.extend([("q", "exit"), ("v", "select"), ("V", "lines")]);
            keys.extend(self.search.is_some().then_some(("n", "next match")));
            keys.extend([("?", "search up"), ("/", "down")]);
            keys.extend((!is_emacs).then_some(("hjkl", "move")));
            keys.extend([("g", "top"), ("G", "bottom")]);
        }
        let hint = |(vi, label)| {
            Hint::from_key(if is_emacs { emacs::get_emacs_key_name(vi) } else { vi }, label)
        };
        keys.into_iter().map(hint).collect()
    }
}
