//! Applies the workflow engine's effects and state to a task's record.

use crate::daemon::transitions::TaskTransaction;
use crate::error::Result;
use crate::protocol::GateView;
use crate::record::{CloseTiming, PendingChecks, PendingLaunch, WorkflowSummary};
use crate::task::{
    AgentId, AssignmentState, Event, LifecycleState, ProcessState, Prompt, RunId, Sender, Session,
    Terminal, TerminalNumber, TerminalRole,
};
use crate::workflow;
use crate::workflow::{AgentSlot, Assignment, Effect, Launch, Run};

impl TaskTransaction {
    pub fn get_terminal_slot(&self, number: TerminalNumber) -> Option<AgentSlot> {
        self.record.task.terminals.get(&number)?.get_slot().map(AgentSlot::from)
    }

    /// Ends any landing, and restores the lifecycle state that the record's progress implies.
    pub fn resume_task(&mut self) {
        self.record.end_landing();
        self.set_lifecycle_state(match (&self.record.workflow_summary, self.record.provisioning) {
            (Some(summary), _) => summary.lifecycle_state.clone(),
            (None, Some(_)) => LifecycleState::Busy("Starting".to_owned()),
            (None, None) => LifecycleState::UNSCHEDULED,
        });
    }

    pub fn apply_effect(
        &mut self,
        effect: Effect,
        run: &Run,
        close_timing: CloseTiming,
    ) -> Result<()> {
        match effect {
            Effect::Assign(assignment) => {
                let task = &mut self.record.task;
                let number = task.find_slot_terminal(assignment.slot.as_str());
                // Queued prompts of a finished attempt are obsolete. The new prompt may depend on
                // them, so the full assignment replaces it.
                let full_assignment = (number.and_then(|number| task.get_session_mut(number)))
                    .is_some_and(Session::cancel_workflow_prompts)
                    .then(|| run.get_assignment(&assignment.slot));
                let prompt = full_assignment
                    .flatten()
                    .map_or(assignment.prompt, |full_assignment| full_assignment.prompt);
                self.apply_assignment(Assignment { prompt, ..assignment }, run)?;
            }
            Effect::Notify { slot, text } => self.notify_agent(&slot, text, run)?,
            Effect::Release { slot } => {
                if let Some(number) = self.record.task.find_slot_terminal(slot.as_str()) {
                    self.record.schedule_terminal_close(number, close_timing);
                }
            }
            Effect::RunCommands { attempt, commands, timeout } => {
                let terminal = self.find_available_terminal();
                let pane = Terminal { role: Some(TerminalRole::Checks), ..Terminal::default() };
                self.record.task.terminals.insert(terminal, pane);
                self.record.checks.push(PendingChecks { attempt, commands, timeout, terminal });
            }
            Effect::CancelCommands { attempt } => self.remove_checks(attempt),
            Effect::WriteDocument { path, text } => {
                drop(self.change.documents.insert(path, Some(text)))
            }
            Effect::RemoveDocument { path } => drop(self.change.documents.insert(path, None)),
            Effect::Event { kind, data } => {
                self.add_event(Event {
                    data: data.as_object().cloned().unwrap_or_default(),
                    ..Event::new(kind)
                });
            }
            Effect::Finished => self.record.close_workflow_terminals(close_timing),
            Effect::Reply { .. } => {}
        }
        Ok(())
    }

    pub fn remove_checks(&mut self, attempt: workflow::AttemptId) {
        if let Some(index) = self.record.checks.iter().position(|checks| checks.attempt == attempt)
        {
            let terminal = self.record.checks.remove(index).terminal;
            self.record.close_terminal(terminal);
        }
    }

    /// Reuses the first terminal, which shows the `setup` output, until the workflow has started.
    fn find_available_terminal(&self) -> TerminalNumber {
        let is_first_free = self.record.workflow_summary.is_none()
            && self
                .record
                .task
                .terminals
                .get(&TerminalNumber::FIRST)
                .is_none_or(|it| it.role.is_none());
        if is_first_free {
            TerminalNumber::FIRST
        } else {
            self.record.task.get_next_terminal_number()
        }
    }

    /// Returns the terminal of `slot`, creating one if necessary.
    pub fn ensure_slot_terminal(&mut self, slot: &AgentSlot) -> TerminalNumber {
        let available = self.find_available_terminal();
        let task = &mut self.record.task;
        let number = task.find_slot_terminal(slot.as_str()).unwrap_or(available);
        task.terminals.entry(number).or_default().role =
            Some(TerminalRole::Slot(slot.as_str().to_owned()));
        number
    }

    fn apply_assignment(&mut self, assignment: Assignment, run: &Run) -> Result<()> {
        let Assignment { slot, launch, fresh, prompt, .. } = assignment;
        let is_new = self.record.task.find_slot_terminal(slot.as_str()).is_none();
        let number = self.ensure_slot_terminal(&slot);
        let agent = self.resolve_agent(&launch);
        match self.record.task.get_session_mut(number) {
            Some(session)
                if session.is_live() && !fresh && (session.agent == agent || agent.is_shell()) =>
            {
                if !prompt.is_empty() {
                    session.enqueue_prompt(Prompt { text: prompt, sender: Sender::Workflow })?;
                }
            }
            // An agent that natamux did not launch is already working on the task.
            Some(session) if is_new && session.process() == ProcessState::Untracked => {}
            _ if agent.is_shell() && !is_new => {}
            Some(session) if !fresh && session.agent == agent && session.can_resume() => {
                self.schedule_launch(number, &launch, Some(prompt), true);
            }
            _ => {
                let full_assignment = run
                    .get_assignment(&slot)
                    .map_or(prompt, |full_assignment| full_assignment.prompt);
                self.schedule_launch(number, &launch, Some(full_assignment), false);
            }
        }
        Ok(())
    }

    /// Sends `text` to the agent of `slot`, relaunching it if it has exited.
    fn notify_agent(&mut self, slot: &AgentSlot, text: String, run: &Run) -> Result<()> {
        match run.get_assignment(slot) {
            Some(assignment) => {
                self.apply_assignment(Assignment { prompt: text, fresh: false, ..assignment }, run)
            }
            None => Ok(()),
        }
    }

    pub fn resolve_agent(&self, launch: &Launch) -> AgentId {
        launch.agent.clone().unwrap_or_else(|| self.record.task.spec.agent.clone())
    }

    /// Records a pending launch of a new shell and agent in terminal `number`.
    pub fn schedule_launch(
        &mut self,
        number: TerminalNumber,
        launch: &Launch,
        prompt: Option<String>,
        resume: bool,
    ) {
        let agent = self.resolve_agent(launch);
        let spec = &self.record.task.spec;
        let model =
            launch.model.clone().or_else(|| spec.model.clone().filter(|_| agent == spec.agent));
        let prompt = prompt.filter(|prompt| !prompt.trim().is_empty());
        let previous = self.record.task.get_session(number);
        let replaces_agent = previous.is_some_and(Session::is_live);
        let session = (!agent.is_shell()).then(|| {
            let mut session =
                Session::new_launching(agent, RunId::new_random(), prompt.is_some(), self.now);
            previous.inspect(|previous| session.inherit_state(previous, resume));
            session
        });
        self.record.task.replace_session(number, session);
        let pending = PendingLaunch {
            prompt,
            model,
            args: launch.args.clone(),
            replaces_agent,
            is_prepared: false,
        };
        self.record.launches.insert(number, pending);
    }

    /// Updates the lifecycle state and the terminals' assignments from `run`, and stores `run`.
    pub fn sync_with_run(&mut self, run: Run) {
        let mut gate = None;
        let lifecycle_state = match run.get_status() {
            workflow::WorkflowStatus::Working => LifecycleState::Working,
            workflow::WorkflowStatus::Checking => {
                LifecycleState::Busy("Running the checks".to_owned())
            }
            workflow::WorkflowStatus::Gate { summary, document, is_last, .. } => {
                // Until it is recounted, a stale zero would keep the task out of "land all".
                self.record.git_state.changes.take_if(|changes| changes.files == 0);
                gate = Some(GateView { document, is_last });
                LifecycleState::Gate(summary)
            }
            workflow::WorkflowStatus::RetriesExhausted { reason } => {
                LifecycleState::RetriesExhausted(reason)
            }
            workflow::WorkflowStatus::Finished => LifecycleState::Done(String::new()),
        };
        if matches!(lifecycle_state, LifecycleState::Working | LifecycleState::Busy(_)) {
            self.record.begin_follow_up_work();
        }
        let active_slots = run.list_active_slots();
        for active_slot in &active_slots {
            self.ensure_slot_terminal(&active_slot.slot);
        }
        // A workflow whose first stage is the user's does not need the `setup` pane.
        if self.find_available_terminal() == TerminalNumber::FIRST {
            self.record.close_terminal(TerminalNumber::FIRST);
        }
        for terminal in self.record.task.terminals.values_mut() {
            let active_slot = active_slots
                .iter()
                .find(|active_slot| terminal.get_slot() == Some(active_slot.slot.as_str()));
            if let (None, Some(session)) = (active_slot, &mut terminal.session) {
                session.cancel_workflow_prompts();
            }
            terminal.assignment_state = match active_slot {
                None => AssignmentState::None,
                Some(active_slot) if active_slot.pending_research.is_empty() => {
                    AssignmentState::Active
                }
                Some(active_slot) => AssignmentState::Waiting(format!(
                    "research: {}",
                    active_slot.pending_research.join(", ")
                )),
            };
        }
        self.record.workflow_summary = Some(WorkflowSummary {
            lifecycle_state,
            stage: run.get_stage_id(),
            gate,
            progress: run.get_progress(),
        });
        self.change.run = Some(run);
        self.resume_task();
    }
}
