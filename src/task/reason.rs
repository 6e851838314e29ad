//! Why a task is queued or blocked, and why a turn ended. A reason that code tests for is a
//! variant, so that its message can be reworded; every other reason is display text.

use serde::{Deserialize, Serialize};

pub const UNTRUSTED: &str =
    "The repository defines commands that you have not approved. Review them with `natamux trust`.";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum QueueReason {
    /// The number of running tasks has reached `max_running`.
    NoFreeSlot,
    #[serde(untagged)]
    Other(String),
}

impl QueueReason {
    pub fn as_message(&self) -> &str {
        match self {
            Self::NoFreeSlot => "Waiting for a free slot: `max_running` is reached",
            Self::Other(message) => message,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum BlockReason {
    /// The user has not approved the repository's commands.
    Untrusted,
    #[serde(untagged)]
    Other(String),
}

impl BlockReason {
    pub fn as_message(&self) -> &str {
        match self {
            Self::Untrusted => UNTRUSTED,
            Self::Other(message) => message,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(super) enum TurnEndReason {
    /// The user interrupted the turn.
    Interrupted,
    /// The agent's last message, or a description of how the turn ended.
    #[serde(untagged)]
    Other(String),
}

impl TurnEndReason {
    pub fn as_message(&self) -> &str {
        match self {
            Self::Interrupted => "Interrupted: the agent is waiting for a prompt.",
            Self::Other(message) => message,
        }
    }
}
