//! The prompt delivery queue: when a prompt may be typed, and when its delivery times out.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::session::{ScreenStatus, TurnState};
use super::{Event, EventKind, ProcessState, Session, Timestamp};
use crate::error::{Error, Result};

const MAX_QUEUED_PROMPTS: usize = 100;
/// An agent can drop an Enter that follows a paste too closely, so Enter is retried.
const ENTER_RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(1500), Duration::from_secs(4)];
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the screen status may remain `Working` after a hook has ended the turn.
const SCREEN_LAG: Duration = Duration::from_secs(2);
/// Copilot drops a paste that comes right after an interrupt.
const INTERRUPT_RECOVERY_DELAY: Duration = Duration::from_secs(1);

/// Determines when a new agent can receive its first typed prompt.
#[derive(Debug, Clone, Copy)]
pub struct DeliveryTiming {
    /// The delay after the agent has signalled readiness.
    pub ready_delay: Duration,
    /// The time from launch after which the agent is assumed to be ready.
    pub startup_timeout: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompt {
    pub text: String,
    pub sender: Sender,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sender {
    #[serde(rename = "person")]
    User,
    /// The agent of the parent task.
    Agent,
    Workflow,
    /// An informational message from natamux that changes no assignment.
    Notice,
}

impl Sender {
    /// Whether the prompt came with a request, and not from natamux itself.
    fn is_external(self) -> bool {
        matches!(self, Self::User | Self::Agent)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outbox {
    queue: VecDeque<Prompt>,
    /// Set from just before the first prompt is typed until the agent confirms it.
    in_flight: Option<InFlight>,
    /// The input line contains text that the user typed.
    #[serde(rename = "held")]
    is_blocked_by_input: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct InFlight {
    #[serde(rename = "began")]
    started_at: Timestamp,
    #[serde(rename = "since")]
    waiting_since: Timestamp,
    #[serde(rename = "extra_enters")]
    enter_retry_count: usize,
    /// The text and Enter have been written to the terminal.
    #[serde(default, rename = "is_entered")]
    is_submitted: bool,
}

/// The next step of a delivery.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DeliveryStep {
    /// Paste `text` and press Enter. `requires_echo` means that the agent's dialogs cannot be
    /// detected, so Enter must wait until `text` is on the screen.
    Prompt {
        text: String,
        requires_echo: bool,
    },
    Enter,
    /// The agent did not confirm the prompt in time, and its turn is marked as failed.
    TimedOut(Event),
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn is_blocked_by_input(&self) -> bool {
        self.is_blocked_by_input
    }

    pub(super) fn is_submitted(&self) -> bool {
        self.in_flight.is_some_and(|delivery| delivery.is_submitted)
    }

    /// Copies the queue of `previous`, except an in-flight prompt, which may have been delivered.
    pub(super) fn inherit_prompts(&mut self, previous: &Self) {
        let skipped_count = usize::from(previous.in_flight.is_some());
        self.queue.extend(previous.queue.iter().skip(skipped_count).cloned());
    }

    /// Called when a turn begins. Returns the in-flight prompt that the turn confirms.
    pub(super) fn confirm_delivery(&mut self) -> Option<Prompt> {
        self.is_blocked_by_input = false;
        self.in_flight.take().and_then(|_| self.queue.pop_front())
    }
}

impl Session {
    /// Queues `prompt`. A prompt from the user also answers an open `ask`.
    pub fn enqueue_prompt(&mut self, prompt: Prompt) -> Result<()> {
        if self.outbox.queue.len() >= MAX_QUEUED_PROMPTS {
            return Err(Error::limit(format!(
                "{MAX_QUEUED_PROMPTS} prompts are already queued for this agent."
            ))
            .with_hint("`natamux why` shows what blocks their delivery."));
        }
        if prompt.sender.is_external() {
            self.ask = None;
        }
        self.outbox.queue.push_back(prompt);
        Ok(())
    }

    /// Queues an initial prompt that could not be passed as an argument, ahead of all others.
    pub fn enqueue_initial_prompt(&mut self, prompt: Prompt) {
        if std::mem::take(&mut self.is_initial_prompt_pending) {
            self.outbox.queue.push_front(prompt);
        }
    }

    /// Whether a workflow prompt is queued and not yet submitted.
    pub fn has_undelivered_workflow_prompts(&self) -> bool {
        let submitted_count = usize::from(self.outbox.is_submitted());
        self.outbox
            .queue
            .iter()
            .skip(submitted_count)
            .any(|prompt| prompt.sender == Sender::Workflow)
    }

    /// Drops natamux's queued prompts that are not in flight. Returns whether any was dropped.
    pub fn cancel_workflow_prompts(&mut self) -> bool {
        let Outbox { queue, in_flight, is_blocked_by_input } = &mut self.outbox;
        let (previous_count, mut is_in_flight) = (queue.len(), in_flight.is_some());
        queue.retain(|prompt| std::mem::take(&mut is_in_flight) || prompt.sender.is_external());
        *is_blocked_by_input &= !queue.is_empty();
        queue.len() < previous_count
    }

    pub fn count_queued_prompts(&self) -> usize {
        self.outbox.queue.len()
    }

    /// Whether the next queued prompt can be typed at `now`.
    fn can_accept_prompt(&self, timing: DeliveryTiming, now: Timestamp) -> bool {
        let is_ready = self.ready_at.is_some_and(|at| now >= at + timing.ready_delay)
            && !self.is_initial_prompt_pending;
        let is_ready = is_ready
            || self.has_worked
            || now.duration_since(self.turn_since) >= timing.startup_timeout;
        let is_idle = is_ready
            && match self.turn {
                TurnState::Working => !self.has_status_source(),
                // An agent's status stays `Working` while its background jobs run.
                TurnState::Paused(_) => true,
                _ if self.was_interrupted()
                    && now.duration_since(self.turn_since) < INTERRUPT_RECOVERY_DELAY =>
                {
                    false
                }
                _ => {
                    self.screen_status != Some(ScreenStatus::Working)
                        || now.duration_since(self.turn_since) >= SCREEN_LAG
                }
            };
        is_idle
            && self.can_receive_input()
            && !self.outbox.is_empty()
            && self.outbox.in_flight.is_none()
    }

    fn can_receive_input(&self) -> bool {
        matches!(self.process, ProcessState::Alive(_)) && !self.is_blocked()
    }

    /// Whether `advance_delivery` may return a step.
    pub fn is_delivering(&self, timing: DeliveryTiming, now: Timestamp) -> bool {
        self.outbox.in_flight.is_some() || self.can_accept_prompt(timing, now)
    }

    /// Returns the next delivery step. The caller persists the session before it executes the step.
    pub fn advance_delivery(
        &mut self,
        timing: DeliveryTiming,
        now: Timestamp,
    ) -> Option<DeliveryStep> {
        if self.can_accept_prompt(timing, now) {
            self.outbox.is_blocked_by_input = false;
            self.outbox.in_flight = Some(InFlight {
                started_at: now,
                waiting_since: now,
                enter_retry_count: 0,
                is_submitted: false,
            });
            let text = self.outbox.queue.front()?.text.clone();
            return Some(DeliveryStep::Prompt { text, requires_echo: self.is_echo_required() });
        }
        let can_press_enter = self.can_receive_input() && !self.is_echo_required();
        let has_dialog = self.has_dialog();
        let delivery = self.outbox.in_flight.as_mut()?;
        let elapsed = now.duration_since(delivery.waiting_since);
        if has_dialog {
            delivery.waiting_since = now;
        } else if elapsed >= CONFIRMATION_TIMEOUT {
            return self.fail_delivery(now).map(DeliveryStep::TimedOut);
        } else if can_press_enter
            && ENTER_RETRY_DELAYS
                .get(delivery.enter_retry_count)
                .is_some_and(|delay| elapsed >= *delay)
        {
            delivery.enter_retry_count += 1;
            return Some(DeliveryStep::Enter);
        }
        None
    }

    fn is_echo_required(&self) -> bool {
        !self.has_status_source() || self.turn == TurnState::Starting
    }

    /// When the delivery of the in-flight prompt started.
    pub fn get_delivery_start_time(&self) -> Option<Timestamp> {
        self.outbox.in_flight.map(|delivery| delivery.started_at)
    }

    /// Makes an Enter retry due at `now`: a previous daemon wrote the text, but possibly not Enter.
    pub fn schedule_enter_retry(&mut self, now: Timestamp) {
        if let Some(delivery) = &mut self.outbox.in_flight {
            (delivery.waiting_since, delivery.enter_retry_count) = (now - ENTER_RETRY_DELAYS[0], 0);
        }
    }

    /// Cancels the in-flight delivery before anything was typed. `is_blocked_by_input` is true if
    /// the input line contains the user's text.
    pub fn postpone_prompt(&mut self, is_blocked_by_input: bool) {
        self.outbox.in_flight = None;
        self.outbox.is_blocked_by_input = is_blocked_by_input;
    }

    /// Records that the text and Enter were written. Without a status source, this is the
    /// confirmation.
    pub fn mark_prompt_submitted(&mut self, now: Timestamp) {
        self.outbox.in_flight.iter_mut().for_each(|delivery| delivery.is_submitted = true);
        if !self.has_status_source() && self.outbox.confirm_delivery().is_some() {
            self.begin_turn(now);
        }
    }

    fn fail_delivery(&mut self, now: Timestamp) -> Option<Event> {
        let prompt = self.outbox.confirm_delivery()?;
        let reason =
            "Delivery failed: the agent did not confirm a prompt. It may be in the input line.";
        self.set_turn(TurnState::Failed(reason.to_owned()), now);
        Some(Event::new(EventKind::PromptFailed).with_field("text", prompt.text))
    }
}
