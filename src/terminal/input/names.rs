//! Key names: parsed from settings ("C-b", "ctrl+b") and displayed in help ("Ctrl+B").

use std::fmt;
use std::str::FromStr;

use terminput::{KeyCode, KeyModifiers};

use super::Key;
use crate::error::{Error, Result};
use crate::text;

/// In both tables the first name is the one shown.
const MODIFIERS: [(KeyModifiers, &[&str]); 4] = [
    (KeyModifiers::CTRL, &["Ctrl", "Control", "C"]),
    (KeyModifiers::ALT, &["Alt", "Meta", "Option", "M", "A"]),
    (KeyModifiers::SUPER, &["Super", "Cmd"]),
    (KeyModifiers::SHIFT, &["Shift", "S"]),
];

const KEYS: [(KeyCode, &[&str]); 15] = [
    (KeyCode::Char(' '), &["Space"]),
    (KeyCode::Enter, &["Enter", "Return"]),
    (KeyCode::Tab, &["Tab"]),
    (KeyCode::Esc, &["Esc", "Escape"]),
    (KeyCode::Backspace, &["Backspace", "BSpace"]),
    (KeyCode::Delete, &["Delete", "Del", "DC"]),
    (KeyCode::Insert, &["Insert", "IC"]),
    (KeyCode::Up, &["Up"]),
    (KeyCode::Down, &["Down"]),
    (KeyCode::Left, &["Left"]),
    (KeyCode::Right, &["Right"]),
    (KeyCode::Home, &["Home"]),
    (KeyCode::End, &["End"]),
    (KeyCode::PageUp, &["PageUp", "PgUp", "PPage"]),
    (KeyCode::PageDown, &["PageDown", "PgDn", "NPage"]),
];

fn find_by_name<T: Copy>(table: &[(T, &[&str])], name: &str) -> Option<T> {
    let is_named = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    table.iter().find(|(_, names)| is_named(names)).map(|(value, _)| *value)
}

fn parse_key_code(name: &str) -> Option<KeyCode> {
    let character = name.parse().ok().filter(|c: &char| !c.is_control());
    character.map(KeyCode::Char).or_else(|| find_by_name(&KEYS, name)).or_else(|| {
        let number = name.strip_prefix(['f', 'F'])?.parse().ok()?;
        (1..=35).contains(&number).then_some(KeyCode::F(number))
    })
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut rest = name.trim();
        let mut modifiers = KeyModifiers::NONE;
        while let Some((first, after)) = rest.split_once(['+', '-'])
            && let Some(modifier) = find_by_name(&MODIFIERS, first)
        {
            modifiers |= modifier;
            rest = after;
        }
        let code = parse_key_code(rest).ok_or_else(|| {
            Error::invalid_input(format!("\"{}\" is not a key.", text::to_single_line(name, 40)))
                .with_hint("Write a key like x, %, Ctrl+B, Alt+x, Shift+Tab, Up or F5.")
        })?;
        Ok(match code {
            // By convention, "Ctrl+B" does not include Shift.
            KeyCode::Char(c) if modifiers.contains(KeyModifiers::CTRL) => {
                Self::new(KeyCode::Char(c.to_ascii_lowercase()), modifiers)
            }
            _ => Self::new(code, modifiers),
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut code, mut modifiers) = self.raw;
        if let KeyCode::Char(c) = &mut code
            && modifiers.contains(KeyModifiers::CTRL)
        {
            if c.is_ascii_uppercase() {
                modifiers |= KeyModifiers::SHIFT;
            }
            c.make_ascii_uppercase();
        }
        let key = match (KEYS.iter().find(|(known, _)| *known == code), code) {
            (Some((_, names)), _) => names[0].to_owned(),
            (_, KeyCode::Char(c)) => c.to_string(),
            (_, KeyCode::F(number)) => format!("F{number}"),
            _ => format!("{code:?}"),
        };
        let active_modifiers =
            MODIFIERS.iter().filter(|(modifier, _)| modifiers.contains(*modifier));
        f.pad(
            &active_modifiers
                .map(|(_, names)| names[0])
                .chain([&*key])
                .collect::<Vec<_>>()
                .join("+"),
        )
    }
}
