//! Starts queued tasks once their dependencies are done and `max_running` allows it.

use std::cell::Cell;
use std::rc::Rc;

use crate::config::Config;
use crate::daemon::services::Services;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::task_store::{Commit, CommitListener, TaskStore};
use crate::record::{ProvisioningPhase, Record};
use crate::task::{BlockReason, LifecycleState, QueueReason, State, TaskId};

fn is_using_slot(record: &Record) -> bool {
    matches!(record.task.get_state(), State::Running | State::NeedsInput)
        && !record.is_plain_shell()
        && record.git_state.landing.is_none()
}

pub struct Scheduler {
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    /// Set during a pass over the queue, whose own commits need no further pass.
    is_scheduling: Cell<bool>,
}

impl Scheduler {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self {
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
            is_scheduling: Cell::default(),
        })
    }

    /// Makes one pass over the queue, oldest first. It runs after each state change, and
    /// periodically because the settings may have changed.
    pub fn schedule_queued_tasks(&self) {
        let queue = self.tasks.list_records(|record| {
            matches!(record.task.lifecycle_state(), LifecycleState::Queued(_))
        });
        if queue.is_empty() || self.is_scheduling.replace(true) {
            return;
        }
        let (mut running, mut is_full) = (self.tasks.list_records(is_using_slot).len(), false);
        for queued in queue {
            let (id, lifecycle_state) = (queued.task.id, queued.task.lifecycle_state());
            // Once no slot is free, later tasks that wait for one are skipped without loading their
            // settings.
            if is_full && *lifecycle_state == LifecycleState::Queued(QueueReason::NoFreeSlot) {
                continue;
            }
            let blocked_state = self.check_dependencies(&queued).or_else(|| {
                let config = Config::load(&self.environments.get_environment(id), None);
                let limit = match config.map(|config| config.max_running) {
                    _ if queued.is_plain_shell() => return None,
                    Ok(limit) => limit?,
                    // The defaults have no limit, so the whole queue would start, and then fail.
                    Err(error) => {
                        return Some(LifecycleState::Queued(QueueReason::Other(error.message)));
                    }
                };
                is_full = running >= limit;
                is_full.then_some(LifecycleState::Queued(QueueReason::NoFreeSlot))
            });
            running += usize::from(blocked_state.is_none() && !queued.is_plain_shell());
            if blocked_state.as_ref() != Some(lifecycle_state) {
                self.tasks.update_task_or_log(id, |transaction| {
                    transaction.record.provisioning =
                        blocked_state.is_none().then_some(ProvisioningPhase::Worktree);
                    transaction.set_lifecycle_state(
                        blocked_state
                            .unwrap_or_else(|| LifecycleState::Busy("Starting".to_owned())),
                    );
                    Ok(())
                });
            }
        }
        self.is_scheduling.set(false);
    }

    fn check_dependencies(&self, record: &Record) -> Option<LifecycleState> {
        let mut unfinished = Vec::new();
        for &id in &record.task.spec.after {
            match self.tasks.get_record(id).map_or(State::Cancelled, |other| other.task.get_state())
            {
                State::Done => {}
                State::Cancelled => {
                    let dependent_id = record.task.id;
                    return Some(LifecycleState::Blocked(BlockReason::Other(format!(
                        "It waits for {id}, which was cancelled. `natamux start {dependent_id}` starts it without that dependency."
                    ))));
                }
                _ => unfinished.push(id.to_string()),
            }
        }
        (!unfinished.is_empty()).then(|| {
            LifecycleState::Queued(QueueReason::Other(format!("After {}", unfinished.join(", "))))
        })
    }

    /// Requeues the tasks that were blocked by the cancellation or removal of `parent`.
    pub fn requeue_dependents(&self, parent: TaskId) {
        let blocked = self.tasks.list_records(|record| {
            record.task.spec.after.contains(&parent)
                && record.task.get_state() == State::Blocked
                && record.workflow_summary.is_none()
                && record.provisioning.is_none()
        });
        for record in blocked {
            self.tasks.update_task_or_log(record.task.id, |transaction| {
                transaction.resume_task();
                Ok(())
            });
        }
    }
}

impl CommitListener for Scheduler {
    fn on_commit(self: Rc<Self>, commit: &Commit) {
        if commit.previous_state.is_some() {
            self.schedule_queued_tasks();
        }
    }
}
