//! Runs the workflow engine within task transactions, and applies the prompts, evidence and user
//! input that advance it.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use crate::config::{Environment, Settings};
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::session_files::SessionFiles;
use crate::daemon::services::subdirectory::{find_subdirectory, format_path_to_root};
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::trust_store::TrustStore;
use crate::daemon::transitions::TaskTransaction;
use crate::error::{Error, Result};
use crate::record::{CloseTiming, PendingLaunch, Record};
use crate::store::Store;
use crate::store::session_directory::SESSIONS;
use crate::task::{
    Event, EventKind, Evidence, LifecycleState, ProcessState, Prompt, State, TaskId, TerminalId,
    TerminalNumber, TerminalRole, Timestamp,
};
use crate::workflow::{AgentSlot, Effect, Input, Launch, ReopenCause, Run, TaskContext};

pub struct WorkflowDriver {
    database: Rc<Store>,
    environments: Rc<EnvironmentStore>,
    session_files: Rc<SessionFiles>,
    tasks: Rc<TaskStore>,
    trust: Rc<TrustStore>,
}

impl WorkflowDriver {
    pub fn new(
        database: &Rc<Store>,
        environments: &Rc<EnvironmentStore>,
        session_files: &Rc<SessionFiles>,
        tasks: &Rc<TaskStore>,
        trust: &Rc<TrustStore>,
    ) -> Rc<Self> {
        Rc::new(Self {
            database: Rc::clone(database),
            environments: Rc::clone(environments),
            session_files: Rc::clone(session_files),
            tasks: Rc::clone(tasks),
            trust: Rc::clone(trust),
        })
    }

    pub fn queue_prompt(
        &self,
        transaction: &mut TaskTransaction,
        number: TerminalNumber,
        prompt: Prompt,
    ) -> Result<String> {
        if prompt.text.trim().is_empty() {
            return Err(Error::invalid_input("The prompt is empty."));
        }
        transaction.add_event(
            Event::new(EventKind::PromptQueued)
                .with_field("terminal", number)
                .with_field("text", crate::text::truncate_text(&prompt.text, 2_000)),
        );
        let Some(session) = transaction.record.task.get_session_mut(number) else {
            return Ok(String::new());
        };
        session.enqueue_prompt(prompt)?;
        let is_deferred = session.has_dialog() || session.is_mid_turn();
        self.reopen_stage(transaction, number)?;
        Ok(if is_deferred { "Queued: the agent gets it when its turn ends." } else { "" }
            .to_owned())
    }

    pub fn apply_evidence(
        &self,
        transaction: &mut TaskTransaction,
        number: TerminalNumber,
        evidence: Evidence,
    ) -> Result<()> {
        let outcome = transaction.record.task.apply_evidence(number, evidence, transaction.now);
        transaction
            .change
            .events
            .extend(outcome.event.map(|event| event.with_field("terminal", number)));
        if outcome.is_user_prompt {
            self.reopen_stage(transaction, number)?;
        }
        Ok(())
    }

    pub fn record_evidence(&self, terminal: TerminalId, evidence: Evidence) {
        self.tasks.update_task_or_log(terminal.task, |transaction| {
            self.apply_evidence(transaction, terminal.number, evidence)
        });
    }

    /// Schedules a new shell for a lost terminal. An exited agent is relaunched only if the
    /// shutdown at `terminated_at` killed it.
    pub fn replace_terminal(
        &self,
        transaction: &mut TaskTransaction,
        number: TerminalNumber,
        terminated_at: Option<Timestamp>,
    ) -> Result<()> {
        let record = &mut transaction.record;
        if !is_shell_required(record, number) {
            return Ok(());
        }
        if let Some(pending) = record.launches.get_mut(&number) {
            pending.is_prepared = false;
            return Ok(());
        }
        let Some(session) =
            record.task.get_session(number).filter(|session| !session.is_user_started)
        else {
            record.task.replace_session(number, None);
            record.launches.insert(number, PendingLaunch::default());
            return Ok(());
        };
        let is_shutdown_exit = |at: Timestamp| {
            (at - SHUTDOWN_WINDOW..at + SHUTDOWN_WINDOW).contains(&session.turn_since())
        };
        if session.process() == ProcessState::Exited && !terminated_at.is_some_and(is_shutdown_exit)
        {
            return Ok(());
        }
        if !session.can_resume() && session.was_prompted() {
            // It may have acted on its prompt, which must not be sent twice.
            let reason = format!(
                "The agent's terminal was lost, with no conversation to resume. `natamux start {}` restarts it.",
                record.task.id
            );
            return self.apply_evidence(transaction, number, Evidence::Exited(Some(reason)));
        }
        let (agent, resume) = (Some(session.agent.clone()), session.can_resume());
        let run = self.load_run(transaction)?;
        let assigned = transaction
            .get_terminal_slot(number)
            .and_then(|slot| run.get_assignment(&slot))
            .map(|assignment| assignment.launch);
        transaction.schedule_launch(
            number,
            &Launch { agent, ..assigned.unwrap_or_default() },
            None,
            resume,
        );
        Ok(())
    }

    pub fn load_run(&self, transaction: &TaskTransaction) -> Result<Run> {
        let task = &transaction.record.task;
        if *task.lifecycle_state() == LifecycleState::Cancelled {
            return Err(Error::invalid_state(format!("{} was cancelled.", task.id)));
        }
        let run = transaction
            .change
            .run
            .clone()
            .map_or_else(|| self.database.load_run(task.id), |run| Ok(Some(run)))?;
        run.ok_or_else(|| {
            Error::invalid_state(format!(
                "{} has not started its first stage: it is {}.",
                task.id,
                task.get_state()
            ))
            .with_hint(format!("`natamux why {}` shows what it is waiting for.", task.id))
        })
    }

    /// Applies `input`, and returns the engine's reply.
    pub fn apply_input(
        &self,
        transaction: &mut TaskTransaction,
        mut run: Run,
        input: Input,
    ) -> Result<String> {
        let mut reply = String::new();
        let close_timing = if matches!(input, Input::Call { .. }) {
            CloseTiming::AfterTurn
        } else {
            CloseTiming::Now
        };
        if let Some(checks) = self.load_current_checks(&transaction.record) {
            run.set_checks(checks);
        }
        for effect in run.apply_input(input, transaction.now)? {
            match effect {
                Effect::Reply { text } => reply = text,
                effect => transaction.apply_effect(effect, &run, close_timing)?,
            }
        }
        transaction.sync_with_run(run);
        Ok(reply)
    }

    /// The current `checks` setting, so that a wrong command can be corrected. None if the settings
    /// are invalid or untrusted, or if the agent works in the checkout that defines them.
    fn load_current_checks(&self, record: &Record) -> Option<Vec<String>> {
        record.task.worktree.as_ref()?;
        let settings = self.environments.load_settings(record).ok()?;
        self.trust.is_trusted(record, &settings.project).ok()?.then_some(settings.config.checks)
    }

    /// Builds the approval input from the current contents of the gate's documents.
    pub fn build_approval(&self, record: &Record, run: &Run) -> Result<Input> {
        Ok(Input::Approve {
            files: self.session_files.read_documents(record, run.list_gate_files())?,
        })
    }

    /// Stores `client` for a finished task, whose environment was already discarded.
    pub fn prepare_to_reopen(&self, id: TaskId, client: &Environment) -> Result<()> {
        if self.tasks.get_record(id)?.task.get_state() == State::Done {
            self.environments.set_environment(id, client);
        }
        Ok(())
    }

    /// Applies a user action, such as an approval, and describes the resulting stage or state.
    pub fn apply_user_input(
        &self,
        id: TaskId,
        input: impl FnOnce(&Run, &TaskTransaction) -> Result<Input>,
    ) -> Result<String> {
        self.tasks.update_task(id, |transaction| {
            let run = self.load_run(transaction)?;
            let input = input(&run, transaction)?;
            self.apply_input(transaction, run, input)?;
            let record = &transaction.record;
            Ok(match (&record.workflow_summary, record.task.get_state()) {
                (Some(summary), state) if !state.is_final() => {
                    format!("{id} is at stage {}.", summary.stage)
                }
                (_, state) => format!("{id} is {state}."),
            })
        })
    }

    /// Reopens the stage after the user has prompted the agent in terminal `number`.
    fn reopen_stage(
        &self,
        transaction: &mut TaskTransaction,
        number: TerminalNumber,
    ) -> Result<()> {
        if !matches!(
            transaction.record.task.lifecycle_state(),
            LifecycleState::Gate(_) | LifecycleState::RetriesExhausted(_)
        ) && transaction.record.checks.is_empty()
            && transaction.record.git_state.landing.is_none()
        {
            return Ok(());
        }
        let task = &mut transaction.record.task;
        let (main, is_closing) =
            (AgentSlot::new_main(), transaction.record.pending_closes.contains_key(&number));
        if task.find_slot_terminal(main.as_str()).is_none()
            && let Some(terminal) = task.terminals.get_mut(&number).filter(|_| !is_closing)
        {
            terminal.role.get_or_insert_with(|| TerminalRole::Slot(main.to_string()));
        }
        let slot = transaction.get_terminal_slot(number).unwrap_or(main);
        let run = self.load_run(transaction)?;
        self.apply_input(transaction, run, Input::Reopen(ReopenCause::Prompted(slot))).map(drop)
    }

    pub fn create_run(
        &self,
        transaction: &mut TaskTransaction,
        settings: &Settings,
    ) -> Result<Run> {
        transaction.record.provisioning = None;
        let task = &mut transaction.record.task;
        // Resolved once, because agents resume a conversation only in its original directory.
        task.subdirectory = find_subdirectory(task).map(Path::to_owned);
        let path_to_root = task.subdirectory.as_deref().map_or_default(format_path_to_root);
        let workflow = settings.project.get_workflow(&task.spec.workflow)?;
        let task_context = TaskContext {
            task: task.id,
            title: task.spec.title.clone(),
            request: self.database.load_request(task.id)?,
            session_dir: format!("{path_to_root}{SESSIONS}/{}", task.id),
            path_to_root,
            base: task.spec.base.as_ref().map(|base| base.start.commit.to_string()),
            checks: settings.config.checks.clone(),
            product_manager: task.spec.product_manager,
            prompt_extensions: settings.project.get_prompt_extensions(&workflow)?,
        };
        Ok(Run::new(workflow, task_context))
    }
}

/// An agent that exited within this interval of the daemon's termination signal was killed by the
/// same shutdown.
const SHUTDOWN_WINDOW: Duration = Duration::from_secs(5);

/// Checks and setup print in panes that have no shell.
fn is_shell_required(record: &Record, number: TerminalNumber) -> bool {
    record.task.terminals.contains_key(&number)
        && record.provisioning.is_none()
        && record.git_state.removal.is_none()
        && !record.pending_closes.contains_key(&number)
        && record.git_state.get_landing_terminal() != Some(number)
        && !record.checks.iter().any(|checks| checks.terminal == number)
}
