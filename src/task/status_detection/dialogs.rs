//! Deduplicates dialogs: hooks and the screen report each one several times, in any order.

use super::{MAX_SIGNAL_LAG, Outcome};
use crate::task::session::{DialogPosition, DialogSource, ScreenStatus};
use crate::task::{
    Event, EventKind, OpenQuestion, Question, QuestionId, QuestionKind, Session, Timestamp,
};

/// Bounds `running_tools`, because a denied call has no end event.
const MAX_RUNNING_TOOLS: usize = 32;

impl Session {
    pub(super) fn open_dialog(&mut self, mut new_dialog: OpenQuestion) -> Outcome {
        if self.is_duplicate_dialog(&new_dialog) {
            return Outcome::default();
        }
        // The hook adds detail to a request that may already be displayed, so its id is preserved.
        let is_same_terminal_dialog = |open_question: &&OpenQuestion| {
            open_question.source == DialogSource::TerminalEvent
                && open_question.is_awaiting_hook(new_dialog.since)
        };
        if let Some(terminal_dialog) = self.dialogs.iter().find(is_same_terminal_dialog) {
            (new_dialog.id, new_dialog.since) = (terminal_dialog.id, terminal_dialog.since);
        }
        // A question's hook may be the only event for its tool call.
        let tool =
            new_dialog.question.tool.clone().filter(|tool| !self.running_tools.contains(tool));
        if let Some(tool) = tool.filter(|_| new_dialog.question.kind != QuestionKind::Permission) {
            self.begin_tool(tool);
        }
        let has_concurrent_tools = self.running_tools.len() > 1;
        self.dialogs.retain(|open_question| {
            let may_be_open = has_concurrent_tools || open_question.subagent != new_dialog.subagent;
            open_question.source == DialogSource::Hook
                && may_be_open
                && !open_question.is_unconfirmed
        });
        let outcome = build_question_outcome(&new_dialog);
        self.dialogs.push(new_dialog);
        if self.dialogs.len() > 1 {
            let single_dialogs = self
                .dialogs
                .iter_mut()
                .filter(|open_question| open_question.position == DialogPosition::Single);
            single_dialogs
                .for_each(|open_question| open_question.position = DialogPosition::Queued);
        }
        outcome
    }

    fn begin_tool(&mut self, summary: String) {
        self.running_tools.truncate(MAX_RUNNING_TOOLS - 1);
        self.running_tools.push_front(summary);
    }

    /// A tool event implies that earlier dialogs were answered, unless the tool runs concurrently.
    pub(super) fn close_dialogs_on_tool_event(
        &mut self,
        summary: &String,
        finished: bool,
        subagent: Option<&String>,
        now: Timestamp,
    ) {
        let tool_index =
            self.running_tools.iter().position(|tool| tool == summary).filter(|_| finished);
        let ran_concurrently = tool_index.is_some() && self.running_tools.len() > 1;
        self.dialogs.retain(|open_question| {
            let is_concurrent = match finished {
                true => ran_concurrently || open_question.has_concurrent_dialogs(),
                false => {
                    now.duration_since(open_question.since) < MAX_SIGNAL_LAG
                        && (self.screen_status.is_some() || open_question.has_concurrent_dialogs())
                }
            };
            let is_own_end_event =
                finished && open_question.question.tool.as_ref() == Some(summary);
            let may_be_open = is_concurrent || self.screen_status == Some(ScreenStatus::Blocked);
            open_question.subagent.as_ref() != subagent || (may_be_open && !is_own_end_event)
        });
        self.answered_dialog.take_if(|open_question| {
            !finished || open_question.question.tool.as_ref() == Some(summary)
        });
        if let Some(index) = tool_index {
            self.running_tools.remove(index);
        } else if !finished {
            self.begin_tool(summary.clone());
        }
    }

    /// The only concurrent dialog that requests `command`, if it is unique. Whitespace is ignored,
    /// because the screen wraps commands at arbitrary columns.
    pub fn find_dialog_by_command(&self, command: &str) -> Option<QuestionId> {
        let strip_whitespace = |text: &str| String::from_iter(text.split_whitespace());
        let mut candidates = self.dialogs.iter().filter(|open_question| {
            open_question.position != DialogPosition::Single
                && open_question
                    .question
                    .shell_command
                    .as_deref()
                    .is_some_and(|it| strip_whitespace(it) == strip_whitespace(command))
        });
        candidates
            .next()
            .filter(|_| candidates.next().is_none())
            .map(|open_question| open_question.id)
    }

    pub(super) fn move_dialog_to_front(&mut self, id: QuestionId, now: Timestamp) {
        if let Some(index) = self.dialogs.iter().position(|open_question| open_question.id == id) {
            self.dialogs[..=index].rotate_right(1);
            self.dialogs[0].position = DialogPosition::Front(now);
        }
    }

    /// Handles an event that reports an answer at time `at` without identifying the dialog.
    pub(super) fn close_first_visible_dialog(&mut self, at: Timestamp) {
        let was_displayed = |open_question: &OpenQuestion| match open_question.position {
            DialogPosition::Single => open_question.since <= at,
            DialogPosition::Queued => false,
            DialogPosition::Front(since) => since <= at,
        };
        if let Some(index) = self.dialogs.iter().position(was_displayed) {
            self.dialogs.remove(index);
        }
    }

    fn is_duplicate_dialog(&self, new_dialog: &OpenQuestion) -> bool {
        let is_same = |open_question: &OpenQuestion| {
            open_question.question == new_dialog.question
                && open_question.subagent == new_dialog.subagent
        };
        let is_less_specific = |open_question: &OpenQuestion| {
            let lacks_tool =
                new_dialog.question.tool.is_none() && open_question.question.tool.is_some();
            new_dialog.source != DialogSource::Hook || (lacks_tool && self.running_tools.len() <= 1)
        };
        let is_late =
            |answered| new_dialog.source == DialogSource::TerminalEvent || is_same(answered);
        self.dialogs
            .iter()
            .any(|open_question| is_less_specific(open_question) || is_same(open_question))
            || self.answered_dialog.as_ref().is_some_and(is_late)
    }

    /// Late events for this dialog may still arrive. They are ignored only if the agent has a
    /// screen status, which would reveal a dialog that is still open.
    pub(super) fn close_answered_question(&mut self, id: QuestionId) {
        let answered = self.dialogs.extract_if(.., |open_question| open_question.id == id).next();
        self.answered_dialog = answered.filter(|_| self.screen_status.is_some());
        self.ask.take_if(|open_question| open_question.id == id);
    }

    /// Handles a change from a dialog to `screen_status`. The change may belong to the dialog
    /// before the one that a hook has just reported, so that one is only marked as unconfirmed.
    pub(super) fn close_dialogs_on_status_change(
        &mut self,
        screen_status: ScreenStatus,
        now: Timestamp,
    ) {
        let may_be_late = self.screen_status == Some(ScreenStatus::Blocked)
            && screen_status == ScreenStatus::Working;
        self.dialogs.retain_mut(|open_question| {
            open_question.is_unconfirmed = may_be_late
                && open_question.source == DialogSource::Hook
                && open_question.since > self.screen_status_since
                && now.duration_since(open_question.since) < MAX_SIGNAL_LAG;
            open_question.is_unconfirmed || open_question.source == DialogSource::ScreenText
        });
    }

    /// Closes the turn's dialogs, except one that is still displayed and may have opened later.
    pub(super) fn close_dialogs(&mut self) {
        let is_blocked = self.screen_status == Some(ScreenStatus::Blocked);
        self.dialogs
            .retain(|open_question| is_blocked && open_question.source != DialogSource::Hook);
        self.answered_dialog = None;
    }

    /// Since when the dialog of `open_question` has had input focus, if it is known to be
    /// displayed.
    pub fn get_dialog_display_time(&self, open_question: &OpenQuestion) -> Option<Timestamp> {
        let since = match open_question.position {
            DialogPosition::Single => open_question.since,
            DialogPosition::Queued => return None,
            DialogPosition::Front(since) => since,
        };
        match self.screen_status {
            Some(ScreenStatus::Blocked) => Some(since.max(self.screen_status_since)),
            Some(_) => None,
            None => Some(since),
        }
    }
}

impl OpenQuestion {
    /// Whether other dialogs were open concurrently, so that any of them may be displayed.
    pub fn has_concurrent_dialogs(&self) -> bool {
        self.position != DialogPosition::Single
    }

    /// It has concurrent dialogs, and has not been detected on the screen.
    pub fn is_queued(&self) -> bool {
        self.position == DialogPosition::Queued
    }

    /// Whether a hook may still arrive that adds detail or can deliver the answer.
    pub fn is_awaiting_hook(&self, now: Timestamp) -> bool {
        now.duration_since(self.since) < 3 * MAX_SIGNAL_LAG
    }
}

pub(super) fn build_open_question(
    id: QuestionId,
    question: Question,
    source: DialogSource,
    since: Timestamp,
) -> OpenQuestion {
    OpenQuestion {
        id,
        question,
        since,
        subagent: None,
        source,
        position: DialogPosition::Single,
        is_unconfirmed: false,
    }
}

pub(super) fn build_question_outcome(open_question: &OpenQuestion) -> Outcome {
    let Question { kind, text, .. } = &open_question.question;
    let event = Event::new(EventKind::AgentAsking)
        .with_field("question", open_question.id)
        .with_field("kind", kind)
        .with_field("text", text);
    Outcome { has_new_question: true, ..event.into() }
}
