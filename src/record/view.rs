//! Converts a record to the view that clients get.

use crate::git::{Checks, PullRequest, PullRequestState};
use crate::protocol::{PullRequestView, TaskView, TerminalView};
use crate::record::{Record, WorkflowSummary};
use crate::task::{QuestionId, State};
use crate::workflow::AgentSlot;

pub fn build_pull_request_view(request: &PullRequest) -> PullRequestView {
    let state = match request.state {
        PullRequestState::Open => "open",
        PullRequestState::Closed => "closed",
        PullRequestState::Merged => "merged",
    };
    let ci = match request.checks {
        Checks::None => None,
        Checks::Passed => Some("passed"),
        Checks::Pending => Some("pending"),
        Checks::Failed => Some("failed"),
    };
    PullRequestView { url: request.url.clone(), state: state.into(), ci: ci.map(String::from) }
}

impl Record {
    pub fn to_view(&self, answerable: Vec<QuestionId>) -> TaskView {
        let is_shown =
            |it: &&WorkflowSummary| !self.is_plain_shell() || it.progress.last_check.is_some();
        let (task, workflow_summary) =
            (&self.task, self.workflow_summary.as_ref().filter(is_shown));
        let (spec, state, mut attention_items) =
            (&task.spec, task.get_state(), task.list_attention_items());
        // A landing prompts for input in its own pane.
        attention_items.iter_mut().for_each(|item| {
            item.terminal = item.terminal.or(self.git_state.get_landing_terminal())
        });
        let terminals = task.terminals.iter().map(|(&number, terminal)| {
            let session = terminal.session.as_ref();
            TerminalView {
                number,
                role: terminal
                    .role
                    .clone()
                    .filter(|_| terminal.get_slot() != Some(AgentSlot::new_main().as_str())),
                agent: session
                    .filter(|session| session.is_live())
                    .map(|session| session.agent.clone()),
                in_dialog: session.is_some_and(|session| session.has_dialog()),
            }
        });
        let phase =
            workflow_summary.map(|workflow_summary| workflow_summary.progress.phase.clone());
        TaskView {
            id: task.id,
            title: spec.title.clone(),
            state,
            state_changed_at: self.state_changed_at,
            stage: workflow_summary.map(|workflow_summary| workflow_summary.stage.clone()),
            phase: if state == State::Failed { Some(state.to_string()) } else { phase },
            progress: workflow_summary.map(|workflow_summary| workflow_summary.progress.clone()),
            agent: spec.agent.clone(),
            model: spec.model.clone(),
            workflow: spec.workflow.clone(),
            summary: task.format_summary(),
            needs_you: !attention_items.is_empty(),
            needs: attention_items,
            answerable,
            repository: spec.repository.clone(),
            directory: task.get_directory().to_owned(),
            worktree: task.worktree.as_ref().map(|worktree| worktree.path.clone()),
            branch: task.worktree.as_ref().map(|worktree| worktree.branch.clone()),
            base: spec.base.as_ref().map(|base| base.name.clone()),
            session_dir: self.get_session_directory(),
            parent: task.parent,
            after: spec.after.clone(),
            comparison_group: spec.comparison_group,
            created_at: task.created_at,
            terminals: terminals.collect(),
            gate: self
                .workflow_summary
                .as_ref()
                .and_then(|workflow_summary| workflow_summary.gate.clone())
                .filter(|_| state == State::Review),
            changes: self.git_state.changes,
            overlaps: self.git_state.overlaps.clone(),
            usage: task.get_total_usage(),
            pull_request: self.git_state.pull_request.as_ref().map(build_pull_request_view),
            landed: self.git_state.landed,
            removed: self.git_state.is_removed(),
            warnings: self.git_state.warnings.clone(),
        }
    }
}
