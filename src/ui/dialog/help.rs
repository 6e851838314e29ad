//! Lists every command with its key, in as many columns as fit.

use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::Outcome;
use crate::terminal::{Input, KeyCode};
use crate::ui::canvas::{
    Canvas, ClickTarget, center_rect, take_columns, take_last_rows, take_rows, to_cell_count,
};
use crate::ui::command::{COMMAND_GROUPS, Command};
use crate::ui::input::{apply_scroll_key, get_unmodified_key};
use crate::ui::{Keymap, theme};

const COLUMN_WIDTH: u16 = 44;
const MIN_COLUMN_WIDTH: u16 = 38;

pub struct HelpDialog {
    keymap: Arc<Keymap>,
    scroll_offset: u16,
    page_height: u16,
}

enum Row {
    Blank,
    Heading(&'static str),
    Command(Command, String, &'static str),
}

impl HelpDialog {
    pub fn new(keymap: Arc<Keymap>) -> Self {
        Self { keymap, scroll_offset: 0, page_height: 1 }
    }

    pub(super) fn handle_input(&mut self, input: &Input) -> Outcome {
        match get_unmodified_key(input) {
            Some(KeyCode::Char('q' | '?') | KeyCode::Enter) => return Outcome::Close,
            Some(code) => _ = apply_scroll_key(&mut self.scroll_offset, code, self.page_height),
            None => {}
        }
        Outcome::KeepOpen
    }

    fn build_rows(&self) -> Vec<Row> {
        let key = |command| self.keymap.find_key(command).map_or_default(|key| key.to_string());
        let mut rows = Vec::new();
        for (heading, entries) in COMMAND_GROUPS {
            rows.push(Row::Heading(heading));
            rows.extend(entries.iter().filter_map(|entry| match entry.command {
                Command::GoTo(1) => {
                    let keys = format!("{}…{}", key(entry.command), key(Command::GoTo(9)));
                    Some(Row::Command(entry.command, keys, "Task by list number"))
                }
                Command::GoTo(_) => None,
                command => Some(Row::Command(command, key(command), entry.description)),
            }));
            rows.push(Row::Blank);
        }
        rows.pop();
        rows
    }

    pub(super) fn render(&mut self, canvas: &mut Canvas, area: Rect) {
        let rows = self.build_rows();
        let columns = (area.width.saturating_sub(4) / MIN_COLUMN_WIDTH).clamp(1, 3);
        let lists = split_into_columns(&rows, columns.into());
        let length = lists.iter().map(|list| list.len()).max().unwrap_or(0);
        let prefixes = Vec::from_iter(self.keymap.prefixes().iter().map(ToString::to_string));
        let title = format!("Press {}, then", prefixes.join(" or "));
        let preferred = columns * COLUMN_WIDTH + 4;
        // Fill the area if the margin would be so thin that it looks like a second border.
        let fit_length = |preferred, available, min_margin| {
            if available < preferred + min_margin { available } else { preferred }
        };
        let height = fit_length(to_cell_count(length) + 2, area.height, 3);
        let popup_area = center_rect(area, fit_length(preferred, area.width, 6), height);
        let mut inner = canvas.draw_popup(popup_area, title, ClickTarget::Popup);
        if to_cell_count(length) > inner.height {
            let footer = take_last_rows(&mut inner, 1);
            let at_end = self.scroll_offset >= to_cell_count(length) - inner.height;
            canvas.draw_line(
                footer,
                Span::styled(if at_end { "↑ more" } else { "↓ more" }, theme::WARNING),
            );
        }
        self.page_height = inner.height.max(1);
        self.scroll_offset =
            self.scroll_offset.min(to_cell_count(length).saturating_sub(inner.height));
        let width = inner.width / columns;
        for column in lists {
            let mut area = take_columns(&mut inner, width);
            let key_width = column
                .iter()
                .map(|row| match row {
                    Row::Command(_, key, _) => key.chars().count(),
                    _ => 0,
                })
                .max()
                .unwrap_or(0);
            for row in column.iter().skip(self.scroll_offset.into()) {
                let line = take_rows(&mut area, 1);
                match row {
                    Row::Blank => {}
                    Row::Heading(text) => {
                        canvas.draw_line(line, Span::styled(*text, theme::STRONG));
                    }
                    Row::Command(command, key, description) => {
                        let key = Span::styled(format!("{key:>key_width$}  "), theme::KEY);
                        canvas.draw_line(line, vec![key, Span::raw(*description)]);
                        canvas.add_target(line, ClickTarget::Command(*command));
                    }
                }
            }
        }
    }
}

/// Splits `rows` at group boundaries into at most `count` columns of minimal height.
fn split_into_columns(rows: &[Row], count: usize) -> Vec<&[Row]> {
    let split_at_height = |height: usize| {
        let (mut columns, mut rest) = (Vec::new(), rows);
        while rest.len() > height {
            let gap = rest[..=height].iter().rposition(|row| matches!(row, Row::Blank))?;
            columns.push(&rest[..gap]);
            rest = &rest[gap + 1..];
        }
        columns.push(rest);
        Some(columns).filter(|columns| columns.len() <= count)
    };
    (1..=rows.len()).find_map(split_at_height).unwrap_or_default()
}
