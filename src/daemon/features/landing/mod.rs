//! Validates landing requests, and adds them to the repository's queue.

mod job;
mod outcome;
mod pane;
mod recovery;
mod step;

use std::rc::Rc;
use std::time::Duration;

pub use step::run_step;

use crate::config::Environment;
use crate::daemon::features::check_runner::CheckRunner;
use crate::daemon::services::Services;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::jobs::Jobs;
use crate::daemon::services::keeper_client::KeeperHandle;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::terminal_manager::TerminalManager;
use crate::daemon::services::trust_store::TrustStore;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::daemon::services::worktrees::Worktrees;
use crate::daemon::transitions::preconditions::require_not_removed;
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::git::{Repository, Strategy};
use crate::record::{Landing, LandingGoal, Record};
use crate::screen::ScreenHandle;
use crate::store::Store;
use crate::task::{Event, EventKind, LifecycleState, State, TaskId, Timestamp};

/// The settings that apply to a landing.
struct LandingConfig {
    checks: Vec<String>,
    timeout: Duration,
    strategy: Strategy,
    /// The patterns of the `copy` setting.
    copy: Vec<String>,
}

pub struct LandingOptions {
    pub goal: LandingGoal,
    /// None selects the default message.
    pub message: Option<String>,
    pub allow_unreviewed: bool,
}

fn is_at_last_gate(record: &Record) -> bool {
    let gate = record.workflow_summary.as_ref().and_then(|summary| summary.gate.as_ref());
    record.task.get_state() != State::Cancelled && gate.is_some_and(|gate| gate.is_last)
}

/// Fails if an agent started a turn after `done_at`. The turn that submitted the work may finish.
fn require_idle_agents(record: &Record, done_at: Timestamp) -> Result<()> {
    let (task, is_manual_work) = (&record.task, !is_at_last_gate(record));
    match task.iter_sessions().find(|(_, session)| {
        session.is_mid_turn()
            && session.is_live()
            && (is_manual_work || session.turn_since() > done_at)
    }) {
        None => Ok(()),
        Some(_) => Err(Error::invalid_state(format!(
            "The agent of {} is in the middle of a turn.",
            task.id
        ))
        .with_hint("Let it finish or interrupt it, then land again.")),
    }
}

fn require_landable(record: &Record) -> Result<()> {
    let (task, id, state) = (&record.task, record.task.id, record.task.get_state());
    require_not_removed(record)?;
    if task.spec.base.is_none() {
        return Err(Error::invalid_state(format!(
            "{id} has no worktree, so it has no branch to land."
        ))
        .with_hint(format!(
            "Its changes are in {}. Commit them there.",
            task.get_directory().display()
        )));
    }
    let is_shell = task.spec.agent.is_shell()
        && matches!(
            task.lifecycle_state(),
            LifecycleState::Working | LifecycleState::RetriesExhausted(_)
        );
    if record.git_state.landing.is_some() {
        return Err(Error::invalid_state(format!("{id} is landing already.")));
    }
    if is_shell || state == State::Done || (state == State::Review && is_at_last_gate(record)) {
        return require_idle_agents(record, record.state_changed_at);
    }
    let error = Error::invalid_state(format!(
        "Cannot land {id}: it is {state}, and its work is not finished."
    ));
    Err(match (state, &record.workflow_summary, &task.worktree) {
        (State::Cancelled, _, Some(worktree)) => {
            error.with_hint(format!("Its work is still in {}.", worktree.path.display()))
        }
        (State::Review, ..) => {
            error.with_hint(format!("More stages follow `natamux approve {id}`."))
        }
        (_, Some(_), _) => {
            error.with_hint(format!("Wait for its review, or skip the stage: natamux skip {id}"))
        }
        _ => error,
    })
}

/// Lands tasks, one at a time per repository.
pub struct LandingQueue {
    data: DataDir,
    database: Rc<Store>,
    screen: ScreenHandle,
    keeper: Rc<KeeperHandle>,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    terminals: Rc<TerminalManager>,
    trust: Rc<TrustStore>,
    workflow: Rc<WorkflowDriver>,
    checks: Rc<CheckRunner>,
    jobs: Rc<Jobs>,
    worktrees: Rc<Worktrees>,
}

impl LandingQueue {
    pub fn new(services: &Services, checks: &Rc<CheckRunner>) -> Rc<Self> {
        Rc::new(Self {
            data: services.data.clone(),
            database: Rc::clone(&services.database),
            screen: services.screen.clone(),
            keeper: Rc::clone(&services.keeper),
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
            terminals: Rc::clone(&services.terminals),
            trust: Rc::clone(&services.trust),
            workflow: Rc::clone(&services.workflow),
            checks: Rc::clone(checks),
            jobs: Rc::clone(&services.jobs),
            worktrees: Rc::clone(&services.worktrees),
        })
    }

    pub fn get_landing_message(&self, id: TaskId) -> Result<String> {
        let record = self.tasks.get_record(id)?;
        require_landable(&record)?;
        self.build_default_message(&record)
    }

    fn build_default_message(&self, record: &Record) -> Result<String> {
        if let Some(message) = &record.git_state.message {
            return Ok(message.clone());
        }
        let run = self.database.load_run(record.task.id)?;
        let proposed = run.as_ref().and_then(|run| run.commit_message());
        let message = proposed.unwrap_or(&record.task.spec.title).trim();
        Ok(match record.git_state.issue {
            Some(number) => format!("{message}\n\nCloses #{number}"),
            None => message.to_owned(),
        })
    }

    pub async fn land_task(
        &self,
        id: TaskId,
        options: LandingOptions,
        onto: Option<String>,
        client: &Environment,
    ) -> Result<String> {
        if options.message.as_ref().is_some_and(|message| message.trim().is_empty()) {
            return Err(Error::invalid_input("The commit message is empty."));
        }
        // A command that is run again after a kill joins the landing that the new daemon resumed.
        let is_same_request = |landing: &Landing| {
            landing.goal == options.goal
                && landing.allow_unreviewed >= options.allow_unreviewed
                && options.message.as_ref().is_none_or(|message| *message == landing.message)
        };
        let record = self.tasks.get_record(id)?;
        let target = record.task.spec.base.as_ref().map(|base| &base.start.branch);
        if record.git_state.landing.as_ref().is_some_and(is_same_request)
            && (onto.is_none() || target == Some(&onto))
        {
            return self.jobs.wait_for_outcome(id).await;
        }
        require_landable(&*self.tasks.get_record(id)?)?;
        if let Some(branch) = onto {
            self.worktrees
                .track_remote_branch(
                    self.tasks.get_record(id)?.task.get_directory(),
                    &branch,
                    client,
                )
                .await?;
            self.change_base_branch(id, branch).await?;
        }
        let dependencies = self.enqueue_landing(id, options, client)?;
        let mut lines = Vec::new();
        for task in dependencies {
            lines.extend(self.jobs.wait_for_outcome(task).await);
        }
        lines.push(self.jobs.wait_for_outcome(id).await?);
        Ok(lines.join("\n"))
    }

    /// The last gate commits the work before it finishes the task.
    pub async fn approve_task(&self, id: TaskId, client: &Environment) -> Result<String> {
        let record = self.tasks.get_record(id)?;
        if record.git_state.landing.is_some() {
            return Err(Error::invalid_state(format!("{id} is landing already.")));
        }
        if !is_at_last_gate(&record) || record.task.worktree.is_none() {
            return self.workflow.apply_user_input(id, |run, transaction| {
                self.workflow.build_approval(&transaction.record, run)
            });
        }
        let options =
            LandingOptions { goal: LandingGoal::Commit, message: None, allow_unreviewed: false };
        self.enqueue_landing(id, options, client)?;
        self.jobs.wait_for_outcome(id).await
    }

    async fn change_base_branch(&self, id: TaskId, branch: String) -> Result<()> {
        let (directory, name) =
            (self.tasks.get_record(id)?.task.get_directory().to_owned(), branch.clone());
        let found = run_blocking(move || {
            Repository::discover_required(&directory)?.resolve_base(&directory, Some(&name))
        })
        .await?;
        self.tasks.update_task(id, |transaction| {
            let task = &mut transaction.record.task;
            let own = task.worktree.as_ref().map(|worktree| &worktree.branch);
            if found.branch.as_ref() != Some(&branch) || own == Some(&branch) {
                return Err(Error::invalid_input(format!(
                    "`{branch}` is not a local branch that {id} can land on."
                )));
            }
            if let Some(base) = &mut task.spec.base {
                (base.name, base.start.branch) = (branch, found.branch);
            }
            Ok(())
        })
    }

    /// Enqueues the unlanded tasks that `id` is stacked on, then `id` itself. Returns those
    /// dependencies.
    fn enqueue_landing(
        &self,
        id: TaskId,
        LandingOptions { goal, message, allow_unreviewed }: LandingOptions,
        client: &Environment,
    ) -> Result<Vec<TaskId>> {
        let record = self.tasks.get_record(id)?;
        self.workflow.prepare_to_reopen(id, client)?;
        if goal != LandingGoal::Commit {
            require_landable(&record)?;
            self.load_landing_config(&record)?;
            record
                .task
                .spec
                .base
                .iter()
                .try_for_each(|base| base.start.get_target_branch().map(drop))?;
        }
        // Reject an invalid gate document now, not after the work has landed.
        if let Some(mut run) = self.database.load_run(id)?.filter(|_| is_at_last_gate(&record)) {
            run.apply_input(self.workflow.build_approval(&record, &run)?, Timestamp::now())?;
        }
        let mut dependencies = Vec::new();
        for parent in
            self.list_unlanded_parents(&record).into_iter().filter(|_| goal == LandingGoal::Merge)
        {
            let enqueued = match self.tasks.get_record(parent)?.git_state.clone() {
                work if work.landing.is_some() => continue,
                work if work.get_open_pull_request().is_some() => {
                    Err(Error::invalid_state("It has a pull request open.")
                        .with_hint(format!("Merge that first, or run `natamux land {id} --pr`.")))
                }
                _ => self.enqueue_landing(
                    parent,
                    LandingOptions { goal, message: None, allow_unreviewed },
                    client,
                ),
            };
            dependencies.extend(enqueued.map_err(|error| Error {
                message: format!(
                    "{id} builds on {parent}, which must land first. {}",
                    error.message
                ),
                ..error
            })?);
            dependencies.push(parent);
        }
        let explicit_message = message.clone();
        let message = message.map_or_else(|| self.build_default_message(&record), Ok)?;
        let queue = self.tasks.list_records(|other| other.git_state.landing.is_some());
        let last = queue
            .iter()
            .filter_map(|other| Some(other.git_state.landing.as_ref()?.sequence_number))
            .max();
        // Signing and pushing need the keys and the SSH agent of the requesting client.
        self.environments.set_environment(id, client);
        self.tasks.update_task(id, |transaction| {
            let previous_state = transaction.record.task.lifecycle_state().clone();
            let (sequence_number, requested_at) = (last.unwrap_or(0) + 1, transaction.now);
            let landing = Landing {
                goal,
                message,
                sequence_number,
                requested_at,
                previous_state,
                terminal: None,
                allow_unreviewed,
            };
            (transaction.record.git_state.landing, transaction.record.git_state.outcome) =
                (Some(landing), None);
            transaction.record.git_state.message =
                explicit_message.or(transaction.record.git_state.message.take());
            transaction.add_event(Event::new(EventKind::LandingQueued).with_field("goal", goal));
            transaction.set_lifecycle_state(LifecycleState::Busy("Committing".to_owned()));
            Ok(dependencies)
        })
    }

    fn list_unlanded_parents(&self, record: &Record) -> Vec<TaskId> {
        let is_unlanded =
            |id: &TaskId| self.tasks.get_record(*id).is_ok_and(|parent| !parent.git_state.landed);
        record.git_state.stacked_on.iter().copied().filter(is_unlanded).collect()
    }

    /// The checks come from the main checkout as it is now, so they must still be approved.
    fn load_landing_config(&self, record: &Record) -> Result<LandingConfig> {
        let (id, settings) = (record.task.id, self.environments.load_settings(record)?);
        if !self.trust.is_approved(&settings.project, None)? {
            return Err(Error::untrusted(
                "The repository defines commands that you have not approved.",
            )
            .with_hint("Review them with `natamux trust`, then land again."));
        }
        let run = self
            .database
            .load_run(id)?
            .ok_or_else(|| Error::invalid_state(format!("{id} has not started.")))?;
        let ((own, timeout), mut checks) = (run.get_stage_checks(), settings.config.checks);
        checks.extend(Vec::from_iter(own.iter().filter(|it| !checks.contains(it)).cloned()));
        Ok(LandingConfig {
            checks,
            timeout,
            strategy: settings.config.land,
            copy: settings.config.copy,
        })
    }
}
