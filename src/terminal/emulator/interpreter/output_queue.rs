//! Bounded queues for the replies and events that a program's output produces.

use std::collections::VecDeque;
use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use crate::terminal::ProgramStatus;

const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_EVENTS_PER_KIND: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EmulatorEvent {
    Bell,
    Title(String),
    Status(ProgramStatus),
    /// The program has set the clipboard to this text.
    Clipboard(String),
    Notification(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct OutputQueue {
    #[serde(skip)]
    replies: Vec<u8>,
    #[serde(skip)]
    events: VecDeque<EmulatorEvent>,
}

impl OutputQueue {
    pub fn push_reply(&mut self, reply: &str) {
        if self.replies.len() + reply.len() <= MAX_REPLY_BYTES {
            self.replies.extend_from_slice(reply.as_bytes());
        }
    }

    /// An event evicts only older ones of the same kind, so repeated bells cannot evict a status.
    pub fn push_event(&mut self, event: EmulatorEvent) {
        let max_count = match event {
            EmulatorEvent::Bell | EmulatorEvent::Clipboard(_) => 1,
            _ => MAX_EVENTS_PER_KIND,
        };
        let is_same_kind = |other: &EmulatorEvent| discriminant(other) == discriminant(&event);
        if self.events.iter().filter(|other| is_same_kind(other)).count() >= max_count
            && let Some(oldest) = self.events.iter().position(is_same_kind)
        {
            self.events.remove(oldest);
        }
        self.events.push_back(event);
    }

    pub fn take_replies(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.replies)
    }

    pub fn take_events(&mut self) -> Vec<EmulatorEvent> {
        std::mem::take(&mut self.events).into()
    }
}
