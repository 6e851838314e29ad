//! The state of one agent process in a terminal.

use std::collections::VecDeque;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::outbox::Outbox;
use super::reason::TurnEndReason;
use super::{AgentId, Question, QuestionId, RunId, Timestamp, Usage, released_text};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub agent: AgentId,
    /// The value of `NATAMUX_RUN`, which distinguishes this run's calls from an earlier run's.
    #[serde(rename = "run")]
    pub run_id: RunId,
    /// The user started it, not natamux.
    #[serde(rename = "by_hand")]
    pub is_user_started: bool,
    pub launched_at: Timestamp,
    pub transcript: Option<PathBuf>,
    pub usage: Usage,
    pub(super) process: ProcessState,
    pub(super) conversation: Option<String>,
    resumed: bool,
    /// Conversations of other agents that this one ran in its shell.
    #[serde(rename = "nested")]
    pub(super) nested_conversations: VecDeque<String>,
    pub(super) turn: TurnState,
    pub(super) turn_since: Timestamp,
    /// The turn's start was inferred before any hook had fired.
    #[serde(rename = "turn_guessed")]
    pub(super) is_turn_inferred: bool,
    /// When the agent accepted its last prompt, or else its launch time.
    pub(super) prompted_at: Timestamp,
    /// The initial prompt was passed on the command line, and its turn has not begun.
    #[serde(rename = "first_prompt_due")]
    pub(super) is_initial_prompt_pending: bool,
    pub(super) ready_at: Option<Timestamp>,
    /// The agent has accepted a prompt.
    pub(super) has_worked: bool,
    pub(super) activity: String,
    /// The summaries of this turn's tool calls that have begun and not ended.
    #[serde(default, rename = "tools")]
    pub(super) running_tools: VecDeque<String>,
    pub(super) dialogs: Vec<OpenQuestion>,
    /// The dialog that was answered from outside the pane. Cleared by the agent's next action.
    #[serde(default, rename = "answered")]
    pub(super) answered_dialog: Option<OpenQuestion>,
    pub(super) ask: Option<OpenQuestion>,
    pub(super) outbox: Outbox,
    /// The last status detected from the terminal, if any.
    #[serde(rename = "shows")]
    pub(super) screen_status: Option<ScreenStatus>,
    #[serde(rename = "shown_at")]
    pub(super) screen_status_since: Timestamp,
    /// The title indicates that the agent waits for background work.
    #[serde(rename = "background")]
    pub(super) is_waiting_for_background: bool,
    /// The agent has started background work, so a title update may change an ended turn to paused.
    #[serde(default, rename = "may_wait")]
    pub(super) has_background_work: bool,
    pub(super) has_hooks: bool,
    /// The user pressed Enter in the pane since the last turn ended.
    #[serde(rename = "person_entered")]
    pub(super) has_user_pressed_enter: bool,
    #[serde(rename = "last_life")]
    pub(super) last_activity_at: Timestamp,
    #[serde(rename = "quiet")]
    pub(super) is_inactive: bool,
    pub(super) observations: VecDeque<Observation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProcessState {
    /// The launch command has not been executed by the shell yet.
    Launching,
    /// Runs in this process group.
    Alive(i32),
    /// No process is tracked; only its calls were received.
    #[serde(rename = "unseen")]
    Untracked,
    #[serde(rename = "gone")]
    Exited,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum TurnState {
    Starting,
    /// Ready, and not yet prompted.
    Idle,
    Working,
    Paused(Vec<String>),
    Ended(#[serde(deserialize_with = "released_text::deserialize_turn_end_reason")] TurnEndReason),
    Failed(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ScreenStatus {
    Working,
    Blocked,
    #[serde(rename = "still")]
    NotWorking,
    Idle,
}

/// How a dialog was detected. A hook provides the most detail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum DialogSource {
    Hook,
    /// The status, the title or the bell.
    #[serde(rename = "sign")]
    TerminalEvent,
    /// The text on the screen.
    #[serde(rename = "text")]
    ScreenText,
}

/// An agent with concurrent tool calls reports all their dialogs at once, and then displays them
/// one at a time in an unspecified order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum DialogPosition {
    #[default]
    #[serde(rename = "alone")]
    Single,
    Queued,
    /// Visible in the screen text since this time.
    Front(Timestamp),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenQuestion {
    pub id: QuestionId,
    pub question: Question,
    pub since: Timestamp,
    pub(super) subagent: Option<String>,
    pub(super) source: DialogSource,
    #[serde(default, rename = "place")]
    pub(super) position: DialogPosition,
    /// The status changed to `Working` after it opened. It is closed unless the screen confirms it.
    #[serde(default, rename = "is_doubted")]
    pub(super) is_unconfirmed: bool,
}

/// A line of `natamux why`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observation {
    pub at: Timestamp,
    #[serde(rename = "what")]
    pub description: String,
}

impl Session {
    /// An agent that natamux is about to launch.
    pub fn new_launching(agent: AgentId, run_id: RunId, has_prompt: bool, now: Timestamp) -> Self {
        Self {
            agent,
            run_id,
            is_user_started: false,
            launched_at: now,
            transcript: None,
            usage: Usage::default(),
            process: ProcessState::Launching,
            conversation: None,
            resumed: false,
            nested_conversations: VecDeque::new(),
            turn: TurnState::Starting,
            turn_since: now,
            is_turn_inferred: false,
            prompted_at: now,
            is_initial_prompt_pending: has_prompt,
            ready_at: None,
            has_worked: false,
            activity: String::new(),
            running_tools: VecDeque::new(),
            dialogs: Vec::new(),
            answered_dialog: None,
            ask: None,
            outbox: Outbox::default(),
            screen_status: None,
            screen_status_since: now,
            is_waiting_for_background: false,
            has_background_work: false,
            has_hooks: false,
            has_user_pressed_enter: false,
            last_activity_at: now,
            is_inactive: false,
            observations: VecDeque::new(),
        }
    }

    /// An agent that the user started.
    pub fn new_user_started(
        agent: AgentId,
        run_id: RunId,
        process: ProcessState,
        now: Timestamp,
    ) -> Self {
        Self { is_user_started: true, process, ..Self::new_launching(agent, run_id, false, now) }
    }

    /// Inherits the undelivered prompts of `previous`, and its conversation if `is_resumed`. A
    /// resumed agent with no pending prompt waits for the user.
    pub fn inherit_state(&mut self, previous: &Self, is_resumed: bool) {
        self.outbox.inherit_prompts(&previous.outbox);
        if !is_resumed {
            return;
        }
        self.resumed = true;
        self.conversation.clone_from(&previous.conversation);
        self.transcript.clone_from(&previous.transcript);
        self.usage = previous.usage;
        if !self.is_initial_prompt_pending && self.outbox.is_empty() {
            self.ask.clone_from(&previous.ask);
            self.turn = TurnState::Ended(TurnEndReason::Other(
                "The conversation was resumed, and waits for a prompt.".to_owned(),
            ));
        }
    }

    pub fn process(&self) -> ProcessState {
        self.process
    }

    /// Launched by natamux or through its shim, and not known to have exited.
    pub fn is_live(&self) -> bool {
        matches!(self.process, ProcessState::Launching | ProcessState::Alive(_))
    }

    pub fn conversation(&self) -> Option<&str> {
        self.conversation.as_deref()
    }

    /// Whether the conversation is non-empty. Agents reject resuming an empty conversation.
    pub fn can_resume(&self) -> bool {
        self.conversation.is_some() && (self.has_worked || self.resumed)
    }

    /// Whether a prompt may have been delivered.
    pub fn was_prompted(&self) -> bool {
        self.has_worked || self.is_initial_prompt_pending
    }

    pub fn is_ready(&self) -> bool {
        self.ready_at.is_some()
    }

    pub fn is_starting(&self) -> bool {
        (self.ready_at.is_none() && !self.has_worked) || self.is_initial_prompt_pending
    }

    /// A start-up dialog can open while the agent reports `Idle`.
    pub fn can_show_dialog(&self) -> bool {
        !self.has_worked || self.find_screen_dialog().is_some()
    }

    pub fn is_mid_turn(&self) -> bool {
        self.turn == TurnState::Working
    }

    /// The turn has ended, and the title has not yet indicated whether background work is pending.
    pub fn is_awaiting_title(&self) -> bool {
        matches!(&self.turn, TurnState::Paused(background_jobs) if background_jobs.is_empty())
            && !self.is_waiting_for_background
    }

    pub fn turn_since(&self) -> Timestamp {
        self.turn_since
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.turn, TurnState::Failed(_))
    }

    pub fn is_inactive(&self) -> bool {
        self.is_inactive
    }

    /// False for a plain shell, an idle agent, and an agent that waits for background work.
    pub fn can_become_inactive(&self) -> bool {
        let is_busy = self.is_mid_turn() || (self.is_starting() && !self.is_user_started);
        is_busy && !self.is_inactive && self.get_open_question().is_none()
    }

    pub fn has_dialog(&self) -> bool {
        !self.dialogs.is_empty()
    }

    /// Whether a hook or the screen status indicates an open dialog.
    pub fn is_blocked(&self) -> bool {
        self.has_dialog() || self.screen_status == Some(ScreenStatus::Blocked)
    }

    /// The start-up dialog that was detected in the screen text.
    pub fn find_screen_dialog(&self) -> Option<&Question> {
        self.dialogs
            .iter()
            .find(|open_question| open_question.source == DialogSource::ScreenText)
            .map(|open_question| &open_question.question)
    }

    /// The id of the open dialog for `question`.
    pub fn find_dialog_id(&self, question: &Question) -> Option<QuestionId> {
        self.dialogs
            .iter()
            .find(|open_question| open_question.question == *question)
            .map(|open_question| open_question.id)
    }

    /// The question to answer next. A dialog precedes an `ask`, as it blocks the pane's input.
    pub fn get_open_question(&self) -> Option<&OpenQuestion> {
        self.dialogs.first().or(self.ask.as_ref())
    }

    pub fn last_activity_at(&self) -> Timestamp {
        self.last_activity_at
    }

    /// Oldest first.
    pub fn observations(&self) -> impl Iterator<Item = &Observation> {
        self.observations.iter()
    }

    /// Whether hooks or the screen status report turns. Otherwise delivery requires an echo.
    pub(super) fn has_status_source(&self) -> bool {
        self.has_hooks || self.screen_status.is_some()
    }

    pub(super) fn has_pending_prompt(&self) -> bool {
        self.is_live() && !self.outbox.is_empty()
    }

    pub fn format_summary(&self) -> String {
        match &self.turn {
            TurnState::Starting if self.process == ProcessState::Launching => {
                format!("Starting {}", self.agent)
            }
            TurnState::Working if !self.activity.is_empty() => self.activity.clone(),
            TurnState::Working => "Working".to_owned(),
            _ if self.has_pending_prompt() => "Sending a prompt".to_owned(),
            TurnState::Starting => format!("Started {}", self.agent),
            TurnState::Idle => "Ready for a prompt".to_owned(),
            TurnState::Paused(_) if self.is_awaiting_title() => "Working".to_owned(),
            TurnState::Paused(background_jobs) => describe_background_jobs(background_jobs),
            TurnState::Ended(reason) => reason.as_message().to_owned(),
            TurnState::Failed(line) => line.clone(),
        }
    }
}

pub(super) fn describe_background_jobs(background_jobs: &[String]) -> String {
    match background_jobs {
        [] => "Waiting for background work".to_owned(),
        [only] => format!("Waiting for {only}"),
        [first, rest @ ..] => format!("Waiting for {first} and {} more", rest.len()),
    }
}
