//! Validates a request's arguments, and the record that it applies to.

use crate::error::{Error, Result};
use crate::record::{ProvisioningPhase, Record, RemovalPhase};
use crate::task::{LifecycleState, TerminalNumber};
use crate::text::to_single_line;

pub fn require_not_removed(record: &Record) -> Result<()> {
    let id = record.task.id;
    match record.git_state.get_removal_phase() {
        None => Ok(()),
        Some(RemovalPhase::Restoring | RemovalPhase::SettingUp) => {
            Err(Error::invalid_state(format!("{id} is being restored.")).with_hint(
                "Wait for the restore to finish, or close the setup command's pane to stop it.",
            ))
        }
        Some(_) => Err(Error::invalid_state(format!("{id} was removed."))
            .with_hint(format!("`natamux restore {id}` brings it back."))),
    }
}

/// An unused terminal number other than the first, which is reserved for the main agent.
pub fn find_extra_terminal(record: &Record) -> TerminalNumber {
    record.task.get_next_terminal_number().max(TerminalNumber(2))
}

/// Returns `number`, or by default the main terminal. Fails if that terminal is not open.
pub fn resolve_terminal(record: &Record, number: Option<TerminalNumber>) -> Result<TerminalNumber> {
    let (task, number) = (&record.task, number.unwrap_or_else(|| record.get_main_terminal()));
    if task.terminals.contains_key(&number) {
        return Ok(number);
    }
    let open_terminals: Vec<_> = task.terminals.keys().map(ToString::to_string).collect();
    Err(match open_terminals.is_empty() {
        true => Error::invalid_state(format!(
            "{} has no terminal: it is {}.",
            task.id,
            task.get_state()
        )),
        false => Error::not_found(format!("{} has no terminal {number}.", task.id))
            .with_hint(format!("Open terminals: {}.", open_terminals.join(", "))),
    })
}

const TITLE_LIMIT: usize = 1_000;

const PROMPT_LIMIT: usize = 4 << 20;

pub fn normalize_title(title: &str) -> Result<String> {
    if title.trim().is_empty() {
        return Err(Error::invalid_input("The title is empty.").with_hint("A title is required."));
    }
    Ok(to_single_line(title, TITLE_LIMIT))
}

pub fn validate_prompt(prompt: &str) -> Result<()> {
    if prompt.len() > PROMPT_LIMIT {
        return Err(Error::limit(format!(
            "The text is longer than the limit of {} MiB.",
            PROMPT_LIMIT >> 20
        ))
        .with_hint("Save the text to a file, and send its path instead."));
    }
    Ok(())
}

/// Whether a request that starts the task can return: its shells are open, or it is queued, running
/// `setup`, blocked or failed.
pub fn is_startup_complete(record: &Record) -> bool {
    let is_stopped = matches!(
        record.task.lifecycle_state(),
        LifecycleState::Blocked(_) | LifecycleState::Failed(_)
    );
    let is_launched = record.launches.values().all(|launch| launch.is_prepared);
    is_stopped || (record.provisioning != Some(ProvisioningPhase::Worktree) && is_launched)
}
