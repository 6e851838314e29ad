//! Runs a task's checks, a limited number of tasks at a time.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use crate::daemon::services::Services;
use crate::daemon::services::command_runner::{CommandRunner, take_last_lines};
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::error::Result;
use crate::screen::ScreenHandle;
use crate::task::{LifecycleState, TaskId, TerminalId};
use crate::workflow::{AttemptId, Input, Outcome};

/// The document that holds the end of the last checks' output.
pub const OUTPUT_DOCUMENT: &str = "checks.log";

/// A semaphore for checks, whose limit is passed on each acquisition because settings can change.
#[derive(Default)]
pub struct CheckSlots {
    used_count: Cell<usize>,
    released: Notify,
}

pub struct SlotGuard<'a>(&'a CheckSlots);

impl CheckSlots {
    pub async fn acquire(&self, limit: usize) -> SlotGuard<'_> {
        while self.used_count.get() >= limit {
            self.released.notified().await;
        }
        self.used_count.set(self.used_count.get() + 1);
        SlotGuard(self)
    }
}

impl Drop for SlotGuard<'_> {
    fn drop(&mut self) {
        self.0.used_count.set(self.0.used_count.get() - 1);
        self.0.released.notify_waiters();
    }
}

pub struct CheckRunner {
    screen: ScreenHandle,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    workflow: Rc<WorkflowDriver>,
    commands: Rc<CommandRunner>,
    check_slots: CheckSlots,
}

impl CheckRunner {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self {
            screen: services.screen.clone(),
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
            workflow: Rc::clone(&services.workflow),
            commands: Rc::clone(&services.commands),
            check_slots: CheckSlots::default(),
        })
    }

    pub async fn run_checks(&self, id: TaskId, attempt: AttemptId) -> Result<()> {
        let record = self.tasks.get_record(id)?;
        let Some(checks) = record.checks.iter().find(|checks| checks.attempt == attempt) else {
            return Ok(());
        };
        let terminal = record.task.get_terminal_id(checks.terminal);
        let outcome = self.run_commands(terminal, &checks.commands, checks.timeout).await?;
        let output = self
            .screen
            .call(move |screen| screen.capture_text(terminal, true))
            .await?
            .unwrap_or_default();
        self.tasks.update_task(id, |transaction| {
            transaction.remove_checks(attempt);
            transaction
                .change
                .documents
                .insert(OUTPUT_DOCUMENT.to_owned(), Some(take_last_lines(&output, 1_000)));
            let run = self.workflow.load_run(transaction)?;
            self.workflow
                .apply_input(transaction, run, Input::CommandsFinished { attempt, outcome })
                .map(drop)
        })
    }

    /// Runs `commands` in turn until one fails.
    pub async fn run_commands(
        &self,
        terminal: TerminalId,
        commands: &[String],
        timeout: Duration,
    ) -> Result<Outcome> {
        let set_status = |line: String| {
            self.tasks.update_task_or_log(terminal.task, |transaction| {
                if matches!(transaction.record.task.lifecycle_state(), LifecycleState::Busy(_)) {
                    transaction.set_lifecycle_state(LifecycleState::Busy(line));
                }
                Ok(())
            });
        };
        let limit = self.environments.load_user_config(terminal.task).max_checks;
        if self.check_slots.used_count.get() >= limit {
            set_status("Waiting for other tasks' checks".to_owned());
        }
        let _slot = self.check_slots.acquire(limit).await;
        for command in commands {
            set_status(format!("Checking: {command}"));
            let outcome = self.commands.run_in_pane(terminal, command, timeout, false).await?;
            if outcome != Outcome::Passed {
                return Ok(outcome);
            }
        }
        Ok(Outcome::Passed)
    }
}
