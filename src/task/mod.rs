//! The task model: states and attention items. Pure: takes evidence, and returns new state and
//! events.

mod attention;
mod event;
mod event_kind;
mod id;
mod outbox;
mod principal;
mod reason;
mod released_text;
mod session;
mod signal;
mod state;
mod status_detection;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use attention::{AttentionItem, AttentionKind};
pub use event::{Event, RecordedEvent};
pub use event_kind::EventKind;
pub use id::*;
pub use outbox::{DeliveryStep, DeliveryTiming, Prompt, Sender};
pub use principal::Principal;
pub use reason::{BlockReason, QueueReason, UNTRUSTED};
use serde::{Deserialize, Serialize};
pub use session::{Observation, OpenQuestion, ProcessState, Session};
pub use signal::*;
pub use state::{LifecycleState, State};
pub use status_detection::{Evidence, Outcome};

pub use crate::git::Worktree;

/// The options given at task creation. The request text is stored separately, as it can be long.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub title: String,
    pub agent: AgentId,
    pub model: Option<String>,
    pub workflow: String,
    pub product_manager: bool,
    /// The working directory in which the task was created.
    pub origin: PathBuf,
    /// The main checkout of the repository that contains `origin`.
    pub repository: Option<PathBuf>,
    /// `None` for a task that works in `origin`, with no worktree.
    pub base: Option<Base>,
    pub after: Vec<TaskId>,
    /// The first of the tasks that were created with the same request, for comparison.
    #[serde(rename = "rival_of")]
    pub comparison_group: Option<TaskId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    /// The revision as the user specified it, or the branch that was checked out.
    pub name: String,
    pub start: crate::git::Base,
}

/// One of a task's terminals, and the agent in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Terminal {
    /// `None` for a terminal that the workflow does not use.
    #[serde(rename = "seat")]
    pub role: Option<TerminalRole>,
    #[serde(rename = "duty")]
    pub assignment_state: AssignmentState,
    pub session: Option<Session>,
}

impl Terminal {
    /// The workflow's agent slot that this terminal is bound to.
    pub fn get_slot(&self) -> Option<&str> {
        match &self.role {
            Some(TerminalRole::Slot(slot)) => Some(slot),
            _ => None,
        }
    }
}

/// What natamux uses a terminal for. The stored names cannot collide with a slot, because stage ids
/// contain no spaces.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum TerminalRole {
    #[serde(rename = "running checks")]
    Checks,
    #[serde(rename = "git and checks")]
    Landing,
    /// An agent slot of the workflow.
    #[serde(untagged)]
    Slot(String),
}

impl TerminalRole {
    pub fn as_label(&self) -> &str {
        match self {
            Self::Checks => "running checks",
            Self::Landing => "landing",
            Self::Slot(slot) => slot,
        }
    }
}

/// The workflow assignment of a terminal's agent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AssignmentState {
    #[default]
    None,
    /// It has an unfinished stage, so a turn that ends without `done` requires the user.
    #[serde(rename = "owes")]
    Active,
    /// It waits for another agent's job, whose name is the value.
    #[serde(rename = "awaits")]
    Waiting(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    #[serde(rename = "order")]
    pub spec: TaskSpec,
    pub created_at: Timestamp,
    pub worktree: Option<Worktree>,
    /// The task whose agent created this one.
    #[serde(default)]
    pub parent: Option<TaskId>,
    /// Where its agents and shells start, relative to the worktree. `None` for the root.
    #[serde(default)]
    pub subdirectory: Option<PathBuf>,
    /// When the worktree was found to be deleted.
    #[serde(default)]
    worktree_missing_since: Option<Timestamp>,
    pub terminals: BTreeMap<TerminalNumber, Terminal>,
    #[serde(rename = "standing")]
    lifecycle_state: LifecycleState,
    #[serde(rename = "standing_since")]
    lifecycle_state_since: Timestamp,
    /// The sort keys of the snoozed attention items.
    snoozed: Vec<(AttentionKind, Timestamp)>,
    #[serde(rename = "questions_asked")]
    question_count: u64,
    /// The accumulated usage of ended sessions.
    past_usage: Usage,
}

impl Task {
    pub fn new(id: TaskId, spec: TaskSpec, now: Timestamp) -> Self {
        Self {
            id,
            spec,
            created_at: now,
            worktree: None,
            parent: None,
            subdirectory: None,
            worktree_missing_since: None,
            terminals: BTreeMap::new(),
            lifecycle_state: LifecycleState::Draft,
            lifecycle_state_since: now,
            snoozed: Vec::new(),
            question_count: 0,
            past_usage: Usage::default(),
        }
    }

    /// The directory in which checks run, and which contains the session directory.
    pub fn get_directory(&self) -> &Path {
        self.worktree.as_ref().map_or(&self.spec.origin, |worktree| &worktree.path)
    }

    pub fn is_worktree_missing(&self) -> bool {
        self.worktree_missing_since.is_some()
    }

    /// `lifecycle_state` is preserved, so the task continues if the worktree is restored.
    pub fn set_worktree_missing(&mut self, is_missing: bool, now: Timestamp) {
        self.worktree_missing_since =
            is_missing.then(|| self.worktree_missing_since.unwrap_or(now));
    }

    fn describe_missing_worktree(&self) -> String {
        format!("Its worktree was deleted. Remove the task with `natamux remove {}`.", self.id)
    }

    pub fn lifecycle_state(&self) -> &LifecycleState {
        &self.lifecycle_state
    }

    pub fn set_lifecycle_state(&mut self, lifecycle_state: LifecycleState, now: Timestamp) {
        if self.lifecycle_state != lifecycle_state {
            self.lifecycle_state = lifecycle_state;
            self.lifecycle_state_since = now;
        }
    }

    pub fn get_terminal_id(&self, number: TerminalNumber) -> TerminalId {
        TerminalId { task: self.id, number }
    }

    pub fn get_next_terminal_number(&self) -> TerminalNumber {
        self.terminals
            .keys()
            .next_back()
            .map_or(TerminalNumber::FIRST, |last| TerminalNumber(last.0 + 1))
    }

    pub fn find_slot_terminal(&self, slot: &str) -> Option<TerminalNumber> {
        let mut terminals = self.terminals.iter();
        terminals.find(|(_, terminal)| terminal.get_slot() == Some(slot)).map(|(number, _)| *number)
    }

    pub fn get_session(&self, number: TerminalNumber) -> Option<&Session> {
        self.terminals.get(&number)?.session.as_ref()
    }

    pub fn get_session_mut(&mut self, number: TerminalNumber) -> Option<&mut Session> {
        self.terminals.get_mut(&number)?.session.as_mut()
    }

    pub fn iter_sessions(&self) -> impl Iterator<Item = (TerminalNumber, &Session)> {
        let terminals = self.terminals.iter();
        terminals.filter_map(|(number, terminal)| Some((*number, terminal.session.as_ref()?)))
    }

    /// Sets the session of terminal `number`, and returns the previous session.
    pub fn replace_session(
        &mut self,
        number: TerminalNumber,
        session: Option<Session>,
    ) -> Option<Session> {
        let current = &mut self.terminals.entry(number).or_default().session;
        let previous = std::mem::replace(current, session)?;
        // A resumed conversation counts its whole transcript again.
        let is_resumed =
            current.as_ref().is_some_and(|new| new.conversation() == previous.conversation());
        if !is_resumed {
            self.past_usage += previous.usage;
        }
        Some(previous)
    }

    pub fn close_terminal(&mut self, number: TerminalNumber) {
        self.replace_session(number, None);
        self.terminals.remove(&number);
    }

    /// Adds the `usage` of a conversation that an agent has replaced with another.
    pub fn add_past_usage(&mut self, usage: Usage) {
        self.past_usage += usage;
    }

    pub fn get_total_usage(&self) -> Usage {
        let mut total = self.past_usage;
        self.iter_sessions().for_each(|(_, session)| total += session.usage);
        total
    }

    /// Applies `evidence` to the session in terminal `number`.
    pub fn apply_evidence(
        &mut self,
        number: TerminalNumber,
        evidence: Evidence,
        now: Timestamp,
    ) -> Outcome {
        let session =
            self.terminals.get_mut(&number).and_then(|terminal| terminal.session.as_mut());
        let Some(session) = session else { return Outcome::default() };
        let outcome = session.apply_evidence(evidence, QuestionId(self.question_count + 1), now);
        self.question_count += u64::from(outcome.has_new_question);
        // A user-started session is dropped when its process exits.
        if session.is_user_started && session.process == ProcessState::Exited {
            self.replace_session(number, None);
        }
        outcome
    }
}
