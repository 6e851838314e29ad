//! The types of events, with the names that the database and `--json` use for them.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventKind {
    /// The only high-volume event type. The store retains fewer of these.
    #[serde(rename = "agent.activity")]
    AgentActivity,
    #[serde(rename = "agent.answered")]
    AgentAnswered,
    #[serde(rename = "agent.asking")]
    AgentAsking,
    #[serde(rename = "agent.exited")]
    AgentExited,
    #[serde(rename = "agent.failed")]
    AgentFailed,
    #[serde(rename = "agent.launched")]
    AgentLaunched,
    #[serde(rename = "agent.prompt")]
    AgentPrompt,
    #[serde(rename = "agent.turn-ended")]
    AgentTurnEnded,
    #[serde(rename = "agent.waiting")]
    AgentWaiting,
    #[serde(rename = "agent.warning")]
    AgentWarning,
    #[serde(rename = "approval_received")]
    ApprovalReceived,
    #[serde(rename = "attempt.done")]
    AttemptDone,
    #[serde(rename = "attempt.started")]
    AttemptStarted,
    #[serde(rename = "call.refused")]
    CallRejected,
    #[serde(rename = "changes_requested")]
    ChangesRequested,
    #[serde(rename = "checks.failed")]
    ChecksFailed,
    #[serde(rename = "checks.passed")]
    ChecksPassed,
    #[serde(rename = "checks.started")]
    ChecksStarted,
    #[serde(rename = "gate.opened")]
    GateOpened,
    #[serde(rename = "landing.failed")]
    LandingFailed,
    #[serde(rename = "landing.queued")]
    LandingQueued,
    #[serde(rename = "phase.changed")]
    PhaseChanged,
    #[serde(rename = "prompt.failed")]
    PromptFailed,
    #[serde(rename = "prompt.queued")]
    PromptQueued,
    #[serde(rename = "pull_request.changed")]
    PullRequestChanged,
    #[serde(rename = "pull_request.opened")]
    PullRequestOpened,
    #[serde(rename = "research.done")]
    ResearchDone,
    #[serde(rename = "research.requested")]
    ResearchRequested,
    #[serde(rename = "review_fail")]
    ReviewFailed,
    #[serde(rename = "review_pass")]
    ReviewPassed,
    #[serde(rename = "stage.done")]
    StageDone,
    #[serde(rename = "stage.reopened")]
    StageReopened,
    #[serde(rename = "stage.skipped")]
    StageSkipped,
    #[serde(rename = "stage.started")]
    StageStarted,
    #[serde(rename = "stage.stuck")]
    StageRetriesExhausted,
    #[serde(rename = "task.broken")]
    TaskFailed,
    #[serde(rename = "task.created")]
    TaskCreated,
    #[serde(rename = "task.landed")]
    TaskLanded,
    #[serde(rename = "task.relocated")]
    TaskRelocated,
    #[serde(rename = "task.removed")]
    TaskRemoved,
    #[serde(rename = "task.renamed")]
    TaskRenamed,
    #[serde(rename = "task.restored")]
    TaskRestored,
    #[serde(rename = "task.state")]
    TaskState,
    #[serde(rename = "terminal.closed")]
    TerminalClosed,
    #[serde(rename = "workflow.finished")]
    WorkflowFinished,
    #[serde(rename = "worktree.copied")]
    WorktreeCopied,
    #[serde(rename = "worktree.created")]
    WorktreeCreated,
    #[serde(rename = "worktree.warning")]
    WorktreeWarning,
    /// A type that another version of natamux stored.
    #[serde(untagged)]
    Unknown(String),
}

impl Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
