//! Tracks the displayed contents of a terminal, and writes only the differences.

use std::io::Write;
use std::mem;

use crossterm::cursor::{Hide, MoveRight, MoveTo, Show};
use crossterm::terminal::{
    BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate, SetTitle,
};
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;

use super::glyph::{Glyph, LINK_END, LINK_START, TERMINATOR};
use super::style::CellStyle;
use super::{ColorDepth, TEXT_LIMIT, write_command};
use crate::terminal::{Cursor, Size};
use crate::text;

/// A frame of more bytes than this may be displayed partially, so it is synchronized.
const MAX_UNSYNCHRONIZED_BYTES: usize = 64;
/// Writing fewer spaces than this takes fewer bytes than an erase and a cursor movement.
const MIN_ERASE_COLS: usize = 10;
/// Rewriting up to this many characters takes fewer bytes than a cursor movement.
const MAX_REWRITE_COLS: usize = 3;

/// How a displayed cell occupies the screen's columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum CellLayout {
    Narrow,
    Wide,
    /// A wide glyph that did not fit, and is displayed as a space.
    Clipped,
    /// The second column of a wide glyph.
    Continuation,
    Unknown,
}

/// One client's screen, after [`ENTER_SEQUENCE`](super::ENTER_SEQUENCE).
#[derive(Debug)]
pub struct Display {
    size: Size,
    /// In row-major order. Empty until the screen has been cleared.
    displayed: Vec<(Cell, CellLayout)>,
    state: OutputState,
    cursor_visible: bool,
    cursor_shape: Option<u8>,
    title: String,
    motion_tracking: bool,
}

/// The position and attributes with which the terminal writes its next character.
#[derive(Debug)]
struct OutputState {
    color_depth: ColorDepth,
    /// The column and row, if known.
    position: Option<(usize, u16)>,
    style: CellStyle,
    link: String,
}

impl Display {
    pub fn new(size: Size, depth: ColorDepth) -> Self {
        Self {
            size,
            displayed: Vec::new(),
            state: OutputState {
                color_depth: depth,
                position: None,
                style: CellStyle::default(),
                link: String::new(),
            },
            cursor_visible: true,
            cursor_shape: None,
            title: String::new(),
            motion_tracking: false,
        }
    }

    /// The next `draw` starts from a cleared screen, so it should cover all of it.
    pub fn resize(&mut self, size: Size) {
        self.size = size;
        self.displayed.clear();
    }

    /// Makes `area` of the screen match `buffer`, which contains the entire frame.
    pub fn draw(&mut self, buffer: &Buffer, area: Rect, cursor: Option<Cursor>, out: &mut Vec<u8>) {
        let start = out.len();
        let Size { cols, rows } = self.size;
        let width = usize::from(cols);
        if self.displayed.is_empty() {
            self.displayed.resize(width * usize::from(rows), (Cell::EMPTY, CellLayout::Narrow));
            (self.state.position, self.state.style) = (None, CellStyle::default());
            out.extend_from_slice(b"\x1b[m");
            write_command(Clear(ClearType::All), out);
        }
        let bounds = Rect::new(0, 0, cols.min(buffer.area.width), rows.min(buffer.area.height));
        let area = area.intersection(bounds);
        for y in area.top()..area.bottom() {
            let first = usize::from(y) * usize::from(buffer.area.width);
            let cells = &buffer.content[first..][..bounds.width.into()];
            let displayed = &mut self.displayed[usize::from(y) * width..][..width];
            let mut row = RowWriter { y, cells, displayed, state: &mut self.state, out };
            row.update(area.left().into(), area.right().into());
        }
        self.state.set_link("", out);

        let cursor = cursor.filter(|cursor| cursor.col < cols && cursor.row < rows);
        let is_large = out.len() - start > MAX_UNSYNCHRONIZED_BYTES;
        let mut prefix = Vec::new();
        if is_large {
            write_command(BeginSynchronizedUpdate, &mut prefix);
        }
        // Without synchronized output, a visible cursor would flicker during a large frame.
        if (is_large || cursor.is_none()) && mem::take(&mut self.cursor_visible) {
            write_command(Hide, &mut prefix);
        }
        out.splice(start..start, prefix);
        if let Some(cursor) = cursor {
            self.show_cursor(cursor, out);
        }
        if is_large {
            write_command(EndSynchronizedUpdate, out);
        }
    }

    pub fn set_title(&mut self, title: &str, out: &mut Vec<u8>) {
        let title = text::to_single_line(title, TEXT_LIMIT);
        if title != self.title {
            write_command(SetTitle(&title), out);
            self.title = title;
        }
    }

    /// Sets whether mouse motion is reported while no button is pressed, which costs one report per
    /// cell.
    pub fn set_motion_tracking(&mut self, enabled: bool, out: &mut Vec<u8>) {
        if mem::replace(&mut self.motion_tracking, enabled) != enabled {
            // Turning off any mouse mode turns off all of them.
            out.extend_from_slice(if enabled { b"\x1b[?1003h" } else { b"\x1b[?1003l\x1b[?1002h" });
        }
    }

    fn show_cursor(&mut self, cursor: Cursor, out: &mut Vec<u8>) {
        self.state.move_to(cursor.col.into(), cursor.row, out);
        if self.cursor_shape.replace(cursor.shape) != Some(cursor.shape) {
            let _ = write!(out, "\x1b[{} q", cursor.shape);
        }
        if !mem::replace(&mut self.cursor_visible, true) {
            write_command(Show, out);
        }
    }
}

impl OutputState {
    fn move_to(&mut self, x: usize, y: u16, out: &mut Vec<u8>) {
        match self.position.replace((x, y)) {
            Some(position) if position == (x, y) => {}
            Some((from, row)) if row == y && from < x => {
                write_command(MoveRight((x - from) as u16), out)
            }
            Some((from, row)) if row == y && from == x + 1 => out.push(0x08),
            _ => write_command(MoveTo(x as u16, y), out),
        }
    }

    fn set_link(&mut self, url: &str, out: &mut Vec<u8>) {
        if self.link == url {
            return;
        }
        if url.is_empty() {
            out.extend_from_slice(LINK_END.as_bytes());
        } else {
            out.extend([LINK_START, url, TERMINATOR].iter().flat_map(|part| part.bytes()));
        }
        url.clone_into(&mut self.link);
    }
}

fn is_blank(cell: &Cell) -> bool {
    cell.symbol() == " " && CellStyle::from_cell(cell).is_erasable()
}

/// Writes the differences of one row.
struct RowWriter<'a> {
    y: u16,
    cells: &'a [Cell],
    displayed: &'a mut [(Cell, CellLayout)],
    state: &'a mut OutputState,
    out: &'a mut Vec<u8>,
}

impl<'a> RowWriter<'a> {
    fn update(&mut self, left: usize, right: usize) {
        if left >= right {
            return;
        }
        // The first cell determines whether a preceding wide glyph fits.
        let after_wide = left > 0
            && matches!(self.displayed[left - 1].1, CellLayout::Wide | CellLayout::Clipped);
        let mut x = left - usize::from(after_wide);
        while x < self.cells.len() {
            let (displayed, layout) = &self.displayed[x];
            let is_unchanged = *displayed == self.cells[x];
            x += match *layout {
                layout if x >= right && layout != CellLayout::Unknown => break,
                CellLayout::Narrow if is_unchanged => 1,
                CellLayout::Wide if is_unchanged && self.can_fit_wide_glyph(x) => 2,
                CellLayout::Clipped if is_unchanged && !self.can_fit_wide_glyph(x) => 1,
                _ => self.erase_blanks(x, right).unwrap_or_else(|| self.write_cell(x)),
            };
        }
    }

    /// A border or a dialog that starts in the second column of a wide glyph takes precedence.
    fn can_fit_wide_glyph(&self, x: usize) -> bool {
        self.cells.get(x + 1).is_some_and(|next| matches!(next.symbol(), " " | ""))
    }

    /// Erases the run of blanks at `x`, if that takes fewer bytes than writing it. Returns its
    /// length.
    fn erase_blanks(&mut self, x: usize, right: usize) -> Option<usize> {
        let run = self.cells.get(x..right)?.iter().take_while(|cell| is_blank(cell)).count();
        let is_clear =
            |(cell, layout): &(Cell, CellLayout)| *layout == CellLayout::Narrow && is_blank(cell);
        let dirty_len =
            1 + self.displayed[x..x + run].iter().rposition(|displayed| !is_clear(displayed))?;
        let to_end = dirty_len > 1 && self.displayed[x + run..].iter().all(is_clear);
        if !to_end && dirty_len < MIN_ERASE_COLS {
            return None;
        }
        // Not every terminal supports background color erase, so only the default color is erased.
        self.prepare_write(x, CellStyle::default(), "");
        if to_end {
            write_command(Clear(ClearType::UntilNewLine), self.out);
        } else {
            let _ = write!(self.out, "\x1b[{dirty_len}X");
        }
        for column in x..x + run {
            self.displayed[column] = (self.cells[column].clone(), CellLayout::Narrow);
        }
        self.invalidate_cells(x + run, x + run);
        Some(run)
    }

    /// Writes the cell at `x`, and returns its width.
    fn write_cell(&mut self, x: usize) -> usize {
        let cell: &'a Cell = &self.cells[x];
        let (glyph, layout) = match Glyph::from_cell(cell) {
            glyph if glyph.width == 1 => (glyph, CellLayout::Narrow),
            glyph if self.can_fit_wide_glyph(x) => (glyph, CellLayout::Wide),
            _ => (Glyph::BLANK, CellLayout::Clipped),
        };
        self.prepare_write(x, CellStyle::from_cell(cell), glyph.link);
        if glyph.max_ambiguous_width.is_some() && layout == CellLayout::Wide {
            // If the terminal draws it narrow, the second column would keep its previous contents.
            self.out.extend_from_slice(b"\x1b[2X");
        }
        self.out.extend_from_slice(glyph.text.as_bytes());
        let next = x + glyph.width;
        let is_position_known = glyph.max_ambiguous_width.is_none() && next < self.displayed.len();
        self.state.position = is_position_known.then_some((next, self.y));
        self.displayed[x] = (cell.clone(), layout);
        if layout == CellLayout::Wide {
            self.displayed[x + 1].1 = CellLayout::Continuation;
        }
        self.invalidate_cells(next, x + glyph.max_ambiguous_width.unwrap_or(glyph.width));
        glyph.width
    }

    /// Marks `from..to` as unknown, with the rest of a wide glyph that is split at `to`.
    fn invalidate_cells(&mut self, from: usize, to: usize) {
        for (x, (_, layout)) in self.displayed.iter_mut().enumerate().take(to + 1).skip(from) {
            if x < to || *layout == CellLayout::Continuation {
                *layout = CellLayout::Unknown;
            }
        }
    }

    fn prepare_write(&mut self, x: usize, style: CellStyle, link: &str) {
        if !self.advance_by_rewriting(x) {
            self.state.move_to(x, self.y, self.out);
        }
        self.state.style.write_transition(style, self.state.color_depth, self.out);
        self.state.set_link(link, self.out);
    }

    /// Advances to `x` by rewriting a few unchanged characters, if they have the current style.
    fn advance_by_rewriting(&mut self, x: usize) -> bool {
        let Some((from, y)) = self.state.position else { return false };
        let is_plain = |(cell, layout): &(Cell, CellLayout)| {
            *layout == CellLayout::Narrow
                && matches!(cell.symbol().as_bytes(), [b' '..=b'~'])
                && CellStyle::from_cell(cell) == self.state.style
        };
        let is_near = y == self.y && from < x && x - from <= MAX_REWRITE_COLS;
        if !(is_near && self.state.link.is_empty() && self.displayed[from..x].iter().all(is_plain))
        {
            return false;
        }
        self.out.extend(self.displayed[from..x].iter().flat_map(|(cell, _)| cell.symbol().bytes()));
        self.state.position = Some((x, y));
        true
    }
}
