//! Sanitizes and measures text for display.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Wrap};

use super::to_cell_count;
use crate::error::Error;
use crate::text::{to_printable, to_single_line};
use crate::ui::theme;

/// Converts untrusted `text` to a single-line span.
pub fn sanitize_span(text: &str, style: Style) -> Span<'static> {
    Span::styled(to_single_line(text, 300), style)
}

/// Converts untrusted `text` to lines.
pub fn sanitize_lines(text: &str, style: Style) -> Vec<Line<'static>> {
    to_printable(text).lines().map(|line| Line::styled(line.replace('\t', "    "), style)).collect()
}

pub fn format_error_lines(error: &Error, style: Style) -> Vec<Line<'static>> {
    let hint = sanitize_lines(error.hint.as_deref().unwrap_or_default(), theme::PLAIN);
    [sanitize_lines(&error.message, style), hint].concat()
}

pub fn build_wrapped_paragraph(lines: Vec<Line<'static>>) -> Paragraph<'static> {
    Paragraph::new(lines).wrap(Wrap { trim: false })
}

pub fn count_wrapped_rows(text: &Paragraph, width: u16) -> u16 {
    to_cell_count(text.line_count(width))
}
