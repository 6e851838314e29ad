//! Shell completions, generated from the argument definitions.

use clap::{Arg, Command, CommandFactory, ValueEnum};
use clap_complete::env::{self, EnvCompleter};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use super::client::{Client, Options};
use super::{Cli, output};
use crate::config::{Config, Environment};
use crate::data_dir::DataDir;
use crate::error::{Context, Result};
use crate::protocol::ListTasks;
use crate::workflow::BUILT_IN;

/// The shell sets this when it runs natamux to complete a word.
const COMPLETION_VARIABLE: &str = "NATAMUX_COMPLETE";
/// zsh completes nothing until `compinit` has run, which a minimal .zshrc does not do.
const ZSH_PRELUDE: &str =
    "#compdef natamux\n(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }\n";

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

/// Prints completions and exits, if the process was started to complete a word.
pub fn handle_completion_request() {
    CompleteEnv::with_factory(|| add_candidates(Cli::command()))
        .var(COMPLETION_VARIABLE)
        .complete();
}

fn add_candidates(command: Command) -> Command {
    let complete = |argument: Arg| match argument.get_id().as_str() {
        "task" | "after" => {
            argument.add(ArgValueCandidates::new(|| list_task_candidates().unwrap_or_default()))
        }
        "agent" => argument.add(ArgValueCandidates::new(list_agent_candidates)),
        "workflow" => argument.add(ArgValueCandidates::new(|| {
            BUILT_IN.map(|workflow| CompletionCandidate::new(workflow.name)).into()
        })),
        _ => argument,
    };
    command.mut_args(complete).mut_subcommands(add_candidates)
}

/// Completion never starts a daemon.
fn list_task_candidates() -> Option<Vec<CompletionCandidate>> {
    let options = Options { sends_caller: false, ..Options::SINGLE_ATTEMPT };
    let client = Client::new(&DataDir::locate().ok()?, options);
    let tasks = client.call(ListTasks {}).ok()?;
    Some(
        tasks
            .into_iter()
            .map(|task| CompletionCandidate::new(task.id.to_string()).help(Some(task.title.into())))
            .collect(),
    )
}

fn list_agent_candidates() -> Vec<CompletionCandidate> {
    let config = Config::load(&Environment::from_process(), None).unwrap_or_default();
    config.list_agent_ids().iter().map(|id| CompletionCandidate::new(id.as_str())).collect()
}

pub fn print_script(shell: Shell) -> Result<()> {
    let completer: &dyn EnvCompleter = match shell {
        Shell::Bash => &env::Bash,
        Shell::Zsh => &env::Zsh,
        Shell::Fish => &env::Fish,
    };
    let mut script = Vec::new();
    if let Shell::Zsh = shell {
        script.extend(ZSH_PRELUDE.bytes());
    }
    completer
        .write_registration(COMPLETION_VARIABLE, "natamux", "natamux", "natamux", &mut script)
        .context("write the completions")?;
    output::print_bytes(&script)
}
