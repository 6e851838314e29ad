//! Encodes the user's input according to a program's input modes.

mod key;
#[cfg(test)]
mod tests;

pub use key::encode_key;

use super::input::{PASTE_END, PASTE_START};
use super::{
    InputModes, KeyCode, KeyModifiers, Mouse, MouseButton, MouseEncoding, MouseKind, MouseMode,
    ScrollDirection,
};

const LINES_PER_WHEEL_STEP: usize = 3;

/// `mouse` is relative to the pane's origin. The result is empty if `modes` does not report the
/// event.
pub fn encode_mouse(mouse: &Mouse, modes: &InputModes) -> Vec<u8> {
    let number = |button| match button {
        MouseButton::Left => Some(0),
        MouseButton::Middle => Some(1),
        MouseButton::Right => Some(2),
        MouseButton::Unknown => None,
    };
    let sgr = modes.mouse_encoding == MouseEncoding::Sgr;
    let button: Option<u32> = match (mouse.kind, modes.mouse) {
        (kind, MouseMode::Off) => return encode_wheel_as_arrows(kind, modes),
        (MouseKind::Down(button), _) => number(button),
        (MouseKind::Scroll(ScrollDirection::Up), _) => Some(64),
        (MouseKind::Scroll(ScrollDirection::Down), _) => Some(65),
        (MouseKind::Scroll(ScrollDirection::Left), _) => Some(66),
        (MouseKind::Scroll(ScrollDirection::Right), _) => Some(67),
        (_, MouseMode::Press) => None,
        (MouseKind::Up(button), _) if sgr => number(button),
        (MouseKind::Up(_), _) => Some(3),
        (MouseKind::Drag(button), MouseMode::Drag | MouseMode::Motion) => {
            number(button).map(|number| number + 32)
        }
        (MouseKind::Moved, MouseMode::Motion) => Some(35),
        _ => None,
    };
    let Some(mut button) = button else { return Vec::new() };
    if modes.mouse != MouseMode::Press {
        let modifiers =
            mouse.modifiers & (KeyModifiers::SHIFT | KeyModifiers::ALT | KeyModifiers::CTRL);
        button += u32::from(modifiers.bits()) << 2;
    }
    let (col, row) = (u32::from(mouse.column) + 1, u32::from(mouse.row) + 1);
    if sgr {
        let final_char = if matches!(mouse.kind, MouseKind::Up(_)) { 'm' } else { 'M' };
        return format!("\x1b[<{button};{col};{row}{final_char}").into_bytes();
    }
    // A coordinate that is too large to encode is clamped, so that no release is lost.
    let values = [button, col, row].map(|value| value + 32).into_iter();
    let mut report = b"\x1b[M".to_vec();
    if modes.mouse_encoding == MouseEncoding::Utf8 {
        let text: String = values.filter_map(|value| char::from_u32(value.min(0x7ff))).collect();
        report.extend(text.bytes());
    } else {
        report.extend(values.map(|value| u8::try_from(value).unwrap_or(u8::MAX)));
    }
    report
}

fn encode_wheel_as_arrows(kind: MouseKind, modes: &InputModes) -> Vec<u8> {
    let arrow = match kind {
        _ if !(modes.alternate_screen && modes.alternate_scroll) => return Vec::new(),
        MouseKind::Scroll(ScrollDirection::Up) => KeyCode::Up,
        MouseKind::Scroll(ScrollDirection::Down) => KeyCode::Down,
        _ => return Vec::new(),
    };
    encode_key(&arrow.into(), modes).repeat(LINES_PER_WHEEL_STEP)
}

/// Removes control characters other than tabs and line endings from `text`, so that it can neither
/// end the bracketed paste nor send a signal. Without bracketed paste, each line ending becomes CR.
pub fn encode_paste(text: &[u8], modes: &InputModes) -> Vec<u8> {
    let bracketed = modes.bracketed_paste;
    let mut out = Vec::with_capacity(text.len() + PASTE_START.len() + PASTE_END.len());
    if bracketed {
        out.extend_from_slice(PASTE_START);
    }
    let mut previous = 0;
    for &byte in text {
        match byte {
            b'\n' if !bracketed && previous == b'\r' => {}
            b'\n' if !bracketed => out.push(b'\r'),
            b'\t' | b'\n' | b'\r' => out.push(byte),
            0..0x20 | 0x7f => {}
            // The C1 controls in UTF-8, which include the single-character CSI.
            0x80..0xa0 if out.last() == Some(&0xc2) => drop(out.pop()),
            _ => out.push(byte),
        }
        previous = byte;
    }
    if bracketed {
        out.extend_from_slice(PASTE_END);
    }
    out
}

pub fn encode_focus(focused: bool, modes: &InputModes) -> Vec<u8> {
    match (modes.focus_events, focused) {
        (false, _) => Vec::new(),
        (true, true) => b"\x1b[I".to_vec(),
        (true, false) => b"\x1b[O".to_vec(),
    }
}
