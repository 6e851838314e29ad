//! Formats a task's events for the timeline. `natamux events` prints the full events.

use ratatui::style::Style;
use ratatui::text::Span;
use serde_json::Value;

use crate::task::{Event, EventKind};
use crate::text::to_single_line;
use crate::ui::theme::{ERROR, MUTED, PLAIN, STRONG, SUCCESS, WARNING};

const MAX_VALUE_CHARS: usize = 400;

/// These events duplicate information in adjacent events.
const HIDDEN_EVENT_KINDS: [EventKind; 5] = [
    EventKind::TaskState,
    EventKind::PhaseChanged,
    EventKind::AttemptStarted,
    EventKind::StageDone,
    EventKind::ChecksStarted,
];

/// `{key}` is replaced by that field of the event. A trailing colon before an empty field is
/// removed.
const EVENT_TEMPLATES: &[(EventKind, Style, &str)] = &[
    (EventKind::TaskCreated, STRONG, "Created for {agent}"),
    (EventKind::TaskRenamed, PLAIN, "Renamed: {title}"),
    (EventKind::TaskFailed, ERROR, "Failed: {reason}"),
    (EventKind::WorktreeCreated, MUTED, "Created branch {branch}"),
    (EventKind::TerminalClosed, MUTED, "Terminal {terminal} closed"),
    (EventKind::StageStarted, STRONG, "Started {stage}"),
    (EventKind::StageReopened, STRONG, "Reopened {stage}"),
    (EventKind::StageSkipped, WARNING, "You skipped {stage}"),
    (EventKind::StageRetriesExhausted, ERROR, "{reason}"),
    (EventKind::AttemptDone, PLAIN, "Finished {stage}: {summary}"),
    (EventKind::CallRejected, WARNING, "A queued call was rejected: {reason}"),
    (EventKind::ChecksPassed, SUCCESS, "The checks passed"),
    (EventKind::ChecksFailed, ERROR, "A check failed: {command}"),
    (EventKind::GateOpened, PLAIN, "Waiting for your approval"),
    (EventKind::ApprovalReceived, SUCCESS, "You approved {stage}"),
    (EventKind::ChangesRequested, WARNING, "Sent back to {to}: {reason}"),
    (EventKind::ResearchRequested, PLAIN, "Research requested: {topic}"),
    (EventKind::ResearchDone, PLAIN, "Research finished: {topic}"),
    (EventKind::ReviewPassed, SUCCESS, "Review {round} passed"),
    (EventKind::ReviewFailed, ERROR, "Review {round} failed. Findings: {findings}"),
    (EventKind::WorkflowFinished, SUCCESS, "Finished"),
    (EventKind::AgentLaunched, MUTED, "Started {agent} in terminal {terminal}"),
    (EventKind::AgentPrompt, MUTED, "A turn started"),
    (EventKind::AgentActivity, MUTED, "{summary}"),
    (EventKind::AgentWaiting, MUTED, "{summary}"),
    (EventKind::AgentTurnEnded, MUTED, "The turn ended: {message}"),
    (EventKind::AgentAsking, WARNING, "Asked: {text}"),
    (EventKind::AgentAnswered, PLAIN, "You answered: {answer}"),
    (EventKind::AgentWarning, WARNING, "{message}"),
    (EventKind::AgentFailed, ERROR, "The agent failed: {reason}"),
    (EventKind::AgentExited, PLAIN, "The agent exited: {reason}"),
    (EventKind::PromptQueued, PLAIN, "You sent: {text}"),
    (EventKind::PromptFailed, ERROR, "Prompt delivery failed: {text}"),
];

/// Returns `None` for a hidden event. An event with no template shows its kind and fields.
pub(super) fn format_event(Event { kind, data }: &Event) -> Option<Vec<Span<'static>>> {
    if HIDDEN_EVENT_KINDS.contains(kind) {
        return None;
    }
    if let Some((_, style, template)) =
        EVENT_TEMPLATES.iter().find(|(template_kind, ..)| template_kind == kind)
    {
        let text: String = (template.split('{'))
            .map(|part| match part.split_once('}') {
                Some((key, rest)) => data.get(key).map_or_default(format_value) + rest,
                None => part.to_owned(),
            })
            .collect();
        return Some(vec![Span::styled(text.trim_end_matches(": ").to_owned(), *style)]);
    }
    let fields = data.iter().filter(|(_, value)| !value.is_null()).flat_map(|(key, value)| {
        [Span::styled(format!(" {key}: "), MUTED), Span::raw(format_value(value))]
    });
    Some([Span::styled(kind.to_string(), STRONG)].into_iter().chain(fields).collect())
}

fn format_value(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => to_single_line(text, MAX_VALUE_CHARS),
        other => to_single_line(&other.to_string(), MAX_VALUE_CHARS),
    }
}
