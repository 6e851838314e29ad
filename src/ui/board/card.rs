//! Renders a task's card on the board.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::protocol::TaskView;
use crate::task::{State, Timestamp};
use crate::text::to_single_line;
use crate::ui::canvas::{Canvas, take_rows};
use crate::ui::task_format::{
    MAX_LINE_CHARS, format_review_badges, format_subplan_count, format_task_heading, join_with_dots,
};
use crate::ui::tasks::is_shell_without_agent;
use crate::ui::{Tasks, theme};

/// Returns when `task` entered its current column.
fn get_column_entry_time(task: &TaskView) -> Timestamp {
    let in_phase = matches!(task.state, State::Running | State::NeedsInput | State::Review);
    task.progress.as_ref().filter(|_| in_phase).map_or(task.state_changed_at, |it| it.phase_since)
}

pub(super) fn build_lines(task: &TaskView, tasks: &Tasks) -> Vec<Line<'static>> {
    let agent = Span::styled(to_single_line(task.agent.as_str(), MAX_LINE_CHARS), theme::MUTED);
    let agent = (!is_shell_without_agent(task)).then_some(agent);
    let failed_progress = task.progress.as_ref().filter(|_| task.state == State::Failed);
    let failed_phase_label = failed_progress.map(|it| to_single_line(&it.phase, MAX_LINE_CHARS));
    let summary_style =
        if task.needs_you { theme::get_state_style(task.state).1 } else { theme::MUTED };
    let mut lines = vec![
        format_task_heading(task, tasks.get_status_badge(task)),
        to_single_line(&tasks.get_display_name(task), MAX_LINE_CHARS).into(),
        join_with_dots(
            agent
                .into_iter()
                .chain(failed_phase_label.map(Span::raw).or(format_subplan_count(task))),
        ),
        join_with_dots(format_review_badges(task)),
        Span::styled(to_single_line(&tasks.get_summary(task), MAX_LINE_CHARS), summary_style)
            .into(),
    ];
    lines.retain(|line| line.width() > 0);
    lines
}

pub(super) fn render_card(canvas: &mut Canvas, mut area: Rect, task: &TaskView, tasks: &Tasks) {
    let age = canvas.format_age(get_column_entry_time(task));
    let heading_area = canvas.draw_right_aligned(take_rows(&mut area, 1), age);
    for (line, row) in
        build_lines(task, tasks).into_iter().zip([heading_area].into_iter().chain(area.rows()))
    {
        canvas.draw_line(row, line);
    }
}
