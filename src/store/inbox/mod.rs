//! `tool_events.jsonl`: the log of agents' calls, and their transport when a sandbox blocks the
//! socket or the daemon is down. All functions are blocking.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::session_directory::SessionDirectory;
use crate::error::{Context, Error, Result};
use crate::task::{RunId, TerminalNumber, Timestamp};
use crate::workflow::root_file::{TOOL_EVENT_STATE, TOOL_EVENTS};
use crate::workflow::{AttemptId, ToolCall};

const ASK: &str = "ask";
const MAX_LINE_BYTES: usize = 1 << 20;
/// Large enough to cover the call id at the end of every line.
const FINGERPRINT_BYTES: u64 = 128;
const ATTEMPTS_FILE: &str = ".attempts.json";
/// How long a caller waits for a reply before it reports its call as queued.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The requests that the inbox accepts. None can approve, skip or land.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    Call(ToolCall),
    Ask { question: String },
}

/// Unique, and safe as a file name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CallId(String);

impl CallId {
    pub fn new_random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn get_reply_path(&self) -> String {
        format!(".replies/{}.json", self.0)
    }
}

impl TryFrom<String> for CallId {
    type Error = Error;

    fn try_from(id: String) -> Result<Self> {
        let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        if is_plain && (1..=64).contains(&id.len()) {
            return Ok(Self(id));
        }
        Err(Error::invalid_input("A call's id must be up to 64 letters, digits, “_” and “-”."))
    }
}

/// The daemon's read position. It is stored in the transaction that applies the calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    offset: u64,
    /// A hash of the bytes before `offset`, which detects a truncated or replaced file.
    fingerprint: u32,
}

/// A pending call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// A replaced file is read from its start, so an id can occur twice.
    pub id: CallId,
    pub token: RunId,
    pub attempt: Option<AttemptId>,
    /// The time of the call, as reported by the caller.
    pub at: Option<Timestamp>,
    /// The error is the reply for a call that is malformed, or not allowed here.
    pub request: Result<Request>,
    /// The position after this call.
    pub cursor: Cursor,
}

impl Entry {
    /// Whether the caller is certain to still be waiting for a reply.
    pub fn has_waiting_caller(&self, now: Timestamp) -> bool {
        self.at.is_some_and(|at| now.duration_since(at) < REPLY_TIMEOUT / 2)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch {
    pub entries: Vec<Entry>,
    /// The position after all lines read, including invalid ones. Read until it stops advancing.
    pub cursor: Cursor,
}

#[derive(Serialize, Deserialize)]
struct Line {
    #[serde(default)]
    tool: String,
    #[serde(default)]
    timestamp: String,
    #[serde(default)]
    payload: Value,
    attempt: Option<AttemptId>,
    #[serde(default, skip_serializing_if = "RunId::is_empty")]
    token: RunId,
    /// The call was received on the socket, and this line is only a log entry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    by_socket: bool,
    id: CallId,
}

impl Line {
    fn new(id: &CallId, request: &Request, attempt: Option<AttemptId>, now: Timestamp) -> Self {
        let (tool, payload) = match request {
            Request::Call(call) => (call.get_name(), call.to_payload()),
            Request::Ask { question } => (ASK, json!({ "question": question })),
        };
        Self {
            tool: tool.to_owned(),
            timestamp: now.to_jiff().to_string(),
            payload,
            attempt,
            token: RunId::default(),
            by_socket: false,
            id: id.clone(),
        }
    }

    fn into_entry(self, cursor: Cursor) -> Entry {
        let request = match (self.tool.as_str(), self.payload["question"].as_str()) {
            (ASK, Some(question)) if !question.trim().is_empty() => {
                Ok(Request::Ask { question: question.to_owned() })
            }
            (ASK, _) => Err(Error::invalid_input("The question is missing.")),
            (tool, _) => ToolCall::parse(tool, self.payload).map(Request::Call),
        };
        let at =
            self.timestamp.parse::<jiff::Timestamp>().ok().map(|it| Timestamp(it.as_millisecond()));
        Entry { id: self.id, token: self.token, attempt: self.attempt, at, request, cursor }
    }
}

pub struct Inbox<'a> {
    directory: &'a SessionDirectory,
}

impl<'a> Inbox<'a> {
    pub fn new(directory: &'a SessionDirectory) -> Self {
        Self { directory }
    }

    /// Caller side. A call that may have been delivered on the socket must reuse its `id`.
    pub fn send_request(
        &self,
        id: &CallId,
        request: &Request,
        token: &RunId,
        attempt: Option<AttemptId>,
        now: Timestamp,
    ) -> Result<()> {
        self.append_line(&Line { token: token.clone(), ..Line::new(id, request, attempt, now) })
    }

    /// Caller side. Returns the open attempt in `terminal`, which the call includes so that it
    /// cannot apply to a later attempt.
    pub fn find_open_attempt(&self, terminal: TerminalNumber) -> Option<AttemptId> {
        let text = self.directory.read_file(ATTEMPTS_FILE).ok()??;
        serde_json::from_str::<BTreeMap<TerminalNumber, AttemptId>>(&text).ok()?.remove(&terminal)
    }

    pub fn write_attempts(&self, attempts: &BTreeMap<TerminalNumber, AttemptId>) -> Result<()> {
        self.directory.write_file(ATTEMPTS_FILE, &json!(attempts).to_string())
    }

    /// Caller side. Returns `None` if there is no reply within `timeout`.
    pub fn wait_for_reply(&self, id: &CallId, timeout: Duration) -> Option<Result<String>> {
        let (start, path) = (Instant::now(), id.get_reply_path());
        loop {
            if let Ok(Some(text)) = self.directory.read_file(&path) {
                // The reply is valid even if a sandbox prevents its removal.
                drop(self.directory.remove_file(&path));
                return Some(serde_json::from_str(&text).context("read the reply").flatten());
            }
            if start.elapsed() >= timeout {
                return None;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Reads the complete lines after `cursor`, up to `MAX_LINE_BYTES` per batch.
    pub fn read_batch(&self, cursor: &Cursor) -> Result<Batch> {
        let Some(mut file) = self.directory.open_file(TOOL_EVENTS)? else {
            return Ok(Batch { entries: Vec::new(), cursor: Cursor::default() });
        };
        let mut window = Window::read_from(&mut file, cursor.offset)?;
        if window.get_cursor_at(window.start) != *cursor {
            window = Window::read_from(&mut file, 0)?;
        }
        let (mut entries, mut end) = (Vec::new(), window.start);
        let unread = &window.bytes[window.start..];
        for line in unread.split_inclusive(|byte| *byte == b'\n') {
            // An oversized line is skipped, as it would otherwise block the inbox permanently.
            if !line.ends_with(b"\n") && line.len() < MAX_LINE_BYTES {
                break;
            }
            end += line.len();
            let line = line.trim_prefix("\u{feff}".as_bytes());
            if let Ok(line @ Line { by_socket: false, .. }) = serde_json::from_slice(line) {
                entries.push(line.into_entry(window.get_cursor_at(end)));
            }
        }
        Ok(Batch { entries, cursor: window.get_cursor_at(end) })
    }

    pub fn write_reply(&self, id: &CallId, reply: &Result<String>) -> Result<()> {
        self.directory.write_file(&id.get_reply_path(), &json!(reply).to_string())
    }

    /// Writes the offset of `cursor` to `tool_event_state.json`.
    pub fn write_cursor(&self, cursor: &Cursor) -> Result<()> {
        self.directory
            .write_file(TOOL_EVENT_STATE, &format!("{:#}\n", json!({ "offset": cursor.offset })))
    }

    /// Logs a call that was received on the socket. [`Self::read_batch`] skips it.
    pub fn log_request(
        &self,
        id: &CallId,
        request: &Request,
        attempt: Option<AttemptId>,
        now: Timestamp,
    ) -> Result<()> {
        self.append_line(&Line { by_socket: true, ..Line::new(id, request, attempt, now) })
    }

    fn append_line(&self, line: &Line) -> Result<()> {
        let line = serde_json::to_string(line).context("encode the call")? + "\n";
        if line.len() > MAX_LINE_BYTES {
            return Err(Error::limit("The call is larger than the limit of 1 MiB.")
                .with_hint("Put long text in a file, and name the file."));
        }
        self.directory.append_lines(TOOL_EVENTS, &line).map(drop)
    }
}

/// A range of the file, preceded by the bytes that a cursor's fingerprint covers.
struct Window {
    /// The offset of `bytes` in the file.
    file_offset: u64,
    bytes: Vec<u8>,
    /// The index in `bytes` at which the range starts.
    start: usize,
}

impl Window {
    fn read_from(file: &mut File, offset: u64) -> Result<Self> {
        let (file_offset, mut bytes) = (offset.saturating_sub(FINGERPRINT_BYTES), Vec::new());
        let prefix_length = offset - file_offset;
        file.seek(SeekFrom::Start(file_offset))
            .and_then(|_| file.take(prefix_length + MAX_LINE_BYTES as u64).read_to_end(&mut bytes))
            .context(format!("read {TOOL_EVENTS}"))?;
        Ok(Self { file_offset, start: bytes.len().min(prefix_length as usize), bytes })
    }

    fn get_cursor_at(&self, index: usize) -> Cursor {
        let before = &self.bytes[index.saturating_sub(FINGERPRINT_BYTES as usize)..index];
        if before.is_empty() {
            return Cursor::default();
        }
        let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(before).into();
        Cursor {
            offset: self.file_offset + index as u64,
            fingerprint: u32::from_be_bytes([a, b, c, d]),
        }
    }
}
