//! Temporary, non-modal notices: status messages, errors and the summary shown on reattach.

use std::time::Duration;

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::canvas::{
    Canvas, ClickTarget, build_wrapped_paragraph, count_wrapped_rows, format_error_lines,
    sanitize_span, take_rows, to_cell_count,
};
use super::{Tasks, theme};
use crate::error::Error;
use crate::task::{State, TaskId, Timestamp};

const STATUS_MESSAGE_DURATION: Duration = Duration::from_secs(4);
const ALERT_DURATION: Duration = Duration::from_secs(12);
const SUMMARY_DURATION: Duration = Duration::from_secs(60);
/// The minimum detached time for which a summary is shown.
const MIN_DETACHED_DURATION: Duration = Duration::from_secs(5 * 60);
const MAX_ALERTS: usize = 3;
const MAX_SUMMARY_ROWS: usize = 12;
const WIDTH: u16 = 64;

#[derive(Default)]
pub struct Notices {
    status_message: Expiring<String>,
    /// Oldest first.
    alerts: Vec<Expiring<Alert>>,
    summary: Expiring<Summary>,
}

/// A value whose timeout starts when it is first rendered.
struct Expiring<T>(Option<(T, Option<Timestamp>)>);

#[derive(PartialEq)]
struct Alert {
    title: Span<'static>,
    lines: Vec<Line<'static>>,
}

struct Summary {
    title: String,
    rows: Vec<(TaskId, Line<'static>)>,
}

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Expiring<T> {
    fn new(content: T) -> Self {
        Self(Some((content, None)))
    }

    fn get_unexpired(&mut self, canvas: &mut Canvas, duration: Duration) -> Option<&T> {
        self.0.take_if(|(_, deadline)| deadline.is_some_and(|deadline| deadline <= canvas.now));
        let (content, deadline) = self.0.as_mut()?;
        canvas.schedule_redraw(*deadline.get_or_insert(canvas.now + duration));
        Some(content)
    }
}

impl Notices {
    pub fn show_message(&mut self, message: impl Into<String>) {
        self.status_message = Expiring::new(message.into());
    }

    pub fn show_error(&mut self, error: Error) {
        let lines = format_error_lines(&error, theme::ERROR);
        self.push_alert(Alert { title: Span::styled("✗ Error", theme::ERROR), lines });
    }

    /// Reports a landing failure that the agent of `task` will fix, with no action from the user.
    pub fn show_landing_failure(&mut self, task: TaskId, error: &Error) {
        let title = Span::styled(format!("↩ {task} was sent back to its agent"), theme::WARNING);
        self.push_alert(Alert { title, lines: format_error_lines(error, theme::PLAIN) });
    }

    fn push_alert(&mut self, alert: Alert) {
        self.alerts.retain(|other| other.0.as_ref().is_some_and(|(other, _)| *other != alert));
        self.alerts.push(Expiring::new(alert));
        self.alerts.drain(..self.alerts.len().saturating_sub(MAX_ALERTS));
    }

    /// Lists the tasks that need the user or finished after `last_attached_at`, if that was at
    /// least `MIN_DETACHED_DURATION` ago.
    pub fn show_reattach_summary(
        &mut self,
        tasks: &Tasks,
        last_attached_at: Timestamp,
        now: Timestamp,
    ) {
        let waiting = tasks.get_live_tasks().iter().filter(|task| task.needs_you);
        let finished = tasks.sorted()[tasks.get_live_tasks().len()..].iter();
        let finished = finished.take_while(|task| task.state_changed_at > last_attached_at);
        let mut changed = Vec::from_iter(waiting.chain(finished));
        changed.retain(|task| task.state != State::Cancelled);
        if changed.is_empty() || now.duration_since(last_attached_at) < MIN_DETACHED_DURATION {
            return;
        }
        let count = |state| changed.iter().filter(|task| task.state == state).count();
        let (done, failed) = (count(State::Done), count(State::Failed));
        let counts =
            [(done, "finished"), (failed, "failed"), (changed.len() - done - failed, "waiting")];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts = Vec::from_iter(counts.map(|(count, label)| format!("{count} {label}")));
        let rows = changed.iter().take(MAX_SUMMARY_ROWS).map(|task| {
            let (glyph, style) = theme::get_state_style(task.state);
            let state = Span::styled(format!("{glyph} {:<11}", task.state), style);
            (
                task.id,
                vec![
                    state,
                    format!(" {} ", task.id).into(),
                    sanitize_span(&task.title, theme::PLAIN),
                ]
                .into(),
            )
        });
        let title = format!("While you were away: {}", counts.join(", "));
        self.summary = Expiring::new(Summary { title, rows: rows.collect() });
    }

    /// Returns whether there was a summary.
    pub fn dismiss_summary(&mut self) -> bool {
        self.summary.0.take().is_some()
    }

    pub fn dismiss_all(&mut self) {
        *self = Self::default();
    }

    /// Returns the current message for the status line.
    pub fn format_status_message(&mut self, canvas: &mut Canvas) -> Option<Span<'static>> {
        self.status_message
            .get_unexpired(canvas, STATUS_MESSAGE_DURATION)
            .map(|message| sanitize_span(message, theme::ACCENT))
    }

    /// Notices are rendered at the top right, because programs keep their input line at the bottom.
    pub fn render(&mut self, canvas: &mut Canvas, area: Rect) {
        let width = WIDTH.min(area.width);
        let mut column = Rect { x: area.right() - width, width, ..area };
        for alert in self.alerts.iter_mut().rev() {
            let Some(alert) = alert.get_unexpired(canvas, ALERT_DURATION) else { continue };
            let text = build_wrapped_paragraph(alert.lines.clone());
            let popup_area =
                take_rows(&mut column, count_wrapped_rows(&text, width.saturating_sub(4)) + 2);
            let inner = canvas.draw_popup(popup_area, alert.title.clone(), ClickTarget::Notice);
            canvas.draw_scrollable_text(inner, text, &mut 0);
        }
        if let Some(summary) = self.summary.get_unexpired(canvas, SUMMARY_DURATION) {
            let popup_area = take_rows(&mut column, to_cell_count(summary.rows.len()) + 2);
            let mut inner =
                canvas.draw_popup(popup_area, summary.title.as_str(), ClickTarget::Notice);
            for (task, line) in &summary.rows {
                let row = take_rows(&mut inner, 1);
                canvas.draw_line(row, line.clone());
                canvas.add_target(row, ClickTarget::Task(*task));
            }
        }
    }
}
