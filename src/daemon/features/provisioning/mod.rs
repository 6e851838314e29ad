//! Provisions a scheduled task (worktree, trust check, copied files, setup), then starts its
//! workflow.

mod setup;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use tokio::sync::watch;

use crate::config::Environment;
use crate::daemon::services::Services;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::command_runner::CommandRunner;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::task_processes::TaskProcesses;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::terminal_manager::TerminalManager;
use crate::daemon::services::trust_store::TrustStore;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::data_dir::DataDir;
use crate::error::Result;
use crate::git;
use crate::git::{CombineResult, NewWorktree, Progress, Repository};
use crate::record::Record;
use crate::screen::ScreenHandle;
use crate::task::{Base, BlockReason, Event, EventKind, LifecycleState, TaskId, Worktree};
use crate::workflow::Input;

pub struct Provisioner {
    data: DataDir,
    screen: ScreenHandle,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    terminals: Rc<TerminalManager>,
    trust: Rc<TrustStore>,
    workflow: Rc<WorkflowDriver>,
    commands: Rc<CommandRunner>,
    processes: Rc<TaskProcesses>,
}

impl Provisioner {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self {
            data: services.data.clone(),
            screen: services.screen.clone(),
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
            terminals: Rc::clone(&services.terminals),
            trust: Rc::clone(&services.trust),
            workflow: Rc::clone(&services.workflow),
            commands: Rc::clone(&services.commands),
            processes: Rc::clone(&services.processes),
        })
    }

    pub async fn provision_task(&self, id: TaskId) -> Result<()> {
        let record = self.tasks.get_record(id)?;
        if record.task.spec.base.is_some() && record.task.worktree.is_none() {
            self.create_worktree(&record).await?;
        }
        let record = self.tasks.get_record(id)?;
        if record.provisioning.is_none()
            || matches!(record.task.lifecycle_state(), LifecycleState::Blocked(_))
        {
            return Ok(());
        }
        let Some(settings) = self.trust.load_trusted_settings(&record)? else { return Ok(()) };
        if record.task.worktree.is_some() && !record.is_set_up {
            self.set_up_worktree(&record, &settings.config).await.map_err(|error| {
                match error.hint {
                    Some(_) => error,
                    None => {
                        error.with_hint(format!("Fix the error, then run `natamux start {id}`."))
                    }
                }
            })?;
        }
        self.tasks.update_task(id, |transaction| {
            let run = self.workflow.create_run(transaction, &settings)?;
            self.workflow.apply_input(transaction, run, Input::Start).map(drop)
        })
    }

    /// Blocks the task if its dependencies conflict with each other.
    async fn create_worktree(&self, record: &Record) -> Result<()> {
        let (id, spec) = (record.task.id, record.task.spec.clone());
        let (Some(root), Some(base)) = (spec.repository, spec.base) else { return Ok(()) };
        let parents = spec.after.iter().filter_map(|parent| self.tasks.get_record(*parent).ok());
        let parents = parents.filter(|parent| parent.task.spec.repository.as_ref() == Some(&root));
        let parents: Vec<_> =
            parents.filter_map(|it| Some((it.task.id, it.task.worktree.clone()?))).collect();
        let (environment, directory) = (self.environments.get_environment(id), root.clone());
        let parent_worktrees: Vec<_> =
            parents.iter().map(|(_, worktree)| worktree.clone()).collect();
        let start = run_blocking(move || {
            resolve_start_commit(&environment, &directory, &base, &parent_worktrees)
        })
        .await?;
        let (start, merged) = match start {
            CombineResult::Commit { commit, included: merged } => (commit, merged),
            CombineResult::Conflict { files } => return self.block_on_conflict(id, &files),
        };

        let name = format!("{}-{}", id.to_string().to_lowercase(), git::slugify(&spec.title));
        let requested = Worktree {
            path: self.data.get_worktree_path(&root, id),
            branch: format!("natamux/{name}"),
        };
        // Other workspaces count from T-0001 too, and may use the same repository.
        let owner = format!("{} {id} {}", self.data.root().display(), record.task.created_at.0);
        let environment = self.processes.build_checkout_environment(id);
        let (percent_sender, percent) = watch::channel(0);
        let checkout = run_blocking(move || {
            // Rounded to 10%, because each update writes to the database while git is using the
            // disk.
            let progress = |update: Progress| {
                percent_sender.send_replace(update.done * 10 / update.total.max(1) * 10);
            };
            Repository::discover_required(&root)?.add_worktree(
                environment.as_pairs(),
                &requested,
                &owner,
                &start,
                progress,
            )
        });
        let checkout = self.processes.end_hooks_on_cancel(id, checkout);
        let NewWorktree { worktree, start, warnings } =
            tokio::join!(checkout, self.show_progress(id, percent)).0?;
        self.tasks.update_task(id, |transaction| {
            transaction.add_event(
                Event::new(EventKind::WorktreeCreated)
                    .with_field("path", &worktree.path)
                    .with_field("branch", &worktree.branch),
            );
            for warning in &warnings {
                transaction.add_event(
                    Event::new(EventKind::WorktreeWarning).with_field("reason", warning),
                );
            }
            let record = &mut transaction.record;
            record.git_state.warnings = warnings;
            let merged = parents.iter().filter(|(_, worktree)| merged.contains(worktree));
            record.git_state.stacked_on = merged.map(|(parent, _)| *parent).collect();
            record.task.worktree = Some(worktree);
            if let Some(base) = &mut record.task.spec.base {
                base.start.commit = start;
            }
            Ok(())
        })
    }

    async fn show_progress(&self, id: TaskId, mut percent: watch::Receiver<u64>) {
        while percent.changed().await.is_ok() {
            let line = format!("Creating the worktree: {}%", *percent.borrow());
            self.tasks.update_task_or_log(id, |transaction| {
                transaction
                    .record
                    .provisioning
                    .inspect(|_| transaction.set_lifecycle_state(LifecycleState::Busy(line)));
                Ok(())
            });
        }
    }

    fn block_on_conflict(&self, id: TaskId, files: &[PathBuf]) -> Result<()> {
        let reason = format!(
            "Its dependencies conflict in {}. Land them, then run `natamux start {id}`.",
            git::format_paths(files)
        );
        self.tasks.update_task(id, |transaction| {
            transaction.record.provisioning.inspect(|_| {
                transaction.set_lifecycle_state(LifecycleState::Blocked(BlockReason::Other(reason)))
            });
            Ok(())
        })
    }
}

/// The current tip of the base branch, merged with the work in `parent_worktrees`.
fn resolve_start_commit(
    environment: &Environment,
    root: &Path,
    base: &Base,
    parent_worktrees: &[Worktree],
) -> Result<CombineResult> {
    let repository = Repository::discover_required(root)?;
    let commit = match base.start.branch.as_ref() == Some(&base.name) {
        true => repository.resolve_base(root, Some(&base.name))?.commit,
        false => base.start.commit.clone(),
    };
    repository.combine_worktrees(environment.as_pairs(), &commit, parent_worktrees)
}
