//! Combines evidence from hooks, the screen, the bell and the process into a session's status.
//!
//! Hooks are precise but omit events: an interrupt, a denial, the approval of a long command. The
//! screen omits few but lags. So a hook is applied immediately, and the screen status only when it
//! changes.

mod dialogs;
mod hooks;
mod screen;

use std::time::Duration;

use self::dialogs::{build_open_question, build_question_outcome};
use super::reason::TurnEndReason;
use super::session::{DialogSource, TurnState, describe_background_jobs};
use super::{
    DetectedStatus, Event, EventKind, HookEvent, LogEvent, Observation, ProcessState, Question,
    QuestionId, QuestionKind, Session, Timestamp,
};
use crate::text::to_single_line;

const MAX_OBSERVATIONS: usize = 10;
/// The maximum delay between a hook and the screen update for the same event.
const MAX_SIGNAL_LAG: Duration = Duration::from_secs(1);
const TURN_ENDED: &str = "The turn ended without `natamux done`.";

#[derive(Debug, Clone, PartialEq)]
pub enum Evidence {
    /// The launch script started, in this process group.
    Running(i32),
    /// The screen indicates that the agent is ready.
    Ready,
    /// The start-up dialog in the screen text, or `None` once it has closed.
    ScreenDialog(Option<Question>),
    /// The concurrent dialog that the screen text displays.
    FrontDialog(QuestionId),
    Hook(HookEvent),
    Log(LogEvent),
    Status(DetectedStatus),
    /// Whether the title indicates a wait for background work.
    Background(bool),
    /// A timer expired: see [`Session::has_stalled`].
    Stalled,
    /// A bell from an agent that uses it to request input.
    Bell,
    /// The user pressed Enter in the pane.
    EnterPressed,
    /// `natamux ask`.
    Ask(String),
    /// This question was answered from outside the pane.
    Answered(QuestionId),
    /// `natamux done`, which cancels an `ask`.
    Finished,
    /// No hook and no output for `quiet_seconds`.
    InactivityTimeout,
    /// The terminal produced output.
    Output,
    /// The process exited. The value is the reason if it failed.
    Exited(Option<String>),
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub event: Option<Event>,
    /// The user began a turn, which takes a task out of review.
    pub is_user_prompt: bool,
    /// The `next_id` passed to `apply_evidence` was consumed.
    pub(super) has_new_question: bool,
}

impl From<Event> for Outcome {
    fn from(event: Event) -> Self {
        Self { event: Some(event), ..Self::default() }
    }
}

impl Session {
    pub(super) fn apply_evidence(
        &mut self,
        evidence: Evidence,
        next_id: QuestionId,
        now: Timestamp,
    ) -> Outcome {
        // Hooks fired during exit, and the shell's later titles, are ignored.
        if self.process == ProcessState::Exited {
            return Outcome::default();
        }
        if let Some(description) = describe_evidence(&evidence) {
            self.record_observation(description, now);
        }
        if !matches!(evidence, Evidence::InactivityTimeout | Evidence::Stalled) {
            (self.last_activity_at, self.is_inactive) = (now, false);
        }
        match evidence {
            Evidence::Running(group) => self.process = ProcessState::Alive(group),
            Evidence::ScreenDialog(Some(question)) => {
                return self.open_dialog(build_open_question(
                    next_id,
                    question,
                    DialogSource::ScreenText,
                    now,
                ));
            }
            Evidence::ScreenDialog(None) => self.close_screen_dialog(now),
            Evidence::FrontDialog(id) => self.move_dialog_to_front(id, now),
            Evidence::Ready => self.mark_ready(now),
            Evidence::Hook(report) => return self.handle_hook(report, next_id, now),
            Evidence::Log(log_event) => return self.handle_log_event(log_event, now),
            Evidence::Background(is_waiting) => {
                return self.handle_background_status(is_waiting, now);
            }
            Evidence::Stalled => return self.handle_stall(next_id, now),
            Evidence::Status(status) => return self.handle_detected_status(status, next_id, now),
            Evidence::Bell => return self.handle_bell(next_id, now),
            Evidence::EnterPressed => return self.handle_enter(now),
            Evidence::Ask(text) => {
                (self.is_initial_prompt_pending, self.has_worked) = (false, true);
                let open_question = build_open_question(
                    next_id,
                    Question::new(QuestionKind::Ask, text),
                    DialogSource::Hook,
                    now,
                );
                return build_question_outcome(self.ask.insert(open_question));
            }
            Evidence::Answered(id) => self.close_answered_question(id),
            Evidence::Finished => {
                (self.ask, self.is_initial_prompt_pending, self.has_worked) = (None, false, true);
                // A late `Working` status for the submitted prompt must not start a new turn.
                if !self.has_hooks && self.outbox.is_submitted() {
                    self.outbox.confirm_delivery();
                }
            }
            Evidence::InactivityTimeout => {
                self.is_inactive = self.is_inactive || self.can_become_inactive()
            }
            Evidence::Output => {}
            Evidence::Exited(failure_reason) => return self.handle_exit(failure_reason, now),
        }
        Outcome::default()
    }

    /// Resets start-up detection: Gemini restarts itself once its directory is trusted.
    fn close_screen_dialog(&mut self, now: Timestamp) {
        self.dialogs.retain(|open_question| open_question.source != DialogSource::ScreenText);
        if !self.has_hooks && !self.has_worked {
            (self.ready_at, self.turn, self.turn_since) = (None, TurnState::Starting, now);
        }
    }

    fn mark_ready(&mut self, now: Timestamp) {
        self.ready_at.get_or_insert(now);
        if self.turn == TurnState::Starting && !self.is_initial_prompt_pending {
            self.set_turn(TurnState::Idle, now);
        }
    }

    pub(super) fn begin_turn(&mut self, now: Timestamp) {
        (self.is_initial_prompt_pending, self.has_worked) = (false, true);
        self.is_turn_inferred = !self.has_hooks;
        self.set_turn(TurnState::Working, now);
    }

    fn end_turn(&mut self, message: &str, now: Timestamp) -> Outcome {
        self.end_turn_with_reason(TurnEndReason::Other(message.to_owned()), now)
    }

    fn interrupt_turn(&mut self, now: Timestamp) -> Outcome {
        self.end_turn_with_reason(TurnEndReason::Interrupted, now)
    }

    fn end_turn_with_reason(&mut self, reason: TurnEndReason, now: Timestamp) -> Outcome {
        self.close_dialogs();
        (self.is_initial_prompt_pending, self.has_worked) = (false, true);
        let ended = TurnState::Ended(reason.clone());
        if self.has_failed() || self.turn == ended {
            return Outcome::default();
        }
        self.set_turn(ended, now);
        Event::new(EventKind::AgentTurnEnded).with_field("message", reason.as_message()).into()
    }

    pub fn was_interrupted(&self) -> bool {
        self.turn == TurnState::Ended(TurnEndReason::Interrupted)
    }

    fn pause_turn(&mut self, background_jobs: Vec<String>, now: Timestamp) -> Outcome {
        self.dialogs.retain(|open_question| open_question.subagent.is_some());
        let event = Event::new(EventKind::AgentWaiting)
            .with_field("summary", describe_background_jobs(&background_jobs))
            .with_field("waits", &background_jobs);
        if !self.has_failed() {
            self.set_turn(TurnState::Paused(background_jobs), now);
        }
        event.into()
    }

    fn fail_turn(&mut self, reason: String, now: Timestamp) -> Outcome {
        self.close_dialogs();
        let event = Event::new(EventKind::AgentFailed).with_field("reason", &reason);
        self.set_turn(TurnState::Failed(reason), now);
        event.into()
    }

    fn handle_exit(&mut self, failure_reason: Option<String>, now: Timestamp) -> Outcome {
        (self.process, self.ask) = (ProcessState::Exited, None);
        self.dialogs.clear();
        let event = Event::new(EventKind::AgentExited).with_field("reason", &failure_reason);
        match failure_reason {
            Some(reason) => self.set_turn(TurnState::Failed(reason), now),
            None if self.has_failed() => {}
            None => self.set_turn(
                TurnState::Ended(TurnEndReason::Other(
                    "The agent exited without `natamux done`.".to_owned(),
                )),
                now,
            ),
        }
        event.into()
    }

    pub(super) fn set_turn(&mut self, turn: TurnState, now: Timestamp) {
        if self.turn != turn {
            self.has_user_pressed_enter &= turn == TurnState::Working;
            (self.turn, self.turn_since) = (turn, now);
        }
    }

    fn record_observation(&mut self, description: String, at: Timestamp) {
        if self.observations.len() == MAX_OBSERVATIONS {
            self.observations.pop_front();
        }
        self.observations.push_back(Observation { at, description });
    }
}

fn describe_evidence(evidence: &Evidence) -> Option<String> {
    let line = match evidence {
        Evidence::Running(_) => "process: started".to_owned(),
        Evidence::Hook(HookEvent { event, subagent: Some(_), .. }) => {
            format!("hook: {event} (subagent)")
        }
        Evidence::Hook(HookEvent { event, .. }) => format!("hook: {event}"),
        Evidence::Status(DetectedStatus::Working) => "screen: working".to_owned(),
        Evidence::Status(DetectedStatus::Idle) => "screen: idle".to_owned(),
        Evidence::Status(DetectedStatus::Blocked(question)) => {
            format!("screen: blocked: {}", question.text)
        }
        Evidence::Status(DetectedStatus::Failed { reason }) => format!("screen: error: {reason}"),
        Evidence::Bell => "terminal: bell".to_owned(),
        Evidence::EnterPressed => "you: pressed Enter in the pane".to_owned(),
        Evidence::Ask(text) => format!("natamux ask: {text}"),
        Evidence::Answered(_) => "you: answered".to_owned(),
        Evidence::Finished => "natamux done".to_owned(),
        Evidence::InactivityTimeout => {
            "terminal: no hook or output within quiet_seconds".to_owned()
        }
        Evidence::ScreenDialog(Some(question)) => format!("screen: dialog: {}", question.text),
        Evidence::ScreenDialog(None) => "screen: dialog closed".to_owned(),
        Evidence::FrontDialog(id) => format!("screen: shows request {}", id.0),
        Evidence::Log(LogEvent { event, .. }) => format!("log: {event}"),
        Evidence::Status(DetectedStatus::NotWorking) => "screen: not working".to_owned(),
        Evidence::Background(true) => "screen: waits for background work".to_owned(),
        Evidence::Background(false) => "screen: no background work".to_owned(),
        Evidence::Stalled => "screen: status does not match the last hook".to_owned(),
        Evidence::Ready => "screen: ready".to_owned(),
        Evidence::Output => return None,
        Evidence::Exited(failure_reason) => {
            format!("process: {}", failure_reason.as_deref().unwrap_or("exited"))
        }
    };
    Some(to_single_line(&line, 120))
}
