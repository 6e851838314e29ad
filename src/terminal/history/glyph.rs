//! Determines which characters combine into one cell, and their width in columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::CellAttributes;

pub const ZERO_WIDTH_JOINER: char = '\u{200d}';

/// The contents of one cell.
#[derive(Debug, Clone, Copy)]
pub struct Glyph<'a> {
    pub text: &'a str,
    pub width: u16,
    pub attributes: &'a CellAttributes,
}

#[inline]
pub fn get_char_width(c: char) -> u16 {
    match c {
        // The most common characters skip the table lookup, which would dominate bulk output.
        ' '..='~' => 1,
        '\u{3041}'..='\u{3096}' | '\u{30a1}'..='\u{30ff}' => 2,
        '\u{4e00}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' => 2,
        _ => c.width().map_or(0, |width| width.min(2) as u16),
    }
}

/// Returns the width of `glyph` in columns. A later character may increase it, never decrease it.
pub fn measure_width(glyph: &str) -> u16 {
    let is_wide = |(offset, c): (usize, char)| match offset {
        0 => get_char_width(c) > 1,
        _ => glyph[..offset + c.len_utf8()].width() > 1,
    };
    1 + u16::from(glyph.len() > 1 && glyph.char_indices().any(is_wide))
}

/// Returns `true` if `c` might combine with the previous cell. This rules out most characters
/// without reading that cell.
pub fn is_combining_candidate(c: char, after_joiner: bool) -> bool {
    !c.is_ascii() && (get_char_width(c) == 0 || is_spacing_combiner(c, after_joiner))
}

/// Returns `true` if `c` might combine although its own width is not zero.
pub fn is_spacing_combiner(c: char, after_joiner: bool) -> bool {
    is_skin_tone(c) || is_regional_indicator(c) || (after_joiner && is_pictograph(c))
}

/// Returns `true` if `c`, which satisfies [`is_combining_candidate`], combines with `glyph`.
pub fn can_combine(glyph: &str, c: char) -> bool {
    let first = glyph.chars().next().unwrap_or(' ');
    if is_regional_indicator(c) {
        return is_regional_indicator(first) && glyph.len() == first.len_utf8();
    }
    get_char_width(c) == 0
        || (is_pictograph(first) && (is_skin_tone(c) || glyph.ends_with(ZERO_WIDTH_JOINER)))
}

fn is_skin_tone(c: char) -> bool {
    matches!(c, '\u{1f3fb}'..='\u{1f3ff}')
}

fn is_regional_indicator(c: char) -> bool {
    matches!(c, '\u{1f1e6}'..='\u{1f1ff}')
}

fn is_pictograph(c: char) -> bool {
    matches!(c, '\u{2190}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}')
}

/// Returns the byte length of the first cell of `text`, in which every combining candidate
/// combines.
pub fn measure_first_glyph(text: &str) -> usize {
    let mut chars = text.char_indices();
    let mut after_joiner = chars.next().is_some_and(|(_, c)| c == ZERO_WIDTH_JOINER);
    chars
        .find(|&(_, c)| {
            !is_combining_candidate(c, std::mem::replace(&mut after_joiner, c == ZERO_WIDTH_JOINER))
        })
        .map_or(text.len(), |(offset, _)| offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fast_path_widths_match_unicode_tables() {
        for c in '\0'..='\u{ffff}' {
            assert_eq!(usize::from(get_char_width(c)), c.width().unwrap_or(0).min(2), "{c:?}");
        }
    }
}
