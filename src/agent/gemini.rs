//! Gemini CLI. It has no flag for hooks, so they go into the worktree's settings file.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::launch::{
    File, LaunchPlanBuilder, VARIABLES, build_hook_command, build_hook_table,
    build_mcp_server_config, format_json, iter_allowed_subcommands, resolve_home_directory,
};
use super::payload::{self, get_number, get_string};
use super::screen::{extract_boxed_command, find_last_box, match_dialog};
use super::status::{SIGN_IN, TRUST, WAITING, build_dialog_status};
use super::tool::{self, Call};
use super::{Agent, AgentProfile, Launch, LaunchPlan, LogState, ProjectFile, Reply};
use crate::task::{Answer, DetectedStatus, HookEvent, LogEvent, Question, QuestionKind, Signal};

pub(super) struct Gemini;

const EVENTS: [&str; 7] = [
    "SessionStart",
    "BeforeAgent",
    "BeforeTool",
    "Notification",
    "AfterTool",
    "AfterAgent",
    "SessionEnd",
];

const SUBCOMMANDS: &str = "extension extensions gemma hook hooks mcp models skill skills";

const SETTINGS_FILE: &str = ".gemini/settings.json";

/// Holds the natamux executable's path in the runs that enable the extension's hooks.
const EXTENSION_HOOK_VARIABLE: &str = "NATAMUX_GEMINI_HOOK";

impl Agent for Gemini {
    fn get_profile(&self) -> AgentProfile<'_> {
        AgentProfile {
            // A resumed conversation loads after the start hook.
            ready_delay: Duration::from_secs(4),
            enter_delay: Duration::from_millis(300),
            has_unreported_dialogs: true,
            ..AgentProfile::new("gemini", "Gemini CLI", "gemini", "GEMINI")
        }
    }

    fn build_launch_plan(&self, launch: &Launch) -> LaunchPlan {
        let mut builder = LaunchPlanBuilder::new(launch);
        if builder.has_subcommand(SUBCOMMANDS) {
            return builder.into_passthrough_plan();
        }
        let mut settings =
            json!({ "hooks": build_hooks(&build_hook_command(&launch.natamux, "gemini")) });
        if builder.launch.mcp {
            let mut server = build_mcp_server_config(&launch.natamux);
            server["env"] = VARIABLES.iter().map(|name| (*name, format!("${{{name}}}"))).collect();
            settings["mcpServers"] = json!({ "natamux": server });
        }
        let home = resolve_home_directory(&launch.environment, "GEMINI_CLI_HOME", "");
        let extension = home.as_deref().map(|home| build_extension_plan(home, &launch.natamux));
        builder.add_worktree_file(SETTINGS_FILE, format_json(&settings), extension);

        let policy =
            builder.add_managed_file("gemini-policy.toml", build_policy(builder.launch.mcp));
        builder.add_flag(format!("--policy={policy}"));
        // Any `--policy` flag disables the user's policies, including deny rules.
        if let Some(home) = home {
            let (path, worktree) =
                (launch.run_directory.join("gemini-policies"), launch.get_working_directory());
            let mut settings = vec![home.join(SETTINGS_FILE)];
            settings.extend(launch.trusted.then(|| worktree.join(SETTINGS_FILE)));
            builder.add_option(&["--policy"], Some(path.display().to_string()));
            builder.plan.files.push(File::Policies { path, settings, home, worktree });
        }
        if builder.launch.trusted {
            builder.plan.env.insert("GEMINI_CLI_TRUST_WORKSPACE".into(), "true".into());
        }
        builder.add_worktree_access("--include-directories");
        let modes = ["--approval-mode", "--yolo", "-y"];
        builder.add_permission_flag(
            Some("--approval-mode=auto_edit"),
            "--approval-mode=yolo",
            &modes,
        );
        builder.add_option(&["--model", "-m"], builder.launch.model.clone());
        let conversation = ["--resume", "-r", "--session-id", "--session-file"];
        builder.add_option(&conversation, builder.launch.resume.clone());
        // A prompt passed with `--resume` is sent before the history has loaded.
        if builder.launch.resume.is_some()
            || builder.has_flag(&["--resume", "-r", "--prompt-interactive", "-i"])
        {
            builder.defer_prompt();
        }
        builder.build_plan(|prompt| {
            prompt.iter().map(|text| format!("--prompt-interactive={text}")).collect()
        })
    }

    fn render_hook_settings(&self, natamux: &Path) -> String {
        format_json(&json!({ "hooks": build_hooks(&build_hook_command(natamux, "gemini")) }))
    }

    fn parse_hook_event(&self, event: Option<&str>, payload: &Value) -> HookEvent {
        payload::parse_hook_event(event, payload, |event| {
            Some(match event {
                "SessionStart" => {
                    Signal::Started { replaces_previous: payload["source"] != "startup" }
                }
                "BeforeAgent" => Signal::Prompt { is_automatic: false },
                "BeforeTool" if payload["tool_name"] == "ask_user" => {
                    tool::parse_questions(payload)
                }
                "BeforeTool" => parse_call(payload).to_activity_signal(false),
                "AfterTool" => parse_call(payload).to_activity_signal(true),
                "Notification" if payload["notification_type"] == "ToolPermission" => {
                    return parse_confirmation(payload);
                }
                "AfterAgent" => payload::build_turn_end_signal(
                    get_string(payload, &["prompt_response"])
                        .filter(|text| *text != "[no response text]"),
                ),
                _ => return None,
            })
        })
    }

    fn parse_title_status(&self, title: &str) -> Option<DetectedStatus> {
        match title.chars().next()? {
            '✦' | '⏲' => Some(DetectedStatus::Working),
            '✋' => Some(build_dialog_status(WAITING)),
            '◇' => Some(DetectedStatus::Idle),
            _ => None,
        }
    }

    fn detect_dialog(&self, screen: &str) -> Option<Question> {
        match_dialog(
            screen,
            &[
                (TRUST, ["Do you trust the files in this folder?", "Don't trust"]),
                (SIGN_IN, ["How would you like to authenticate", "Use Gemini API Key"]),
            ],
        )
    }

    fn detect_dialog_command(&self, screen: &str) -> Option<String> {
        extract_boxed_command(screen, "Allow execution of")
    }

    /// The title does not reflect the usage limit dialog. After a resize, 0.72.0 also discards its
    /// output, including titles, until it has redrawn.
    fn detect_screen_status(&self, screen: &str) -> Option<DetectedStatus> {
        let Some(rows) = find_last_box(screen) else {
            let not_working =
                screen.contains("Type your message").then_some(DetectedStatus::NotWorking);
            return screen
                .contains("(esc to cancel, ")
                .then_some(DetectedStatus::Working)
                .or(not_working);
        };
        let mut rows = rows.iter().map(|row| row.trim_matches(['│', ' ', '●']));
        let has_option = |choice| rows.clone().any(|row| row.get(1..) == Some(choice));
        if has_option(". Allow once") {
            return Some(build_dialog_status(WAITING));
        }
        has_option(". Stop")
            .then(|| build_dialog_status(rows.find(|row| !row.is_empty()).unwrap_or(WAITING)))
    }

    fn read_log_line(&self, state: &mut LogState, line: &str) -> Option<LogEvent> {
        let record: Value = serde_json::from_str(line).ok()?;
        let counts = &record["tokens"];
        if counts.is_object() {
            let mut tokens = payload::parse_usage(counts, ["input", "output", "cached"]);
            tokens.output_tokens =
                tokens.output_tokens.saturating_add(get_number(counts, "thoughts"));
            state.add_message_usage(&record, tokens);
        }
        let error = get_string(&record, &["content"]).filter(|text| text.starts_with("[API Error"));
        let reason = payload::format_failure_reason(Some(error?.trim_matches(['[', ']'])));
        (record["type"] == "error")
            .then(|| payload::build_log_event(&record, "error", Signal::Failed { reason }))
    }

    fn build_reply(&self, question: &Question, answer: &Answer, _payload: &Value) -> Option<Reply> {
        tool::build_key_reply(question, answer)
    }

    fn list_project_files(&self) -> &'static [ProjectFile] {
        const SETTINGS: &[&str] = &[
            "/hooks",
            "/mcpServers",
            "/mcp/serverCommand",
            "/tools/allowed",
            "/tools/core",
            "/tools/discoveryCommand",
            "/tools/callCommand",
            "/tools/sandbox",
            "/general/defaultApprovalMode",
            "/policyPaths",
        ];
        &[
            ProjectFile { path: SETTINGS_FILE, keys: SETTINGS },
            ProjectFile { path: ".gemini/policies/*.toml", keys: &[] },
            ProjectFile { path: ".gemini/.env", keys: &[] },
        ]
    }
}

fn build_hooks(command: &str) -> Value {
    let hook =
        json!({ "name": "natamux", "type": "command", "command": command, "timeout": 10_000 });
    build_hook_table(&EVENTS, |_| json!({ "hooks": [hook] }))
}

/// The fallback when the worktree's settings file is the user's. Gemini loads an extension in every
/// session, so its hooks require `EXTENSION_HOOK_VARIABLE`, and it has no MCP server.
fn build_extension_plan(home: &Path, natamux: &Path) -> LaunchPlan {
    let command = format!(
        "test -z \"${EXTENSION_HOOK_VARIABLE}\" || \"${EXTENSION_HOOK_VARIABLE}\" hook gemini"
    );
    let file = |name, content| File::Managed {
        path: home.join(".gemini/extensions/natamux").join(name),
        content: format_json(&content),
    };
    LaunchPlan {
        env: [(EXTENSION_HOOK_VARIABLE.into(), natamux.display().to_string())].into(),
        files: vec![
            file("hooks/hooks.json", json!({ "hooks": build_hooks(&command) })),
            file("gemini-extension.json", json!({ "name": "natamux", "version": "1.0.0" })),
        ],
        ..LaunchPlan::default()
    }
}

/// Uses the lowest priority, so that the user's rules take precedence.
fn build_policy(mcp: bool) -> String {
    let rule =
        |subject: &str| format!("[[rule]]\n{subject}\ndecision = \"allow\"\npriority = 0\n\n");
    let prefixes = Vec::from_iter(iter_allowed_subcommands().map(|name| format!("natamux {name}")));
    let mut policy =
        rule(&format!("toolName = \"run_shell_command\"\ncommandPrefix = {prefixes:?}"));
    if mcp {
        policy += &rule("mcpName = \"natamux\"\ntoolName = \"*\"");
    }
    policy
}

fn parse_call(payload: &Value) -> Call {
    let mcp = &payload["mcp_context"];
    match get_string(mcp, &["server_name"]).zip(get_string(mcp, &["tool_name"])) {
        Some((server, tool)) => Call::new(server, tool),
        None => Call::from_payload(payload),
    }
}

fn parse_confirmation(payload: &Value) -> Option<Signal> {
    let details = &payload["details"];
    let field = |keys| get_string(details, keys).unwrap_or_default();
    Some(match field(&["type"]) {
        // `BeforeTool` has already reported this question, with its text.
        "ask_user" => return None,
        "exec" => Call::from_shell_command(field(&["command"])).to_permission_signal(),
        "edit" => Call::from_file_operation("Edit", field(&["filePath", "fileName"]), payload)
            .to_permission_signal(),
        "mcp" => Call::new(field(&["serverName"]), field(&["toolName"])).to_permission_signal(),
        "exit_plan_mode" => {
            Call::new("Plan", "").to_question_signal(QuestionKind::Dialog, "Approve the plan")
        }
        _ => {
            let dialog_text = get_string(details, &["prompt", "title"]).unwrap_or(WAITING);
            Signal::Asking(Question::new(QuestionKind::Dialog, payload::sanitize_text(dialog_text)))
        }
    })
}
