//! The four wire formats: Anthropic Messages, OpenAI Responses, Gemini and Chat Completions.
//! Every turn reports 1,000 tokens of input, 200 more from the cache, and 50 of output.

use serde_json::{Value, json};

use super::{AgentKind, Step};

/// One response that is valid for every auxiliary request: for a title, a route or a next speaker.
pub const AUXILIARY_RESPONSE: &str = r#"{"title":"Scripted work","reasoning":"-","complexity_reasoning":"-","complexity_score":10,"model_choice":"flash","next_speaker":"user"}"#;

pub enum Turn {
    Prompt(String),
    Result(String),
    Model,
}

pub fn detect_agent_kind(url: &str) -> Option<AgentKind> {
    match url.split('?').next()? {
        "/v1/messages" => Some(AgentKind::Claude),
        "/v1/responses" => Some(AgentKind::Codex),
        "/v1/chat/completions" => Some(AgentKind::Copilot),
        path => path.ends_with("enerateContent").then_some(AgentKind::Gemini),
    }
}

/// Gemini names the model in the path.
pub fn parse_model_name(url: &str, body: &Value) -> String {
    let in_path = url.split_once("/models/").and_then(|(_, rest)| rest.split(':').next());
    body["model"].as_str().or(in_path).unwrap_or_default().to_owned()
}

pub fn is_auxiliary_request(kind: AgentKind, body: &Value) -> bool {
    match kind {
        AgentKind::Codex => body["text"]["format"].is_object(),
        _ => as_array(&body["tools"]).is_empty(),
    }
}

fn as_array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn to_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn parse_turns(kind: AgentKind, body: &Value) -> Vec<Turn> {
    let (messages, parts) = match kind {
        AgentKind::Claude | AgentKind::Copilot => ("messages", "content"),
        AgentKind::Codex => ("input", "content"),
        AgentKind::Gemini => ("contents", "parts"),
    };
    let parse_part = |part: &Value| match part["text"].as_str() {
        Some(text) => Some(Turn::Prompt(text.into())),
        None => Some(Turn::Result(to_text(part.get("functionResponse").or(part.get("content"))?))),
    };
    let parse_message =
        |message: &Value| match message["role"].as_str().or(message["type"].as_str()) {
            Some("assistant" | "model" | "function_call" | "custom_tool_call") => vec![Turn::Model],
            Some("tool") => vec![Turn::Result(to_text(&message["content"]))],
            Some("function_call_output" | "custom_tool_call_output") => {
                vec![Turn::Result(to_text(&message["output"]))]
            }
            Some("user") => match &message[parts] {
                Value::String(text) => vec![Turn::Prompt(text.clone())],
                parts => as_array(parts).iter().filter_map(parse_part).collect(),
            },
            _ => Vec::new(),
        };
    as_array(&body[messages]).iter().flat_map(parse_message).collect()
}

struct Call {
    id: String,
    name: String,
    input: Value,
}

fn generate_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// The calls of the agent's own tools that perform `step`.
fn build_tool_calls(kind: AgentKind, step: &Step) -> Vec<Call> {
    let call = |name, input| vec![Call { id: generate_id(), name, input }];
    let (name, arguments) = match step {
        Step::Text(_) | Step::LongStream | Step::Stall | Step::Error(_) => return Vec::new(),
        Step::Parallel(steps) => {
            return steps.iter().flat_map(|it| build_tool_calls(kind, it)).collect();
        }
        Step::Shell(command) | Step::Escalate(command) | Step::Background(command) => {
            build_shell_call(kind, command, step)
        }
        Step::Write { path, content } => match kind {
            AgentKind::Claude => ("Write", json!({ "file_path": path, "content": content })),
            AgentKind::Gemini => ("write_file", json!({ "file_path": path, "content": content })),
            AgentKind::Copilot => ("create", json!({ "path": path, "file_text": content })),
            AgentKind::Codex => {
                let lines: String = content.lines().map(|line| format!("+{line}\n")).collect();
                (
                    "apply_patch",
                    json!(format!("*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n")),
                )
            }
        },
        Step::Ask(question, labels) => build_question_call(kind, question, labels),
        Step::Mcp(name, arguments) => {
            let prefix = match kind {
                AgentKind::Claude => "mcp__natamux__",
                AgentKind::Codex => "",
                AgentKind::Gemini => "mcp_natamux_",
                AgentKind::Copilot => "natamux-",
            };
            return call(format!("{prefix}{name}"), arguments.clone());
        }
    };
    call(name.into(), arguments)
}

fn build_shell_call(kind: AgentKind, command: &str, step: &Step) -> (&'static str, Value) {
    let background = matches!(step, Step::Background(_));
    let build_input =
        |key: &str, value| json!({ "command": command, "description": "Run it", key: value });
    match kind {
        AgentKind::Claude => ("Bash", build_input("run_in_background", json!(background))),
        AgentKind::Gemini => ("run_shell_command", build_input("is_background", json!(background))),
        AgentKind::Copilot => {
            ("bash", build_input("mode", json!(if background { "async" } else { "sync" })))
        }
        AgentKind::Codex => {
            let mut call =
                json!({ "cmd": command, "yield_time_ms": if background { 250 } else { 30_000 } });
            if matches!(step, Step::Escalate(_)) {
                call["sandbox_permissions"] = json!("require_escalated");
                call["justification"] = json!("May I run it?");
            }
            ("exec_command", call)
        }
    }
}

fn build_question_call(kind: AgentKind, question: &str, labels: &[&str]) -> (&'static str, Value) {
    let options: Value =
        labels.iter().map(|it| json!({ "label": it, "description": it })).collect();
    let build_input = |key: &str, value| json!({ "questions": [{ "question": question, "header": "Choice", "options": options, key: value }] });
    match kind {
        AgentKind::Claude => ("AskUserQuestion", build_input("multiSelect", json!(false))),
        AgentKind::Codex => ("request_user_input", build_input("id", json!("choice"))),
        AgentKind::Gemini => ("ask_user", build_input("type", json!("choice"))),
        AgentKind::Copilot => {
            let form = json!({ "properties": { "choice": { "type": "string", "enum": labels } } });
            ("ask_user", json!({ "message": question, "requestedSchema": form }))
        }
    }
}

/// The model's output in one turn: text chunks, or tool calls.
struct ModelOutput {
    id: String,
    text_chunks: Vec<String>,
    calls: Vec<Call>,
}

/// The server-sent events for `step`.
pub fn build_events(kind: AgentKind, step: &Step, request: &Value) -> Vec<String> {
    let text_chunks = match step {
        Step::Text(text) => vec![text.clone()],
        // Gemini treats repeated text as a loop.
        Step::LongStream => (0..1000).map(|count| format!("word{count} ")).collect(),
        _ => Vec::new(),
    };
    let output =
        ModelOutput { id: generate_id(), text_chunks, calls: build_tool_calls(kind, step) };
    let events = match kind {
        AgentKind::Claude => build_anthropic_events(output, request),
        AgentKind::Codex => build_responses_events(output, matches!(step, Step::Mcp(..))),
        AgentKind::Gemini => build_gemini_events(output),
        AgentKind::Copilot => build_completion_events(output, request),
    };
    let frame = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {}\n\n", to_text(event)),
    };
    events.iter().map(frame).collect()
}

fn build_anthropic_message(id: &str, model: &Value, content: Value) -> Value {
    let usage = json!({ "input_tokens": 1000, "cache_read_input_tokens": 200, "output_tokens": 1 });
    json!({ "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": content, "usage": usage })
}

fn build_anthropic_events(
    ModelOutput { id, text_chunks, calls }: ModelOutput,
    request: &Value,
) -> Vec<Value> {
    let stop = if calls.is_empty() { "end_turn" } else { "tool_use" };
    let mut blocks = Vec::from_iter(calls.into_iter().map(|Call { id, name, input }| {
        (
            json!({ "type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {} }),
            vec![json!({ "type": "input_json_delta", "partial_json": input.to_string() })],
        )
    }));
    if blocks.is_empty() {
        let deltas = text_chunks.iter().map(|text| json!({ "type": "text_delta", "text": text }));
        blocks.push((json!({ "type": "text", "text": "" }), deltas.collect()));
    }
    let start = build_anthropic_message(&id, &request["model"], json!([]));
    let mut events = vec![json!({ "type": "message_start", "message": start })];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        let delta = |it| json!({ "type": "content_block_delta", "index": index, "delta": it });
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(deltas.iter().map(delta));
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.extend([
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": { "output_tokens": 50 } }),
        json!({ "type": "message_stop" }),
    ]);
    events
}

fn build_responses_events(
    ModelOutput { id, text_chunks, calls }: ModelOutput,
    is_mcp: bool,
) -> Vec<Value> {
    let mut events = vec![json!({ "type": "response.created", "response": { "id": id } })];
    let mut items = Vec::from_iter(calls.into_iter().map(|Call { id, name, input }| match input {
        Value::String(input) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input })
        }
        _ => {
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": input.to_string() })
        }
    }));
    if items.is_empty() {
        let mut item = json!({ "type": "message", "role": "assistant", "id": format!("msg_{id}"), "content": [] });
        events.push(json!({ "type": "response.output_item.added", "item": item }));
        let delta = |it| json!({ "type": "response.output_text.delta", "delta": it });
        events.extend(text_chunks.iter().map(delta));
        item["content"] = json!([{ "type": "output_text", "text": text_chunks.concat() }]);
        items.push(item);
    }
    if is_mcp {
        items[0]["namespace"] = json!("mcp__natamux");
    }
    let cached = json!({ "cached_tokens": 200 });
    let usage = json!({ "input_tokens": 1200, "input_tokens_details": cached, "output_tokens": 50, "total_tokens": 1250 });
    events
        .extend(items.iter().map(|it| json!({ "type": "response.output_item.done", "item": it })));
    events.push(json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }));
    events
}

fn build_gemini_chunk(parts: &[Value], is_last: bool) -> Value {
    let mut chunk = json!({ "candidates": [{ "content": { "role": "model", "parts": parts } }] });
    if is_last {
        chunk["candidates"][0]["finishReason"] = json!("STOP");
        chunk["usageMetadata"] = json!({ "promptTokenCount": 1200, "cachedContentTokenCount": 200, "candidatesTokenCount": 50 });
    }
    chunk
}

fn build_gemini_events(ModelOutput { text_chunks, calls, .. }: ModelOutput) -> Vec<Value> {
    let mut last = Vec::from_iter(calls.iter().map(|Call { name, input, .. }| {
        json!({ "functionCall": { "name": name, "args": input }, "thoughtSignature": "AA==" })
    }));
    if last.is_empty() {
        last.push(json!({ "text": "" }));
    }
    let texts =
        text_chunks.iter().map(|text| build_gemini_chunk(&[json!({ "text": text })], false));
    texts.chain([build_gemini_chunk(&last, true)]).collect()
}

fn build_completion_events(
    ModelOutput { id, text_chunks, calls }: ModelOutput,
    request: &Value,
) -> Vec<Value> {
    let chunk = |delta: Value, finish: Option<&str>| {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish });
        json!({ "id": id, "object": "chat.completion.chunk", "created": 1, "model": request["model"], "choices": [choice] })
    };
    let mut last = chunk(json!({}), Some(if calls.is_empty() { "stop" } else { "tool_calls" }));
    let cached = json!({ "cached_tokens": 200 });
    last["usage"] = json!({ "prompt_tokens": 1200, "prompt_tokens_details": cached, "completion_tokens": 50, "total_tokens": 1250 });
    let mut events = vec![chunk(json!({ "role": "assistant" }), None)];
    events.extend(text_chunks.iter().map(|text| chunk(json!({ "content": text }), None)));
    events.extend(calls.iter().enumerate().map(|(index, Call { id, name, input })| {
        let function = json!({ "name": name, "arguments": input.to_string() });
        chunk(json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": function }] }), None)
    }));
    events.extend([last, json!("[DONE]")]);
    events
}

/// The response to a non-streaming request, which is always an auxiliary one.
pub fn build_auxiliary_response(kind: AgentKind) -> Value {
    match kind {
        AgentKind::Claude => build_anthropic_message(
            "aside",
            &json!("scripted"),
            json!([{ "type": "text", "text": AUXILIARY_RESPONSE }]),
        ),
        AgentKind::Gemini => build_gemini_chunk(&[json!({ "text": AUXILIARY_RESPONSE })], true),
        AgentKind::Codex | AgentKind::Copilot => {
            let message = json!({ "role": "assistant", "content": "Scripted work" });
            json!({ "id": "aside", "choices": [{ "index": 0, "finish_reason": "stop", "message": message }] })
        }
    }
}

/// An error body with the fields of all four formats.
pub fn build_error_body(status: u16) -> Value {
    let kind = match status {
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let mut error = json!({ "type": kind, "code": status, "message": "scripted failure" });
    // Gemini retries any other limit forever.
    if status == 429 {
        let violations = json!([{ "quotaId": "RequestsPerDay" }]);
        let kind = "type.googleapis.com/google.rpc.QuotaFailure";
        error["details"] = json!([{ "@type": kind, "violations": violations }]);
    }
    json!({ "type": "error", "error": error })
}
