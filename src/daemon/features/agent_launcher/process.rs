//! Records the agent's start and exit, as reported by the launch script.

use crate::agent::Agent;
use crate::daemon::features::agent_launcher::{AgentLauncher, with_agent};
use crate::error::{Error, Result};
use crate::protocol::Caller;
use crate::task::{Evidence, ProcessState};
use crate::text::to_single_line;

const NOT_FOUND_EXIT_CODES: [i32; 2] = [126, 127];

impl AgentLauncher {
    pub fn record_agent_start(&self, caller: &Caller, pid: i32) -> Result<()> {
        let terminal = self.tasks.get_caller_terminal(caller)?;
        self.tasks.update_task(terminal.task, |transaction| {
            let session = transaction
                .record
                .task
                .get_session(terminal.number)
                .filter(|session| caller.is_in_session(session));
            if !session.is_some_and(|session| {
                [ProcessState::Launching, ProcessState::Alive(pid)].contains(&session.process())
            }) {
                return Err(Error::invalid_state("This launch script has already run.").with_hint(
                    format!("To start the agent again: natamux start {}", terminal.task),
                ));
            }
            transaction.record.launches.remove(&terminal.number);
            self.workflow.apply_evidence(transaction, terminal.number, Evidence::Running(pid))
        })?;
        self.screen.post_callback(move |screen| screen.reset_input_line(terminal));
        Ok(())
    }

    /// `screen` is the terminal's text, in which the shell names a program that it cannot find.
    pub fn record_agent_exit(&self, caller: &Caller, status: i32, screen: &str) -> Result<()> {
        let terminal = self.tasks.get_caller_terminal(caller)?;
        self.tasks.update_task(terminal.task, |transaction| {
            let session = transaction.record.task.get_session(terminal.number);
            let Some(session) = session.filter(|session| caller.is_in_session(session)) else {
                return Ok(());
            };
            let last_line = to_single_line(
                screen.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default(),
                400,
            );
            let failure = match status {
                0 => None,
                _ if NOT_FOUND_EXIT_CODES.contains(&status) && session.is_starting() => {
                    let config = self.environments.load_settings(&transaction.record)?.config;
                    Some(with_agent(&session.agent, &config, |agent| {
                        format_not_found_message(agent, &last_line)
                    })?)
                }
                129.. => Some(format!("The agent was terminated by signal {}.", status - 128)),
                _ if last_line.is_empty() => {
                    Some(format!("The agent exited with status {status}."))
                }
                _ => Some(format!("The agent exited with status {status}: “{last_line}”")),
            };
            self.workflow.apply_evidence(transaction, terminal.number, Evidence::Exited(failure))
        })
    }
}

fn format_not_found_message(agent: &dyn Agent, shell_line: &str) -> String {
    let profile = agent.get_profile();
    // sh prefixes its error with the script's path and a line number.
    let error_output = shell_line
        .split_once(".sh: ")
        .map_or(shell_line, |(_, rest)| rest.split_once(": ").map_or(rest, |(_, rest)| rest));
    format!(
        "The agent did not start: “{error_output}”. Install {}, or set {} to its command, then start the agent again.",
        profile.program,
        profile.get_command_variable()
    )
}
