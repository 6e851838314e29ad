//! Converts tool calls to agent-independent descriptions.

use std::path::Path;

use serde_json::Value;

use super::Reply;
use super::payload::{
    MAX_SUMMARY_CHARS, MAX_TEXT_CHARS, get_cwd, get_items, get_string, sanitize_text,
};
use crate::task::{Answer, Question, QuestionKind, Signal};
use crate::text::to_single_line;

/// The maximum number of options that a single digit can select.
const MAX_OPTIONS: usize = 9;

pub(super) struct Call {
    /// The full description, such as "Bash: pnpm test" or "Edit src/a.ts".
    description: String,
    shell_command: Option<String>,
}

impl Call {
    /// Parses the call in a tool hook's `payload`.
    pub fn from_payload(payload: &Value) -> Self {
        let name = get_string(payload, &["tool_name", "toolName"]).unwrap_or("Tool");
        let input = get_input(payload);
        let field = |keys| get_string(input, keys).unwrap_or_default();
        let file = |verb| {
            Self::from_file_operation(verb, field(&["file_path", "path", "notebook_path"]), payload)
        };
        match name {
            "Bash" | "bash" | "Shell" | "run_shell_command" => {
                Self::from_shell_command(field(&["command"]))
            }
            "Read" | "read_file" | "view" => file("Read"),
            "Write" => file("Write"),
            // Gemini and Copilot ask to "edit" a new file too, and the summaries must match.
            "Edit" | "MultiEdit" | "NotebookEdit" | "replace" | "write_file" | "edit"
            | "create" => file("Edit"),
            "apply_patch" => {
                Self::from_patch(input.as_str().unwrap_or(field(&["command"])), payload)
            }
            "Grep" | "Glob" | "grep" | "glob" | "grep_search" | "rg" => {
                Self::new("Search", field(&["pattern"]))
            }
            "Agent" | "Task" | "task" | "invoke_agent" => {
                Self::new("Agent", field(&["description", "agent_name"]))
            }
            "AskUserQuestion" | "ask_user" | "request_user_input" => {
                let first = get_string(&input["questions"][0], &["question"]);
                Self::new("Question", first.unwrap_or(field(&["message", "question"])))
            }
            "ExitPlanMode" | "exit_plan_mode" => Self::from_description("Plan".into()),
            _ => match name.strip_prefix("mcp__").and_then(|name| name.split_once("__")) {
                Some((server, tool)) => Self::new(server, tool),
                None => Self::new(name, field(&["command", "url", "query", "description"])),
            },
        }
    }

    pub fn from_shell_command(command: &str) -> Self {
        let shell_command = (!command.is_empty()).then(|| command.to_owned());
        Self { shell_command, ..Self::new("Bash", command) }
    }

    fn from_description(description: String) -> Self {
        Self { description, shell_command: None }
    }

    pub fn new(tool: &str, subject: &str) -> Self {
        Self::from_description(if subject.is_empty() {
            tool.into()
        } else {
            format!("{tool}: {subject}")
        })
    }

    pub fn from_file_operation(verb: &str, path: &str, payload: &Value) -> Self {
        Self::from_description(format!("{verb} {}", to_relative_path(path, payload)))
    }

    fn from_patch(patch: &str, payload: &Value) -> Self {
        let files =
            patch.lines().filter_map(|line| line.strip_prefix("*** ")?.split_once(" File: "));
        let files: Vec<&str> = files.map(|(_, path)| to_relative_path(path, payload)).collect();
        Self::from_description(format!("Edit {}", files.join(", ")))
    }

    pub fn format_summary(&self) -> String {
        to_single_line(&self.description, MAX_SUMMARY_CHARS)
    }

    pub fn to_activity_signal(&self, finished: bool) -> Signal {
        Signal::Activity { summary: self.format_summary(), finished }
    }

    /// A call longer than `MAX_TEXT_CHARS` is truncated, so it must be answered in the pane.
    pub fn to_permission_signal(&self) -> Signal {
        let text = format!("Allow {}", self.description);
        let is_within_limit = text.chars().nth(MAX_TEXT_CHARS).is_none();
        let kind = if is_within_limit { QuestionKind::Permission } else { QuestionKind::Dialog };
        let shell_command =
            self.shell_command.as_deref().filter(|_| is_within_limit).map(sanitize_text);
        Signal::Asking(Question { shell_command, ..self.to_question(kind, &text) })
    }

    pub fn to_question_signal(&self, kind: QuestionKind, text: &str) -> Signal {
        Signal::Asking(self.to_question(kind, text))
    }

    fn to_question(&self, kind: QuestionKind, text: &str) -> Question {
        Question { tool: Some(self.format_summary()), ..Question::new(kind, sanitize_text(text)) }
    }
}

pub(super) fn get_input(payload: &Value) -> &Value {
    payload.get("tool_input").unwrap_or(&payload["toolArgs"])
}

fn to_relative_path<'a>(path: &'a str, payload: &Value) -> &'a str {
    let relative_path =
        get_cwd(payload).and_then(|cwd| Path::new(path).strip_prefix(cwd).ok()?.to_str());
    relative_path.filter(|relative_path| !relative_path.is_empty()).unwrap_or(path)
}

/// Parses a permission request in Claude Code's format. An MCP call includes its arguments.
pub(super) fn parse_permission(payload: &Value) -> Signal {
    let call = Call::from_payload(payload);
    let is_mcp = get_string(payload, &["tool_name"]).is_some_and(|name| name.starts_with("mcp__"));
    let has_arguments = get_input(payload).as_object().is_some_and(|input| !input.is_empty());
    if !(is_mcp && has_arguments) {
        return call.to_permission_signal();
    }
    match Call::from_description(format!("{} {}", call.description, get_input(payload)))
        .to_permission_signal()
    {
        Signal::Asking(question) => call.to_question_signal(question.kind, &question.text),
        other => other,
    }
}

/// Parses a question tool's `questions`. Multiple questions or a multi-select are a `Dialog`.
pub(super) fn parse_questions(payload: &Value) -> Signal {
    let call = Call::from_payload(payload);
    let question_values = get_items(&get_input(payload)["questions"]);
    let question_text: Vec<&str> =
        question_values.iter().filter_map(|entry| get_string(entry, &["question"])).collect();
    let question_text =
        if question_text.is_empty() { "Has a question".into() } else { question_text.join("\n") };
    match question_values {
        [entry]
            if entry["multiSelect"] != true
                && get_items(&entry["options"]).len() <= MAX_OPTIONS =>
        {
            let label = |option| {
                to_single_line(
                    get_string(option, &["label"]).unwrap_or_default(),
                    MAX_SUMMARY_CHARS,
                )
            };
            let options = get_items(&entry["options"]).iter().map(label).collect();
            Signal::Asking(Question {
                options,
                ..call.to_question(QuestionKind::Question, &question_text)
            })
        }
        _ => call.to_question_signal(QuestionKind::Dialog, &question_text),
    }
}

/// The keys for a dialog in which 1 allows once, Esc denies, and a digit picks an option.
pub(super) fn build_key_reply(question: &Question, answer: &Answer) -> Option<Reply> {
    // Without the hook's tool summary, the open dialog cannot be identified.
    question.tool.as_ref()?;
    Some(Reply::Keys(match (question.kind, answer) {
        (QuestionKind::Permission, Answer::Allow) => b"1".to_vec(),
        (QuestionKind::Permission, Answer::Deny) => b"\x1b".to_vec(),
        (QuestionKind::Question, Answer::Option(number))
            if (1..=question.options.len()).contains(number) =>
        {
            number.to_string().into_bytes()
        }
        _ => return None,
    }))
}
