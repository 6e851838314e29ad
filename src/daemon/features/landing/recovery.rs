//! Cleans up after a landing whose git step was killed, as by a closed pane or a cancelled task.

use std::rc::Rc;

use crate::daemon::features::landing::LandingQueue;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::task_store::{Commit, CommitListener};
use crate::git::Repository;
use crate::record::Record;

impl LandingQueue {
    /// After a landing that ended normally, this finds nothing to do and runs no command.
    fn recover_ended_landing(self: &Rc<Self>, previous: Option<&Record>, record: &Record) {
        let has_ended = record.git_state.landing.is_none()
            && previous.is_some_and(|previous| previous.git_state.get_landing_terminal().is_some());
        let (task, spec) = (&record.task, &record.task.spec);
        let (true, Some(root), Some(worktree), Some(base)) =
            (has_ended, &spec.repository, &task.worktree, &spec.base)
        else {
            return;
        };
        let (root, worktree, base) = (root.clone(), worktree.clone(), base.start.clone());
        let (this, id, environment) =
            (Rc::clone(self), task.id, self.environments.get_environment(task.id));
        tokio::task::spawn_local(async move {
            // The keeper handles calls in order, so by its reply the step has been signalled.
            let _ = this.keeper.call(|_| Ok(())).await;
            let recover = move || {
                Repository::discover_required(&root)?.recover_landing(
                    environment.as_pairs(),
                    &worktree,
                    &base,
                )
            };
            if let Err(error) = run_blocking(recover).await {
                tracing::warn!("{id}: {error}");
            }
        });
    }
}

impl CommitListener for LandingQueue {
    fn on_commit(self: Rc<Self>, commit: &Commit) {
        self.recover_ended_landing(commit.previous.as_deref(), &commit.record);
    }
}
