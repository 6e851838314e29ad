//! Identifier and timestamp newtypes.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::text::to_single_line;

/// Displayed as `T-0007`; also parsed from `t-7` and `7`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TaskId(pub u32);

impl Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("T-{:04}", self.0))
    }
}

impl FromStr for TaskId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let number = text.trim();
        let number = number.strip_prefix(['T', 't']).map_or(number, |rest| rest.trim_prefix('-'));
        number.parse().map(Self).map_err(|_| {
            Error::invalid_input(format!("“{}” is not a task id.", to_single_line(text, 60)))
                .with_hint("Write it as T-0007, t-7 or 7. `natamux list` shows the tasks.")
        })
    }
}

impl From<TaskId> for String {
    fn from(id: TaskId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for TaskId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// Identifies a terminal within a task: the value of `NATAMUX_TERMINAL` and of `--terminal`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TerminalNumber(pub u32);

impl TerminalNumber {
    pub const FIRST: Self = Self(1);
}

impl Display for TerminalNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for TerminalNumber {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TerminalId {
    pub task: TaskId,
    pub number: TerminalNumber,
}

impl Display for TerminalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.task, self.number)
    }
}

/// Identifies one occurrence of a permission request or question within a task. An answer carries
/// the id, so that it cannot apply to a later question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct QuestionId(pub u64);

macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(name.to_owned())
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name_type! {
    /// Such as `claude-code`, `shell`, or a name from the configuration.
    AgentId
}

name_type! {
    /// Unique within a workflow.
    StageId
}

/// The value of `NATAMUX_RUN`. It distinguishes one launch of an agent from earlier launches in the
/// same terminal. The default is empty, and matches no session.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunId(Cow<'static, str>);

impl RunId {
    /// The run of checks and of the `setup` command.
    pub const CHECKS: Self = Self(Cow::Borrowed("checks"));
    /// The run of git and its hooks.
    pub const GIT: Self = Self(Cow::Borrowed("git"));

    pub fn new_random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string().into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for RunId {
    fn from(id: &str) -> Self {
        Self(id.to_owned().into())
    }
}

impl AgentId {
    pub const SHELL: &str = "shell";

    pub fn is_shell(&self) -> bool {
        self.0 == Self::SHELL
    }
}

/// Milliseconds since the Unix epoch. Pure code receives the time as a parameter.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn now() -> Self {
        Self::from_jiff(jiff::Timestamp::now())
    }

    pub fn from_jiff(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }

    /// Zero if `earlier` is after `self`.
    pub fn duration_since(self, earlier: Self) -> std::time::Duration {
        std::time::Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    pub fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or_default()
    }
}

impl std::ops::Add<std::time::Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: std::time::Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)))
    }
}

impl std::ops::Sub<std::time::Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: std::time::Duration) -> Self {
        Self(self.0.saturating_sub(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn task_id_parses_all_accepted_formats() {
        for text in ["T-0007", "t-7", "7", "T7", " 0007 "] {
            assert_eq!(text.parse(), Ok(TaskId(7)), "{text}");
        }
        for text in ["", "T-", "-7", "seven", "99999999999"] {
            assert!(text.parse::<TaskId>().is_err(), "{text}");
        }
        assert_eq!(TaskId(12345).to_string(), "T-12345");
    }
}
