//! Handlers and confirmation dialogs for task commands.

use std::path::PathBuf;
use std::sync::Arc;

use super::Workspace;
use crate::protocol::{Request, TaskView};
use crate::task::{StageId, State, TaskId};
use crate::text::{format_count, to_single_line};
use crate::ui::command::{Command, TaskCommand};
use crate::ui::dialog::{ConfirmDialog, Dialog, Picker, PromptDialog};
use crate::ui::field::TextField;
use crate::ui::review::DiffScope;
use crate::ui::tasks::{can_land, format_title};
use crate::ui::{Action, Tasks};

impl Workspace {
    pub(super) fn run_task_command(
        &mut self,
        command: TaskCommand,
        view: &TaskView,
        tasks: &mut Tasks,
    ) {
        let task = view.id;

        let confirm = |action_label: &str, description: &str, key, request| {
            let text = format!("{}\n\n{description}", view.title);
            Dialog::Confirm(ConfirmDialog::new(
                format!("{action_label} {task}?"),
                text,
                key,
                request,
            ))
        };
        let is_agent_running =
            view.state == State::Running && view.terminals.iter().any(|t| t.agent.is_some());
        let dialog = match command {
            TaskCommand::Approve
            | TaskCommand::SendBack
            | TaskCommand::Skip
            | TaskCommand::Land
            | TaskCommand::PullRequest
                if view.is_plain_shell() =>
            {
                return self.notices.show_message("A plain shell has no workflow and no branch.");
            }
            TaskCommand::Compare | TaskCommand::Keep if tasks.list_rivals(view).len() < 2 => {
                return self
                    .notices
                    .show_message(format!("No other task has the same request as {task}."));
            }
            TaskCommand::Compare => Dialog::Picker(Picker::from_rivals(&tasks.list_rivals(view))),
            TaskCommand::Keep => {
                let mut others = tasks.list_rivals(view);
                others.retain(|other| other.id != task);
                build_removal_dialog(
                    format!("Keep {task} by {}?", view.agent),
                    "remove the others",
                    &others,
                )
            }
            TaskCommand::Move { up } => {
                return match tasks.move_task(task, if up { -1 } else { 1 }) {
                    Some(changed) => {
                        self.actions.extend(changed.into_iter().map(Action::SaveLayout))
                    }
                    None => self
                        .notices
                        .show_message("A task can only move among its repository's active tasks."),
                };
            }
            TaskCommand::Details => return self.open_detail(task),
            TaskCommand::Review => return self.fetch_review(task, DiffScope::AllChanges),
            TaskCommand::Land => return self.fetch_landing_message(task, false),
            TaskCommand::PullRequest => return self.fetch_landing_message(task, true),
            TaskCommand::Snooze => return self.send_request(Request::Snooze { task }),
            TaskCommand::Approve => return self.send_request(Request::Approve { task }),
            TaskCommand::Start if is_agent_running => confirm(
                "Restart",
                "Its agent is running.",
                "restart",
                Request::Start { task, agent: None },
            ),
            TaskCommand::Start => return self.send_request(Request::Start { task, agent: None }),
            TaskCommand::Skip => {
                let stage = view.stage.as_ref().map_or("this stage", |stage| stage.as_str());
                confirm(
                    "Skip a stage of",
                    &format!("The task continues without {stage}."),
                    "skip",
                    Request::Skip { task },
                )
            }
            TaskCommand::Cancel => confirm(
                "Cancel",
                if view.is_plain_shell() {
                    "Its processes are terminated."
                } else {
                    "Its agents are stopped. Its files are kept."
                },
                "cancel it",
                Request::Cancel { task },
            ),
            TaskCommand::Remove => {
                let description = match view.worktree {
                    Some(_) => {
                        "Its terminals are closed and its worktree is deleted. Its work is saved first, and can be restored."
                    }
                    None => "Its terminals are closed. Its directory is not changed.",
                };
                confirm("Remove", description, "remove it", Request::Remove { task })
            }
            TaskCommand::Rename => {
                let mut field = TextField::new_single_line("");
                field.insert_text(&view.title);
                let rename = move |title| Request::Rename { task, title };
                Dialog::Prompt(PromptDialog::new(format!("Rename {task}"), "rename", field, rename))
            }
            TaskCommand::Send => {
                let field = TextField::new_multiline("Sent when the agent is ready for input.");
                let send = move |text| Request::Send { task, terminal: None, text };
                Dialog::Prompt(PromptDialog::new(
                    format!("Prompt for {task} {}", view.title),
                    "send",
                    field,
                    send,
                ))
            }
            TaskCommand::SendBack => build_send_back_dialog(task, None),
        };
        self.open_dialog(dialog);
    }

    /// Lands the oldest task first, because later ones may depend on it. Skips rivals, among which
    /// the user must choose.
    pub(super) fn confirm_land_all(&mut self, repository: Option<PathBuf>, tasks: &Tasks) {
        let mut landable = Vec::from_iter(tasks.sorted().iter().map(Arc::as_ref));
        landable.retain(|task| task.repository == repository && can_land(task));
        landable.retain(|task| task.pull_request.is_none());
        landable.retain(|task| task.changes.is_none_or(|changes| changes.files > 0));
        landable.sort_by_key(|task| task.id);
        let (landable, rivals): (Vec<_>, Vec<_>) =
            landable.into_iter().partition(|task| tasks.list_rivals(task).len() < 2);
        let keep = self.keymap.format_shortcut(Command::Task(TaskCommand::Keep));
        let skipped_note = match rivals[..] {
            [] => String::new(),
            _ => format!("Tasks that share a request are skipped; keep one with {keep}."),
        };
        if landable.is_empty() {
            return self.notices.show_message(format!("No task can be landed. {skipped_note}"));
        }
        let list = String::from_iter(landable.iter().map(|task| {
            let base = task.base.as_deref().unwrap_or_default();
            format!(
                "{} {} → {base}\n  {}\n",
                task.id,
                task.title,
                to_single_line(&task.summary, 120)
            )
        }));
        let text =
            format!("Each is rebased, checked and merged in turn.\n\n{list}\n{skipped_note}");
        let requests = landable.iter().map(|task| Request::Land {
            task: task.id,
            message: None,
            pull_request: false,
            onto: None,
            allow_unreviewed: false,
        });
        let question = format!("Land {}?", format_count(landable.len(), "task"));
        let text = text.trim_end().to_owned();
        self.open_dialog(Dialog::Confirm(ConfirmDialog::from_requests(
            question,
            text,
            "land",
            requests.collect(),
        )));
    }

    pub(super) fn confirm_remove_landed(&mut self, tasks: &Tasks) {
        let mut landed = Vec::from_iter(tasks.sorted().iter().map(Arc::as_ref));
        landed.retain(|task| task.landed && task.state == State::Done);
        let question = "Remove every task that has landed?".to_owned();
        match landed[..] {
            [] => self.notices.show_message("No task has landed."),
            _ => self.open_dialog(build_removal_dialog(question, "remove them", &landed)),
        }
    }
}

/// Builds a dialog that confirms the removal of `tasks`.
fn build_removal_dialog(
    question: String,
    action_label: &'static str,
    tasks: &[&TaskView],
) -> Dialog {
    let list =
        String::from_iter(tasks.iter().map(|task| format!("\n{} {}", task.id, format_title(task))));
    let text = format!(
        "These tasks are removed with their terminals and worktrees. Each is saved first, and can be restored.\n{list}"
    );
    let requests = tasks.iter().map(|task| Request::Remove { task: task.id }).collect();
    Dialog::Confirm(ConfirmDialog::from_requests(question, text, action_label, requests))
}

/// Builds a dialog that asks for the reason to send `task` back.
pub fn build_send_back_dialog(task: TaskId, to: Option<StageId>) -> Dialog {
    let title = format!("Send {task} back{}", to.as_ref().map_or_default(|to| format!(" to {to}")));
    let build_request = move |reason| Request::Back { task, reason, to: to.clone() };
    Dialog::Prompt(PromptDialog::new(
        title,
        "send back",
        TextField::new_multiline("What should change?"),
        build_request,
    ))
}
