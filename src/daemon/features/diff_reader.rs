//! Reads a task's changes as a diff, a patch or a file list, and records what the user has seen.

use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::config::Environment;
use crate::daemon::features::diff_stats::DiffStatsTracker;
use crate::daemon::services::Services;
use crate::daemon::services::repository::query_repository;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::worktrees::Worktrees;
use crate::error::{Error, Result};
use crate::git::{Change, Changes, Content, Diff, Snapshot};
use crate::protocol::{ChangedFile, Reply};
use crate::record::Record;
use crate::task::{Principal, TaskId};

pub struct DiffReader {
    tasks: Rc<TaskStore>,
    worktrees: Rc<Worktrees>,
    diff_stats: Rc<DiffStatsTracker>,
}

impl DiffReader {
    pub fn new(services: &Services, diff_stats: &Rc<DiffStatsTracker>) -> Rc<Self> {
        Rc::new(Self {
            tasks: Rc::clone(&services.tasks),
            worktrees: Rc::clone(&services.worktrees),
            diff_stats: Rc::clone(diff_stats),
        })
    }

    pub async fn read_diff(
        &self,
        id: TaskId,
        since_last_review: bool,
        client: &Environment,
    ) -> Result<Diff> {
        let record = self.get_record_and_refresh_stats(id).await?;
        let baseline = match (&record.git_state.reviewed, since_last_review) {
            (None, true) => {
                return Err(Error::invalid_state(format!("This is your first review of {id}.")));
            }
            (reviewed, _) => reviewed.clone().filter(|_| since_last_review),
        };
        let read = move |changes: &Changes| match baseline {
            Some(baseline) => changes.to_diff_since(&baseline),
            None => changes.to_diff(),
        };
        self.read_changes(&record, client, read).await
    }

    async fn read_changes<T: Send + 'static>(
        &self,
        record: &Record,
        client: &Environment,
        read: impl FnOnce(&Changes) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.worktrees.get_snapshot_store(record);
        query_repository(record, client, move |env, directory, base| {
            read(&Changes::read(env, directory, base, &store)?)
        })
        .await
    }

    pub fn mark_seen(&self, id: TaskId, snapshot: Snapshot) -> Result<()> {
        self.tasks.update_task(id, |transaction| {
            transaction.record.git_state.seen = Some(snapshot);
            Ok(())
        })
    }

    pub fn mark_reviewed(&self, id: TaskId, snapshot: Snapshot) -> Result<()> {
        self.tasks.update_task(id, |transaction| {
            transaction.record.git_state.reviewed = Some(snapshot);
            Ok(())
        })
    }

    pub async fn read_patch(
        &self,
        id: TaskId,
        viewer: Principal,
        client: &Environment,
    ) -> Result<Reply> {
        let read = |changes: &Changes| {
            let patch = changes.to_patch()?;
            let omitted =
                patch.omitted_paths.iter().map(|path| path.display().to_string()).collect();
            let base64 = BASE64_STANDARD.encode(patch.bytes);
            Ok((Reply::Patch { base64, omitted_paths: omitted }, changes.snapshot()))
        };
        let (reply, snapshot) =
            self.read_changes(&*self.get_record_and_refresh_stats(id).await?, client, read).await?;
        if viewer == Principal::User {
            self.mark_seen(id, snapshot)?;
        }
        Ok(reply)
    }

    pub async fn list_changed_files(
        &self,
        id: TaskId,
        viewer: Principal,
        client: &Environment,
    ) -> Result<Vec<ChangedFile>> {
        let Diff { snapshot, files } = self.read_diff(id, false, client).await?;
        if viewer == Principal::User {
            self.mark_seen(id, snapshot)?;
        }
        let files = files.into_iter().map(|file| {
            let (change, from) = match file.change {
                Change::Added => ("added", None),
                Change::Deleted => ("deleted", None),
                Change::Modified => ("modified", None),
                Change::Renamed { from } => ("renamed", Some(from.display().to_string())),
            };
            ChangedFile {
                path: file.path.display().to_string(),
                change: change.to_owned(),
                from,
                added: file.added,
                removed: file.removed,
                binary: file.content == Content::Binary,
            }
        });
        Ok(files.collect())
    }

    /// External edits raise no event, so reading the diff also refreshes the statistics.
    async fn get_record_and_refresh_stats(&self, id: TaskId) -> Result<Rc<Record>> {
        self.diff_stats.detect_follow_up_work(id).await?;
        self.tasks
            .get_record(id)
            .inspect(|record| self.diff_stats.schedule_refresh(record, Duration::ZERO))
    }
}
