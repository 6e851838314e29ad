//! Cursor CLI, based on its documentation. No hook reports a dialog, so the bell is used.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::launch::{
    File, LaunchPlanBuilder, build_hook_command, build_hook_table, format_json,
    iter_allowed_subcommands, resolve_home_directory, to_positional_args,
};
use super::payload::{self, get_string};
use super::screen::match_dialog;
use super::status::TRUST;
use super::tool::Call;
use super::{Agent, AgentProfile, Launch, LaunchPlan, ProjectFile, ReadyCondition, claude_code};
use crate::task::{HookEvent, Question, Signal};

pub(super) struct Cursor;

/// An unknown event makes Cursor ignore the whole file.
const EVENTS: [&str; 7] = [
    "sessionStart",
    "beforeSubmitPrompt",
    "preToolUse",
    "postToolUse",
    "postToolUseFailure",
    "stop",
    "sessionEnd",
];

const SUBCOMMANDS: &str = "about create-chat generate-rule help install-shell-integration login \
    logout mcp models rule status uninstall-shell-integration update whoami";

impl Agent for Cursor {
    fn get_profile(&self) -> AgentProfile<'_> {
        AgentProfile {
            uses_bell: true,
            ready_condition: ReadyCondition::Output,
            ready_delay: Duration::from_secs(3),
            enter_delay: Duration::from_millis(300),
            max_paste_bytes: 16_000,
            ..AgentProfile::new("cursor", "Cursor CLI", "cursor-agent", "CURSOR")
        }
    }

    /// There is no MCP server: Cursor cannot approve one server alone for one run.
    fn build_launch_plan(&self, launch: &Launch) -> LaunchPlan {
        let mut builder = LaunchPlanBuilder::new(launch);
        if builder.has_subcommand(SUBCOMMANDS) {
            return builder.into_passthrough_plan();
        }
        builder.add_worktree_file(
            ".cursor/hooks.json",
            self.render_hook_settings(&launch.natamux),
            None,
        );
        let allow = Vec::from_iter(
            iter_allowed_subcommands().map(|name| format!("Shell(natamux:{name}*)")),
        );
        let permissions = json!({ "permissions": { "allow": allow, "deny": [] } });
        builder.add_worktree_file(".cursor/cli.json", format_json(&permissions), None);
        let home = resolve_home_directory(&launch.environment, "CURSOR_DATA_DIR", ".cursor");
        if let Some(home) = home.filter(|_| builder.launch.trusted) {
            let directory = launch.get_working_directory().display().to_string();
            let words = directory.split(|c: char| !c.is_ascii_alphanumeric());
            let slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
            builder.plan.files.push(File::Marker {
                path: home.join("projects").join(slug).join(".workspace-trusted"),
                content: format_json(&json!({ "workspacePath": directory })),
            });
        }
        builder.add_permission_flag(
            None,
            "--force",
            &["--force", "-f", "--yolo", "--sandbox", "--mode"],
        );
        builder.add_option(&["--model"], builder.launch.model.clone());
        builder.add_option(&["--resume", "--continue"], builder.launch.resume.clone());
        builder.build_plan(to_positional_args)
    }

    fn render_hook_settings(&self, natamux: &Path) -> String {
        let hooks = build_hook_table(
            &EVENTS,
            |_| json!({ "command": build_hook_command(natamux, "cursor") }),
        );
        format_json(&json!({ "version": 1, "hooks": hooks }))
    }

    fn parse_hook_event(&self, event: Option<&str>, payload: &Value) -> HookEvent {
        payload::parse_hook_event(event, payload, |event| {
            Some(match event {
                // The payload does not distinguish a new chat from a nested Cursor.
                "sessionStart" => Signal::Started { replaces_previous: true },
                "beforeSubmitPrompt" => Signal::Prompt { is_automatic: false },
                "preToolUse" => Call::from_payload(payload).to_activity_signal(false),
                "postToolUse" | "postToolUseFailure" => {
                    Call::from_payload(payload).to_activity_signal(true)
                }
                "stop" => match get_string(payload, &["status"]) {
                    Some("aborted") => Signal::Interrupted,
                    Some("error") => {
                        Signal::Failed { reason: payload::format_failure_reason(None) }
                    }
                    _ => payload::build_turn_end_signal(None),
                },
                _ => return None,
            })
        })
    }

    fn detect_dialog(&self, screen: &str) -> Option<Question> {
        match_dialog(screen, &[(TRUST, ["Workspace Trust Required", "Trust this workspace"])])
    }

    fn list_project_files(&self) -> &'static [ProjectFile] {
        &[
            ProjectFile { path: ".cursor/hooks.json", keys: &["/hooks"] },
            ProjectFile { path: ".cursor/mcp.json", keys: &["/mcpServers"] },
            ProjectFile { path: ".cursor/cli.json", keys: &["/permissions/allow"] },
            ProjectFile { path: ".claude/settings*.json", keys: claude_code::SETTINGS },
        ]
    }
}
