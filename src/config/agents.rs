//! The `agents` table, and the agent command line built from it and the environment.

use super::source::Value;
use super::{Config, Environment, build_unknown_name_error};
use crate::agent::{self, Agent};
use crate::error::{Context, ErrorKind, Result};
use crate::task::AgentId;

const BUILT_IN_KEYS: [&str; 2] = ["command", "args"];
const CUSTOM_KEYS: [&str; 5] = ["command", "args", "prompt", "model", "resume"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommandLine {
    /// The program and its first arguments. Never empty.
    pub program: Vec<String>,
    /// For `Launch::extra_args`.
    pub extra_args: Vec<String>,
}

impl Config {
    /// The built-in agents, the configured ones, and last the plain shell.
    pub fn list_agent_ids(&self) -> Vec<AgentId> {
        let built_in = agent::list_built_in().iter().map(|agent| agent.get_profile().id.into());
        let custom = self.agents.keys().filter(|id| agent::find_built_in(id).is_none()).cloned();
        built_in.chain(custom).chain([AgentId::SHELL.into()]).collect()
    }

    /// The id of the agent called `name`, compared case-insensitively.
    pub fn resolve_agent_id(&self, name: &str) -> Result<AgentId> {
        let ids = self.list_agent_ids();
        if let Some(id) = ids.iter().find(|id| id.as_str().eq_ignore_ascii_case(name.trim())) {
            return Ok(id.clone());
        }
        Err(build_unknown_name_error("agent", name, ids.iter().map(AgentId::as_str).collect()))
    }

    /// `NATAMUX_*_COMMAND` overrides `command`; `NATAMUX_*_ARGS` is appended to `args`.
    pub fn build_command_line(
        &self,
        agent: &dyn Agent,
        environment: &Environment,
    ) -> Result<CommandLine> {
        let profile = agent.get_profile();
        let id = profile.id.into();
        let split_variable = |name: String| {
            let value =
                environment.get(&name).unwrap_or_default().to_str().ok_or("it is not UTF-8");
            let action = format!("read {name}");
            shell_words::split(value.context_as(ErrorKind::InvalidInput, &action)?)
                .context_as(ErrorKind::InvalidInput, &action)
        };
        let entry = self.agents.get(&id);
        let mut program = split_variable(profile.get_command_variable())?;
        if program.is_empty() {
            let command = entry.map(|it| it.command.as_str()).filter(|it| !it.is_empty());
            program = shell_words::split(command.unwrap_or(profile.program))
                .context_as(ErrorKind::InvalidInput, format!("read the command of {id}"))?;
        }
        // A custom agent's launch plan already includes its `args`.
        let configured_args =
            entry.filter(|_| agent::find_built_in(&id).is_some()).map(|it| it.args.clone());
        let extra_args =
            [configured_args.unwrap_or_default(), split_variable(profile.get_args_variable())?]
                .concat();
        Ok(CommandLine { program, extra_args })
    }

    pub(super) fn set_agent(&mut self, entry: &Value) -> Result<()> {
        let id = parse_agent_id(entry);
        let is_name = entry.key.starts_with(|c: char| c.is_ascii_alphanumeric())
            && entry.key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_name || id.is_shell() {
            return Err(entry
                .build_error(format!("`{}` is not a valid agent name.", entry.name))
                .with_hint("Name it with letters, digits, - and _. `shell` is the plain shell."));
        }
        let known =
            if agent::find_built_in(&id).is_some() { &BUILT_IN_KEYS[..] } else { &CUSTOM_KEYS };
        let agent = self.agents.entry(id).or_default();
        for value in entry.parse_table()? {
            match value.key {
                key if !known.contains(&key) => return Err(value.build_unknown_key_error(known)),
                "command" if parse_shell_words(&value)?.first().is_none_or(String::is_empty) => {
                    return Err(
                        value.build_error(format!("`{}` must specify a program.", value.name))
                    );
                }
                "command" => agent.command = value.parse_string()?.trim().to_owned(),
                "args" => agent.args = parse_arguments(&value)?,
                "prompt" => agent.prompt = parse_template(&value, "{prompt}")?,
                "model" => agent.model = parse_template(&value, "{model}")?,
                _ => agent.resume = parse_arguments(&value)?,
            }
        }
        Ok(())
    }

    /// Validation that requires the whole file to have been applied.
    pub(super) fn check_agents(&self, value: &Value) -> Result<()> {
        match value.key {
            "agent" => self
                .resolve_agent_id(value.parse_string()?)
                .map(drop)
                .map_err(|error| value.annotate_error(error)),
            "agents" => value.parse_table()?.iter().try_for_each(|entry| {
                let id = parse_agent_id(entry);
                if agent::find_built_in(&id).is_some() || !self.agents[&id].command.is_empty() {
                    return Ok(());
                }
                let built_in: Vec<_> =
                    agent::list_built_in().iter().map(|it| it.get_profile().id).collect();
                Err(entry
                    .build_error(format!(
                        "`{}` is not built in, so it needs a `command`.",
                        entry.name
                    ))
                    .with_hint(format!("The built-in agents are {}.", built_in.join(", "))))
            }),
            _ => Ok(()),
        }
    }
}

fn parse_agent_id(entry: &Value) -> AgentId {
    entry.key.to_lowercase().as_str().into()
}

fn parse_shell_words(value: &Value) -> Result<Vec<String>> {
    shell_words::split(value.parse_string()?).map_err(|cause| {
        value.build_error(format!("`{}` is not a command line: {cause}.", value.name))
    })
}

/// Accepts a list, or one string of shell words.
fn parse_arguments(value: &Value) -> Result<Vec<String>> {
    if value.is_string() {
        return parse_shell_words(value);
    }
    value.list_items().iter().map(|item| item.parse_string().map(str::to_owned)).collect()
}

/// Requires `placeholder`, without which the prompt or model would be silently dropped.
fn parse_template(value: &Value, placeholder: &str) -> Result<Vec<String>> {
    let arguments = parse_arguments(value)?;
    if arguments.is_empty() || arguments.iter().any(|it| it.contains(placeholder)) {
        return Ok(arguments);
    }
    Err(value.build_error(format!("`{}` must contain {placeholder}.", value.name)))
}
