//! Short task descriptions shared by several views.

use ratatui::text::{Line, Span};

use super::canvas::sanitize_span;
use super::tasks::StatusBadge;
use super::theme;
use crate::protocol::TaskView;
use crate::task::Usage;

/// Exceeds the width of any screen.
pub const MAX_LINE_CHARS: usize = 400;

/// Such as `● T-0002 running`.
pub fn format_task_heading(task: &TaskView, (glyph, style, label): StatusBadge) -> Line<'static> {
    Line::from(vec![
        Span::styled(format!("{glyph} "), style),
        Span::styled(format!("{} ", task.id), theme::STRONG),
        Span::styled(label, style),
    ])
}

pub fn format_subplan_count(task: &TaskView) -> Option<Span<'static>> {
    let count = task.progress.as_ref()?.subplans?;
    Some(format!("{}/{} plans", count.done, count.total).into())
}

/// Formats the review round and the result of the last check.
pub fn format_review_badges(task: &TaskView) -> Vec<Span<'static>> {
    let Some(progress) = &task.progress else { return Vec::new() };
    let round = progress.review_round;
    let badges = [
        (round > 0).then(|| format!("round {round}").into()),
        progress.last_check.as_ref().map(|check| match check.failed_command {
            None => Span::styled("✓ checks", theme::SUCCESS),
            Some(_) => Span::styled("✗ checks", theme::ERROR),
        }),
    ];
    badges.into_iter().flatten().collect()
}

pub fn join_with_dots(parts: impl IntoIterator<Item = Span<'static>>) -> Line<'static> {
    parts.into_iter().flat_map(|part| [Span::styled(" · ", theme::MUTED), part]).skip(1).collect()
}

/// Formats the diff stats, overlaps, pull request and usage of `task`, omitting absent values.
pub fn format_task_stats(task: &TaskView) -> Vec<Span<'static>> {
    let mut stats: Vec<Vec<Span>> = Vec::new();
    stats.extend(
        task.changes.filter(|changes| changes.files > 0).map(|c| theme::format_changes(c).into()),
    );
    if let [first, others @ ..] = &task.overlaps[..] {
        let more = if others.is_empty() { String::new() } else { format!(" +{}", others.len()) };
        stats.push(vec![Span::styled(format!("⇄ {}{more}", first.task), theme::WARNING)]);
    }
    if let Some(request) = &task.pull_request {
        let (ci, style) = match request.ci.as_deref() {
            Some("passed") => (" ✓", theme::SUCCESS),
            Some("failed") => (" ✗", theme::ERROR),
            Some(_) => (" …", theme::WARNING),
            None => ("", theme::ACCENT),
        };
        stats.push(vec![sanitize_span(&format!("PR {}{ci}", request.state), style)]);
    }
    stats.extend(format_usage(task.usage).map(|text| vec![Span::styled(text, theme::MUTED)]));
    stats.join(&Span::styled(" · ", theme::MUTED))
}

fn format_usage(usage: Usage) -> Option<String> {
    let tokens = match usage.input_tokens.saturating_add(usage.output_tokens) {
        0 => return None,
        count @ ..1000 => count.to_string(),
        count @ ..1_000_000 => format!("{}k", count / 1000),
        count => format!("{}.{}M", count / 1_000_000, count / 100_000 % 10),
    };
    Some(match usage.cost_usd {
        Some(cost) => format!("{tokens} tok ${cost:.2}"),
        None => format!("{tokens} tok"),
    })
}
