//! The pages of the detail view, each laid out as rows.

use ratatui::text::Line;

use super::timeline::format_event;
use crate::protocol::TaskDetail;
use crate::task::{RecordedEvent, Timestamp};
use crate::text::to_single_line;
use crate::ui::markdown::{render_markdown, wrap_plain_text, wrap_spans};
use crate::ui::theme;

/// The width of the timeline's age column.
pub(super) const GUTTER_WIDTH: usize = 5;
/// Limits layout time, because pages are laid out on the thread that echoes keys.
const MAX_DISPLAYED_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Page {
    Request,
    Timeline,
    Checks,
    /// The path relative to the session directory.
    Document(String),
}

pub(super) struct Row {
    /// The age is drawn over the gutter at render time, so that the layout is independent of time.
    pub timestamp: Option<Timestamp>,
    pub line: Line<'static>,
}

impl Page {
    pub fn list_pages(detail: &TaskDetail) -> Vec<Self> {
        let checks = detail.check_output.as_ref().map(|_| Self::Checks);
        let documents = detail.documents.keys().cloned().map(Self::Document);
        [Self::Request, Self::Timeline].into_iter().chain(checks).chain(documents).collect()
    }

    pub fn format_title(&self) -> String {
        match self {
            Self::Request => "Request".into(),
            Self::Timeline => "Timeline".into(),
            Self::Checks => "Check output".into(),
            Self::Document(path) => to_single_line(path, 200),
        }
    }

    /// Whether new content is appended at the end of the page.
    pub fn is_log(&self) -> bool {
        matches!(self, Self::Timeline | Self::Checks)
    }

    /// Returns `None` for the timeline.
    pub fn get_text<'a>(&self, detail: &'a TaskDetail) -> Option<&'a str> {
        match self {
            Self::Timeline => None,
            Self::Request => Some(&detail.request),
            Self::Checks => detail.check_output.as_deref(),
            Self::Document(path) => detail.documents.get(path).map(String::as_str),
        }
    }

    pub fn build_rows(&self, detail: &TaskDetail, width: usize) -> Vec<Row> {
        if *self == Self::Timeline && !detail.timeline.is_empty() {
            return detail.timeline.iter().flat_map(|it| build_event_rows(it, width)).collect();
        }
        let full_text = self.get_text(detail).unwrap_or_default().trim_start_matches('\u{feff}');
        let text = match self.is_log() {
            true => {
                &full_text[full_text
                    .ceil_char_boundary(full_text.len().saturating_sub(MAX_DISPLAYED_BYTES))..]
            }
            false => &full_text[..full_text.floor_char_boundary(MAX_DISPLAYED_BYTES)],
        };
        let mut lines = match self {
            Self::Document(path) if path.to_lowercase().ends_with(".md") => {
                render_markdown(text, width)
            }
            // Plain text, because line breaks in a request are rarely meant as Markdown.
            _ => wrap_plain_text(text, theme::PLAIN, width),
        };
        if text.len() < full_text.len() && !self.is_log() {
            let note = format!(
                "Only the first {} of {} KiB are shown. The full file is in the session directory.",
                MAX_DISPLAYED_BYTES >> 10,
                full_text.len().div_ceil(1 << 10)
            );
            let note = wrap_plain_text(&note, theme::WARNING, width);
            let blank_line = vec![Line::default()];
            lines = [note.clone(), blank_line.clone(), lines, blank_line, note].concat();
        }
        if lines.is_empty() {
            lines = wrap_plain_text("This page is empty.", theme::MUTED, width);
        }
        lines.into_iter().map(|line| Row { timestamp: None, line }).collect()
    }
}

fn build_event_rows(recorded: &RecordedEvent, width: usize) -> impl Iterator<Item = Row> {
    let lines = format_event(&recorded.event)
        .map(|spans| wrap_spans(&spans, width.saturating_sub(GUTTER_WIDTH)));
    lines.into_iter().flatten().enumerate().map(|(index, mut line)| {
        line.spans.insert(0, " ".repeat(GUTTER_WIDTH).into());
        Row { timestamp: (index == 0).then_some(recorded.timestamp), line }
    })
}
