//! Wraps styled text into lines, and sanitizes it. All Markdown text passes through this module.

use std::mem;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::text::to_printable;

const TAB: &str = "    ";

struct Grapheme<'a> {
    text: &'a str,
    style: Style,
    width: usize,
}

/// Wraps `spans` at `width` columns, breaking after a space or a wide character where possible.
/// Returns at least one line.
pub fn wrap_spans(spans: &[Span], width: usize) -> Vec<Line<'static>> {
    let sanitized: Vec<_> = spans
        .iter()
        .map(|span| (to_printable(&span.content).replace('\t', TAB), span.style))
        .collect();
    let mut rows = Vec::new();
    let mut row: Vec<Grapheme> = Vec::new();
    let (mut used, mut last_break) = (0, 0);
    for (text, style) in &sanitized {
        for text in text.graphemes(true) {
            let grapheme = Grapheme { text, style: *style, width: text.width() };
            let overflows = |used: usize| used > 0 && used + grapheme.width > width;
            if text == "\n" || (text == " " && overflows(used)) {
                rows.push(build_line(&mem::take(&mut row)));
                (used, last_break) = (0, 0);
                continue;
            }
            if overflows(used) {
                let break_index =
                    if last_break == 0 || grapheme.width > 1 { row.len() } else { last_break };
                rows.push(build_line(&row[..break_index]));
                row.drain(..break_index);
                (used, last_break) = (row.iter().map(|it| it.width).sum(), 0);
            }
            let ends_word = text == " " && row.last().is_some_and(|last| last.text != " ");
            if ends_word || grapheme.width > 1 {
                last_break = row.len() + 1;
            }
            used += grapheme.width;
            row.push(grapheme);
        }
    }
    if !row.is_empty() || rows.is_empty() {
        rows.push(build_line(&row));
    }
    rows
}

fn build_line(row: &[Grapheme]) -> Line<'static> {
    let end = row.iter().rposition(|it| it.text != " ").map_or(0, |last| last + 1);
    let span = |run: &[Grapheme]| {
        Span::styled(run.iter().map(|it| it.text).collect::<String>(), run[0].style)
    };
    row[..end].chunk_by(|a, b| a.style == b.style).map(span).collect()
}

/// Wraps `text`, preserving its line breaks and indentation.
pub fn wrap_plain_text(text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    text.lines().flat_map(|line| wrap_spans(&[Span::styled(line, style)], width)).collect()
}
