//! Commands that inspect tasks.

use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use clap::Subcommand;

use super::client::{Client, Options};
use super::{formatting, output};
use crate::data_dir::DataDir;
use crate::error::{Context, Error, Result};
use crate::protocol::{
    CaptureTerminal, ExplainState, GetTask, ListRemovedTasks, ListTasks, StreamEvents, TaskView,
    WaitForState,
};
use crate::task::{State, TaskId, TerminalNumber};

#[derive(Subcommand)]
pub enum Command {
    /// List the tasks
    List {
        /// Only those that need you, most urgent first
        #[arg(long)]
        needs_you: bool,
        /// List the removed tasks instead, for `restore` or `prune`
        #[arg(long, conflicts_with = "needs_you")]
        removed: bool,
        #[arg(long)]
        json: bool,
    },
    /// Show one task
    Show {
        task: TaskId,
        #[arg(long)]
        json: bool,
    },
    /// Print the evidence for a task's state
    Why { task: TaskId },
    /// Print a task's screen as text
    Capture {
        task: TaskId,
        /// Include the scrollback
        #[arg(long)]
        history: bool,
        #[arg(long, value_name = "N")]
        terminal: Option<TerminalNumber>,
    },
    /// Wait until a task is in a state
    #[command(after_help = "Example:\n  natamux wait 7 --state review,failed --timeout 600")]
    Wait {
        task: TaskId,
        /// One or more; the first that is reached is printed
        #[arg(long, required = true, value_delimiter = ',', ignore_case = true)]
        state: Vec<State>,
        /// Exit with 1 after this many seconds
        #[arg(long, value_name = "SECS", value_parser = parse_seconds)]
        timeout: Option<Duration>,
    },
    /// Print events, as JSON lines
    Events {
        task: Option<TaskId>,
        /// Keep printing new events
        #[arg(long, short)]
        follow: bool,
    },
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("not a number of seconds")
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List { needs_you, removed, json } => print_list(needs_you, removed, json),
            Self::Show { task, json } => {
                let task = get_task(task)?;
                if json {
                    output::print_json(&task)
                } else {
                    output::print_lines(&formatting::format_task_details(&task))
                }
            }
            Self::Why { task } => {
                output::print_lines(&Client::locate()?.call(ExplainState { task })?)
            }
            Self::Capture { task, history, terminal } => {
                output::print_lines(&Client::locate()?.call(CaptureTerminal {
                    task,
                    terminal,
                    history,
                })?)
            }
            Self::Wait { task, state, timeout } => wait_for_state(task, state, timeout),
            Self::Events { task, follow } => print_events(task, follow),
        }
    }
}

pub fn list_tasks() -> Result<Vec<TaskView>> {
    Client::locate()?.call(ListTasks {})
}

fn print_list(needs_you: bool, removed: bool, json: bool) -> Result<()> {
    let mut tasks =
        if removed { Client::locate()?.call(ListRemovedTasks {})? } else { list_tasks()? };
    if needs_you {
        tasks.retain(|task| task.needs_you);
        tasks.sort_by_key(|task| task.needs.first().map(|need| need.get_sort_key()));
    }
    if json {
        return output::print_json(&tasks);
    }
    // Scripts rely on empty output for an empty list.
    output::print_lines(&match tasks.is_empty() && std::io::stdout().is_terminal() {
        true if needs_you => "Nothing needs you.".to_owned(),
        true if removed => "No removed tasks.".to_owned(),
        true => "No tasks yet. `natamux new TITLE` creates one.".to_owned(),
        false => formatting::format_task_table(&tasks),
    })
}

fn get_task(task: TaskId) -> Result<TaskView> {
    Client::locate()?.call(GetTask { task })
}

/// Keeps waiting across a restart of the daemon.
fn wait_for_state(task: TaskId, states: Vec<State>, timeout: Option<Duration>) -> Result<()> {
    let client = Client::new(&DataDir::locate()?, Options { timeout, ..Options::SUBSCRIPTION });
    let started_at = Instant::now();
    if let Some(task) = client.try_call(WaitForState { task, states: states.clone() })? {
        return output::print_lines(&task.state.to_string());
    }
    if timeout.is_none_or(|timeout| started_at.elapsed() < timeout) {
        return Err(Error::unavailable("The daemon was stopped."));
    }
    let task = get_task(task)?;
    if states.contains(&task.state) {
        return output::print_lines(&task.state.to_string());
    }
    Err(Error::timeout(format!("Timed out: {} is still {}. {}", task.id, task.state, task.summary)))
}

fn print_events(task: Option<TaskId>, follow: bool) -> Result<()> {
    let client = Client::new(&DataDir::locate()?, Options::SUBSCRIPTION);
    let mut last_sequence = 0;
    let completion = client.stream_replies(StreamEvents { task, follow }, |reply| {
        let Some(events) = reply else { return Ok(ControlFlow::Break(())) };
        for event in events {
            if event.seq > last_sequence {
                output::print_json_text(
                    &serde_json::to_string(&event).context("encode an event")?,
                )?;
                last_sequence = event.seq;
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    completion.ok_or_else(|| Error::unavailable("The daemon was stopped."))
}
