//! Operating system commands: titles, links, the clipboard, notifications and program status.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::{EmulatorEvent, Interpreter};
use crate::terminal::emulator::token::Params;
use crate::terminal::{ProgramState, ProgramStatus};
use crate::text;

const MAX_TITLE_CHARS: usize = 256;
const TITLE_STACK_LIMIT: usize = 16;
const MAX_MESSAGE_CHARS: usize = 1024;
const MAX_LINK_BYTES: usize = 2048;
const MAX_STATUS_BYTES: usize = 8 << 10;

impl Interpreter {
    pub(super) fn handle_osc(&mut self, body: &str, terminator: &str) {
        let (command, argument) = body.split_once(';').unwrap_or((body, ""));
        let after_first = argument.split_once(';').map_or("", |(_, rest)| rest);
        match command {
            "0" | "2" => self.set_title(text::to_single_line(argument, MAX_TITLE_CHARS)),
            "4" | "10" | "11" | "12" => self.handle_color_query(command, argument, terminator),
            "8" => self.screen.attributes.link = sanitize_url(after_first).map(Into::into),
            // ConEmu's commands, such as 4 for progress, share the number.
            "9" if argument.split(';').next().is_some_and(|field| field.parse::<u8>().is_ok()) => {}
            "9" => self.emit_notification(argument),
            "777" if argument.starts_with("notify;") => {
                self.emit_notification(
                    after_first.trim_matches(';').replacen(';', ": ", 1).as_str(),
                );
            }
            "52" => {
                if let Some(text) = decode_base64(after_first).filter(|text| !text.is_empty()) {
                    self.output_queue.push_event(EmulatorEvent::Clipboard(text));
                }
            }
            "7501" if argument == "?" => self.output_queue.push_reply("\x1b]7501;?\x1b\\"),
            "7501" if argument.len() <= MAX_STATUS_BYTES => {
                if let Some(status) = parse_status(argument) {
                    self.output_queue.push_event(EmulatorEvent::Status(status));
                }
            }
            _ => {}
        }
    }

    fn emit_notification(&mut self, message: &str) {
        if !message.is_empty() {
            self.output_queue.push_event(EmulatorEvent::Notification(text::to_single_line(
                message,
                MAX_MESSAGE_CHARS,
            )));
        }
    }

    fn set_title(&mut self, title: String) {
        if title != self.title {
            self.title.clone_from(&title);
            self.output_queue.push_event(EmulatorEvent::Title(title));
        }
    }

    /// Pushes (22) or pops (23) the title, unless the request is only for the icon name (1).
    pub(super) fn update_title_stack(&mut self, params: &Params) {
        let titles = &mut self.state.title_stack;
        match (params.get(0), params.get(1)) {
            (_, 1) => {}
            (22, _) if titles.len() < TITLE_STACK_LIMIT => titles.push(self.title.clone()),
            (23, _) => titles.pop().into_iter().for_each(|title| self.set_title(title)),
            _ => {}
        }
    }
}

/// Returns `url` in a form that is safe for the host terminal: with a scheme, and only visible
/// ASCII.
fn sanitize_url(url: &str) -> Option<String> {
    let (scheme, _) = url.split_once(':').filter(|_| url.len() <= MAX_LINK_BYTES)?;
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let escape = |byte: u8| match byte {
        b'!'..=b'~' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    (is_scheme && !url.contains(char::is_control)).then(|| url.bytes().map(escape).collect())
}

fn decode_base64(base64: &str) -> Option<String> {
    // The base64 command breaks its output into lines.
    let digits: Vec<u8> = base64.bytes().filter(|byte| !b"=\r\n".contains(byte)).collect();
    Some(String::from_utf8_lossy_owned(STANDARD_NO_PAD.decode(digits).ok()?))
}

fn parse_status(record: &str) -> Option<ProgramStatus> {
    let value = |key| record.rsplit(':').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
    let state = match value("state")? {
        "idle" => ProgramState::Idle,
        "working" => ProgramState::Working,
        "blocked" => ProgramState::Blocked,
        "done" => ProgramState::Done,
        "error" => ProgramState::Error,
        "clear" => ProgramState::Clear,
        _ => return None,
    };
    let sanitize = |text: &str| text::to_single_line(text, MAX_MESSAGE_CHARS);
    Some(ProgramStatus {
        state,
        id: value("id").map(sanitize),
        kind: value("kind").map(sanitize),
        message: value("msg").and_then(decode_base64).as_deref().map(sanitize),
    })
}
