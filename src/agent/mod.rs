//! Coding agent adapters: how to launch each agent, and how to parse its events. All functions are
//! pure, except [`prepare_launch`] and [`list_project_commands`].

mod claude_code;
mod codex;
mod copilot;
mod cursor;
mod custom;
mod gemini;
mod launch;
mod log;
mod payload;
mod prepare;
mod profile;
mod project;
mod prompt;
mod screen;
mod status;
#[cfg(test)]
mod tests;
mod tool;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use custom::CustomAgentConfig;
pub use launch::{Environment, Launch, LaunchPlan, MAX_ARGUMENT_BYTES, Permissions, VARIABLES};
pub use log::LogState;
pub use prepare::{PreparedLaunch, prepare_launch};
pub use profile::{AgentProfile, ReadyCondition};
pub use project::{ProjectFile, list_project_commands};
pub use prompt::escape_prompt;
use serde_json::Value;
pub use status::parse_program_status;

use crate::task::{AgentId, Answer, DetectedStatus, HookEvent, LogEvent, Question};

pub fn list_built_in() -> &'static [&'static dyn Agent] {
    &[&claude_code::ClaudeCode, &codex::Codex, &gemini::Gemini, &copilot::Copilot, &cursor::Cursor]
}

pub fn find_built_in(id: &AgentId) -> Option<&'static dyn Agent> {
    list_built_in().iter().copied().find(|agent| agent.get_profile().id == id.as_str())
}

pub trait Agent: Send + Sync {
    fn get_profile(&self) -> AgentProfile<'_>;

    fn build_launch_plan(&self, launch: &Launch) -> LaunchPlan;

    /// Hook settings in the agent's own format, for an agent that natamux does not launch.
    fn render_hook_settings(&self, natamux: &Path) -> String;

    /// Parses one hook call with an arbitrary `payload`. `event` is the argument of `natamux hook`.
    fn parse_hook_event(&self, event: Option<&str>, payload: &Value) -> HookEvent;

    fn parse_title_status(&self, _title: &str) -> Option<DetectedStatus> {
        None
    }

    /// Whether the title indicates a wait for background work. `None` if the agent never reports
    /// it.
    fn parse_title_background_status(&self, _title: &str) -> Option<bool> {
        None
    }

    /// Detects a trust or sign-in dialog, which is visible only in the screen text.
    fn detect_dialog(&self, _screen: &str) -> Option<Question> {
        None
    }

    /// The command that the displayed dialog requests permission for. Whitespace may differ.
    fn detect_dialog_command(&self, _screen: &str) -> Option<String> {
        None
    }

    /// The status in the screen text. With no dialog open, it is read only if
    /// [`AgentProfile::has_unreported_dialogs`].
    fn detect_screen_status(&self, _screen: &str) -> Option<DetectedStatus> {
        None
    }

    /// The JSON Lines file to pass to [`Agent::read_log_line`].
    fn get_log_path(
        &self,
        _conversation: &str,
        transcript: Option<&Path>,
        _environment: &Environment,
    ) -> Option<PathBuf> {
        transcript.map(Path::to_owned)
    }

    /// Counts the line's tokens, and reports an event for which the agent has no hook.
    fn read_log_line(&self, _state: &mut LogState, _line: &str) -> Option<LogEvent> {
        None
    }

    /// How to deliver `answer` from outside the pane, if that is safe. `payload` is that of the
    /// blocked `natamux hook --wait`, or else `null`.
    fn build_reply(
        &self,
        _question: &Question,
        _answer: &Answer,
        _payload: &Value,
    ) -> Option<Reply> {
        None
    }

    /// The files through which a repository makes this agent run or allow something.
    fn list_project_files(&self) -> &'static [ProjectFile] {
        &[]
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    /// For the standard output of the waiting `natamux hook --wait`.
    Hook(Value),
    /// To type once the dialog has been on screen for [`Reply::KEYS_DELAY`].
    Keys(Vec<u8>),
}

impl Reply {
    /// Codex ignores keys received right after a dialog opens, assuming they were typed ahead.
    pub const KEYS_DELAY: Duration = Duration::from_secs(1);
}
