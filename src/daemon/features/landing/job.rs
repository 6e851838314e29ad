//! The landing job: waits in the queue, then runs the git steps and checks. Every step is
//! idempotent, so a new daemon restarts a pending landing from the beginning.

use std::time::Duration;

use crate::daemon::features::landing::LandingQueue;
use crate::daemon::features::landing::outcome::LandingOutcome;
use crate::daemon::features::landing::pane::create_interrupted_error;
use crate::daemon::features::landing::step::{ReviewRequirement, Step, StepResult};
use crate::error::{Error, Result};
use crate::git;
use crate::git::{RebasedWork, Snapshot};
use crate::record::{Landing, LandingGoal, Record};
use crate::task::{LifecycleState, TaskId, TerminalId, Timestamp};
use crate::workflow::Outcome;

/// How often the work is rebased and checked while its base keeps moving.
const MAX_ATTEMPTS: usize = 5;

/// An agent that has submitted its work counts as idle after this long without a hook.
const AGENT_IDLE_TIMEOUT: Duration = Duration::from_secs(3);

impl LandingQueue {
    pub async fn run_landing(&self, id: TaskId) -> Result<()> {
        let Some(landing) = self.tasks.get_record(id)?.git_state.landing.clone() else {
            return Ok(());
        };
        if landing.goal != LandingGoal::Commit {
            self.wait_for_agents(id).await?;
            self.wait_for_queue_position(id, landing.sequence_number).await?;
        }
        let terminal = self.open_landing_pane(id)?;
        let steps = self.run_steps(terminal, &landing);
        let outcome =
            self.terminals.run_while_open(terminal, "The landing's pane was closed.", steps).await;
        self.finish_landing(id, outcome)
    }

    async fn wait_for_agents(&self, id: TaskId) -> Result<()> {
        let is_idle = |record: &Record| {
            !record.task.iter_sessions().any(|(_, session)| {
                session.is_mid_turn()
                    && Timestamp::now().duration_since(session.last_activity_at())
                        < AGENT_IDLE_TIMEOUT
            })
        };
        while !is_idle(&*self.tasks.get_record(id)?) {
            self.set_landing_state(
                id,
                LifecycleState::Busy("Waiting for the agent's turn to end".to_owned()),
            );
            let _ =
                tokio::time::timeout(AGENT_IDLE_TIMEOUT / 10, self.tasks.wait_until(id, is_idle))
                    .await;
        }
        Ok(())
    }

    async fn wait_for_queue_position(&self, id: TaskId, sequence_number: u64) -> Result<()> {
        let repository = self.tasks.get_record(id)?.task.spec.repository.clone();
        let get_queue_position = |record: &Record| {
            let landing =
                record.git_state.landing.as_ref().filter(|it| it.goal != LandingGoal::Commit)?;
            (record.task.spec.repository == repository && landing.sequence_number < sequence_number)
                .then_some(landing.sequence_number)
        };
        loop {
            let queue = self.tasks.list_records(|record| get_queue_position(record).is_some());
            let Some(predecessor) = queue.iter().max_by_key(|record| get_queue_position(record))
            else {
                return Ok(());
            };
            let predecessor = predecessor.task.id;
            self.set_landing_state(
                id,
                LifecycleState::Busy(format!("Waiting to land, behind {predecessor}")),
            );
            self.tasks
                .wait_until(predecessor, |record| get_queue_position(record).is_none())
                .await?;
        }
    }

    async fn run_steps(&self, terminal: TerminalId, landing: &Landing) -> Result<LandingOutcome> {
        let (id, record) = (terminal.task, self.tasks.get_record(terminal.task)?);
        let parents = self.list_unlanded_parents(&record);
        if let (Some(parent), LandingGoal::Merge) = (parents.first(), landing.goal) {
            return Err(Error::invalid_state(format!(
                "{id} builds on {parent}, which did not land."
            ))
            .with_hint(format!("`natamux show {parent}` says why.")));
        }
        if landing.goal != LandingGoal::Commit {
            super::require_idle_agents(&record, landing.requested_at)?;
        }
        let commit = match landing.goal {
            LandingGoal::Commit => Step::CommitOnBranch,
            _ => Step::CommitForLanding {
                copy_patterns: self.load_landing_config(&record)?.copy,
                review: (!landing.allow_unreviewed).then(|| ReviewRequirement {
                    seen: record.git_state.get_last_seen_snapshot().cloned(),
                    store: self.worktrees.get_snapshot_store(&record),
                }),
            },
        };
        let (mut head, is_empty) = match self.run_git_step(terminal, "Committing", commit).await? {
            StepResult::Committed { head, is_empty } => (head, is_empty),
            report => return to_landing_outcome(id, report),
        };
        if landing.goal == LandingGoal::Commit {
            return Ok(LandingOutcome::Committed);
        }
        if is_empty && record.git_state.stacked_on.is_empty() {
            return Err(Error::invalid_state(format!(
                "{id} has no changes, so there is nothing to land."
            )));
        }
        let target = record
            .task
            .spec
            .base
            .as_ref()
            .ok_or_else(create_interrupted_error)?
            .start
            .get_target_branch()?;
        for _ in 0..MAX_ATTEMPTS {
            let (description, rebase) = match landing.goal {
                LandingGoal::PullRequest => (
                    format!("Rebasing on the remote's {target}"),
                    Step::RebaseOnRemote(head.clone()),
                ),
                _ => (format!("Rebasing on {target}"), Step::Rebase(head.clone())),
            };
            // A rebase would leave out the work that it builds on, which its pull request needs.
            let rebased = match parents.is_empty() {
                true => match self.run_git_step(terminal, &description, rebase).await? {
                    StepResult::Rebased(rebased) => Some(self.record_new_base(id, rebased)?),
                    report => return to_landing_outcome(id, report),
                },
                false => None,
            };
            head = rebased.as_ref().map_or(head, |rebased| rebased.head.clone());
            let config = self.load_landing_config(&record)?;
            self.set_landing_state(id, LifecycleState::Busy("Running the checks".to_owned()));
            if let Outcome::Failed { command, output } =
                self.checks.run_commands(terminal, &config.checks, config.timeout).await?
            {
                return Ok(LandingOutcome::CheckFailed { command, output });
            }
            super::require_idle_agents(&*self.tasks.get_record(id)?, landing.requested_at)?;
            let (is_rebased, strategy) = (rebased.is_some(), config.strategy);
            let (description, step) = match rebased.filter(|_| landing.goal == LandingGoal::Merge) {
                Some(work) => {
                    let was_checked = !config.checks.is_empty();
                    (format!("Moving {target}"), Step::MoveBase { work, strategy, was_checked })
                }
                None => (
                    "Opening the pull request".to_owned(),
                    Step::OpenPullRequest { head: head.clone(), strategy, is_rebased },
                ),
            };
            match self.run_git_step(terminal, &description, step).await? {
                StepResult::Landing(git::Landing::BaseMoved) => {}
                report @ StepResult::Landing(_) => {
                    self.tasks.update_task(id, |transaction| {
                        transaction.record.git_state.delivered_head = Some(head);
                        Ok(())
                    })?;
                    return to_landing_outcome(id, report);
                }
                report => return to_landing_outcome(id, report),
            }
        }
        Err(Error::conflict(format!(
            "{target} moved during each of {MAX_ATTEMPTS} runs of the checks."
        ))
        .with_hint("Land again once the branch stops changing."))
    }

    /// Moves the task's diff base to the rebase target. The rebase does not change the task's diff,
    /// so its review stays valid.
    fn record_new_base(&self, id: TaskId, rebased: RebasedWork) -> Result<RebasedWork> {
        self.tasks.update_task(id, |transaction| {
            let base =
                transaction.record.task.spec.base.as_mut().ok_or_else(create_interrupted_error)?;
            base.start = rebased.onto.clone();
            let work = &mut transaction.record.git_state;
            if work.get_last_seen_snapshot().is_some()
                && work.landing.as_ref().is_some_and(|it| !it.allow_unreviewed)
            {
                let (tree, fork) = (rebased.tree.clone(), rebased.onto.commit.clone());
                work.seen = Some(Snapshot { tree, fork });
            }
            Ok(rebased)
        })
    }
}

/// Converts the result of a final step.
fn to_landing_outcome(id: TaskId, report: StepResult) -> Result<LandingOutcome> {
    Ok(match report {
        StepResult::Rejected(output) => LandingOutcome::Rejected { output },
        StepResult::Conflict { files, instructions } => {
            LandingOutcome::Conflict { files, instructions }
        }
        StepResult::Landing(git::Landing::Landed(commit)) => LandingOutcome::Landed(Some(commit)),
        StepResult::Landing(git::Landing::AlreadyLanded) => LandingOutcome::Landed(None),
        StepResult::Opened { request, head } => LandingOutcome::Opened { request, head },
        StepResult::ConflictMarkers(files) => LandingOutcome::ConflictMarkers { files },
        StepResult::ChangedSinceReview(files) => {
            return Err(Error::unreviewed(format!(
                "Files of {id} changed after you saw its diff: {files}."
            ))
            .with_hint(format!(
                "Review it or run `natamux diff {id}`, then land again; or land with --yes."
            )));
        }
        StepResult::OmittedFromDiff(files) => {
            return Err(Error::unreviewed(format!(
                "The diff of {id} omits files that are too large or that git is told to skip: {files}."
            ))
            .with_hint(format!("Delete, ignore or revert them; or run `natamux land {id} --yes`.")));
        }
        StepResult::ChangedDuringChecks(files) => {
            return Err(Error::conflict(format!("Files of {id} changed while the checks ran: {files}."))
                .with_hint("Review the changes, then land again. A check must leave tracked files as they are."));
        }
        other => return Err(Error::internal(format!("A git step ended unexpectedly: {other:?}"))),
    })
}
