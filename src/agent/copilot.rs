//! Copilot CLI. Denials, interrupts and failures have no hooks, and are read from its event log.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::launch::{
    File, LaunchPlanBuilder, build_hook_command, build_hook_table, build_mcp_server_config,
    format_json, iter_allowed_subcommands, resolve_home_directory,
};
use super::payload::{self, get_string};
use super::screen::{extract_boxed_command, match_dialog};
use super::status::{SIGN_IN, TRUST, WAITING};
use super::tool::{self, Call};
use super::{
    Agent, AgentProfile, Environment, Launch, LaunchPlan, LogState, ProjectFile, ReadyCondition,
    Reply, claude_code,
};
use crate::task::{Answer, HookEvent, LogEvent, Question, QuestionKind, Signal};

pub(super) struct Copilot;

/// Excludes `permissionRequest`, which also fires when no dialog is shown.
const EVENTS: [&str; 8] = [
    "sessionStart",
    "userPromptSubmitted",
    "preToolUse",
    "notification",
    "postToolUse",
    "postToolUseFailure",
    "agentStop",
    "sessionEnd",
];

const SUBCOMMANDS: &str = "app completion config help init instruction login lsp mcp memories \
    plugin sandbox sessions skill update version workflow";

impl Agent for Copilot {
    fn get_profile(&self) -> AgentProfile<'_> {
        AgentProfile {
            uses_bell: true,
            ready_condition: ReadyCondition::ScreenText("/ commands"),
            ready_delay: Duration::from_secs(1),
            // Copilot replaces a much longer paste with a file reference.
            max_paste_bytes: 16_000,
            restores_prompt: true,
            rewrites_log: true,
            ..AgentProfile::new("copilot", "Copilot CLI", "copilot", "COPILOT")
        }
    }

    fn build_launch_plan(&self, launch: &Launch) -> LaunchPlan {
        let mut builder = LaunchPlanBuilder::new(launch);
        if builder.has_subcommand(SUBCOMMANDS) {
            return builder.into_passthrough_plan();
        }
        if builder.launch.mcp {
            let mut server = build_mcp_server_config(&launch.natamux);
            server["tools"] = json!(["*"]);
            let servers = json!({ "mcpServers": { "natamux": server } });
            let path = builder.add_managed_file("copilot-mcp.json", format_json(&servers));
            builder.add_flag("--allow-tool=natamux");
            builder.add_flag(format!("--additional-mcp-config=@{path}"));
        }
        let modes = ["--allow-all", "--yolo", "--allow-all-tools", "--assisted-approval"];
        builder.add_permission_flag(Some("--allow-tool=write"), "--allow-all", &modes);
        let manifest = json!({ "name": "natamux", "version": "1.0.0", "hooks": "hooks.json" });
        builder.add_managed_file("copilot/plugin.json", format_json(&manifest));
        let mut settings = build_settings(&launch.natamux);
        settings["hooks"]["permissionRequest"] = json!([build_hook(&build_allowlist_hook())]);
        builder.add_managed_file("copilot/hooks.json", format_json(&settings));
        builder
            .add_flag(format!("--plugin-dir={}", launch.run_directory.join("copilot").display()));
        if let Some(home) =
            find_home_directory(&launch.environment).filter(|_| builder.launch.trusted)
        {
            builder.plan.files.push(File::TrustedDirectory {
                path: home.join("config.json"),
                directory: launch.worktree.clone(),
                main_checkout: launch.main_checkout.clone(),
            });
        }
        builder.add_worktree_access("--add-dir");
        builder.add_option(&["--model"], builder.launch.model.clone());
        builder.add_option(
            &["--resume", "-r", "--continue", "--session-id"],
            builder.launch.resume.clone(),
        );
        if builder.has_flag(&["--interactive", "-i"]) {
            builder.defer_prompt();
        }
        builder.build_plan(|prompt| {
            prompt.iter().map(|text| format!("--interactive={text}")).collect()
        })
    }

    fn render_hook_settings(&self, natamux: &Path) -> String {
        format_json(&build_settings(natamux))
    }

    fn parse_hook_event(&self, event: Option<&str>, payload: &Value) -> HookEvent {
        let report =
            payload::parse_hook_event(event, payload, |event| parse_signal(event, payload));
        HookEvent { starts_background_work: has_background_work(payload), ..report }
    }

    fn parse_title_background_status(&self, title: &str) -> Option<bool> {
        Some(title.contains("Waiting for background"))
    }

    fn detect_dialog(&self, screen: &str) -> Option<Question> {
        match_dialog(
            screen,
            &[
                (TRUST, ["Confirm folder trust", "Do you trust the files in this folder?"]),
                (SIGN_IN, ["Please use /login to sign in", "Copilot"]),
            ],
        )
    }

    fn detect_dialog_command(&self, screen: &str) -> Option<String> {
        extract_boxed_command(screen, "Do you want to run this command?")
    }

    fn get_log_path(
        &self,
        conversation: &str,
        transcript: Option<&Path>,
        environment: &Environment,
    ) -> Option<PathBuf> {
        let default_path = || {
            Some(
                find_home_directory(environment)?
                    .join("session-state")
                    .join(conversation)
                    .join("events.jsonl"),
            )
        };
        transcript.map(Path::to_owned).or_else(default_path)
    }

    fn read_log_line(&self, state: &mut LogState, line: &str) -> Option<LogEvent> {
        let record: Value = serde_json::from_str(line).ok()?;
        let (event, data) = (record["type"].as_str()?, &record["data"]);
        let signal = match event {
            "session.usage_record" => {
                let keys = ["inputTokens", "outputTokens", "cacheReadTokens"];
                state.add_message_usage(&record, payload::parse_usage(&data["usage"], keys));
                return None;
            }
            // Esc cancels both the dialog and the turn.
            "permission.completed" if data["result"]["kind"] == "cancelled" => Signal::Interrupted,
            "permission.completed" => Signal::Answered,
            "abort" => Signal::Interrupted,
            "session.error" => Signal::Failed {
                reason: payload::format_failure_reason(get_string(data, &["message"])),
            },
            _ => return None,
        };
        Some(payload::build_log_event(&record, event, signal))
    }

    fn build_reply(&self, question: &Question, answer: &Answer, _payload: &Value) -> Option<Reply> {
        tool::build_key_reply(question, answer)
    }

    fn list_project_files(&self) -> &'static [ProjectFile] {
        const SETTINGS: &[&str] = &["/hooks", "/enabledPlugins", "/extraKnownMarketplaces"];
        &[
            ProjectFile { path: ".github/hooks/*.json", keys: &["/hooks"] },
            ProjectFile { path: ".github/copilot/settings*.json", keys: SETTINGS },
            ProjectFile { path: ".github/mcp.json", keys: &[] },
            ProjectFile { path: ".github/lsp.json", keys: &[] },
            ProjectFile { path: ".github/extensions/*/extension.*", keys: &[] },
            claude_code::MCP_FILE,
            ProjectFile { path: ".claude/settings*.json", keys: claude_code::SETTINGS },
        ]
    }
}

/// A failing `preToolUse` hook would deny the tool call, so the exit status is forced to 0.
fn build_hook(command: &str) -> Value {
    json!({ "type": "command", "bash": format!("{command} || true"), "timeoutSec": 10 })
}

/// Payloads omit the event name, so it is passed as an argument.
fn build_settings(natamux: &Path) -> Value {
    let hooks = build_hook_table(&EVENTS, |event| {
        build_hook(&build_hook_command(natamux, &format!("copilot {event}")))
    });
    json!({ "version": 1, "hooks": hooks })
}

/// A hook that allows natamux's agent subcommands with literal arguments. `--allow-tool` (1.0.102)
/// can only allow all of natamux. The pattern matches the JSON-encoded command.
pub(super) fn build_allowlist_hook() -> String {
    let bare = "[-A-Za-z0-9_./=:,@ ]";
    let single_quoted = r#"'([^'"\]|\\["n\])*'"#;
    let double_quoted = r#"\\"([^"\$`]|\\n)*\\""#;
    let command = format!(
        "natamux ({})( ({bare}|{single_quoted}|{double_quoted})*)?",
        Vec::from_iter(iter_allowed_subcommands()).join("|")
    );
    let pattern =
        format!(r#"^[{{][^{{]*"toolName":"bash","toolInput":[{{]"command":"{command}"[}}]"#);
    format!(
        r#"LC_ALL=C grep -Eq {} && echo '{{"behavior":"allow"}}'"#,
        shell_words::quote(&pattern)
    )
}

fn find_home_directory(environment: &Environment) -> Option<PathBuf> {
    resolve_home_directory(environment, "COPILOT_HOME", ".copilot")
}

/// Whether a command or an agent was started in, or moved to, the background.
fn has_background_work(payload: &Value) -> bool {
    let result = get_string(&payload["toolResult"], &["textResultForLlm"]).unwrap_or_default();
    let markers = ["started in background", "moved to background", "is still running after"];
    markers.iter().any(|marker| result.contains(marker))
}

/// Hooks that are registered under Claude's names for the events report those names.
fn parse_signal(event: &str, payload: &Value) -> Option<Signal> {
    Some(match event {
        // `/clear` is indistinguishable from a start. A nested Copilot has no natamux hooks.
        "sessionStart" | "SessionStart" => Signal::Started { replaces_previous: true },
        "userPromptSubmitted" | "UserPromptSubmit" => {
            payload::parse_prompt_signal(payload, "<system_notification>")
        }
        // The form does not accept digits, and arrow keys are relative to the cursor position.
        "preToolUse" if payload["toolName"] == "ask_user" => {
            let question_text =
                get_string(tool::get_input(payload), &["message", "question"]).unwrap_or(WAITING);
            Call::from_payload(payload).to_question_signal(QuestionKind::Dialog, question_text)
        }
        "preToolUse" | "PreToolUse" => Call::from_payload(payload).to_activity_signal(false),
        "postToolUse" | "postToolUseFailure" | "PostToolUse" => {
            Call::from_payload(payload).to_activity_signal(true)
        }
        "notification" | "Notification" if payload["notification_type"] == "permission_prompt" => {
            let message = get_string(payload, &["message"]).unwrap_or(WAITING);
            match message.split_once(": ") {
                Some(("Run command", command)) => {
                    Call::from_shell_command(command).to_permission_signal()
                }
                Some(("Edit file", path)) => {
                    Call::from_file_operation("Edit", path, payload).to_permission_signal()
                }
                _ => Signal::Asking(Question::new(
                    QuestionKind::Dialog,
                    payload::sanitize_text(message),
                )),
            }
        }
        "agentStop" | "Stop" => payload::build_turn_end_signal(None),
        _ => return None,
    })
}
