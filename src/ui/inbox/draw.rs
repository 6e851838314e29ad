//! Renders Needs you as a side pane and as a popup.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{
    ANSWER_DELAY, Inbox, get_answerable_kind, is_answerable_only_in_pane, list_row_actions,
};
use crate::task::AttentionKind;
use crate::ui::canvas::{
    Canvas, ClickTarget, Hint, build_wrapped_paragraph, count_wrapped_rows, sanitize_lines,
    sanitize_span, take_columns, take_last_rows, take_rows, to_cell_count,
};
use crate::ui::dialog::expand_horizontally;
use crate::ui::task_format::format_task_stats;
use crate::ui::tasks::{self, NeedRow};
use crate::ui::{Tasks, theme};

const TITLE: &str = "Needs you";
const POPUP_WIDTH: u16 = 84;
const REPLY_ROWS: u16 = 5;

/// Returns the side pane's height in a column of `available` rows.
pub fn compute_pane_height(tasks: &Tasks, available: u16) -> u16 {
    (to_cell_count(tasks.count_needs() * 2).max(1) + 2).min(available / 2)
}

pub fn render_pane(canvas: &mut Canvas, area: Rect, tasks: &Tasks) {
    let count = tasks.count_needs();
    let mut inner = canvas.draw_border(area, format_title(count), false);
    if count == 0 {
        canvas.draw_line(inner, Span::styled(" Nothing right now", theme::MUTED));
    }
    let visible_count = usize::from(inner.height.div_ceil(2));
    for row in tasks.iter_needs().take(visible_count) {
        let mut target_area = take_rows(&mut inner, 2);
        canvas.add_target(target_area, ClickTarget::Need(row.id));
        render_row_header(canvas, take_rows(&mut target_area, 1), row, false);
        take_columns(&mut target_area, 2);
        let (_, style, label) = theme::get_need_style(row.need.kind);
        // Omit the label for a question, and for text that already ends with it.
        let omits_label = row.need.kind == AttentionKind::Asking || row.need.text.ends_with(label);
        let label = if omits_label { String::new() } else { format!("{label}: ") };
        canvas.draw_line(
            target_area,
            vec![Span::styled(label, style), sanitize_span(&row.need.text, theme::PLAIN)],
        );
    }
    if count > visible_count && inner.bottom() < area.bottom() {
        canvas.draw_right_aligned(
            Rect { y: inner.bottom(), height: 1, ..inner },
            format!(" ↓ {} more ", count - visible_count),
        );
    }
}

fn format_title(count: usize) -> Line<'static> {
    match count {
        0 => TITLE.into(),
        _ => Span::styled(format!("{TITLE} ({count})"), theme::WARNING.bold()).into(),
    }
}

fn render_row_header(canvas: &mut Canvas, area: Rect, row: NeedRow, with_label: bool) {
    let (glyph, style, label) = theme::get_need_style(row.need.kind);
    let mut right_label = vec![canvas.format_age(row.need.since)];
    if with_label {
        right_label.insert(0, Span::styled(format!("{label} "), style));
    }
    let rest = canvas.draw_right_aligned(area, right_label);
    let id = format!(" {} ", row.task.id).into();
    canvas.draw_line(
        rest,
        vec![
            Span::styled(glyph, style),
            id,
            sanitize_span(&tasks::format_title(row.task), theme::STRONG),
        ],
    );
}

/// Builds the full text of `row`, followed by its options.
fn build_row_body(row: NeedRow) -> Vec<Line<'static>> {
    let mut lines = sanitize_lines(&row.need.text, theme::PLAIN);
    for (index, option) in row.need.options.iter().enumerate() {
        let number = Span::styled(format!("{} ", index + 1), theme::KEY);
        lines.push(vec![number, sanitize_span(option, theme::PLAIN)].into());
    }
    if row.need.kind == AttentionKind::Review {
        lines.extend(
            Some(Line::from(format_task_stats(row.task))).filter(|stats| stats.width() > 0),
        );
    }
    if is_answerable_only_in_pane(row) {
        lines.push(Line::styled("This can only be answered in its pane.", theme::MUTED));
    }
    lines
}

fn build_row_hints(row: NeedRow) -> Vec<Hint> {
    let options = if get_answerable_kind(row).is_some() { &row.need.options[..] } else { &[] };
    let digits = options.iter().zip(1..=9).map(|(option, digit)| {
        Hint::from_key(&digit.to_string(), &crate::text::to_single_line(option, 12))
    });
    let action_hints = list_row_actions(row)
        .into_iter()
        .map(|(key, label, _)| Hint::from_key(&key.to_string(), label));
    digits.chain(action_hints).chain([Hint::from_key("Enter", "go there")]).collect()
}

impl Inbox {
    pub fn render(&mut self, canvas: &mut Canvas, area: Rect, tasks: &Tasks) {
        let area = Rect { width: POPUP_WIDTH.min(area.width), ..area };
        let text_width = area.width.saturating_sub(6);
        let selected_row = self.selected.and_then(|id| tasks.get_need(id));
        self.record_displayed_row(selected_row, canvas);
        let text = build_wrapped_paragraph(match selected_row {
            Some(row) => build_row_body(row),
            None if self.selected.is_some() => {
                vec![Line::styled(
                    "That request is no longer pending. ↓ opens the next.",
                    theme::WARNING,
                )]
            }
            None => {
                vec![Line::styled("Nothing needs you. Keep typing, or press Esc.", theme::MUTED)]
            }
        });
        let keys = if self.reply.is_some() {
            self.build_hints()
        } else {
            selected_row.map_or_default(build_row_hints)
        };
        let key_rows = keys
            .iter()
            .map(Hint::measure_width)
            .sum::<u16>()
            .div_ceil(text_width.saturating_sub(10).max(1));
        let reply_rows = if self.reply.is_some() { REPLY_ROWS } else { 0 };
        let selected_height = count_wrapped_rows(&text, text_width) + key_rows + reply_rows + 1;

        // A long text shrinks the space for the other rows, down to a quarter of the height.
        let other_row_count = area.height.saturating_sub(selected_height + 3).max(area.height / 4);
        let before = tasks.iter_need_ids().take_while(|id| Some(*id) < self.selected).count();
        let others = tasks.iter_needs().filter(|row| Some(row.id) != self.selected);
        let after = tasks.count_needs() - before - usize::from(selected_row.is_some());
        let above =
            before.min(usize::from(other_row_count) - after.min(usize::from(other_row_count / 2)));
        let others = Vec::from_iter(others.skip(before - above).take(other_row_count.into()));

        let height =
            to_cell_count(others.len()) + selected_height + u16::from(selected_row.is_some()) + 2;
        let target_area = Rect { height: height.min(area.height), ..area };
        let mut inner =
            canvas.draw_popup(target_area, format_title(tasks.count_needs()), ClickTarget::Popup);
        let mut top = take_rows(&mut inner, to_cell_count(above));
        let mut bottom = take_last_rows(&mut inner, to_cell_count(others.len() - above));
        for (index, row) in others.into_iter().enumerate() {
            let line = take_rows(if index < above { &mut top } else { &mut bottom }, 1);
            render_row_header(canvas, line, row, true);
            canvas.add_target(line, ClickTarget::Need(row.id));
        }
        if let Some(row) = selected_row {
            let header = take_rows(&mut inner, 1);
            render_row_header(canvas, header, row, true);
            canvas.highlight_selection(header);
        }
        take_columns(&mut inner, 2);
        let footer = take_last_rows(&mut inner, key_rows);
        match self.pending_request {
            Some(_) => _ = canvas.draw_line(footer, Span::styled("Sending…", theme::WARNING)),
            None => canvas.draw_hints(expand_horizontally(footer), keys),
        }
        if let Some(reply) = &mut self.reply {
            let target_area = take_last_rows(&mut inner, reply_rows);
            let target_area = canvas.draw_border(target_area, "Reply", true);
            reply.render(canvas, target_area, true);
        }
        self.page_height = inner.height.saturating_sub(1).max(1);
        canvas.draw_scrollable_text(inner, text, &mut self.scroll_offset);
    }

    fn record_displayed_row(&mut self, row: Option<NeedRow>, canvas: &Canvas) {
        if self.selected.is_none() {
            self.empty_since.get_or_insert(canvas.now);
        }
        if let Some(NeedRow { need, .. }) = row
            && self.displayed.as_ref().is_none_or(|(displayed, _)| displayed != need)
        {
            let is_user_selected = self.displayed.is_none() && !self.auto_advanced;
            self.displayed = Some((
                need.clone(),
                if is_user_selected { canvas.now } else { canvas.now + ANSWER_DELAY },
            ));
        }
    }
}
