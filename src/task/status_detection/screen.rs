//! Status detection from the terminal: OSC 7501, the title, the bell, and the user's Enter.

use std::time::Duration;

use super::{Evidence, MAX_SIGNAL_LAG, Outcome, TURN_ENDED, build_open_question};
use crate::task::session::{DialogSource, ScreenStatus, TurnState};
use crate::task::{DetectedStatus, Question, QuestionId, QuestionKind, Session, Timestamp};

/// Some agents ring the bell as they start.
const BELL_GRACE_PERIOD: Duration = Duration::from_secs(15);

/// A screen status that contradicts the last hook.
enum StatusMismatch {
    DialogClosed,
    /// The agent dropped the keys of an answer, or had another dialog queued.
    DialogOpen,
    Interrupted,
    /// No background work is pending.
    TurnEnded,
}

impl Session {
    /// Whether `evidence` equals the last detected screen state.
    pub fn is_redundant_evidence(&self, evidence: &Evidence) -> bool {
        match evidence {
            Evidence::Status(DetectedStatus::Failed { .. }) => false,
            Evidence::Status(status) => self.screen_status == Some(to_screen_status(status)),
            Evidence::Background(is_waiting) => self.is_waiting_for_background == *is_waiting,
            Evidence::FrontDialog(id) => self
                .dialogs
                .first()
                .is_some_and(|open_question| open_question.id == *id && !open_question.is_queued()),
            _ => false,
        }
    }

    /// Whether the screen has contradicted the hooks for `MAX_SIGNAL_LAG` with no further event.
    pub fn has_stalled(&self, now: Timestamp) -> bool {
        self.find_status_mismatch(now).is_some()
    }

    fn find_status_mismatch(&self, now: Timestamp) -> Option<StatusMismatch> {
        let is_not_working = self.screen_status == Some(ScreenStatus::NotWorking)
            && self.screen_status_since >= self.turn_since;
        match &self.turn {
            _ if now.duration_since(self.last_activity_at) < MAX_SIGNAL_LAG => None,
            _ if self.dialogs.iter().any(|open_question| open_question.is_unconfirmed) => {
                Some(StatusMismatch::DialogClosed)
            }
            _ if self.has_dialog() => None,
            TurnState::Working | TurnState::Paused(_)
                if self.screen_status == Some(ScreenStatus::Blocked) =>
            {
                Some(StatusMismatch::DialogOpen)
            }
            TurnState::Working if is_not_working => Some(StatusMismatch::Interrupted),
            _ if self.is_awaiting_title() => Some(StatusMismatch::TurnEnded),
            _ => None,
        }
    }

    pub(super) fn handle_stall(&mut self, next_id: QuestionId, now: Timestamp) -> Outcome {
        match self.find_status_mismatch(now) {
            None => Outcome::default(),
            Some(StatusMismatch::DialogClosed) => {
                self.dialogs.retain(|open_question| !open_question.is_unconfirmed);
                Outcome::default()
            }
            Some(StatusMismatch::DialogOpen) => {
                self.answered_dialog = None;
                let question = Question::new(QuestionKind::Dialog, "A dialog is still open");
                self.open_dialog(build_open_question(
                    next_id,
                    question,
                    DialogSource::TerminalEvent,
                    now,
                ))
            }
            Some(StatusMismatch::Interrupted) => self.interrupt_turn(now),
            Some(StatusMismatch::TurnEnded) => {
                self.has_background_work = false;
                self.end_turn(TURN_ENDED, now)
            }
        }
    }

    pub(super) fn handle_background_status(&mut self, is_waiting: bool, now: Timestamp) -> Outcome {
        let was_awaiting_title = self.is_awaiting_title();
        self.is_waiting_for_background = is_waiting;
        self.has_background_work |= is_waiting;
        match self.turn {
            _ if is_waiting && was_awaiting_title => self.pause_turn(Vec::new(), now),
            TurnState::Ended(_) if is_waiting && !self.was_interrupted() => {
                self.pause_turn(Vec::new(), now)
            }
            _ => Outcome::default(),
        }
    }

    pub(super) fn handle_detected_status(
        &mut self,
        status: DetectedStatus,
        next_id: QuestionId,
        now: Timestamp,
    ) -> Outcome {
        let screen_status = to_screen_status(&status);
        let previous_status = self.screen_status;
        if previous_status != Some(screen_status) {
            if screen_status == ScreenStatus::Blocked {
                self.dialogs
                    .iter_mut()
                    .for_each(|open_question| open_question.is_unconfirmed = false);
            } else if matches!(
                previous_status,
                Some(ScreenStatus::Blocked | ScreenStatus::NotWorking)
            ) {
                self.close_dialogs_on_status_change(screen_status, now);
            }
            (self.screen_status, self.screen_status_since) = (Some(screen_status), now);
        }
        match status {
            // A hook's failure reason is more detailed, so it is preserved.
            DetectedStatus::Failed { .. } if self.has_failed() => Outcome::default(),
            DetectedStatus::Failed { reason } => self.fail_turn(reason, now),
            _ if previous_status == Some(screen_status) => Outcome::default(),
            DetectedStatus::Blocked(question) => self.open_dialog(build_open_question(
                next_id,
                question,
                DialogSource::TerminalEvent,
                now,
            )),
            DetectedStatus::Working
                if !self.has_hooks && previous_status != Some(ScreenStatus::Blocked) =>
            {
                let is_automatic = !self.has_user_pressed_enter && !self.has_pending_prompt();
                self.handle_prompt(is_automatic, now)
            }
            // With hooks, only a hook starts a turn. The screen status can only revert an interrupt
            // that was inferred from it.
            DetectedStatus::Working => {
                if self.was_interrupted() {
                    self.begin_turn(now);
                }
                Outcome::default()
            }
            DetectedStatus::Idle if self.is_mid_turn() && previous_status.is_some() => {
                if self.has_hooks {
                    self.interrupt_turn(now)
                } else {
                    self.end_turn(TURN_ENDED, now)
                }
            }
            DetectedStatus::NotWorking => Outcome::default(),
            DetectedStatus::Idle => {
                self.mark_ready(now);
                Outcome::default()
            }
        }
    }

    pub(super) fn handle_bell(&mut self, next_id: QuestionId, now: Timestamp) -> Outcome {
        const BELL_MESSAGE: &str = "The agent rang the bell.";
        let is_working = matches!(self.turn, TurnState::Starting | TurnState::Working);
        if !is_working || now.duration_since(self.launched_at) < BELL_GRACE_PERIOD {
            Outcome::default()
        } else if self.has_hooks {
            // A hook would have reported the end of a turn, so this is a dialog.
            let question = Question::new(QuestionKind::Dialog, BELL_MESSAGE);
            self.open_dialog(build_open_question(
                next_id,
                question,
                DialogSource::TerminalEvent,
                now,
            ))
        } else {
            self.end_turn(BELL_MESSAGE, now)
        }
    }

    pub(super) fn handle_enter(&mut self, now: Timestamp) -> Outcome {
        self.has_user_pressed_enter = true;
        if self.screen_status.is_none() {
            self.dialogs
                .retain(|open_question| open_question.source != DialogSource::TerminalEvent);
        }
        if self.agent.is_shell() {
            self.ask = None;
        } else if !self.has_status_source() && self.find_screen_dialog().is_none() {
            return self.handle_prompt(false, now);
        }
        Outcome::default()
    }
}

fn to_screen_status(status: &DetectedStatus) -> ScreenStatus {
    match status {
        DetectedStatus::Working => ScreenStatus::Working,
        DetectedStatus::Blocked(_) => ScreenStatus::Blocked,
        DetectedStatus::NotWorking => ScreenStatus::NotWorking,
        DetectedStatus::Idle | DetectedStatus::Failed { .. } => ScreenStatus::Idle,
    }
}
