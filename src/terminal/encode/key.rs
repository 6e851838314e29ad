//! Encodes keys in each protocol that a program can enable: kitty, modifyOtherKeys and legacy.

use crate::terminal::input::key::{Origin, to_control_byte};
use crate::terminal::{InputModes, Key, KeyCode, KeyModifiers};

const DISAMBIGUATE: u8 = 1;
const ALTERNATE_KEYS: u8 = 4;
const ALL_KEYS: u8 = 8;
const WITH_TEXT: u8 = 16;

const SHIFT: KeyModifiers = KeyModifiers::SHIFT;
const ALT: KeyModifiers = KeyModifiers::ALT;
const CTRL: KeyModifiers = KeyModifiers::CTRL;

/// The result is empty for a key that the program's protocol cannot express.
pub fn encode_key(key: &Key, modes: &InputModes) -> Vec<u8> {
    let extended = if modes.kitty_flags & (DISAMBIGUATE | ALL_KEYS) != 0 {
        encode_kitty(key, modes.kitty_flags)
    } else {
        encode_modify_other_keys(key, modes.modify_other_keys)
    };
    if let Some(report) = extended.or_else(|| encode_application_key(key, modes)) {
        return report.into_bytes();
    }
    match key.origin {
        Origin::Legacy { bytes, len } => bytes[..len].to_vec(),
        _ => encode_legacy(key).unwrap_or_default().into_bytes(),
    }
}

/// Returns the character of `code`, if it has one, such as CR for Enter.
fn to_char(code: KeyCode) -> Option<char> {
    match code {
        KeyCode::Char(c) => Some(c),
        KeyCode::Enter => Some('\r'),
        KeyCode::Tab => Some('\t'),
        KeyCode::Esc => Some('\x1b'),
        KeyCode::Backspace => Some('\x7f'),
        _ => None,
    }
}

/// Returns the number and final character for a key that is always encoded as a sequence.
fn get_function_key_code(code: KeyCode) -> Option<(u8, char)> {
    Some(match code {
        KeyCode::Up => (1, 'A'),
        KeyCode::Down => (1, 'B'),
        KeyCode::Right => (1, 'C'),
        KeyCode::Left => (1, 'D'),
        KeyCode::KeypadBegin => (1, 'E'),
        KeyCode::End => (1, 'F'),
        KeyCode::Home => (1, 'H'),
        KeyCode::Insert => (2, '~'),
        KeyCode::Delete => (3, '~'),
        KeyCode::PageUp => (5, '~'),
        KeyCode::PageDown => (6, '~'),
        KeyCode::F(n @ 1..=4) => (1, char::from(b'O' + n)),
        KeyCode::F(n @ 5..=12) => ([15, 17, 18, 19, 20, 21, 23, 24][usize::from(n - 5)], '~'),
        _ => return None,
    })
}

fn format_function_key((number, final_char): (u8, char), modifiers: KeyModifiers) -> String {
    match (number, modifiers.bits()) {
        (1, 0) => format!("\x1b[{final_char}"),
        (_, 0) => format!("\x1b[{number}{final_char}"),
        (_, bits) => format!("\x1b[{number};{}{final_char}", bits + 1),
    }
}

/// Returns the modifiers of `key`, including a Shift that is implied by its character.
fn get_effective_modifiers(key: &Key) -> KeyModifiers {
    match (key.raw, key.origin) {
        ((KeyCode::Char(c), modifiers), _) if c.is_uppercase() => modifiers | SHIFT,
        ((_, modifiers), Origin::Kitty { shift: true, .. }) => modifiers | SHIFT,
        ((_, modifiers), _) => modifiers,
    }
}

fn encode_kitty(key: &Key, flags: u8) -> Option<String> {
    let (code, modifiers) = (key.raw.0, get_effective_modifiers(key));
    let stays_legacy = key.to_char().is_some()
        || modifiers.is_empty()
            && matches!(code, KeyCode::Enter | KeyCode::Tab | KeyCode::Backspace);
    if stays_legacy && flags & ALL_KEYS == 0 {
        return None;
    }
    let number = match (code, key.origin) {
        (_, Origin::Kitty { number, .. }) if !matches!(code, KeyCode::Char('A'..='Z')) => number,
        // `CSI R` would be a cursor report.
        (KeyCode::F(3), _) => return Some(format_function_key((13, '~'), modifiers)),
        (KeyCode::F(n @ 13..), _) => 57363 + u32::from(n),
        _ if let Some(function) = get_function_key_code(code) => {
            return Some(format_function_key(function, modifiers));
        }
        _ => to_char(code)?.to_lowercase().next()?.into(),
    };
    let mut report = format!("\x1b[{number}");
    if let KeyCode::Char(c) = code
        && flags & ALTERNATE_KEYS != 0
        && modifiers.contains(SHIFT)
        && u32::from(c) != number
    {
        report += &format!(":{}", u32::from(c));
    }
    let text = key.to_char().filter(|_| flags & WITH_TEXT != 0);
    if !modifiers.is_empty() || text.is_some() {
        report += &format!(";{}", modifiers.bits() + 1);
    }
    if let Some(text) = text {
        report += &format!(";{}", u32::from(text));
    }
    Some(report + "u")
}

/// xterm's modifyOtherKeys. Level 1 covers only keys that are ambiguous in the legacy encoding.
fn encode_modify_other_keys(key: &Key, level: u8) -> Option<String> {
    let (code, modifiers) = key.raw;
    let should_encode = match code {
        _ if level == 0 || modifiers.is_empty() || key.to_char().is_some() => false,
        KeyCode::Tab if modifiers == SHIFT => false,
        _ if level >= 2 => true,
        KeyCode::Char(c) => modifiers.contains(CTRL) && to_control_byte(c).is_none(),
        KeyCode::Enter | KeyCode::Tab => modifiers != ALT,
        _ => false,
    };
    let c = to_char(code).filter(|_| should_encode)?;
    Some(format!("\x1b[27;{};{}~", get_effective_modifiers(key).bits() + 1, u32::from(c)))
}

fn encode_application_key(key: &Key, modes: &InputModes) -> Option<String> {
    let keypad = matches!(key.origin, Origin::Kitty { keypad: true, num_lock: false, .. });
    let final_char = match key.raw {
        (_, modifiers) if !modifiers.is_empty() => return None,
        (KeyCode::Char(c @ '*'..='9'), _) if keypad && modes.application_keypad => {
            char::from(c as u8 + 64)
        }
        (code, _) => match get_function_key_code(code)? {
            (1, final_char @ 'A'..='H') if modes.application_cursor => final_char,
            _ => return None,
        },
    };
    Some(format!("\x1bO{final_char}"))
}

fn encode_legacy(key: &Key) -> Option<String> {
    let (code, modifiers) = key.raw;
    match (code, get_function_key_code(code)) {
        (KeyCode::F(1..=4), Some((_, final_char))) if modifiers.is_empty() => {
            return Some(format!("\x1bO{final_char}"));
        }
        (_, Some(function)) => return Some(format_function_key(function, modifiers)),
        // As in xterm's terminfo entry.
        (KeyCode::F(n @ 13..=24), _) => {
            return encode_legacy(&Key::new(KeyCode::F(n - 12), modifiers | SHIFT));
        }
        // An unbound Cmd+key must not type its letter.
        _ if !(SHIFT | ALT | CTRL).contains(modifiers) => return None,
        _ => {}
    }
    let alt = if modifiers.contains(ALT) { "\x1b" } else { "" };
    let c = match code {
        // This inserts a newline in the agents, zsh and fish, and never submits the line.
        KeyCode::Enter if modifiers.contains(SHIFT) => return Some("\x1b\r".to_owned()),
        KeyCode::Tab if modifiers.contains(SHIFT) => return Some(format!("{alt}\x1b[Z")),
        KeyCode::Backspace if modifiers.contains(CTRL) => '\x08',
        KeyCode::Char(c) if modifiers.contains(CTRL) => to_control_byte(c).map_or(c, char::from),
        _ => to_char(code)?,
    };
    Some(format!("{alt}{c}"))
}
