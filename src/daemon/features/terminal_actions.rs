//! Opens and closes terminals at the user's request, and closes those that a workflow has released,
//! unless a caller awaits its reply or a user's program runs there.

use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use crate::config::Environment;
use crate::daemon::services::Services;
use crate::daemon::services::session_files::SessionFiles;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::terminal_manager::TerminalManager;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::daemon::transitions::preconditions::{find_extra_terminal, resolve_terminal};
use crate::error::{Error, Result};
use crate::record::{CloseTiming, Record};
use crate::screen::ScreenHandle;
use crate::task::{
    AssignmentState, Event, EventKind, Evidence, LifecycleState, Session, TaskId, TerminalId,
    TerminalNumber,
};

/// A pane closes when its program exits, so this waits for Enter if the editor fails.
const EDITOR_SCRIPT: &str = r#"trap : INT QUIT
eval "${VISUAL:-${EDITOR:-vi}}" '"$1"' || { echo 'The editor failed. Press Enter.'; read -r _; }"#;

pub struct TerminalActions {
    screen: ScreenHandle,
    session_files: Rc<SessionFiles>,
    tasks: Rc<TaskStore>,
    terminals: Rc<TerminalManager>,
    workflow: Rc<WorkflowDriver>,
}

impl TerminalActions {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self {
            screen: services.screen.clone(),
            session_files: Rc::clone(&services.session_files),
            tasks: Rc::clone(&services.tasks),
            terminals: Rc::clone(&services.terminals),
            workflow: Rc::clone(&services.workflow),
        })
    }

    /// Adds a terminal to task `id` at the user's request.
    pub async fn open_terminal(
        &self,
        id: TaskId,
        argv: Option<Vec<OsString>>,
        directory: Option<PathBuf>,
        client: &Environment,
    ) -> Result<TerminalId> {
        let terminal = self.tasks.update_task(id, |transaction| {
            if transaction.record.workflow_summary.is_none()
                && transaction.record.task.worktree.is_none()
            {
                return Err(Error::invalid_state(format!(
                    "{id} has not started, so it has no directory yet."
                ))
                .with_hint("Start it first."));
            }
            let number = find_extra_terminal(&transaction.record);
            transaction.record.task.terminals.entry(number).or_default();
            Ok(transaction.record.task.get_terminal_id(number))
        })?;
        let spawned = self.terminals.spawn_program(terminal, argv, directory, client).await;
        // The task may have been removed while the shell was starting.
        resolve_terminal(&*self.tasks.get_record(id)?, Some(terminal.number))
            .inspect_err(|_| self.terminals.release_terminal(terminal))?;
        spawned.inspect_err(|_| drop(self.close_terminal(terminal))).map(|()| terminal)
    }

    pub async fn edit_document(
        &self,
        id: TaskId,
        path: &str,
        client: &Environment,
    ) -> Result<TerminalId> {
        let file = self.session_files.find_document_path(&*self.tasks.get_record(id)?, path)?;
        let argv = ["/bin/sh", "-c", EDITOR_SCRIPT, "sh"];
        let argv = argv.into_iter().map(OsString::from).chain([file.into()]).collect();
        self.open_terminal(id, Some(argv), None, client).await
    }

    /// Handles a terminal that the user closed, or whose shell exited.
    pub fn close_terminal(&self, terminal: TerminalId) -> Result<()> {
        self.tasks.update_task(terminal.task, |transaction| {
            let record = &mut transaction.record;
            let number = resolve_terminal(record, Some(terminal.number))?;
            if record.checks.iter().any(|checks| checks.terminal == number)
                || (record.provisioning.is_some() && number == TerminalNumber::FIRST)
            {
                return Err(Error::invalid_state(
                    "This pane closes automatically when its commands finish.",
                )
                .with_hint(
                    "To stop them, send the task back, skip the stage or cancel the task.",
                ));
            }
            let is_needed = record.task.terminals[&number].assignment_state
                != AssignmentState::None
                && record.task.get_session(number).is_some_and(|session| !session.is_user_started);
            if is_needed {
                // The session is kept, so that its conversation can be resumed; its pane is
                // disconnected.
                record.launches.remove(&number);
                self.terminals.disconnect_terminal(terminal);
                let reason = format!(
                    "The agent's terminal was closed. `natamux start {}` opens it again.",
                    terminal.task
                );
                return self.workflow.apply_evidence(
                    transaction,
                    number,
                    Evidence::Exited(Some(reason)),
                );
            }
            record.close_terminal(number);
            let is_finished = record.task.spec.agent.is_shell()
                && record.task.terminals.is_empty()
                && *record.task.lifecycle_state() == LifecycleState::Working;
            transaction
                .add_event(Event::new(EventKind::TerminalClosed).with_field("terminal", number));
            if is_finished {
                transaction
                    .set_lifecycle_state(LifecycleState::Done("The shell has ended.".to_owned()));
            }
            Ok(())
        })
    }

    pub async fn close_released_terminal(&self, id: TaskId, number: TerminalNumber) -> Result<()> {
        if self.tasks.get_record(id)?.pending_closes.get(&number) == Some(&CloseTiming::AfterTurn) {
            tokio::time::sleep(REPLY_GRACE_PERIOD).await;
            let is_idle = |record: &Record| {
                !record.task.get_session(number).is_some_and(Session::is_mid_turn)
            };
            let _ =
                tokio::time::timeout(TURN_END_TIMEOUT, self.tasks.wait_until(id, is_idle)).await;
        }
        let record = self.tasks.get_record(id)?;
        let terminal = record.task.get_terminal_id(number);
        let has_managed_agent =
            record.task.get_session(number).is_some_and(|it| it.is_live() && !it.is_user_started);
        let is_in_use = !has_managed_agent
            && self.screen.call(move |screen| screen.has_foreground_job(terminal)).await?;
        self.tasks.update_task(id, |transaction| {
            if transaction.record.pending_closes.remove(&number).is_some() && !is_in_use {
                transaction.record.close_terminal(number);
            }
            Ok(())
        })
    }
}

/// No event signals that a caller has read its reply.
const REPLY_GRACE_PERIOD: Duration = Duration::from_secs(1);

const TURN_END_TIMEOUT: Duration = Duration::from_secs(10);
