//! Launch options, and the launch plan that an agent builds from them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::escape_prompt;
use crate::workflow::{TOOLS, Tool};

pub type Environment = BTreeMap<String, String>;

/// The subcommands that an agent may run without a permission request.
pub(super) fn iter_allowed_subcommands() -> impl Iterator<Item = String> {
    ["ask".to_owned()].into_iter().chain(TOOLS.iter().map(Tool::get_subcommand))
}

/// The variables through which hooks, the shell tool and the MCP server identify their task.
pub const VARIABLES: [&str; 5] = [
    "NATAMUX_DATA_DIR",
    "NATAMUX_TASK_ID",
    "NATAMUX_TERMINAL",
    "NATAMUX_RUN",
    "NATAMUX_SESSION_DIR",
];

/// On Linux, `exec` fails with an argument of 128 KiB.
pub const MAX_ARGUMENT_BYTES: usize = 100_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Permissions {
    /// The agent's restricted mode with fewer permission requests.
    #[default]
    Auto,
    /// Use the agent's own settings.
    Ask,
    All,
}

#[derive(Debug, Clone, Default)]
pub struct Launch {
    /// The natamux executable, which hooks and the MCP server run.
    pub natamux: PathBuf,
    /// A directory owned by natamux, for the files of this run.
    pub run_directory: PathBuf,
    pub worktree: PathBuf,
    /// Where the agent starts, relative to `worktree`. `None` for the root.
    pub subdirectory: Option<PathBuf>,
    pub main_checkout: PathBuf,
    /// The agent's environment, including the run's `NATAMUX_*` variables. Only the values of those
    /// are copied into the launch plan.
    pub environment: Environment,
    pub model: Option<String>,
    pub permissions: Permissions,
    /// Unescaped: the launch plan applies [`escape_prompt`](super::escape_prompt).
    pub prompt: Option<String>,
    /// The id of the conversation to resume.
    pub resume: Option<String>,
    /// Whether the worktree may be marked as trusted.
    pub trusted: bool,
    pub mcp: bool,
    /// The user's arguments. Each overrides the corresponding flag that natamux would add.
    pub extra_args: Vec<String>,
    /// The user typed the command, with `extra_args`. Only hooks and allowed commands are added.
    pub is_user_started: bool,
}

impl Launch {
    pub fn get_working_directory(&self) -> PathBuf {
        self.subdirectory
            .as_ref()
            .map_or_else(|| self.worktree.clone(), |it| self.worktree.join(it))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LaunchPlan {
    /// The arguments after the program name.
    pub args: Vec<String>,
    /// Variables to add to the agent's environment.
    pub env: Environment,
    /// The first prompt, if it cannot be passed in `args`. It is typed once the agent is ready.
    pub typed_prompt: Option<String>,
    pub(super) files: Vec<File>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum File {
    /// Owned by natamux, and always overwritten.
    Managed { path: PathBuf, content: String },
    /// Written to `path` under `root`, unless the user has a file there, in which case `fallback`
    /// is used.
    Worktree {
        root: PathBuf,
        path: &'static str,
        content: String,
        fallback: Option<Box<LaunchPlan>>,
    },
    /// A directory to fill with copies of the `policyPaths` in Gemini's `settings` files, or else
    /// of its default policies. `~` expands to `home`, and relative paths start at `worktree`.
    Policies { path: PathBuf, settings: Vec<PathBuf>, home: PathBuf, worktree: PathBuf },
    /// Written only if it is missing.
    Marker { path: PathBuf, content: String },
    /// Adds `directory` to `trustedFolders` in the user's JSON file at `path`.
    TrustedDirectory { path: PathBuf, directory: PathBuf, main_checkout: PathBuf },
}

/// Builds a launch plan: natamux's flags, then the user's arguments, then the prompt.
pub(super) struct LaunchPlanBuilder<'a> {
    /// The options, without those that do not apply to a user-started launch.
    pub launch: Launch,
    pub plan: LaunchPlan,
    extra_args: &'a [String],
}

impl<'a> LaunchPlanBuilder<'a> {
    pub fn new(requested: &'a Launch) -> Self {
        let mut launch = requested.clone();
        launch.prompt = launch.prompt.filter(|prompt| !prompt.trim().is_empty());
        if launch.is_user_started {
            launch = Launch {
                model: None,
                permissions: Permissions::Ask,
                prompt: None,
                resume: None,
                trusted: false,
                mcp: false,
                ..launch
            };
        }
        Self { launch, plan: LaunchPlan::default(), extra_args: &requested.extra_args }
    }

    /// Whether the user's first argument is one of the space-separated `subcommands`.
    pub fn has_subcommand(&self, subcommands: &str) -> bool {
        let first = self.extra_args.first();
        first.is_some_and(|argument| subcommands.split_whitespace().any(|name| name == argument))
    }

    /// Whether the user's arguments contain one of `flags`.
    pub fn has_flag(&self, flags: &[&str]) -> bool {
        self.extra_args.iter().take_while(|arg| *arg != "--").any(|arg| {
            flags.iter().any(|flag| {
                let is_short = flag.len() == 2;
                arg.strip_prefix(flag)
                    .is_some_and(|rest| is_short || rest.is_empty() || rest.starts_with('='))
            })
        })
    }

    pub fn add_flag(&mut self, flag: impl Into<String>) {
        self.plan.args.push(flag.into());
    }

    /// Adds `flag=value` with the first of `aliases`, unless the user passes any of them.
    pub fn add_option(&mut self, aliases: &[&str], value: Option<String>) {
        if let (Some(flag), Some(value), false) = (aliases.first(), value, self.has_flag(aliases)) {
            self.add_flag(format!("{flag}={value}"));
        }
    }

    /// Adds the flag for the requested permissions, unless the user passes one of `modes`.
    pub fn add_permission_flag(&mut self, auto: Option<&str>, all: &str, modes: &[&str]) {
        let flag = match self.launch.permissions {
            Permissions::Auto => auto,
            Permissions::Ask => None,
            Permissions::All => Some(all),
        };
        if let Some(flag) = flag.filter(|_| !self.has_flag(modes)) {
            self.add_flag(flag);
        }
    }

    /// Grants an agent that starts in a subdirectory write access to the whole worktree, which
    /// contains the session directory. `flag` is repeatable, so the user's values still apply.
    pub fn add_worktree_access(&mut self, flag: &str) {
        if self.launch.subdirectory.is_some() && !self.launch.is_user_started {
            self.add_flag(format!("{flag}={}", self.launch.worktree.display()));
        }
    }

    /// Adds a file to `run_directory`, and returns its path.
    pub fn add_managed_file(&mut self, name: &str, content: String) -> String {
        let path = self.launch.run_directory.join(name);
        let path_text = path.display().to_string();
        self.plan.files.push(File::Managed { path, content });
        path_text
    }

    pub fn add_worktree_file(
        &mut self,
        path: &'static str,
        content: String,
        fallback: Option<LaunchPlan>,
    ) {
        let (root, fallback) = (self.launch.get_working_directory(), fallback.map(Box::new));
        self.plan.files.push(File::Worktree { root, path, content, fallback });
    }

    /// Moves the first prompt from the arguments to `typed_prompt`.
    pub fn defer_prompt(&mut self) {
        self.plan.typed_prompt = self.launch.prompt.take();
    }

    /// Appends the user's arguments, and the result of `build_prompt_args`.
    pub fn build_plan(
        mut self,
        build_prompt_args: impl FnOnce(Option<String>) -> Vec<String>,
    ) -> LaunchPlan {
        let mut prompt = self.launch.prompt.as_deref().map(escape_prompt);
        if prompt.take_if(|prompt| prompt.len() > MAX_ARGUMENT_BYTES).is_some() {
            self.defer_prompt();
        }
        self.plan.args.extend_from_slice(self.extra_args);
        self.plan.args.extend(build_prompt_args(prompt));
        self.plan
    }

    /// A plan with only the user's arguments, for a subcommand that starts no conversation.
    pub fn into_passthrough_plan(self) -> LaunchPlan {
        LaunchPlan { args: self.extra_args.to_vec(), ..LaunchPlan::default() }
    }
}

/// Prefixes `arguments` with `--`, so that none is parsed as a flag.
pub(super) fn to_positional_args(arguments: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut arguments: Vec<String> = arguments.into_iter().collect();
    if !arguments.is_empty() {
        arguments.insert(0, "--".into());
    }
    arguments
}

/// The shell command `natamux hook <arguments>`.
pub(super) fn build_hook_command(natamux: &Path, arguments: &str) -> String {
    format!("{} hook {arguments}", shell_words::quote(&natamux.to_string_lossy()))
}

/// The `hooks` object of a settings file, with `entry` for each event.
pub(super) fn build_hook_table(events: &[&str], entry: impl Fn(&str) -> Value) -> Value {
    events.iter().map(|event| (*event, json!([entry(event)]))).collect()
}

pub(super) fn build_mcp_server_config(natamux: &Path) -> Value {
    json!({ "command": natamux.to_string_lossy(), "args": ["mcp"] })
}

pub(super) fn format_json(settings: &Value) -> String {
    format!("{settings:#}\n")
}

/// The directory in `variable`, or else `name` in the home directory.
pub(super) fn resolve_home_directory(
    environment: &Environment,
    variable: &str,
    name: &str,
) -> Option<PathBuf> {
    let get_directory =
        |key| environment.get(key).filter(|value| !value.is_empty()).map(PathBuf::from);
    get_directory(variable).or_else(|| Some(get_directory("HOME")?.join(name)))
}
