//! Tracks pending requests and handles their replies.

use std::sync::Arc;

use super::Workspace;
use crate::error::Result;
use crate::protocol::{Reply, Request, TaskView, TrustReview};
use crate::task::{State, TaskId, TerminalNumber};
use crate::ui::command::Command;
use crate::ui::dialog::{ConfirmDialog, Dialog, PromptDialog, SubmitState};
use crate::ui::field::TextField;
use crate::ui::layout::Axis;
use crate::ui::review::DiffScope;
use crate::ui::{Action, Context, RequestId, format_directory_name};

#[derive(Default)]
pub struct RequestTracker {
    last_id: u64,
    pending: Vec<PendingRequest>,
    /// The tasks removed from this workspace, for undo.
    removed_tasks: Vec<TaskId>,
}

struct PendingRequest {
    id: RequestId,
    progress_label: &'static str,
    purpose: RequestPurpose,
}

/// The request context needed to handle its reply.
#[derive(PartialEq)]
pub enum RequestPurpose {
    Other,
    Detail,
    Review(TaskId, DiffScope),
    Comments {
        task: TaskId,
        closes_views: bool,
    },
    /// A decision that closes the task's review and detail views.
    Decision(TaskId),
    /// A decision whose reply may take a long time.
    Completion(TaskId),
    /// A `Completion` that was accepted and is now running.
    CompletionInProgress(TaskId),
    Edit,
    Shell,
    Split(Option<(TerminalNumber, Axis)>),
    LandingMessage {
        task: TaskId,
        pull_request: bool,
    },
    Remove(TaskId),
    Restore(TaskId),
}

impl RequestTracker {
    /// Returns the progress label of the latest pending request.
    pub fn get_progress_label(&self) -> Option<&'static str> {
        self.pending
            .iter()
            .rfind(|pending| pending.purpose != RequestPurpose::Detail)
            .map(|pending| pending.progress_label)
    }

    pub fn is_pending(&self, purpose: &RequestPurpose) -> bool {
        self.pending.iter().any(|pending| pending.purpose == *purpose)
    }

    pub fn pop_removed_task(&mut self) -> Option<TaskId> {
        self.removed_tasks.pop()
    }
}

fn get_progress_label(request: &Request) -> &'static str {
    match request {
        Request::New(_) => "Creating the task…",
        Request::Start { .. } | Request::StartFailed => "Starting…",
        Request::Send { .. }
        | Request::Answer { .. }
        | Request::Back { .. }
        | Request::Comment { .. } => "Sending…",
        Request::OpenTerminal { .. } | Request::EditDocument { .. } => "Opening a terminal…",
        Request::LandingMessage { .. } => "Drafting the commit message…",
        Request::Review { .. } => "Loading the diff…",
        Request::Land { .. } => "Landing…",
        Request::Remove { .. } => "Saving the work and removing…",
        Request::Restore { .. } => "Restoring…",
        Request::ReviewTrust { .. } => "Reading the repository's commands…",
        _ => "Working…",
    }
}

fn is_assigned_to_agent(task: &TaskView) -> bool {
    matches!(task.state, State::Running | State::Ready) && !task.agent.is_shell()
}

impl Workspace {
    pub(super) fn submit_request(&mut self, request: Request) -> RequestId {
        let purpose = match request {
            Request::Remove { task } => RequestPurpose::Remove(task),
            Request::Restore { task } => RequestPurpose::Restore(task),
            Request::EditDocument { .. } => RequestPurpose::Edit,
            Request::Back { task, .. } | Request::Skip { task } => RequestPurpose::Decision(task),
            Request::Approve { task } | Request::Land { task, .. } => {
                RequestPurpose::Completion(task)
            }
            _ => RequestPurpose::Other,
        };
        self.enqueue_request(request, purpose)
    }

    pub(super) fn send_request(&mut self, request: Request) {
        self.submit_request(request);
    }

    /// Closes the dialog and views of `task` when landing starts, so that its pane is visible and
    /// the user can switch tasks.
    pub(super) fn close_views_for_landing(&mut self, task: TaskId) {
        let is_completion =
            |pending: &&mut PendingRequest| pending.purpose == RequestPurpose::Completion(task);
        let Some(pending) = self.requests.pending.iter_mut().find(is_completion) else { return };
        pending.purpose = RequestPurpose::CompletionInProgress(task);
        self.dialog.take_if(|dialog| dialog.get_pending_request() == Some(pending.id));
        self.close_task_views(task);
    }

    pub(super) fn fetch_landing_message(&mut self, task: TaskId, pull_request: bool) {
        self.send_with_loading_dialog(
            Request::LandingMessage { task },
            RequestPurpose::LandingMessage { task, pull_request },
        );
    }

    /// Sends `request` and captures input until its reply opens a dialog or view.
    pub(super) fn send_with_loading_dialog(&mut self, request: Request, purpose: RequestPurpose) {
        let progress_label = get_progress_label(&request);
        let request_id = self.enqueue_request(request, purpose);
        self.open_dialog(Dialog::Loading(request_id, progress_label));
    }

    pub(super) fn enqueue_request(
        &mut self,
        request: Request,
        purpose: RequestPurpose,
    ) -> RequestId {
        self.requests.last_id += 1;
        let request_id = RequestId(self.requests.last_id);
        self.requests.pending.push(PendingRequest {
            id: request_id,
            progress_label: get_progress_label(&request),
            purpose,
        });
        self.actions.push(Action::Request(request_id, request));
        request_id
    }

    pub fn handle_reply(
        &mut self,
        request_id: RequestId,
        reply: Result<Reply>,
        cx: &mut Context,
    ) -> Vec<Action> {
        let Some(index) = self.requests.pending.iter().position(|pending| pending.id == request_id)
        else {
            return Vec::new();
        };
        let purpose = self.requests.pending.remove(index).purpose;
        let opens_shell = matches!(purpose, RequestPurpose::Shell | RequestPurpose::Split(_));
        if let Some(inbox) = &mut self.inbox {
            inbox.handle_reply(request_id, reply.is_ok());
        }
        let mut pending_dialog =
            self.dialog.take_if(|dialog| dialog.get_pending_request() == Some(request_id));
        let draft = self.draft_form.take_if(
            |form| matches!(form.submit_state, SubmitState::Sent(sent) if sent == request_id),
        );
        match reply {
            Ok(reply) => {
                self.handle_successful_reply(reply, purpose, pending_dialog.is_some(), cx);
                if let Some(buffered) = self.buffered_input.as_mut().filter(|_| opens_shell) {
                    buffered.task = self.view_state.task();
                }
            }
            Err(error) => {
                self.buffered_input.take_if(|_| opens_shell);
                if purpose == RequestPurpose::Detail {
                    self.handle_detail_reply(None);
                }
                if let Some(mut form) = draft {
                    form.submit_state = SubmitState::Failed(error.clone());
                    self.draft_form = Some(form);
                }
                match pending_dialog.as_mut().and_then(Dialog::get_submit_state_mut) {
                    Some(progress) => {
                        *progress = SubmitState::Failed(error);
                        self.dialog = pending_dialog;
                    }
                    None if let RequestPurpose::CompletionInProgress(task) = purpose
                        && cx.tasks.get(task).is_some_and(|task| is_assigned_to_agent(task)) =>
                    {
                        self.notices.show_landing_failure(task, &error);
                    }
                    None => self.notices.show_error(error),
                }
            }
        }
        self.finish_update(cx)
    }

    /// A reply may take the keyboard focus only if `is_expected` is true.
    fn handle_successful_reply(
        &mut self,
        reply: Reply,
        purpose: RequestPurpose,
        is_expected: bool,
        cx: &mut Context,
    ) {
        if let RequestPurpose::Comments { task, .. } = purpose {
            self.clear_sent_comments(task);
            self.notices.show_message(format!("Sent to {task}."));
        }
        if let RequestPurpose::Decision(task)
        | RequestPurpose::Completion(task)
        | RequestPurpose::Comments { task, closes_views: true } = purpose
        {
            self.close_task_views(task);
        }
        match (reply, purpose) {
            (_, RequestPurpose::Remove(task)) => {
                self.requests.removed_tasks.push(task);
                let undo = self.keymap.format_shortcut(Command::Restore);
                self.notices.show_message(format!("Removed {task}. {undo} restores it."));
            }
            (_, RequestPurpose::Restore(task)) => {
                self.notices.show_message(format!("Restored {task}."))
            }
            (Reply::Done(line), _) if !line.is_empty() => self.notices.show_message(line),
            (Reply::Tasks(created), purpose) => {
                let Some(first) = created.first() else { return };
                if cx.tasks.get(first.id).is_none() {
                    cx.tasks.update(Arc::new(first.clone()));
                }
                if is_expected || matches!(purpose, RequestPurpose::Shell) {
                    self.view_state.grid = false;
                    self.go_to_task(first.id, None, cx);
                } else {
                    self.notices.show_message(format!("Created {}.", first.id));
                }
            }
            (Reply::Terminal(terminal), purpose) => {
                if purpose == RequestPurpose::Edit {
                    self.views.suspend_for_editor(terminal);
                }
                if let Some(layout) = cx.tasks.get_layout_mut(terminal.task) {
                    // The reply may arrive before the task update that lists the terminal.
                    layout.add_pane(terminal.number);
                    if let RequestPurpose::Split(Some((existing, axis))) = purpose {
                        layout.split_pane(terminal.number, existing, axis);
                    }
                    self.actions.push(Action::SaveLayout(terminal.task));
                }
                self.view_state.grid = false;
                self.go_to_task(terminal.task, Some(terminal.number), cx);
                self.view_state.zoomed |= purpose == RequestPurpose::Edit;
            }
            (Reply::Text(message), RequestPurpose::LandingMessage { task, pull_request })
                if is_expected =>
            {
                let base =
                    cx.tasks.get(task).and_then(|task| task.base.as_deref()).unwrap_or("its base");
                let (title, action_label) = match pull_request {
                    true => (
                        format!("Open a pull request for {task}, with this message"),
                        "push and open",
                    ),
                    false => (format!("Land {task} on {base}, with this message"), "land"),
                };
                let mut field = TextField::new_multiline("The commit message");
                field.insert_text(message.trim_end());
                field.move_cursor_to_first_line();
                let land = move |text| Request::Land {
                    task,
                    message: Some(text),
                    pull_request,
                    onto: None,
                    allow_unreviewed: false,
                };
                self.open_dialog(Dialog::Prompt(PromptDialog::new(
                    title,
                    action_label,
                    field,
                    land,
                )));
            }
            (Reply::Detail(detail), _) => self.handle_detail_reply(Some(*detail)),
            (Reply::Review(diff), RequestPurpose::Review(task, scope)) if is_expected => {
                self.show_review(task, diff, scope, cx.tasks)
            }
            (Reply::Trust(review), _) if is_expected => self.confirm_trust(review),
            _ => {}
        }
    }

    fn confirm_trust(&mut self, review: TrustReview) {
        let TrustReview { repository, commands, digest, trusted } = review;
        let name = format_directory_name(&repository);
        if commands.is_empty() {
            return self
                .notices
                .show_message(format!("{name} defines no commands, so trust is not required."));
        }
        if trusted {
            return self
                .notices
                .show_message(format!("The commands of {name} are already trusted."));
        }
        let text = format!(
            "{} would run these commands as your user:\n\n{}",
            repository.display(),
            commands.join("\n")
        );
        let request = Request::Trust { directory: repository, digest };
        self.open_dialog(Dialog::Confirm(ConfirmDialog::new(
            format!("Trust {name}?"),
            text,
            "trust",
            request,
        )));
    }
}
