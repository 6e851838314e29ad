//! Counts the tokens in a conversation's log, each message once.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::payload;
use crate::task::Usage;
use crate::text::to_single_line;

/// The usage accumulated from one conversation's log.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogState {
    pub usage: Usage,
    /// The ids and usage of the most recent messages, oldest first.
    #[serde(rename = "counted")]
    recent_messages: Vec<(String, Usage)>,
}

impl LogState {
    /// Agents log a message again when it changes, but only while it is recent.
    const MAX_RECENT_MESSAGES: usize = 32;

    /// Adds `tokens` for `message`, replacing any usage previously counted for its id.
    pub(super) fn add_message_usage(&mut self, message: &Value, tokens: Usage) {
        let message =
            to_single_line(message["id"].as_str().unwrap_or_default(), payload::MAX_SUMMARY_CHARS);
        let index =
            self.recent_messages.iter().position(|(id, _)| *id == message && !id.is_empty());
        let previous = index.map_or_default(|index| self.recent_messages.remove(index).1);
        let replace_count = |total: &mut u64, old, new| {
            *total = total.saturating_sub(old).saturating_add(new);
        };
        replace_count(&mut self.usage.input_tokens, previous.input_tokens, tokens.input_tokens);
        replace_count(&mut self.usage.output_tokens, previous.output_tokens, tokens.output_tokens);
        replace_count(&mut self.usage.cached_tokens, previous.cached_tokens, tokens.cached_tokens);
        if self.recent_messages.len() >= Self::MAX_RECENT_MESSAGES {
            self.recent_messages.remove(0);
        }
        self.recent_messages.push((message, tokens));
    }
}
