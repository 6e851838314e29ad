//! The compact Phases pane, which lists each live task under its phase.

use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::columns::{Column, ColumnKind, build_columns};
use crate::protocol::TaskView;
use crate::task::TaskId;
use crate::ui::canvas::{Canvas, ClickTarget, take_columns, take_rows, to_cell_count};
use crate::ui::command::Command;
use crate::ui::theme;

/// The text that follows a task's glyph.
#[derive(Clone, Copy, PartialEq)]
enum LabelStyle {
    Id,
    Number,
    GlyphOnly,
}

impl LabelStyle {
    /// Returns the label and the width of the gap before the next task.
    fn format_label(self, task: TaskId) -> (String, usize) {
        match self {
            Self::Id => (format!(" {task}"), 1),
            Self::Number => (task.0.to_string(), 1),
            Self::GlyphOnly => (String::new(), 0),
        }
    }
}

/// Also draws the border. `tasks` is ordered as for [`Board`](super::Board); `current` is
/// highlighted.
pub fn render_strip(
    canvas: &mut Canvas,
    area: Rect,
    tasks: &[Arc<TaskView>],
    current: Option<TaskId>,
) {
    canvas.add_target(area, ClickTarget::Command(Command::Board));
    let mut inner = canvas.draw_border(area, "Phases", false);
    take_columns(&mut inner, 1);
    let mut columns = build_columns(tasks, "");
    columns.retain(|column| column.kind != ColumnKind::Finished);
    if columns.is_empty() {
        canvas.draw_line(inner, Span::styled("No active tasks.", theme::MUTED));
        return;
    }
    // To fit a smaller width: shorten ids to numbers, show only glyphs in the largest phases, omit
    // empty phases, and finally truncate the widest columns.
    let fits = |widths: &[usize]| widths.iter().sum::<usize>() <= inner.width.into();
    if !fits(&Vec::from_iter(
        columns.iter().map(|column| measure_column_width(column, LabelStyle::GlyphOnly)),
    )) {
        columns.retain(|column| !column.tasks.is_empty());
    }
    let widths_with_rules = Vec::from_iter(
        columns.iter().map(|column| measure_column_width(column, LabelStyle::Id) + 2),
    );
    let mut labels = vec![
        if fits(&widths_with_rules) { LabelStyle::Id } else { LabelStyle::Number };
        columns.len()
    ];
    let measure_widths = |labels: &[LabelStyle]| {
        Vec::from_iter(
            columns.iter().zip(labels).map(|(column, label)| measure_column_width(column, *label)),
        )
    };
    let mut indexes_by_task_count = Vec::from_iter(0..columns.len());
    indexes_by_task_count.sort_by_key(|index| columns[*index].tasks.len());
    while !fits(&measure_widths(&labels))
        && let Some(index) = indexes_by_task_count.pop()
    {
        labels[index] = LabelStyle::GlyphOnly;
    }
    let widths = measure_widths(&labels);
    let capped = |max_width| Vec::from_iter(widths.iter().map(|width| *width.min(&max_width)));
    let widths = (0..=inner.width.into()).rev().map(capped).find(|it| fits(it)).unwrap_or_default();
    let extra_width =
        (usize::from(inner.width) - widths.iter().sum::<usize>()) / columns.len().max(1);

    for (index, (column, width)) in columns.iter().zip(widths).enumerate() {
        let mut area = take_columns(&mut inner, to_cell_count(width + extra_width));
        let header = take_rows(&mut area, 1);
        let style = if column.tasks.is_empty() { theme::MUTED } else { theme::STRONG };
        let mut name = Line::from(Span::styled(column.kind.format_title(), style));
        let rule = usize::from(header.width).saturating_sub(name.width() + 2);
        if rule > 0 && index + 1 < columns.len() {
            name.push_span(Span::styled(format!(" {}", "─".repeat(rule)), theme::MUTED));
        }
        canvas.draw_line(Rect { width: header.width.saturating_sub(1), ..header }, name);
        render_tasks(canvas, area, column, labels[index], current);
    }
}

/// Includes the glyph and the trailing gap.
fn measure_task_width(task: &TaskView, label: LabelStyle) -> usize {
    let (text, gap) = label.format_label(task.id);
    1 + text.len() + gap
}

fn measure_column_width(column: &Column, label: LabelStyle) -> usize {
    let tasks: usize = column.tasks.iter().map(|task| measure_task_width(task, label)).sum();
    tasks.max(column.kind.format_title().width()) + 1
}

/// On overflow, tasks that need the user come first and the remainder is shown as a count.
fn render_tasks(
    canvas: &mut Canvas,
    mut area: Rect,
    column: &Column,
    label: LabelStyle,
    current: Option<TaskId>,
) {
    let mut tasks = Vec::from_iter(column.tasks.iter());
    let mut reserved_width = 0;
    if measure_column_width(column, label) > usize::from(area.width) + 1 {
        tasks.sort_by_key(|task| !task.needs_you);
        reserved_width = format!("+{} ", tasks.len()).len();
    }
    for (index, task) in tasks.iter().enumerate() {
        let width = measure_task_width(task, label);
        if width + reserved_width > area.width.into() {
            canvas.draw_line(area, format!("+{}", tasks.len() - index));
            return;
        }
        let (glyph, style) = theme::get_state_style(task.state);
        let task_area = take_columns(&mut area, to_cell_count(width));
        let mut line =
            Line::from(vec![Span::styled(glyph, style), label.format_label(task.id).0.into()]);
        if current == Some(task.id) {
            line = Line::styled(line.to_string(), theme::SELECTED);
        }
        canvas.draw_line(task_area, line);
        canvas.add_target(task_area, ClickTarget::Task(task.id));
    }
}
