//! An agent defined in the configuration. It has no hooks: its status is detected from its bell,
//! its output, OSC 7501, `natamux ask` and `natamux done`.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::launch::LaunchPlanBuilder;
use super::{Agent, AgentProfile, Launch, LaunchPlan, ReadyCondition, payload};
use crate::task::{AgentId, HookEvent};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CustomAgentConfig {
    /// The command line, in shell words.
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    /// Arguments that pass `{prompt}`. With none, the first prompt is typed.
    #[serde(default)]
    pub prompt: Vec<String>,
    /// Arguments that pass `{model}`.
    #[serde(default)]
    pub model: Vec<String>,
    /// Arguments that resume the last conversation, or `{conversation}`.
    #[serde(default)]
    pub resume: Vec<String>,
}

impl CustomAgentConfig {
    pub fn into_agent(self, id: AgentId) -> impl Agent + use<> {
        CustomAgent { id, config: self }
    }
}

struct CustomAgent {
    id: AgentId,
    config: CustomAgentConfig,
}

impl Agent for CustomAgent {
    fn get_profile(&self) -> AgentProfile<'_> {
        let id = self.id.as_str();
        AgentProfile {
            uses_bell: true,
            ready_condition: ReadyCondition::Output,
            ready_delay: Duration::from_secs(1),
            ..AgentProfile::new(id, id, &self.config.command, id)
        }
    }

    fn build_launch_plan(&self, launch: &Launch) -> LaunchPlan {
        let mut builder = LaunchPlanBuilder::new(launch);
        let CustomAgentConfig { args, prompt, model, resume, .. } = &self.config;
        if launch.is_user_started {
            return builder.into_passthrough_plan();
        }
        builder.plan.args.clone_from(args);
        builder.plan.args.extend(expand_template(model, "{model}", launch.model.as_deref()));
        builder.plan.args.extend(expand_template(
            resume,
            "{conversation}",
            launch.resume.as_deref(),
        ));
        if prompt.is_empty() {
            builder.defer_prompt();
        }
        builder.build_plan(|text| {
            // The program may not support `--`, but an argument with a leading space is no flag.
            let text =
                text.map(|text| if text.starts_with('-') { format!(" {text}") } else { text });
            expand_template(prompt, "{prompt}", text.as_deref().map(str::trim_end))
        })
    }

    fn render_hook_settings(&self, _natamux: &Path) -> String {
        String::new()
    }

    fn parse_hook_event(&self, event: Option<&str>, payload: &Value) -> HookEvent {
        payload::parse_hook_event(event, payload, |_| None)
    }
}

/// Replaces `placeholder` in `template` with `value`. Returns no arguments if `value` is `None`.
fn expand_template(template: &[String], placeholder: &str, value: Option<&str>) -> Vec<String> {
    let fill = |value| template.iter().map(|arg| arg.replace(placeholder, value)).collect();
    value.map_or_default(fill)
}
