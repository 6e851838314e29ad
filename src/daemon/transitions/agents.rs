//! Transitions that concern the agent sessions of a task.

use crate::agent;
use crate::daemon::transitions::TaskTransaction;
use crate::error::{Error, Result};
use crate::protocol::Caller;
use crate::record::Record;
use crate::task::{
    AgentId, AssignmentState, Event, EventKind, ProcessState, Prompt, RunId, Sender, Session,
    TerminalNumber,
};
use crate::text::truncate_text;
use crate::workflow::{Launch, Run};

pub const QUESTION_LIMIT: usize = 20_000;
const RESUME_PROMPT: &str = "You were interrupted. Continue your task from where you stopped.";

pub fn find_run_terminal(record: &Record, run: &RunId) -> Option<TerminalNumber> {
    let mut sessions = record.task.iter_sessions();
    sessions
        .find(|(_, session)| session.run_id == *run && session.is_live())
        .map(|(number, _)| number)
}

impl TaskTransaction {
    /// Ensures that terminal `number` has a session for `caller`. Returns false if `caller` has a
    /// stale run id, or if the terminal runs an agent other than `agent`.
    pub fn ensure_caller_session(
        &mut self,
        number: TerminalNumber,
        agent: &AgentId,
        caller: &Caller,
    ) -> bool {
        let is_other = |session: &Session| session.agent != *agent && !agent.is_shell();
        match (self.record.task.get_session(number), &caller.run) {
            (session, Some(_)) => session.is_some_and(|session| {
                caller.is_in_session(session)
                    && !(is_other(session) && agent::find_built_in(&session.agent).is_some())
            }),
            (Some(session), None) if session.is_live() => !is_other(session),
            (Some(session), None)
                if session.process() == ProcessState::Untracked && !is_other(session) =>
            {
                true
            }
            (_, None) => {
                self.record.task.replace_session(
                    number,
                    Some(Session::new_user_started(
                        agent.clone(),
                        RunId::new_random(),
                        ProcessState::Untracked,
                        self.now,
                    )),
                );
                true
            }
        }
    }

    /// Notifies an agent that its queued call was rejected, as it would otherwise wait
    /// indefinitely. An agent with no assignment or with an undelivered workflow prompt is skipped.
    pub fn report_rejected_call(&mut self, run: &RunId, error: &Error) {
        let Some(number) = find_run_terminal(&self.record, run) else { return };
        let reason = truncate_text(&error.to_string(), QUESTION_LIMIT);
        self.add_event(
            Event::new(EventKind::CallRejected)
                .with_field("terminal", number)
                .with_field("reason", &reason),
        );
        let task = &mut self.record.task;
        let has_work = task.terminals[&number].assignment_state != AssignmentState::None;
        if let Some(session) = task
            .get_session_mut(number)
            .filter(|it| has_work && !it.has_undelivered_workflow_prompts())
        {
            let text = format!("natamux rejected your queued call.\n\n{reason}");
            // If the queue is full, the agent will be prompted anyway.
            drop(session.enqueue_prompt(Prompt { text, sender: Sender::Notice }));
        }
    }

    /// Restarts each assigned agent that has failed or exited. `agent_override` replaces any other
    /// agent. Returns whether any was restarted.
    pub fn restart_agents(&mut self, run: &Run, agent_override: Option<&AgentId>) -> Result<bool> {
        let mut has_restarted = false;
        for assignment in run
            .list_active_slots()
            .iter()
            .filter_map(|active_slot| run.get_assignment(&active_slot.slot))
        {
            let number = self.ensure_slot_terminal(&assignment.slot);
            let launch = match agent_override {
                Some(agent) if self.resolve_agent(&assignment.launch) != *agent => {
                    Launch { agent: Some(agent.clone()), ..Launch::default() }
                }
                _ => assignment.launch,
            };
            let agent = self.resolve_agent(&launch);
            match self.record.task.get_session_mut(number).filter(|session| session.agent == agent)
            {
                _ if agent.is_shell() && agent_override.is_none() => continue,
                Some(session) if session.is_live() && !session.has_failed() => continue,
                Some(session) if session.is_live() => {
                    session.enqueue_prompt(Prompt {
                        text: RESUME_PROMPT.to_owned(),
                        sender: Sender::Workflow,
                    })?;
                }
                Some(session) if session.can_resume() => {
                    self.schedule_launch(number, &launch, Some(RESUME_PROMPT.to_owned()), true)
                }
                _ => self.schedule_launch(number, &launch, Some(assignment.prompt), false),
            }
            has_restarted = true;
        }
        if !has_restarted
            && self.record.task.terminals.is_empty()
            && self.record.task.spec.agent.is_shell()
        {
            let number = self.ensure_slot_terminal(&crate::workflow::AgentSlot::new_main());
            self.schedule_launch(number, &Launch::default(), None, false);
            has_restarted = true;
        }
        Ok(has_restarted)
    }

    /// Relaunches the main agent without a prompt if it exited with no assignment, as at a gate.
    /// Returns whether it was relaunched.
    pub fn relaunch_idle_agent(&mut self, run: &Run, agent_override: Option<&AgentId>) -> bool {
        let number = self.record.get_main_terminal();
        let is_idle =
            run.list_active_slots().is_empty() && !self.record.pending_closes.contains_key(&number);
        let session = self.record.task.get_session(number);
        let Some(exited_session) =
            session.filter(|it| is_idle && !it.is_live() && !it.is_user_started)
        else {
            return false;
        };
        let agent = agent_override.unwrap_or(&exited_session.agent).clone();
        let resume = agent == exited_session.agent && exited_session.can_resume();
        self.schedule_launch(
            number,
            &Launch { agent: Some(agent), ..Launch::default() },
            None,
            resume,
        );
        true
    }
}
