//! Marks the terminals that a workflow no longer needs.

use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::task::{AssignmentState, TerminalNumber};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CloseTiming {
    Now,
    /// The agent has submitted its work, and may finish its turn first.
    AfterTurn,
}

impl Record {
    /// Releases the terminal's slot immediately. `number` stays reserved until the terminal closes.
    pub fn schedule_terminal_close(&mut self, number: TerminalNumber, close_timing: CloseTiming) {
        if let Some(terminal) = self.task.terminals.get_mut(&number) {
            (terminal.role, terminal.assignment_state) = (None, AssignmentState::None);
            self.launches.remove(&number);
            self.pending_closes.insert(number, close_timing);
        }
    }

    /// Terminals that the user opened have no slot, and stay open.
    pub fn close_workflow_terminals(&mut self, close_timing: CloseTiming) {
        self.checks.clear();
        let assigned = self.task.terminals.iter().filter(|(_, terminal)| terminal.role.is_some());
        for number in Vec::from_iter(assigned.map(|(number, _)| *number)) {
            self.schedule_terminal_close(number, close_timing);
        }
    }
}
