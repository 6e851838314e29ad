//! Claude Code.

use std::path::Path;

use serde_json::{Value, json};

use super::launch::{
    LaunchPlanBuilder, build_hook_command, build_hook_table, build_mcp_server_config, format_json,
    iter_allowed_subcommands, to_positional_args,
};
use super::payload::{self, get_items, get_number, get_string};
use super::project::ALL_KEYS;
use super::screen::match_dialog;
use super::status::{SIGN_IN, TRUST, WAITING};
use super::tool::{self, Call};
use super::{Agent, AgentProfile, Launch, LaunchPlan, LogState, ProjectFile, Reply};
use crate::task::{
    Answer, DetectedStatus, HookEvent, LogEvent, Question, QuestionKind, Signal, Usage,
};

pub(super) struct ClaudeCode;

const EVENTS: [&str; 12] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Notification",
    "SubagentStart",
    "SubagentStop",
    "Stop",
    "StopFailure",
    "SessionEnd",
];

const SUBCOMMANDS: &str = "accept-program agents attach auth auto-mode doctor gateway import \
    install kill logs mcp plugin plugins purge respawn rm setup-token stop ultrareview update upgrade";

/// 7 days: a permission request may stay unanswered over a weekend.
const PERMISSION_TIMEOUT_SECONDS: u32 = 7 * 24 * 60 * 60;

const MAX_BACKGROUND_JOBS: usize = 100;

/// The settings that run a program, or allow one.
pub(super) const SETTINGS: &[&str] = &[
    "/hooks",
    "/permissions/allow",
    "/permissions/defaultMode",
    "/permissions/additionalDirectories",
    "/env",
    "/sandbox",
    "/statusLine",
    "/fileSuggestion",
    "/apiKeyHelper",
    "/awsAuthRefresh",
    "/awsCredentialExport",
    "/gcpAuthRefresh",
    "/otelHeadersHelper",
    "/enabledPlugins",
    "/extraKnownMarketplaces",
];

/// Copilot also reads this file, and additionally accepts servers at the top level.
pub(super) const MCP_FILE: ProjectFile = ProjectFile { path: ".mcp.json", keys: &[ALL_KEYS] };

impl Agent for ClaudeCode {
    fn get_profile(&self) -> AgentProfile<'_> {
        AgentProfile {
            restores_prompt: true,
            ..AgentProfile::new("claude-code", "Claude Code", "claude", "CLAUDE")
        }
    }

    fn build_launch_plan(&self, launch: &Launch) -> LaunchPlan {
        let mut builder = LaunchPlanBuilder::new(launch);
        if builder.has_subcommand(SUBCOMMANDS) {
            return builder.into_passthrough_plan();
        }
        let mut allow = Vec::from_iter(
            iter_allowed_subcommands().map(|name| format!("Bash(natamux {name}:*)")),
        );
        if builder.launch.mcp {
            allow.push("mcp__natamux".into());
            let servers =
                json!({ "mcpServers": { "natamux": build_mcp_server_config(&launch.natamux) } });
            let path = builder.add_managed_file("claude-code-mcp.json", format_json(&servers));
            builder.add_flag(format!("--mcp-config={path}"));
        }
        if builder.has_flag(&["--settings"]) {
            // Only the last `--settings` takes effect, so the hooks are passed as a plugin.
            let manifest = format_json(&json!({ "name": "natamux" }));
            builder.add_managed_file("claude-code/.claude-plugin/plugin.json", manifest);
            builder.add_managed_file(
                "claude-code/hooks/hooks.json",
                self.render_hook_settings(&launch.natamux),
            );
            builder.add_flag(format!("--allowedTools={}", allow.join(",")));
            builder.add_flag(format!(
                "--plugin-dir={}",
                launch.run_directory.join("claude-code").display()
            ));
        } else {
            let settings =
                json!({ "hooks": build_hooks(&launch.natamux), "permissions": { "allow": allow } });
            let path =
                builder.add_managed_file("claude-code-settings.json", format_json(&settings));
            builder.add_flag(format!("--settings={path}"));
        }
        let all = "--dangerously-skip-permissions";
        builder.add_permission_flag(
            Some("--permission-mode=auto"),
            all,
            &["--permission-mode", all],
        );
        builder.add_worktree_access("--add-dir");
        builder.add_option(&["--model"], builder.launch.model.clone());
        let conversation = ["--resume", "-r", "--continue", "-c", "--session-id"];
        builder.add_option(&conversation, builder.launch.resume.clone());
        builder.build_plan(to_positional_args)
    }

    fn render_hook_settings(&self, natamux: &Path) -> String {
        format_json(&json!({ "hooks": build_hooks(natamux) }))
    }

    fn parse_hook_event(&self, event: Option<&str>, payload: &Value) -> HookEvent {
        payload::parse_hook_event(event, payload, |event| parse_signal(event, payload))
    }

    fn parse_title_status(&self, title: &str) -> Option<DetectedStatus> {
        match title.chars().next()? {
            '◐' | '◑' => Some(DetectedStatus::Working),
            '✳' => Some(DetectedStatus::NotWorking),
            _ => None,
        }
    }

    fn detect_dialog(&self, screen: &str) -> Option<Question> {
        match_dialog(
            screen,
            &[
                (TRUST, ["Yes, I trust this", "No, exit"]),
                (SIGN_IN, ["Select login method", "Anthropic Console account"]),
                ("Finish setting up Claude Code", ["Choose the text style", "Dark mode"]),
                (
                    "Use the API key from the environment?",
                    ["Detected a custom API key", "(recommended)"],
                ),
            ],
        )
    }

    fn read_log_line(&self, state: &mut LogState, line: &str) -> Option<LogEvent> {
        let record: Value = serde_json::from_str(line).ok()?;
        let (message, counts) = (&record["message"], &record["message"]["usage"]);
        if record["type"] == "assistant" && counts.is_object() {
            let cache_creation_tokens = get_number(counts, "cache_creation_input_tokens");
            let tokens = Usage {
                input_tokens: get_number(counts, "input_tokens")
                    .saturating_add(cache_creation_tokens),
                output_tokens: get_number(counts, "output_tokens"),
                cached_tokens: get_number(counts, "cache_read_input_tokens"),
                cost_usd: None,
            };
            state.add_message_usage(message, tokens);
        } else if record["type"] == "cost-state" {
            state.usage.cost_usd = record["totalCostUSD"].as_f64().or(state.usage.cost_usd);
        }
        // Without OSC 7501, this log entry is the only indication of a denial.
        let message_text = get_string(&message["content"][0], &["text"])?;
        (record["type"] == "user" && message_text.starts_with("[Request interrupted by user"))
            .then(|| payload::build_log_event(&record, "interrupted", Signal::Interrupted))
    }

    fn build_reply(&self, question: &Question, answer: &Answer, payload: &Value) -> Option<Reply> {
        let input = payload.get("tool_input")?;
        let decision = match (question.kind, answer) {
            (QuestionKind::Permission, Answer::Allow) => json!({ "behavior": "allow" }),
            (QuestionKind::Permission | QuestionKind::Question, Answer::Deny) => {
                json!({ "behavior": "deny", "message": "The user declined." })
            }
            (QuestionKind::Permission, Answer::Text(denial_message)) => {
                json!({ "behavior": "deny", "message": denial_message })
            }
            (QuestionKind::Question, Answer::Option(number)) => {
                let option = &input["questions"][0]["options"][number.checked_sub(1)?];
                build_answer_decision(input, option["label"].as_str()?)?
            }
            (QuestionKind::Question, Answer::Text(message_text)) => {
                build_answer_decision(input, message_text)?
            }
            _ => return None,
        };
        let output = json!({ "hookEventName": "PermissionRequest", "decision": decision });
        Some(Reply::Hook(json!({ "hookSpecificOutput": output })))
    }

    fn list_project_files(&self) -> &'static [ProjectFile] {
        &[
            ProjectFile { path: ".claude/settings.json", keys: SETTINGS },
            ProjectFile { path: ".claude/settings.local.json", keys: SETTINGS },
            MCP_FILE,
        ]
    }
}

fn build_hooks(natamux: &Path) -> Value {
    let hook = |arguments, timeout| json!({ "type": "command", "command": build_hook_command(natamux, arguments), "timeout": timeout });
    build_hook_table(&EVENTS, |event| {
        let mut hooks = vec![hook("claude-code", 10)];
        if event == "PermissionRequest" {
            hooks.push(hook("claude-code --wait", PERMISSION_TIMEOUT_SECONDS));
        }
        json!({ "hooks": hooks })
    })
}

fn parse_signal(event: &str, payload: &Value) -> Option<Signal> {
    Some(match event {
        "SessionStart" => match get_string(payload, &["source"]) {
            // Compaction can happen in the middle of a turn.
            Some("compact") => return None,
            source => Signal::Started {
                replaces_previous: source.is_some_and(|source| source != "startup"),
            },
        },
        "UserPromptSubmit" => payload::parse_prompt_signal(payload, "<task-notification>"),
        "PreToolUse" => Call::from_payload(payload).to_activity_signal(false),
        "PostToolUseFailure" if payload["is_interrupt"] == true => Signal::Interrupted,
        "PostToolUse" | "PostToolUseFailure" => {
            Call::from_payload(payload).to_activity_signal(true)
        }
        "PermissionRequest" => match get_string(payload, &["tool_name"]) {
            Some("AskUserQuestion") => tool::parse_questions(payload),
            Some("ExitPlanMode") => {
                let plan = get_string(tool::get_input(payload), &["plan"]).unwrap_or_default();
                Call::from_payload(payload).to_question_signal(
                    QuestionKind::Dialog,
                    &format!("Approve the plan\n\n{plan}"),
                )
            }
            _ => tool::parse_permission(payload),
        },
        // `permission_prompt` only repeats a request, six seconds later and without its subject.
        "Notification" => match get_string(payload, &["notification_type"])? {
            "agent_needs_input" | "elicitation_dialog" => {
                let message =
                    payload::sanitize_text(get_string(payload, &["message"]).unwrap_or(WAITING));
                Signal::Asking(Question::new(QuestionKind::Dialog, message))
            }
            _ => return None,
        },
        "Stop" => match list_background_jobs(payload) {
            background_jobs if background_jobs.is_empty() => {
                payload::build_turn_end_signal(get_string(payload, &["last_assistant_message"]))
            }
            background_jobs => Signal::TurnPaused { background_jobs },
        },
        "StopFailure" => Signal::Failed {
            reason: payload::format_failure_reason(get_string(
                payload,
                &["last_assistant_message", "error"],
            )),
        },
        _ => return None,
    })
}

fn list_background_jobs(payload: &Value) -> Vec<String> {
    let is_live = |task: &&Value| {
        !matches!(
            get_string(task, &["status"]),
            Some("completed" | "failed" | "killed" | "stopped")
        )
    };
    let tasks = get_items(&payload["background_tasks"]).iter().filter(is_live).map(|task| {
        let subject = get_string(task, &["command", "description", "name"]).unwrap_or_default();
        match get_string(task, &["type"]) {
            Some("shell") => Call::from_shell_command(subject),
            Some("subagent") => Call::new("Agent", subject),
            Some("monitor") => Call::new("Monitor", subject),
            other => Call::new(other.unwrap_or("Task"), subject),
        }
    });
    let scheduled = get_items(&payload["session_crons"]).iter().map(|cron| {
        Call::new("Scheduled prompt", get_string(cron, &["prompt", "schedule"]).unwrap_or_default())
    });
    tasks.chain(scheduled).take(MAX_BACKGROUND_JOBS).map(|call| call.format_summary()).collect()
}

/// A question ignores a bare `allow`: `answer` must be added to the tool's `input`.
fn build_answer_decision(input: &Value, answer: &str) -> Option<Value> {
    let question = input["questions"][0]["question"].as_str()?;
    let mut input = input.as_object()?.clone();
    input.insert("answers".into(), json!({ question: answer }));
    Some(json!({ "behavior": "allow", "updatedInput": input }))
}
