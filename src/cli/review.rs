//! Commands that review, land and remove a task's work.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Subcommand;

use super::client::{Client, Options};
use super::{formatting, monitoring, output, prune};
use crate::data_dir::DataDir;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::protocol::{
    Caller, ChangedFile, EncodedPatch, GetPatch, GetTask, LandTask, ListChangedFiles, RemoveTask,
    RestoreTask, TaskView, TypedRequest,
};
use crate::task::{State, TaskId, TerminalRole};

/// How often the progress of a landing is polled.
const PROGRESS_POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Subcommand)]
pub enum Command {
    /// Print a task's changes against its base, as a patch
    ///
    /// It includes committed, uncommitted and new files, and `git apply` accepts it.
    Diff {
        task: TaskId,
        /// List the files and their counts instead
        #[arg(long)]
        stat: bool,
        /// As --stat, in JSON
        #[arg(long)]
        json: bool,
    },
    /// Merge a task's work into its base branch
    ///
    /// The work is committed, rebased and checked again first. A conflict or a failed check goes
    /// back to the agent. If files changed after you last saw the diff, the landing stops.
    #[command(after_help = "Examples:
  natamux land 7 -m \"Fix the cart total\"
  natamux land 7 --pr")]
    Land {
        task: TaskId,
        /// Push it and open a pull request with gh instead
        #[arg(long)]
        pr: bool,
        /// The commit message [default: the reviewer's proposal, or the title]
        #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
        /// Land on this branch instead of the task's base
        #[arg(long, value_name = "BRANCH")]
        onto: Option<String>,
        /// Also land files that changed after you saw the diff, or that the diff omits
        #[arg(long, short)]
        yes: bool,
    },
    /// Compare tasks that were given the same request
    Compare {
        task: TaskId,
        #[arg(long)]
        json: bool,
    },
    /// Keep a task, and remove the others that were given the same request
    Keep { task: TaskId },
    /// Save the work of tasks, then remove them with their worktrees and branches
    Remove {
        #[arg(required_unless_present = "landed", value_name = "TASK")]
        task: Vec<TaskId>,
        /// Remove every task that has landed
        #[arg(long)]
        landed: bool,
    },
    /// Restore a removed task
    Restore { task: TaskId },
    /// Show the disk usage of removed tasks, and delete them permanently
    #[command(after_help = "Examples:
  natamux prune
  natamux prune --older-than 30d --yes")]
    Prune(prune::Options),
    #[command(hide = true)]
    GitStep { directory: PathBuf },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Diff { task, json: true, .. } => output::print_json(&list_changed_files(task)?),
            Self::Diff { task, stat: true, .. } => {
                output::print_lines(&formatting::format_diff_stat(&list_changed_files(task)?))
            }
            Self::Diff { task, .. } => print_patch(task),
            Self::Land { task, pr, message, onto, yes } => run_with_progress(
                task,
                LandTask { task, message, pull_request: pr, onto, allow_unreviewed: yes },
            ),
            Self::Compare { task, json: true } => output::print_json(&list_compared_tasks(task)?),
            Self::Compare { task, .. } => {
                list_compared_tasks(task)?.iter().try_for_each(|candidate| {
                    let files = candidate
                        .worktree
                        .as_ref()
                        .map(|_| list_changed_files(candidate.id))
                        .transpose()?;
                    output::print_lines(&formatting::format_comparison_entry(
                        candidate,
                        &files.unwrap_or_default(),
                    ))
                })
            }
            Self::Keep { task } => remove_tasks(
                list_compared_tasks(task)?
                    .into_iter()
                    .map(|it| it.id)
                    .filter(|id| *id != task)
                    .collect(),
            ),
            Self::Remove { task: mut tasks, landed } => {
                // A mistyped id stops the command before anything is removed.
                if tasks.len() > 1 {
                    tasks
                        .iter()
                        .try_for_each(|&task| Client::locate()?.call(GetTask { task }).map(drop))?;
                }
                if landed {
                    let all = monitoring::list_tasks()?.into_iter();
                    tasks.extend(
                        all.filter(|it| it.landed && it.state == State::Done).map(|it| it.id),
                    );
                }
                remove_tasks(BTreeSet::from_iter(tasks))
            }
            Self::Prune(options) => prune::run_prune(options),
            Self::Restore { task } => run_resumable_request(RestoreTask { task }),
            Self::GitStep { directory } => crate::daemon::run_step(&directory),
        }
    }
}

fn remove_tasks(tasks: BTreeSet<TaskId>) -> Result<()> {
    if tasks.is_empty() {
        return output::print_lines("No task to remove.");
    }
    // Removing the task of this terminal kills this command, so that task is removed last.
    let (own_task, mut tasks) = (Caller::from_current_process().task, Vec::from_iter(tasks));
    tasks.sort_by_key(|task| Some(*task) == own_task);
    output::run_for_each(&tasks, "removed", |task| run_resumable_request(RemoveTask { task }))
}

/// As [`run_resumable_request`], and reports the progress of `task` meanwhile.
pub fn run_with_progress(
    task: TaskId,
    request: impl TypedRequest<Response = String>,
) -> Result<()> {
    let data = DataDir::locate()?;
    std::thread::spawn(move || report_progress(&data, task));
    run_resumable_request(request)
}

/// Sends a request that the next daemon resumes if this one crashes, and prints the result.
fn run_resumable_request(request: impl TypedRequest<Response = String>) -> Result<()> {
    match Client::new(&DataDir::locate()?, Options::RESUMABLE).try_call(request)? {
        Some(reply) => output::print_lines(&reply),
        None => Err(Error::unavailable("The daemon was stopped.")
            .with_hint("The operation resumes at the next start.")),
    }
}

/// Prints each step to a terminal until the process exits. A passphrase prompt appears in a pane
/// that the user may not see, so it is always reported on the standard error.
fn report_progress(data: &DataDir, task: TaskId) {
    let (client, mut last_summary) = (Client::new(data, Options::SINGLE_ATTEMPT), String::new());
    loop {
        std::thread::sleep(PROGRESS_POLL_INTERVAL);
        let Ok(view) = client.call(GetTask { task }) else { continue };
        if std::mem::replace(&mut last_summary, view.summary.clone()) == last_summary {
            continue;
        }
        let is_landing = view.terminals.iter().any(|it| it.role == Some(TerminalRole::Landing));
        match view.state {
            State::NeedsInput if is_landing => output::print_error(
                &Error::invalid_state(view.summary)
                    .with_hint(format!("Answer it in `natamux attach {task}`.")),
            ),
            State::Running => output::print_progress(&view.summary),
            _ => {}
        }
    }
}

fn print_patch(task: TaskId) -> Result<()> {
    let EncodedPatch { base64, omitted_paths } = Client::locate()?.call(GetPatch { task })?;
    for path in omitted_paths {
        output::print_error(&Error::limit(format!(
            "Omitted (a nested repository, or too large): {path}"
        )));
    }
    let patch = BASE64_STANDARD.decode(base64).context_as(ErrorKind::Protocol, "read the patch")?;
    // `git apply` needs the exact bytes, but a terminal must not receive control sequences.
    match std::io::stdout().is_terminal() {
        true => output::print_lines(&String::from_utf8_lossy(&patch)),
        false => output::print_bytes(&patch),
    }
}

fn list_changed_files(task: TaskId) -> Result<Vec<ChangedFile>> {
    Client::locate()?.call(ListChangedFiles { task })
}

/// The tasks that were given the same request as `task`, including `task`.
fn list_compared_tasks(task: TaskId) -> Result<Vec<TaskView>> {
    let mut tasks = monitoring::list_tasks()?;
    let group = tasks.iter().find(|view| view.id == task).and_then(|view| view.comparison_group);
    if group.is_none() {
        return Err(Error::not_found(format!("No listed task shares a request with {task}."))
            .with_hint(
                "`natamux new TITLE --agent A --agent B` gives one request to several agents.",
            ));
    }
    tasks.retain(|view| view.comparison_group == group);
    Ok(tasks)
}
