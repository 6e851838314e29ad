//! Applies the outcome of a landing: the task finishes, is sent back to its agent, or returns to
//! its previous state.

use crate::daemon::features::landing::LandingQueue;
use crate::daemon::transitions::TaskTransaction;
use crate::error::{Error, Result};
use crate::git::{ObjectId, PullRequest};
use crate::record::{CloseTiming, LandingGoal};
use crate::task::{Event, EventKind, LifecycleState, State, TaskId};
use crate::text::{indent_lines, to_single_line};
use crate::workflow;
use crate::workflow::{Input, ReopenCause};

const FIX_HINT: &str = "Fix it in the worktree, then try again.";

pub enum LandingOutcome {
    Committed,
    /// None if the base branch had the work already.
    Landed(Option<ObjectId>),
    Opened {
        request: PullRequest,
        head: ObjectId,
    },
    ConflictMarkers {
        files: String,
    },
    Rejected {
        output: String,
    },
    Conflict {
        files: String,
        instructions: String,
    },
    CheckFailed {
        command: String,
        output: String,
    },
}

impl LandingQueue {
    pub(super) fn finish_landing(
        &self,
        id: TaskId,
        landing_outcome: Result<LandingOutcome>,
    ) -> Result<()> {
        self.tasks.update_task(id, |transaction| {
            let Some(landing) = transaction.record.end_landing() else { return Ok(()) };
            transaction.set_lifecycle_state(landing.previous_state);
            let outcome = landing_outcome
                .and_then(|landing_outcome| self.apply_outcome(transaction, landing_outcome));
            if let Err(error) = &outcome {
                transaction.add_event(
                    Event::new(EventKind::LandingFailed).with_field("reason", &error.message),
                );
                let verb = if landing.goal == LandingGoal::Commit { "committed" } else { "landed" };
                let line = format!("Not {verb}: {}", error.message);
                match transaction.record.task.lifecycle_state() {
                    LifecycleState::Gate(_) => {
                        transaction.set_lifecycle_state(LifecycleState::Gate(line))
                    }
                    LifecycleState::Done(_) => {
                        transaction.set_lifecycle_state(LifecycleState::Done(line))
                    }
                    _ => {}
                }
            }
            transaction.record.git_state.outcome = Some(outcome);
            Ok(())
        })
    }

    fn apply_outcome(
        &self,
        transaction: &mut TaskTransaction,
        landing_outcome: LandingOutcome,
    ) -> Result<String> {
        let (task, id) = (&transaction.record.task, transaction.record.task.id);
        let base = task.spec.base.as_ref().and_then(|base| base.start.branch.clone());
        let branch = task.worktree.as_ref().map(|worktree| worktree.branch.clone());
        let (base, branch) = (base.unwrap_or_default(), branch.unwrap_or_default());
        match landing_outcome {
            LandingOutcome::Committed => {
                self.complete_task(transaction, format!("Committed on {branch}"));
                Ok(format!("{id} is done. Its work is on {branch}; `natamux land {id}` merges it."))
            }
            LandingOutcome::Landed(commit) => {
                transaction.add_event(
                    Event::new(EventKind::TaskLanded)
                        .with_field("branch", &base)
                        .with_field("commit", &commit),
                );
                self.complete_task(transaction, format!("Landed on {base}"));
                transaction.record.git_state.landed = true;
                Ok(match commit {
                    Some(commit) => format!("Landed {id} on {base} as {}.", commit.as_short_hash()),
                    None => format!("{base} has the work of {id}."),
                })
            }
            LandingOutcome::Opened { request, head } => {
                let url = request.url.clone();
                transaction
                    .add_event(Event::new(EventKind::PullRequestOpened).with_field("url", &url));
                transaction.record.git_state.pull_request = Some(request);
                transaction.record.git_state.delivered_head = Some(head);
                self.complete_task(transaction, url.clone());
                Ok(format!("{id} is in the pull request {url}"))
            }
            LandingOutcome::Rejected { output } => {
                let output = indent_lines(&output);
                let prompt = format!(
                    "A git hook rejected the commit of your work. Fix the cause, and do not bypass \
                     the hook. It printed:\n{output}"
                );
                Err(self.send_task_back(
                    transaction,
                    Error::check_failed(format!("A git hook rejected the commit.{output}"))
                        .with_hint(FIX_HINT),
                    prompt,
                ))
            }
            LandingOutcome::Conflict { files, instructions } => {
                let error = Error::conflict(format!("{id} conflicts with {base} in {files}."));
                Err(self.send_task_back(
                    transaction,
                    error.with_hint(instructions.clone()),
                    instructions,
                ))
            }
            LandingOutcome::ConflictMarkers { files } => {
                let exemption = "If a file must contain them, set `conflict-marker-size=32` for it \
                                 in .gitattributes.";
                let error = Error::conflict(format!("{id} adds conflict markers to {files}."))
                    .with_hint(format!(
                        "Resolve them in the worktree, then land again. {exemption}"
                    ));
                let prompt = format!(
                    "Your work cannot land: it leaves conflict markers in {files}. Resolve each \
                     conflict, and remove the markers. {exemption}"
                );
                Err(self.send_task_back(transaction, error, prompt))
            }
            LandingOutcome::CheckFailed { command, output } => {
                let (command, output) = (to_single_line(&command, 200), indent_lines(&output));
                let prompt = format!(
                    "Your work was committed and rebased on {base}, and there the check `{command}` \
                     failed. Fix the cause, and do not weaken the check. Its output ends:\n{output}"
                );
                Err(self.send_task_back(
                    transaction,
                    Error::check_failed(format!("The check `{command}` failed on {base}.{output}"))
                        .with_hint(FIX_HINT),
                    prompt,
                ))
            }
        }
    }

    /// The git operation has already succeeded, so a workflow error is only logged.
    fn complete_task(&self, transaction: &mut TaskTransaction, line: String) {
        let approved = self.workflow.load_run(transaction).and_then(|run| match run.get_status() {
            workflow::WorkflowStatus::Gate { .. } => {
                let approval = self.workflow.build_approval(&transaction.record, &run)?;
                self.workflow.apply_input(transaction, run, approval).map(drop)
            }
            _ => Ok(()),
        });
        if let Err(error) = approved {
            tracing::warn!("{}: {error}", transaction.record.task.id);
        }
        // A shell's workflow may be at any stage.
        if let Some(workflow_summary) = &mut transaction.record.workflow_summary {
            workflow_summary.progress.phase = State::Done.to_string();
        }
        transaction.record.close_workflow_terminals(CloseTiming::Now);
        transaction.set_lifecycle_state(LifecycleState::Done(line));
    }

    /// A shell task has no agent, so `error` is returned to the user unchanged.
    fn send_task_back(
        &self,
        transaction: &mut TaskTransaction,
        error: Error,
        prompt: String,
    ) -> Error {
        if transaction.record.task.spec.agent.is_shell() {
            return error;
        }
        let reopened = self.workflow.load_run(transaction).and_then(|run| {
            self.workflow.apply_input(
                transaction,
                run,
                Input::Reopen(ReopenCause::Feedback(prompt)),
            )
        });
        match reopened {
            Ok(_) => {
                error.with_hint("The task was sent back to its agent, and will return for review.")
            }
            Err(_) => error,
        }
    }
}
