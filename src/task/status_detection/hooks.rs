//! Status detection from an agent's hooks and log.

use super::{Outcome, TURN_ENDED, build_open_question};
use crate::task::session::{DialogSource, ScreenStatus, TurnState};
use crate::task::{
    Event, EventKind, HookEvent, LogEvent, OpenQuestion, QuestionId, Sender, Session, Signal,
    Timestamp,
};

const MAX_NESTED_CONVERSATIONS: usize = 32;

impl Session {
    pub(super) fn handle_hook(
        &mut self,
        hook_event: HookEvent,
        next_id: QuestionId,
        now: Timestamp,
    ) -> Outcome {
        if !self.track_conversation(&hook_event) {
            return Outcome::default();
        }
        self.has_hooks = true;
        self.has_background_work |= hook_event.starts_background_work;
        let HookEvent { signal: Some(signal), subagent, .. } = hook_event else {
            return Outcome::default();
        };
        match signal {
            Signal::Activity { summary, finished } => {
                self.handle_tool_event(summary, finished, subagent, now)
            }
            Signal::Asking(question) => self.open_dialog(OpenQuestion {
                subagent,
                ..build_open_question(next_id, question, DialogSource::Hook, now)
            }),
            Signal::Answered => {
                self.close_first_visible_dialog(now);
                Outcome::default()
            }
            // A subagent's turn events do not affect the main agent's turn.
            _ if subagent.is_some() => Outcome::default(),
            Signal::Started { .. } => {
                self.ready_at = Some(now);
                self.mark_ready(now);
                Outcome::default()
            }
            // Some agents fire no hook before their first prompt, so its turn may be known already.
            Signal::Prompt { .. } if self.take_inferred_turn() => Outcome::default(),
            Signal::Prompt { is_automatic } => self.handle_prompt(is_automatic, now),
            Signal::TurnEnded { .. } if self.is_waiting_for_background => {
                self.pause_turn(Vec::new(), now)
            }
            // The title reports background work only after this hook has returned.
            Signal::TurnEnded { .. } if self.has_background_work && self.is_mid_turn() => {
                self.close_dialogs();
                self.set_turn(TurnState::Paused(Vec::new()), now);
                Outcome::default()
            }
            Signal::TurnEnded { message } => {
                let message = message.filter(|message| !message.trim().is_empty());
                self.end_turn(message.as_deref().unwrap_or(TURN_ENDED), now)
            }
            Signal::Interrupted => self.interrupt_turn(now),
            Signal::TurnPaused { background_jobs } => self.pause_turn(background_jobs, now),
            Signal::Failed { reason } => self.fail_turn(reason, now),
        }
    }

    fn take_inferred_turn(&mut self) -> bool {
        std::mem::take(&mut self.is_turn_inferred)
            && self.is_mid_turn()
            && self.get_delivery_start_time().is_none()
    }

    /// The log is read with a delay, so an entry may refer to a finished turn or dialog.
    pub(super) fn handle_log_event(
        &mut self,
        LogEvent { signal, at, .. }: LogEvent,
        now: Timestamp,
    ) -> Outcome {
        let at = at.unwrap_or(now);
        match signal {
            _ if at < self.prompted_at => {}
            Signal::Answered => self.close_first_visible_dialog(at),
            Signal::Interrupted if self.screen_status != Some(ScreenStatus::Working) => {
                return self.interrupt_turn(now);
            }
            Signal::Failed { reason } => return self.fail_turn(reason, now),
            _ => {}
        }
        Outcome::default()
    }

    /// Tracks the current conversation id, and returns whether `hook_event` belongs to this
    /// session. A conversation that starts mid-turn belongs to a nested agent in this agent's
    /// shell.
    fn track_conversation(&mut self, hook_event: &HookEvent) -> bool {
        let Some(id) = &hook_event.conversation else { return true };
        if self.nested_conversations.contains(id) {
            return false;
        }
        let is_known = self.conversation.as_ref() == Some(id);
        let is_busy = matches!(self.turn, TurnState::Working | TurnState::Paused(_));
        let should_adopt = match hook_event.signal {
            _ if hook_event.subagent.is_some() => false,
            _ if is_known || self.conversation.is_none() => true,
            Some(Signal::Started { replaces_previous: false }) if is_busy => {
                self.nested_conversations.truncate(MAX_NESTED_CONVERSATIONS - 1);
                self.nested_conversations.push_front(id.clone());
                return false;
            }
            Some(Signal::Started { .. }) => true,
            Some(Signal::Prompt { .. }) => !is_busy || self.screen_status.is_some(),
            _ => false,
        };
        if should_adopt {
            self.conversation = Some(id.clone());
            self.transcript =
                hook_event.transcript.clone().or(self.transcript.take().filter(|_| is_known));
        }
        true
    }

    pub(super) fn handle_prompt(&mut self, is_automatic: bool, now: Timestamp) -> Outcome {
        let confirmed_prompt = if is_automatic { None } else { self.outbox.confirm_delivery() };
        // A scheduled prompt differs from a typed one only in that Enter was not pressed.
        let is_scheduled =
            matches!(self.turn, TurnState::Paused(_)) && !self.has_user_pressed_enter;
        let is_user_prompt = match confirmed_prompt {
            Some(prompt) => prompt.sender == Sender::User,
            None => !(is_automatic || is_scheduled || self.is_initial_prompt_pending),
        };
        if is_user_prompt {
            self.ask = None;
        }
        self.dialogs.retain(|open_question| open_question.subagent.is_some());
        self.answered_dialog = None;
        self.activity.clear();
        self.running_tools.clear();
        self.prompted_at = now;
        self.begin_turn(now);
        Outcome {
            is_user_prompt,
            ..Event::new(EventKind::AgentPrompt).with_field("by_person", is_user_prompt).into()
        }
    }

    fn handle_tool_event(
        &mut self,
        summary: String,
        finished: bool,
        subagent: Option<String>,
        now: Timestamp,
    ) -> Outcome {
        self.close_dialogs_on_tool_event(&summary, finished, subagent.as_ref(), now);
        // An interrupted tool's end event arrives after the turn's end event.
        let is_late = finished && self.screen_status == Some(ScreenStatus::Idle);
        if subagent.is_none() && !is_late && !self.has_failed() {
            self.begin_turn(now);
        }
        let is_new = self.activity != summary;
        let event =
            is_new.then(|| Event::new(EventKind::AgentActivity).with_field("summary", &summary));
        self.activity = summary;
        Outcome { event, ..Outcome::default() }
    }
}
