//! A pane's scrollback view, active during wheel scrolling, mouse selection or copy mode.

mod draw;
mod emacs;
mod keys;
mod motion;
mod search;

use std::ops::Range;

use search::Search;

use crate::config::CopyKeys;
use crate::task::TerminalId;
use crate::terminal::{Emulator, Position, Size};

pub struct Scrollback {
    pub terminal: TerminalId,
    /// If false, a key returns to the live screen and is forwarded to the program.
    pub is_copy_mode: bool,
    copy_keys: CopyKeys,
    /// The terminal size for which the positions are valid; a resize renumbers the rows.
    size: Size,
    /// The range of history rows at the last update.
    history_rows: Range<u64>,
    top_row: u64,
    cursor: Position,
    anchor: Option<Position>,
    selection_mode: SelectionMode,
    /// The digits typed before a motion.
    repeat_count: u32,
    /// `f`, `F`, `t` or `T`, while waiting for the target character.
    pending_jump_key: Option<char>,
    /// Repeated by `;`.
    last_jump: Option<motion::Jump>,
    search: Option<Search>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SelectionMode {
    Characters,
    Lines,
    Rectangle,
}

pub enum Outcome {
    KeepOpen,
    Close,
    Copy(String),
}

impl Scrollback {
    pub fn new(terminal: TerminalId, keys: CopyKeys, emulator: &Emulator) -> Self {
        Self {
            terminal,
            is_copy_mode: false,
            copy_keys: keys,
            size: emulator.get_size(),
            history_rows: emulator.get_first_row()..emulator.get_screen_top(),
            top_row: emulator.get_screen_top(),
            cursor: emulator.get_cursor_position(),
            anchor: None,
            selection_mode: SelectionMode::Characters,
            repeat_count: 0,
            pending_jump_key: None,
            last_jump: None,
            search: None,
        }
    }

    /// Whether the view is equivalent to the live screen.
    pub fn is_idle(&self, emulator: &Emulator) -> bool {
        !self.is_copy_mode && self.anchor.is_none() && self.top_row >= emulator.get_screen_top()
    }

    pub fn scroll(&mut self, delta: i64, emulator: &Emulator) {
        self.top_row = self.top_row.saturating_add_signed(delta);
        self.clamp_positions(emulator);
    }

    /// Moves the cursor to a cell of the pane. A `row` outside the pane scrolls the view.
    pub fn move_cursor_to_cell(&mut self, col: u16, row: i32, emulator: &Emulator) {
        self.move_cursor(
            Position { row: self.top_row.saturating_add_signed(row.into()), col },
            emulator,
        );
    }

    pub fn start_selection(&mut self) {
        (self.anchor, self.selection_mode) = (Some(self.cursor), SelectionMode::Characters);
    }

    pub fn select_word(&mut self, emulator: &Emulator) {
        if let Some((start, end)) = motion::find_token_bounds(emulator, self.cursor) {
            (self.anchor, self.cursor, self.selection_mode) =
                (Some(start), end, SelectionMode::Characters);
        }
    }

    pub fn select_line(&mut self) {
        (self.anchor, self.selection_mode) = (Some(self.cursor), SelectionMode::Lines);
    }

    pub fn take_selection(&mut self, emulator: &Emulator) -> Option<String> {
        let ranges = self.get_selection_ranges(0..u64::MAX, emulator).into_iter();
        self.anchor.take()?;
        Some(
            Vec::from_iter(ranges.map(|(start, end)| emulator.get_text_between(start, end)))
                .join("\n"),
        )
    }

    fn toggle_selection(&mut self, mode: SelectionMode) {
        let clears_selection = self.anchor.is_some() && self.selection_mode == mode;
        self.anchor = (!clears_selection).then(|| self.anchor.unwrap_or(self.cursor));
        self.selection_mode = mode;
    }

    fn move_cursor(&mut self, to: Position, emulator: &Emulator) {
        self.cursor = to;
        self.top_row =
            self.top_row.clamp(to.row.saturating_sub(self.get_bottom_row() - self.top_row), to.row);
        self.clamp_positions(emulator);
    }

    fn clamp_positions(&mut self, emulator: &Emulator) {
        if self.size != emulator.get_size() {
            self.handle_resize(emulator);
        }
        self.history_rows = emulator.get_first_row()..emulator.get_screen_top();
        self.top_row = self.top_row.max(emulator.get_first_row()).min(emulator.get_screen_top());
        self.cursor.row = self.cursor.row.clamp(self.top_row, self.get_bottom_row());
        self.cursor.col = self.cursor.col.min(self.size.cols.saturating_sub(1));
    }

    /// Preserves the row if the width is unchanged, and otherwise the relative history position.
    fn handle_resize(&mut self, emulator: &Emulator) {
        let mut new = Self::new(self.terminal, self.copy_keys, emulator);
        if self.history_rows.contains(&self.top_row) {
            let extent = |view: &Self| {
                view.history_rows.end - view.history_rows.start + u64::from(view.size.rows)
            };
            let mut depth = self.top_row - self.history_rows.start;
            if new.size.cols != self.size.cols {
                depth = depth * extent(&new) / extent(self);
            }
            new.top_row = new.history_rows.start + depth;
            new.cursor = Position {
                row: new.top_row + self.cursor.row.saturating_sub(self.top_row),
                ..self.cursor
            };
        }
        *self = Self { is_copy_mode: self.is_copy_mode, search: self.search.take(), ..new };
    }

    fn get_bottom_row(&self) -> u64 {
        self.top_row + u64::from(self.size.rows.saturating_sub(1))
    }

    /// Returns the start and end of each selected range. A rectangle has one per row within `rows`.
    fn get_selection_ranges(
        &self,
        rows: Range<u64>,
        emulator: &Emulator,
    ) -> Vec<(Position, Position)> {
        let Some(anchor) = self.anchor else { return Vec::new() };
        let (start, end) = (anchor.min(self.cursor), anchor.max(self.cursor));
        match self.selection_mode {
            SelectionMode::Characters => vec![(start, end)],
            SelectionMode::Lines => vec![(
                motion::find_line_bounds(emulator, start).0,
                motion::find_line_bounds(emulator, end).1,
            )],
            SelectionMode::Rectangle => {
                let (left, right) = (start.col.min(end.col), start.col.max(end.col));
                let get_row_range =
                    |row| (Position { row, col: left }, Position { row, col: right });
                (start.row.max(rows.start)..(end.row + 1).min(rows.end))
                    .map(get_row_range)
                    .collect()
            }
        }
    }
}
