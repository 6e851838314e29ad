//! A parsed and validated workflow: its ordered stages and their roles.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::task::{AgentId, StageId};

pub(super) const RESEARCH_DIRECTORY: &str = "03_research";
pub(super) const RESEARCH_ROLES: [&str; 2] = ["code_researcher", "web_researcher"];

/// Omits default values from the JSON, which is written on every change.
pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workflow {
    pub(super) name: String,
    pub(super) description: String,
    /// Never empty. The stages of a group are contiguous.
    pub(super) stages: Vec<Stage>,
    pub(super) roles: BTreeMap<String, Role>,
    pub(super) max_review_iterations: u32,
}

/// Launch options for a stage's agent. Unset fields default to the task's options.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<AgentId>,
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
}

impl Launch {
    /// Fills unset fields from `fallback`, unless `fallback` is for a different agent.
    pub(super) fn with_fallback(&self, fallback: &Self) -> Self {
        if self.agent.is_some() && self.agent != fallback.agent {
            return self.clone();
        }
        Self {
            agent: fallback.agent.clone(),
            model: self.model.clone().or_else(|| fallback.model.clone()),
            args: if self.args.is_empty() { &fallback.args } else { &self.args }.clone(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Role {
    #[serde(skip_serializing_if = "is_default")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub launch: Launch,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stage {
    pub id: StageId,
    pub phase: String,
    #[serde(default, skip_serializing_if = "is_default", rename = "by")]
    pub executor: Executor,
    #[serde(default, skip_serializing_if = "is_default", rename = "when")]
    pub condition: Condition,
    #[serde(default, skip_serializing_if = "is_default", rename = "folder")]
    pub directory: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub commands: Commands,
    pub timeout_seconds: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gate: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_fail: Option<StageId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub back: Option<StageId>,
    #[serde(default, skip_serializing_if = "is_default", rename = "work")]
    pub agent_stage: AgentStage,
}

/// The fields that only an agent stage has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AgentStage {
    pub role: String,
    /// The stage's prompt and launch options, which override those of its role.
    #[serde(skip_serializing_if = "is_default", rename = "own")]
    pub overrides: Role,
    #[serde(skip_serializing_if = "is_default")]
    pub focus: String,
    #[serde(skip_serializing_if = "is_default")]
    pub fresh: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub format: Format,
    #[serde(skip_serializing_if = "is_default")]
    pub headings: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub each_subplan: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub research: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Executor {
    #[default]
    Agent,
    Command,
    #[serde(rename = "person")]
    User,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Format {
    #[default]
    Text,
    Plan,
    Review,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Condition {
    #[default]
    Always,
    ProductManager,
    NeedsDesign,
    /// Runs only when a failure or the user sends the task to it.
    SentBack,
    Nominated(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Commands {
    #[default]
    None,
    /// The `checks` of the configuration.
    Configured,
    Listed(Vec<String>),
}

impl Stage {
    pub fn is_review(&self) -> bool {
        self.agent_stage.format == Format::Review
    }

    pub fn get_output_directory(&self) -> Option<&str> {
        self.agent_stage.output.as_deref()?.rsplit_once('/').map(|(directory, _)| directory)
    }

    pub fn matches_name(&self, name: &str) -> bool {
        self.id.as_str().eq_ignore_ascii_case(name)
            || self.agent_stage.group.as_ref().is_some_and(|group| group.eq_ignore_ascii_case(name))
    }
}

impl Workflow {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn description(&self) -> &str {
        &self.description
    }

    /// The commands and agent arguments that the workflow defines, which require the user's trust.
    pub fn list_commands(&self) -> Vec<String> {
        let listed = self.stages.iter().flat_map(|stage| match &stage.commands {
            Commands::Listed(commands) => commands.clone(),
            Commands::None | Commands::Configured => Vec::new(),
        });
        let arguments =
            self.iter_launches().filter(|launch| !launch.args.is_empty()).map(|launch| {
                let agent = launch.agent.as_ref().map_or("<the task's agent>", AgentId::as_str);
                format!("{agent} {}", shell_words::join(&launch.args))
            });
        remove_duplicates(listed.chain(arguments))
    }

    /// The agents that stages and roles specify, so that an unknown one is rejected before the
    /// start.
    pub fn list_agents(&self) -> Vec<AgentId> {
        remove_duplicates(self.iter_launches().filter_map(|launch| launch.agent))
    }

    pub fn has_product_manager(&self) -> bool {
        self.stages.iter().any(|stage| stage.condition == Condition::ProductManager)
    }

    /// The names under which a repository can extend prompts: roles, and the ids of stages.
    pub fn list_prompt_names(&self) -> Vec<&str> {
        let stages = self.stages.iter().filter(|stage| stage.executor == Executor::Agent);
        remove_duplicates(
            self.roles.keys().map(String::as_str).chain(stages.map(|stage| stage.id.as_str())),
        )
    }

    /// The directories to create in the session directory.
    pub fn list_directories(&self) -> Vec<&str> {
        let stage_directories = self.stages.iter().flat_map(|stage| {
            let research = stage.agent_stage.research.then_some(RESEARCH_DIRECTORY);
            [stage.directory.as_deref(), stage.get_output_directory(), research]
        });
        let mut directories = remove_duplicates(stage_directories.flatten());
        directories.sort_unstable();
        directories
    }

    fn iter_launches(&self) -> impl Iterator<Item = Launch> {
        let role_launches = self.roles.values().map(|role| role.launch.clone());
        self.stages.iter().map(|stage| self.resolve_launch(stage)).chain(role_launches)
    }

    pub(super) fn resolve_launch(&self, stage: &Stage) -> Launch {
        let stage_launch = &stage.agent_stage.overrides.launch;
        self.roles
            .get(&stage.agent_stage.role)
            .map_or_else(|| stage_launch.clone(), |role| stage_launch.with_fallback(&role.launch))
    }

    pub(super) fn resolve_prompt<'a>(&'a self, stage: &'a Stage) -> Option<&'a str> {
        let role_prompt = || self.roles.get(&stage.agent_stage.role)?.prompt.as_deref();
        stage.agent_stage.overrides.prompt.as_deref().or_else(role_prompt)
    }

    /// The index range of the step that contains `stage`. A step is a single stage or a group.
    pub(super) fn get_step_range(&self, stage: usize) -> Range<usize> {
        let group = &self.stages[stage].agent_stage.group;
        let is_member = |other: &&Stage| group.is_some() && other.agent_stage.group == *group;
        let before = self.stages[..stage].iter().rev().take_while(is_member).count();
        let after = self.stages[stage + 1..].iter().take_while(is_member).count();
        stage - before..stage + after + 1
    }

    /// The index of the stage with id `name`, or of the first stage in the group `name`.
    pub(super) fn find_stage(&self, name: &str) -> Option<usize> {
        self.stages.iter().position(|stage| stage.matches_name(name))
    }

    /// The reviewers that can be nominated. The first is the default.
    pub(super) fn list_selectable_reviewers(&self) -> Vec<&str> {
        remove_duplicates(self.stages.iter().filter_map(|stage| match &stage.condition {
            Condition::Nominated(name) => Some(name.as_str()),
            _ => None,
        }))
    }
}

/// Returns `items` in order, without duplicates.
pub(super) fn remove_duplicates<T: Ord + Clone>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::BTreeSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}
