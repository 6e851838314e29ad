//! The vt100 screen, with a queue of changes for each row.
//!
//! A row's changes are applied to vt100 when the row is next read or moved. If it is overwritten
//! from column 0 before that, the earlier changes are dropped unparsed. Rapid full-screen redraws
//! therefore cost little more than the frames that are rendered.

use std::num::NonZeroU16;
use std::ops::Range;

use crate::terminal::Size;
use crate::terminal::emulator::sgr;
use crate::terminal::history::{CellAttributes, Color, Style};

const MAX_QUEUE_BYTES: usize = 16 << 10;

#[derive(Default)]
struct RowQueue {
    /// Input for vt100, to be processed with its cursor on this row.
    bytes: Vec<u8>,
    /// vt100's column and style after processing `bytes`.
    state: Option<(u16, Style)>,
    /// The exclusive end of the columns that `bytes` change.
    end_col: u16,
    /// While changes are contiguous from column 0: the byte length and end column of the earlier
    /// changes.
    superseded: Option<(usize, u16)>,
}

pub struct Cells {
    parser: vt100::Parser,
    queues: Vec<RowQueue>,
}

fn write_csi(value: u16, final_byte: u8, out: &mut Vec<u8>) {
    out.extend_from_slice(b"\x1b[");
    sgr::write_number(value, out);
    out.push(final_byte);
}

impl Cells {
    pub fn new(size: Size) -> Self {
        let non_zero = |length| NonZeroU16::new(length).unwrap_or(NonZeroU16::MIN);
        Self {
            parser: vt100::Parser::new(non_zero(size.rows), non_zero(size.cols), 0),
            queues: (0..size.rows).map(|_| RowQueue::default()).collect(),
        }
    }

    pub fn write(&mut self, row: u16, cols: Range<u16>, style: Style, text: &str) {
        self.queue_change(row, cols, style, |out| out.extend_from_slice(text.as_bytes()));
    }

    pub fn erase(&mut self, row: u16, cols: Range<u16>, background: Color) {
        let count = cols.end - cols.start;
        self.queue_change(row, cols, CellAttributes::with_background(background).style, |out| {
            write_csi(count, b'X', out);
            write_csi(count, b'C', out);
        });
    }

    /// Queues a change that replaces every cell of `cols` and leaves the cursor after them.
    fn queue_change(
        &mut self,
        row: u16,
        cols: Range<u16>,
        style: Style,
        write: impl Fn(&mut Vec<u8>),
    ) {
        let queue = &mut self.queues[usize::from(row)];
        if cols.start == 0 {
            queue.state = None;
            queue.superseded = (queue.end_col > 0).then_some((queue.bytes.len(), queue.end_col));
        } else if queue.state.is_none_or(|(col, _)| col != cols.start) {
            queue.superseded = None;
        }
        if queue.state.is_none_or(|(col, _)| col != cols.start) {
            write_csi(cols.start + 1, b'G', &mut queue.bytes);
        }
        if queue.state.is_none_or(|(_, current_style)| current_style != style) {
            sgr::write_style(style, &mut queue.bytes);
        }
        write(&mut queue.bytes);
        queue.state = Some((cols.end, style));
        queue.end_col = queue.end_col.max(cols.end);

        // A change that splits a wide character also blanks its other half, in the next cell.
        let splits_wide_char = |col| {
            self.parser.screen().cell(row, col).is_some_and(|cell| cell.is_wide_continuation())
        };
        let is_covered = |&mut (_, end_col): &mut _| {
            cols.end > end_col || (cols.end == end_col && !splits_wide_char(end_col))
        };
        if let Some((len, _)) = queue.superseded.take_if(is_covered) {
            queue.bytes.drain(..len);
        }
        if queue.bytes.len() > MAX_QUEUE_BYTES {
            self.flush_row(row);
        }
    }

    fn flush_row(&mut self, row: u16) {
        let queue = &mut self.queues[usize::from(row)];
        if !queue.bytes.is_empty() {
            let mut bytes = std::mem::take(queue).bytes;
            let len = bytes.len();
            write_csi(row + 1, b'd', &mut bytes);
            self.parser.process(&bytes[len..]);
            self.parser.process(&bytes[..len]);
        }
    }

    /// Applies the queued changes of `row`, and returns the screen.
    pub fn flush_and_get_screen(&mut self, row: u16) -> &vt100::Screen {
        self.flush_row(row);
        self.parser.screen()
    }

    /// Inserts (`@`) or deletes (`P`) cells.
    pub fn shift_cells(&mut self, row: u16, col: u16, count: u16, final_byte: char) {
        self.flush_row(row);
        self.parser
            .process(format!("\x1b[{};{}H\x1b[{count}{final_byte}", row + 1, col + 1).as_bytes());
    }

    /// `rows` must contain at least two rows, and more than `count`.
    pub fn scroll(&mut self, rows: Range<u16>, count: u16, up: bool) {
        let mut bytes = Vec::with_capacity(24);
        write_csi(rows.start + 1, b';', &mut bytes);
        sgr::write_number(rows.end, &mut bytes);
        bytes.push(b'r');
        write_csi(count, if up { b'S' } else { b'T' }, &mut bytes);
        self.parser.process(&bytes);
        scroll_slice(&mut self.queues, rows, count, up);
    }
}

/// Scrolls per-row data that is stored outside vt100.
pub fn scroll_slice<T: Default>(items: &mut [T], rows: Range<u16>, count: u16, up: bool) {
    let rows = &mut items[usize::from(rows.start)..usize::from(rows.end)];
    let count = usize::from(count);
    if up {
        rows[..count].fill_with(T::default);
        rows.rotate_left(count);
    } else {
        rows.rotate_right(count);
        rows[..count].fill_with(T::default);
    }
}
