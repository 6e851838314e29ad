//! Applies the `copy` and `setup` settings to a new or restored worktree.

use std::time::Duration;

use crate::config::Config;
use crate::daemon::features::provisioning::Provisioner;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::direnv::Direnv;
use crate::error::{Error, Result};
use crate::git;
use crate::git::{CopyResult, Repository};
use crate::record::{ProvisioningPhase, Record};
use crate::task::{Event, EventKind, LifecycleState, TaskId, TerminalNumber};
use crate::workflow::Outcome;

impl Provisioner {
    /// Allows each `.envrc` of the task's worktree that is identical to an allowed one at the same
    /// path in the main checkout. A failure leaves direnv to ask, as it would have.
    async fn copy_direnv_approvals(&self, record: &Record) {
        let task = &record.task;
        if let Some((root, worktree)) = task.spec.repository.clone().zip(task.worktree.clone())
            && let Some(direnv) = Direnv::find(&self.environments.get_environment(task.id))
            && let Err(error) =
                run_blocking(move || direnv.copy_approvals(&root, &worktree.path)).await
        {
            tracing::warn!("{}: {error}", task.id);
        }
    }

    pub async fn set_up_worktree(&self, record: &Record, config: &Config) -> Result<()> {
        self.print_warnings(record)?;
        if !config.copy.is_empty() {
            self.copy_ignored_files(record, config.copy.clone()).await?;
        }
        self.copy_direnv_approvals(record).await;
        if let Some(command) = &config.setup {
            self.run_setup(record.task.id, command).await?;
            // The command may have brought an `.envrc` too.
            self.copy_direnv_approvals(record).await;
        }
        self.tasks.update_task(record.task.id, |transaction| {
            transaction.record.is_set_up = true;
            Ok(())
        })
    }

    /// Shows what failed during the creation of the worktree in the task's first terminal.
    fn print_warnings(&self, record: &Record) -> Result<()> {
        if record.is_set_up || record.git_state.warnings.is_empty() {
            return Ok(());
        }
        let terminal = record.task.get_terminal_id(TerminalNumber::FIRST);
        self.tasks.update_task(terminal.task, |transaction| {
            transaction.record.task.terminals.entry(terminal.number).or_default();
            Ok(())
        })?;
        let text =
            format!("{}\n", crate::text::to_printable(&record.git_state.warnings.join("\n")));
        let history_lines = self.environments.load_user_config(terminal.task).history_lines;
        self.screen.post_callback(move |screen| {
            screen.print_output(terminal, text.as_bytes(), history_lines)
        });
        Ok(())
    }

    async fn copy_ignored_files(&self, record: &Record, globs: Vec<String>) -> Result<()> {
        let (id, directory) = (record.task.id, record.task.get_directory().to_owned());
        let environment = self.environments.get_environment(id);
        let copy = move || {
            Repository::discover_required(&directory)?.copy_ignored(
                environment.as_pairs(),
                &directory,
                &globs,
            )
        };
        let CopyResult { files, skipped } = run_blocking(copy).await?;
        self.tasks.update_task(id, |transaction| {
            let event = Event::new(EventKind::WorktreeCopied)
                .with_field("files", git::format_paths(&files));
            transaction.add_event(event.with_field("skipped", git::format_paths(&skipped)));
            Ok(())
        })
    }

    async fn run_setup(&self, id: TaskId, command: &str) -> Result<()> {
        let terminal = self.tasks.update_task(id, |transaction| {
            transaction.record.provisioning =
                transaction.record.provisioning.and(Some(ProvisioningPhase::Setup));
            transaction.record.task.terminals.entry(TerminalNumber::FIRST).or_default();
            transaction.set_lifecycle_state(LifecycleState::Busy(format!("Setting up: {command}")));
            Ok(transaction.record.task.get_terminal_id(TerminalNumber::FIRST))
        })?;
        let run = self.commands.run_in_pane(terminal, command, SETUP_TIMEOUT, true);
        match self
            .terminals
            .run_while_open(terminal, "The setup command's pane was closed.", run)
            .await?
        {
            Outcome::Passed => Ok(()),
            Outcome::Failed { output, .. } => {
                Err(Error::failed(format!("The setup command failed: {command}\n{output}")))
            }
        }
    }
}

const SETUP_TIMEOUT: Duration = Duration::from_secs(60 * 60);
