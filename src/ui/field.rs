//! A single-line or multiline text field.

use ratatui::layout::{Position, Rect};
use ratatui::widgets::Widget;
use ratatui_textarea::{self as textarea, CursorMove, TextArea, WrapMode};

use super::canvas::{Canvas, to_cell_count};
use super::input::decode_paste;
use super::theme;
use crate::terminal::{Input, Key, KeyCode, KeyModifiers};
use crate::text::{to_printable, to_single_line};

/// The maximum number of characters that one paste adds to a single-line field.
const MAX_SINGLE_LINE_PASTE_CHARS: usize = 1000;

pub struct TextField {
    editor: Box<TextArea<'static>>,
    area: Rect,
}

impl TextField {
    pub fn new_single_line(placeholder: &str) -> Self {
        let mut editor = Box::<TextArea>::default();
        editor.set_cursor_style(theme::PLAIN);
        editor.set_cursor_line_style(theme::PLAIN);
        editor.set_selection_style(theme::SELECTED);
        editor.set_placeholder_text(placeholder);
        editor.set_placeholder_style(theme::MUTED);
        Self { editor, area: Rect::ZERO }
    }

    pub fn new_multiline(placeholder: &str) -> Self {
        let mut field = Self::new_single_line(placeholder);
        field.editor.set_wrap_mode(WrapMode::WordOrGlyph);
        field
    }

    pub fn is_multiline(&self) -> bool {
        self.editor.wrap_mode() != WrapMode::None
    }

    pub fn get_text(&self) -> String {
        self.editor.lines().join("\n")
    }

    pub fn is_blank(&self) -> bool {
        self.editor.lines().iter().all(|line| line.trim().is_empty())
    }

    pub fn insert_text(&mut self, text: &str) {
        if self.is_multiline() {
            self.editor.insert_str(to_printable(text));
        } else {
            self.editor.insert_str(to_single_line(text, MAX_SINGLE_LINE_PASTE_CHARS));
        }
    }

    pub fn move_cursor_to_first_line(&mut self) {
        self.editor.move_cursor(CursorMove::Jump(0, u16::MAX));
    }

    pub fn handle_input(&mut self, input: &Input) {
        match input {
            Input::Key(key) => self.handle_key(*key),
            Input::Paste(bytes) => self.insert_text(&decode_paste(bytes)),
            _ => {}
        }
    }

    pub fn handle_click(&mut self, position: Position) {
        if self.area.contains(position) {
            let (top, left) = self.editor.scroll_offset();
            let row = usize::from(top) + usize::from(position.y - self.area.y);
            let col = usize::from(left) + usize::from(position.x - self.area.x);
            let data_position = self.editor.screen_to_data(row, col);
            self.editor.move_cursor(CursorMove::Jump(
                to_cell_count(data_position.0),
                to_cell_count(data_position.1),
            ));
        }
    }

    pub fn render(&mut self, canvas: &mut Canvas, area: Rect, focused: bool) {
        if area.width < 3 || area.height == 0 {
            return;
        }
        // The last column is reserved for the cursor at the end of a full row.
        self.area = Rect { width: area.width - 1, ..area };
        if self.editor.is_empty() {
            let placeholder = self.editor.placeholder_text().to_owned();
            canvas.draw_line(area, ratatui::text::Span::styled(placeholder, theme::MUTED));
        } else {
            self.editor.render(self.area, canvas.buf);
        }
        if focused {
            let (cursor, (top, left)) = (self.editor.screen_cursor(), self.editor.scroll_offset());
            let col = to_cell_count(cursor.col).saturating_sub(left);
            canvas.show_cursor(area, col, to_cell_count(cursor.row).saturating_sub(top), 0);
        }
    }

    fn handle_key(&mut self, key: Key) {
        use textarea::Key as To;
        let (code, modifiers) = key.to_parts();
        let ctrl = modifiers.contains(KeyModifiers::CTRL);
        let key = match code {
            KeyCode::Enter | KeyCode::Char('j') if code == KeyCode::Enter || ctrl => {
                if self.is_multiline() {
                    self.editor.insert_newline();
                }
                return;
            }
            // Use the shell's binding; the text area binds Ctrl+U to undo.
            KeyCode::Char('u') if ctrl => {
                self.editor.delete_line_by_head();
                return;
            }
            KeyCode::Char('z') if ctrl => {
                self.editor.undo();
                return;
            }
            KeyCode::Char(c) => {
                To::Char(to_printable(&c.to_string()).chars().next().unwrap_or(' '))
            }
            KeyCode::Backspace => To::Backspace,
            KeyCode::Delete => To::Delete,
            KeyCode::Left => To::Left,
            KeyCode::Right => To::Right,
            KeyCode::Up => To::Up,
            KeyCode::Down => To::Down,
            KeyCode::Home => To::Home,
            KeyCode::End => To::End,
            KeyCode::PageUp => To::PageUp,
            KeyCode::PageDown => To::PageDown,
            _ => return,
        };
        let alt = modifiers.contains(KeyModifiers::ALT);
        let shift = modifiers.contains(KeyModifiers::SHIFT);
        self.editor.input(textarea::Input { key, ctrl, alt, shift });
    }
}
