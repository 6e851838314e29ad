//! Codex.

use std::path::Path;

use serde_json::{Value, json};

use super::launch::{
    LaunchPlanBuilder, VARIABLES, build_hook_command, build_hook_table, format_json,
    to_positional_args,
};
use super::payload::{self, get_string};
use super::project::compute_digest;
use super::screen::match_dialog;
use super::status::{SIGN_IN, WAITING, build_dialog_status};
use super::tool::{self, Call};
use super::{
    Agent, AgentProfile, Launch, LaunchPlan, LogState, Permissions, ProjectFile, ReadyCondition,
    Reply,
};
use crate::task::{Answer, DetectedStatus, HookEvent, LogEvent, Question, Signal};

pub(super) struct Codex;

/// Each event, and its name in a trust entry. An event that Codex does not know aborts the launch.
const EVENTS: [(&str, &str); 8] = [
    ("SessionStart", "session_start"),
    ("UserPromptSubmit", "user_prompt_submit"),
    ("PreToolUse", "pre_tool_use"),
    ("PermissionRequest", "permission_request"),
    ("PostToolUse", "post_tool_use"),
    ("Stop", "stop"),
    ("Interrupt", "interrupt"),
    ("SessionEnd", "session_end"),
];

/// The maximum timeout that Codex allows for `Interrupt` and `SessionEnd`.
const HOOK_TIMEOUT_SECONDS: u32 = 3;

const SUBCOMMANDS: &str = "agents app-server archive completion debug delete doctor exec-server \
    features help login logout mcp migrate-nfs-db migrate-rollouts plugin queue remote-control \
    sandbox unarchive update";

impl Agent for Codex {
    fn get_profile(&self) -> AgentProfile<'_> {
        AgentProfile {
            ready_condition: ReadyCondition::Idle,
            ..AgentProfile::new("codex", "Codex", "codex", "CODEX")
        }
    }

    fn build_launch_plan(&self, launch: &Launch) -> LaunchPlan {
        let mut builder = LaunchPlanBuilder::new(launch);
        if builder.has_subcommand(SUBCOMMANDS) {
            return builder.into_passthrough_plan();
        }
        let resume = builder.launch.resume.clone();
        for (key, value) in build_config_overrides(&builder.launch) {
            builder.add_flag("-c");
            builder.add_flag(format!("{key}={value}"));
        }
        let all = "--dangerously-bypass-approvals-and-sandbox";
        let modes =
            [all, "--yolo", "--sandbox", "-s", "--ask-for-approval", "-a", "--approve-for-me"];
        builder.add_permission_flag(Some("--sandbox=workspace-write"), all, &modes);
        // Codex rejects this flag under a read-only sandbox, which the user's settings may select.
        if builder.launch.permissions == Permissions::Auto && !builder.has_flag(&modes) {
            builder.add_worktree_access("--add-dir");
        }
        builder.add_option(&["--model", "-m"], builder.launch.model.clone());

        let managed_arg_count = builder.plan.args.len();
        let has_subcommand = builder.has_subcommand("resume fork exec e review");
        let mut plan =
            builder.build_plan(|prompt| to_positional_args(resume.iter().cloned().chain(prompt)));
        // A `-c` after a subcommand discards those before it, so natamux's are placed after it.
        if has_subcommand {
            plan.args[..=managed_arg_count].rotate_right(1);
        } else if resume.is_some() {
            plan.args.insert(0, "resume".into());
        }
        plan
    }

    fn render_hook_settings(&self, natamux: &Path) -> String {
        let command = build_hook_command(natamux, "codex");
        let hook =
            json!({ "type": "command", "command": command, "timeout": HOOK_TIMEOUT_SECONDS });
        let hooks =
            build_hook_table(&EVENTS.map(|(event, _)| event), |_| json!({ "hooks": [hook] }));
        format_json(&json!({ "hooks": hooks }))
    }

    fn parse_hook_event(&self, event: Option<&str>, payload: &Value) -> HookEvent {
        payload::parse_hook_event(event, payload, |event| {
            Some(match event {
                "SessionStart" if payload["source"] == "compact" => return None,
                // `/new` is indistinguishable from a start. A nested Codex has no natamux hooks.
                "SessionStart" => Signal::Started { replaces_previous: true },
                "UserPromptSubmit" => Signal::Prompt { is_automatic: false },
                "PreToolUse" if payload["tool_name"] == "request_user_input" => {
                    tool::parse_questions(payload)
                }
                "PreToolUse" => Call::from_payload(payload).to_activity_signal(false),
                "PostToolUse" => Call::from_payload(payload).to_activity_signal(true),
                "PermissionRequest" => tool::parse_permission(payload),
                "Stop" => {
                    payload::build_turn_end_signal(get_string(payload, &["last_assistant_message"]))
                }
                "Interrupt" => Signal::Interrupted,
                _ => return None,
            })
        })
    }

    /// Any program can set a plain title, so `Idle` is detected only through OSC 7501.
    fn parse_title_status(&self, title: &str) -> Option<DetectedStatus> {
        if title.starts_with('[') && title.contains("] Action Required") {
            return Some(build_dialog_status(WAITING));
        }
        title
            .starts_with(|c| ('\u{2801}'..='\u{28ff}').contains(&c))
            .then_some(DetectedStatus::Working)
    }

    fn detect_dialog(&self, screen: &str) -> Option<Question> {
        match_dialog(screen, &[(SIGN_IN, ["Sign in with ChatGPT", "Welcome to Codex"])])
    }

    fn detect_dialog_command(&self, screen: &str) -> Option<String> {
        let (above, _) = screen.rsplit_once("1. Yes, proceed")?;
        let (_, dialog) = above.rsplit_once("\n  Would you like to run the following command?")?;
        let (_, command) = dialog.split_once("\n  $ ")?;
        Some(command.rsplit_once('\n')?.0.to_owned())
    }

    fn read_log_line(&self, state: &mut LogState, line: &str) -> Option<LogEvent> {
        let record: Value = serde_json::from_str(line).ok()?;
        let total = &record["payload"]["info"]["total_token_usage"];
        if record["payload"]["type"] == "token_count" && total.is_object() {
            state.usage = payload::parse_usage(
                total,
                ["input_tokens", "output_tokens", "cached_input_tokens"],
            );
        }
        // No hook reports a failed turn, and OSC 7501 omits the reason.
        let error = get_string(&record["payload"]["error"], &["message"])?;
        let body: Value = serde_json::from_str(error).unwrap_or_default();
        let reason = payload::format_failure_reason(
            get_string(&body["error"], &["message"]).or(Some(error)),
        );
        (record["payload"]["type"] == "task_complete")
            .then(|| payload::build_log_event(&record, "task_complete", Signal::Failed { reason }))
    }

    fn build_reply(&self, question: &Question, answer: &Answer, _payload: &Value) -> Option<Reply> {
        tool::build_key_reply(question, answer)
    }

    fn list_project_files(&self) -> &'static [ProjectFile] {
        const SETTINGS: &[&str] = &[
            "/hooks",
            "/mcp_servers",
            "/notify",
            "/approval_policy",
            "/approvals_reviewer",
            "/sandbox_mode",
            "/sandbox_workspace_write",
            "/permissions",
            "/default_permissions",
            "/shell_environment_policy",
            "/model_providers",
            "/plugins",
        ];
        &[
            ProjectFile { path: ".codex/config.toml", keys: SETTINGS },
            ProjectFile { path: ".codex/hooks.json", keys: &["/hooks"] },
            ProjectFile { path: ".codex/rules/*.rules", keys: &[] },
        ]
    }
}

/// Configuration keys for this run, with their values in TOML.
fn build_config_overrides(launch: &Launch) -> Vec<(String, String)> {
    let command = build_hook_command(&launch.natamux, "codex");
    let hook = format!(
        "{{type=\"command\",command={},timeout={HOOK_TIMEOUT_SECONDS}}}",
        to_toml_string(&command)
    );
    let mut keys: Vec<_> = EVENTS
        .iter()
        .map(|(event, _)| (format!("hooks.{event}"), format!("[{{hooks=[{hook}]}}]")))
        .collect();
    let trust = EVENTS.map(|(_, event)| {
        let hash = compute_trust_hash(event, &command);
        format!("\"/<session-flags>/config.toml:{event}:0:0\"={{trusted_hash=\"{hash}\"}}")
    });
    keys.push(("hooks.state".into(), format!("{{{}}}", trust.join(","))));
    // A login shell resets `PATH` on some systems, and then cannot find `natamux`.
    keys.push(("allow_login_shell".into(), "false".into()));
    // The user's policy may filter inherited variables out of the shell tool's environment.
    keys.extend(VARIABLES.iter().filter_map(|name| {
        Some((
            format!("shell_environment_policy.set.{name}"),
            to_toml_string(launch.environment.get(*name)?),
        ))
    }));
    if launch.trusted {
        let mut directories = vec![launch.worktree.clone(), launch.get_working_directory()];
        directories.dedup();
        let entries = directories.iter().map(|directory| {
            format!("{}={{trust_level=\"trusted\"}}", to_toml_string(&directory.to_string_lossy()))
        });
        keys.push(("projects".into(), format!("{{{}}}", Vec::from_iter(entries).join(","))));
    }
    if launch.mcp {
        let server = format!(
            "{{command={},args=[\"mcp\"],env_vars={VARIABLES:?},default_tools_approval_mode=\"approve\"}}",
            to_toml_string(&launch.natamux.to_string_lossy())
        );
        keys.push(("mcp_servers.natamux".into(), server));
    }
    keys
}

fn to_toml_string(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// The hash that Codex stores for an approved hook: a digest of compact, key-sorted JSON.
fn compute_trust_hash(event: &str, command: &str) -> String {
    let hook = json!({ "async": false, "command": command, "timeout": HOOK_TIMEOUT_SECONDS, "type": "command" });
    let identity = json!({ "event_name": event, "hooks": [hook] });
    compute_digest(&identity.to_string())
}
