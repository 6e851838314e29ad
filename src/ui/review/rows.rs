//! The screen rows of a diff and its comments, wrapped at one width.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::code::format_line_text;
use super::comments::Comment;
use crate::git::{Diff, Line};

/// Columns before a comment's text.
const COMMENT_MARGIN: usize = 4;

/// A file header, hunk header or line of a diff. Positions sort in display order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DiffPosition {
    pub file: usize,
    /// `None` for the file header.
    pub hunk: Option<usize>,
    /// `None` for the hunk header.
    pub line: Option<usize>,
}

impl DiffPosition {
    pub fn from_file(file: usize) -> Self {
        Self { file, hunk: None, line: None }
    }

    pub fn get_line(self, diff: &Diff) -> Option<&Line> {
        diff.files.get(self.file)?.get_hunks().get(self.hunk?)?.lines.get(self.line?)
    }

    /// Iterates over every position in the file at index `file`.
    pub fn iter_file_positions(diff: &Diff, file: usize) -> impl Iterator<Item = Self> {
        let hunks =
            diff.files[file].get_hunks().iter().enumerate().flat_map(move |(index, hunk)| {
                let lines = [None].into_iter().chain((0..hunk.lines.len()).map(Some));
                lines.map(move |line| Self { file, hunk: Some(index), line })
            });
        [Self::from_file(file)].into_iter().chain(hunks)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowSource {
    Diff(DiffPosition),
    Comment(usize),
}

pub struct Row {
    pub source: RowSource,
    /// The range of the line's or comment's text on this row.
    pub byte_range: Range<usize>,
}

#[derive(Default)]
pub struct Rows {
    rows: Vec<Row>,
    width: u16,
    line_number_width: usize,
}

impl Rows {
    pub fn new(diff: &Diff, comments: &[Comment], width: u16) -> Self {
        let numbers = diff.files.iter().flat_map(|file| file.iter_lines()).map(|line| line.number);
        let digits = numbers.max().unwrap_or(0).to_string().len();
        let mut layout = Self { rows: Vec::new(), width, line_number_width: digits };
        // The gutter: selection marker, line number, space, diff marker, space.
        let code_width = usize::from(width).saturating_sub(digits + 4);
        let mut order: Vec<_> = comments.iter().enumerate().collect();
        order.sort_by_key(|(_, comment)| comment.position);
        let mut order = order.into_iter().peekable();
        let spots =
            (0..diff.files.len()).flat_map(|file| DiffPosition::iter_file_positions(diff, file));
        // Comments whose lines are not in this diff come first.
        for position in [None].into_iter().chain(spots.map(Some)) {
            if let Some(position) = position {
                let text = position.get_line(diff).map_or_default(format_line_text);
                layout.push_wrapped_rows(RowSource::Diff(position), &text, 0, code_width);
            }
            while let Some((index, comment)) = order.next_if(|(_, it)| it.position == position) {
                let mut start = 0;
                for line in comment.format_text().split('\n') {
                    let width = usize::from(width).saturating_sub(COMMENT_MARGIN);
                    layout.push_wrapped_rows(RowSource::Comment(index), line, start, width);
                    start += line.len() + 1;
                }
            }
        }
        layout
    }

    /// Breaks after a space, unless that would leave the row half empty.
    fn push_wrapped_rows(&mut self, source: RowSource, text: &str, offset: usize, width: usize) {
        let width = width.max(8);
        let (mut start, mut used, mut last_break) = (0, 0, None);
        // The display width never exceeds the byte length.
        if text.len() > width {
            let mut step = |byte_index: usize, columns: usize| {
                if used + columns > width && byte_index > start {
                    let (end, taken) = last_break.take().unwrap_or((byte_index, used));
                    self.rows.push(Row { source, byte_range: offset + start..offset + end });
                    (start, used) = (end, used - taken);
                }
                used += columns;
                if text.as_bytes()[byte_index] == b' ' && used > width / 2 {
                    last_break = Some((byte_index + 1, used));
                }
            };
            if text.is_ascii() {
                (0..text.len()).for_each(|byte_index| step(byte_index, 1));
            } else {
                text.grapheme_indices(true)
                    .for_each(|(byte_index, glyph)| step(byte_index, glyph.width()));
            }
        }
        self.rows.push(Row { source, byte_range: offset + start..offset + text.len() });
    }

    pub fn width(&self) -> u16 {
        self.width
    }

    /// The width of the widest line number.
    pub fn line_number_width(&self) -> usize {
        self.line_number_width
    }

    pub fn find_row_index(&self, source: RowSource) -> Option<usize> {
        self.rows.iter().position(|row| row.source == source)
    }
}

impl std::ops::Deref for Rows {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.rows
    }
}
