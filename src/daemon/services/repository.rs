//! Read-only git operations on a task's directory, run on a worker thread.

use std::path::Path;

use crate::config::Environment;
use crate::daemon::services::blocking::run_blocking;
use crate::error::{Error, Result};
use crate::git::{Base, Env, Repository};
use crate::record::Record;
use crate::task::Task;

/// Runs `read` with the task's directory and its diff base.
pub async fn query_repository<T: Send + 'static>(
    record: &Record,
    environment: &Environment,
    read: impl FnOnce(&Env, &Path, &Base) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (task, id) = (&record.task, record.task.id);
    let base = match (&task.spec.base, &task.worktree) {
        _ if task.spec.repository.is_none() => {
            return Err(Error::invalid_state(format!(
                "{id} is not in a git repository, so it has no diff."
            )));
        }
        (Some(_), None) => {
            return Err(Error::invalid_state(format!(
                "{id} has not started, so it has no changes."
            )));
        }
        // After a landing, a diff against the base branch would be empty.
        (Some(base), _) if record.git_state.landed => {
            Some(Base { branch: None, ..base.start.clone() })
        }
        (Some(base), _) => Some(base.start.clone()),
        (None, _) => {
            record.git_state.start_commit.clone().map(|commit| Base { commit, branch: None })
        }
    };
    let (directory, environment) = (task.get_directory().to_owned(), environment.clone());
    run_blocking(move || {
        let base = base.map_or_else(
            || Repository::discover_required(&directory)?.resolve_base(&directory, None),
            Ok,
        )?;
        read(environment.as_pairs(), &directory, &base)
    })
    .await
}

/// Fails if the task's worktree was deleted.
pub fn require_worktree(task: &Task) -> Result<()> {
    let Some(worktree) = &task.worktree else { return Ok(()) };
    let (id, path) = (task.id, worktree.path.display());
    if !worktree.is_present() {
        return Err(Error::not_found(format!("The worktree of {id} was deleted: {path}."))
            .with_hint(format!("Remove the task with `natamux remove {id}`.")));
    }
    Ok(())
}
