//! Tasks as the workspace and `--json` show them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::task::{
    AgentId, AttentionItem, RecordedEvent, StageId, State, TaskId, TerminalNumber, TerminalRole,
    Timestamp, Usage,
};
use crate::workflow::{Progress, Workflow};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskView {
    pub id: TaskId,
    pub title: String,
    pub state: State,
    /// When the state last changed.
    #[serde(rename = "since")]
    pub state_changed_at: Timestamp,
    pub stage: Option<StageId>,
    /// `failed` while the task is failed; `progress` keeps the actual phase.
    pub phase: Option<String>,
    pub progress: Option<Progress>,
    pub agent: AgentId,
    pub model: Option<String>,
    pub workflow: String,
    pub summary: String,
    pub needs_you: bool,
    /// Its rows in Needs you, most urgent first.
    pub needs: Vec<AttentionItem>,
    /// The questions among `needs` that can be answered without going to the pane.
    pub answerable: Vec<crate::task::QuestionId>,
    pub repository: Option<PathBuf>,
    /// The working directory: the worktree, if the task has one.
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    pub worktree: Option<PathBuf>,
    pub branch: Option<String>,
    pub base: Option<String>,
    pub session_dir: Option<PathBuf>,
    /// The task whose agent created it.
    #[serde(default)]
    pub parent: Option<TaskId>,
    pub after: Vec<TaskId>,
    /// The first of the tasks that were given the same request.
    #[serde(rename = "rival_of")]
    pub comparison_group: Option<TaskId>,
    pub created_at: Timestamp,
    pub terminals: Vec<TerminalView>,
    pub gate: Option<GateView>,
    pub changes: Option<Changes>,
    /// Other live tasks that edit the same files.
    pub overlaps: Vec<Overlap>,
    pub usage: Usage,
    pub pull_request: Option<PullRequestView>,
    pub landed: bool,
    /// Only `list --removed` shows a removed task. It can be restored until it is pruned.
    pub removed: bool,
    /// Non-fatal errors from the creation of its worktree.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// The disk usage of a removed task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedWorkView {
    pub id: TaskId,
    pub title: String,
    pub landed: bool,
    pub removed_at: Timestamp,
    pub bytes: u64,
}

impl TaskView {
    pub fn is_plain_shell(&self) -> bool {
        is_plain_shell(&self.agent, self.base.is_some(), &self.workflow)
    }
}

/// A shell with no worktree and no workflow of its own.
pub fn is_plain_shell(agent: &AgentId, has_base: bool, workflow: &str) -> bool {
    agent.is_shell() && !has_base && workflow == Workflow::DEFAULT
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalView {
    pub number: TerminalNumber,
    /// `None` for the user's shells and the task's main agent.
    #[serde(rename = "seat")]
    pub role: Option<TerminalRole>,
    /// The agent that is running in it.
    pub agent: Option<AgentId>,
    /// Whether keys go to a dialog of the agent instead of its input line.
    pub in_dialog: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GateView {
    /// The session document to read before approving.
    pub document: Option<String>,
    /// Approving it finishes the task.
    pub is_last: bool,
}

/// Lines changed against the base.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    pub added: usize,
    pub removed: usize,
    pub files: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    /// `added`, `deleted`, `modified` or `renamed`.
    pub change: String,
    /// The name that a renamed file had.
    pub from: Option<String>,
    pub added: usize,
    pub removed: usize,
    pub binary: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlap {
    pub task: TaskId,
    pub files: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequestView {
    pub url: String,
    /// `open`, `merged` or `closed`.
    pub state: String,
    /// `pending`, `passed` or `failed`; none if it has no checks.
    pub ci: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskDetail {
    pub task: TaskId,
    pub request: String,
    /// The latest events, oldest first.
    pub timeline: Vec<RecordedEvent>,
    /// The tail of the last checks' output.
    pub check_output: Option<String>,
    /// By path within the session directory.
    pub documents: BTreeMap<String, String>,
    /// The stages that it can be sent back to, the default first.
    #[serde(default)]
    pub back_targets: Vec<StageId>,
}

/// The commands that a repository defines.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrustReview {
    pub repository: PathBuf,
    /// Each names its source and its command line.
    pub commands: Vec<String>,
    pub digest: String,
    pub trusted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DaemonStatus {
    pub pid: u32,
    pub keeper_pid: u32,
    pub version: String,
    pub data_dir: PathBuf,
    pub started_at: Timestamp,
    pub tasks: usize,
    pub terminals: usize,
    pub clients: usize,
    /// Frames drawn since it started.
    pub frames: u64,
}
