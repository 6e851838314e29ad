//! The git state of a task: its diff statistics, review snapshots, landing and removal.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::git::{ObjectId, PullRequest, PullRequestState, Snapshot};
use crate::protocol::{Changes, Overlap};
use crate::record::Record;
use crate::task::{LifecycleState, TaskId, TerminalNumber, Timestamp};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitState {
    /// The GitHub issue that the task was created from.
    pub issue: Option<u64>,
    /// HEAD at creation, for an agent task with no worktree.
    #[serde(rename = "began_at")]
    pub start_commit: Option<ObjectId>,
    /// The unlanded tasks whose commits are included in this task's start commit.
    pub stacked_on: Vec<TaskId>,
    /// The index of the task's port block, while the task is active.
    #[serde(rename = "ports")]
    pub port_block: Option<u32>,
    pub changes: Option<Changes>,
    pub overlaps: Vec<Overlap>,
    /// The files at the end of the user's last review in the workspace.
    pub reviewed: Option<Snapshot>,
    /// The files as the user last saw them, in a review or with `diff`. A landing must match them.
    pub seen: Option<Snapshot>,
    /// Failures during the creation of the worktree that left it usable.
    pub warnings: Vec<String>,
    /// The commit of its branch that last landed, or was pushed for its pull request.
    pub delivered_head: Option<ObjectId>,
    /// The user's last commit message, which a retry reuses.
    pub message: Option<String>,
    pub landing: Option<Landing>,
    pub landed: bool,
    pub pull_request: Option<PullRequest>,
    pub removal: Option<Removal>,
    /// The result of the latest landing, removal or restore. None if it was interrupted.
    pub outcome: Option<Result<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    pub goal: LandingGoal,
    pub message: String,
    /// The position in the repository's landing queue.
    #[serde(rename = "ticket")]
    pub sequence_number: u64,
    #[serde(rename = "asked_at")]
    pub requested_at: Timestamp,
    /// The state to restore if the landing fails.
    #[serde(rename = "former")]
    pub previous_state: LifecycleState,
    /// The terminal that displays git's prompts and the output of the checks.
    pub terminal: Option<TerminalNumber>,
    /// `--yes` was given.
    #[serde(default)]
    pub allow_unreviewed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LandingGoal {
    /// Only commits on the task's own branch.
    Commit,
    Merge,
    PullRequest,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    pub phase: RemovalPhase,
    /// The record that a restore reinstates.
    #[serde(rename = "former")]
    pub previous_record: Box<Record>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RemovalPhase {
    Removing,
    Removed,
    Restoring,
    /// The files are restored, and the task is listed while `copy` and `setup` run.
    SettingUp,
}

impl GitState {
    pub fn get_last_seen_snapshot(&self) -> Option<&Snapshot> {
        self.seen.as_ref().or(self.reviewed.as_ref())
    }

    pub fn get_removal_phase(&self) -> Option<RemovalPhase> {
        self.removal.as_ref().map(|removal| removal.phase)
    }

    pub fn is_removed(&self) -> bool {
        matches!(self.get_removal_phase(), Some(RemovalPhase::Removed | RemovalPhase::Restoring))
    }

    pub fn get_landing_terminal(&self) -> Option<TerminalNumber> {
        self.landing.as_ref()?.terminal
    }

    pub fn get_open_pull_request(&self) -> Option<&PullRequest> {
        self.pull_request.as_ref().filter(|request| request.state == PullRequestState::Open)
    }

    /// Whether a removal, restore, landing or pull request is pending, even in a final state.
    pub fn has_pending_operation(&self) -> bool {
        self.get_removal_phase().is_some_and(|phase| phase != RemovalPhase::Removed)
            || self.landing.is_some()
            || self.get_open_pull_request().is_some()
    }
}

impl Record {
    /// Excludes the landed commits from the task's diff, because the task is active again.
    pub fn begin_follow_up_work(&mut self) {
        let git_state = &mut self.git_state;
        let merged = git_state.pull_request.take_if(|it| it.state == PullRequestState::Merged);
        // The remote may have squashed the pull request, which leaves no trace in the history.
        if let (Some(_), Some(head), Some(base)) = (
            merged,
            git_state.delivered_head.take_if(|_| git_state.landed),
            &mut self.task.spec.base,
        ) {
            base.start.commit = head;
        }
        git_state.landed = false;
    }

    pub fn end_landing(&mut self) -> Option<Landing> {
        let landing = self.git_state.landing.take()?;
        landing.terminal.inspect(|number| self.close_terminal(*number));
        Some(landing)
    }
}
