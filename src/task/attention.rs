//! Attention items (the rows of Needs you): why a task requires the user, and their sort order.

use serde::{Deserialize, Serialize};

use super::session::TurnState;
use super::{
    AssignmentState, LifecycleState, OpenQuestion, QuestionId, QuestionKind, Session, Task,
    TerminalNumber, Timestamp,
};

/// Variants are in display order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AttentionKind {
    /// A permission or a question.
    Asking,
    Failed,
    Review,
    Blocked,
    /// A turn ended without `done`, or the retries are exhausted.
    Stopped,
    #[serde(rename = "quiet")]
    Inactive,
}

/// A row of Needs you.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttentionItem {
    pub kind: AttentionKind,
    /// The full question, command, reason or last message. Not sanitized.
    pub text: String,
    pub since: Timestamp,
    pub terminal: Option<TerminalNumber>,
    /// Set, with `question_kind`, when `kind` is `Asking`.
    pub question: Option<QuestionId>,
    pub question_kind: Option<QuestionKind>,
    pub options: Vec<String>,
}

impl AttentionItem {
    /// Orders items by kind, then oldest first.
    pub fn get_sort_key(&self) -> (AttentionKind, Timestamp) {
        (self.kind, self.since)
    }

    fn new(
        kind: AttentionKind,
        text: &str,
        since: Timestamp,
        terminal: Option<TerminalNumber>,
    ) -> Self {
        let text = text.to_owned();
        Self {
            kind,
            text,
            since,
            terminal,
            question: None,
            question_kind: None,
            options: Vec::new(),
        }
    }

    fn from_question(open_question: &OpenQuestion, terminal: TerminalNumber) -> Self {
        Self {
            question: Some(open_question.id),
            question_kind: Some(open_question.question.kind),
            options: open_question.question.options.clone(),
            ..Self::new(
                AttentionKind::Asking,
                &open_question.question.text,
                open_question.since,
                Some(terminal),
            )
        }
    }
}

impl Task {
    /// The task's rows in Needs you, most urgent first.
    pub fn list_attention_items(&self) -> Vec<AttentionItem> {
        let mut items = self.list_all_attention_items();
        items.retain(|item| !self.snoozed.contains(&item.get_sort_key()));
        items
    }

    /// Hides the current attention items. Later items are still shown.
    pub fn snooze_attention_items(&mut self) {
        self.snoozed =
            self.list_all_attention_items().iter().map(AttentionItem::get_sort_key).collect();
    }

    /// Like `list_attention_items`, including snoozed items.
    pub fn list_all_attention_items(&self) -> Vec<AttentionItem> {
        let lifecycle_item = match &self.lifecycle_state {
            LifecycleState::Done(_) | LifecycleState::Cancelled => return Vec::new(),
            _ if let Some(since) = self.worktree_missing_since => {
                let text = self.describe_missing_worktree();
                return vec![AttentionItem::new(AttentionKind::Blocked, &text, since, None)];
            }
            LifecycleState::Blocked(reason) => Some((AttentionKind::Blocked, reason.as_message())),
            LifecycleState::Gate(summary) => Some((AttentionKind::Review, summary.as_str())),
            LifecycleState::RetriesExhausted(reason) => {
                Some((AttentionKind::Stopped, reason.as_str()))
            }
            LifecycleState::Failed(reason) => Some((AttentionKind::Failed, reason.as_str())),
            LifecycleState::Draft
            | LifecycleState::Queued(_)
            | LifecycleState::Busy(_)
            | LifecycleState::Working => None,
        };
        let lifecycle_item = lifecycle_item
            .map(|(kind, text)| AttentionItem::new(kind, text, self.lifecycle_state_since, None));
        let mut items = Vec::from_iter(lifecycle_item);
        for (&number, terminal) in &self.terminals {
            let Some(session) = &terminal.session else { continue };
            let question_item = session
                .get_open_question()
                .map(|open_question| AttentionItem::from_question(open_question, number));
            let is_turn_relevant = question_item.is_none() || session.has_failed();
            items.extend(question_item);
            if is_turn_relevant && self.lifecycle_state == LifecycleState::Working {
                items.extend(get_turn_attention_item(session, &terminal.assignment_state, number));
            }
        }
        items.sort_by_key(AttentionItem::get_sort_key);
        items
    }
}

fn get_turn_attention_item(
    session: &Session,
    assignment_state: &AssignmentState,
    number: TerminalNumber,
) -> Option<AttentionItem> {
    let is_active = *assignment_state == AssignmentState::Active
        || (*assignment_state == AssignmentState::None && session.is_user_started);
    let build_item =
        |kind, text: &str, since| Some(AttentionItem::new(kind, text, since, Some(number)));
    match &session.turn {
        TurnState::Failed(reason)
            if (is_active || *assignment_state != AssignmentState::None)
                && !session.has_pending_prompt() =>
        {
            build_item(AttentionKind::Failed, reason, session.turn_since)
        }
        _ if !is_active => None,
        _ if session.outbox.is_blocked_by_input() => build_item(
            AttentionKind::Stopped,
            "A prompt is queued. Submit or clear the text in the pane's input line.",
            session.turn_since,
        ),
        TurnState::Ended(reason) if !session.has_pending_prompt() => {
            build_item(AttentionKind::Stopped, reason.as_message(), session.turn_since)
        }
        _ if session.is_inactive => build_item(
            AttentionKind::Inactive,
            &format!("Quiet since: {}", session.format_summary()),
            session.last_activity_at(),
        ),
        _ => None,
    }
}
