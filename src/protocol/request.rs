//! Requests and their replies.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ChangedFile, DaemonStatus, SavedWorkView, TaskDetail, TaskView, TrustReview};
use crate::git::{Diff, Snapshot};
pub use crate::store::inbox::{CallId, Request as AgentCall};
use crate::task::{
    AgentId, Answer, HookEvent, QuestionId, RecordedEvent, StageId, State, TaskId, TerminalId,
    TerminalNumber, Timestamp,
};
use crate::terminal::Size;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Request {
    /// Replies `Tasks`: one for each agent.
    New(NewTask),
    /// Replies `Tasks`.
    List,
    /// Replies `Tasks`.
    ListRemoved,
    /// Replies `Task`.
    Show {
        task: TaskId,
    },
    /// Replies `Detail`.
    Detail {
        task: TaskId,
    },
    /// Starts a draft, or restarts an agent.
    Start {
        task: TaskId,
        agent: Option<AgentId>,
    },
    /// Restarts every failed task.
    StartFailed,
    Cancel {
        task: TaskId,
    },
    Rename {
        task: TaskId,
        title: String,
    },
    Snooze {
        task: TaskId,
    },
    Send {
        task: TaskId,
        terminal: Option<TerminalNumber>,
        text: String,
    },
    /// Rejected if `question` is given and is no longer open.
    Answer {
        task: TaskId,
        question: Option<QuestionId>,
        answer: Answer,
    },
    /// Replies `Text`.
    Capture {
        task: TaskId,
        terminal: Option<TerminalNumber>,
        history: bool,
    },
    /// Replies `Task`, once it is in one of `states`.
    Wait {
        task: TaskId,
        states: Vec<State>,
    },
    /// Replies `Events`, several times; with `follow`, until the caller disconnects.
    Events {
        task: Option<TaskId>,
        follow: bool,
    },
    /// Replies `Text`.
    Why {
        task: TaskId,
    },

    /// Opens a shell in `directory` (default: the task's), and replies `Terminal`.
    OpenTerminal {
        task: TaskId,
        #[serde(rename = "folder")]
        directory: Option<PathBuf>,
    },
    /// Opens a session document in the user's editor, and replies `Terminal`.
    EditDocument {
        task: TaskId,
        path: String,
    },
    CloseTerminal {
        terminal: TerminalId,
    },

    Approve {
        task: TaskId,
    },
    Back {
        task: TaskId,
        reason: String,
        to: Option<StageId>,
    },
    Skip {
        task: TaskId,
    },

    /// Replies `Review`. Only the workspace sends it.
    #[serde(skip)]
    Review {
        task: TaskId,
        since_last_review: bool,
    },
    /// The workspace shows the task's files as they are in `snapshot`.
    #[serde(skip)]
    MarkSeen {
        task: TaskId,
        snapshot: Snapshot,
    },
    /// The user has finished a review of `snapshot`.
    #[serde(skip)]
    MarkReviewed {
        task: TaskId,
        snapshot: Snapshot,
    },
    /// The user's comments on the task's code, for an agent that may change it.
    Comment {
        task: TaskId,
        text: String,
    },
    /// Replies `Patch`.
    Patch {
        task: TaskId,
    },
    /// Replies `Files`.
    ChangedFiles {
        task: TaskId,
    },
    /// Replies `Text`: the message that `Land` would use.
    LandingMessage {
        task: TaskId,
    },
    Land {
        task: TaskId,
        message: Option<String>,
        pull_request: bool,
        /// The target branch, if it is not the task's base.
        onto: Option<String>,
        /// Also land files that the user has not seen in a diff.
        #[serde(default)]
        allow_unreviewed: bool,
    },
    Remove {
        task: TaskId,
    },
    Restore {
        task: TaskId,
    },
    /// Replies `SavedWork`: the disk usage of the removed tasks among `tasks`, or of all removed
    /// tasks if `tasks` is empty.
    MeasureSavedWork {
        #[serde(default)]
        tasks: Vec<TaskId>,
        removed_before: Option<Timestamp>,
    },
    /// Deletes a removed task permanently, unless it was removed again after `removed_at`.
    Prune {
        task: TaskId,
        removed_at: Timestamp,
    },

    /// Replies `Trust`, for the repository that holds `directory`.
    ReviewTrust {
        #[serde(rename = "folder")]
        directory: PathBuf,
    },
    /// Approves only the commands that were shown with `digest`.
    Trust {
        #[serde(rename = "folder")]
        directory: PathBuf,
        digest: String,
    },

    /// `natamux done`, a submit or a research request. `id` is an idempotency key.
    Call {
        id: CallId,
        task: Option<TaskId>,
        stage: Option<StageId>,
        call: AgentCall,
    },
    Hook(Box<Hook>),
    /// As `Hook`, and then replies `Text` with the hook's output once the user has answered from
    /// outside the pane, or `Done` once the dialog has closed.
    AwaitAnswer {
        hook: Box<Hook>,
        payload: serde_json::Value,
    },
    /// From a shim: the user runs `program`. Replies `Text`, the path of a launch script.
    #[serde(rename = "agent-by-hand")]
    LaunchAgentFromShim {
        agent: AgentId,
        program: String,
        args: Vec<String>,
    },
    /// From a launch script. Rejected if its run is stale.
    AgentStarted {
        pid: i32,
    },
    AgentExited {
        status: i32,
    },

    /// Comes with the descriptor of a terminal, on which the daemon draws until it replies `Done`.
    /// Meanwhile the client sends each new `Size` as a line.
    Attach {
        size: Size,
        #[serde(rename = "folder")]
        directory: PathBuf,
        task: Option<TaskId>,
    },
    /// Replies `Status`.
    Status,
    Stop,
    Restart,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    /// An idempotency key.
    pub id: String,
    pub agent: AgentId,
    #[serde(rename = "report")]
    pub event: HookEvent,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewTask {
    pub title: String,
    /// `None` defaults to the title; an empty prompt starts the agent with no prompt.
    pub prompt: Option<String>,
    /// If empty, the configured agent is used. Several agents get one task each, for comparison.
    pub agents: Vec<AgentId>,
    pub model: Option<String>,
    pub workflow: Option<String>,
    pub product_manager: bool,
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    pub base: Option<String>,
    pub here: bool,
    pub after: Vec<TaskId>,
    pub issue: Option<u64>,
    pub draft: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    /// Success, with a message that may be empty.
    Done(String),
    Text(String),
    Task(Box<TaskView>),
    Tasks(Vec<TaskView>),
    Detail(Box<TaskDetail>),
    Events(Vec<RecordedEvent>),
    Terminal(TerminalId),
    /// To an attached client: the task to request when it reattaches.
    #[serde(rename = "showing")]
    FocusedTask(TaskId),
    Trust(TrustReview),
    #[serde(skip)]
    Review(Arc<Diff>),
    Patch {
        base64: String,
        #[serde(rename = "left_out")]
        omitted_paths: Vec<String>,
    },
    Files(Vec<ChangedFile>),
    SavedWork(Vec<SavedWorkView>),
    Status(DaemonStatus),
}
