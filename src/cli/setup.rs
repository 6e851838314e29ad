//! Commands that set up a repository or an agent.

use std::io::Write;

use clap::Subcommand;

use super::client::Client;
use super::completion::{self, Shell};
use super::demo::Demo;
use super::{doctor, help, output};
use crate::config::{REPOSITORY_FILE, generate_initial_config};
use crate::error::{Context, Error, Result};
use crate::git::Repository;
use crate::protocol::{ReviewTrust, TrustCommands};
use crate::task::AgentId;

#[derive(Subcommand)]
pub enum Command {
    /// Write .natamux/config.toml, with checks proposed for this repository
    Init,
    /// Show this repository's commands, and ask whether they may run
    Trust {
        /// Approve them without a confirmation
        #[arg(long, short)]
        yes: bool,
    },
    /// Print an agent's hook settings, for an agent that natamux did not start
    Hooks {
        /// claude-code, codex, gemini, copilot or cursor
        agent: AgentId,
    },
    /// Check git, the agents, the terminal, the daemon and the configuration
    Doctor {
        #[arg(long)]
        json: bool,
    },
    /// Try natamux with scripted agents, in a temporary repository
    Demo(Demo),
    /// Print the script that completes commands and task ids
    #[command(after_help = "Examples:
  echo 'eval \"$(natamux completions bash)\"' >> ~/.bashrc
  echo 'source <(natamux completions zsh)' >> ~/.zshrc
  mkdir -p ~/.config/fish/completions
  natamux completions fish > ~/.config/fish/completions/natamux.fish")]
    Completions {
        /// The shell to complete in
        shell: Shell,
    },
    /// Print the man page
    #[command(after_help = "Example:
  mkdir -p ~/.local/share/man/man1
  natamux man > ~/.local/share/man/man1/natamux.1")]
    Man,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Init => write_initial_config(),
            Self::Trust { yes } => trust_repository(yes),
            Self::Hooks { agent } => print_hook_settings(&agent),
            Self::Doctor { json } => doctor::run_doctor(json),
            Self::Demo(demo) => demo.run(),
            Self::Completions { shell } => completion::print_script(shell),
            Self::Man => help::print_manual(),
        }
    }
}

fn write_initial_config() -> Result<()> {
    let directory = std::env::current_dir().context("find the current directory")?;
    let repository = Repository::discover(&directory)?.ok_or_else(|| {
        Error::not_found("This directory is not in a git repository.")
            .with_hint("Run `git init` first.")
    })?;
    let path = repository.root().join(REPOSITORY_FILE);
    if path.exists() {
        return Err(Error::conflict(format!(
            "{} exists already, and was not changed.",
            path.display()
        )));
    }
    let write = || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::File::create_new(&path)?
            .write_all(generate_initial_config(repository.root()).as_bytes())
    };
    write().context(format_args!("write {}", path.display()))?;
    output::print_lines(&format!("Wrote {}. Review it, then run `natamux trust`.", path.display()))
}

fn trust_repository(yes: bool) -> Result<()> {
    let directory = std::env::current_dir().context("find the current directory")?;
    let review = Client::locate()?.call(ReviewTrust { directory: directory.clone() })?;
    if review.commands.is_empty() {
        output::print_lines("This repository defines no commands.")?;
    } else {
        output::print_lines(&format!(
            "{} defines these commands:\n  {}",
            review.repository.display(),
            review.commands.join("\n  ")
        ))?;
    }
    if !(yes || review.trusted || output::ask_confirmation("Allow them to run?")?) {
        return Err(Error::interrupted("Nothing was approved."));
    }
    output::print_lines(
        &Client::locate()?.call(TrustCommands { directory, digest: review.digest })?,
    )
}

fn print_hook_settings(id: &AgentId) -> Result<()> {
    let agent = crate::agent::find_built_in(id).ok_or_else(|| {
        let known: Vec<_> =
            crate::agent::list_built_in().iter().map(|agent| agent.get_profile().id).collect();
        Error::not_found(format!("There is no agent “{id}” with hooks."))
            .with_hint(format!("Use one of: {}.", known.join(", ")))
    })?;
    output::print_lines(
        &agent
            .render_hook_settings(&std::env::current_exe().context("find the natamux executable")?),
    )
}
