//! `natamux agent`: what launch scripts and shims run.

use std::ffi::OsString;

use clap::Subcommand;

use super::client::{Client, Options};
use super::hook::send_to_daemon;
use crate::config::Environment;
use crate::data_dir::DataDir;
use crate::error::{Context, Error, Result};
use crate::platform::process::exec_command;
use crate::platform::tty;
use crate::protocol::{Caller, Envelope, LaunchAgentFromShim, ReportAgentStart, Request, Spool};
use crate::task::AgentId;

#[derive(Subcommand)]
pub enum Command {
    Started { pid: i32 },
    Exited { status: i32 },
    Shim { agent: AgentId, args: Vec<OsString> },
}

impl Command {
    pub fn run(self) -> Result<()> {
        let data = DataDir::locate()?;
        match self {
            Self::Started { pid } => {
                let started = Client::new(&data, Options::AGENT)
                    .try_call(ReportAgentStart { pid })
                    .transpose();
                started.unwrap_or_else(|| Err(Error::unavailable("The daemon is not running.")))?;
                // The launch line may have been typed twice, and must not become the agent's input.
                let _ = tty::discard_unread_input(std::io::stdin());
                Ok(())
            }
            Self::Exited { status } => {
                // The shell waits, so that the agent's final output is read before the shell's
                // prompt.
                let envelope =
                    Envelope::new(Request::AgentExited { status }, Caller::from_current_process());
                send_to_daemon(&data, &envelope)
                    .or_else(|| Spool::append_and_notify(&data, &envelope).ok());
                Ok(())
            }
            Self::Shim { agent, args } => run_shim(&data, agent, &args),
        }
    }
}

/// Executes the agent: with hooks if the user started it in a task's shell, otherwise unchanged.
fn run_shim(data: &DataDir, agent: AgentId, args: &[OsString]) -> Result<()> {
    let name = crate::agent::find_built_in(&agent)
        .map_or(agent.as_str(), |agent| agent.get_profile().program);
    let Some(program) = DataDir::find_shim_target(name, &Environment::from_process()) else {
        eprintln!("{name}: command not found");
        std::process::exit(127);
    };
    let script = || {
        let caller = Caller::from_current_process();
        if caller.task.is_none() || caller.run.is_some() {
            return None;
        }
        let args = args.iter().map(|arg| arg.to_str().map(str::to_owned)).collect::<Option<_>>()?;
        let request = LaunchAgentFromShim {
            agent: agent.clone(),
            program: program.to_str()?.to_owned(),
            args,
        };
        Client::new(data, Options::AGENT).try_call(request).ok()?
    };
    let failure = match script() {
        Some(script) => exec_command(std::process::Command::new("/bin/sh").arg(script)),
        None => exec_command(std::process::Command::new(&program).args(args)),
    };
    Err(failure).context(format_args!("run {}", program.display()))
}
