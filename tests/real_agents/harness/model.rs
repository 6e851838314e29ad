//! A scripted model server on loopback. A marker in a prompt selects the script, and the number of
//! model turns since that prompt selects the step.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use natamux::task::Timestamp;
use serde_json::Value;
use tiny_http::{Header, Response, Server};

use super::AgentKind;
use super::wire::{self, Turn};

/// One turn of the model. After the last step of a script, it replies "Finished."
#[derive(Debug, Clone)]
pub enum Step {
    Text(String),
    /// Streams text for minutes, to be interrupted.
    LongStream,
    /// Sends nothing for minutes.
    Stall,
    Shell(String),
    /// A command that needs permission even in Codex, as it runs outside the sandbox.
    Escalate(String),
    Background(String),
    /// Copilot needs the path to be absolute.
    Write {
        path: String,
        content: String,
    },
    /// A question, with its options.
    Ask(&'static str, &'static [&'static str]),
    /// A tool of the `natamux` MCP server, with its arguments.
    Mcp(&'static str, Value),
    /// Several tool calls in one turn.
    Parallel(Vec<Step>),
    /// An HTTP status.
    Error(u16),
}

/// A request for a turn of the conversation, as opposed to one for a title or the like.
#[derive(Debug, Clone)]
pub struct Request {
    pub kind: AgentKind,
    pub timestamp: Timestamp,
    /// The texts in the user's role, oldest first.
    pub prompts: Vec<String>,
    /// What tools returned, oldest first.
    pub results: Vec<String>,
    pub model: String,
}

impl Step {
    pub fn from_shell_command(command: &str) -> Self {
        Self::Shell(command.into())
    }
}

#[derive(Default)]
struct State {
    scripts: Vec<(String, Vec<Step>)>,
    requests: Vec<Request>,
}

pub struct Model {
    url: String,
    state: Arc<Mutex<State>>,
}

impl Model {
    /// Serves until the process ends.
    pub(super) fn start() -> Self {
        let server = Server::http("127.0.0.1:0").unwrap();
        let model = Self { url: format!("http://{}", server.server_addr()), state: Arc::default() };
        let state = Arc::clone(&model.state);
        thread::spawn(move || {
            for request in server.incoming_requests() {
                let state = Arc::clone(&state);
                // An agent that disconnects is not a server error.
                thread::spawn(move || handle_request(request, &state).ok());
            }
        });
        model
    }

    pub(super) fn url(&self) -> String {
        self.url.clone()
    }

    /// Runs `steps` after each prompt that contains `marker`. The newest matching script is used.
    pub fn add_script(&self, marker: &str, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().unwrap().scripts.push((marker.into(), steps.into_iter().collect()));
    }

    pub fn list_requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }
}

impl State {
    fn select_step(&self, turns: &[Turn]) -> Option<Step> {
        let mut turn_count = 0;
        for turn in turns.iter().rev() {
            match turn {
                Turn::Model => turn_count += 1,
                Turn::Result(_) => {}
                Turn::Prompt(text) => {
                    if let Some((_, steps)) = self.scripts.iter().rfind(|(it, _)| text.contains(it))
                    {
                        return steps.get(turn_count).cloned();
                    }
                }
            }
        }
        None
    }

    fn record_request(&mut self, kind: AgentKind, turns: Vec<Turn>, model: String) {
        let mut request = Request {
            kind,
            timestamp: Timestamp::now(),
            prompts: Vec::new(),
            results: Vec::new(),
            model,
        };
        for turn in turns {
            match turn {
                Turn::Prompt(text) => request.prompts.push(text),
                Turn::Result(text) => request.results.push(text),
                Turn::Model => {}
            }
        }
        self.requests.push(request);
    }
}

fn handle_request(mut request: tiny_http::Request, state: &Mutex<State>) -> io::Result<()> {
    let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
    let Some(kind) = wire::detect_agent_kind(request.url()) else {
        return request.respond(Response::empty(404));
    };
    let step = if wire::is_auxiliary_request(kind, &body) {
        Step::Text(wire::AUXILIARY_RESPONSE.into())
    } else {
        let (mut state, turns) = (state.lock().unwrap(), wire::parse_turns(kind, &body));
        let step = state.select_step(&turns);
        state.record_request(kind, turns, wire::parse_model_name(request.url(), &body));
        step.unwrap_or(Step::Text("Finished.".into()))
    };
    if matches!(step, Step::Stall) {
        thread::sleep(Duration::from_secs(300));
    }
    let complete_response = match step {
        Step::Error(status) => Some((status, wire::build_error_body(status))),
        _ if body["stream"] == true || request.url().contains("alt=sse") => None,
        _ => Some((200, wire::build_auxiliary_response(kind))),
    };
    if let Some((status, reply)) = complete_response {
        let json = Header::from_bytes("content-type", "application/json").unwrap();
        let retry_after = Header::from_bytes("retry-after", "1").unwrap();
        let reply =
            Response::from_string(reply.to_string()).with_header(json).with_header(retry_after);
        return request.respond(reply.with_status_code(status));
    }
    let pause = Duration::from_millis(if matches!(step, Step::LongStream) { 200 } else { 0 });
    // The server's own streaming would hold events back until its buffer fills.
    let mut stream = request.into_writer();
    let head = "content-type: text/event-stream\r\ntransfer-encoding: chunked";
    write!(stream, "HTTP/1.1 200 OK\r\n{head}\r\n\r\n")?;
    for event in wire::build_events(kind, &step, &body) {
        write!(stream, "{:x}\r\n{event}\r\n", event.len())?;
        stream.flush()?;
        thread::sleep(pause);
    }
    write!(stream, "0\r\n\r\n")?;
    stream.flush()
}
