//! The command line. Each group of commands has a module with its arguments and handlers.

mod attach;
mod calls;
mod client;
mod completion;
mod daemon;
mod demo;
mod doctor;
mod formatting;
mod gates;
mod help;
mod hook;
mod launch;
mod mcp;
mod monitoring;
mod output;
mod prune;
mod review;
mod setup;
mod tasks;

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::error::{Error, Result};
use crate::task::TaskId;

/// A terminal multiplexer for people who run many coding agents at once
#[derive(Parser)]
#[command(name = "natamux", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Open the workspace (the default command)
    Attach {
        /// Open on this task's terminal
        task: Option<TaskId>,
        /// Print nothing on detach
        #[arg(long, hide = true)]
        quiet: bool,
    },
    #[command(flatten)]
    Tasks(tasks::Command),
    #[command(flatten)]
    Monitoring(monitoring::Command),
    #[command(flatten)]
    Gates(gates::Command),
    #[command(flatten)]
    Review(review::Command),
    #[command(flatten)]
    Calls(calls::Command),
    /// Report the hook whose JSON is on the standard input
    Hook(hook::Hook),
    /// Serve the workflow's tools over MCP
    Mcp,
    #[command(flatten)]
    Setup(setup::Command),
    /// Start, stop or inspect the daemon
    #[command(subcommand)]
    Daemon(daemon::Command),
    #[command(subcommand, hide = true)]
    Agent(launch::Command),
    #[command(hide = true)]
    Keeper,
}

pub fn main() -> ExitCode {
    // Agents run this on every step, and treat any failure as a denial.
    if let Some(hook) = hook::Hook::from_arguments(std::env::args_os().skip(1)) {
        hook.run();
        return ExitCode::SUCCESS;
    }
    completion::handle_completion_request();
    // The help layout is built only if parsing ends in help or a usage error.
    let (cli, is_json) = parse_arguments().unwrap_or_else(|error| {
        exit_with_usage(&help::build_command().try_get_matches().err().unwrap_or(error))
    });
    match run_command(cli.command.unwrap_or(Command::Attach { task: None, quiet: false })) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::print_error(&error);
            if is_json {
                output::print_json_error(&error);
            }
            ExitCode::FAILURE
        }
    }
}

/// Also returns whether the command was given `--json`.
fn parse_arguments() -> clap::error::Result<(Cli, bool)> {
    let matches = Cli::command().try_get_matches()?;
    Ok((Cli::from_arg_matches(&matches)?, has_json_flag(&matches)))
}

fn has_json_flag(matches: &ArgMatches) -> bool {
    match matches.subcommand() {
        Some((_, matches)) => has_json_flag(matches),
        None => matches!(matches.try_get_one("json"), Ok(Some(true))),
    }
}

/// Prints the help or the usage error. Parsing has failed, so `--json` is found by comparison.
fn exit_with_usage(error: &clap::Error) -> ! {
    let mut options = std::env::args_os().skip(1).take_while(|argument| argument != "--");
    if error.use_stderr() && options.any(|option| option == "--json") {
        let message = error.to_string();
        output::print_json_error(&Error::invalid_input(
            message.trim_start_matches("error: ").trim_end(),
        ));
    }
    error.exit()
}

fn run_command(command: Command) -> Result<()> {
    match command {
        Command::Attach { task, quiet } => attach::run_client(task, quiet),
        Command::Tasks(command) => command.run(),
        Command::Monitoring(command) => command.run(),
        Command::Gates(command) => command.run(),
        Command::Review(command) => command.run(),
        Command::Calls(command) => command.run(),
        Command::Hook(hook) => {
            hook.run();
            Ok(())
        }
        Command::Mcp => mcp::run_server(),
        Command::Setup(command) => command.run(),
        Command::Daemon(command) => command.run(),
        Command::Agent(command) => command.run(),
        Command::Keeper => crate::keeper::run_keeper(crate::daemon::build_keeper_paths(
            &crate::data_dir::DataDir::locate()?,
        )),
    }
}
