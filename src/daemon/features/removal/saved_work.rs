//! The saved work of removed tasks: its size, its deletion by `prune`, and its migration.

use std::rc::Rc;

use crate::config::Environment;
use crate::daemon::features::removal::TaskRemover;
use crate::daemon::services::blocking::run_blocking;
use crate::error::{Context, Error, Result};
use crate::platform::fs::{delete_tree, measure_disk_usage};
use crate::protocol::SavedWorkView;
use crate::record::{Record, RemovalPhase};
use crate::task::{EventKind, State, TaskId, Timestamp};

/// The key that records that no saved work remains under a git reference.
const REFERENCES_MIGRATED: &str = "references migrated";

fn require_removed(record: &Record) -> Result<()> {
    let id = record.task.id;
    match record.git_state.get_removal_phase() {
        Some(RemovalPhase::Removed) => Ok(()),
        _ => Err(Error::invalid_state(format!("Cannot prune {id}: it is not removed."))
            .with_hint("`natamux list --removed` lists the removed tasks.")),
    }
}

impl TaskRemover {
    fn get_removal_time(&self, record: &Record) -> Result<Timestamp> {
        Ok(self
            .database
            .find_last_event_time(record.task.id, EventKind::TaskRemoved)?
            .unwrap_or(record.state_changed_at))
    }

    /// An empty `ids` selects every removed task.
    pub async fn measure_saved_work(
        &self,
        ids: &[TaskId],
        removed_before: Option<Timestamp>,
    ) -> Result<Vec<SavedWorkView>> {
        ids.iter().try_for_each(|id| require_removed(&*self.tasks.get_record(*id)?))?;
        let is_selected = |record: &Record| ids.is_empty() || ids.contains(&record.task.id);
        let mut views = Vec::new();
        for record in
            self.tasks.list_records(|record| require_removed(record).is_ok() && is_selected(record))
        {
            let (id, removed_at) = (record.task.id, self.get_removal_time(&record)?);
            if removed_before.is_none_or(|limit| removed_at <= limit) {
                let (environment, snapshots) =
                    (self.environments.get_environment(id), self.data.get_snapshot_directory(id));
                let saved = self
                    .worktrees
                    .with_worktree(id, &environment, |it| Ok(it.measure_saved_work()));
                let bytes = saved.await?.unwrap_or(0)
                    + run_blocking(move || Ok(measure_disk_usage(&snapshots))).await?;
                let (title, landed) = (record.task.spec.title.clone(), record.git_state.landed);
                views.push(SavedWorkView { id, title, landed, removed_at, bytes });
            }
        }
        Ok(views)
    }

    /// The files go first and the record last, so a repeated call finishes an interrupted one, and
    /// a full disk does not prevent it.
    pub async fn prune_task(
        &self,
        id: TaskId,
        removed_at: Timestamp,
        client: &Environment,
    ) -> Result<()> {
        let record = self.tasks.get_record(id)?;
        require_removed(&record)?;
        if self.get_removal_time(&record)? != removed_at {
            return Err(Error::conflict(format!(
                "{id} was restored and removed again since it was listed."
            )));
        }
        let builds_on_it = |it: &Record| {
            !record.git_state.landed
                && !it.git_state.landed
                && !it.git_state.is_removed()
                && it.git_state.stacked_on.contains(&id)
        };
        if let Some(dependent) = self.tasks.list_records(builds_on_it).first() {
            let dependent = dependent.task.id;
            return Err(Error::invalid_state(format!(
                "Cannot prune {id}: {dependent} builds on its work."
            ))
            .with_hint(format!("Restore and land {id}, or remove {dependent} first.")));
        }
        if !matches!(record.git_state.outcome, Some(Ok(_))) {
            self.remove_task(id, client).await?;
        }
        let _guard = self.prune_lock.lock().await;
        require_removed(&*self.tasks.get_record(id)?)?;
        self.worktrees.with_worktree(id, client, |worktree| worktree.delete_saved_work()).await?;
        let snapshots = self.data.get_snapshot_directory(id);
        run_blocking(move || delete_tree(&snapshots).context("delete the task's snapshots"))
            .await?;
        // A missing task counts as cancelled, which would block those that follow a finished one.
        let has_finished = record.task.get_state() == State::Done;
        for dependent in
            self.tasks.list_records(|it| has_finished && it.task.spec.after.contains(&id))
        {
            self.tasks.update_task(dependent.task.id, |transaction| {
                transaction.record.task.spec.after.retain(|other| *other != id);
                Ok(())
            })?;
        }
        self.tasks.delete_task(id)?;
        let Some(trash) = self.worktrees.get_trash_slot(&record) else { return Ok(()) };
        run_blocking(move || trash.delete_garbage()).await
    }

    /// Version 0.1 kept saved work under references, which `git push --mirror` publishes, and did
    /// not list the files that `copy` brought.
    pub async fn migrate_saved_work(self: Rc<Self>) -> Result<()> {
        if self.database.get_metadata(REFERENCES_MIGRATED)? == Some(true) {
            return Ok(());
        }
        let mut is_complete = true;
        for record in self.tasks.list_records(|it| it.task.worktree.is_some()) {
            let id = record.task.id;
            let patterns =
                self.environments.load_settings(&record).map_or_default(|it| it.config.copy);
            let environment = self.environments.get_environment(id);
            if let Err(error) = self
                .worktrees
                .with_worktree(id, &environment, move |it| it.migrate(&patterns))
                .await
            {
                tracing::debug!("{id}: {error}");
                is_complete = false;
            }
        }
        self.database.set_metadata(REFERENCES_MIGRATED, &is_complete)
    }
}
