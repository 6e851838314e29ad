//! Styles shared by all views. Colors come from the terminal's palette, and no meaning depends on
//! color alone, so the workspace can strip them all for `NO_COLOR`.

use std::time::Duration;

use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use crate::protocol::Changes;
use crate::task::{AttentionKind, State, Timestamp};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub const MUTED: Style = Style::new().add_modifier(Modifier::DIM);
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const SUCCESS: Style = Style::new().fg(Color::Green);
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const ERROR: Style = Style::new().fg(Color::Red);
pub const REVIEW: Style = Style::new().fg(Color::Magenta);
/// The name of a key.
pub const KEY: Style = ACCENT.add_modifier(Modifier::BOLD);
pub const SELECTED: Style = Style::new().add_modifier(Modifier::REVERSED);
/// Black on yellow, regardless of the background.
pub const SEARCH_MATCH: Style = WARNING.bg(Color::Black).add_modifier(Modifier::REVERSED);

/// Returns the glyph and style of `state`. Its label is its `Display` output.
pub fn get_state_style(state: State) -> (&'static str, Style) {
    match state {
        State::Draft => ("◌", MUTED),
        State::Ready => ("○", PLAIN),
        State::Running => ("●", SUCCESS),
        State::NeedsInput => ("?", WARNING),
        State::Review => ("◆", REVIEW),
        State::Blocked => ("■", WARNING),
        State::Failed => ("✗", ERROR),
        State::Done => ("✓", SUCCESS),
        State::Cancelled => ("–", MUTED),
    }
}

/// Returns the glyph, style and label of a row in Needs you.
pub fn get_need_style(kind: AttentionKind) -> (&'static str, Style, &'static str) {
    let ((glyph, style), label) = match kind {
        AttentionKind::Asking => (get_state_style(State::NeedsInput), "asks"),
        AttentionKind::Failed => (get_state_style(State::Failed), "failed"),
        AttentionKind::Review => (get_state_style(State::Review), "review"),
        AttentionKind::Blocked => (get_state_style(State::Blocked), "blocked"),
        AttentionKind::Stopped => (("»", WARNING), "stopped"),
        AttentionKind::Inactive => (("…", PLAIN), "quiet"),
    };
    (glyph, style, label)
}

/// Such as `+84 −12`.
pub fn format_changes(changes: Changes) -> [Span<'static>; 2] {
    [
        Span::styled(format!("+{}", changes.added), SUCCESS),
        Span::styled(format!(" −{}", changes.removed), ERROR),
    ]
}

/// Returns the number of whole units in `duration`, the unit in seconds, and its suffix. The
/// smallest unit is a minute, so that an idle screen is rarely redrawn.
fn to_age_units(duration: Duration) -> (u64, u64, char) {
    let (seconds, suffix) = match duration.as_secs() {
        ..3600 => (60, 'm'),
        3600..86_400 => (3600, 'h'),
        _ => (86_400, 'd'),
    };
    (duration.as_secs() / seconds, seconds, suffix)
}

/// Such as `now`, `4m`, `2h` or `3d`.
pub fn format_age(since: Timestamp, now: Timestamp) -> String {
    match to_age_units(now.duration_since(since)) {
        (0, ..) => "now".to_owned(),
        (count, _, suffix) => format!("{count}{suffix}"),
    }
}

/// Returns when the result of [`format_age`] next changes.
pub fn get_next_age_change(since: Timestamp, now: Timestamp) -> Timestamp {
    let (count, seconds, _) = to_age_units(now.duration_since(since));
    since + Duration::from_secs((count + 1) * seconds)
}
