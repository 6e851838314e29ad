//! The pinned agents, and the settings that make each use only the scripted model.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::TestEnvironment;

const DUMMY_API_KEY: &str = "dummy-key-for-the-scripted-model";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgentKind {
    Claude,
    Codex,
    Gemini,
    Copilot,
}

impl AgentKind {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::Copilot];

    /// natamux's id, the npm package, and its version.
    fn get_pinned_package(self) -> [&'static str; 3] {
        match self {
            Self::Claude => ["claude-code", "@anthropic-ai/claude-code", "2.1.361"],
            Self::Codex => ["codex", "@openai/codex", "0.182.0"],
            Self::Gemini => ["gemini", "@google/gemini-cli", "0.72.0"],
            Self::Copilot => ["copilot", "@github/copilot", "1.0.102"],
        }
    }

    pub fn get_id(self) -> &'static str {
        self.get_pinned_package()[0]
    }

    /// The marker that selects this agent's own script.
    pub fn get_marker(self) -> String {
        format!("%%{}", self.get_id())
    }

    fn get_install_directory(self, cache: &Path) -> PathBuf {
        let [id, _, version] = self.get_pinned_package();
        cache.join(format!("{id}-{version}"))
    }

    pub(super) fn get_bin_directory(self, cache: &Path) -> PathBuf {
        self.get_install_directory(cache).join("node_modules/.bin")
    }

    pub(super) fn install(self, cache: &Path) {
        let [_, package, version] = self.get_pinned_package();
        let installed = self.get_install_directory(cache).join("installed");
        if installed.exists() {
            return;
        }
        let status = Command::new("npm")
            .args(["install", "--no-audit", "--no-fund", "--prefix"])
            .arg(self.get_install_directory(cache))
            .arg(format!("{package}@{version}"))
            .status()
            .expect("the real agents need npm, and Node.js 26");
        assert!(status.success(), "npm could not install {package}@{version}");
        fs::write(installed, "").unwrap();
    }

    /// Writes the scratch home as if the user had run the agent before, and returns its variables.
    pub(super) fn write_settings(self, env: &TestEnvironment) -> Vec<(&'static str, String)> {
        let url = env.model.url();
        let enable = |name| (name, "1".to_owned());
        match self {
            Self::Claude => {
                let repository = env.repository.to_str().unwrap();
                let state = json!({
                    "hasCompletedOnboarding": true,
                    "hasSeenAutoDefaultNudge": true,
                    "hasSeenAutoDefaultNotice": true,
                    "customApiKeyResponses": { "approved": [&DUMMY_API_KEY[DUMMY_API_KEY.len() - 20..]] },
                    "projects": { repository: { "hasTrustDialogAccepted": true } },
                });
                env.write_file("home/.claude.json", state);
                let settings = json!({ "skipDangerousModePermissionPrompt": true });
                env.write_file("home/.claude/settings.json", settings);
                vec![
                    // Its auto mode needs a check that only the real service makes.
                    ("NATAMUX_CLAUDE_ARGS", "--permission-mode=acceptEdits".into()),
                    ("ANTHROPIC_BASE_URL", url),
                    ("ANTHROPIC_API_KEY", DUMMY_API_KEY.into()),
                    enable("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"),
                    enable("CLAUDE_CODE_MAX_RETRIES"),
                    enable("DISABLE_AUTOUPDATER"),
                    enable("DISABLE_TELEMETRY"),
                ]
            }
            Self::Codex => {
                let config = format!(
                    r#"model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false, default_mode_request_user_input = true }}
notice.model_migrations."gpt-5.5" = "gpt-6-sol"

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 1
stream_max_retries = 1
"#
                );
                env.write_file("home/.codex/config.toml", config);
                vec![("SCRIPTED_KEY", DUMMY_API_KEY.into())]
            }
            Self::Gemini => {
                let settings = json!({
                    "security": { "auth": { "selectedType": "gemini-api-key" } },
                    "privacy": { "usageStatisticsEnabled": false },
                    "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
                });
                env.write_file("home/.gemini/settings.json", settings);
                vec![("GOOGLE_GEMINI_BASE_URL", url), ("GEMINI_API_KEY", DUMMY_API_KEY.into())]
            }
            Self::Copilot => {
                env.write_file("home/.copilot/config.json", "// Managed by Copilot.\n{}\n");
                vec![
                    ("COPILOT_PROVIDER_BASE_URL", format!("{url}/v1")),
                    ("COPILOT_PROVIDER_API_KEY", DUMMY_API_KEY.into()),
                    ("COPILOT_MODEL", "gpt-4.1".into()),
                    ("COPILOT_OFFLINE", "true".into()),
                    ("COPILOT_AUTO_UPDATE", "false".into()),
                ]
            }
        }
    }
}
