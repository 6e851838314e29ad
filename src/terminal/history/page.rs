//! A sequence of consecutive rows. The text is stored as logical lines, separately from its
//! attributes and wrap offsets, so a search reads it directly and a resize only changes those
//! offsets.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::CellAttributes;
use super::glyph::{self, Glyph, ZERO_WIDTH_JOINER};

/// The attributes before the first run.
static DEFAULT_ATTRIBUTES: CellAttributes = CellAttributes::DEFAULT;

/// The end offset of a row, with its wrap flag in the lowest bit.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct RowEnd(u32);

impl RowEnd {
    fn new(offset: usize, wrapped: bool) -> Self {
        Self((offset as u32) << 1 | u32::from(wrapped))
    }

    fn get_offset(self) -> usize {
        (self.0 >> 1) as usize
    }

    pub fn is_wrapped(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Attributes that apply from `start` to the next run. A run always starts a new cell.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AttributeRun {
    start: u32,
    attributes: CellAttributes,
}

/// Text after the last row's end is the open row, which is still being written.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Page {
    pub(super) text: String,
    pub(super) runs: Vec<AttributeRun>,
    pub(super) row_ends: Vec<RowEnd>,
}

impl Page {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the number of finished rows.
    pub fn count_rows(&self) -> usize {
        self.row_ends.len()
    }

    pub fn count_heap_bytes(&self) -> usize {
        let links = self.runs.iter().filter_map(|run| run.attributes.link.as_deref()).map(str::len);
        self.text.capacity()
            + self.runs.capacity() * size_of::<AttributeRun>()
            + self.row_ends.capacity() * size_of::<RowEnd>()
            + links.sum::<usize>()
    }

    pub fn shrink_to_fit(&mut self) {
        self.text.shrink_to_fit();
        self.runs.shrink_to_fit();
        self.row_ends.shrink_to_fit();
    }

    /// Appends cells to the open row. Every combining candidate within `text` combines.
    #[inline]
    pub fn push(&mut self, text: &str, attributes: &CellAttributes) {
        let needs_run_boundary =
            |first| glyph::is_combining_candidate(first, self.text.ends_with(ZERO_WIDTH_JOINER));
        if self.runs.last().map_or(&DEFAULT_ATTRIBUTES, |run| &run.attributes) != attributes
            || text.starts_with(|c: char| !c.is_ascii() && needs_run_boundary(c))
        {
            self.runs.push(AttributeRun {
                start: self.text.len() as u32,
                attributes: attributes.clone(),
            });
        }
        self.text.push_str(text);
    }

    pub fn push_blanks(&mut self, count: u16, attributes: &CellAttributes) {
        if count > 0 {
            self.push(" ", attributes);
            self.text.extend(std::iter::repeat_n(' ', usize::from(count - 1)));
        }
    }

    /// Appends `c` to the last cell.
    pub fn push_combining_char(&mut self, c: char) {
        self.text.push(c);
    }

    #[inline]
    pub fn end_row(&mut self, wrapped: bool) {
        if !wrapped {
            self.text.push('\n');
        }
        self.row_ends.push(RowEnd::new(self.text.len(), wrapped));
    }

    /// Clears the wrap flag of the last row.
    pub fn end_line(&mut self) {
        if self.row_ends.pop_if(|end| end.is_wrapped()).is_some() {
            self.end_row(false);
        }
    }

    pub fn is_wrapped(&self, row: usize) -> bool {
        self.row_ends.get(row).is_some_and(|end| end.is_wrapped())
    }

    /// Returns the byte range of `row`, without its newline.
    pub fn get_row_span(&self, row: usize) -> Range<usize> {
        let end_of =
            |row| self.row_ends.get(row).map_or(self.text.len(), |end: &RowEnd| end.get_offset());
        let newline = self.row_ends.get(row).is_some_and(|end| !end.is_wrapped());
        row.checked_sub(1).map_or(0, end_of)..end_of(row).saturating_sub(usize::from(newline))
    }

    pub fn get_row_text(&self, row: usize) -> &str {
        self.text.get(self.get_row_span(row)).unwrap_or_default()
    }

    /// Iterates over the cells in the byte range `span`, each with its offset.
    fn iter_span_glyphs(&self, span: Range<usize>) -> impl Iterator<Item = (usize, Glyph<'_>)> {
        let mut position = span.start;
        let mut next_run = self.runs.partition_point(|run| run.start as usize <= position);
        std::iter::from_fn(move || {
            let start_of = |run| {
                self.runs.get(run).map_or(usize::MAX, |entry: &AttributeRun| entry.start as usize)
            };
            while start_of(next_run) <= position {
                next_run += 1;
            }
            let rest = self.text.get(position..span.end.min(start_of(next_run)))?;
            let text =
                rest.get(..glyph::measure_first_glyph(rest)).filter(|text| !text.is_empty())?;
            let attributes = next_run
                .checked_sub(1)
                .map_or(&DEFAULT_ATTRIBUTES, |run| &self.runs[run].attributes);
            let offset = position;
            position += text.len();
            Some((offset, Glyph { text, width: glyph::measure_width(text), attributes }))
        })
    }

    /// Iterates over the cells of `row`, each with its column.
    pub fn iter_row_glyphs(&self, row: usize) -> impl Iterator<Item = (u16, Glyph<'_>)> {
        self.iter_span_glyphs(self.get_row_span(row)).scan(0, |next: &mut u16, (_, glyph)| {
            let col = *next;
            *next = col.checked_add(glyph.width)?;
            Some((col, glyph))
        })
    }

    /// Returns the offset of the first cell of `row` that starts at or after `col`, or of the row's
    /// end.
    pub fn find_offset(&self, row: usize, col: u16) -> usize {
        let before = self.iter_row_glyphs(row).take_while(|(start, _)| *start < col);
        self.get_row_span(row).start + before.map(|(_, glyph)| glyph.text.len()).sum::<usize>()
    }

    /// Returns the row and columns of the cell that contains `offset`, or of the next cell if it is
    /// past the row's text.
    pub fn locate_offset(&self, offset: usize) -> (usize, Range<u16>) {
        let row = self.row_ends.partition_point(|end| end.get_offset() <= offset);
        let mut end = self.get_row_span(row).start;
        let mut next = 0;
        for (col, glyph) in self.iter_row_glyphs(row) {
            end += glyph.text.len();
            next = col + glyph.width;
            if end > offset {
                return (row, col..next);
            }
        }
        (row, next..next.saturating_add(1))
    }

    /// Appends copies of the `rows` of `other`.
    pub fn append(&mut self, other: &Self, rows: Range<usize>) {
        for row in rows {
            other
                .iter_span_glyphs(other.get_row_span(row))
                .for_each(|(_, glyph)| self.push(glyph.text, glyph.attributes));
            self.end_row(other.is_wrapped(row));
        }
    }

    /// Removes and returns the rows starting at `row`.
    pub fn split_off(&mut self, row: usize) -> Self {
        let mut rest = Self::default();
        rest.append(self, row..self.count_rows());
        self.truncate(row);
        rest
    }

    /// Drops the rows starting at `row`, and the open row.
    pub fn truncate(&mut self, row: usize) {
        let retained_len = self.text.floor_char_boundary(self.get_row_span(row).start);
        self.text.truncate(retained_len);
        self.runs.truncate(self.runs.partition_point(|run| (run.start as usize) < retained_len));
        self.row_ends.truncate(row);
    }

    /// Re-wraps the lines at `cols`. Trailing blanks of a line overflow the width without adding
    /// rows, except those before the offset `cursor`.
    pub fn rewrap(&mut self, cols: u16, cursor: Option<usize>) {
        let mut ends = Vec::with_capacity(self.row_ends.len());
        let mut start = 0;
        for line in self.text.split_inclusive('\n') {
            let end = start + line.len();
            let text = line.strip_suffix('\n');
            let content_end = start + text.map_or(line, |text| text.trim_end_matches(' ')).len();
            let content_end = cursor
                .filter(|position| (content_end..end).contains(position))
                .unwrap_or(content_end);
            // No cell has more columns than bytes.
            if content_end - start > usize::from(cols) {
                let mut used = 0;
                for (offset, glyph) in self.iter_span_glyphs(start..content_end) {
                    if used > 0 && used + glyph.width > cols {
                        ends.push(RowEnd::new(offset, true));
                        used = 0;
                    }
                    used += glyph.width;
                }
            }
            ends.push(RowEnd::new(end, text.is_none()));
            start = end;
        }
        self.row_ends = ends;
    }
}
