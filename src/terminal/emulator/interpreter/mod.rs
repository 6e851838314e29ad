//! Executes a program's control characters and escape sequences.

mod charset;
mod modes;
mod osc;
mod output_queue;
mod queries;
mod resize;

use std::collections::BTreeSet;

use charset::Charsets;
use modes::Modes;
pub use output_queue::{EmulatorEvent, OutputQueue};
pub use queries::is_query;
use serde::{Deserialize, Serialize};

use super::screen::{Point, Screen};
use super::sgr;
use super::token::{Params, Token};
use crate::terminal::history::{CellAttributes, Style};
use crate::terminal::{Cursor, InputModes, Palette, Size};

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
struct SavedCursor {
    point: Point,
    style: Style,
    charsets: Charsets,
    origin_mode: bool,
}

/// The state that a full reset (RIS) restores, apart from the screen.
#[derive(Default, Serialize, Deserialize)]
struct ResettableState {
    modes: Modes,
    charsets: Charsets,
    cursor_shape: u8,
    /// The columns that differ from the default of a tab stop every eight columns.
    toggled_tab_stops: BTreeSet<u16>,
    /// For the primary screen and for the alternate one.
    saved_cursors: [SavedCursor; 2],
    /// The style that is restored when mode 1049 is reset.
    primary_style: Style,
    title_stack: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Interpreter {
    pub screen: Screen,
    pub output_queue: OutputQueue,
    state: ResettableState,
    title: String,
    palette: Palette,
}

impl Interpreter {
    pub fn new(size: Size, history_lines: usize) -> Self {
        Self {
            screen: Screen::new(size, history_lines),
            output_queue: OutputQueue::default(),
            state: ResettableState::default(),
            title: String::new(),
            palette: Palette::default(),
        }
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    pub fn get_input_modes(&self) -> InputModes {
        self.state.modes.to_input_modes(self.screen.is_alternate())
    }

    pub fn get_cursor(&self) -> Option<Cursor> {
        let Point { row, col } = self.screen.cursor();
        let col = col.min(self.screen.size().cols - 1);
        let cursor = Cursor { row, col, shape: self.state.cursor_shape };
        self.state.modes.is_set(modes::CURSOR_VISIBLE).then_some(cursor)
    }

    pub fn is_sync_frame_open(&self) -> bool {
        self.state.modes.is_set(modes::SYNCHRONIZED)
    }

    pub fn end_sync_frame(&mut self) {
        self.state.modes.set(modes::SYNCHRONIZED, false);
    }

    /// Resets everything except the text, and moves the cursor to an empty line below it.
    pub fn reset_below_text(&mut self) {
        self.screen.switch_to_primary(true);
        self.reset();
        self.title.clear();
        let used = self.screen.count_used_rows();
        if used > self.screen.cursor().row {
            self.screen.move_to_row(used - 1);
            self.screen.apply_line_feed();
        }
        self.screen.move_to_col(0);
    }

    #[inline]
    pub fn apply_token(&mut self, token: Token<'_>) {
        if self.screen.is_redraw_pending() && self.handle_redraw_token(token) {
            return;
        }
        match token {
            Token::Text(text) => self.screen.print_text(&self.state.charsets.translate(text)),
            Token::Control(byte) => self.handle_control(byte),
            Token::Escape(intermediates, final_byte) => {
                self.handle_escape(intermediates, final_byte)
            }
            Token::Csi(body, final_byte) => self.handle_csi(body, final_byte),
            Token::Osc(body, terminator) => self.handle_osc(body, terminator),
            Token::Dcs(body) => self.handle_dcs_query(body),
            Token::Ignored => {}
        }
    }

    #[inline]
    fn handle_control(&mut self, byte: u8) {
        match byte {
            b'\r' => self.screen.move_to_col(0),
            b'\n' | 0x0b | 0x0c => self.screen.apply_line_feed(),
            0x07 => self.output_queue.push_event(EmulatorEvent::Bell),
            0x08 => self.screen.apply_backspace(),
            b'\t' => self.move_to_next_tab_stop(1),
            0x0e | 0x0f => self.state.charsets.select_g1(byte == 0x0e),
            _ => {}
        }
    }

    fn handle_escape(&mut self, intermediates: &str, final_byte: u8) {
        match (intermediates, final_byte) {
            ("", b'7') => self.save_cursor(),
            ("", b'8') => self.restore_cursor(),
            ("", b'=' | b'>') => self.state.modes.set(modes::KEYPAD, final_byte == b'='),
            ("", b'D') => self.screen.apply_line_feed(),
            ("", b'E') => b"\r\n".iter().for_each(|&byte| self.handle_control(byte)),
            ("", b'H') => self.set_tab_stop(self.screen.cursor().col, true),
            ("", b'M') => self.screen.apply_reverse_line_feed(),
            ("", b'c') => {
                self.screen.switch_to_primary(false);
                self.reset();
                self.screen.clear();
                self.screen.move_to(0, 0);
            }
            ("(" | ")", _) => self.state.charsets.designate(intermediates == ")", final_byte),
            ("#", b'8') => self.fill_with_test_pattern(),
            _ => {}
        }
    }

    fn handle_csi(&mut self, body: &str, final_byte: u8) {
        let mut params = Params::default();
        if params.parse(body).is_none() {
            return;
        }
        if params.has_controls {
            body.bytes().for_each(|byte| self.handle_control(byte));
        }
        let alternate = self.screen.is_alternate();
        match (params.private, params.intermediate, final_byte) {
            (0, 0, b'm') => sgr::apply_params(&params, &mut self.screen.attributes.style),
            (0, 0, b'h' | b'l') if params.as_slice().contains(&4) => {
                self.screen.insert_mode = final_byte == b'h'
            }
            (0, 0, b't') if matches!(params.get(0), 22 | 23) => self.update_title_stack(&params),
            (0, 0, b'n' | b'c' | b't') => self.handle_csi_query(&params, final_byte),
            (0, 0, _) | (b'?', 0, b'J' | b'K') => self.handle_edit_sequence(&params, final_byte),
            (b'?', 0, b'h' | b'l') => {
                params.as_slice().iter().for_each(|&mode| self.set_mode(mode, final_byte == b'h'));
            }
            (b'>' | b'<' | b'=', 0, b'u') => {
                self.state.modes.update_kitty_flags(&params, alternate)
            }
            (b'>', 0, b'm' | b'n') if params.get(0) == 4 => {
                self.state.modes.modify_other_keys = params.get(1).min(2) as u8;
            }
            (0, b' ', b'q') if params.get(0) <= 6 => self.state.cursor_shape = params.get(0) as u8,
            (0, b'!', b'p') => self.apply_soft_reset(),
            _ => self.handle_csi_query(&params, final_byte),
        }
    }

    /// Handles the CSI sequences that move the cursor or change cells.
    fn handle_edit_sequence(&mut self, params: &Params, final_byte: u8) {
        let (count, screen) = (params.get_count(0), &mut self.screen);
        let (Point { row, col }, size) = (screen.cursor(), screen.size());
        match final_byte {
            b'A' | b'F' => screen.move_up(count),
            b'B' | b'E' | b'e' => screen.move_down(count),
            b'C' | b'a' => screen.move_to_col(col.saturating_add(count)),
            b'D' => screen.move_to_col(col.saturating_sub(count)),
            b'G' | b'`' => screen.move_to_col(count - 1),
            b'H' | b'f' => self.set_cursor_address(count - 1, params.get_count(1) - 1),
            b'd' => self.set_cursor_address(count - 1, col),
            b'I' => self.move_to_next_tab_stop(count),
            b'Z' => self.move_to_previous_tab_stop(count),
            b'J' => self.erase_in_display(params.get(0)),
            b'K' => self.erase_in_line(params.get(0)),
            b'X' => screen.erase_cells(screen.get_cols_from_cursor(count)),
            b'L' | b'M' => screen.shift_lines(row, count, final_byte == b'M'),
            b'@' | b'P' => screen.shift_cells(count, final_byte == b'@'),
            b'S' => screen.scroll_up(count),
            b'T' => screen.scroll_down(count),
            b'b' => screen.repeat_last_char(count),
            b'g' if params.get(0) == 0 => self.set_tab_stop(col, false),
            b'g' if params.get(0) == 3 => {
                (0..size.cols).for_each(|col| self.set_tab_stop(col, false))
            }
            b'r' => {
                let end = if params.get(1) == 0 { size.rows } else { params.get(1) };
                if screen.set_scroll_region(count - 1..end) {
                    self.set_cursor_address(0, 0);
                }
            }
            b's' => self.save_cursor(),
            b'u' => self.restore_cursor(),
            _ => {}
        }
        if matches!(final_byte, b'E' | b'F') {
            self.screen.move_to_col(0);
        }
    }

    /// Returns the rows that cursor addresses are relative to: the scroll region in origin mode.
    fn get_addressable_rows(&self) -> std::ops::Range<u16> {
        let origin = self.state.modes.is_set(modes::ORIGIN);
        if origin { self.screen.scroll_region() } else { 0..self.screen.size().rows }
    }

    fn set_cursor_address(&mut self, row: u16, col: u16) {
        let rows = self.get_addressable_rows();
        self.screen.move_to(rows.start.saturating_add(row).min(rows.end - 1), col);
    }

    fn erase_in_line(&mut self, erase_mode: u16) {
        let col = self.screen.cursor().col;
        match erase_mode {
            0 => self.screen.erase_cells(col..u16::MAX),
            1 => self.screen.erase_cells(0..col + 1),
            2 => self.screen.erase_cells(0..u16::MAX),
            _ => {}
        }
    }

    fn erase_in_display(&mut self, erase_mode: u16) {
        let cursor = self.screen.cursor();
        match erase_mode {
            0 if cursor == Point::default() => return self.screen.clear(),
            0 => return self.erase_below(),
            1 => self.screen.erase_rows(0..cursor.row),
            2 => return self.screen.clear(),
            3 => self.screen.clear_history(),
            _ => {}
        }
        self.erase_in_line(erase_mode);
    }

    fn erase_below(&mut self) {
        self.screen.erase_rows(self.screen.cursor().row + 1..self.screen.size().rows);
        self.erase_in_line(0);
    }

    fn is_tab_stop(&self, col: u16) -> bool {
        col.is_multiple_of(8) != self.state.toggled_tab_stops.contains(&col)
    }

    fn set_tab_stop(&mut self, col: u16, enabled: bool) {
        if enabled == col.is_multiple_of(8) {
            self.state.toggled_tab_stops.remove(&col);
        } else {
            self.state.toggled_tab_stops.insert(col);
        }
    }

    fn move_to_next_tab_stop(&mut self, count: u16) {
        let following_cols = self.screen.cursor().col + 1..self.screen.size().cols;
        if !following_cols.is_empty() {
            let stop =
                following_cols.filter(|&col| self.is_tab_stop(col)).nth(usize::from(count - 1));
            self.screen.move_to_col(stop.unwrap_or(u16::MAX));
        }
    }

    fn move_to_previous_tab_stop(&mut self, count: u16) {
        let preceding_cols = (0..self.screen.cursor().col.min(self.screen.size().cols - 1)).rev();
        let stop = preceding_cols.filter(|&col| self.is_tab_stop(col)).nth(usize::from(count - 1));
        self.screen.move_to_col(stop.unwrap_or(0));
    }

    fn save_cursor(&mut self) {
        self.state.saved_cursors[usize::from(self.screen.is_alternate())] = SavedCursor {
            point: self.screen.cursor(),
            style: self.screen.attributes.style,
            charsets: self.state.charsets,
            origin_mode: self.state.modes.is_set(modes::ORIGIN),
        };
    }

    fn restore_cursor(&mut self) {
        let saved = self.state.saved_cursors[usize::from(self.screen.is_alternate())];
        self.screen.move_to(saved.point.row, saved.point.col);
        self.screen.attributes.style = saved.style;
        self.state.charsets = saved.charsets;
        self.state.modes.set(modes::ORIGIN, saved.origin_mode);
    }

    fn set_mode(&mut self, mode: u16, enabled: bool) {
        self.state.modes.set(mode, enabled);
        match mode {
            // DECCOLM, the switch between 80 and 132 columns. Only its clearing is implemented.
            3 => {
                self.set_cursor_address(0, 0);
                self.screen.clear();
            }
            modes::ORIGIN => self.set_cursor_address(0, 0),
            modes::AUTOWRAP => self.screen.autowrap = enabled,
            47 | 1047 | 1049 if enabled == self.screen.is_alternate() => {}
            47 | 1047 | 1049 if enabled => {
                self.state.primary_style = self.screen.attributes.style;
                self.state.modes.clear_alternate_kitty_stack();
                self.screen.switch_to_alternate();
            }
            47 | 1047 => self.screen.switch_to_primary(false),
            1049 => {
                self.screen.switch_to_primary(true);
                self.screen.attributes.style = self.state.primary_style;
            }
            1048 if enabled => self.save_cursor(),
            1048 => self.restore_cursor(),
            _ => {}
        }
    }

    fn fill_with_test_pattern(&mut self) {
        let size = self.screen.size();
        let attributes = std::mem::take(&mut self.screen.attributes);
        self.screen.set_scroll_region(0..size.rows);
        self.screen.erase_rows(0..size.rows);
        for row in 0..size.rows {
            self.screen.move_to(row, 0);
            self.screen.print_text(&"E".repeat(size.cols.into()));
        }
        self.screen.move_to(0, 0);
        self.screen.attributes = attributes;
    }

    fn apply_soft_reset(&mut self) {
        self.screen.attributes = CellAttributes::DEFAULT;
        self.screen.insert_mode = false;
        self.screen.autowrap = true;
        self.screen.set_scroll_region(0..u16::MAX);
        self.state.charsets = Charsets::default();
        self.state.saved_cursors = Default::default();
        self.state.modes.apply_soft_reset();
    }

    fn reset(&mut self) {
        self.apply_soft_reset();
        self.state = ResettableState::default();
    }
}
