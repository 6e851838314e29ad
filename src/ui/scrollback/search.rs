//! Incremental search in a pane's history.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::Scrollback;
use crate::config::CopyKeys;
use crate::query::Query;
use crate::terminal::{Emulator, Input, KeyCode, Position, SearchDirection};
use crate::ui::canvas::{Canvas, Hint, take_columns};
use crate::ui::field::TextField;
use crate::ui::input::{get_unmodified_key, is_ctrl};
use crate::ui::theme;

pub struct Search {
    field: TextField,
    is_regex: bool,
    pub query: Option<Query>,
    direction: SearchDirection,
    /// The cursor position at the start of the search; `Some` while the query is being edited.
    origin: Option<Position>,
    /// Set if the user advanced to another match while editing the query.
    previous_match: Option<Position>,
    has_match: bool,
}

impl Scrollback {
    pub fn start_search(&mut self, direction: SearchDirection) {
        self.search = Some(Search {
            field: TextField::new_single_line(""),
            is_regex: self.search.as_ref().is_some_and(|last| last.is_regex),
            query: None,
            direction,
            origin: Some(self.cursor),
            previous_match: None,
            has_match: true,
        });
    }

    /// Returns whether the query is being edited, in which case `input` was consumed.
    pub(super) fn handle_search_input(&mut self, input: &Input, emulator: &Emulator) -> bool {
        let Some(search) = &mut self.search else { return false };
        let Some(from) = search.origin else { return false };
        let code = get_unmodified_key(input);
        if code == Some(KeyCode::Enter) {
            search.origin = None;
            return true;
        }
        let steps = [('r', SearchDirection::Backward), ('s', SearchDirection::Forward)];
        let step = steps.into_iter().find(|(letter, _)| is_ctrl(input, *letter));
        if let Some((_, direction)) = step.filter(|_| self.copy_keys == CopyKeys::Emacs) {
            (search.direction, search.previous_match) = (direction, Some(self.cursor));
        } else if code == Some(KeyCode::Esc) || is_ctrl(input, 'g') {
            self.search = None;
        } else {
            search.is_regex ^= code == Some(KeyCode::Tab);
            search.field.handle_input(input);
            let compile = if search.is_regex { Query::from_pattern } else { Query::from_literal };
            search.query = compile(&search.field.get_text());
        }
        let from = self.search.as_ref().and_then(|search| search.previous_match).unwrap_or(from);
        self.move_cursor(from, emulator);
        self.find_next_match(from, false, emulator);
        true
    }

    pub(super) fn find_next_match(&mut self, from: Position, reversed: bool, emulator: &Emulator) {
        let Some(search) = &mut self.search else { return };
        let direction = match (search.direction == SearchDirection::Forward) != reversed {
            true => SearchDirection::Forward,
            false => SearchDirection::Backward,
        };
        let found =
            search.query.as_ref().and_then(|it| emulator.find_nearest_match(it, from, direction));
        search.has_match = found.is_some() || search.field.is_blank();
        if let Some(found) = found {
            if !(self.top_row..=self.get_bottom_row()).contains(&found.start.row) {
                self.top_row = found.start.row.saturating_sub((self.size.rows / 2).into());
            }
            self.move_cursor(found.start, emulator);
        }
    }
}

impl Search {
    /// Renders into the status line. Returns the area left for key hints.
    pub fn render(&mut self, canvas: &mut Canvas, mut area: Rect) -> Option<Rect> {
        if !self.has_match {
            let message = if self.query.is_some() { "No match " } else { "Not a valid regex " };
            area = canvas.draw_right_aligned(area, Span::styled(message, theme::ERROR));
        }
        if self.origin.is_none() {
            return Some(area);
        }
        let (name, other) = if self.is_regex { ("Regex", "plain") } else { ("Search", "regex") };
        let switch = Hint::from_key("Tab", other);
        let available_width = area.width.saturating_sub(switch.measure_width());
        let mut prompt = take_columns(&mut area, available_width);
        canvas.draw_hints(area, vec![switch]);
        let arrow = if self.direction == SearchDirection::Forward { '↓' } else { '↑' };
        let used = canvas.draw_line(prompt, Span::styled(format!(" {name} {arrow} "), theme::KEY));
        take_columns(&mut prompt, used);
        self.field.render(canvas, prompt, true);
        None
    }
}
