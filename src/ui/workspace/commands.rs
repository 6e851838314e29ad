//! Handlers for workspace commands, and dispatch to the task and pane handlers.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::Workspace;
use super::keys::BufferedInput;
use super::requests::RequestPurpose;
use super::view_state::list_live_agents;
use crate::protocol::{NewTask, Request};
use crate::task::{AgentId, TaskId, TerminalId, TerminalNumber};
use crate::terminal::Size;
use crate::ui::command::Command;
use crate::ui::dialog::{Dialog, HelpDialog, NewTaskForm, Picker};
use crate::ui::inbox::Inbox;
use crate::ui::{Action, Context};

const NOTHING_NEEDS_YOU: &str = "Nothing needs you.";

impl Workspace {
    /// Returns the task that a command acts on: the selection of the focused component.
    pub(super) fn get_target_task(&self) -> Option<TaskId> {
        match &self.inbox {
            Some(inbox) => inbox.selected().map(|need| need.task),
            None if self.views.is_open() => self.views.get_selected_task(),
            None => self.view_state.task(),
        }
    }

    pub(super) fn run_command(
        &mut self,
        command: Command,
        target_task: Option<TaskId>,
        cx: &mut Context,
    ) {
        self.close_dialog();
        let task = target_task.and_then(|task| cx.tasks.get(task)).cloned();
        match command {
            Command::NewTask => {
                let repository = self.repository.as_deref();
                let blank =
                    NewTaskForm::new(&self.new_task_options, cx.tasks, &self.directory, repository);
                let form = match self.draft_form.take() {
                    Some(draft) => blank.with_draft(*draft),
                    None => blank,
                };
                self.dialog = Some(Dialog::Form(Box::new(form)));
            }
            Command::NewShell => {
                self.buffered_input = Some(BufferedInput::new(cx.now));
                let task_directory = task.map(|task| task.directory.clone());
                let shell = NewTask {
                    title: AgentId::SHELL.to_owned(),
                    prompt: Some(String::new()),
                    agents: vec![AgentId::SHELL.into()],
                    directory: self
                        .get_pane_directory(cx)
                        .or(task_directory)
                        .unwrap_or_else(|| self.directory.clone()),
                    here: true,
                    workflow: Some(crate::workflow::Workflow::DEFAULT.to_owned()),
                    ..NewTask::default()
                };
                self.enqueue_request(Request::New(shell), RequestPurpose::Shell);
            }
            Command::NextNeed => self.go_to_next_need(cx),
            Command::NeedsYou => match cx.tasks.iter_need_ids().next() {
                _ if self.inbox.is_some() => self.inbox = None,
                None => self.notices.show_message(NOTHING_NEEDS_YOU),
                first => self.inbox = Some(Inbox::new(first)),
            },
            Command::NextTask => self.cycle_tasks(true, cx),
            Command::PreviousTask => self.cycle_tasks(false, cx),
            Command::LastTask => self.try_go_to_task(self.view_state.previous_task(), cx),
            Command::GoTo(number) => {
                self.try_go_to_task(cx.tasks.sorted().get(number - 1).map(|task| task.id), cx);
            }
            Command::PickTask => self.open_dialog(Dialog::Picker(Picker::from_tasks(cx.tasks))),
            Command::Board => self.toggle_board(),
            Command::Grid => self.toggle_grid(cx),
            Command::ToggleSidePanes => {
                self.side_panes_override = Some(!self.has_visible_side_panes());
                self.view_state.invalidate_visit();
            }
            Command::Redraw => {
                let size = Size { cols: self.area.width, rows: self.area.height };
                self.actions.push(Action::Redraw(size));
            }
            Command::Task(command) => match task {
                Some(task) => self.run_task_command(command, &task, cx.tasks),
                None => self.notices.show_message("Go to a task first."),
            },
            Command::RetryFailed => self.send_request(Request::StartFailed),
            Command::LandAll => {
                let repository = task.and_then(|task| task.repository.clone());
                self.confirm_land_all(repository.or_else(|| self.repository.clone()), cx.tasks);
            }
            Command::RemoveLanded => self.confirm_remove_landed(cx.tasks),
            Command::Restore => match self.requests.pop_removed_task() {
                Some(task) => self.send_request(Request::Restore { task }),
                None => self.notices.show_message(
                    "This client has not removed a task. Use `natamux restore TASK`.",
                ),
            },
            Command::Trust => {
                let repository = task.and_then(|task| task.repository.clone());
                let directory = repository.unwrap_or_else(|| self.directory.clone());
                self.send_with_loading_dialog(
                    Request::ReviewTrust { directory },
                    RequestPurpose::Other,
                );
            }
            Command::Split(axis) => match self.view_state.task() {
                Some(task) => {
                    self.buffered_input = Some(BufferedInput::new(cx.now));
                    let split_target = self
                        .view_state
                        .get_focused_terminal()
                        .map(|split_target| (split_target.number, axis));
                    let directory = self.get_pane_directory(cx);
                    self.enqueue_request(
                        Request::OpenTerminal { task, directory },
                        RequestPurpose::Split(split_target),
                    );
                }
                None => self.run_command(Command::NewShell, None, cx),
            },
            Command::Palette => {
                self.open_dialog(Dialog::Picker(Picker::from_commands(&self.keymap)))
            }
            Command::Help => {
                self.open_dialog(Dialog::Help(HelpDialog::new(Arc::clone(&self.keymap))))
            }
            Command::Detach => self.actions.push(Action::Detach),
            Command::Pane(command) => match self.view_state.get_focused_terminal() {
                Some(terminal) => self.run_pane_command(command, terminal, cx),
                None => self.notices.show_message("No terminal is open."),
            },
        }
    }

    fn get_pane_directory(&self, cx: &Context) -> Option<PathBuf> {
        cx.terminals.get_working_directory(self.view_state.get_focused_terminal()?)
    }

    /// Shows `task` and focuses its pane.
    pub(super) fn go_to_task(
        &mut self,
        task: TaskId,
        number: Option<TerminalNumber>,
        cx: &mut Context,
    ) {
        self.close_overlays();
        self.notices.dismiss_summary();
        self.scrollback = None;
        self.view_state.enter_task(task, cx.tasks);
        if let Some(number) = number {
            self.focus_terminal(TerminalId { task, number }, cx);
        }
    }

    pub(super) fn focus_terminal(&mut self, terminal: TerminalId, cx: &mut Context) {
        self.close_overlays();
        self.view_state.focus_terminal(terminal, cx.tasks);
        self.save_view_state(cx);
    }

    pub(super) fn save_view_state(&mut self, cx: &mut Context) {
        self.actions.extend(self.view_state.save(cx.tasks).map(Action::SaveLayout));
    }

    fn try_go_to_task(&mut self, task: Option<TaskId>, cx: &mut Context) {
        match task.filter(|task| cx.tasks.get(*task).is_some()) {
            Some(task) => self.go_to_task(task, None, cx),
            None => self.notices.show_message("There is no such task."),
        }
    }

    /// Goes to the most urgent row's pane, or to the next row's if a row's pane is focused.
    fn go_to_next_need(&mut self, cx: &mut Context) {
        let focus = self.view_state.get_focused_terminal().map(|terminal| terminal.number);
        let mut destinations =
            Vec::from_iter(cx.tasks.iter_need_ids().map(|need| (need.task, need.terminal)));
        let mut seen = HashSet::new();
        destinations.retain(|destination| seen.insert(*destination));
        let index = destinations.iter().rposition(|&(task, number)| {
            Some(task) == self.view_state.task() && (number.is_none() || number == focus)
        });
        match get_adjacent_item(&destinations, index, true) {
            Some(&(task, number)) => self.go_to_task(task, number, cx),
            None => self.notices.show_message(NOTHING_NEEDS_YOU),
        }
    }

    fn cycle_tasks(&mut self, forward: bool, cx: &mut Context) {
        let index = self.view_state.task().and_then(|task| cx.tasks.find_index(task));
        let live = cx.tasks.get_live_tasks();
        let candidates = if index.unwrap_or(0) < live.len() { live } else { cx.tasks.sorted() };
        self.try_go_to_task(get_adjacent_item(candidates, index, forward).map(|task| task.id), cx);
    }

    fn toggle_grid(&mut self, cx: &mut Context) {
        if std::mem::take(&mut self.view_state.grid) {
            return;
        }
        let agents = list_live_agents(cx.tasks);
        let nearest = agents.iter().min_by_key(|agent| {
            (
                Some(**agent) != self.view_state.get_focused_terminal(),
                Some(agent.task) != self.view_state.task(),
            )
        });
        match nearest {
            Some(&agent) => {
                self.focus_terminal(agent, cx);
                self.view_state.grid = true;
            }
            None => self.notices.show_message("No agent is running."),
        }
    }
}

/// Returns the item after or before `index`, wrapping around; the first item if `index` is `None`.
pub(super) fn get_adjacent_item<T>(items: &[T], index: Option<usize>, forward: bool) -> Option<&T> {
    let next =
        index.map_or(
            0,
            |index| if forward { index + 1 } else { (index + items.len()).saturating_sub(1) },
        );
    items.get(next.checked_rem(items.len())?)
}
