//! Shared helpers for the emulator's tests.

mod checkpoints;
mod history;
mod properties;
mod reports;
mod screen;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::*;

fn create_size(cols: u16, rows: u16) -> Size {
    Size { cols, rows }
}

/// Creates an emulator of `cols` by `rows` that has processed `output`.
fn create_emulator(cols: u16, rows: u16, output: &str) -> Emulator {
    let mut terminal = Emulator::new(create_size(cols, rows), 10_000);
    terminal.feed(output.as_bytes());
    terminal
}

fn generate_lines(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|number| format!("line {number}\r\n")).collect()
}

impl Emulator {
    fn feed_str(&mut self, output: &str) -> &mut Self {
        self.feed(output.as_bytes());
        self
    }

    /// Returns the cursor's row and column on the screen.
    fn get_cursor_row_col(&self) -> (u16, u16) {
        let position = self.get_cursor_position();
        ((position.row - self.get_screen_top()) as u16, position.col)
    }

    fn paint_to_buffer(&self) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.get_size().cols, self.get_size().rows));
        self.paint_screen(0..self.get_size().rows, buffer.area, &mut buffer);
        buffer
    }

    fn send_query(&mut self, query: &str) -> String {
        String::from_utf8(self.feed_str(query).take_replies()).unwrap()
    }
}
