//! Handles agents' calls (`done`, `ask`, submissions and research requests) from the socket or the
//! inbox.

mod inbox;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::daemon::features::relocation::Relocator;
use crate::daemon::services::Services;
use crate::daemon::services::session_files::{SessionFiles, get_session_directory};
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::daemon::transitions::TaskTransaction;
use crate::daemon::transitions::agents::{QUESTION_LIMIT, find_run_terminal};
use crate::daemon::transitions::preconditions::{require_not_removed, resolve_terminal};
use crate::error::{Error, Result};
use crate::protocol::{AgentCall, Caller};
use crate::record::Record;
use crate::store::inbox::{CallId, Inbox};
use crate::store::{Receipt, Store};
use crate::task::{AgentId, Evidence, RunId, StageId, TaskId, TerminalNumber, Timestamp};
use crate::text::truncate_text;
use crate::workflow;
use crate::workflow::{AttemptId, Input, Run};

const DUPLICATE_CALL_REPLY: &str = "This call was already processed.";

/// The known identity of a caller.
#[derive(Default)]
pub(super) struct CallOrigin {
    pub terminal: Option<TerminalNumber>,
    pub run_id: Option<RunId>,
    pub stage: Option<StageId>,
    pub attempt: Option<AttemptId>,
}

pub struct AgentCalls {
    database: Rc<Store>,
    session_files: Rc<SessionFiles>,
    tasks: Rc<TaskStore>,
    workflow: Rc<WorkflowDriver>,
    relocator: Rc<Relocator>,
    directory_states: RefCell<HashMap<TaskId, inbox::DirectoryState>>,
}

impl AgentCalls {
    pub fn new(services: &Services, relocator: &Rc<Relocator>) -> Rc<Self> {
        Rc::new(Self {
            database: Rc::clone(&services.database),
            session_files: Rc::clone(&services.session_files),
            tasks: Rc::clone(&services.tasks),
            workflow: Rc::clone(&services.workflow),
            relocator: Rc::clone(relocator),
            directory_states: RefCell::default(),
        })
    }

    pub fn handle_call(
        &self,
        caller: &Caller,
        id: CallId,
        task: Option<TaskId>,
        stage: Option<StageId>,
        call: AgentCall,
    ) -> Result<String> {
        let task = task.or(caller.task).ok_or_else(|| {
            Error::invalid_input(
                "This is not a task's terminal, so it is not clear which task is meant.",
            )
            .with_hint("Name it with --task.")
        })?;
        if caller.run.is_some() && caller.task != Some(task) {
            return Err(Error::denied(format!(
                "An agent can make calls only for its own task, not for {task}."
            )));
        }
        self.read_inbox(task);
        if self.database.has_receipt(id.as_str())? {
            return Ok(DUPLICATE_CALL_REPLY.to_owned());
        }
        let terminal = caller.terminal.filter(|_| caller.task == Some(task));
        let origin = CallOrigin { terminal, run_id: caller.run.clone(), stage, attempt: None };
        let mut attempt = None;
        let reply = self.tasks.update_task(task, |transaction| {
            let run = self.workflow.load_run(transaction)?;
            attempt = run.find_attempt(&resolve_workflow_caller(
                transaction,
                terminal,
                origin.stage.clone(),
            ));
            self.apply_call(transaction, run, &id, origin, call.clone())
        });
        let record = self.tasks.get_record(task)?;
        if record.get_session_directory().is_some()
            && (reply.is_ok() || !record.task.get_state().is_final())
        {
            let logged = Inbox::new(&get_session_directory(&record)).log_request(
                &id,
                &call,
                attempt,
                Timestamp::now(),
            );
            logged.unwrap_or_else(|error| tracing::warn!("{task}: {error}"));
            self.read_inbox(task);
        }
        reply
    }

    fn apply_call(
        &self,
        transaction: &mut TaskTransaction,
        run: Run,
        id: &CallId,
        origin: CallOrigin,
        call: AgentCall,
    ) -> Result<String> {
        require_not_removed(&transaction.record)?;
        let task = &transaction.record.task;
        if task.get_state().is_final() {
            return Err(Error::invalid_state(format!("{} is {}.", task.id, task.get_state())));
        }
        let by_run = origin.run_id.as_ref().map(|run| {
            find_run_terminal(&transaction.record, run)
                .ok_or_else(|| Error::denied("The caller is not an active agent of this task."))
        });
        let terminal = by_run.transpose()?.or(origin.terminal);
        let is_own_call = origin.run_id.is_some() || origin.stage.is_none();
        if is_own_call
            && terminal.is_some_and(|it| transaction.record.pending_closes.contains_key(&it))
        {
            return Err(
                Error::invalid_state("Your work is already done.").with_hint("End your turn.")
            );
        }
        transaction.change.receipt = Some(Receipt { id: id.as_str().to_owned(), expires: None });
        let call = match call {
            AgentCall::Ask { question } => {
                let number = terminal.unwrap_or_else(|| {
                    find_active_terminal(&transaction.record, &run, origin.stage.as_ref())
                });
                return self.ask_user(transaction, number, &question);
            }
            AgentCall::Call(call) => call,
        };
        let session_with_pending_prompt = terminal
            .and_then(|number| task.get_session(number))
            .filter(|session| session.has_undelivered_workflow_prompts());
        if origin.run_id.is_some() && session_with_pending_prompt.is_some() {
            return Err(Error::invalid_state(
                "This call was rejected because you have unread instructions.",
            )
            .with_hint("End your turn: they arrive as your next prompt."));
        }
        let slot = terminal.and_then(|number| transaction.get_terminal_slot(number));
        let caller = match (slot.filter(|_| origin.run_id.is_some()), origin.stage) {
            (Some(slot), Some(stage)) if !run.is_slot_assigned_to(&slot, &stage) => {
                return Err(Error::invalid_state(format!(
                    "The stage {stage} is not open, or not yours."
                ))
                .with_hint("Omit --stage."));
            }
            (Some(slot), _) => workflow::Caller::Slot(slot),
            (None, stage) => resolve_workflow_caller(transaction, terminal, stage),
        };
        let files = self
            .session_files
            .read_documents(&transaction.record, run.list_required_files(&caller))?;
        let number = terminal.unwrap_or_else(|| transaction.record.get_main_terminal());
        self.workflow.apply_evidence(transaction, number, Evidence::Finished)?;
        self.workflow.apply_input(
            transaction,
            run,
            Input::Call { caller, attempt: origin.attempt, call, files },
        )
    }

    fn ask_user(
        &self,
        transaction: &mut TaskTransaction,
        number: TerminalNumber,
        question: &str,
    ) -> Result<String> {
        if question.trim().is_empty() {
            return Err(Error::invalid_input("The question is empty."));
        }
        resolve_terminal(&transaction.record, Some(number))?;
        transaction.ensure_caller_session(
            number,
            &AgentId::from(AgentId::SHELL),
            &Caller::default(),
        );
        self.workflow.apply_evidence(
            transaction,
            number,
            Evidence::Ask(truncate_text(question, QUESTION_LIMIT)),
        )?;
        Ok("The question was sent to the user. End your turn now: the answer comes as your next prompt."
            .to_owned())
    }
}

fn resolve_workflow_caller(
    transaction: &TaskTransaction,
    terminal: Option<TerminalNumber>,
    stage: Option<StageId>,
) -> workflow::Caller {
    match (stage, terminal.and_then(|number| transaction.get_terminal_slot(number))) {
        (Some(stage), _) => workflow::Caller::Stage(stage),
        (None, Some(slot)) => workflow::Caller::Slot(slot),
        (None, None) => workflow::Caller::Unnamed,
    }
}

fn find_active_terminal(record: &Record, run: &Run, stage: Option<&StageId>) -> TerminalNumber {
    let active_slots = run.list_active_slots();
    let named = active_slots.iter().find(|active_slot| {
        stage.is_none_or(|stage| {
            active_slot.stage == *stage || active_slot.slot.as_str() == stage.as_str()
        })
    });
    named
        .and_then(|active_slot| record.task.find_slot_terminal(active_slot.slot.as_str()))
        .unwrap_or_else(|| record.get_main_terminal())
}
