//! A key press, which compares equal regardless of the protocol that reported it.

use std::hash::{Hash, Hasher};

use terminput::{KeyCode, KeyModifiers};

/// A pressed key. Shift is part of a character: `A` and `%` carry no modifier.
#[derive(Debug, Clone, Copy)]
pub struct Key {
    /// The key and modifiers as the terminal reported them, without normalization.
    pub(in crate::terminal) raw: (KeyCode, KeyModifiers),
    pub(in crate::terminal) origin: Origin,
}

/// Protocol details of a key report, retained so that it can be re-encoded identically.
#[derive(Debug, Clone, Copy)]
pub(in crate::terminal) enum Origin {
    Unspecified,
    Legacy { bytes: [u8; 12], len: usize },
    Kitty { number: u32, shift: bool, num_lock: bool, keypad: bool },
}

impl Origin {
    pub(super) fn from_legacy_bytes(sent: &[u8]) -> Self {
        let mut bytes = [0; 12];
        let Some(start) = bytes.get_mut(..sent.len()) else { return Self::Unspecified };
        start.copy_from_slice(sent);
        Self::Legacy { bytes, len: sent.len() }
    }
}

impl Key {
    pub fn new(mut code: KeyCode, mut modifiers: KeyModifiers) -> Self {
        if let KeyCode::Char(c) = code
            && c != ' '
            && modifiers.contains(KeyModifiers::SHIFT)
        {
            let mut upper = c.to_uppercase();
            code = KeyCode::Char(upper.next().filter(|_| upper.len() == 0).unwrap_or(c));
            modifiers.remove(KeyModifiers::SHIFT);
        }
        Self { raw: (code, modifiers), origin: Origin::Unspecified }
    }

    pub fn get_code(&self) -> KeyCode {
        self.to_parts().0
    }

    pub fn get_modifiers(&self) -> KeyModifiers {
        self.to_parts().1
    }

    /// Returns the normalized code and modifiers. Keys that share a control byte in a legacy
    /// terminal, such as Ctrl+[ and Esc, are equal here, so that a binding works in every terminal.
    pub fn to_parts(&self) -> (KeyCode, KeyModifiers) {
        match self.raw {
            (KeyCode::Char(c), modifiers)
                if modifiers.contains(KeyModifiers::CTRL)
                    && !c.is_ascii_uppercase()
                    && let Some(byte) = to_control_byte(c) =>
            {
                let (code, ctrl) = Self::from_ascii(byte).raw;
                (code, (modifiers - KeyModifiers::CTRL) | ctrl)
            }
            exact => exact,
        }
    }

    /// Returns the character that this key types, or `None` for a shortcut.
    pub fn to_char(&self) -> Option<char> {
        match self.raw {
            (KeyCode::Char(c), modifiers) if (modifiers - KeyModifiers::SHIFT).is_empty() => {
                Some(c).filter(|c| !c.is_control())
            }
            _ => None,
        }
    }

    pub(super) fn from_ascii(byte: u8) -> Self {
        let ctrl = |c: u8| Self::new(KeyCode::Char(c.into()), KeyModifiers::CTRL);
        match byte {
            b'\r' => KeyCode::Enter.into(),
            b'\t' => KeyCode::Tab.into(),
            0x1b => KeyCode::Esc.into(),
            0x7f => KeyCode::Backspace.into(),
            0 => ctrl(b' '),
            1..0x20 => ctrl((byte + 0x40).to_ascii_lowercase()),
            _ => KeyCode::Char(byte.into()).into(),
        }
    }

    pub(super) fn with_modifiers(self, added: KeyModifiers) -> Self {
        Self::new(self.raw.0, self.raw.1 | added)
    }

    pub(super) fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }
}

/// Returns the byte that a legacy terminal sends for Ctrl and `c`.
pub(in crate::terminal) fn to_control_byte(c: char) -> Option<u8> {
    match c {
        ' ' | '2' => Some(0),
        '3'..='7' => Some(c as u8 - b'3' + 0x1b),
        '8' | '?' => Some(0x7f),
        '/' | '-' => Some(0x1f),
        '@'..='_' | 'a'..='z' => Some(c as u8 & 0x1f),
        _ => None,
    }
}

impl From<KeyCode> for Key {
    fn from(code: KeyCode) -> Self {
        Self::new(code, KeyModifiers::NONE)
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.to_parts() == other.to_parts()
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_parts().hash(state);
    }
}
