//! `natamux hook`. It never fails, and needs no runtime, settings or database.

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use serde_json::Value;

use super::client::{Client, Options};
use super::output;
use crate::data_dir::DataDir;
use crate::platform::descriptor;
use crate::protocol::{self, AwaitAnswer, Caller, Envelope, Request, Spool};
use crate::task::AgentId;

/// A payload can contain a whole file twice. A larger one is dropped.
const PAYLOAD_LIMIT: usize = 128 << 20;
/// Applies to an agent that leaves the standard input open.
const PAYLOAD_TIMEOUT: Duration = Duration::from_millis(500);
const RECEIPT_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Hook {
    /// claude-code, codex, gemini, copilot or cursor
    agent: String,
    /// For an agent whose payloads do not name their event
    event: Option<String>,
    /// Wait for the user's answer to a permission request, and print it for the agent
    #[arg(long)]
    wait: bool,
}

impl Hook {
    /// Building clap's parser would take longer than the hook itself.
    pub fn from_arguments(mut arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        arguments.next().filter(|command| command == "hook")?;
        let (flags, words): (Vec<_>, Vec<_>) = arguments
            .map(|word| word.to_string_lossy().into_owned())
            .partition(|word| word.starts_with('-'));
        let has_flag = |name: &str| flags.iter().any(|flag| flag == name);
        let mut words = words.into_iter();
        (!has_flag("--help") && !has_flag("-h")).then(|| Self {
            agent: words.next().unwrap_or_default(),
            event: words.next(),
            wait: has_flag("--wait"),
        })
    }

    pub fn run(self) {
        std::panic::set_hook(Box::new(|_| std::process::exit(0)));
        self.send_event();
    }

    fn send_event(self) -> Option<()> {
        let payload: Value = serde_json::from_slice(&read_payload()?).ok()?;
        let agent = AgentId::from(self.agent.as_str());
        let event =
            crate::agent::find_built_in(&agent)?.parse_hook_event(self.event.as_deref(), &payload);
        let (data, caller) = (DataDir::locate().ok()?, Caller::from_current_process());
        if caller.task.is_none()
            && !std::fs::canonicalize(event.cwd.as_ref()?).ok()?.starts_with(data.root())
        {
            return None;
        }
        let hook =
            protocol::Hook { id: uuid::Uuid::new_v4().simple().to_string(), agent, event }.into();
        if self.wait {
            return wait_for_answer(&data, AwaitAnswer { hook, payload });
        }
        let envelope = Envelope::new(Request::Hook(hook), caller);
        Spool::append_and_notify(&data, &envelope).ok().or_else(|| send_to_daemon(&data, &envelope))
    }
}

fn read_payload() -> Option<Vec<u8>> {
    let (mut payload, mut chunk, stdin) = (Vec::new(), [0; 16 << 10], std::io::stdin());
    while descriptor::is_readable_within(&stdin, PAYLOAD_TIMEOUT) {
        match descriptor::read(&stdin, &mut chunk) {
            Ok(count @ 1..) if payload.len() < PAYLOAD_LIMIT => {
                payload.extend_from_slice(&chunk[..count])
            }
            Ok(1..) => return None,
            _ => break,
        }
    }
    Some(payload)
}

/// Sends `envelope` over the socket, and waits up to `RECEIPT_TIMEOUT` for it to be stored.
pub fn send_to_daemon(data: &DataDir, envelope: &Envelope) -> Option<()> {
    let options = Options { timeout: Some(RECEIPT_TIMEOUT), ..Options::SINGLE_ATTEMPT };
    Client::new(data, options).send_envelope(envelope).ok()?
}

fn wait_for_answer(data: &DataDir, request: AwaitAnswer) -> Option<()> {
    let decision = Client::new(data, Options::AGENT).try_call(request).ok()?.flatten()?;
    output::print_json_text(&decision).ok()
}
