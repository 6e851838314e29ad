//! The history and the screen as one sequence of rows, for scrolling, copying and searching.

use std::borrow::Cow;
use std::ops::Range;

use super::Emulator;
use crate::query::Query;
use crate::terminal::history::{Page, PageRef};

/// A cell of the history or the screen. It refers to the same text while output arrives and old
/// lines are dropped; only a resize renumbers the rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub row: u64,
    pub col: u16,
}

/// The first and the last cell of a search match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Match {
    pub start: Position,
    pub end: Position,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SearchDirection {
    Forward,
    Backward,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RowText {
    /// The column and text of each cell. Trailing blanks of a line are omitted.
    pub cells: Vec<(u16, String)>,
    /// Whether the line continues in the next row.
    pub wrapped: bool,
}

impl Emulator {
    /// Returns the number of the oldest retained row.
    pub fn get_first_row(&self) -> u64 {
        self.interpreter.screen.history().find_start_row(self.get_screen_top())
    }

    /// Returns the number of the screen's top row.
    pub fn get_screen_top(&self) -> u64 {
        self.interpreter.screen.get_top_row()
    }

    /// Returns the number of the screen's bottom row.
    pub fn get_last_row(&self) -> u64 {
        self.get_screen_top() + u64::from(self.get_size().rows) - 1
    }

    /// Returns the cursor's position, even if it is hidden.
    pub fn get_cursor_position(&self) -> Position {
        let cursor = self.interpreter.screen.cursor();
        let col = cursor.col.min(self.get_size().cols - 1);
        Position { row: self.get_screen_top() + u64::from(cursor.row), col }
    }

    /// Returns the text of `row`, which is empty if the row does not exist.
    pub fn get_row_text(&self, row: u64) -> RowText {
        let mut found = RowText::default();
        self.for_each_row(row..row.saturating_add(1), |_, page, index| {
            found.wrapped = page.is_wrapped(index);
            found.cells = page
                .iter_row_glyphs(index)
                .map(|(col, glyph)| (col, glyph.text.to_owned()))
                .collect();
            while found.cells.pop_if(|(_, text)| !found.wrapped && text == " ").is_some() {}
        });
        found
    }

    /// Returns the text from `first` to `second`, inclusive and in either order. Wrapped rows are
    /// joined, and trailing blanks are trimmed from each line.
    pub fn get_text_between(&self, first: Position, second: Position) -> String {
        let (from, to) = (first.min(second), first.max(second));
        let mut text = String::new();
        self.for_each_row(from.row..to.row.saturating_add(1), |row, page, index| {
            let mut span = page.get_row_span(index);
            if row == from.row {
                let before = page
                    .iter_row_glyphs(index)
                    .take_while(|(col, glyph)| col + glyph.width <= from.col);
                span.start += before.map(|(_, glyph)| glyph.text.len()).sum::<usize>();
            }
            if row == to.row {
                span.end = page.find_offset(index, to.col.saturating_add(1));
            }
            text.push_str(page.text().get(span).unwrap_or_default());
            if !page.is_wrapped(index) || row == to.row {
                text.truncate(text.trim_end_matches(' ').len());
                text.extend((row < to.row).then_some('\n'));
            }
        });
        text
    }

    /// Returns the rows of the screen, without trailing blanks or trailing blank rows.
    pub fn get_screen_text(&self) -> String {
        let mut text = String::new();
        self.for_each_row(self.get_screen_top()..u64::MAX, |_, page, index| {
            text.extend([page.get_row_text(index).trim_end_matches(' '), "\n"]);
        });
        trim_trailing_newlines(text)
    }

    /// Returns the history and the screen as logical lines, trimmed like [`Self::get_screen_text`].
    pub fn get_history_text(&self) -> String {
        let end = Position { row: self.get_last_row(), col: u16::MAX };
        trim_trailing_newlines(self.get_text_between(Position::default(), end))
    }

    /// Returns the nearest match that starts after or before `from`, according to `direction`. The
    /// search wraps around.
    pub fn find_nearest_match(
        &self,
        query: &Query,
        from: Position,
        direction: SearchDirection,
    ) -> Option<Match> {
        let forward = direction == SearchDirection::Forward;
        let last = self.interpreter.screen.build_last_page();
        let page_refs = self.interpreter.screen.history().list_pages(&last);
        let first = Position { row: self.get_first_row(), col: 0 };
        let end = Position { row: u64::MAX, col: 0 };
        let split = Position { col: from.col.saturating_add(forward.into()), ..from }.max(first);
        let nearest = |range: Range<Position>| {
            let mut page_refs = page_refs.iter();
            let find_match = |page_ref: &PageRef<'_>| {
                let (page, found) = find_in_page(query, page_ref, &range)?;
                Some(locate_match(
                    page_ref,
                    &page,
                    if forward { found.first() } else { found.last() }?,
                ))
            };
            if forward {
                page_refs.find_map(find_match)
            } else {
                page_refs.rev().find_map(find_match)
            }
        };
        let (near, far) =
            if forward { (split..end, first..split) } else { (first..split, split..end) };
        nearest(near).or_else(|| nearest(far))
    }

    /// Returns the matches that overlap `rows`, in order.
    pub fn find_matches(&self, query: &Query, rows: Range<u64>) -> Vec<Match> {
        // A match may start above `rows`, so the search starts one screen height earlier.
        let start =
            rows.start.saturating_sub(self.get_size().rows.into()).max(self.get_first_row());
        let range = Position { row: start, col: 0 }..Position { row: rows.end, col: 0 };
        let last = self.interpreter.screen.build_last_page();
        let mut found = Vec::new();
        for page_ref in self.interpreter.screen.history().list_pages(&last) {
            if let Some((page, spans)) = find_in_page(query, &page_ref, &range) {
                found.extend(spans.iter().map(|bytes| locate_match(&page_ref, &page, bytes)));
            }
        }
        found.retain(|found| found.end.row >= rows.start);
        found
    }

    /// Calls `visit` for each of `rows` that exists, with its number, page and index in the page.
    pub(super) fn for_each_row(&self, rows: Range<u64>, mut visit: impl FnMut(u64, &Page, usize)) {
        let start = if rows.start < self.get_screen_top() { self.get_first_row() } else { 0 };
        let last = self.interpreter.screen.build_last_page();
        for page_ref in self.interpreter.screen.history().list_pages(&last) {
            let page_rows = page_ref.get_row_range();
            let overlap = rows.start.max(start).max(page_rows.start)..rows.end.min(page_rows.end);
            if !overlap.is_empty() {
                let page = page_ref.load_page();
                overlap.for_each(|row| visit(row, &page, (row - page_rows.start) as usize));
            }
        }
    }
}

fn trim_trailing_newlines(mut text: String) -> String {
    text.truncate(text.trim_end_matches('\n').len());
    text
}

/// Returns the page and the byte ranges of the matches that start in `range`. Most pages have no
/// match, and only their text is decompressed.
fn find_in_page<'l>(
    query: &Query,
    page_ref: &PageRef<'l>,
    range: &Range<Position>,
) -> Option<(Cow<'l, Page>, Vec<Range<usize>>)> {
    let rows = page_ref.get_row_range();
    if range.end.row < rows.start || range.start.row >= rows.end {
        return None;
    }
    let mut found = query.find_matches(&page_ref.load_text());
    let page = found.first().map(|_| page_ref.load_page())?;
    let offset = |position: Position| match position.row.checked_sub(rows.start) {
        None => 0,
        Some(_) if position.row >= rows.end => usize::MAX,
        Some(row) => page.find_offset(row as usize, position.col),
    };
    let span = offset(range.start)..offset(range.end);
    found.retain(|bytes| span.contains(&bytes.start));
    Some((page, found))
}

fn locate_match(page_ref: &PageRef<'_>, page: &Page, bytes: &Range<usize>) -> Match {
    let to_position =
        |row: usize, col| Position { row: page_ref.get_row_range().start + row as u64, col };
    let (first, last) = (page.locate_offset(bytes.start), page.locate_offset(bytes.end - 1));
    Match { start: to_position(first.0, first.1.start), end: to_position(last.0, last.1.end - 1) }
}
