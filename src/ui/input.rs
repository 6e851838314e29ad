//! Key, paste and click decoding shared by all views.

use ratatui::layout::Position;

use crate::terminal::{Input, KeyCode, KeyModifiers, MouseButton, MouseKind};
use crate::text::normalize_newlines;

/// The number of rows scrolled per wheel event.
pub const WHEEL_ROWS: i16 = 3;

/// Normalizes line endings, because terminals send pasted newlines as carriage returns.
pub fn decode_paste(bytes: &[u8]) -> String {
    normalize_newlines(&String::from_utf8_lossy(bytes))
}

/// Returns the key in `input` if it has no modifiers. Ctrl+C is mapped to Esc.
pub fn get_unmodified_key(input: &Input) -> Option<KeyCode> {
    match input {
        Input::Key(key) if key.get_modifiers().is_empty() => Some(key.get_code()),
        _ => is_ctrl(input, 'c').then_some(KeyCode::Esc),
    }
}

/// Returns the position of a left-button press.
pub fn get_click_position(input: &Input) -> Option<Position> {
    match input {
        Input::Mouse(mouse) if mouse.kind == MouseKind::Down(MouseButton::Left) => {
            Some(Position::new(mouse.column, mouse.row))
        }
        _ => None,
    }
}

pub fn is_ctrl(input: &Input, letter: char) -> bool {
    matches!(input, Input::Key(key) if key.to_parts() == (KeyCode::Char(letter), KeyModifiers::CTRL))
}

/// Returns the row delta for `code`, or `None` if it is not a movement key.
pub fn get_movement_delta(code: KeyCode, page: isize) -> Option<isize> {
    Some(match code {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp => -page,
        KeyCode::PageDown | KeyCode::Char(' ') => page,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        _ => return None,
    })
}

/// Updates `offset` and returns true if `code` is a scroll key. Rendering clamps the offset.
pub fn apply_scroll_key(offset: &mut u16, code: KeyCode, page: u16) -> bool {
    // Needs you binds `g` to another action.
    let delta =
        get_movement_delta(code, page.cast_signed().into()).filter(|_| code != KeyCode::Char('g'));
    let moved = delta.map(|delta| usize::from(*offset).saturating_add_signed(delta));
    moved.inspect(|moved| *offset = u16::try_from(*moved).unwrap_or(u16::MAX)).is_some()
}
