//! Agent-independent types for hook events, log events, statuses and questions.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Timestamp;

/// One hook call.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookEvent {
    /// The agent's own name for the event, for `natamux why`.
    pub event: String,
    /// `None` for an event that only indicates liveness.
    pub signal: Option<Signal>,
    pub conversation: Option<String>,
    /// Set when the event belongs to a subagent.
    pub subagent: Option<String>,
    /// The tool call started background work, which the agent's title may later report.
    #[serde(default, rename = "leaves_work")]
    pub starts_background_work: bool,
    pub transcript: Option<PathBuf>,
    pub cwd: Option<PathBuf>,
}

/// An entry in the agent's log, for an event that has no hook.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LogEvent {
    pub event: String,
    pub signal: Signal,
    pub at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Signal {
    /// A conversation began. `replaces_previous` is true for `/clear` and similar commands.
    Started {
        #[serde(rename = "follows")]
        replaces_previous: bool,
    },
    /// A turn began. `is_automatic` is true if background work sent the prompt.
    Prompt {
        #[serde(rename = "woke")]
        is_automatic: bool,
    },
    /// A tool call began or `finished`. The `summary`, such as "Edit src/a.ts", is identical in
    /// both events and in the permission request, and is the key that correlates them.
    Activity {
        summary: String,
        finished: bool,
    },
    Asking(Question),
    /// A dialog was answered, and the turn continues.
    Answered,
    TurnEnded {
        message: Option<String>,
    },
    /// The turn ended, but `background_jobs`, such as "Bash: pnpm test", will resume the agent.
    TurnPaused {
        #[serde(rename = "waits")]
        background_jobs: Vec<String>,
    },
    /// The user interrupted the turn.
    Interrupted,
    Failed {
        reason: String,
    },
}

/// A dialog of the agent's, or a `natamux ask`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "super::released_text::StoredQuestion")]
pub struct Question {
    pub kind: QuestionKind,
    /// The full command, question or plan.
    pub text: String,
    /// The summary of the blocked tool call, if known.
    pub tool: Option<String>,
    /// The choices in the order shown, when there is one question with one answer.
    pub options: Vec<String>,
    /// The shell command for which permission is requested, if any.
    pub shell_command: Option<String>,
}

impl Question {
    pub fn new(kind: QuestionKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), tool: None, options: Vec::new(), shell_command: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum QuestionKind {
    /// Allow or deny.
    Permission,
    /// One question, answered by an option or by text.
    Question,
    /// Anything that is only safe to answer in the pane: trust, sign-in, a plan, a form.
    Dialog,
    /// `natamux ask`: no dialog is open, and the next prompt is the answer.
    Ask,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Allow,
    Deny,
    /// The 1-based option number, as displayed.
    Option(usize),
    Text(String),
}

/// The status that an agent reports through OSC 7501 or its title.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DetectedStatus {
    Working,
    Blocked(Question),
    /// Either blocked or idle.
    NotWorking,
    /// At its input line, with no turn in progress.
    Idle,
    Failed {
        reason: String,
    },
}

/// The cumulative token usage and cost of a conversation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
    pub cost_usd: Option<f64>,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        self.cached_tokens += other.cached_tokens;
        self.cost_usd = self.cost_usd.into_iter().chain(other.cost_usd).reduce(|a, b| a + b);
    }
}
