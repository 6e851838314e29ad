//! State transitions: synchronous functions on a [`TaskTransaction`], with no I/O.

pub mod agents;
pub mod preconditions;
#[cfg(test)]
pub mod tests;
pub mod workflow_effects;

use crate::record::Record;
use crate::store::Change;
use crate::task::{Event, LifecycleState, Timestamp};

/// The uncommitted state of a task: its updated record, and the data to store with it.
pub struct TaskTransaction {
    pub record: Record,
    pub change: Change,
    pub now: Timestamp,
}

impl TaskTransaction {
    pub fn add_event(&mut self, event: Event) {
        self.change.events.push(event);
    }

    pub fn set_lifecycle_state(&mut self, lifecycle_state: LifecycleState) {
        self.record.task.set_lifecycle_state(lifecycle_state, self.now);
    }
}
