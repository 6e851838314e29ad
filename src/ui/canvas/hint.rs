//! Clickable key hints.

use ratatui::layout::Rect;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, ClickTarget, take_columns, take_rows, to_cell_count};
use crate::ui::command::Command;
use crate::ui::theme;

pub struct Hint {
    key: String,
    label: String,
    target: Option<ClickTarget>,
}

impl Hint {
    /// Clicking the hint presses `key`, if `key` parses as a single key.
    pub fn from_key(key: &str, label: &str) -> Self {
        Self {
            key: key.to_owned(),
            label: label.to_owned(),
            target: key.parse().ok().map(ClickTarget::Key),
        }
    }

    pub fn from_command(key: String, label: &str, command: Command) -> Self {
        Self { key, label: label.to_owned(), target: Some(ClickTarget::Command(command)) }
    }

    pub fn measure_width(&self) -> u16 {
        to_cell_count(self.key.width() + self.label.width() + 3)
    }
}

pub fn build_key_hints(keys: &[(&str, &str)]) -> Vec<Hint> {
    keys.iter().map(|(key, label)| Hint::from_key(key, label)).collect()
}

/// Returns the number of rows that [`Canvas::draw_hints`] needs for `hints` at `width`.
pub fn count_hint_rows(hints: &[Hint], width: u16) -> u16 {
    let (mut rows, mut remaining) = (0, 0);
    for hint in hints {
        if hint.measure_width() > remaining {
            (rows, remaining) = (rows + 1, width);
        }
        remaining = remaining.saturating_sub(hint.measure_width());
    }
    rows
}

impl Canvas<'_> {
    /// Draws as many `hints` as fit in the rows of `area`.
    pub fn draw_hints(&mut self, mut area: Rect, hints: Vec<Hint>) {
        let mut remaining = take_rows(&mut area, 1);
        for hint in hints {
            if hint.measure_width() > remaining.width && area.height > 0 {
                remaining = take_rows(&mut area, 1);
            }
            if hint.measure_width() <= remaining.width {
                let hint_area = take_columns(&mut remaining, hint.measure_width());
                let key = Span::styled(format!(" {}", hint.key), theme::KEY);
                self.draw_line(hint_area, vec![key, format!(" {} ", hint.label).into()]);
                self.metadata.targets.extend(hint.target.map(|target| (hint_area, target)));
            }
        }
    }
}
