//! Answers an agent's question from outside its pane.

use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::{Mutex, oneshot};

use crate::agent;
use crate::agent::Reply;
use crate::daemon::features::agent_monitor::AgentMonitor;
use crate::daemon::features::prompt_delivery::PromptDelivery;
use crate::daemon::services::Services;
use crate::daemon::services::answer_channels::{AnswerChannels, Waiter};
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::task_views::TaskViews;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::error::{Error, Result};
use crate::protocol::{Caller, Hook};
use crate::record::Record;
use crate::screen::ScreenHandle;
use crate::task::{
    Answer, Event, EventKind, Evidence, OpenQuestion, Principal, ProcessState, QuestionId,
    QuestionKind, Session, Signal, TaskId, TerminalId, Timestamp,
};

const DIALOG_TIMEOUT: Duration = Duration::from_secs(5);

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Unregisters a waiter when its hook disconnects.
struct WaiterGuard(Rc<AnswerBroker>, TaskId, QuestionId);

impl Drop for WaiterGuard {
    fn drop(&mut self) {
        let Self(broker, id, question) = self;
        broker.answer_channels.take_waiter(*id, *question);
        if let Ok(record) = broker.tasks.get_record(*id) {
            broker.views.publish_view(&record);
        }
    }
}

pub struct AnswerBroker {
    screen: ScreenHandle,
    tasks: Rc<TaskStore>,
    workflow: Rc<WorkflowDriver>,
    prompts: Rc<PromptDelivery>,
    monitor: Rc<AgentMonitor>,
    answer_channels: Rc<AnswerChannels>,
    views: Rc<TaskViews>,
    answer_lock: Mutex<()>,
}

impl AnswerBroker {
    pub fn new(
        services: &Services,
        prompts: &Rc<PromptDelivery>,
        monitor: &Rc<AgentMonitor>,
    ) -> Rc<Self> {
        Rc::new(Self {
            screen: services.screen.clone(),
            tasks: Rc::clone(&services.tasks),
            workflow: Rc::clone(&services.workflow),
            prompts: Rc::clone(prompts),
            monitor: Rc::clone(monitor),
            answer_channels: Rc::clone(&services.answer_channels),
            views: Rc::clone(&services.views),
            answer_lock: Mutex::default(),
        })
    }

    /// Returns the hook's output, or None if the dialog was answered in the pane.
    pub async fn wait_for_answer(
        self: &Rc<Self>,
        caller: &Caller,
        hook: Hook,
        payload: Value,
    ) -> Result<Option<Value>> {
        let Some(Signal::Asking(question)) = hook.event.signal.clone() else { return Ok(None) };
        let agent = hook.agent.clone();
        let Some(terminal) = self.monitor.handle_hook(caller, hook)? else { return Ok(None) };
        let dialog =
            |record: &Record| record.task.get_session(terminal.number)?.find_dialog_id(&question);
        let record = self.tasks.get_record(terminal.task)?;
        let Some(id) = dialog(&record) else { return Ok(None) };
        let (output, answered) = oneshot::channel();
        self.answer_channels.add_waiter(terminal.task, id, Waiter { agent, payload, output });
        let _guard = WaiterGuard(Rc::clone(self), terminal.task, id);
        self.views.publish_view(&record);
        tokio::select! {
            biased;
            output = answered => Ok(output.ok()),
            _ = self.tasks.wait_until(terminal.task, |record| dialog(record) != Some(id)) => Ok(None),
        }
    }

    /// `question_id` is the question that the user saw. None selects the only open question.
    pub async fn answer_question(
        &self,
        id: TaskId,
        question_id: Option<QuestionId>,
        answer: Answer,
        principal: Principal,
    ) -> Result<String> {
        let question = match question_id {
            Some(question) => question,
            None => self.find_open_question(id).await?,
        };
        let started_at = Instant::now();
        loop {
            // Held until the answer is recorded, so that no question is answered twice.
            let guard = self.answer_lock.lock().await;
            if let Some(reply) = self.try_send_answer(id, question, &answer, principal).await? {
                return Ok(reply);
            }
            drop(guard);
            if started_at.elapsed() > DIALOG_TIMEOUT {
                return Err(create_unanswerable_error(id));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Screen detection can report a dialog shortly before the hook that can answer it arrives.
    async fn find_open_question(&self, id: TaskId) -> Result<QuestionId> {
        loop {
            let record = self.tasks.get_record(id)?;
            let open =
                record.task.iter_sessions().filter_map(|(_, session)| session.get_open_question());
            match Vec::from_iter(open)[..] {
                [only]
                    if self.answer_channels.list_answerable_questions(&record).is_empty()
                        && only.is_awaiting_hook(Timestamp::now()) =>
                {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                [only] => return Ok(only.id),
                [] => {
                    return Err(Error::invalid_state(format!("{id} has no open question."))
                        .with_hint(format!("To send it a prompt: natamux send {id} TEXT")));
                }
                _ => {
                    return Err(Error::invalid_input(format!("{id} has several open requests."))
                        .with_hint(format!(
                            "`natamux show {id}` lists them; name one with --question."
                        )));
                }
            }
        }
    }

    /// `None` while the dialog is not yet ready for keys.
    async fn try_send_answer(
        &self,
        id: TaskId,
        question: QuestionId,
        answer: &Answer,
        principal: Principal,
    ) -> Result<Option<String>> {
        let record = self.tasks.get_record(id)?;
        let found = record.task.iter_sessions().find_map(|(number, session)| {
            Some((number, session, session.get_open_question().filter(|open| open.id == question)?))
        });
        let (number, session, open) = found.ok_or_else(|| {
            Error::invalid_state(format!(
                "That request of {id} is no longer open, so nothing was answered."
            ))
        })?;
        if open.question.kind == QuestionKind::Ask {
            let Answer::Text(text) = answer else {
                return Err(Error::invalid_input(format!(
                    "{id} asks a question, not for a permission."
                ))
                .with_hint("Answer with text."));
            };
            return self
                .prompts
                .send_text(id, Some(number), text.clone(), principal)
                .await
                .map(Some);
        }
        if principal != Principal::User {
            return Err(Error::denied(format!("An agent cannot answer a dialog of {id}.")));
        }
        // A bare number picks that option.
        let parse_option = |text: &str| {
            text.trim().parse().ok().filter(|n| (1..=open.question.options.len()).contains(n))
        };
        let answer = match answer {
            Answer::Text(text) => parse_option(text).map_or(answer.clone(), Answer::Option),
            _ => answer.clone(),
        };
        let terminal = record.task.get_terminal_id(number);
        let is_delivered =
            match (self.answer_channels.build_reply(id, session, open, &answer), session.process())
            {
                (Some(Reply::Hook(output)), _) => {
                    let waiter = self.answer_channels.take_waiter(id, question);
                    waiter.is_some_and(|waiter| waiter.output.send(output).is_ok())
                }
                (Some(Reply::Keys(keys)), ProcessState::Alive(pid)) => {
                    let shown_at = session.get_dialog_display_time(open);
                    if shown_at.is_none_or(|at| Timestamp::now() < at + Reply::KEYS_DELAY) {
                        return Ok(None);
                    }
                    self.type_answer(terminal, pid, session, open, keys).await?
                }
                _ => false,
            };
        if !is_delivered {
            return Err(create_unanswerable_error(id));
        }
        self.tasks.update_task(id, |transaction| {
            transaction.add_event(
                Event::new(EventKind::AgentAnswered)
                    .with_field("question", question)
                    .with_field("answer", &answer),
            );
            self.workflow.apply_evidence(transaction, number, Evidence::Answered(question))
        })?;
        Ok(Some(format!("Answered {id}.")))
    }

    /// Keys go to the frontmost dialog, so with concurrent dialogs this first verifies that `open`
    /// is in front.
    async fn type_answer(
        &self,
        terminal: TerminalId,
        pid: i32,
        session: &Session,
        open: &OpenQuestion,
        keys: Vec<u8>,
    ) -> Result<bool> {
        let (session, id, has_concurrent_dialogs) =
            (session.clone(), open.id, open.has_concurrent_dialogs());
        let typing = self.screen.call(move |screen| {
            let command =
                |text: String| agent::find_built_in(&session.agent)?.detect_dialog_command(&text);
            let front = screen.capture_text(terminal, false).and_then(command);
            let is_in_front = front.and_then(|it| session.find_dialog_by_command(&it)) == Some(id);
            (is_in_front || !has_concurrent_dialogs)
                && screen.send_keys_to_agent(terminal, pid, &keys)
        });
        typing.await
    }
}

fn create_unanswerable_error(id: TaskId) -> Error {
    Error::invalid_state(format!(
        "That answer cannot be given to {id} safely from outside its pane."
    ))
    .with_hint(format!("Answer in the pane: natamux attach {id}"))
}
