//! Settings from the user's and the repository's files, and the commands that a repository defines.

mod agents;
mod commands;
mod environment;
mod initial_config;
mod project;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use agents::CommandLine;
pub use commands::Commands;
pub use environment::Environment;
pub use initial_config::generate_initial_config;
pub use project::{Project, WORKFLOW_DIRECTORY, WorkflowChoice};
pub use source::Location;
use source::{Source, Value};

use crate::agent::{CustomAgentConfig, Permissions};
use crate::error::{Error, Result};
use crate::git::Strategy;
use crate::task::AgentId;
use crate::terminal::Key;
use crate::text::{find_closest_match, to_single_line};
use crate::workflow::Workflow;

/// The repository's settings file, relative to the root of its main checkout.
pub const REPOSITORY_FILE: &str = ".natamux/config.toml";

const SHARED_KEYS: [&str; 7] = ["agent", "workflow", "checks", "setup", "copy", "land", "agents"];
const USER_KEYS: [&str; 10] = [
    "permissions",
    "prefix",
    "keys",
    "copy_keys",
    "notify",
    "notify_command",
    "max_running",
    "max_checks",
    "history_lines",
    "quiet_seconds",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub agent: AgentId,
    pub workflow: String,
    pub checks: Vec<String>,
    pub setup: Option<String>,
    /// Globs of ignored files to copy into a new worktree.
    pub copy: Vec<String>,
    pub land: Strategy,
    /// A built-in agent's entry has only `args`, and a `command` that may be empty.
    pub agents: BTreeMap<AgentId, CustomAgentConfig>,

    pub permissions: Permissions,
    /// Never empty. `None` selects the key map's default.
    pub prefix: Option<Vec<Key>>,
    pub keys: Vec<Binding>,
    pub copy_keys: CopyKeys,
    /// The bell and the desktop notification.
    pub notify: bool,
    pub notify_command: Option<String>,
    pub max_running: Option<usize>,
    /// The maximum number of tasks that run checks concurrently.
    pub max_checks: usize,
    pub history_lines: usize,
    pub quiet_seconds: u64,
}

/// A key pressed after the prefix, and its command.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    pub key: Key,
    /// In lower case. Validated by the key map.
    pub command: String,
    pub location: Location,
}

/// The key binding style of copy mode.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CopyKeys {
    #[default]
    Vi,
    Emacs,
}

impl Default for Config {
    fn default() -> Self {
        // `available_parallelism` reads several files, and the settings are loaded often.
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        Self {
            agent: "claude-code".into(),
            workflow: Workflow::DEFAULT.into(),
            checks: Vec::new(),
            setup: None,
            copy: Vec::new(),
            land: Strategy::Squash,
            agents: BTreeMap::new(),
            permissions: Permissions::default(),
            prefix: None,
            keys: Vec::new(),
            copy_keys: CopyKeys::default(),
            notify: true,
            notify_command: None,
            max_running: None,
            // A build uses several cores. The minimum of 2 stops one slow check from blocking all.
            max_checks: (*CORES / 4).max(2),
            history_lines: 10_000,
            quiet_seconds: 600,
        }
    }
}

/// The project and the configuration, from a single read of the files.
pub struct Settings {
    pub project: Project,
    pub config: Config,
}

impl Settings {
    pub fn load(environment: &Environment, repository: Option<&Path>) -> Result<Self> {
        let project = repository.map(Project::load).transpose()?.unwrap_or_default();
        Ok(Self { config: Config::from_project(environment, &project)?, project })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ConfigScope {
    User,
    Repository,
}

impl Config {
    /// To run any of a repository's commands, use [`Config::from_project`] instead.
    pub fn load(environment: &Environment, repository: Option<&Path>) -> Result<Self> {
        let repository_source = repository.map(read_repository_config).transpose()?.flatten();
        Self::load_layers(environment, repository_source.as_ref())
    }

    /// Uses the same file contents as [`Commands::from_project`], so that the executed commands are
    /// the approved ones.
    pub fn from_project(environment: &Environment, project: &Project) -> Result<Self> {
        Self::load_layers(environment, project.settings())
    }

    /// The files that `load` reads, whether or not they exist.
    pub fn list_files(environment: &Environment, repository: Option<&Path>) -> Vec<PathBuf> {
        let repository_source = repository.map(|repository| repository.join(REPOSITORY_FILE));
        find_user_config_path(environment).into_iter().chain(repository_source).collect()
    }

    fn load_layers(environment: &Environment, repository_source: Option<&Source>) -> Result<Self> {
        let user_source = find_user_config_path(environment).map(|path| Source::read(&path));
        let user_source = user_source.transpose()?.flatten();
        let mut config = Self::default();
        for (source, scope) in [
            (user_source.as_ref(), ConfigScope::User),
            (repository_source, ConfigScope::Repository),
        ] {
            let Some(source) = source else { continue };
            config.apply_source(source, scope)?;
            source.for_each_value(|value| config.check_agents(&value))?;
        }
        Ok(config)
    }

    fn apply_source(&mut self, source: &Source, scope: ConfigScope) -> Result<()> {
        source.for_each_value(|value| {
            if scope == ConfigScope::Repository && USER_KEYS.contains(&value.key) {
                return Err(value
                    .build_error(format!(
                        "A repository cannot set `{}`: it is a user setting.",
                        value.name
                    ))
                    .with_hint(
                        "Move it to your own natamux/config.toml, in ~/.config by default.",
                    ));
            }
            self.set_value(&value)
        })
    }

    fn set_value(&mut self, value: &Value) -> Result<()> {
        match value.key {
            "agent" => self.agent = value.parse_name()?.as_str().into(),
            "workflow" => self.workflow = value.parse_name()?,
            "checks" => self.checks = value.parse_strings()?,
            "setup" => self.setup = value.parse_optional_string()?,
            "copy" => self.copy = value.parse_strings()?,
            "land" => self.land = value.parse_choice()?,
            "agents" => value.parse_table()?.iter().try_for_each(|entry| self.set_agent(entry))?,
            "permissions" => self.permissions = value.parse_choice()?,
            "prefix" => self.prefix = Some(parse_prefixes(value)?),
            "keys" => self.keys = parse_bindings(value)?,
            "copy_keys" => self.copy_keys = value.parse_choice()?,
            "notify" => self.notify = value.parse_bool()?,
            "notify_command" => self.notify_command = value.parse_optional_string()?,
            "max_running" => self.max_running = Some(value.parse_number(1..=10_000)?),
            "max_checks" => self.max_checks = value.parse_number(1..=10_000)?,
            "history_lines" => self.history_lines = value.parse_number(0..=10_000_000)?,
            "quiet_seconds" => self.quiet_seconds = value.parse_number(1..=604_800)? as u64,
            _ => {
                return Err(value.build_unknown_key_error(&[&SHARED_KEYS[..], &USER_KEYS].concat()));
            }
        }
        Ok(())
    }
}

fn parse_prefixes(value: &Value) -> Result<Vec<Key>> {
    let key = |item: &Value| parse_key(item, item.parse_string()?);
    let keys = value.list_items().iter().map(key).collect::<Result<Vec<_>>>()?;
    match keys[..] {
        [] => Err(value.build_error("`prefix` needs at least one key.")),
        _ => Ok(keys),
    }
}

fn parse_bindings(value: &Value) -> Result<Vec<Binding>> {
    let mut bindings: Vec<Binding> = Vec::new();
    for entry in value.parse_table()? {
        let key = parse_key(&entry, entry.key)?;
        if bindings.iter().any(|earlier| earlier.key == key) {
            return Err(entry
                .build_error(format!("The key {key} is bound twice."))
                .with_hint("Remove one of the bindings."));
        }
        bindings.push(Binding {
            key,
            command: entry.parse_name()?,
            location: entry.get_location(),
        });
    }
    Ok(bindings)
}

fn parse_key(value: &Value, name: &str) -> Result<Key> {
    name.parse().map_err(|error| value.annotate_error(error))
}

/// Uses the client's `environment`. The XDG specification requires ignoring relative paths.
fn find_user_config_path(environment: &Environment) -> Option<PathBuf> {
    let get_directory =
        |name| environment.get(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let directory = get_directory("XDG_CONFIG_HOME")
        .or_else(|| Some(get_directory("HOME")?.join(".config")))?;
    Some(directory.join("natamux/config.toml"))
}

fn build_unknown_name_error(kind: &str, name: &str, known: Vec<&str>) -> Error {
    let suggestion =
        find_closest_match(name, known.iter().copied()).map(|it| format!("Did you mean {it}? "));
    Error::not_found(format!("There is no {kind} “{}”.", to_single_line(name, 60))).with_hint(
        format!("{}The {kind}s are {}.", suggestion.unwrap_or_default(), known.join(", ")),
    )
}

fn read_repository_config(repository: &Path) -> Result<Option<Source>> {
    Source::read_in_repository(repository, &repository.join(REPOSITORY_FILE))
}
