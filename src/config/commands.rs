//! The commands that a repository configures for natamux or an agent, which require approval.

use std::collections::HashSet;
use std::path::Path;

use super::{Config, ConfigScope, Project, REPOSITORY_FILE};
use crate::agent;
use crate::error::Result;
use crate::text::to_single_line;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commands {
    /// Each is one printable line with a command and the file that defines it.
    pub lines: Vec<String>,
}

impl Commands {
    /// Entries in the agent files of `worktree` are added only if the main checkout lacks them.
    /// `natamux` is the path of the executable, used to exclude natamux's own hooks.
    pub fn from_project(
        project: &Project,
        worktree: Option<&Path>,
        natamux: &Path,
    ) -> Result<Self> {
        let mut lines = list_settings_commands(project)?;
        lines.extend(project.iter_workflow_commands());
        let list_in_checkout =
            |root: Option<&Path>| root.map_or_default(|it| list_agent_commands(it, natamux));
        let main = list_in_checkout(project.repository());
        let seen: HashSet<_> = main.iter().collect();
        let mut added = list_in_checkout(worktree);
        added.retain(|line| !seen.contains(line));
        lines.extend(main);
        lines.extend(added.iter().map(|line| format!("worktree's {line}")));

        Ok(Self { lines: lines.into_iter().map(quote_if_ambiguous).collect() })
    }

    /// Adds the agent commands in `subdirectory` of `worktree`, and in the directories between.
    pub fn add_subdirectory(&mut self, worktree: &Path, subdirectory: &Path, natamux: &Path) {
        for directory in subdirectory.ancestors().filter(|it| !it.is_empty()) {
            let lines = list_agent_commands(&worktree.join(directory), natamux).into_iter();
            self.lines.extend(
                lines.map(|line| quote_if_ambiguous(format!("{}/{line}", directory.display()))),
            );
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }
}

fn list_settings_commands(project: &Project) -> Result<Vec<String>> {
    let mut repository_config = Config::default();
    if let Some(source) = project.settings() {
        repository_config.apply_source(source, ConfigScope::Repository)?;
    }
    let line = |key: &str, command: &str| format!("{REPOSITORY_FILE}: {key}: {command}");
    let mut lines =
        Vec::from_iter(repository_config.setup.iter().map(|command| line("setup", command)));
    lines.extend(repository_config.checks.iter().map(|command| line("checks", command)));
    for (id, agent) in &repository_config.agents {
        let parts = [
            ("command", agent.command.clone()),
            ("args", shell_words::join(&agent.args)),
            ("prompt", shell_words::join(&agent.prompt)),
            ("model", shell_words::join(&agent.model)),
            ("resume", shell_words::join(&agent.resume)),
        ];
        let parts = parts.iter().filter(|(_, shell_text)| !shell_text.is_empty());
        lines
            .extend(parts.map(|(key, shell_text)| line(&format!("agents.{id}.{key}"), shell_text)));
    }
    Ok(lines)
}

/// Some files are read by several agents.
fn list_agent_commands(root: &Path, natamux: &Path) -> Vec<String> {
    let mut seen = HashSet::new();
    let agents = agent::list_built_in().iter();
    let lines = agents.flat_map(|agent| agent::list_project_commands(*agent, root, natamux));
    lines.filter(|line| seen.insert(line.clone())).collect()
}

/// Quotes a `line` that is not printable verbatim, so that distinct commands have distinct
/// representations and none spans two lines.
fn quote_if_ambiguous(line: String) -> String {
    let is_plain = !line.starts_with('"') && to_single_line(&line, usize::MAX) == line;
    if is_plain { line } else { format!("{line:?}") }
}
