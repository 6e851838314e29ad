//! Parses the fields that agents' hook payloads and logs share. Any field may be missing, of
//! another type, or very large.

use std::path::PathBuf;

use serde_json::Value;

use crate::task::{HookEvent, LogEvent, Signal, Timestamp, Usage};
use crate::text::{to_printable, to_single_line, truncate_text};

/// The maximum length of a summary.
pub(super) const MAX_SUMMARY_CHARS: usize = 200;
/// The maximum length of a question or a last message.
pub(super) const MAX_TEXT_CHARS: usize = 16_000;
const MAX_PATH_BYTES: usize = 4096;

/// The first non-blank string value among `keys`.
pub(super) fn get_string<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().filter_map(|key| object[key].as_str()).find(|text| !text.trim().is_empty())
}

pub(super) fn get_items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn sanitize_text(text: &str) -> String {
    to_printable(&truncate_text(text.trim(), MAX_TEXT_CHARS)).into_owned()
}

pub(super) fn format_failure_reason(message: Option<&str>) -> String {
    to_single_line(message.unwrap_or("The agent reported an error"), 2 * MAX_SUMMARY_CHARS)
}

pub(super) fn build_turn_end_signal(message: Option<&str>) -> Signal {
    Signal::TurnEnded { message: message.map(sanitize_text) }
}

/// A prompt signal, which is automatic if the prompt starts with `automatic_tag`.
pub(super) fn parse_prompt_signal(payload: &Value, automatic_tag: &str) -> Signal {
    let is_automatic = get_string(payload, &["prompt"])
        .is_some_and(|text| text.trim_start().starts_with(automatic_tag));
    Signal::Prompt { is_automatic }
}

/// Parses `payload`, using `parse_signal` to map the event name to a signal.
pub(super) fn parse_hook_event(
    event: Option<&str>,
    payload: &Value,
    parse_signal: impl FnOnce(&str) -> Option<Signal>,
) -> HookEvent {
    let event =
        event.or(get_string(payload, &["hook_event_name", "hookName"])).unwrap_or("unknown");
    HookEvent {
        event: to_single_line(event, 60),
        signal: parse_signal(event),
        conversation: parse_conversation_id(get_string(
            payload,
            &["conversation_id", "session_id", "sessionId"],
        )),
        subagent: get_string(payload, &["agent_id", "subagent_id"])
            .map(|id| to_single_line(id, MAX_SUMMARY_CHARS)),
        starts_background_work: false,
        transcript: parse_path(get_string(payload, &["transcript_path", "transcriptPath"])),
        cwd: parse_path(get_cwd(payload)),
    }
}

pub(super) fn build_log_event(record: &Value, event: &str, signal: Signal) -> LogEvent {
    let at =
        get_string(record, &["timestamp"]).and_then(|at| at.parse().ok()).map(Timestamp::from_jiff);
    LogEvent { event: to_single_line(event, 60), signal, at }
}

pub(super) fn get_cwd(payload: &Value) -> Option<&str> {
    get_string(payload, &["cwd"]).or(payload["workspace_roots"][0].as_str())
}

/// A conversation id is used as an argument and a file name, so its characters are restricted.
fn parse_conversation_id(id: Option<&str>) -> Option<String> {
    let is_plain = |id: &&str| {
        id.len() <= MAX_SUMMARY_CHARS
            && !id.starts_with('-')
            && id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
    };
    id.filter(is_plain).map(str::to_owned)
}

fn parse_path(path: Option<&str>) -> Option<PathBuf> {
    path.filter(|path| path.len() <= MAX_PATH_BYTES).map(PathBuf::from)
}

pub(super) fn get_number(object: &Value, key: &str) -> u64 {
    object[key].as_u64().unwrap_or(0)
}

/// Parses token counts whose `input` includes `cached`, which [`Usage`] counts separately.
pub(super) fn parse_usage(counts: &Value, [input, output, cached]: [&str; 3]) -> Usage {
    let cached_tokens = get_number(counts, cached);
    Usage {
        input_tokens: get_number(counts, input).saturating_sub(cached_tokens),
        output_tokens: get_number(counts, output),
        cached_tokens,
        cost_usd: None,
    }
}
