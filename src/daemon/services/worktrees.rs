//! Binds the git operations of a removal to one task's repository, worktree and trash slot.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::config::Environment;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::task_store::TaskStore;
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::git::{ObjectId, RemovalResult, Repository, SnapshotStore, TrashSlot};
use crate::record::Record;
use crate::task::{TaskId, Worktree};

/// Runs git operations on tasks' worktrees, and locates their trash slots and snapshot stores.
pub struct Worktrees {
    data: DataDir,
    tasks: Rc<TaskStore>,
}

impl Worktrees {
    pub fn new(data: &DataDir, tasks: &Rc<TaskStore>) -> Rc<Self> {
        Rc::new(Self { data: data.clone(), tasks: Rc::clone(tasks) })
    }

    pub fn get_snapshot_store(&self, record: &Record) -> SnapshotStore {
        let retained =
            record.git_state.seen.iter().chain(&record.git_state.reviewed).cloned().collect();
        SnapshotStore { directory: self.data.get_snapshot_directory(record.task.id), retained }
    }

    pub fn get_trash_slot(&self, record: &Record) -> Option<TrashSlot> {
        let (task, worktree) = (&record.task, record.task.worktree.as_ref()?);
        // A trash beside a moved worktree may serve other workspaces, whose ids also start at 1.
        let name = format!("{}-{}", task.id, task.created_at.0);
        Some(TrashSlot::new(&self.data.get_trash_directory(), &name, &worktree.path))
    }

    /// Runs `operation` on a worker thread. None for a task that has no worktree.
    pub async fn with_worktree<T: Send + 'static>(
        &self,
        id: TaskId,
        environment: &Environment,
        operation: impl FnOnce(&TaskWorktree) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let record = self.tasks.get_record(id)?;
        let bind = || {
            let (spec, worktree) = (&record.task.spec, record.task.worktree.clone()?);
            Some(TaskWorktree {
                root: spec.repository.clone()?,
                start: spec.base.as_ref()?.start.commit.clone(),
                trash: self.get_trash_slot(&record)?,
                is_in_data_directory: worktree.path.starts_with(self.data.root()),
                environment: environment.clone(),
                worktree,
            })
        };
        let Some(worktree) = bind() else { return Ok(None) };
        run_blocking(move || operation(&worktree).map(Some)).await
    }

    /// Creates the local branch `name` if only a remote has it, so that work can land there.
    pub async fn track_remote_branch(
        &self,
        directory: &Path,
        name: &str,
        client: &Environment,
    ) -> Result<()> {
        let (directory, name, client) = (directory.to_owned(), name.to_owned(), client.clone());
        run_blocking(move || {
            Repository::discover_required(&directory)?.track_remote_branch(
                client.as_pairs(),
                &directory,
                &name,
            )
        })
        .await
    }
}

/// Every method blocks.
pub struct TaskWorktree {
    root: PathBuf,
    worktree: Worktree,
    start: ObjectId,
    pub trash: TrashSlot,
    /// Whether the worktree is at the path that natamux chose for it.
    is_in_data_directory: bool,
    environment: Environment,
}

impl TaskWorktree {
    /// None if the repository was deleted, or replaced by another clone.
    fn find_repository(&self) -> Result<Option<Repository>> {
        let repository =
            self.root.exists().then(|| Repository::discover(&self.root)).transpose()?;
        Ok(repository.flatten().filter(|it| it.has_branch_owner(&self.worktree.branch, "")))
    }

    fn create_missing_repository_error(&self) -> Error {
        let error = Error::not_found(format!(
            "The task's repository at {} no longer exists.",
            self.root.display()
        ));
        match self.trash.find_files() {
            Some(files) => error.with_hint(format!(
                "If it was moved, run this command inside it. The task's files are in {}.",
                files.display()
            )),
            None => error,
        }
    }

    pub fn check_removable(&self) -> Result<()> {
        match self.find_repository()? {
            Some(repository) => repository.check_removable(&self.worktree, &self.trash),
            None if self.is_in_data_directory || !self.worktree.path.exists() => Ok(()),
            None => Err(self.create_missing_repository_error()),
        }
    }

    pub fn is_removed(&self) -> Result<bool> {
        match self.find_repository()? {
            Some(repository) => repository.is_removed(&self.worktree, &self.trash),
            None => Ok(self.trash.find_files().is_some()),
        }
    }

    /// Without a repository, only the files are kept.
    pub fn remove(&self) -> Result<RemovalResult> {
        let Self { worktree, start, trash, environment, .. } = self;
        if let Some(repository) = self.find_repository()? {
            return repository.remove_worktree(environment.as_pairs(), worktree, start, trash);
        }
        if worktree.path.exists() && trash.find_files().is_none() {
            self.check_removable()?;
            trash.store(&worktree.path)?;
        }
        Ok(RemovalResult::default())
    }

    /// Returns warnings.
    pub fn restore(&self) -> Result<Vec<String>> {
        let repository = self.find_repository()?;
        let repository = repository.ok_or_else(|| self.create_missing_repository_error())?;
        repository.restore_worktree(self.environment.as_pairs(), &self.worktree, &self.trash)
    }

    pub fn measure_saved_work(&self) -> u64 {
        let repository = self.find_repository().ok().flatten();
        self.trash.measure_size() + repository.map_or(0, |it| it.measure_saved_work(&self.worktree))
    }

    pub fn delete_saved_work(&self) -> Result<()> {
        self.trash.clear()?;
        // Done first, to free disk space for git. The caller reports what remains.
        let _ = self.trash.delete_garbage();
        let Some(repository) = self.find_repository()? else { return Ok(()) };
        repository.delete_saved_work(self.environment.as_pairs(), &self.worktree)
    }

    /// `copy_patterns` are those of the `copy` setting.
    pub fn migrate(&self, copy_patterns: &[String]) -> Result<()> {
        let repository = self.find_repository()?;
        let repository = repository.ok_or_else(|| self.create_missing_repository_error())?;
        let env = self.environment.as_pairs();
        repository.migrate_references(env, &self.worktree.branch)?;
        if self.worktree.is_present() {
            repository.register_unlisted_copies(env, &self.worktree.path, copy_patterns)?;
        }
        Ok(())
    }
}
