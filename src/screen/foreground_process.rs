//! Polls the name and working directory of the foreground process in each shell terminal, and marks
//! tasks whose bell rings while no client displays them.

use std::time::{Duration, Instant};

use super::Screen;
use super::pane::Pane;
use crate::platform::process::find_process_summary;
use crate::task::TerminalId;
use crate::ui::ForegroundProcess;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long polling continues after the last output. A program that prints nothing starts some time
/// after the echo of its command.
const POLL_DURATION: Duration = Duration::from_secs(2);

pub fn read_foreground_process(pane: &Pane) -> Option<ForegroundProcess> {
    let process = find_process_summary(pane.get_foreground_group()?)?;
    Some(ForegroundProcess { program: process.name, directory: process.working_directory })
}

impl Screen {
    pub fn get_foreground_process(&self, terminal: TerminalId) -> Option<ForegroundProcess> {
        read_foreground_process(self.panes.0.get(&terminal)?)
    }

    pub(super) fn schedule_foreground_poll(&mut self) {
        self.foreground_poll_deadline.get_or_insert_with(|| Instant::now() + POLL_INTERVAL);
    }

    pub(super) fn mark_unseen_bell(&mut self, TerminalId { task, .. }: TerminalId) {
        let is_displayed =
            self.clients.values().any(|client| client.workspace.get_current_task() == Some(task));
        if !is_displayed && self.tasks.mark_bell(task) {
            for client in self.clients.values_mut() {
                client.invalidate();
                client.queue_output(|out| out.push(0x07));
            }
        }
    }

    /// Returns the next poll deadline.
    pub(super) fn poll_foreground_processes(&mut self, now: Instant) -> Option<Instant> {
        if self.foreground_poll_deadline.take_if(|deadline| now >= *deadline).is_none() {
            return self.foreground_poll_deadline;
        }
        for (&terminal, pane) in &self.panes.0 {
            if now > pane.last_output_at + POLL_DURATION || self.tasks.has_agent(terminal) {
                continue;
            }
            self.foreground_poll_deadline = Some(now + POLL_INTERVAL);
            if read_foreground_process(pane)
                .is_some_and(|process| self.tasks.set_foreground_process(terminal, process))
            {
                self.clients.values_mut().for_each(super::Client::invalidate);
            }
        }
        self.foreground_poll_deadline
    }
}
