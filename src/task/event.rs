//! The events in a task's history.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{EventKind, TaskId, Timestamp};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: EventKind,
    #[serde(flatten)]
    pub data: Map<String, Value>,
}

/// An event as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordedEvent {
    /// Increases monotonically across all tasks' events.
    pub seq: i64,
    pub task: TaskId,
    #[serde(rename = "at")]
    pub timestamp: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

impl Event {
    pub fn new(kind: EventKind) -> Self {
        Self { kind, data: Map::new() }
    }

    #[must_use]
    pub fn with_field(mut self, key: &str, value: impl Serialize) -> Self {
        let value = serde_json::to_value(value).unwrap_or_default();
        if !value.is_null() {
            self.data.insert(key.to_owned(), value);
        }
        self
    }
}
