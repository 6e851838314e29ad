//! A form field that cycles through options. Some fields accept multiple values.

use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use crate::terminal::KeyCode;
use crate::ui::canvas::{Canvas, sanitize_span, to_cell_count};
use crate::ui::theme;

/// Adds the current option to the selection and advances to the next one.
pub const ADD_KEY: char = '+';

pub struct SelectField<T> {
    /// Never empty.
    options: Vec<SelectOption<T>>,
    current_index: usize,
    /// The options selected before the current one.
    added_indexes: Vec<usize>,
    left_arrow_area: Rect,
}

pub struct SelectOption<T> {
    pub value: T,
    pub name: String,
    pub description: Span<'static>,
}

impl<T> SelectOption<T> {
    pub fn new(value: T, name: impl ToString, description: &str) -> Self {
        Self {
            value,
            name: name.to_string(),
            description: sanitize_span(description, theme::MUTED),
        }
    }
}

impl<T: PartialEq> SelectField<T> {
    /// Selects `default`, which is inserted first if it is not in `options`.
    pub fn new(mut options: Vec<SelectOption<T>>, default: SelectOption<T>) -> Self {
        let shown = options.iter().position(|it| it.value == default.value).unwrap_or_else(|| {
            options.insert(0, default);
            0
        });
        Self {
            options,
            current_index: shown,
            added_indexes: Vec::new(),
            left_arrow_area: Rect::ZERO,
        }
    }

    /// Returns the value of the displayed option.
    pub fn get_current_value(&self) -> &T {
        &self.options[self.current_index].value
    }

    /// Returns all selected values, with the current one last.
    pub fn get_selected_values(&self) -> impl Iterator<Item = &T> {
        self.added_indexes
            .iter()
            .chain([&self.current_index])
            .map(|index| &self.options[*index].value)
    }

    /// Selects the values of `previous` that are still among the options.
    pub fn restore_selection(&mut self, previous: &Self) {
        let position = |value: &T| self.options.iter().position(|it| it.value == *value);
        self.added_indexes = previous.get_selected_values().filter_map(position).collect();
        self.current_index = self.added_indexes.pop().unwrap_or(self.current_index);
    }

    pub fn add_selection(&mut self) {
        if let Some(next) = self.find_next_option(true, |_| true) {
            self.added_indexes.push(std::mem::replace(&mut self.current_index, next));
        }
    }

    pub fn has_multiple_values(&self) -> bool {
        !self.added_indexes.is_empty()
    }

    pub fn handle_key(&mut self, code: KeyCode) {
        let next = match code {
            KeyCode::Left => self.find_next_option(false, |_| true),
            KeyCode::Right | KeyCode::Char(' ') => self.find_next_option(true, |_| true),
            KeyCode::Char(initial) => self.find_next_option(true, |name| name.starts_with(initial)),
            KeyCode::Backspace => self.added_indexes.pop(),
            _ => None,
        };
        self.current_index = next.unwrap_or(self.current_index);
    }

    pub fn handle_click(&mut self, position: Position) {
        if position.x >= self.left_arrow_area.x {
            self.handle_key(if self.left_arrow_area.contains(position) {
                KeyCode::Left
            } else {
                KeyCode::Right
            });
        }
    }

    /// Returns the nearest unselected option whose name satisfies `predicate`, wrapping around.
    fn find_next_option(&self, forward: bool, predicate: impl Fn(&str) -> bool) -> Option<usize> {
        let count = self.options.len();
        let mut candidates = (1..count)
            .map(|step| (self.current_index + if forward { step } else { count - step }) % count);
        candidates.find(|index| {
            !self.added_indexes.contains(index) && predicate(&self.options[*index].name)
        })
    }

    pub fn render(&mut self, canvas: &mut Canvas, area: Rect, focused: bool) {
        let arrows = if focused { theme::KEY } else { theme::MUTED };
        let style = if focused { theme::STRONG } else { theme::PLAIN };
        let name = |index: usize| sanitize_span(&self.options[index].name, style);
        let plus = Span::styled(format!(" {ADD_KEY} "), theme::MUTED);
        let shown =
            [Span::styled("‹ ", arrows), name(self.current_index), Span::styled(" ›  ", arrows)];
        let mut line = Line::from_iter(
            self.added_indexes.iter().flat_map(|index| [name(*index), plus.clone()]),
        );
        // The current option must stay visible.
        let needed = line.width() + shown.iter().map(Span::width).sum::<usize>();
        if self.has_multiple_values() && needed > area.width.into() {
            line = Line::from(vec![
                Span::styled(format!("{} more", self.added_indexes.len()), style),
                plus,
            ]);
        }
        let back_arrow =
            Rect { x: area.x + to_cell_count(line.width()).min(area.width), width: 2, ..area };
        line.extend(shown);
        line.push_span(self.options[self.current_index].description.clone());
        canvas.draw_line(area, line);
        self.left_arrow_area = back_arrow;
    }
}
