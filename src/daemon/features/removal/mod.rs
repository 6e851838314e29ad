//! Removes tasks, and restores them to their previous state.

mod saved_work;
mod shells;

use std::rc::Rc;

use crate::config::{Environment, Settings};
use crate::daemon::features::diff_stats::DiffStatsTracker;
use crate::daemon::features::provisioning::Provisioner;
use crate::daemon::features::scheduler::Scheduler;
use crate::daemon::services::Services;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::jobs::{Job, Jobs};
use crate::daemon::services::session_files::SessionFiles;
use crate::daemon::services::task_processes::TaskProcesses;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::trust_store::TrustStore;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::daemon::services::worktrees::Worktrees;
use crate::daemon::transitions::TaskTransaction;
use crate::daemon::transitions::preconditions::{is_startup_complete, require_not_removed};
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::git;
use crate::record::{GitState, Removal, RemovalPhase};
use crate::screen::ScreenHandle;
use crate::store::Store;
use crate::task::{Event, EventKind, LifecycleState, TaskId, UNTRUSTED};

pub struct TaskRemover {
    data: DataDir,
    database: Rc<Store>,
    screen: ScreenHandle,
    environments: Rc<EnvironmentStore>,
    session_files: Rc<SessionFiles>,
    tasks: Rc<TaskStore>,
    trust: Rc<TrustStore>,
    workflow: Rc<WorkflowDriver>,
    jobs: Rc<Jobs>,
    worktrees: Rc<Worktrees>,
    processes: Rc<TaskProcesses>,
    provisioner: Rc<Provisioner>,
    scheduler: Rc<Scheduler>,
    diff_stats: Rc<DiffStatsTracker>,
    /// Held while saved work is deleted, so that no restore begins meanwhile.
    prune_lock: tokio::sync::Mutex<()>,
}

impl TaskRemover {
    pub fn new(
        services: &Services,
        provisioner: &Rc<Provisioner>,
        scheduler: &Rc<Scheduler>,
        diff_stats: &Rc<DiffStatsTracker>,
    ) -> Rc<Self> {
        Rc::new(Self {
            data: services.data.clone(),
            database: Rc::clone(&services.database),
            screen: services.screen.clone(),
            environments: Rc::clone(&services.environments),
            session_files: Rc::clone(&services.session_files),
            tasks: Rc::clone(&services.tasks),
            trust: Rc::clone(&services.trust),
            workflow: Rc::clone(&services.workflow),
            jobs: Rc::clone(&services.jobs),
            worktrees: Rc::clone(&services.worktrees),
            processes: Rc::clone(&services.processes),
            provisioner: Rc::clone(provisioner),
            scheduler: Rc::clone(scheduler),
            diff_stats: Rc::clone(diff_stats),
            prune_lock: tokio::sync::Mutex::default(),
        })
    }

    /// A repeated call joins the removal, finishes it after a failure, or reports that it is done.
    pub async fn remove_task(&self, id: TaskId, client: &Environment) -> Result<String> {
        if self.tasks.get_record(id)?.git_state.removal.is_none() {
            // `prune` shows whether the saved work has landed.
            self.diff_stats.detect_follow_up_work(id).await?;
            // Validate the removal before any agent is terminated.
            self.worktrees.with_worktree(id, client, |worktree| worktree.check_removable()).await?;
            self.find_shells_in_worktree(&*self.tasks.get_record(id)?).await?;
        }
        let record = self.tasks.get_record(id)?;
        match record.git_state.get_removal_phase() {
            None => {}
            Some(RemovalPhase::Removing) => return self.jobs.wait_for_outcome(id).await,
            Some(RemovalPhase::Removed) if matches!(record.git_state.outcome, Some(Ok(_))) => {
                return Ok(format!("{id} is already removed."));
            }
            Some(RemovalPhase::Removed) => {
                return self.enter_phase(id, RemovalPhase::Removing, client).await;
            }
            Some(_) => require_not_removed(&record)?,
        }
        if record.git_state.landing.is_some() {
            return Err(Error::invalid_state(format!("{id} is landing."))
                .with_hint("Wait for the landing to finish, or cancel the task."));
        }
        if record.task.worktree.is_none() && self.jobs.is_running(id, &Job::Provision) {
            return Err(Error::invalid_state(format!(
                "git is still creating the worktree of {id}."
            ))
            .with_hint("Try again in a moment."));
        }
        let documents = self.session_files.read_all_documents(&record)?;
        self.environments.set_environment(id, client);
        self.tasks.update_task(id, |transaction| {
            transaction
                .change
                .documents
                .extend(documents.into_iter().map(|(path, text)| (path, Some(text))));
            let previous = Box::new(transaction.record.clone());
            transaction.record.stop_all_work();
            if !transaction.record.task.get_state().is_final() {
                transaction.set_lifecycle_state(LifecycleState::Cancelled);
            }
            transaction.record.git_state.removal =
                Some(Removal { phase: RemovalPhase::Removing, previous_record: previous });
            Ok(())
        })?;
        self.jobs.wait_for_outcome(id).await
    }

    async fn enter_phase(
        &self,
        id: TaskId,
        phase: RemovalPhase,
        client: &Environment,
    ) -> Result<String> {
        self.environments.set_environment(id, client);
        self.tasks.update_task(id, |transaction| {
            transaction.set_removal_phase(phase, None);
            Ok(())
        })?;
        self.jobs.wait_for_outcome(id).await
    }

    pub async fn run_removal(self: &Rc<Self>, id: TaskId) -> Result<()> {
        let process_note = match self.processes.end_task_processes(id).await {
            Ok(note) => note.map(|it| format!("\n{it}")).unwrap_or_default(),
            Err(error) => return self.reinstate_task(id, Err(error)),
        };
        let (record, environment) =
            (self.tasks.get_record(id)?, self.environments.get_environment(id));
        let mut shells = Vec::new();
        let removal = async {
            shells = self.find_shells_in_worktree(&record).await?;
            self.worktrees.with_worktree(id, &environment, |worktree| worktree.remove()).await
        };
        let removed = removal.await.map(Option::unwrap_or_default);
        if let Err(error) = &removed {
            let is_removed =
                self.worktrees.with_worktree(id, &environment, |it| it.is_removed()).await;
            if is_removed != Ok(Some(true)) {
                return self.reinstate_task(id, Err(error.clone()));
            }
        }
        self.relocate_shells(&record, shells);
        if let Some(trash) = self.worktrees.get_trash_slot(&record) {
            // What cannot be deleted is reported by `prune`.
            tokio::task::spawn_local(run_blocking(move || trash.delete_garbage()));
        }
        let caches = removed.iter().flat_map(|removed| removed.dropped_caches.clone());
        let caches =
            Some(git::format_paths(&Vec::from_iter(caches))).filter(|names| !names.is_empty());
        let outcome = match removed {
            Ok(_) => {
                let note = caches
                    .as_ref()
                    .map_or_default(|it| format!("\nDeleted cache directories: {it}."));
                Ok(format!(
                    "Removed {id}. `natamux restore {id}` brings it back.{process_note}{note}"
                ))
            }
            Err(error) => Err(Error::new(
                error.kind,
                format!(
                    "{id} is saved and its worktree is removed, but the cleanup failed. {}",
                    error.message
                ),
            )
            .with_hint(format!("Run `natamux remove {id}` again to finish."))),
        };
        self.tasks.update_task(id, |transaction| {
            transaction
                .add_event(Event::new(EventKind::TaskRemoved).with_field("not_saved", &caches));
            transaction.set_removal_phase(RemovalPhase::Removed, Some(outcome));
            Ok(())
        })
    }

    /// A repeated call joins the restore, or reports that it is done.
    pub async fn restore_task(&self, id: TaskId, client: &Environment) -> Result<String> {
        self.jobs
            .wait_for_jobs(id, |it| {
                it.git_state.get_removal_phase() != Some(RemovalPhase::Removing)
            })
            .await?;
        drop(self.prune_lock.lock().await);
        let line = match self.tasks.get_record(id)?.git_state.get_removal_phase() {
            None if self.database.find_last_event_time(id, EventKind::TaskRestored)?.is_some() => {
                format!("{id} is already restored.")
            }
            None => return Err(Error::invalid_state(format!("{id} has not been removed."))),
            Some(RemovalPhase::Removed) => {
                self.enter_phase(id, RemovalPhase::Restoring, client).await?
            }
            Some(_) => self.jobs.wait_for_outcome(id).await?,
        };
        self.jobs.wait_for_jobs(id, is_startup_complete).await.map(|_| line)
    }

    pub async fn run_restore(&self, id: TaskId) -> Result<()> {
        let environment = self.environments.get_environment(id);
        let warnings = match self.worktrees.with_worktree(id, &environment, |it| it.restore()).await
        {
            Ok(warnings) => warnings.unwrap_or_default(),
            Err(error) => {
                return self.tasks.update_task(id, |transaction| {
                    transaction.set_removal_phase(RemovalPhase::Removed, Some(Err(error)));
                    Ok(())
                });
            }
        };
        let outcome = match self.rerun_setup(id).await {
            Ok(()) => Ok([vec![format!("Restored {id}.")], warnings].concat().join("\n")),
            Err(error) => Err(Error::new(
                error.kind,
                format!("{id} is restored, but not set up. {}", error.message),
            )
            .with_hint("Run its setup command in the worktree yourself.")),
        };
        self.reinstate_task(id, outcome)
    }

    /// The output of `setup`, such as `node_modules`, may have been deleted as a cache.
    async fn rerun_setup(&self, id: TaskId) -> Result<()> {
        let record = self.tasks.get_record(id)?;
        // A task that was removed before its setup resumes provisioning instead.
        if !record.is_set_up || !record.task.get_directory().exists() {
            return Ok(());
        }
        let Settings { project, config } = self.environments.load_settings(&record)?;
        if config.setup.is_none() && config.copy.is_empty() {
            return Ok(());
        }
        if !self.trust.is_trusted(&record, &project)? {
            return Err(Error::untrusted(UNTRUSTED));
        }
        self.tasks.update_task(id, |transaction| {
            transaction.set_removal_phase(RemovalPhase::SettingUp, None);
            Ok(())
        })?;
        self.provisioner.set_up_worktree(&record, &config).await
    }

    /// Restores the previous record. As after a reboot, its shells reopen and its agents resume.
    fn reinstate_task(&self, id: TaskId, outcome: Result<String>) -> Result<()> {
        self.tasks.update_task(id, |transaction| {
            let Some(removal) = transaction.record.git_state.removal.take() else { return Ok(()) };
            if removal.phase != RemovalPhase::Removing {
                transaction.add_event(Event::new(EventKind::TaskRestored));
            }
            let git_state =
                std::mem::replace(&mut transaction.record, *removal.previous_record).git_state;
            transaction.record.git_state = GitState { outcome: Some(outcome), ..git_state };
            Vec::from_iter(transaction.record.task.terminals.keys().copied())
                .into_iter()
                .try_for_each(|number| self.workflow.replace_terminal(transaction, number, None))
        })?;
        self.scheduler.requeue_dependents(id);
        Ok(())
    }
}

impl TaskTransaction {
    fn set_removal_phase(&mut self, phase: RemovalPhase, outcome: Option<Result<String>>) {
        self.record.git_state.removal.iter_mut().for_each(|removal| removal.phase = phase);
        self.record.git_state.outcome = outcome;
    }
}
