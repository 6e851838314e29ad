//! The vi key bindings of copy mode.

use super::motion::{Jump, WordBoundary};
use super::{Outcome, Scrollback, SelectionMode, emacs, motion};
use crate::config::CopyKeys;
use crate::terminal::{Emulator, Input, KeyCode, Position, SearchDirection};
use crate::ui::input::{get_unmodified_key, is_ctrl};

impl Scrollback {
    pub fn handle_input(&mut self, input: &Input, emulator: &Emulator) -> Outcome {
        self.clamp_positions(emulator);
        if self.handle_search_input(input, emulator) {
            return Outcome::KeepOpen;
        }
        if let Some(key) = self.pending_jump_key.take() {
            self.handle_jump_target(key, input, emulator);
            return Outcome::KeepOpen;
        }
        let translated =
            emacs::translate_to_vi(input).filter(|_| self.copy_keys == CopyKeys::Emacs);
        let input = translated.as_ref().unwrap_or(input);
        let (code, count) = (get_unmodified_key(input), std::mem::take(&mut self.repeat_count));
        let (page, half) = (i64::from(self.size.rows), i64::from(self.size.rows / 2));
        match code {
            Some(KeyCode::Char(digit @ '0'..='9')) if digit != '0' || count > 0 => {
                self.repeat_count = (count * 10 + digit.to_digit(10).unwrap_or(0)).min(999);
            }
            Some(KeyCode::Esc) if self.anchor.is_some() => self.anchor = None,
            Some(KeyCode::Esc | KeyCode::Char('q')) => return Outcome::Close,
            Some(KeyCode::Enter | KeyCode::Char('y')) => {
                return self.take_selection(emulator).map_or(Outcome::Close, Outcome::Copy);
            }
            Some(KeyCode::Char('v' | ' ')) => self.toggle_selection(SelectionMode::Characters),
            Some(KeyCode::Char('V')) => self.toggle_selection(SelectionMode::Lines),
            None if is_ctrl(input, 'v') => self.toggle_selection(SelectionMode::Rectangle),
            Some(KeyCode::Char(key @ ('f' | 'F' | 't' | 'T'))) => {
                (self.pending_jump_key, self.repeat_count) = (Some(key), count);
            }
            Some(KeyCode::Char('/')) => self.start_search(SearchDirection::Forward),
            Some(KeyCode::Char('?')) => self.start_search(SearchDirection::Backward),
            Some(KeyCode::Char(key @ ('n' | 'N'))) => {
                self.find_next_match(self.cursor, key == 'N', emulator)
            }
            Some(KeyCode::PageUp) => self.scroll_with_cursor(-page, emulator),
            Some(KeyCode::PageDown) => self.scroll_with_cursor(page, emulator),
            Some(code) => (0..count.max(1)).for_each(|_| self.apply_motion(code, emulator)),
            None => {
                let scroll_keys =
                    [('b', -page), ('f', page), ('u', -half), ('d', half), ('y', -1), ('e', 1)];
                if let Some((_, delta)) =
                    scroll_keys.iter().find(|(letter, _)| is_ctrl(input, *letter))
                {
                    self.scroll_with_cursor(*delta, emulator);
                }
            }
        }
        Outcome::KeepOpen
    }

    /// Any `input` other than a character cancels the jump.
    fn handle_jump_target(&mut self, key: char, input: &Input, emulator: &Emulator) {
        let count = std::mem::take(&mut self.repeat_count).max(1);
        if let Some(KeyCode::Char(to)) = get_unmodified_key(input) {
            let stops_before = key.eq_ignore_ascii_case(&'t');
            self.last_jump =
                Some(Jump { character: to, forward: key.is_lowercase(), stops_before });
            (0..count).for_each(|_| self.apply_motion(KeyCode::Char(';'), emulator));
        }
    }

    fn apply_motion(&mut self, code: KeyCode, emulator: &Emulator) {
        let position = self.cursor;
        let in_row = |row| Position { row, ..position };
        let get_word_boundary = |key: char| {
            if key.is_uppercase() { WordBoundary::Whitespace } else { WordBoundary::Punctuation }
        };
        let to = match code {
            KeyCode::Left | KeyCode::Char('h') => {
                motion::find_adjacent_cell(emulator, position, false)
            }
            KeyCode::Right | KeyCode::Char('l') => {
                motion::find_adjacent_cell(emulator, position, true)
            }
            KeyCode::Up | KeyCode::Char('k') => in_row(position.row.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => in_row(position.row + 1),
            KeyCode::Char(key @ ('w' | 'W')) => {
                get_word_boundary(key).find_next_start(emulator, position).unwrap_or(position)
            }
            KeyCode::Char(key @ ('e' | 'E')) => {
                get_word_boundary(key).find_next_end(emulator, position).unwrap_or(position)
            }
            KeyCode::Char(key @ ('b' | 'B')) => {
                get_word_boundary(key).find_previous_start(emulator, position).unwrap_or(position)
            }
            KeyCode::Char(key @ (';' | ',')) => {
                let orient_jump =
                    |jump: Jump| Jump { forward: jump.forward == (key == ';'), ..jump };
                self.last_jump
                    .and_then(|jump| orient_jump(jump).find_destination(emulator, position))
                    .unwrap_or(position)
            }
            KeyCode::Char(key @ ('{' | '}')) => {
                motion::find_paragraph_boundary(emulator, position, key == '}')
            }
            KeyCode::Home | KeyCode::Char('0') => Position { col: 0, ..position },
            KeyCode::Char('^') => motion::find_first_non_blank(emulator, position.row),
            KeyCode::End | KeyCode::Char('$') => motion::find_line_end(emulator, position.row),
            KeyCode::Char('g') => Position::default(),
            KeyCode::Char('G') => motion::find_line_end(emulator, emulator.get_last_row()),
            KeyCode::Char('H') => in_row(self.top_row),
            KeyCode::Char('M') => in_row(self.top_row.midpoint(self.get_bottom_row())),
            KeyCode::Char('L') => in_row(self.get_bottom_row()),
            KeyCode::Char('o') => {
                self.anchor.as_mut().map_or(position, |end| std::mem::replace(end, position))
            }
            _ => position,
        };
        self.move_cursor(to, emulator);
    }

    /// Scrolls the view and moves the cursor by `delta` rows.
    fn scroll_with_cursor(&mut self, delta: i64, emulator: &Emulator) {
        self.cursor.row = self.cursor.row.saturating_add_signed(delta);
        self.scroll(delta, emulator);
    }
}
