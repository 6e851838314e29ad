//! A task's state. It is never stored, but derived from the lifecycle state and the agents'
//! sessions, so that they cannot be inconsistent.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::{AssignmentState, AttentionKind, BlockReason, QueueReason, Task, released_text};
use crate::text::to_single_line;

const MAX_SUMMARY_CHARS: usize = 400;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Draft,
    Ready,
    Running,
    NeedsInput,
    Review,
    Blocked,
    Failed,
    Done,
    Cancelled,
}

impl State {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

impl Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Draft => "draft",
            Self::Ready => "ready",
            Self::Running => "running",
            Self::NeedsInput => "needs-input",
            Self::Review => "review",
            Self::Blocked => "blocked",
            Self::Failed => "failed",
            Self::Done => "done",
            Self::Cancelled => "cancelled",
        })
    }
}

/// The part of a task's state that is independent of its agents. Each string is display text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LifecycleState {
    Draft,
    /// Waits for a free slot or another task.
    Queued(#[serde(deserialize_with = "released_text::deserialize_queue_reason")] QueueReason),
    Blocked(#[serde(deserialize_with = "released_text::deserialize_block_reason")] BlockReason),
    /// natamux is running a job: worktree setup, checks or a landing.
    Busy(String),
    /// A stage is assigned to agents.
    Working,
    Gate(String),
    /// The checks failed more often than the retry limit allows.
    #[serde(rename = "stuck")]
    RetriesExhausted(String),
    /// A natamux operation failed.
    #[serde(rename = "broken")]
    Failed(String),
    Done(String),
    Cancelled,
}

impl LifecycleState {
    /// The state of a task that the scheduler has yet to examine.
    pub const UNSCHEDULED: Self = Self::Queued(QueueReason::Other(String::new()));

    /// Why the task is blocked or has failed.
    pub fn get_error_message(&self) -> Option<&str> {
        match self {
            Self::Blocked(reason) => Some(reason.as_message()),
            Self::Failed(message) => Some(message),
            _ => None,
        }
    }
}

impl Task {
    pub fn get_state(&self) -> State {
        match &self.lifecycle_state {
            LifecycleState::Done(_) => State::Done,
            LifecycleState::Cancelled => State::Cancelled,
            _ if self.is_worktree_missing() => State::Blocked,
            LifecycleState::Draft => State::Draft,
            LifecycleState::Queued(_) => State::Ready,
            LifecycleState::Blocked(_) => State::Blocked,
            LifecycleState::Gate(_) => State::Review,
            LifecycleState::RetriesExhausted(_) => State::NeedsInput,
            LifecycleState::Failed(_) => State::Failed,
            LifecycleState::Busy(_) | LifecycleState::Working => {
                let items = self.list_all_attention_items();
                if items.iter().any(|item| item.kind == AttentionKind::Failed) {
                    State::Failed
                } else if items.iter().any(|item| item.kind != AttentionKind::Inactive) {
                    State::NeedsInput
                } else {
                    State::Running
                }
            }
        }
    }

    /// A one-line description of the task's activity or blocker.
    pub fn format_summary(&self) -> String {
        if let Some(item) = self.list_all_attention_items().first() {
            return to_single_line(&item.text, MAX_SUMMARY_CHARS);
        }
        let line = match &self.lifecycle_state {
            _ if self.is_worktree_missing() => self.describe_missing_worktree(),
            LifecycleState::Queued(reason) => reason.as_message().to_owned(),
            LifecycleState::Busy(line) | LifecycleState::Done(line) => line.clone(),
            LifecycleState::Working => self.format_agent_summary(),
            _ => String::new(),
        };
        to_single_line(&line, MAX_SUMMARY_CHARS)
    }

    /// The summary of the most recently active agent, preferring agents with an assignment.
    fn format_agent_summary(&self) -> String {
        let terminals = self.terminals.values();
        terminals
            .filter_map(|terminal| Some((&terminal.assignment_state, terminal.session.as_ref()?)))
            .max_by_key(|(assignment_state, session)| {
                (**assignment_state == AssignmentState::Active, session.last_activity_at())
            })
            .map_or_default(|(assignment_state, session)| match assignment_state {
                AssignmentState::Waiting(job_name) => format!("Waiting for {job_name}"),
                _ => session.format_summary(),
            })
    }
}
