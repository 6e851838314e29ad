//! The stored record of a task. It includes pending work, so that a daemon can resume that work
//! after a crash.

mod git_state;
mod terminal_cleanup;
mod view;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub use git_state::{GitState, Landing, LandingGoal, Removal, RemovalPhase};
use serde::{Deserialize, Serialize};
pub use terminal_cleanup::CloseTiming;
pub use view::build_pull_request_view;

use crate::agent::LogState;
use crate::protocol::{GateView, is_plain_shell};
use crate::store::inbox::Cursor;
use crate::store::session_directory::SessionDirectory;
use crate::task::{LifecycleState, StageId, Task, TerminalNumber, Timestamp};
use crate::workflow::{AgentSlot, AttemptId, Progress};

/// The unit that `TaskStore` stores as JSON. The serialized names must not change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub task: Task,
    /// When the state last changed.
    #[serde(rename = "since")]
    pub state_changed_at: Timestamp,
    /// Set once the workflow has started.
    #[serde(rename = "course")]
    pub workflow_summary: Option<WorkflowSummary>,
    /// Set from when the scheduler starts the task until its workflow starts.
    #[serde(rename = "opening")]
    pub provisioning: Option<ProvisioningPhase>,
    /// Whether the `copy` and `setup` settings have been applied to the worktree.
    pub is_set_up: bool,
    pub launches: BTreeMap<TerminalNumber, PendingLaunch>,
    pub checks: Vec<PendingChecks>,
    /// The terminals that the workflow no longer needs.
    #[serde(rename = "leaving")]
    pub pending_closes: BTreeMap<TerminalNumber, CloseTiming>,
    /// How much of `tool_events.jsonl` has been applied.
    pub inbox_cursor: Cursor,
    #[serde(rename = "logs")]
    pub log_cursors: BTreeMap<TerminalNumber, LogCursor>,
    #[serde(rename = "work")]
    pub git_state: GitState,
}

/// The displayed fields of the workflow run, which itself is loaded only to be updated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkflowSummary {
    #[serde(rename = "standing")]
    pub lifecycle_state: LifecycleState,
    pub stage: StageId,
    pub gate: Option<GateView>,
    pub progress: Progress,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProvisioningPhase {
    Worktree,
    Setup,
}

/// A request to spawn a shell in a terminal, and the session's agent in that shell. It is removed
/// when the launch script reports the agent's start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingLaunch {
    pub prompt: Option<String>,
    pub model: Option<String>,
    pub args: Vec<String>,
    /// The terminal runs the previous agent, which the launch may terminate.
    pub replaces_agent: bool,
    /// The shell is open and the script is written.
    #[serde(rename = "is_under_way")]
    pub is_prepared: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingChecks {
    pub attempt: AttemptId,
    pub commands: Vec<String>,
    pub timeout: Duration,
    /// The terminal that displays the output of `commands`.
    pub terminal: TerminalNumber,
}

/// How far an agent's transcript has been read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LogCursor {
    pub conversation: String,
    pub path: PathBuf,
    /// The file's creation time, which distinguishes it from a replacement at the same path.
    #[serde(default, rename = "created")]
    pub created_at: Option<Timestamp>,
    pub offset: u64,
    pub state: LogState,
}

impl Record {
    pub fn new(task: Task) -> Self {
        Self {
            state_changed_at: task.created_at,
            task,
            workflow_summary: None,
            provisioning: None,
            is_set_up: false,
            launches: BTreeMap::new(),
            checks: Vec::new(),
            pending_closes: BTreeMap::new(),
            inbox_cursor: Cursor::default(),
            log_cursors: BTreeMap::new(),
            git_state: GitState::default(),
        }
    }

    /// A plain shell does not count towards `max_running`, and has no session directory.
    pub fn is_plain_shell(&self) -> bool {
        let spec = &self.task.spec;
        is_plain_shell(&spec.agent, spec.base.is_some(), &spec.workflow)
    }

    pub fn get_session_directory(&self) -> Option<PathBuf> {
        (self.workflow_summary.is_some() && !self.is_plain_shell())
            .then(|| SessionDirectory::new(self.task.get_directory(), self.task.id).get_path())
    }

    /// The terminal of the main slot, or else the lowest-numbered one.
    pub fn get_main_terminal(&self) -> TerminalNumber {
        let first = || self.task.terminals.keys().next().copied();
        self.task
            .find_slot_terminal(AgentSlot::new_main().as_str())
            .or_else(first)
            .unwrap_or(TerminalNumber::FIRST)
    }

    pub fn close_terminal(&mut self, number: TerminalNumber) {
        self.task.close_terminal(number);
        self.launches.remove(&number);
        self.pending_closes.remove(&number);
        self.log_cursors.remove(&number);
    }

    /// Closes all terminals, and clears the pending checks, landing and provisioning.
    pub fn stop_all_work(&mut self) {
        for number in Vec::from_iter(self.task.terminals.keys().copied()) {
            self.close_terminal(number);
        }
        self.checks.clear();
        self.git_state.landing = None;
        self.provisioning = None;
    }
}
