//! Runs a git step in the landing's pane, and notifies the user when it prompts for input.

use std::time::{Duration, Instant};

use super::step;
use crate::daemon::features::landing::LandingQueue;
use crate::daemon::features::landing::step::{Step, StepRequest, StepResult};
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::transitions::preconditions::find_extra_terminal;
use crate::error::{Error, Result};
use crate::task::{LifecycleState, TaskId, Terminal, TerminalId, TerminalRole};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(3);

const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A line that looks like a prompt counts as one after this long without further output.
const PROMPT_IDLE_THRESHOLD: Duration = Duration::from_secs(1);

/// The line of `screen` that appears to prompt for input.
fn find_input_prompt(screen: &str) -> Option<&str> {
    let mut lines = screen.lines().map(str::trim).filter(|line| !line.is_empty());
    // pinentry draws a box around its question.
    let boxed = lines.clone().find(|line| line.contains("Please enter the"));
    let is_question = |line: &&str| {
        line.ends_with([':', '?'])
            || line.to_lowercase().trim_end_matches([']', ')']).ends_with("y/n")
    };
    boxed.or(lines.next_back().filter(is_question))
}

impl LandingQueue {
    pub(super) fn open_landing_pane(&self, id: TaskId) -> Result<TerminalId> {
        self.tasks.update_task(id, |transaction| {
            let record = &mut transaction.record;
            let available_number = find_extra_terminal(record);
            let landing = record.git_state.landing.as_mut();
            let number = *landing
                .ok_or_else(create_interrupted_error)?
                .terminal
                .get_or_insert(available_number);
            let pane = Terminal { role: Some(TerminalRole::Landing), ..Terminal::default() };
            record.task.terminals.insert(number, pane);
            Ok(record.task.get_terminal_id(number))
        })
    }

    pub(super) fn set_landing_state(&self, id: TaskId, lifecycle_state: LifecycleState) {
        self.tasks.update_task_or_log(id, |transaction| {
            if transaction.record.git_state.landing.is_some() {
                transaction.set_lifecycle_state(lifecycle_state);
            }
            Ok(())
        });
    }

    pub(super) async fn run_git_step(
        &self,
        terminal: TerminalId,
        description: &str,
        step: Step,
    ) -> Result<StepResult> {
        let (id, directory) = (terminal.task, self.data.get_agent_directory(terminal));
        let (record, step_directory) = (self.tasks.get_record(id)?, directory.clone());
        let task = &record.task;
        let step_request = StepRequest {
            repository: task.spec.repository.clone().ok_or_else(create_interrupted_error)?,
            worktree: task.worktree.clone().ok_or_else(create_interrupted_error)?,
            base: task.spec.base.clone().ok_or_else(create_interrupted_error)?.start,
            message: record
                .git_state
                .landing
                .as_ref()
                .ok_or_else(create_interrupted_error)?
                .message
                .clone(),
            step,
        };
        self.set_landing_state(id, LifecycleState::Busy(description.to_owned()));
        let run = async {
            run_blocking(move || step::write_request(&step_directory, &step_request)).await?;
            let heading = format!("\x1b[1m{}\x1b[m\n", crate::text::to_printable(description));
            let lines = self.environments.load_user_config(id).history_lines;
            self.screen.post_callback(move |screen| {
                screen.print_output(terminal, heading.as_bytes(), lines)
            });
            let argv = vec![
                self.data.get_program_path().into(),
                "git-step".into(),
                directory.clone().into(),
            ];
            self.terminals
                .spawn_program(terminal, Some(argv), None, &self.environments.get_environment(id))
                .await?;
            let started_at = Instant::now();
            loop {
                match step::read_result(&directory) {
                    Some(report) => return report,
                    None => {
                        let delay =
                            (started_at.elapsed() / 10).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
                        tokio::time::sleep(delay).await;
                    }
                }
            }
        };
        tokio::select! {
            report = run => report,
            failure = self.watch_for_input_prompts(terminal, description) => failure,
        }
    }

    /// Returns only on error.
    async fn watch_for_input_prompts(
        &self,
        terminal: TerminalId,
        description: &str,
    ) -> Result<StepResult> {
        let (mut last_text, mut changed_at) = (String::new(), Instant::now());
        loop {
            tokio::time::sleep(MAX_POLL_INTERVAL).await;
            let text = self.screen.call(move |screen| screen.capture_text(terminal, false)).await?;
            if let Some(text) = text.filter(|text| *text != last_text) {
                (last_text, changed_at) = (text, Instant::now());
            }
            let lifecycle_state = match find_input_prompt(&last_text)
                .filter(|_| changed_at.elapsed() >= PROMPT_IDLE_THRESHOLD)
            {
                Some(line) => LifecycleState::RetriesExhausted(format!(
                    "git asks in terminal {}: {line}",
                    terminal.number
                )),
                None => LifecycleState::Busy(description.to_owned()),
            };
            self.set_landing_state(terminal.task, lifecycle_state);
        }
    }
}

pub fn create_interrupted_error() -> Error {
    Error::interrupted("The landing was interrupted.")
}
