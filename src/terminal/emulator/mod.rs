//! The terminal emulator for the program in a pane. It processes the program's output and does no
//! I/O.
//!
//! Bytes pass through `reader` (tokenizing), `interpreter` (sequence semantics), `screen` (cursor,
//! wrapping and history) and `grid`, where vt100 stores the cells.

mod checkpoint;
mod damage;
mod grid;
mod interpreter;
mod paint;
mod reader;
mod screen;
mod scrollback;
mod sgr;
#[cfg(test)]
mod tests;
mod token;

pub use checkpoint::{Journal, JournalUpdate, Snapshot};
pub use damage::Damage;
pub use interpreter::EmulatorEvent;
use interpreter::Interpreter;
use reader::Reader;
pub use scrollback::{Match, Position, RowText, SearchDirection};

use super::{Cursor, InputModes, Palette, Size};

pub struct Emulator {
    reader: Reader,
    interpreter: Interpreter,
}

impl Emulator {
    pub fn new(size: Size, history_lines: usize) -> Self {
        Self { reader: Reader::default(), interpreter: Interpreter::new(size, history_lines) }
    }

    /// Processes the program's output. `bytes` may be split at any offset.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.with_cursor_tracking(|reader, interpreter| reader.feed(bytes, interpreter));
    }

    /// Runs `update`, and damages the cursor's row if the cursor changed, so that it is redrawn.
    fn with_cursor_tracking(&mut self, update: impl FnOnce(&mut Reader, &mut Interpreter)) {
        let previous_cursor = self.get_cursor();
        update(&mut self.reader, &mut self.interpreter);
        if self.get_cursor() != previous_cursor {
            let row = self.interpreter.screen.cursor().row;
            self.interpreter.screen.damage_mut().merge(Damage::Rows(row..row + 1));
        }
    }

    /// Re-wraps the screen and the history.
    pub fn resize(&mut self, size: Size) {
        if size != self.get_size() {
            // A buffered frame was written for the previous size.
            self.reader.flush_frame(&mut self.interpreter);
            self.interpreter.resize(size);
        }
    }

    pub fn get_size(&self) -> Size {
        self.interpreter.screen.size()
    }

    pub fn get_input_modes(&self) -> InputModes {
        self.interpreter.get_input_modes()
    }

    /// Returns `None` if the cursor is hidden.
    pub fn get_cursor(&self) -> Option<Cursor> {
        self.interpreter.get_cursor()
    }

    /// Returns the title as one printable line, which is empty if the program has set none.
    pub fn get_title(&self) -> &str {
        self.interpreter.title()
    }

    /// Sets the colors that are reported to queries. A program that has enabled theme reports gets
    /// one.
    pub fn set_palette(&mut self, palette: &Palette) {
        self.interpreter.set_palette(palette);
    }

    /// Takes the replies to the program's queries, which the caller writes to its PTY.
    pub fn take_replies(&mut self) -> Vec<u8> {
        self.interpreter.output_queue.take_replies()
    }

    pub fn take_events(&mut self) -> Vec<EmulatorEvent> {
        self.interpreter.output_queue.take_events()
    }

    pub fn take_damage(&mut self) -> Damage {
        std::mem::take(self.interpreter.screen.damage_mut())
    }

    /// Returns `true` if drawing must wait for a synchronized frame (mode 2026) to end. It need not
    /// wait while the screen contains an earlier complete frame whose damage has not been taken.
    pub fn is_synchronizing(&self) -> bool {
        self.interpreter.is_sync_frame_open()
            && !(self.reader.is_buffering_frame() && self.interpreter.screen.is_damaged())
    }

    /// Returns the id of the open synchronized frame. The caller restarts its timeout for each id.
    pub fn get_sync_frame_id(&self) -> Option<u64> {
        self.interpreter.is_sync_frame_open().then_some(self.reader.sync_frame_count())
    }

    /// Ends the open synchronized frame, and applies its buffered output.
    pub fn end_sync_frame(&mut self) {
        self.with_cursor_tracking(Reader::flush_frame);
        self.interpreter.end_sync_frame();
    }

    /// Leaves the alternate screen, resets all modes and moves to an empty line below the text.
    pub fn reset_for_new_program(&mut self) {
        self.end_sync_frame();
        self.reader = Reader::default();
        self.interpreter.reset_below_text();
    }

    /// Frees the grid, 32 bytes per cell, until output needs it again. The visible state does not
    /// change. Intended for idle terminals.
    pub fn compact(&mut self) {
        self.interpreter.screen.compact();
    }

    pub fn set_history_lines(&mut self, lines: usize) {
        self.interpreter.screen.history_mut().set_line_limit(lines);
    }

    /// Call this periodically during output. Output that replaces the entire history between two
    /// calls is bulk output, and is compressed only after it has ended.
    pub fn compress_idle_history(&mut self) {
        self.interpreter.screen.history_mut().compress_if_idle();
    }

    pub fn clear_history(&mut self) {
        self.interpreter.screen.clear_history();
    }
}
