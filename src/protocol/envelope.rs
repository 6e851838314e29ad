//! The wire envelope of a request: the protocol version and the caller.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CallId, Reply, Request};
use crate::config::Environment;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::task::{RunId, Session, TaskId, TerminalNumber};

pub const VERSION: u32 = 1;
/// The maximum length of one line, in bytes.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Envelope {
    pub version: u32,
    pub request: Request,
    #[serde(default)]
    pub caller: Caller,
    /// An idempotency key, so that the request can be resent to the next daemon.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<CallId>,
}

/// The identity of the calling process, read from its environment.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    pub task: Option<TaskId>,
    pub terminal: Option<TerminalNumber>,
    /// Set for an agent and its child processes.
    pub run: Option<RunId>,
    /// Sent only with requests that may start a program.
    pub environment: Option<Environment>,
    /// The working directory, which is sent with `environment`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Response {
    Ok(Reply),
    Error(Error),
}

impl Caller {
    /// The current process, without its environment.
    pub fn from_current_process() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            task: variable("NATAMUX_TASK_ID").and_then(|id| id.parse().ok()),
            terminal: variable("NATAMUX_TERMINAL").and_then(|number| number.parse().ok()),
            run: variable("NATAMUX_RUN").as_deref().map(RunId::from),
            environment: None,
            directory: None,
        }
    }

    /// Whether the caller is a process of the run of `session`.
    pub fn is_in_session(&self, session: &Session) -> bool {
        self.run.as_ref() == Some(&session.run_id)
    }

    pub fn with_environment() -> Self {
        // JSON cannot carry a path that is not UTF-8.
        let directory = std::env::current_dir().ok().filter(|path| path.to_str().is_some());
        Self {
            environment: Some(Environment::from_process()),
            directory,
            ..Self::from_current_process()
        }
    }
}

impl Envelope {
    pub fn new(request: Request, caller: Caller) -> Self {
        Self { version: VERSION, request, caller, id: None }
    }

    pub fn new_idempotent(request: Request, caller: Caller) -> Self {
        Self { id: Some(CallId::new_random()), ..Self::new(request, caller) }
    }

    /// `status`, `stop` and `restart` are accepted with any version, because an upgrade needs them.
    pub fn parse(line: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let parsed = serde_json::from_slice::<Self>(line);
        let version = match &parsed {
            Ok(Self { request: Request::Status | Request::Stop | Request::Restart, .. }) => VERSION,
            Ok(envelope) => envelope.version,
            Err(_) => serde_json::from_slice(line).map_or(VERSION, |Versioned { version }| version),
        };
        if version != VERSION {
            return Err(Error::protocol(format!(
                "This natamux uses protocol version {version}, but the running daemon uses {VERSION}."
            ))
            .with_hint("Run `natamux daemon restart`, which keeps every terminal."));
        }
        parsed.context_as(ErrorKind::Protocol, "read the request")
    }
}

impl From<Result<Reply>> for Response {
    fn from(result: Result<Reply>) -> Self {
        result.map_or_else(Self::Error, Self::Ok)
    }
}

/// Encodes `message` as one line of JSON.
pub fn encode_line(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut line =
        serde_json::to_vec(message).context_as(ErrorKind::Protocol, "encode a message")?;
    line.push(b'\n');
    Ok(line)
}

pub fn create_too_large_error() -> Error {
    Error::limit(format!(
        "The request is larger than the limit of {} MiB.",
        MAX_MESSAGE_BYTES >> 20
    ))
    .with_hint("Put long text in a file, and pass its path.")
}

pub fn create_unknown_outcome_error() -> Error {
    Error::interrupted("The daemon exited before it replied.")
        .with_hint("`natamux list` shows whether the request took effect.")
}
