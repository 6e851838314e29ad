//! Tracks the user's keys to determine whether an agent's input line contains unsubmitted text.

use crate::terminal::{Input, KeyCode, KeyModifiers};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct InputLine {
    /// An upper bound on the number of characters in the line.
    length: usize,
    /// Enter after a backslash inserts a newline.
    ends_in_backslash: bool,
}

impl InputLine {
    pub fn with_length(length: usize) -> Self {
        Self { length, ends_in_backslash: false }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Returns `true` if `input` submits the line.
    pub fn apply_input(&mut self, input: &Input) -> bool {
        let key = match input {
            Input::Key(key) => key,
            Input::Paste(text) => {
                (self.length, self.ends_in_backslash) =
                    (self.length.saturating_add(text.len()), text.ends_with(b"\\"));
                return false;
            }
            _ => return false,
        };
        let was_escaped =
            std::mem::replace(&mut self.ends_in_backslash, key.to_char() == Some('\\'));
        let submits = key.to_parts() == (KeyCode::Enter, KeyModifiers::NONE) && !was_escaped;
        self.length = match key.to_parts() {
            _ if submits => 0,
            (KeyCode::Char('c' | 'u'), KeyModifiers::CTRL) => 0,
            (KeyCode::Backspace, _) => self.length.saturating_sub(1),
            // These keys insert text of unknown length, such as a history entry.
            (KeyCode::Up, _) | (KeyCode::Char('p' | 'r' | 'y' | 'v'), KeyModifiers::CTRL) => {
                usize::from(u16::MAX)
            }
            (KeyCode::Enter, _) => self.length.saturating_add(1),
            _ => self.length.saturating_add(key.to_char().is_some().into()),
        };
        submits
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::InputParser;

    #[test]
    fn line_is_empty_after_submit_or_clear() {
        let cases: [(&[u8], bool); 8] = [
            (b"fix", false),
            (b"fix\r", true),
            (b"ab\x7f\x7f", true),
            (b"fix\x15", true),
            (b"fix\\\r", false),
            (b"fix\x1b[13;2u", false),
            (b"\x1b[A", false),
            (b"\x1b[200~text\x1b[201~", false),
        ];
        for (keys, is_empty) in cases {
            let mut line = InputLine::default();
            for input in InputParser::default().feed(keys) {
                line.apply_input(&input);
            }
            assert_eq!(line.is_empty(), is_empty, "{}", keys.escape_ascii());
        }
    }
}
