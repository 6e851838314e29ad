//! Cells that vt100 cannot store: multi-character glyphs, links, strikethrough and a few more
//! effects.
//!
//! The attributes of such a cell are stored in a table, with its text if necessary. vt100 gets a
//! placeholder: a character of the same width, followed by combining marks that encode the table
//! index. It moves or erases that like any other cell. A program's own combining marks always go to
//! the table, so the two cannot be confused.

use std::collections::HashMap;

use crate::terminal::history::glyph::Glyph;
use crate::terminal::history::{CellAttributes, Effect};

const FIRST_MARK: u32 = 0x300;
const MARK_BITS: u32 = 6;
const MARK_COUNT: u32 = 4;

#[derive(Default)]
pub struct ExtendedCells {
    /// The text is empty if vt100 stores it.
    cells: Vec<(Box<str>, CellAttributes)>,
    indices: HashMap<(Box<str>, CellAttributes), usize>,
    /// The most recently used index, which the next cell usually shares.
    last_index: usize,
}

/// Returns `true` if a vt100 cell can store all of `attributes`.
pub fn is_native(attributes: &CellAttributes) -> bool {
    let has_effect = |effect| attributes.style.effects.contains(effect);
    let is_unsupported = has_effect(Effect::Strikethrough)
        || has_effect(Effect::Hidden)
        || has_effect(Effect::Blink);
    attributes.link.is_none()
        && !is_unsupported
        && !(has_effect(Effect::Bold) && has_effect(Effect::Dim))
}

impl ExtendedCells {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// Returns the placeholder that vt100 stores for `glyph`. It includes the glyph's text if
    /// `is_native_text`.
    pub fn encode_placeholder(&mut self, glyph: Glyph<'_>, is_native_text: bool) -> String {
        let filler = if glyph.width > 1 { "口" } else { "#" };
        let (base, text) = if is_native_text { (glyph.text, "") } else { (filler, glyph.text) };
        if self.cells.get(self.last_index).is_none_or(|(cached_text, attributes)| {
            **cached_text != *text || attributes != glyph.attributes
        }) {
            let entry = self.indices.entry((text.into(), glyph.attributes.clone()));
            self.last_index = *entry.or_insert_with_key(|cell| {
                self.cells.push(cell.clone());
                self.cells.len() - 1
            });
        }
        let digit = |index| (self.last_index as u32 >> (index * MARK_BITS)) % (1 << MARK_BITS);
        let mut placeholder = String::with_capacity(16);
        placeholder.push_str(base);
        placeholder.extend(
            (0..MARK_COUNT).rev().filter_map(|index| char::from_u32(FIRST_MARK + digit(index))),
        );
        placeholder
    }

    /// Returns the text and attributes that `contents` encodes, if it is a placeholder.
    pub fn resolve_placeholder<'a>(
        &'a self,
        contents: &'a str,
    ) -> Option<(&'a str, &'a CellAttributes)> {
        let (base, marks) = contents.split_at(contents.ceil_char_boundary(1));
        let digits = marks.chars().map(|mark| u32::from(mark) - FIRST_MARK);
        let index = digits.reduce(|index, digit| index << MARK_BITS | digit)?;
        let (text, attributes) = self.cells.get(index as usize)?;
        Some((if text.is_empty() { base } else { text }, attributes))
    }
}
