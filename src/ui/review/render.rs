//! Lays out and renders the review view, and records its areas for hit testing.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::rows::RowSource;
use super::{DiffScope, Focus, ReviewView, highlight};
use crate::git::FileDiff;
use crate::protocol::Changes;
use crate::text::{format_count, to_single_line};
use crate::ui::canvas::{Canvas, Hint, build_key_hints, count_hint_rows};
use crate::ui::theme;

/// Below this width the file list is shown only while focused, and replaces the diff.
const SIDE_BY_SIDE_MIN_WIDTH: u16 = 100;

#[derive(Default)]
pub struct Areas {
    pub lines: Rect,
    pub files: Rect,
    pub first_file: usize,
}

impl ReviewView {
    pub fn render(&mut self, canvas: &mut Canvas, area: Rect) {
        let hints = self.build_hints();
        let editor_rows = match self.focus {
            Focus::Lines | Focus::Files => u16::from(self.get_notice().is_some()),
            Focus::Search(_) => 3,
            Focus::Comment(..) | Focus::Reason(_) => 6,
        };
        let hint_rows = count_hint_rows(&hints, area.width).min(area.height / 4);
        let rows =
            [Constraint::Fill(1), Constraint::Length(editor_rows), Constraint::Length(hint_rows)];
        let [body, editor_area, footer] = Layout::vertical(rows).areas(area);
        canvas.draw_hints(footer, hints);

        let is_list_focused = matches!(self.focus, Focus::Files);
        let list_width =
            if body.width >= SIDE_BY_SIDE_MIN_WIDTH { (body.width / 4).clamp(30, 48) } else { 0 };
        let columns = [Constraint::Length(list_width), Constraint::Fill(1)];
        let [list, lines] = Layout::horizontal(columns).areas(body);
        self.render_diff(canvas, lines);
        self.render_file_list(canvas, if is_list_focused && list_width == 0 { body } else { list });

        let (title, editor) = match &mut self.focus {
            Focus::Lines | Focus::Files => {
                let notice = format!(" {}", self.get_notice().unwrap_or_default());
                canvas.draw_line(editor_area, Span::styled(notice, theme::WARNING));
                return;
            }
            Focus::Search(editor) => ("Search".to_owned(), editor),
            Focus::Comment(anchor, editor) => {
                let available_width = usize::from(editor_area.width).saturating_sub(15);
                (
                    format!(
                        "Comment on {}",
                        truncate_start(&anchor.format_label(), available_width)
                    ),
                    editor,
                )
            }
            Focus::Reason(editor) => ("Reason for sending back".to_owned(), editor),
        };
        let inner = canvas.draw_border(editor_area, title, true);
        editor.render(canvas, inner, true);
    }

    fn render_diff(&mut self, canvas: &mut Canvas, area: Rect) {
        let scope =
            if self.scope == DiffScope::SinceLastReview { "Since your review · " } else { "" };
        let title = format!("{scope}{}", self.title);
        let inner = canvas.draw_border(area, title, matches!(self.focus, Focus::Lines));
        if inner.width != self.rows.width() {
            self.update_layout(inner.width, self.get_selected_source());
        }
        self.areas.lines = inner;
        let height = usize::from(inner.height).max(1);
        self.scroll_offset =
            self.scroll_offset.clamp((self.cursor + 1).saturating_sub(height), self.cursor);
        self.scroll_offset = self.scroll_offset.min(self.rows.len().saturating_sub(height));
        if self.rows.is_empty() {
            let empty_message = match self.scope {
                DiffScope::AllChanges => " No changes.",
                DiffScope::SinceLastReview => " No changes since your last review.",
            };
            canvas.draw_line(inner, Span::styled(empty_message, theme::MUTED));
        }
        for (index, area) in (self.scroll_offset..self.rows.len()).zip(inner.rows()) {
            let mut line = self.build_row(index, area.width.saturating_sub(1));
            let is_selected = index == self.cursor;
            line.spans.insert(0, Span::styled(if is_selected { "▶" } else { " " }, theme::ACCENT));
            canvas.draw_line(area, line);
            if is_selected {
                canvas.buf.set_style(area, Style::new().bold().not_dim());
            }
        }
        // The file header may be scrolled out of view, so the border shows the path.
        if let Some(position) = self.get_selected_position() {
            let count = format!("{}/{}", position.file + 1, self.diff.files.len());
            let available_width = usize::from(inner.width).saturating_sub(count.len() + 3);
            let name = truncate_start(
                &highlight::format_path(&self.diff.files[position.file].path),
                available_width,
            );
            canvas.draw_caption(area, &format!("{count} {name}"), "");
        }
    }

    fn build_row(&mut self, index: usize, width: u16) -> Line<'static> {
        let row = &self.rows[index];
        let position = match row.source {
            RowSource::Diff(position) => position,
            RowSource::Comment(comment) => {
                let text = self.comments.as_slice()[comment].format_text();
                let text = text.get(row.byte_range.clone()).unwrap_or_default();
                return Span::styled(format!(" ┃ {text}"), theme::REVIEW).into();
            }
        };
        let file = &self.diff.files[position.file];
        let code = self.highlighter.highlight_line(
            &self.diff,
            position,
            &row.byte_range,
            self.rows.line_number_width(),
            self.query.as_ref(),
        );
        code.unwrap_or_else(|| match position.hunk {
            Some(hunk) => {
                Span::styled(to_single_line(&file.get_hunks()[hunk].header, 300), theme::ACCENT)
                    .into()
            }
            None => {
                build_file_row(file, &highlight::describe_file(file), width, ("━", theme::STRONG))
            }
        })
    }

    fn render_file_list(&mut self, canvas: &mut Canvas, area: Rect) {
        let files = &self.diff.files;
        let (added, removed) =
            files.iter().fold((0, 0), |sum, it| (sum.0 + it.added, sum.1 + it.removed));
        let mut title = Line::from(format!("{} ", format_count(files.len(), "file")));
        title.extend(theme::format_changes(Changes { added, removed, files: files.len() }));
        Clear.render(area, canvas.buf);
        let inner = canvas.draw_border(area, title, matches!(self.focus, Focus::Files));
        let (selected, height) = (
            self.get_selected_position().map_or(0, |position| position.file),
            usize::from(inner.height).max(1),
        );
        let first = self.areas.first_file.clamp((selected + 1).saturating_sub(height), selected);
        let first = first.min(files.len().saturating_sub(height));
        for ((index, file), area) in files.iter().enumerate().skip(first).zip(inner.rows()) {
            canvas.draw_line(
                area,
                build_file_row(
                    file,
                    &highlight::format_path(&file.path),
                    area.width,
                    (" ", theme::PLAIN),
                ),
            );
            if index == selected {
                canvas.highlight_selection(area);
            }
        }
        (self.areas.files, self.areas.first_file) = (inner, first);
    }

    fn build_hints(&self) -> Vec<Hint> {
        let send = format!("send {}", format_count(self.count_unsent_comments(), "comment"));
        let keys = match self.focus {
            Focus::Files => vec![("Enter", "open"), ("j/k", "move"), ("Esc", "back")],
            Focus::Search(_) => vec![("Enter", "find"), ("Esc", "cancel")],
            Focus::Comment(..) => vec![("Enter", "save"), ("Ctrl+J", "new line")],
            Focus::Reason(_) => {
                vec![("Enter", "send back"), ("Ctrl+J", "new line"), ("Esc", "later")]
            }
            Focus::Lines => {
                let on_comment = matches!(self.get_selected_source(), Some(RowSource::Comment(_)));
                let scope =
                    if self.scope == DiffScope::AllChanges { "since review" } else { "everything" };
                let keys = [
                    Some(("q", "close")),
                    Some(("c", if on_comment { "edit" } else { "comment" })),
                    on_comment.then_some(("x", "delete")),
                    self.last_deleted_comment.is_some().then_some(("u", "undelete")),
                    (self.count_unsent_comments() > 0).then_some(("s", send.as_str())),
                    Some(("A", "approve")),
                    Some(("L", "land")),
                    Some(("B", "send back")),
                    Some(("r", scope)),
                    Some(("f", "files")),
                    Some(("[/]", "file")),
                    Some(("{/}", "hunk")),
                    Some(("/", "search")),
                    self.query.is_some().then_some(("n/N", "match")),
                ];
                keys.into_iter().flatten().collect()
            }
        };
        build_key_hints(&keys)
    }
}

fn build_file_row(
    file: &FileDiff,
    name: &str,
    width: u16,
    (fill, style): (&str, Style),
) -> Line<'static> {
    let size = highlight::format_diff_stats(file);
    let taken = size.iter().map(Span::width).sum::<usize>() + 4;
    let available_width = usize::from(width).saturating_sub(taken);
    let name = truncate_start(name, available_width);
    let padding = format!(" {} ", fill.repeat(available_width.saturating_sub(name.width())));
    let start = [
        highlight::format_change_kind(file),
        Span::styled(name, style),
        Span::styled(padding, theme::MUTED),
    ];
    start.into_iter().chain(size).collect()
}

/// Truncates `text` to `width` at the start, because the end of a path is the most informative.
fn truncate_start(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 1;
    let fitting = text.grapheme_indices(true).rev().take_while(|(_, glyph)| {
        used += glyph.width();
        used <= width
    });
    format!("…{}", &text[fitting.last().map_or(text.len(), |(at, _)| at)..])
}
