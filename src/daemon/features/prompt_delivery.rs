//! Types prompts to agents, and lines to shells.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::agent;
use crate::agent::escape_prompt;
use crate::daemon::services::Services;
use crate::daemon::services::jobs::{Job, Jobs};
use crate::daemon::services::keeper_client::KeeperHandle;
use crate::daemon::services::receipts::Receipts;
use crate::daemon::services::session_files::SessionFiles;
use crate::daemon::services::task_store::{Commit, CommitListener, TaskStore};
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::daemon::transitions::preconditions::{resolve_terminal, validate_prompt};
use crate::error::{Error, Result};
use crate::record::Record;
use crate::screen::{InputBlocker, ScreenHandle};
use crate::task::{
    DeliveryStep, DeliveryTiming, Evidence, Principal, ProcessState, Prompt, QuestionKind, Session,
    TaskId, TerminalId, TerminalNumber, Timestamp,
};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Used while the user has unsubmitted input.
const BLOCKED_POLL_INTERVAL: Duration = Duration::from_millis(250);

const ECHO_TIMEOUT: Duration = Duration::from_secs(3);

const STARTUP_TIMEOUT: Duration = Duration::from_secs(15);

/// The agent-specific parameters of prompt delivery.
#[derive(Clone, Copy)]
struct DeliveryOptions {
    timing: DeliveryTiming,
    enter_delay: Duration,
    max_paste_bytes: usize,
}

fn get_delivery_options(session: &Session) -> DeliveryOptions {
    let custom = agent::CustomAgentConfig::default().into_agent(session.agent.clone());
    let profile = agent::find_built_in(&session.agent).unwrap_or(&custom).get_profile();
    DeliveryOptions {
        timing: DeliveryTiming {
            ready_delay: profile.ready_delay,
            startup_timeout: STARTUP_TIMEOUT,
        },
        enter_delay: profile.enter_delay,
        max_paste_bytes: profile.max_paste_bytes,
    }
}

pub struct PromptDelivery {
    screen: ScreenHandle,
    keeper: Rc<KeeperHandle>,
    session_files: Rc<SessionFiles>,
    tasks: Rc<TaskStore>,
    workflow: Rc<WorkflowDriver>,
    jobs: Rc<Jobs>,
    receipts: Rc<Receipts>,
}

impl PromptDelivery {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self {
            screen: services.screen.clone(),
            keeper: Rc::clone(&services.keeper),
            session_files: Rc::clone(&services.session_files),
            tasks: Rc::clone(&services.tasks),
            workflow: Rc::clone(&services.workflow),
            jobs: Rc::clone(&services.jobs),
            receipts: Rc::clone(&services.receipts),
        })
    }

    pub async fn send_text(
        &self,
        id: TaskId,
        number: Option<TerminalNumber>,
        text: String,
        principal: Principal,
    ) -> Result<String> {
        validate_prompt(&text)?;
        let record = self.tasks.get_record(id)?;
        // If `number` is None, the text goes to the agent that has an open question.
        let asking_session = record.task.iter_sessions().find(|(_, session)| {
            session.get_open_question().is_some_and(|open| open.question.kind == QuestionKind::Ask)
        });
        let number =
            resolve_terminal(&record, number.or(asking_session.map(|(number, _)| number)))?;
        match record.task.get_session(number) {
            Some(session) if session.is_live() => self.tasks.update_task(id, |transaction| {
                self.workflow.queue_prompt(
                    transaction,
                    number,
                    Prompt { text: principal.label_text(text), sender: principal.to_sender() },
                )
            }),
            Some(session) if !session.is_user_started => Err(Error::invalid_state(format!(
                "The agent of {id} has exited, and a prompt must not reach its shell."
            ))
            .with_hint(format!("Run `natamux start {id}`, then send it again."))),
            // A shell would run the text as the user.
            _ if principal != Principal::User => {
                Err(Error::denied(format!("An agent cannot type to the shell of {id}.")))
            }
            Some(session) if session.has_dialog() => Err(Error::invalid_state(format!(
                "{id} has a dialog open, which Enter would answer."
            ))
            .with_hint("Answer it first.")),
            session => {
                let terminal = record.task.get_terminal_id(number);
                self.receipts.mark_request_started(id)?;
                self.screen.call(move |screen| screen.send_line(terminal, &text)).await??;
                if let Some(open) = session.and_then(Session::get_open_question) {
                    self.workflow.record_evidence(terminal, Evidence::Answered(open.id));
                }
                Ok(String::new())
            }
        }
    }

    pub fn deliver_prompts(self: &Rc<Self>, record: &Record) {
        for (number, session) in record.task.iter_sessions() {
            if session.count_queued_prompts() > 0
                && session.is_delivering(get_delivery_options(session).timing, Timestamp::now())
            {
                let (this, terminal) = (Rc::clone(self), record.task.get_terminal_id(number));
                self.jobs.start(terminal.task, Job::DeliverPrompt(number), async move {
                    if let Err(error) = this.run_delivery_step(terminal).await {
                        tracing::warn!("{terminal}: {error}");
                    }
                    this.screen.post_callback(move |screen| screen.flush_buffered_keys(terminal));
                });
            }
        }
    }

    /// Runs one delivery step. `AgentMonitor` calls again while prompts are queued.
    async fn run_delivery_step(&self, terminal: TerminalId) -> Result<()> {
        let step = self.update_session(terminal, |session, now| {
            let manner = get_delivery_options(session);
            let ProcessState::Alive(pid) = session.process() else { return None };
            Some((session.advance_delivery(manner.timing, now)?, pid, manner))
        })?;
        let Some((delivery_step, pid, manner)) = step.flatten() else { return Ok(()) };
        let (text, skips_echo) = match delivery_step {
            DeliveryStep::Prompt { text, requires_echo: skips_echo } => (text, skips_echo),
            DeliveryStep::Enter => return self.press_enter(terminal, pid).await.map(drop),
            DeliveryStep::TimedOut(event) => {
                return self.tasks.update_task(terminal.task, |transaction| {
                    transaction.add_event(event);
                    Ok(())
                });
            }
        };
        let text = escape_prompt(&self.session_files.spill_long_prompt(
            &*self.tasks.get_record(terminal.task)?,
            &text,
            manner.max_paste_bytes,
        )?);
        if let Some(blocker) = self.paste_prompt(terminal, pid, text).await? {
            self.update_session(terminal, |session, _| {
                session.postpone_prompt(blocker == InputBlocker::UserIsTyping)
            })?;
            // Poll without a transaction, so that each check does not write to the database.
            while self.screen.call(move |screen| screen.find_input_blocker(terminal, pid)).await?
                == Some(blocker)
            {
                tokio::time::sleep(BLOCKED_POLL_INTERVAL).await;
            }
            return Ok(());
        }
        let started_at = Instant::now();
        while !self
            .screen
            .call(move |screen| screen.has_consumed_paste(terminal, skips_echo))
            .await?
        {
            if started_at.elapsed() > ECHO_TIMEOUT {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        tokio::time::sleep(manner.enter_delay).await;
        if self.press_enter(terminal, pid).await? {
            self.update_session(terminal, |session, now| session.mark_prompt_submitted(now))?;
        }
        Ok(())
    }

    /// The keeper writes the text, so that after a crash it is known whether the paste happened.
    async fn paste_prompt(
        &self,
        terminal: TerminalId,
        pid: i32,
        text: String,
    ) -> Result<Option<InputBlocker>> {
        let record = self.tasks.get_record(terminal.task)?;
        let session = record.task.get_session(terminal.number);
        let started_at = session.and_then(Session::get_delivery_start_time).unwrap_or_default();
        let agent = session.and_then(|session| agent::find_built_in(&session.agent));
        let is_built_in = agent.is_some();
        if session.is_some_and(Session::was_interrupted)
            && agent.is_some_and(|it| it.get_profile().restores_prompt)
        {
            self.screen.post_callback(move |screen| screen.clear_input(terminal, pid));
        }
        let begin =
            self.screen.call(move |screen| screen.begin_paste(terminal, pid, &text, is_built_in));
        let bytes = match begin.await? {
            Ok(bytes) => bytes,
            Err(blocker) => return Ok(Some(blocker)),
        };
        let screen = self.screen.clone();
        let paste = self.keeper.call(move |client| {
            let written = client.write_paste(&terminal.to_string(), started_at.0, &bytes)?;
            screen.post_callback(move |screen| screen.send_input(terminal, &bytes[written..]));
            Ok(())
        });
        paste.await.map(|()| None)
    }

    async fn press_enter(&self, terminal: TerminalId, pid: i32) -> Result<bool> {
        let record = self.tasks.get_record(terminal.task)?;
        if record.task.get_session(terminal.number).is_none_or(Session::has_dialog) {
            return Ok(false);
        }
        self.screen.call(move |screen| screen.press_enter(terminal, pid)).await
    }

    fn update_session<T>(
        &self,
        terminal: TerminalId,
        edit: impl FnOnce(&mut Session, Timestamp) -> T,
    ) -> Result<Option<T>> {
        self.tasks.update_task(terminal.task, |transaction| {
            let now = transaction.now;
            Ok(transaction
                .record
                .task
                .get_session_mut(terminal.number)
                .map(|session| edit(session, now)))
        })
    }
}

impl CommitListener for PromptDelivery {
    fn on_commit(self: Rc<Self>, commit: &Commit) {
        self.deliver_prompts(&commit.record);
    }

    fn on_resume(self: Rc<Self>, record: &Record) {
        self.deliver_prompts(record);
    }
}
