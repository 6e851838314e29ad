//! Routes keys and pastes to the prefix handler or the focused component.

use std::mem::discriminant;
use std::time::Duration;

use super::Workspace;
use crate::error::Error;
use crate::task::{State, TaskId, Timestamp};
use crate::terminal::{Input, Key, KeyCode, PASTE_LIMIT};
use crate::ui::command::{Command, TaskCommand};
use crate::ui::dialog::{Dialog, Outcome, SubmitState};
use crate::ui::input::get_unmodified_key;
use crate::ui::{Action, Context, inbox, scrollback};

/// How long after a repeatable command another of the same kind needs no prefix.
const REPEAT_TIMEOUT: Duration = Duration::from_millis(600);
/// How long input is buffered for a shell that is starting.
const INPUT_BUFFER_TIMEOUT: Duration = Duration::from_secs(3);
/// The maximum paste into a text field, in bytes. The field rewraps all its text on each key.
const FIELD_PASTE_LIMIT: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PrefixState {
    Idle,
    Pressed(Key),
    RepeatsUntil(Timestamp, Command),
}

/// Input typed after requesting a shell. It is intended for that shell, not for the agent that
/// still has the focus.
pub struct BufferedInput {
    inputs: Vec<Input>,
    deadline: Timestamp,
    /// The shell's task; set when the reply arrives.
    pub task: Option<TaskId>,
}

impl BufferedInput {
    pub fn new(now: Timestamp) -> Self {
        Self { inputs: Vec::new(), deadline: now + INPUT_BUFFER_TIMEOUT, task: None }
    }
}

impl Workspace {
    pub(super) fn route_input(&mut self, input: Input, cx: &mut Context) {
        self.buffered_input.take_if(|buffered| buffered.deadline < cx.now);
        match input {
            Input::Reply(_) => {}
            Input::Focus(_) => self.actions.extend(self.focused.map(|to| Action::Input(to, input))),
            Input::Mouse(mouse) => self.handle_mouse(mouse, cx),
            Input::PasteTooLarge => self.show_error(&build_paste_limit_error(PASTE_LIMIT)),
            _ if let Some(buffered) = &mut self.buffered_input => buffered.inputs.push(input),
            Input::Key(key) if self.try_handle_command_key(key, cx) => {
                self.update_derived_state(cx)
            }
            Input::Key(_) | Input::Paste(_) => {
                self.needs_redraw |= self.notices.dismiss_summary();
                self.needs_redraw |= matches!(self.prefix, PrefixState::Pressed(_));
                self.prefix = PrefixState::Idle;
                self.dispatch_input(input, cx);
            }
        }
    }

    pub(super) fn flush_buffered_input(&mut self, cx: &mut Context) {
        let task = self.focused.map(|terminal| terminal.task);
        if let Some(buffered) =
            self.buffered_input.take_if(|buffered| task.is_some() && buffered.task == task)
        {
            buffered.inputs.into_iter().for_each(|input| self.route_input(input, cx));
        }
    }

    fn try_handle_command_key(&mut self, key: Key, cx: &mut Context) -> bool {
        let command = match self.prefix {
            // A prefix pressed twice is forwarded to the program.
            PrefixState::Pressed(prefix) if prefix == key => return false,
            PrefixState::Pressed(_) => self.keymap.find_command(key),
            _ if self.keymap.prefixes().contains(&key) => {
                self.prefix = PrefixState::Pressed(key);
                self.notices.dismiss_all();
                return true;
            }
            // After a resize, `<` is text input, not a command.
            PrefixState::RepeatsUntil(until, last) if cx.now < until => {
                match self.keymap.find_command(key) {
                    Some(next)
                        if next.is_repeatable() && discriminant(&next) == discriminant(&last) =>
                    {
                        Some(next)
                    }
                    _ => return false,
                }
            }
            _ => return false,
        };
        self.prefix = match command {
            Some(command) if command.is_repeatable() => {
                PrefixState::RepeatsUntil(cx.now + REPEAT_TIMEOUT, command)
            }
            _ => PrefixState::Idle,
        };
        match command {
            Some(command) => self.run_command(command, self.get_target_task(), cx),
            None if key.get_code() == KeyCode::Esc => {}
            None => {
                let help = self.keymap.format_shortcut(Command::Help);
                self.notices.show_message(format!("{key} is not bound. {help} lists the keys."));
            }
        }
        true
    }

    /// Sends a key or paste to the focused component.
    pub(super) fn dispatch_input(&mut self, input: Input, cx: &mut Context) {
        if let Some(terminal) = self.focused {
            if !cx.terminals.has_program(terminal) {
                self.warn_input_ignored(terminal.task, cx);
            }
            return self.actions.push(Action::Input(terminal, input));
        }
        let is_covered = self.has_overlay();
        if let Some(scrollback) =
            self.scrollback.take_if(|scrollback| !is_covered && !scrollback.is_copy_mode)
        {
            self.update_derived_state(cx);
            let is_esc = matches!(input, Input::Key(key) if key.get_code() == KeyCode::Esc);
            let to = self.focused.filter(|focused| *focused == scrollback.terminal && !is_esc);
            return self.actions.extend(to.map(|terminal| Action::Input(terminal, input)));
        }
        if matches!(&input, Input::Paste(bytes) if bytes.len() > FIELD_PASTE_LIMIT) {
            self.notices.show_error(build_paste_limit_error(FIELD_PASTE_LIMIT));
        } else if let Some(dialog) = &mut self.dialog {
            let outcome = dialog.handle_input(&input);
            self.handle_dialog_outcome(outcome, cx);
        } else if let Some(inbox) = &mut self.inbox {
            let outcome = inbox.handle_input(&input, cx.tasks, cx.now);
            self.handle_inbox_outcome(outcome, input, cx);
        } else if self.views.is_open() {
            self.handle_view_input(&input, cx);
        } else if let Some(scrollback) = &mut self.scrollback {
            let emulator = cx.terminals.get_emulator(scrollback.terminal);
            match emulator.map(|emulator| scrollback.handle_input(&input, emulator)) {
                Some(scrollback::Outcome::KeepOpen) => {}
                Some(scrollback::Outcome::Copy(text)) => {
                    self.scrollback = None;
                    self.copy_text(text);
                }
                Some(scrollback::Outcome::Close) | None => self.scrollback = None,
            }
        } else if self.view_state.task().is_none()
            && get_unmodified_key(&input) == Some(KeyCode::Enter)
        {
            self.run_command(Command::NewTask, None, cx);
        }
        self.update_derived_state(cx);
    }

    fn warn_input_ignored(&mut self, task: TaskId, cx: &Context) {
        let restart_hint = match cx.tasks.get(task).map(|task| task.state) {
            Some(State::Review | State::Failed | State::NeedsInput) => {
                let start = self.keymap.format_shortcut(Command::Task(TaskCommand::Start));
                format!(" {start} starts the agent.")
            }
            _ => String::new(),
        };
        self.notices.show_message(format!("No program is running in this pane.{restart_hint}"));
        self.needs_redraw = true;
    }

    pub(super) fn handle_dialog_outcome(&mut self, outcome: Outcome, cx: &mut Context) {
        match outcome {
            Outcome::KeepOpen => {}
            Outcome::Close => self.close_dialog(),
            Outcome::Activate(target) => {
                self.close_dialog();
                self.activate_target(target, cx);
            }
            Outcome::Confirmed(requests) => {
                self.close_dialog();
                requests.into_iter().for_each(|request| self.send_request(request));
            }
            Outcome::Submit(request) => {
                let request_id = self.submit_request(request);
                if let Some(progress) = self.dialog.as_mut().and_then(Dialog::get_submit_state_mut)
                {
                    *progress = SubmitState::Sent(request_id);
                }
            }
        }
    }

    fn handle_inbox_outcome(&mut self, outcome: inbox::Outcome, input: Input, cx: &mut Context) {
        match outcome {
            inbox::Outcome::KeepOpen => {}
            inbox::Outcome::Close => self.inbox = None,
            inbox::Outcome::ForwardInput => {
                self.inbox = None;
                self.update_derived_state(cx);
                self.dispatch_input(input, cx);
            }
            inbox::Outcome::Reject(reason) => {
                self.notices.show_message(format!("No answer sent: {reason}"))
            }
            inbox::Outcome::GoTo(need) => self.go_to_task(need.task, need.terminal, cx),
            inbox::Outcome::Run(command, need) => self.run_command(command, Some(need.task), cx),
            inbox::Outcome::Send(request) => {
                self.notices.dismiss_all();
                let request_id = self.submit_request(request);
                if let Some(inbox) = &mut self.inbox {
                    inbox.set_pending_request(request_id);
                }
            }
        }
    }

    pub(super) fn open_dialog(&mut self, dialog: Dialog) {
        self.close_dialog();
        self.dialog = Some(dialog);
    }

    pub(super) fn close_dialog(&mut self) {
        if let Some(Dialog::Form(form)) = self.dialog.take() {
            self.draft_form = Some(form).filter(|form| !form.is_blank());
        }
    }

    pub(super) fn copy_text(&mut self, text: String) {
        if !text.trim().is_empty() {
            self.notices.show_message(match text.lines().count() {
                1 => "Copied.".to_owned(),
                lines => format!("Copied {lines} lines."),
            });
            self.actions.push(Action::Copy(text));
        }
    }
}

fn build_paste_limit_error(limit: usize) -> Error {
    Error::limit(format!("The paste is larger than {} KB, so it was discarded.", limit >> 10))
        .with_hint("Save the text to a file, and paste its path.")
}
