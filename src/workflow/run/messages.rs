//! The inputs and effects of a workflow run.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::task::{EventKind, StageId, TaskId};
use crate::workflow::{Launch, ToolCall};

/// The task data that a run needs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskContext {
    pub task: TaskId,
    pub title: String,
    pub request: String,
    /// The path as it appears in prompts.
    pub session_dir: String,
    /// The relative path from the agents' working directory to the checks' directory, or empty.
    #[serde(default)]
    pub path_to_root: String,
    /// The commit or branch to diff against. `None` outside a repository.
    pub base: Option<String>,
    pub checks: Vec<String>,
    pub product_manager: bool,
    /// The repository's prompt extensions, keyed by [`Workflow::list_prompt_names`].
    ///
    /// [`Workflow::list_prompt_names`]: crate::workflow::Workflow::list_prompt_names
    pub prompt_extensions: BTreeMap<String, String>,
}

/// A named slot that one agent occupies.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AgentSlot(pub(super) String);

impl AgentSlot {
    const MAIN: &str = "main";

    /// The slot of the task's primary agent.
    pub fn new_main() -> Self {
        Self(Self::MAIN.to_owned())
    }

    pub fn is_main(&self) -> bool {
        self.0 == Self::MAIN
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for AgentSlot {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

impl Display for AgentSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// One assignment, or one run of commands. Unique within its run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AttemptId(pub u32);

/// File contents by path in the session directory. A missing file has no entry.
pub type Files = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    #[serde(rename = "seat")]
    Slot(AgentSlot),
    /// A stage's id, or a slot's name where one stage has several agents.
    Stage(StageId),
    /// The only agent with an open job.
    Unnamed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Input {
    Start,
    /// `files` has the paths of [`Run::list_required_files`](super::Run::list_required_files).
    Call {
        caller: Caller,
        attempt: Option<AttemptId>,
        call: ToolCall,
        files: Files,
    },
    CommandsFinished {
        attempt: AttemptId,
        outcome: Outcome,
    },
    /// `files` has the paths of [`Run::list_gate_files`](super::Run::list_gate_files).
    Approve {
        files: Files,
    },
    Back {
        reason: String,
        to: Option<StageId>,
    },
    Skip,
    /// Reopens an agent stage. The stages after it run again.
    Reopen(ReopenCause),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReopenCause {
    /// The user has prompted this agent, so no prompt is sent. Ignored while jobs are open.
    Prompted(AgentSlot),
    /// A prompt for the fix stage, such as a landing's merge conflict.
    Feedback(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// `output` is the tail of the command's output, and includes a note if it timed out.
    Failed {
        command: String,
        output: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Assignment {
    pub slot: AgentSlot,
    pub attempt: AttemptId,
    pub stage: StageId,
    pub launch: Launch,
    /// The agent must start a new conversation.
    pub fresh: bool,
    /// Empty if the agent starts without a prompt.
    pub prompt: String,
}

/// Effects must be executed in order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// Start an agent, or prompt the running one. The prompt may be a follow-up to the slot's
    /// previous one; [`Run::get_assignment`](super::Run::get_assignment) has the full prompt.
    Assign(Assignment),
    Notify {
        slot: AgentSlot,
        text: String,
    },
    /// The slot's agent is no longer needed. Never the main slot.
    Release {
        slot: AgentSlot,
    },
    /// Run `commands` sequentially until one fails. `timeout` applies to each.
    RunCommands {
        attempt: AttemptId,
        commands: Vec<String>,
        timeout: Duration,
    },
    /// The outcome of this attempt will be rejected.
    CancelCommands {
        attempt: AttemptId,
    },
    WriteDocument {
        path: String,
        text: String,
    },
    /// The document is stale, and must not be accepted as new output.
    RemoveDocument {
        path: String,
    },
    Event {
        kind: EventKind,
        data: serde_json::Value,
    },
    /// The response to the caller. The last effect of every accepted call.
    Reply {
        text: String,
    },
    Finished,
}
