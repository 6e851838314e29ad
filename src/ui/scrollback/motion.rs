//! vi's motions over the cells of a terminal's history.

use crate::terminal::{Emulator, Position};

/// Limits a motion through blank rows or a very long word.
const MAX_SCANNED_ROWS: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CharClass {
    Whitespace,
    Word,
    Punctuation,
}

/// Classifies the cells of `row`, appending whitespace if the line ends there.
fn classify_row(emulator: &Emulator, row: u64) -> Vec<(Position, CharClass)> {
    let text = emulator.get_row_text(row);
    let class = |text: &str| match text.chars().next() {
        Some(c) if c.is_alphanumeric() || c == '_' => CharClass::Word,
        Some(c) if !c.is_whitespace() => CharClass::Punctuation,
        _ => CharClass::Whitespace,
    };
    let cells = text.cells.iter().map(|(col, text)| (Position { row, col: *col }, class(text)));
    cells
        .chain((!text.wrapped).then_some((Position { row, col: u16::MAX }, CharClass::Whitespace)))
        .collect()
}

/// Iterates over the cells starting at `from`, inclusive.
fn iter_cells_forward(
    emulator: &Emulator,
    from: Position,
) -> impl Iterator<Item = (Position, CharClass)> {
    let rows = (from.row..=emulator.get_last_row()).take(MAX_SCANNED_ROWS);
    rows.flat_map(|row| classify_row(emulator, row))
        .skip_while(move |(position, _)| *position < from)
}

fn iter_cells_backward(
    emulator: &Emulator,
    from: Position,
) -> impl Iterator<Item = (Position, CharClass)> {
    let rows = (emulator.get_first_row()..=from.row).rev().take(MAX_SCANNED_ROWS);
    let cells = rows.flat_map(|row| classify_row(emulator, row).into_iter().rev());
    cells.skip_while(move |(position, _)| *position > from)
}

/// The character class that separates words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WordBoundary {
    Punctuation,
    Whitespace,
}

impl WordBoundary {
    fn is_same_word(self, one: CharClass, other: CharClass) -> bool {
        one == other
            || (self == Self::Whitespace
                && one != CharClass::Whitespace
                && other != CharClass::Whitespace)
    }

    /// Returns the last position of the first word in `cells`, in iteration order.
    fn find_word_edge(
        self,
        cells: impl Iterator<Item = (Position, CharClass)>,
    ) -> Option<Position> {
        let mut cells = cells.skip_while(|(_, class)| *class == CharClass::Whitespace).peekable();
        let word_class = cells.peek()?.1;
        cells
            .take_while(|(_, class)| self.is_same_word(*class, word_class))
            .last()
            .map(|(position, _)| position)
    }

    pub fn find_next_start(self, emulator: &Emulator, from: Position) -> Option<Position> {
        let mut cells = iter_cells_forward(emulator, from).peekable();
        let word_class = cells.peek()?.1;
        let mut rest = cells.skip_while(|(_, class)| self.is_same_word(*class, word_class));
        rest.find(|(_, class)| *class != CharClass::Whitespace).map(|(position, _)| position)
    }

    pub fn find_next_end(self, emulator: &Emulator, from: Position) -> Option<Position> {
        self.find_word_edge(
            iter_cells_forward(emulator, from).filter(|(position, _)| *position != from),
        )
    }

    pub fn find_previous_start(self, emulator: &Emulator, from: Position) -> Option<Position> {
        self.find_word_edge(
            iter_cells_backward(emulator, from).filter(|(position, _)| *position != from),
        )
    }
}

/// A motion to a character in the cursor's row.
#[derive(Clone, Copy)]
pub struct Jump {
    pub character: char,
    pub forward: bool,
    pub stops_before: bool,
}

impl Jump {
    pub fn find_destination(self, emulator: &Emulator, from: Position) -> Option<Position> {
        let mut cells = emulator.get_row_text(from.row).cells;
        cells.retain(|(col, _)| if self.forward { *col > from.col } else { *col < from.col });
        if !self.forward {
            cells.reverse();
        }
        let mut candidates = cells.iter().skip(self.stops_before.into());
        let (col, _) = cells[candidates.position(|(_, text)| text.starts_with(self.character))?];
        Some(Position { col, ..from })
    }
}

/// Returns the bounds of the whitespace-delimited token at `position`, such as a path or URL.
pub fn find_token_bounds(emulator: &Emulator, position: Position) -> Option<(Position, Position)> {
    let is_text = |(_, class): &(Position, CharClass)| *class != CharClass::Whitespace;
    let start = iter_cells_backward(emulator, position).take_while(is_text).last()?.0;
    Some((start, iter_cells_forward(emulator, position).take_while(is_text).last()?.0))
}

/// Returns the bounds of the logical line at `position`, which may wrap over several rows.
pub fn find_line_bounds(emulator: &Emulator, position: Position) -> (Position, Position) {
    let is_wrapped = |row: &u64| emulator.get_row_text(*row).wrapped;
    let above = (emulator.get_first_row()..position.row)
        .rev()
        .take(MAX_SCANNED_ROWS)
        .take_while(is_wrapped);
    let below =
        (position.row..emulator.get_last_row()).take(MAX_SCANNED_ROWS).take_while(is_wrapped);
    let start = Position { row: above.last().unwrap_or(position.row), col: 0 };
    (start, Position { row: below.last().map_or(position.row, |row| row + 1), col: u16::MAX })
}

/// Returns the cell adjacent to `from`, skipping the second half of a wide character.
pub fn find_adjacent_cell(emulator: &Emulator, from: Position, forward: bool) -> Position {
    let cells = emulator.get_row_text(from.row).cells;
    let mut cols = cells.iter().map(|(col, _)| *col);
    let col = match forward {
        true => cols.find(|col| *col > from.col),
        false => cols.rfind(|col| *col < from.col),
    };
    Position { col: col.unwrap_or(from.col), ..from }
}

/// Returns the first blank row beyond the next paragraph.
pub fn find_paragraph_boundary(emulator: &Emulator, from: Position, downward: bool) -> Position {
    let is_blank =
        |row| classify_row(emulator, row).iter().all(|(_, class)| *class == CharClass::Whitespace);
    let end = if downward { emulator.get_last_row() } else { emulator.get_first_row() };
    let (mut row, mut passed_text) = (from.row, false);
    for _ in 0..from.row.abs_diff(end).min(MAX_SCANNED_ROWS as u64) {
        passed_text |= !is_blank(row);
        row = if downward { row + 1 } else { row - 1 };
        if passed_text && is_blank(row) {
            break;
        }
    }
    Position { row, col: 0 }
}

pub fn find_first_non_blank(emulator: &Emulator, row: u64) -> Position {
    let cells = emulator.get_row_text(row).cells;
    Position { row, col: cells.iter().find(|(_, text)| text != " ").map_or(0, |(col, _)| *col) }
}

pub fn find_line_end(emulator: &Emulator, row: u64) -> Position {
    Position { row, col: emulator.get_row_text(row).cells.last().map_or(0, |(col, _)| *col) }
}
