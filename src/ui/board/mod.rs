//! The phase board: a column for each phase in use, and a card for each task.
//!
//! Its views expect live tasks first, followed by finished tasks in display order.

mod card;
mod columns;
mod draw;
mod strip;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use columns::{Column, ColumnKind, build_columns};
use ratatui::layout::{Position, Rect};
pub use strip::render_strip;

use super::canvas::hit_test;
use super::command::TaskCommand;
use super::field::TextField;
use super::input::{get_click_position, get_movement_delta, get_unmodified_key};
use super::task_keys;
use crate::protocol::TaskView;
use crate::task::TaskId;
use crate::terminal::{Input, KeyCode, MouseKind, ScrollDirection};

const PAGE_CARD_COUNT: isize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BoardAction {
    GoTo(TaskId),
    Run(TaskCommand, TaskId),
    Close,
}

#[derive(Default)]
pub struct Board {
    /// A task id, so that the selection follows the card to another column.
    selected: Option<TaskId>,
    filter: Option<TextField>,
    is_editing_filter: bool,
    /// The index of the first visible column. `scroll_offsets` has each column's first visible
    /// card.
    first_visible_column: usize,
    scroll_offsets: BTreeMap<ColumnKind, usize>,
    card_areas: Vec<(Rect, TaskId)>,
    /// The areas of the columns, and of the indicators for off-screen columns.
    column_areas: Vec<(Rect, ColumnKind)>,
}

impl Board {
    pub fn new(selected: Option<TaskId>) -> Self {
        Self { selected, ..Self::default() }
    }

    pub fn selected(&self) -> Option<TaskId> {
        self.selected
    }

    fn get_filter_text(&self) -> String {
        self.filter.as_ref().map_or_default(TextField::get_text)
    }

    pub fn handle_input(&mut self, input: &Input, tasks: &[Arc<TaskView>]) -> Option<BoardAction> {
        if self.is_editing_filter && self.edit_filter(input) {
            return None;
        }
        let mut columns = build_columns(tasks, &self.get_filter_text());
        columns.retain(|column| !column.tasks.is_empty());
        match get_unmodified_key(input) {
            Some(code) => self.handle_key(code, &columns),
            None => self.handle_mouse(input, &columns),
        }
    }

    /// Returns whether the filter field consumed `input`.
    fn edit_filter(&mut self, input: &Input) -> bool {
        match (get_unmodified_key(input), input) {
            (Some(KeyCode::Enter), _) => self.is_editing_filter = false,
            (Some(KeyCode::Esc), _) => (self.is_editing_filter, self.filter) = (false, None),
            (Some(KeyCode::Up | KeyCode::Down), _) | (_, Input::Mouse(_)) => return false,
            _ => self.filter.iter_mut().for_each(|filter| filter.handle_input(input)),
        }
        true
    }

    fn handle_key(&mut self, code: KeyCode, columns: &[Column]) -> Option<BoardAction> {
        match code {
            KeyCode::Esc if !self.get_filter_text().is_empty() => self.filter = None,
            KeyCode::Esc | KeyCode::Char('q') => return Some(BoardAction::Close),
            KeyCode::Char('/') => {
                self.filter.get_or_insert_with(|| {
                    TextField::new_single_line("Title, id, state, agent or phase")
                });
                self.is_editing_filter = true;
            }
            KeyCode::Left | KeyCode::Char('h') => self.move_selection(columns, -1, 0),
            KeyCode::Right | KeyCode::Char('l') | KeyCode::Tab => {
                self.move_selection(columns, 1, 0)
            }
            _ if let Some(delta) = get_movement_delta(code, PAGE_CARD_COUNT) => {
                self.move_selection(columns, 0, delta)
            }
            _ => return resolve_key_action(code, self.get_selected_task(columns)?),
        }
        None
    }

    fn handle_mouse(&mut self, input: &Input, columns: &[Column]) -> Option<BoardAction> {
        let Input::Mouse(mouse) = input else { return None };
        if let Some(&task) =
            get_click_position(input).and_then(|position| hit_test(&self.card_areas, position))
        {
            self.is_editing_filter = false;
            return (self.selected.replace(task) == Some(task)).then_some(BoardAction::GoTo(task));
        }
        let (column_delta, row_delta) = match mouse.kind {
            MouseKind::Scroll(ScrollDirection::Up) => (0, -1),
            MouseKind::Scroll(ScrollDirection::Down) => (0, 1),
            MouseKind::Scroll(ScrollDirection::Left) => (-1, 0),
            MouseKind::Scroll(ScrollDirection::Right) => (1, 0),
            _ => get_click_position(input).map(|_| (0, 0))?,
        };
        let kind = hit_test(&self.column_areas, Position::new(mouse.column, mouse.row))?;
        let index = columns.iter().position(|column| column.kind == *kind)?;
        if column_delta == 0
            && self.locate_selection(columns).is_none_or(|(column, _)| column != index)
        {
            self.select_card(&columns[index], self.get_scroll_offset(&columns[index]));
        }
        self.move_selection(columns, column_delta, row_delta);
        None
    }

    /// A move to another column preserves the row relative to the scroll offset.
    fn move_selection(&mut self, columns: &[Column], column_delta: isize, row_delta: isize) {
        let Some((from, row)) = self.locate_selection(columns) else { return };
        let to = &columns[from.saturating_add_signed(column_delta).min(columns.len() - 1)];
        let row = (row + self.get_scroll_offset(to))
            .saturating_sub(self.get_scroll_offset(&columns[from]));
        self.select_card(to, row.saturating_add_signed(row_delta));
    }

    fn select_card(&mut self, column: &Column, row: usize) {
        self.selected = column.tasks.get(row).or(column.tasks.last()).map(|task| task.id);
    }

    fn get_scroll_offset(&self, column: &Column) -> usize {
        self.scroll_offsets.get(&column.kind).copied().unwrap_or(0)
    }

    /// Returns the column index and row index of the selected card.
    fn locate_selection(&self, columns: &[Column]) -> Option<(usize, usize)> {
        let selected = self.selected?;
        columns.iter().enumerate().find_map(|(index, column)| {
            Some((index, column.tasks.iter().position(|task| task.id == selected)?))
        })
    }

    fn get_selected_task<'a>(&self, columns: &'a [Column]) -> Option<&'a TaskView> {
        self.locate_selection(columns).map(|(column, row)| &*columns[column].tasks[row])
    }
}

fn resolve_key_action(code: KeyCode, task: &TaskView) -> Option<BoardAction> {
    let command = match code {
        KeyCode::Enter => return Some(BoardAction::GoTo(task.id)),
        KeyCode::Char('e') => TaskCommand::Details,
        _ => task_keys::find_command(task, code)?,
    };
    Some(BoardAction::Run(command, task.id))
}
