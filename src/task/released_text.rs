//! Maps the sentences that version 0.1.0 stored as data to typed values. These constants are part
//! of the stored format, and must never be reworded.

use serde::{Deserialize, Deserializer};

use super::reason::{BlockReason, QueueReason, TurnEndReason};
use super::{Question, QuestionKind};

const NO_FREE_SLOT: &str = "Waiting for a free slot";
const UNTRUSTED: &str =
    "The repository carries commands that you have not approved. Review them with `natamux trust`.";
const INTERRUPTED: &str = "Interrupted: the agent waits for a prompt.";
const SHELL_PERMISSION_PREFIX: &str = "Allow Bash: ";

pub fn deserialize_queue_reason<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<QueueReason, D::Error> {
    Ok(match QueueReason::deserialize(deserializer)? {
        QueueReason::Other(message) if message == NO_FREE_SLOT => QueueReason::NoFreeSlot,
        reason => reason,
    })
}

pub fn deserialize_block_reason<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BlockReason, D::Error> {
    Ok(match BlockReason::deserialize(deserializer)? {
        BlockReason::Other(message) if message == UNTRUSTED => BlockReason::Untrusted,
        reason => reason,
    })
}

pub fn deserialize_turn_end_reason<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<TurnEndReason, D::Error> {
    Ok(match TurnEndReason::deserialize(deserializer)? {
        TurnEndReason::Other(message) if message == INTERRUPTED => TurnEndReason::Interrupted,
        reason => reason,
    })
}

/// A `Question` of any version.
#[derive(Deserialize)]
pub struct StoredQuestion {
    kind: QuestionKind,
    text: String,
    tool: Option<String>,
    options: Vec<String>,
    /// The outer `None` means that the key is absent, as in version 0.1.0.
    #[serde(default, deserialize_with = "deserialize_present_value")]
    shell_command: Option<Option<String>>,
}

fn deserialize_present_value<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

impl From<StoredQuestion> for Question {
    fn from(StoredQuestion { kind, text, tool, options, shell_command }: StoredQuestion) -> Self {
        let shell_command = shell_command
            .unwrap_or_else(|| text.strip_prefix(SHELL_PERMISSION_PREFIX).map(str::to_owned));
        Self { kind, text, tool, options, shell_command }
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use serde::Serialize;
    use serde::de::DeserializeOwned;
    use serde_json::{Value, from_value, json, to_value};

    use super::*;
    use crate::task::session::TurnState;
    use crate::task::{LifecycleState, TerminalRole};

    /// Asserts that `stored` loads as `expected`, which then survives a store and a load.
    #[track_caller]
    fn assert_loads_as<T: Serialize + DeserializeOwned + PartialEq + Debug>(
        stored: Value,
        expected: T,
    ) {
        assert_eq!(from_value::<T>(stored).unwrap(), expected);
        assert_eq!(from_value::<T>(to_value(&expected).unwrap()).unwrap(), expected);
    }

    #[test]
    fn released_sentences_load_as_typed_reasons() {
        assert_loads_as(
            json!({"queued": "Waiting for a free slot"}),
            LifecycleState::Queued(QueueReason::NoFreeSlot),
        );
        let untrusted = "The repository carries commands that you have not approved. \
            Review them with `natamux trust`.";
        assert_loads_as(
            json!({"blocked": untrusted}),
            LifecycleState::Blocked(BlockReason::Untrusted),
        );
        assert_loads_as(
            json!({"ended": "Interrupted: the agent waits for a prompt."}),
            TurnState::Ended(TurnEndReason::Interrupted),
        );
    }

    #[test]
    fn a_message_that_equals_a_variant_name_stays_a_message() {
        assert_loads_as(
            json!({"ended": "interrupted"}),
            TurnState::Ended(TurnEndReason::Other("interrupted".to_owned())),
        );
    }

    #[test]
    fn shell_command_is_parsed_from_text_only_if_its_key_is_absent() {
        let question = Question::new(QuestionKind::Permission, "Allow Bash: ls");
        let mut stored =
            json!({"kind": "permission", "text": "Allow Bash: ls", "tool": null, "options": []});
        let shell_command = Some("ls".to_owned());
        assert_loads_as(stored.clone(), Question { shell_command, ..question.clone() });
        stored["shell_command"] = Value::Null;
        assert_loads_as(stored, question);
    }

    #[test]
    fn terminal_roles_keep_their_released_names() {
        for (name, role) in [
            ("running checks", TerminalRole::Checks),
            ("git and checks", TerminalRole::Landing),
            ("checks", TerminalRole::Slot("checks".to_owned())),
        ] {
            assert_eq!(to_value(&role).unwrap(), name);
            assert_loads_as(json!(name), role);
        }
    }
}
