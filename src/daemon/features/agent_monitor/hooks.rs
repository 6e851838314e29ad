//! Applies hook events and terminal events to their task.

use std::rc::Rc;
use std::time::Duration;

use crate::agent;
use crate::daemon::features::agent_monitor::AgentMonitor;
use crate::daemon::transitions::TaskTransaction;
use crate::error::Result;
use crate::protocol::{Caller, Hook};
use crate::screen::TerminalEvent;
use crate::store::Receipt;
use crate::task::{Evidence, LifecycleState, ProcessState, Signal, TerminalId};
use crate::workflow::{AgentSlot, Input};

/// A hook stays in the spool until it is committed, so it may be replayed after a crash.
const HOOK_RECEIPT_TTL: Duration = Duration::from_secs(10 * 60);

impl AgentMonitor {
    /// Returns the terminal that `hook` was applied to, if any.
    pub fn handle_hook(self: &Rc<Self>, caller: &Caller, hook: Hook) -> Result<Option<TerminalId>> {
        let Some(terminal) = self.find_hook_terminal(caller, &hook) else { return Ok(None) };
        if self.database.has_receipt(&hook.id)? {
            return Ok(Some(terminal));
        }
        let Hook { id, agent, event: report } = hook;
        let number = terminal.number;
        let is_applied = self.tasks.update_task(terminal.task, |transaction| {
            let is_waiting = matches!(
                transaction.record.task.lifecycle_state(),
                LifecycleState::Draft | LifecycleState::Queued(_)
            );
            let starts_task = is_waiting && matches!(report.signal, Some(Signal::Prompt { .. }));
            if !(starts_task || transaction.record.task.terminals.contains_key(&number))
                || !transaction.ensure_caller_session(number, &agent, caller)
            {
                return Ok(false);
            }
            transaction.change.receipt =
                Some(Receipt { id, expires: Some(transaction.now + HOOK_RECEIPT_TTL) });
            self.workflow.apply_evidence(transaction, number, Evidence::Hook(report))?;
            if starts_task {
                self.start_without_worktree(transaction)?;
            }
            Ok(true)
        })?;
        self.spawn_transcript_reader(terminal);
        Ok(is_applied.then_some(terminal))
    }

    /// Starts a draft or queued task because an agent that natamux did not launch was prompted for
    /// it.
    fn start_without_worktree(&self, transaction: &mut TaskTransaction) -> Result<()> {
        let settings = self.environments.load_settings(&transaction.record)?;
        if self.trust.is_trusted(&transaction.record, &settings.project)? {
            transaction.record.task.spec.base = None;
            let run = self.workflow.create_run(transaction, &settings)?;
            self.workflow.apply_input(transaction, run, Input::Start)?;
            let number = transaction.ensure_slot_terminal(&AgentSlot::new_main());
            transaction.record.launches.remove(&number);
        }
        Ok(())
    }

    fn find_hook_terminal(&self, caller: &Caller, hook: &Hook) -> Option<TerminalId> {
        if caller.task.is_some() {
            return self.tasks.get_caller_terminal(caller).ok();
        }
        let directory = std::fs::canonicalize(hook.event.cwd.as_ref()?).ok()?;
        let matching_records = self.tasks.list_records(|record| {
            record
                .task
                .worktree
                .as_ref()
                .is_some_and(|worktree| directory.starts_with(&worktree.path))
        });
        let record = matching_records.last()?;
        let has_own_agent = record
            .task
            .iter_sessions()
            .any(|(_, session)| session.is_live() && !session.is_user_started);
        (!has_own_agent).then(|| record.task.get_terminal_id(record.get_main_terminal()))
    }

    pub fn handle_terminal_event(&self, terminal: TerminalId, event: TerminalEvent) {
        let Ok(record) = self.tasks.get_record(terminal.task) else { return };
        if matches!(event, TerminalEvent::Output) {
            self.diff_stats.refresh_after_output(&record, terminal.number);
        }
        let Some(session) = record.task.get_session(terminal.number) else { return };
        // Until the agent runs, terminal events come from the shell.
        if matches!(session.process(), ProcessState::Launching | ProcessState::Exited) {
            return;
        }
        let agent = agent::find_built_in(&session.agent);
        let evidence = match event {
            TerminalEvent::Status(status) => {
                self.watch_list.record_status(terminal, &session.run_id);
                agent::parse_program_status(&status).map(Evidence::Status)
            }
            // For an agent that reports its status, the title is ignored.
            TerminalEvent::Title(_) if self.watch_list.has_status(terminal, &session.run_id) => {
                None
            }
            TerminalEvent::Title(title) => agent.and_then(|agent| {
                let is_waiting =
                    || agent.parse_title_background_status(&title).map(Evidence::Background);
                agent.parse_title_status(&title).map(Evidence::Status).or_else(is_waiting)
            }),
            TerminalEvent::Bell => {
                let is_significant =
                    agent.map_or(!session.agent.is_shell(), |agent| agent.get_profile().uses_bell);
                is_significant.then_some(Evidence::Bell)
            }
            TerminalEvent::LineSubmitted => Some(Evidence::EnterPressed),
            TerminalEvent::Output => {
                self.watch_list.record_output(terminal);
                session.is_inactive().then_some(Evidence::Output)
            }
        };
        // A spinner in the title repeats the same status many times per second.
        if let Some(evidence) = evidence.filter(|evidence| !session.is_redundant_evidence(evidence))
        {
            self.workflow.record_evidence(terminal, evidence);
        }
    }
}
