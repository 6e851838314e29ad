//! Modal dialogs. At most one is open, and it has the keyboard focus.

mod choice;
mod confirm;
mod form;
mod help;
mod picker;
mod prompt;

pub use confirm::ConfirmDialog;
pub use form::NewTaskForm;
pub use help::HelpDialog;
pub use picker::Picker;
pub use prompt::PromptDialog;
use ratatui::layout::{Position, Rect};
use ratatui::text::Span;

use super::canvas::{
    Canvas, ClickTarget, Hint, build_key_hints, build_wrapped_paragraph, center_rect,
    count_wrapped_rows, format_error_lines, take_last_rows,
};
use super::input::get_unmodified_key;
use super::{RequestId, theme};
use crate::error::Error;
use crate::protocol::Request;
use crate::terminal::{Input, KeyCode};

pub enum Dialog {
    Confirm(ConfirmDialog),
    Form(Box<NewTaskForm>),
    Help(HelpDialog),
    Picker(Picker),
    Prompt(PromptDialog),
    /// Captures input until a reply arrives, so that keys intended for a pane cannot reach the view
    /// that the reply opens.
    Loading(RequestId, &'static str),
}

pub enum Outcome {
    KeepOpen,
    Close,
    /// Close the dialog and activate this target.
    Activate(ClickTarget),
    /// Close the dialog and send these requests.
    Confirmed(Vec<Request>),
    /// Send this request. The dialog and its text stay open until it succeeds.
    Submit(Request),
}

/// The state of a dialog's request.
#[derive(Default)]
pub enum SubmitState {
    #[default]
    Editing,
    Sent(RequestId),
    Failed(Error),
}

impl Dialog {
    pub fn handle_input(&mut self, input: &Input) -> Outcome {
        if get_unmodified_key(input) == Some(KeyCode::Esc) {
            return Outcome::Close;
        }
        if self.get_pending_request().is_some() {
            return Outcome::KeepOpen;
        }
        match self {
            Self::Confirm(confirm) => confirm.handle_input(input),
            Self::Form(form) => form.handle_input(input),
            Self::Help(help) => help.handle_input(input),
            Self::Picker(picker) => picker.handle_input(input),
            Self::Prompt(prompt) => prompt.handle_input(input),
            Self::Loading(..) => Outcome::KeepOpen,
        }
    }

    pub fn handle_click(&mut self, item: usize, position: Position) -> Outcome {
        match self {
            Self::Picker(picker) => return picker.select_row(item),
            Self::Form(form) => form.handle_click(item, position),
            Self::Prompt(prompt) => prompt.field.handle_click(position),
            Self::Confirm(_) | Self::Help(_) | Self::Loading(..) => {}
        }
        Outcome::KeepOpen
    }

    /// Returns the id of the request whose reply the dialog is waiting for.
    pub fn get_pending_request(&self) -> Option<RequestId> {
        match self {
            Self::Loading(request_id, _)
            | Self::Prompt(PromptDialog { submit_state: SubmitState::Sent(request_id), .. }) => {
                Some(*request_id)
            }
            Self::Form(form) if let SubmitState::Sent(request_id) = form.submit_state => {
                Some(request_id)
            }
            _ => None,
        }
    }

    pub fn has_text_input(&self) -> bool {
        matches!(self, Self::Form(_) | Self::Prompt(_))
    }

    /// Returns `None` for a dialog with no text input.
    pub fn get_submit_state_mut(&mut self) -> Option<&mut SubmitState> {
        match self {
            Self::Form(form) => Some(&mut form.submit_state),
            Self::Prompt(prompt) => Some(&mut prompt.submit_state),
            _ => None,
        }
    }

    pub fn render(&mut self, canvas: &mut Canvas, area: Rect) {
        match self {
            Self::Confirm(confirm) => confirm.render(canvas, area),
            Self::Form(form) => form.render(canvas, area),
            Self::Help(help) => help.render(canvas, area),
            Self::Picker(picker) => picker.render(canvas, area),
            Self::Prompt(prompt) => prompt.render(canvas, area),
            Self::Loading(_, message) => {
                let inner = canvas.draw_popup(center_rect(area, 40, 3), "", ClickTarget::Popup);
                canvas.draw_line(inner, *message);
            }
        }
    }

    /// Returns the hints for the status line.
    pub fn build_hints(&self) -> Vec<Hint> {
        match self {
            _ if self.get_pending_request().is_some() => build_key_hints(&[("Esc", "close")]),
            Self::Confirm(confirm) => confirm.build_hints(),
            Self::Form(form) => form.build_hints(),
            Self::Prompt(prompt) => prompt.build_hints(),
            Self::Picker(_) => {
                build_key_hints(&[("Enter", "choose"), ("↑↓", "move"), ("Esc", "close")])
            }
            Self::Help(_) | Self::Loading(..) => {
                build_key_hints(&[("↑↓", "scroll"), ("Esc", "close")])
            }
        }
    }
}

impl SubmitState {
    /// Renders the error and `keys` at the bottom of `area`, and removes those rows from `area`.
    fn render(&self, canvas: &mut Canvas, area: &mut Rect, keys: Vec<Hint>) {
        let footer = take_last_rows(area, 1);
        match self {
            Self::Sent(_) => _ = canvas.draw_line(footer, Span::styled("Working…", theme::WARNING)),
            _ => canvas.draw_hints(expand_horizontally(footer), keys),
        }
        if let Self::Failed(error) = self {
            let text = build_wrapped_paragraph(format_error_lines(error, theme::ERROR));
            let rows = count_wrapped_rows(&text, area.width).min(area.height / 2);
            canvas.draw_scrollable_text(take_last_rows(area, rows), text, &mut 0);
        }
    }

    /// Returns the number of rows that the error adds to the dialog.
    fn count_error_rows(&self, width: u16) -> u16 {
        match self {
            Self::Failed(error) => count_wrapped_rows(
                &build_wrapped_paragraph(format_error_lines(error, theme::ERROR)),
                width,
            ),
            _ => 0,
        }
    }
}

/// Extends `area` into the popup's padding, because each hint starts with a space.
pub fn expand_horizontally(area: Rect) -> Rect {
    Rect { x: area.x.saturating_sub(1), width: area.width + area.width.min(2), ..area }
}
