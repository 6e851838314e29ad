//! Maps the Emacs keys of copy mode to the equivalent vi keys.

use crate::terminal::{Input, Key};

const EMACS_TO_VI_KEYS: &[(&str, &str)] = &[
    ("Ctrl+F", "l"),
    ("Ctrl+B", "h"),
    ("Ctrl+N", "j"),
    ("Ctrl+P", "k"),
    ("Ctrl+A", "Home"),
    ("Ctrl+E", "$"),
    ("Alt+m", "^"),
    ("Alt+f", "w"),
    ("Alt+b", "b"),
    ("Alt+{", "{"),
    ("Alt+}", "}"),
    ("Alt+<", "g"),
    ("Alt+>", "G"),
    ("Ctrl+V", "PageDown"),
    ("Alt+v", "PageUp"),
    ("Ctrl+S", "/"),
    ("Ctrl+R", "?"),
    ("Ctrl+Space", "v"),
    ("R", "Ctrl+V"),
    ("Alt+w", "y"),
    ("Ctrl+W", "y"),
    ("Ctrl+G", "Esc"),
];

pub fn translate_to_vi(input: &Input) -> Option<Input> {
    let Input::Key(key) = input else { return None };
    let (_, vi) =
        EMACS_TO_VI_KEYS.iter().find(|(emacs, _)| emacs.parse::<Key>().as_ref() == Ok(key))?;
    vi.parse().ok().map(Input::Key)
}

/// Returns the Emacs equivalent of `vi`, or `vi` itself if there is none.
pub fn get_emacs_key_name(vi: &'static str) -> &'static str {
    EMACS_TO_VI_KEYS.iter().find(|(_, other)| *other == vi).map_or(vi, |(emacs, _)| emacs)
}
