//! Key and mouse handling for the review view.

use std::mem;

use ratatui::layout::Position;

use super::code::format_line_text;
use super::comments::Anchor;
use super::rows::{DiffPosition, Row, RowSource};
use super::{DiffScope, Focus, ReviewAction, ReviewView, highlight};
use crate::query::Query;
use crate::terminal::{
    Input, Key, KeyCode, KeyModifiers, Mouse, MouseButton, MouseKind, ScrollDirection,
};
use crate::text::format_count;
use crate::ui::field::TextField;
use crate::ui::input::{WHEEL_ROWS, get_movement_delta, get_unmodified_key};

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    Backward,
}

impl ReviewView {
    pub fn handle_input(&mut self, input: &Input) -> Option<ReviewAction> {
        match input {
            Input::Key(key) => self.handle_key(*key),
            Input::Mouse(mouse) => self.handle_mouse(mouse),
            _ => {
                self.get_editor_mut()?.handle_input(input);
                None
            }
        }
    }

    fn get_editor_mut(&mut self) -> Option<&mut TextField> {
        match &mut self.focus {
            Focus::Lines | Focus::Files => None,
            Focus::Search(editor) | Focus::Comment(_, editor) | Focus::Reason(editor) => {
                Some(editor)
            }
        }
    }

    fn handle_key(&mut self, key: Key) -> Option<ReviewAction> {
        self.notice = None;
        let unconfirmed = self.unconfirmed_action.take();
        let page = self.areas.lines.height.max(2) as isize - 1;
        let code = get_unmodified_key(&Input::Key(key));
        if let Some(editor) = self.get_editor_mut() {
            if matches!(code, Some(KeyCode::Enter | KeyCode::Esc)) {
                return self.finish_editing(code == Some(KeyCode::Enter));
            }
            editor.handle_input(&Input::Key(key));
            return None;
        }
        match key.to_parts() {
            (KeyCode::Char('d'), KeyModifiers::CTRL) => self.scroll(page / 2),
            (KeyCode::Char('u'), KeyModifiers::CTRL) => self.scroll(-page / 2),
            _ if matches!(self.focus, Focus::Files) => self.handle_file_list_key(code?, page),
            _ => return self.handle_diff_key(code?, page, unconfirmed),
        }
        None
    }

    fn handle_file_list_key(&mut self, code: KeyCode, page: isize) {
        match code {
            KeyCode::Enter | KeyCode::Esc | KeyCode::Tab | KeyCode::Char('f' | 'q') => {
                self.focus = Focus::Lines;
            }
            _ => self.move_file_selection(get_movement_delta(code, page).unwrap_or(0)),
        }
    }

    fn handle_diff_key(
        &mut self,
        code: KeyCode,
        page: isize,
        unconfirmed: Option<ReviewAction>,
    ) -> Option<ReviewAction> {
        let is_hunk = |row: &Row| {
            matches!(row.source, RowSource::Diff(DiffPosition { hunk: Some(_), line: None, .. }))
        };
        match code {
            KeyCode::Esc if self.query.is_some() => self.query = None,
            KeyCode::Esc | KeyCode::Char('q') => return Some(ReviewAction::Close),
            KeyCode::Char('r') if self.scope == DiffScope::AllChanges => {
                return Some(ReviewAction::LoadDiff(DiffScope::SinceLastReview));
            }
            KeyCode::Char('r') => return Some(ReviewAction::LoadDiff(DiffScope::AllChanges)),
            KeyCode::Char('A') => return self.confirm_action(ReviewAction::Approve, unconfirmed),
            KeyCode::Char('L') => return self.confirm_action(ReviewAction::Land, unconfirmed),
            KeyCode::Char('s') => match self.comments.prepare_prompt() {
                Some(prompt) => return Some(ReviewAction::SendComments(prompt)),
                None => self.notice = Some("No comments yet. Press c on a line.".to_owned()),
            },
            KeyCode::Char('B') => self.focus = Focus::Reason(create_text_field(&self.reason)),
            KeyCode::Char('c') | KeyCode::Enter => self.begin_comment(),
            KeyCode::Char('x') | KeyCode::Delete => {
                self.last_deleted_comment = Some(self.take_comment()?)
            }
            KeyCode::Char('u') => {
                let (anchor, text) = self.last_deleted_comment.take()?;
                self.add_comment(anchor, &text);
            }
            KeyCode::Char('f') | KeyCode::Tab => self.focus = Focus::Files,
            KeyCode::Char('/') => self.focus = Focus::Search(TextField::new_single_line("")),
            KeyCode::Char('n') => self.find_next_match(Direction::Forward),
            KeyCode::Char('N') => self.find_next_match(Direction::Backward),
            KeyCode::Char(']') => self.move_file_selection(1),
            KeyCode::Char('[') => self.move_file_selection(-1),
            KeyCode::Char('}') => {
                self.scroll_to_row(self.find_next_row(Direction::Forward, is_hunk)?, 1)
            }
            KeyCode::Char('{') => {
                self.scroll_to_row(self.find_next_row(Direction::Backward, is_hunk)?, 1)
            }
            KeyCode::PageDown | KeyCode::PageUp | KeyCode::Char(' ') => {
                self.scroll(get_movement_delta(code, page)?)
            }
            _ => {
                self.select_row(self.cursor.saturating_add_signed(get_movement_delta(code, page)?))
            }
        }
        None
    }

    fn handle_mouse(&mut self, mouse: &Mouse) -> Option<ReviewAction> {
        let position = Position::new(mouse.column, mouse.row);
        let (lines, files) = (self.areas.lines, self.areas.files);
        let scroll_delta = match mouse.kind {
            MouseKind::Scroll(ScrollDirection::Down) => 1,
            MouseKind::Scroll(ScrollDirection::Up) => -1,
            MouseKind::Down(MouseButton::Left) => 0,
            _ => return None,
        };
        if scroll_delta != 0 && files.contains(position) {
            self.move_file_selection(scroll_delta);
        } else if scroll_delta != 0 {
            self.scroll(scroll_delta * isize::from(WHEEL_ROWS));
        } else if files.contains(position) || lines.contains(position) {
            let had_no_editor = self.get_editor_mut().is_none();
            let row = self.scroll_offset + usize::from(position.y.saturating_sub(lines.y));
            let clicked = self.rows.get(row).map(|row| row.source);
            self.finish_editing(false);
            if files.contains(position) {
                self.open_file(self.areas.first_file + usize::from(position.y - files.y));
            } else if !had_no_editor {
                self.select_row(self.rows.find_row_index(clicked?)?);
            } else if row == self.cursor {
                self.begin_comment();
            } else {
                self.select_row(row);
            }
        } else {
            self.get_editor_mut()?.handle_click(position);
        }
        None
    }

    fn confirm_action(
        &mut self,
        action: ReviewAction,
        unconfirmed: Option<ReviewAction>,
    ) -> Option<ReviewAction> {
        let warning = match self.count_unsent_comments() {
            _ if unconfirmed.as_ref() == Some(&action) => return Some(action),
            0 if self.is_outdated => "You have not seen the agent's latest work".to_owned(),
            0 => return Some(action),
            count => format!("{} unsent", format_count(count, "comment")),
        };
        self.notice = Some(format!("{warning}. Press again to confirm."));
        self.unconfirmed_action = Some(action);
        None
    }

    fn begin_comment(&mut self) {
        let new = |review: &Self| {
            Some((
                Anchor::from_position(&review.diff, review.get_selected_position()?),
                String::new(),
            ))
        };
        if let Some((anchor, text)) = self.take_comment().or_else(|| new(self)) {
            self.focus = Focus::Comment(anchor, create_text_field(&text));
        }
    }

    fn add_comment(&mut self, anchor: Anchor, text: &str) {
        let count = self.count_unsent_comments();
        self.comments.add(&self.diff, anchor, text);
        let added = (self.count_unsent_comments() > count).then_some(RowSource::Comment(count));
        self.update_layout(self.rows.width(), added.or(self.get_selected_source()));
    }

    fn take_comment(&mut self) -> Option<(Anchor, String)> {
        let RowSource::Comment(index) = self.get_selected_source()? else { return None };
        let comment = self.comments.remove(index);
        self.update_layout(self.rows.width(), comment.position.map(RowSource::Diff));
        Some((comment.anchor, comment.text))
    }

    /// A comment or reason is preserved even if it is not `submitted`.
    fn finish_editing(&mut self, submitted: bool) -> Option<ReviewAction> {
        match mem::replace(&mut self.focus, Focus::Lines) {
            Focus::Comment(anchor, editor) => self.add_comment(anchor, &editor.get_text()),
            Focus::Search(editor) if submitted => {
                self.query = Query::from_literal(&editor.get_text());
                self.find_next_match(Direction::Forward);
            }
            Focus::Reason(editor) => {
                self.reason = editor.get_text();
                if submitted {
                    let comments = self.comments.prepare_prompt().unwrap_or_default();
                    let prompt = format!("{}\n\n{comments}", self.reason.trim()).trim().to_owned();
                    if !prompt.is_empty() {
                        return Some(ReviewAction::SendBack(prompt));
                    }
                    self.notice = Some("A reason or a comment is required.".to_owned());
                }
            }
            _ => {}
        }
        None
    }

    fn find_next_match(&mut self, direction: Direction) {
        let Some(query) = &self.query else { return };
        let is_match = |row: &Row| match row.source {
            RowSource::Diff(DiffPosition { file, hunk: None, .. }) => {
                !query.find_matches(&highlight::describe_file(&self.diff.files[file])).is_empty()
            }
            RowSource::Diff(position) => position.get_line(&self.diff).is_some_and(|line| {
                query
                    .find_matches(&format_line_text(line))
                    .iter()
                    .any(|found| row.byte_range.contains(&found.start))
            }),
            RowSource::Comment(_) => false,
        };
        match self.find_next_row(direction, is_match) {
            Some(row) => self.scroll_to_row(row, usize::from(self.areas.lines.height / 3)),
            None => self.notice = Some("No match.".to_owned()),
        }
    }

    /// Wraps around at the ends.
    fn find_next_row(
        &self,
        direction: Direction,
        predicate: impl Fn(&Row) -> bool,
    ) -> Option<usize> {
        let count = self.rows.len();
        let row = |steps| match direction {
            Direction::Forward => (self.cursor + steps) % count,
            Direction::Backward => (self.cursor + count - steps) % count,
        };
        (1..=count).map(row).find(|row| predicate(&self.rows[*row]))
    }

    fn select_row(&mut self, row: usize) {
        self.cursor = row.min(self.rows.len().saturating_sub(1));
    }

    /// Selects `row`, with `rows_above` visible rows before it.
    fn scroll_to_row(&mut self, row: usize, rows_above: usize) {
        (self.cursor, self.scroll_offset) = (row, row.saturating_sub(rows_above));
    }

    fn scroll(&mut self, rows: isize) {
        self.scroll_offset = self.scroll_offset.saturating_add_signed(rows);
        self.select_row(self.cursor.saturating_add_signed(rows));
    }

    fn move_file_selection(&mut self, steps: isize) {
        let file = self
            .get_selected_position()
            .map_or(0, |position| position.file.saturating_add_signed(steps));
        if steps != 0 {
            self.open_file(file.min(self.diff.files.len().saturating_sub(1)));
        }
    }

    fn open_file(&mut self, file: usize) {
        if let Some(row) = self.rows.find_row_index(RowSource::Diff(DiffPosition::from_file(file)))
        {
            self.scroll_to_row(row, 0);
        }
    }
}

fn create_text_field(text: &str) -> TextField {
    let mut field = TextField::new_multiline("");
    field.insert_text(text);
    field
}
