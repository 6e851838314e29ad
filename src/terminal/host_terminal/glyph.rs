//! A cell's sanitized symbol, with its width and its link.

use ratatui::buffer::{Cell, CellDiffOption, CellWidth};
use unicode_width::UnicodeWidthChar;

pub const LINK_START: &str = "\x1b]8;;";
pub const TERMINATOR: &str = "\x1b\\";
pub const LINK_END: &str = "\x1b]8;;\x1b\\";

pub struct Glyph<'a> {
    pub text: &'a str,
    /// Empty if there is no link.
    pub link: &'a str,
    /// 1 or 2.
    pub width: usize,
    /// If terminals disagree on the width: the maximum number of columns that any of them may use.
    pub max_ambiguous_width: Option<usize>,
}

impl<'a> Glyph<'a> {
    pub const BLANK: Self = Self::new_narrow(" ");

    const fn new_narrow(text: &'a str) -> Self {
        Self { text, link: "", width: 1, max_ambiguous_width: None }
    }

    pub fn from_cell(cell: &'a Cell) -> Self {
        let symbol = cell.symbol();
        if let [b' '..=b'~'] = symbol.as_bytes() {
            return Self::new_narrow(symbol);
        }
        let (link, text) = split_link(symbol).unwrap_or(("", symbol));
        if text.contains(char::is_control) {
            return Self::new_narrow("\u{fffd}");
        }
        let unicode_width = usize::from(text.cell_width());
        let width = match cell.diff_option {
            // A lone combining mark would combine with the previous cell.
            _ if unicode_width == 0 => return Self::BLANK,
            CellDiffOption::ForcedWidth(width) => usize::from(width.get()),
            _ => unicode_width,
        }
        .min(2);
        let mut chars = text.chars();
        // Which emoji are wide depends on the Unicode version.
        let is_emoji =
            |c| width == 2 && matches!(c, '\u{2300}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}');
        let is_ambiguous =
            chars.next().is_some_and(is_emoji) || chars.next().is_some() || unicode_width != width;
        let get_max_width =
            || text.chars().filter_map(|c| c.width()).sum::<usize>().max(unicode_width).max(width);
        Self { text, link, width, max_ambiguous_width: is_ambiguous.then(get_max_width) }
    }
}

fn split_link(symbol: &str) -> Option<(&str, &str)> {
    let inner = symbol.strip_circumfix(LINK_START, LINK_END)?;
    let (url, text) = inner.split_once(TERMINATOR)?;
    Some((if url.contains(char::is_control) { "" } else { url }, text))
}
