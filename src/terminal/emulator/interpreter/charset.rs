//! The DEC line-drawing character set, which curses programs draw their boxes with.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// The replacements for the characters from `` ` `` to `~`.
const LINE_DRAWING: &str = "◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
pub struct Charsets {
    /// Whether G0 and G1 are the line-drawing set.
    is_line_drawing: [bool; 2],
    uses_g1: bool,
}

impl Charsets {
    pub fn designate(&mut self, g1: bool, name: u8) {
        self.is_line_drawing[usize::from(g1)] = name == b'0';
    }

    pub fn select_g1(&mut self, uses_g1: bool) {
        self.uses_g1 = uses_g1;
    }

    #[inline]
    pub fn translate(self, text: &str) -> Cow<'_, str> {
        if !self.is_line_drawing[usize::from(self.uses_g1)] {
            return Cow::Borrowed(text);
        }
        let to_line_drawing =
            |c: char| LINE_DRAWING.chars().nth((c as usize).checked_sub('`' as usize)?);
        text.chars().map(|c| to_line_drawing(c).unwrap_or(c)).collect()
    }
}
