//! Renders the detail view and records its areas for hit testing.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::page::{GUTTER_WIDTH, Page};
use super::{DetailTarget, DetailView};
use crate::protocol::TaskView;
use crate::text::to_single_line;
use crate::ui::canvas::{
    Canvas, Hint, build_key_hints, center_rect, pad_horizontally, take_columns, take_last_rows,
    take_rows, to_cell_count,
};
use crate::ui::task_format::{
    MAX_LINE_CHARS, format_review_badges, format_subplan_count, format_task_heading, join_with_dots,
};
use crate::ui::tasks::get_state_badge;
use crate::ui::{task_keys, theme};

/// The minimum width at which the page list is shown.
const PAGE_LIST_MIN_SCREEN_WIDTH: u16 = 100;
const LIST_WIDTH: u16 = 32;
/// Longer lines of prose are hard to read.
const MAX_PROSE_WIDTH: u16 = 110;

impl DetailView {
    pub fn render(&mut self, canvas: &mut Canvas, mut area: Rect, task: &TaskView) {
        self.targets.clear();
        self.open_gate_document(task);
        let footer_rows = task_keys::get_hint_row_count(area.width);
        let footer = take_last_rows(&mut area, footer_rows);
        for line in build_header(task) {
            canvas.draw_line(pad_horizontally(take_rows(&mut area, 1)), line);
        }
        let mut page = area;
        let list = take_columns(
            &mut page,
            if area.width < PAGE_LIST_MIN_SCREEN_WIDTH { 0 } else { LIST_WIDTH },
        );
        let names: Vec<_> =
            self.pages.iter().map(|page| format_page_label(page, list.width)).collect();
        self.render_list(
            canvas,
            list,
            ("Pages", &names, self.get_page_index()),
            DetailTarget::Page,
        );
        self.render_page(canvas, page);
        if let Some((stages, selected)) = &self.stage_picker {
            let names: Vec<_> =
                stages.iter().map(|it| to_single_line(it.as_str(), MAX_LINE_CHARS)).collect();
            let target_area = center_rect(area, LIST_WIDTH, to_cell_count(names.len()) + 2);
            self.targets.clear();
            self.render_list(
                canvas,
                target_area,
                ("Send back to", &names, *selected),
                DetailTarget::Stage,
            );
        }
        canvas.draw_hints(footer, self.build_hints(task));
    }

    fn build_hints(&self, task: &TaskView) -> Vec<Hint> {
        if self.stage_picker.is_some() {
            return build_key_hints(&[("Enter", "choose"), ("Esc", "cancel")]);
        }
        let mut keys = build_key_hints(&[("Tab", "next page")]);
        keys.extend(self.get_editable_path(task).map(|_| Hint::from_key("e", "edit")));
        keys.extend(task_keys::build_hints(task).filter(|_| self.detail.is_some()));
        keys.extend(build_key_hints(&[("Esc", "close"), ("↑↓", "scroll")]));
        keys
    }

    fn render_list(
        &mut self,
        canvas: &mut Canvas,
        area: Rect,
        (title, names, selected): (&str, &[String], usize),
        target: fn(usize) -> DetailTarget,
    ) {
        Clear.render(area, canvas.buf);
        let inner =
            canvas.draw_border(area, title, matches!(target(selected), DetailTarget::Stage(_)));
        let height = usize::from(inner.height);
        let top = selected.saturating_sub(height / 2).min(names.len().saturating_sub(height));
        for ((index, name), row) in names.iter().enumerate().skip(top).zip(inner.rows()) {
            canvas.draw_line(row, format!(" {name}"));
            if index == selected {
                canvas.highlight_selection(row);
            }
            self.targets.push((row, target(index)));
        }
    }

    fn render_page(&mut self, canvas: &mut Canvas, area: Rect) {
        let inner = pad_horizontally(canvas.draw_border(
            area,
            self.page.format_title(),
            self.stage_picker.is_none(),
        ));
        let width = if self.page.is_log() { inner.width } else { inner.width.min(MAX_PROSE_WIDTH) };
        self.height = inner.height.into();
        self.update_layout(width.into());
        let (top, last) = self.get_scroll_range();
        let Some(rows) = &self.rows else {
            canvas.draw_line(inner, Span::styled("Loading…", theme::MUTED));
            return;
        };
        let page = format!("page {} of {}", self.get_page_index() + 1, self.pages.len());
        let range = format!("lines {}–{} of {}", top + 1, top + self.height, rows.len());
        canvas.draw_caption(area, &page, if last > 0 { &range } else { "" });
        for (row, target_area) in rows[top..].iter().zip(inner.rows()) {
            canvas.draw_line(target_area, row.line.clone());
            if let Some(timestamp) = row.timestamp {
                let age = canvas.format_age(timestamp);
                canvas.draw_line(
                    target_area,
                    Span::styled(format!("{:>1$}", age.content, GUTTER_WIDTH - 1), age.style),
                );
            }
        }
    }
}

fn build_header(task: &TaskView) -> Vec<Line<'static>> {
    let mut title = format_task_heading(task, get_state_badge(task));
    title.push_span(Span::styled(
        format!("  {}", to_single_line(&task.title, MAX_LINE_CHARS)),
        theme::STRONG,
    ));

    let phase = task.progress.as_ref().map(|progress| progress.phase.as_str());
    let to_spans = |to_spans: &[Option<&str>]| -> Vec<Span<'static>> {
        let to_spans = to_spans.iter().flatten().filter(|text| !text.is_empty());
        to_spans.map(|text| to_single_line(text, MAX_LINE_CHARS).into()).collect()
    };
    let attributes = [
        Some(task.agent.as_str()),
        task.model.as_deref(),
        Some(&task.workflow),
        task.branch.as_deref(),
    ];
    let mut stats = join_with_dots(
        [
            to_spans(&[phase]),
            Vec::from_iter(format_subplan_count(task)),
            format_review_badges(task),
        ]
        .concat(),
    );
    if let Some(changes) = task.changes.filter(|changes| changes.files > 0) {
        stats.push_span(" ");
        stats.extend(theme::format_changes(changes));
    }
    stats.extend((stats.width() > 0).then(|| Span::styled(" · ", theme::MUTED)));
    stats.extend(join_with_dots(to_spans(&attributes)));

    let summary_style =
        if task.needs_you { theme::get_state_style(task.state).1 } else { theme::MUTED };
    vec![
        title,
        stats,
        Span::styled(to_single_line(&task.summary, MAX_LINE_CHARS), summary_style).into(),
    ]
}

/// Truncates a long path at the start, because its end distinguishes it. The directory's numeric
/// prefix is omitted, because the list order conveys it.
fn format_page_label(page: &Page, width: u16) -> String {
    let mut name = page.format_title();
    if let [b'0'..=b'9', b'0'..=b'9', b'_', ..] = name.as_bytes() {
        name.drain(..3);
    }
    let excess = name.chars().count().saturating_sub(usize::from(width).saturating_sub(3));
    match excess {
        0 => name,
        _ => "…".chars().chain(name.chars().skip(excess + 1)).collect(),
    }
}
